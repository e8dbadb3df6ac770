//! From an address to functions, files and lines: DWARF where there is any, else symbols.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::iter;
use std::path::Path;
use std::sync::Arc;

use hunt_traces::{FunctionCode, Receipt, SavedRegister, Variable};

use crate::code::Code;
use crate::dwarf::{DebugInfo, Types};
use crate::names::{self, leading_underscores};
use crate::receipt::Walk;
use crate::symbol_index::SymbolIndex;
use crate::{Image, Location, debug_files};

/// The functions between a `Vec` or a `Box` and the allocator.
const RUSTS_ALLOCATION: [&str; 5] =
    ["alloc::raw_vec::RawVecInner", "alloc::raw_vec::finish_grow", "alloc::alloc::", "__rustc::", "__rdl_"];

/// Resolves the addresses of one image, and keeps what it has parsed for the next address.
pub struct Resolver {
    image: Arc<Image>,
    debug_file: Option<Arc<Image>>,
    dwarf: Option<DebugInfo>,
    code: Code,
    /// A system's library has no types or variables.
    pub(crate) is_system: bool,
    symbols: OnceCell<SymbolIndex>,
    /// The last symbol that was demangled, and its name. Addresses come function by function.
    last_name: (Vec<u8>, String),
}

impl Resolver {
    /// Finds the image's debug information. What is missing or damaged only makes the answers poorer.
    pub fn new(image: Arc<Image>) -> Resolver {
        let debug_file = if debug_files::has_dwarf(&image) { None } else { image.debug_file().cloned() };
        Resolver::with_debug_file(image, debug_file, Path::new(debug_files::ROOT))
    }

    /// As [`Resolver::new`], with separate debug files looked for under `root` instead of `/usr/lib/debug`.
    pub fn with_debug_root(image: Arc<Image>, root: &Path) -> Resolver {
        let debug_file = if debug_files::has_dwarf(&image) { None } else { debug_files::separate(&image, root) };
        Resolver::with_debug_file(image, debug_file, root)
    }

    fn with_debug_file(image: Arc<Image>, debug_file: Option<Arc<Image>>, root: &Path) -> Resolver {
        let (code, is_system) = (Code::of(&image), image.is_system_library());
        Resolver::of_parts((image, debug_file), code, is_system, &|id| debug_files::by_build_id(id, root))
    }

    /// The image need not have the code. `find` gives the file with a build id.
    pub(crate) fn of_parts(
        (image, debug_file): (Arc<Image>, Option<Arc<Image>>),
        code: Code,
        is_system: bool,
        find: debug_files::Find,
    ) -> Resolver {
        let holder = debug_file.as_ref().unwrap_or(&image);
        let dwarf = debug_files::has_dwarf(holder)
            .then(|| DebugInfo::new(holder, debug_files::supplementary(holder, find).as_ref(), image.path()));
        Resolver { code, is_system, image, debug_file, dwarf, symbols: OnceCell::new(), last_name: Default::default() }
    }

    /// The locations of the instruction at `address`: innermost first, one more for each inlined call, and none when
    /// nothing is known. For a return address, pass the address of the byte before it.
    pub fn resolve(&mut self, address: u64) -> Vec<Location> {
        let mut locations = self.dwarf.as_mut().map(|dwarf| dwarf.locations(address)).unwrap_or_default();
        let outermost = locations.last().and_then(|location| location.function.as_deref());
        if let Some(name) = self.better_name(address, outermost) {
            let outermost = locations.pop().unwrap_or_default();
            locations.push(Location { function: Some(name), ..outermost });
        }
        locations
    }

    /// The variables in scope at `address`: a list for each location that [`Resolver::resolve`] gives, or none at all.
    pub fn variables(&mut self, address: u64, types: &mut Types) -> Vec<Vec<Variable>> {
        let cfa = self.code.row_at(address).and_then(|row| row.cfa);
        self.dwarf.as_mut().and_then(|dwarf| dwarf.variables(address, cfa, types)).unwrap_or_default()
    }

    /// What becomes of the result of the call at `call`, which returns to `next`.
    pub fn receipt(&mut self, call: u64, next: u64, types: &mut Types) -> Receipt {
        // Rust's containers pass their blocks on in results of several words.
        let is_of_rust = |name: &str| RUSTS_ALLOCATION.iter().any(|it| name.trim_start_matches('<').starts_with(it));
        if self.resolve(call).pop().and_then(|it| it.function).is_some_and(|name| is_of_rust(&name)) {
            return Receipt { returned: Some(0), ..Receipt::default() };
        }
        let dwarf = self.dwarf.as_mut().filter(|_| !self.is_system);
        Walk { module: &self.code, dwarf, types, receipt: Receipt::default(), code: Default::default() }.run(call, next)
    }

    /// The globals of the unit at `address` that `is_wanted` takes by their names.
    pub fn globals(&mut self, address: u64, is_wanted: &dyn Fn(&str) -> bool, types: &mut Types) -> Vec<Variable> {
        self.dwarf.as_mut().map(|dwarf| dwarf.named_globals(address, is_wanted, types)).unwrap_or_default()
    }

    /// Where the function at `address` has put its caller's registers; `None` without call frame information.
    pub fn saved_registers(&self, address: u64) -> Option<Vec<SavedRegister>> {
        self.code.row_at(address).map(|row| row.saved)
    }

    /// The linker's name for the function at `address`.
    pub(crate) fn symbol(&self, address: u64) -> Option<Cow<'_, str>> {
        self.index().find(address).map(|(name, _)| String::from_utf8_lossy(name))
    }

    fn index(&self) -> &SymbolIndex {
        self.symbols.get_or_init(|| SymbolIndex::new(iter::once(&*self.image).chain(self.debug_file.as_deref())))
    }

    /// The function at `address`, if a debug file may turn up later and the module itself may not.
    pub(crate) fn code_to_keep(&self, address: u64, is_new: impl FnOnce(u64) -> bool) -> Option<FunctionCode> {
        let is_stripped = self.dwarf.is_none() && self.image.build_id().is_some();
        (is_stripped && !self.is_system && !self.image.contents().is_the_systems())
            .then(|| self.code.to_keep(address, is_new))?
    }

    /// The symbol's name, where DWARF has none or a more private one: glibc defines `free` as `__libc_free`.
    fn better_name(&mut self, address: u64, from_dwarf: Option<&str>) -> Option<String> {
        let privacy = from_dwarf.map_or(usize::MAX, |name| leading_underscores(name.as_bytes()));
        if privacy == 0 {
            return None;
        }
        let (symbol, is_global) = self.index().find(address)?;
        if self.last_name.0 != symbol {
            self.last_name = (symbol.to_vec(), names::of_symbol(symbol));
        }
        let name = self.last_name.1.clone();
        let underscores = leading_underscores(name.as_bytes());
        (underscores < privacy || underscores == privacy && is_global).then_some(name)
    }
}
