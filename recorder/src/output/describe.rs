//! Puts functions, lines, variables, source and machine code into the trace, so that it outlives the program's files.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::SystemTime;

use hunt_symbols::{Image, Resolver, Types};
use hunt_traces::write::Encoder;
use hunt_traces::{Address, Fact, Gap, GapKind, Line, Owner, Place, PlaceId, Receipt, Scope, Source, SourceId};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::store::Store;
use crate::log::site::{Excerpt, Site, SiteKind};
use crate::module::Module;

/// A larger file is generated, or no source at all.
const LARGEST_SOURCE: u64 = 16 << 20;
/// Facts are stored when they hold about this much text.
const TEXT_PER_CHUNK: usize = 4 << 20;
const PLACES_PER_CHUNK: usize = 2048;

/// An instruction to describe.
pub struct Wanted {
    id: PlaceId,
    pc: Address,
    /// Where its variables are looked up.
    scope_pc: Address,
    excerpt: Arc<Excerpt>,
    need: Need,
}

impl Wanted {
    pub fn new(id: PlaceId, site: &Site, need: Need) -> Wanted {
        // A location that the callee may spoil ends before a call's last byte.
        let scope_pc = if let SiteKind::Call { return_to } = site.kind { return_to - 1 } else { site.pc };
        Wanted { id, pc: site.pc, scope_pc, excerpt: site.excerpt.clone(), need }
    }
}

/// What is wanted of an instruction. Variables cost far more than lines, so few places get them.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Need {
    Place,
    /// Its scope too, unless it is in the system's source.
    PlaceAndOwnScope,
    /// The place has been described, and is on a crash's stack or has made a finding.
    Scope,
    /// The place has been described, and is a call on the way to an allocator. It matters only if the next call on
    /// that way, where there is one, returns the block.
    Receipt(Option<PlaceId>),
}

#[derive(Default)]
struct Describer {
    resolvers: FxHashMap<usize, Resolver>,
    /// By module and path.
    sources: FxHashMap<(usize, PathBuf), SourceId>,
    /// By path, time, and whether that is after the build: a library can be edited, rebuilt and loaded again.
    versions: FxHashMap<(PathBuf, Option<SystemTime>, bool), SourceId>,
    /// The modules that have the gap `module-changed`.
    changed: FxHashSet<usize>,
    /// By module, whether its file had been overwritten when the places at hand came.
    overwritten: FxHashMap<usize, bool>,
    /// The folder in which the program was started.
    directory: Option<PathBuf>,
    types: Types,
    /// Whether the function of each call that was looked into returns the result.
    returns: FxHashMap<PlaceId, bool>,
    /// The callers of those that were not.
    waiting: FxHashMap<PlaceId, Vec<Wanted>>,
    facts: Vec<Fact>,
    text_len: usize,
}

pub(super) fn describe(wanted: &Receiver<Vec<Wanted>>, store: &Mutex<Store>, mut encoder: Encoder) {
    let mut describer = Describer { directory: std::env::current_dir().ok(), ..Describer::default() };
    for places in wanted {
        let count = places.len();
        describer.overwritten.clear();
        for (index, place) in places.into_iter().enumerate() {
            match place.need {
                Need::Place => _ = describer.place(&place),
                Need::PlaceAndOwnScope if !describer.place(&place) => {}
                Need::PlaceAndOwnScope | Need::Scope => describer.scope(&place),
                Need::Receipt(callee) => describer.follow(place, callee),
            }
            if index + 1 == count || describer.text_len > TEXT_PER_CHUNK || describer.facts.len() > PLACES_PER_CHUNK {
                store.lock().put_facts(&mut encoder, &std::mem::take(&mut describer.facts));
                describer.text_len = 0;
            }
        }
    }
}

