//! The questions about pointers that finding a block's type asks of an image's DWARF.

use hunt_traces::Storage;

use super::DebugInfo;
use super::entry::Entry;
use super::pointees::{self, Pointee};
use super::storage::Finder;

impl DebugInfo {
    /// The function around an address and the calls inlined there, outermost first, each with its name.
    fn scopes(&mut self, address: u64) -> Vec<(String, Entry)> {
        let unit = self.find(address).and_then(|(unit, _)| self.parsed.get(&unit)?.as_ref());
        let Some(functions) = unit.map(|unit| &unit.functions) else { return Vec::new() };
        let named = |scope| Some((functions.name(scope).unwrap_or_default(), functions.entry(scope)?));
        functions.around(address).into_iter().filter_map(named).collect()
    }

    fn function_at(&mut self, address: u64) -> Option<Entry> {
        let known = self.last_function.clone().filter(|it| it.covers(address));
        known.or_else(|| Some(self.scopes(address).into_iter().next()?.1))
    }

    pub(crate) fn has_function_at(&mut self, address: u64) -> bool {
        self.function_at(address).is_some()
    }

    /// The pointer variables that have a place just before an instruction.
    pub(crate) fn pointers_at(&mut self, address: u64, cfa: Option<(u8, i64)>) -> Vec<(Storage, Pointee)> {
        let Some(function) = self.function_at(address) else { return Vec::new() };
        let stays = self.stays.entry(function.key()).or_insert_with(|| pointees::stays(&function, &self.lists));
        let function = self.last_function.insert(function);
        let finder = Finder::new(&self.lists, function, address, cfa);
        let here = stays.iter().filter(|stay| stay.code.contains(&address));
        here.map(|stay| (finder.evaluate(&stay.variable, stay.location.clone()), stay.pointee.clone())).collect()
    }

    /// What the function around an address returns a pointer to.
    pub(crate) fn returned_at(&mut self, address: u64) -> Option<Pointee> {
        Pointee::of(&self.function_at(address)?)
    }

    /// What a function takes the pointer in a register for, which is that of the parameter with this index.
    pub(crate) fn parameter(&mut self, entry: u64, index: usize, register: u8) -> Option<Pointee> {
        let function = self.function_at(entry)?;
        let all = function.children().into_iter().filter(|it| it.tag() == gimli::DW_TAG_formal_parameter);
        // Any other kind before it may take no register, or two.
        let wanted = all.take_while(|it| Pointee::of(it).is_some()).nth(index)?;
        // A large result takes the first register, and a compiler's copy of a function may have lost parameters.
        let in_register = Finder::new(&self.lists, &function, entry, None).storage(&wanted);
        let is_there = in_register == Storage::Value(hunt_traces::Base::Register(register), 0)
            || matches!(in_register, Storage::Memory(..));
        let returns_object = function.inherited(|it| it.follow(gimli::DW_AT_type)).and_then(|it| Pointee::to(&it));
        Pointee::of(&wanted).filter(|_| is_there && (returns_object.is_none() || Pointee::of(&function).is_some()))
    }

    /// The pointer at an address, in a global of the unit that has the instruction at `pc`.
    pub(crate) fn global_at(&mut self, pc: u64, address: u64) -> Option<Pointee> {
        let (start, variable) = self.globals(pc).iter().rfind(|it| it.0 <= address)?;
        pointees::in_global(variable, address - start)
    }

    /// What a container is allocating at an address, and whether it is an array.
    pub(crate) fn asked_for(&mut self, address: u64) -> Option<(Pointee, bool)> {
        let scopes = self.scopes(address);
        let mut inner = scopes.iter().rev().take_while(|it| is_standard(&it.0));
        inner.find_map(|(name, function)| pointees::asked_for(name, function))?
    }
}

fn is_standard(function: &str) -> bool {
    let name = function.trim_start_matches("void* ").trim_start_matches('<');
    ["std::", "__gnu_cxx::", "alloc::", "core::"].iter().any(|it| name.starts_with(it))
}
