//! Walks an image's `.dynsym` and `.symtab`.

use object::elf::{self, Sym64};
use object::read::elf::{GnuHashTable, HashTable, SectionHeader, Sym};
use object::{LittleEndian as LE, pod};

use crate::image::{Header, Image};

/// A function, variable or label that an image defines.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// The name as the linker saw it, less any version suffix.
    pub name: &'a [u8],
    /// Its link-time address.
    pub address: u64,
    /// Its size in bytes; hand-written assembly often leaves this at zero.
    pub size: u64,
    /// Whether its type is `STT_FUNC`.
    pub is_function: bool,
    /// Whether its binding is global or weak.
    pub is_global: bool,
}

impl Symbol<'_> {
    /// Whether it has this name, as the linker has it or demangled and without parameters.
    pub fn is_named(&self, name: &str) -> bool {
        let last_part = name.rsplit("::").next().unwrap_or(name).as_bytes();
        // A clone such as `get.constprop.0` takes other arguments.
        let may_be_mangled = || memchr::memmem::find(self.name, last_part).is_some() && !self.name.contains(&b'.');
        self.name == name.as_bytes()
            || (may_be_mangled() && crate::names::demangle(self.name).is_some_and(|it| it == name))
    }
}

#[derive(Default)]
pub(crate) struct SymbolTable {
    entries: Vec<u8>,
    strings: Vec<u8>,
}

impl SymbolTable {
    /// The defined symbols, each with the index of its section.
    pub(crate) fn defined(&self) -> impl Iterator<Item = (Symbol<'_>, usize)> {
        // An ifunc's address is that of its chooser, and a thread-local's is an offset: neither is what is named.
        self.of_types(&[elf::STT_FUNC, elf::STT_OBJECT, elf::STT_NOTYPE])
    }

    fn of_types(&self, types: &[elf::SymbolType]) -> impl Iterator<Item = (Symbol<'_>, usize)> {
        let entries: &[Sym64<LE>] = pod::slice_from_all_bytes(&self.entries).unwrap_or_default();
        entries.iter().filter_map(|entry| {
            if !types.contains(&entry.st_type()) || entry.is_undefined(LE) || entry.is_absolute(LE) {
                return None;
            }
            let rest = self.strings.get(entry.st_name(LE) as usize..)?;
            let name = &rest[..memchr::memchr2(0, b'@', rest).filter(|&len| len > 0)?];
            let symbol = Symbol {
                name,
                address: entry.st_value(LE),
                size: entry.st_size(LE),
                is_function: entry.st_type() == elf::STT_FUNC,
                is_global: entry.st_bind() != elf::STB_LOCAL,
            };
            Some((symbol, usize::from(entry.st_shndx(LE).0)))
        })
    }
}

impl Image {
    /// Visits each symbol that the file itself defines, local ones too, but no ifunc or thread-local variable.
    ///
    /// A stripped file has those of its debug file, unless it is one of the system's shared libraries: they export
    /// what they offer, and must be the same whether their debug package is installed or not.
    ///
    /// A symbol that is in both `.dynsym` and `.symtab` is visited twice.
    pub fn for_each_symbol(&self, mut visit: impl FnMut(Symbol<'_>)) {
        self.tables().iter().flat_map(SymbolTable::defined).for_each(|(symbol, _)| visit(symbol));
    }

    /// The same for the ifuncs. The address of each is that of the function that chooses among its variants.
    pub fn for_each_ifunc(&self, mut visit: impl FnMut(Symbol<'_>)) {
        self.tables().iter().flat_map(|it| it.of_types(&[elf::STT_GNU_IFUNC])).for_each(|(symbol, _)| visit(symbol));
    }

    fn tables(&self) -> [SymbolTable; 2] {
        let may_borrow = self.soname().is_none() || !self.is_system_library();
        let moved = || may_borrow.then(|| self.debug_file())??.table_in_section(elf::SHT_SYMTAB);
        [self.dynamic_symbols(), self.table_in_section(elf::SHT_SYMTAB).or_else(moved).unwrap_or_default()]
    }

    pub(crate) fn dynamic_symbols(&self) -> SymbolTable {
        self.table_in_section(elf::SHT_DYNSYM).or_else(|| self.table_in_dynamic_segment()).unwrap_or_default()
    }

    pub(crate) fn full_symbols(&self) -> SymbolTable {
        self.table_in_section(elf::SHT_SYMTAB).unwrap_or_default()
    }

    fn table_in_section(&self, kind: elf::SectionType) -> Option<SymbolTable> {
        let section = self.sections().iter().find(|section| section.sh_type(LE) == kind)?;
        let strings = self.sections().get(section.link(LE).0)?;
        Some(SymbolTable { entries: self.bytes_of(section)?, strings: self.bytes_of(strings)? })
    }

    /// Without section headers, only a hash table tells how many dynamic symbols there are.
    fn table_in_dynamic_segment(&self) -> Option<SymbolTable> {
        let count = match self.dynamic_bytes(elf::DT_HASH) {
            Some(bytes) => HashTable::<Header>::parse(LE, &bytes).ok()?.symbol_table_length(),
            None => GnuHashTable::<Header>::parse(LE, &self.dynamic_bytes(elf::DT_GNU_HASH)?)
                .ok()?
                .symbol_table_length(LE)?,
        };
        let entries = self.dynamic_bytes(elf::DT_SYMTAB)?.get(..count as usize * size_of::<Sym64<LE>>())?.to_vec();
        Some(SymbolTable { entries, strings: self.dynamic_bytes(elf::DT_STRTAB)? })
    }
}
