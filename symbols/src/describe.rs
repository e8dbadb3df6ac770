//! Turns what is known of addresses into a trace's facts, while it is recorded or afterwards.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use hunt_traces::{Fact, FunctionCode, Line, Owner, PlaceId, Receipt, Scope, Source, SourceId, TypeId};

use crate::source::{Located, SourceFile, spelled_below};
use crate::{Resolver, Types};

/// Facts make a chunk when they hold about this much text, or are this many.
const TEXT_PER_CHUNK: usize = 4 << 20;
const FACTS_PER_CHUNK: usize = 2048;

/// Says where the source file that debug information names is to be read.
pub(crate) type Locate = Box<dyn Fn(&Path) -> Option<Located>>;

/// One module, and what has been said of it.
pub struct Described {
    resolver: Resolver,
    built: Option<SystemTime>,
    pub(crate) locate: Locate,
    sources: HashMap<PathBuf, (SourceId, Option<Located>)>,
    /// The starts of the functions whose code the trace has.
    kept: HashSet<u64>,
}

impl Described {
    /// `built` is the time of the module's file.
    pub fn new(resolver: Resolver, built: Option<SystemTime>) -> Described {
        Described {
            resolver,
            built,
            locate: Box::new(Located::in_place),
            sources: HashMap::new(),
            kept: HashSet::new(),
        }
    }
}

/// Gathers the facts of all modules of one trace. Addresses are link-time ones.
#[derive(Default)]
pub struct Describer {
    /// The folder in which the program was started.
    directory: PathBuf,
    /// By path, time, and whether that is after the build: a library can be edited, rebuilt and loaded again.
    versions: HashMap<(PathBuf, Option<SystemTime>, bool), SourceId>,
    last_source: SourceId,
    types: Types,
    symbols: BTreeMap<String, Vec<PlaceId>>,
    facts: Vec<Fact>,
    text_len: usize,
}

impl Describer {
    /// For a program that was started in `directory`.
    pub fn new(directory: PathBuf) -> Describer {
        Describer { directory, ..Describer::default() }
    }

    /// For a trace that has ids up to these.
    pub(crate) fn after(self, last_source: SourceId, last_type: TypeId) -> Describer {
        Describer { last_source, types: Types::after(last_type), ..self }
    }

    /// Adds a fact of the caller's.
    pub fn note(&mut self, fact: Fact) {
        self.facts.push(fact);
    }

    /// Whether it is time to take the facts.
    pub fn has_chunk(&self) -> bool {
        self.text_len > TEXT_PER_CHUNK || self.facts.len() > FACTS_PER_CHUNK
    }

    /// Those since the last call.
    pub fn take_facts(&mut self) -> Vec<Fact> {
        let symbols = std::mem::take(&mut self.symbols).into_iter();
        self.facts.extend(symbols.map(|(name, places)| Fact::Symbol(name, places)));
        self.text_len = 0;
        std::mem::take(&mut self.facts)
    }

    /// The lines of a place, and whether one of them is not the system's.
    pub fn lines(&mut self, module: &mut Described, place: PlaceId, address: u64) -> (Vec<Line>, bool) {
        let (mut lines, mut is_own) = (Vec::new(), false);
        for location in module.resolver.resolve(address) {
            let owner = location.file.as_ref().map(|file| Owner::of_source(file, true, None, &self.directory));
            is_own |= !module.resolver.is_system && owner.is_some_and(|owner| owner != Owner::System);
            let source = location.file.map(|path| self.source(module, path));
            self.text_len += location.function.as_ref().map_or(0, String::len);
            lines.push(Line { function: location.function, source, line: location.line, column: location.column });
        }
        let function = lines.last().and_then(|line| line.function.as_deref());
        if let Some(symbol) = module.resolver.symbol(address).filter(|it| Some(&**it) != function) {
            self.text_len += symbol.len();
            self.symbols.entry(symbol.into_owned()).or_default().push(place);
        }
        (lines, is_own)
    }

    /// Adds the variables at `inside`, which for a call at `address` is its last byte. A system library's are left out,
    /// but the way through its frames to the user's registers is needed. Of the globals, a frame has those that its
    /// line names.
    pub fn scope(&mut self, module: &mut Described, place: PlaceId, [address, inside]: [u64; 2], has_globals: bool) {
        self.keep_code(module, place, address);
        let Described { resolver, sources, .. } = module;
        let mut variables = if resolver.is_system { Vec::new() } else { resolver.variables(inside, &mut self.types) };
        for (own, location) in variables.iter_mut().zip(resolver.resolve(address)).filter(|_| has_globals) {
            let line = location.file.zip(location.line).and_then(|(file, line)| {
                let text = SourceFile::open(&sources.get(&file)?.1.as_ref()?.path)?.read()?;
                Some(text.split(|byte| *byte == b'\n').nth(line.checked_sub(1)? as usize)?.to_vec())
            });
            let Some(line) = line else { continue };
            let words = Vec::from_iter(line.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_'));
            let is_named = |name: &str| words.contains(&name.as_bytes()) && own.iter().all(|local| local.name != name);
            let globals = resolver.globals(inside, &is_named, &mut self.types);
            own.extend(globals);
        }
        self.text_len += variables.iter().flatten().map(|it| size_of_val(it) + it.name.len()).sum::<usize>();
        self.facts.extend(self.types.take_new().into_iter().map(Fact::Type));
        self.facts.push(Fact::Scope(Scope { place, variables, saved: resolver.saved_registers(inside) }));
    }

    /// Adds what becomes of the result of the call from `address` to `last`, and says whether its caller returns it.
    pub fn receipt(&mut self, module: &mut Described, place: PlaceId, [address, last]: [u64; 2]) -> bool {
        self.keep_code(module, place, address);
        let receipt = module.resolver.receipt(address, last.wrapping_add(1), &mut self.types);
        let is_returned = receipt.returned.is_some();
        self.facts.extend(self.types.take_new().into_iter().map(Fact::Type));
        self.facts.extend((receipt != Receipt::default()).then_some(Fact::Receipt(Receipt { place, ..receipt })));
        is_returned
    }

    fn keep_code(&mut self, module: &mut Described, place: PlaceId, address: u64) {
        let Described { resolver, kept, .. } = module;
        if let Some(code) = resolver.code_to_keep(address, |start| kept.insert(start)) {
            self.text_len += code.bytes.len();
            self.facts.push(Fact::FunctionCode(FunctionCode { place, ..code }));
        }
    }

    fn source(&mut self, module: &mut Described, named: PathBuf) -> SourceId {
        let add = |named: &PathBuf| {
            let (path, located) =
                (spelled_below(&self.directory, named).unwrap_or(named.clone()), (module.locate)(named));
            let file = located.as_ref().and_then(|it| SourceFile::open(&it.path));
            let modified = file.as_ref().and_then(|file| file.modified);
            let newer_than_module = located.as_ref().is_some_and(|it| !it.is_of_build)
                && modified.zip(module.built).is_some_and(|(modified, built)| modified > built);
            let id = *self.versions.entry((path.clone(), modified, newer_than_module)).or_insert_with(|| {
                let (id, text) = (self.last_source.next(), file.and_then(SourceFile::read));
                self.text_len += text.as_ref().map_or(0, Vec::len);
                let path = path.as_os_str().as_bytes().to_vec();
                self.facts.push(Fact::Source(Source { id, path, text, newer_than_module }));
                self.last_source = id;
                id
            });
            (id, located)
        };
        module.sources.entry(named).or_insert_with_key(add).0
    }
}
