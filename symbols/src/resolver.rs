//! From an address to functions, files and lines: DWARF where there is any, else symbols.

use std::cell::OnceCell;
use std::iter;
use std::path::Path;
use std::sync::Arc;

use hunt_traces::{Receipt, SavedRegister, Variable};

use crate::dwarf::{DebugInfo, Types};
use crate::names::{self, leading_underscores};
use crate::receipt::Walk;
use crate::symbol_index::SymbolIndex;
use crate::unwind::CallFrames;
use crate::{Image, Location, debug_files};

/// The functions between a `Vec` or a `Box` and the allocator.
const RUSTS_ALLOCATION: [&str; 5] =
    ["alloc::raw_vec::RawVecInner", "alloc::raw_vec::finish_grow", "alloc::alloc::", "__rustc::", "__rdl_"];

/// Resolves the addresses of one image, and keeps what it has parsed for the next address.
pub struct Resolver {
    image: Arc<Image>,
    debug_file: Option<Arc<Image>>,
    dwarf: Option<DebugInfo>,
    call_frames: CallFrames,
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
        let holder = debug_file.as_ref().unwrap_or(&image);
        let dwarf = debug_files::has_dwarf(holder).then(|| {
            let supplementary = debug_files::supplementary(holder, root);
            DebugInfo::new(holder, supplementary.as_ref(), image.path())
        });
        Resolver {
            call_frames: CallFrames::new(&image),
            image,
            debug_file,
            dwarf,
            symbols: OnceCell::new(),
            last_name: Default::default(),
        }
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
        let cfa = self.call_frames.row_at(address).and_then(|row| row.cfa);
        self.dwarf.as_mut().and_then(|dwarf| dwarf.variables(address, cfa, types)).unwrap_or_default()
    }

    /// What becomes of the result of the call at `call`, which returns to `next`. A system's library has no types.
    pub fn receipt(&mut self, call: u64, next: u64, types: &mut Types) -> Receipt {
        // Rust's containers pass their blocks on in results of several words.
        let is_of_rust = |name: &str| RUSTS_ALLOCATION.iter().any(|it| name.trim_start_matches('<').starts_with(it));
        if self.resolve(call).pop().and_then(|it| it.function).is_some_and(|name| is_of_rust(&name)) {
            return Receipt { returned: Some(0), ..Receipt::default() };
        }
        let dwarf = self.dwarf.as_mut().filter(|_| !self.image.is_system_library());
        Walk {
            image: &self.image,
            frames: &self.call_frames,
            dwarf,
            types,
            receipt: Receipt::default(),
            code: Default::default(),
        }
        .run(call, next)
    }

    /// The globals of the unit at `address` that `is_wanted` takes by their names.
    pub fn globals(&mut self, address: u64, is_wanted: &dyn Fn(&str) -> bool, types: &mut Types) -> Vec<Variable> {
        self.dwarf.as_mut().map(|dwarf| dwarf.named_globals(address, is_wanted, types)).unwrap_or_default()
    }

    /// Where the function at `address` has put its caller's registers; `None` without call frame information.
    pub fn saved_registers(&self, address: u64) -> Option<Vec<SavedRegister>> {
        self.call_frames.row_at(address).map(|row| row.saved)
    }

    /// The symbol's name, where DWARF has none or a more private one: glibc defines `free` as `__libc_free`.
    fn better_name(&mut self, address: u64, from_dwarf: Option<&str>) -> Option<String> {
        let privacy = from_dwarf.map_or(usize::MAX, |name| leading_underscores(name.as_bytes()));
        if privacy == 0 {
            return None;
        }
        let images = iter::once(&*self.image).chain(self.debug_file.as_deref());
        let (symbol, is_global) = self.symbols.get_or_init(|| SymbolIndex::new(images)).find(address)?;
        if self.last_name.0 != symbol {
            self.last_name = (symbol.to_vec(), names::of_symbol(symbol));
        }
        let name = self.last_name.1.clone();
        let underscores = leading_underscores(name.as_bytes());
        (underscores < privacy || underscores == privacy && is_global).then_some(name)
    }
}