impl Describer {
    /// The module that describes this code, with its bias. Overwriting a loaded library puts other code in its place.
    fn origin<'a>(&mut self, excerpt: &'a Excerpt) -> Option<(&'a Module, &'a Arc<Image>, u64)> {
        let (module, bias) = excerpt.module.as_ref()?;
        let image = module.image.as_ref()?;
        let was_overwritten = *self.overwritten.entry(module.number).or_insert_with(|| image.was_overwritten());
        let own_code = || image.bytes_at(excerpt.start.0.wrapping_sub(*bias), excerpt.bytes.len());
        let is_own = !was_overwritten || own_code().is_some_and(|code| excerpt.bytes.starts_with(&code));
        is_own.then_some((module, image, *bias))
    }

    /// Says whether one of the place's lines is not the system's.
    fn place(&mut self, Wanted { id, pc, excerpt, .. }: &Wanted) -> bool {
        let (mut lines, mut is_own) = (Vec::new(), false);
        let origin = self.origin(excerpt);
        if let Some((module, image, bias)) = origin {
            let is_system = image.is_system_library();
            let resolver = self.resolvers.entry(module.number).or_insert_with(|| Resolver::new(image.clone()));
            for location in resolver.resolve(pc.0.wrapping_sub(bias)) {
                let directory = self.directory.as_deref().unwrap_or("".as_ref());
                let owner = location.file.as_ref().map(|file| Owner::of_source(file, true, None, directory));
                is_own |= !is_system && owner.is_some_and(|owner| owner != Owner::System);
                let source = location.file.map(|path| self.source(path, module));
                self.text_len += location.function.as_ref().map_or(0, String::len);
                lines.push(Line { function: location.function, source, line: location.line, column: location.column });
            }
        }
        self.note_change(excerpt, origin.is_some());
        let code_before = pc.offset_from(excerpt.start) as u16;
        self.facts.push(Fact::Place(Place { id: *id, lines, code: excerpt.bytes.clone(), code_before }));
        is_own
    }

    /// A system library's variables are left out, but the way through its frames to the user's registers is needed.
    /// Of the globals, a frame has those that its line names.
    fn scope(&mut self, Wanted { id, pc, scope_pc, excerpt, need }: &Wanted) {
        let Some((module, image, bias)) = self.origin(excerpt) else { return };
        let Some(resolver) = self.resolvers.get_mut(&module.number) else { return };
        let address = scope_pc.0.wrapping_sub(bias);
        let mut variables =
            if image.is_system_library() { Vec::new() } else { resolver.variables(address, &mut self.types) };
        for (own, location) in variables.iter_mut().zip(resolver.resolve(pc.0.wrapping_sub(bias))) {
            let line = location.file.zip(location.line).filter(|_| *need == Need::Scope).and_then(|(file, line)| {
                let (file, status) = open_source(&file)?;
                let text = read_source(file, status.len())?;
                Some(text.split(|byte| *byte == b'\n').nth(line.checked_sub(1)? as usize)?.to_vec())
            });
            let Some(line) = line else { continue };
            let words = Vec::from_iter(line.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_'));
            let is_named = |name: &str| words.contains(&name.as_bytes()) && own.iter().all(|local| local.name != name);
            let globals = resolver.globals(address, &is_named, &mut self.types);
            own.extend(globals);
        }
        self.text_len += variables.iter().flatten().map(|it| size_of_val(it) + it.name.len()).sum::<usize>();
        self.facts.extend(self.types.take_new().into_iter().map(Fact::Type));
        self.facts.push(Fact::Scope(Scope { place: *id, variables, saved: resolver.saved_registers(address) }));
    }

    fn follow(&mut self, call: Wanted, callee: Option<PlaceId>) {
        match callee.map(|callee| (callee, self.returns.get(&callee))) {
            Some((callee, None)) => return self.waiting.entry(callee).or_default().push(call),
            Some((_, Some(false))) => return,
            _ => {}
        }
        let mut open = vec![call];
        while let Some(call) = open.pop() {
            if !self.returns.contains_key(&call.id) {
                let is_returned = self.receipt(&call).is_some();
                self.returns.insert(call.id, is_returned);
                open.extend(self.waiting.remove(&call.id).filter(|_| is_returned).into_iter().flatten());
            }
        }
    }

    /// Gives what the function adds to the result, if it returns that.
    fn receipt(&mut self, Wanted { id, pc, scope_pc, excerpt, .. }: &Wanted) -> Option<i32> {
        let (module, _, bias) = self.origin(excerpt)?;
        let (call, next) = (pc.0.wrapping_sub(bias), scope_pc.0.wrapping_sub(bias) + 1);
        let receipt = self.resolvers.get_mut(&module.number)?.receipt(call, next, &mut self.types);
        let returned = receipt.returned;
        self.facts.extend(self.types.take_new().into_iter().map(Fact::Type));
        self.facts.extend((receipt != Receipt::default()).then_some(Fact::Receipt(Receipt { place: *id, ..receipt })));
        returned
    }

    /// Says so once for each module whose file has changed in a way that cost names.
    fn note_change(&mut self, excerpt: &Excerpt, is_its_own_code: bool) {
        let Some((module, _)) = &excerpt.module else { return };
        let Some(image) = &module.image else { return };
        if (image.has_lost_bytes() || !is_its_own_code) && self.changed.insert(module.number) {
            let detail = format!("{} changed during the run, so some of its code has no names", module.path.display());
            self.facts.push(Fact::Gap(Gap::new(GapKind::ModuleChanged, detail)));
        }
    }

    fn source(&mut self, path: PathBuf, module: &Module) -> SourceId {
        *self.sources.entry((module.number, path)).or_insert_with_key(|(_, path)| {
            let path = &self.directory.as_ref().and_then(|it| spelled_below(it, path)).unwrap_or_else(|| path.clone());
            let opened = open_source(path);
            let modified = opened.as_ref().and_then(|(_, status)| status.modified().ok());
            let newer_than_module = modified.zip(module.modified).is_some_and(|(modified, built)| modified > built);
            let id = SourceId(self.versions.len() as u32 + 1);
            *self.versions.entry((path.clone(), modified, newer_than_module)).or_insert_with(|| {
                let text = opened.and_then(|(file, status)| read_source(file, status.len()));
                self.text_len += text.as_ref().map_or(0, Vec::len);
                let path = path.as_os_str().as_bytes().to_vec();
                self.facts.push(Fact::Source(Source { id, path, text, newer_than_module }));
                id
            })
        })
    }
}

/// The path of a file that is below `folder`, and was named through a symbolic link from outside. Reports name files
/// from that folder, and a code-scanning service finds no others.
fn spelled_below(folder: &Path, path: &Path) -> Option<PathBuf> {
    let is_outside = path.is_absolute() && !path.starts_with(folder);
    is_outside.then(|| path.canonicalize().ok())?.filter(|real| real.starts_with(folder))
}

/// A relative path was relative to a folder that the compiler did not record, so a file of that name may be any other.
fn open_source(path: &Path) -> Option<(File, Metadata)> {
    let file = (path.is_absolute() && path.is_file()).then(|| File::open(path))?.ok()?;
    // An editor may replace the file at any moment, so its time is taken from the one that will be read.
    let status = file.metadata().ok().filter(|it| it.len() <= LARGEST_SOURCE)?;
    Some((file, status))
}

fn read_source(file: File, len: u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    file.take(len).read_to_end(&mut text).ok()?;
    Some(text)
}
