//! Gives a trace the names, lines, types and source that its modules lacked where it was recorded.
//!
//! A module's files are found by build id alone, and only sources that those files name are read: a trace may be a
//! stranger's, and must not make hunt copy whatever file it likes.

mod needs;
mod server;
mod shelf;

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use hunt_traces::read::{Tables, Trace};
use hunt_traces::{Fact, Module, Owner, Place, PlaceId, SourceId, TypeId};

use self::needs::{Placed, Walker};
pub use self::shelf::Search;
use self::shelf::Shelf;
use crate::code::Code;
use crate::debug_files::{hex, path_of};
use crate::image::is_system_library;
use crate::{Described, Describer, Image, Resolver};

/// What has come of a module that lacked lines or source.
#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// It has lines now.
    Named {
        /// The file with the debug information.
        from: PathBuf,
        /// Its code was not found, so its blocks have no types.
        lacks_code: bool,
        /// The user's source files that were not found.
        lacks_sources: Vec<PathBuf>,
    },
    /// A file gave it the names of its functions, and no lines.
    OnlyFunctions(PathBuf),
    /// It had lines, and still lacks source.
    NoSource,
    /// No file with this build id has debug information.
    NotFound(String),
    /// Nothing tells which file belongs to it.
    NoBuildId,
}

/// What is to be added to a trace.
#[derive(Default)]
pub struct Additions {
    /// A list for each chunk.
    pub facts: Vec<Vec<Fact>>,
    /// By the modules' paths.
    pub outcomes: Vec<(PathBuf, Outcome)>,
    /// Why the servers were given up.
    pub server_failure: Option<String>,
}

type Places<'a> = BTreeMap<PlaceId, Placed<'a>>;

/// How much is known of some places. More is better.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Knowledge {
    with_line: usize,
    with_function: usize,
    with_text: usize,
}

impl Knowledge {
    fn of<'a>(places: impl Iterator<Item = &'a Place>, has_text: impl Fn(SourceId) -> bool) -> Knowledge {
        places.fold(Knowledge::default(), |known, Place { lines, .. }| Knowledge {
            with_line: known.with_line + usize::from(lines.iter().any(|it| it.line.is_some())),
            with_function: known.with_function + usize::from(lines.iter().any(|it| it.function.is_some())),
            with_text: known.with_text + lines.iter().filter(|it| it.source.is_some_and(&has_text)).count(),
        })
    }
}

struct Work<'a> {
    tables: &'a Tables,
    shelf: Rc<Shelf>,
    reported: HashSet<PlaceId>,
    allocations: &'a dyn Fn() -> &'a [Vec<PlaceId>],
    /// Whether the function of each call that was looked into again returns the result.
    returns: HashMap<PlaceId, bool>,
    last_ids: (SourceId, TypeId),
    facts: Vec<Vec<Fact>>,
}

/// Looks for what the trace's modules lack.
pub fn symbolize(trace: &Trace, search: Search) -> Additions {
    let (tables, allocations) = (trace.tables(), LazyCell::new(|| Walker::new(trace).allocations()));
    let last_source = tables.sources.keys().max().copied().unwrap_or_default();
    let mut work = Work {
        tables,
        shelf: Rc::new(Shelf::of(search)),
        reported: Walker::new(trace).reported(),
        allocations: &|| &allocations[..],
        returns: HashMap::new(),
        last_ids: (last_source, tables.types.keys().max().copied().unwrap_or_default()),
        facts: Vec::new(),
    };
    let mut outcomes = Vec::new();
    for (id, places) in needs::places_by_module(trace) {
        // The kernel's own code has a name such as `[vdso]`, and no file.
        if let Some(module) = tables.modules.get(&id).filter(|it| !it.path.starts_with(b"[")) {
            outcomes.extend(work.module(module, &places).map(|outcome| (path_of(&module.path).to_owned(), outcome)));
        }
    }
    let server_failure = work.shelf.servers.as_ref().and_then(|it| it.failure.get().cloned());
    Additions { facts: work.facts, outcomes, server_failure }
}

impl Work<'_> {
    fn is_users(&self, source: &[u8]) -> bool {
        let directory = path_of(&self.tables.run.directory);
        Owner::of_source(path_of(source), false, None, directory) == Owner::User
    }

    /// `None` if it lacks nothing.
    fn module(&mut self, module: &Module, places: &Places) -> Option<Outcome> {
        let (tables, path) = (self.tables, path_of(&module.path));
        let is_system = is_system_library(path, path.file_name().map(|name| name.as_encoded_bytes()));
        let has_text = |id: SourceId| tables.sources.get(&id).is_some_and(|it| it.text.is_some());
        let before = Knowledge::of(places.values().map(|it| it.place), has_text);
        let mut sources =
            places.values().flat_map(|it| &it.place.lines).filter_map(|it| tables.sources.get(&it.source?));
        if before.with_line > 0 && (is_system || !sources.any(|it| it.text.is_none() && self.is_users(&it.path))) {
            return None;
        }
        let in_vain = match before.with_line {
            0 if module.build_id.is_empty() => Outcome::NoBuildId,
            0 => Outcome::NotFound(hex(&module.build_id)),
            _ => Outcome::NoSource,
        };
        let Some((mut described, from, lacks_code)) = self.open(module, places, is_system) else {
            return Some(in_vain);
        };
        let chunks = self.describe(&mut described, places);

        let sources = chunks.iter().flatten().filter_map(|it| if let Fact::Source(it) = it { Some(it) } else { None });
        let (found, lacking): (Vec<_>, Vec<_>) = sources.partition(|it| it.text.is_some());
        let found = HashSet::<_>::from_iter(found.iter().map(|it| it.id));
        let new = chunks.iter().flatten().filter_map(|it| if let Fact::Place(it) = it { Some(it) } else { None });
        let after = Knowledge::of(new, |id| found.contains(&id));
        if after <= before {
            return Some(in_vain);
        }
        let lacking = lacking.iter().filter(|it| !is_system && self.is_users(&it.path));
        let lacks_sources = lacking.map(|it| path_of(&it.path).to_owned()).collect();
        self.accept(chunks);
        Some(if after.with_line > 0 {
            Outcome::Named { from, lacks_code, lacks_sources }
        } else {
            Outcome::OnlyFunctions(from)
        })
    }

    /// With the file that says the most, and whether types need code that is nowhere.
    fn open(&self, module: &Module, places: &Places, is_system: bool) -> Option<(Described, PathBuf, bool)> {
        let id = Some(module.build_id.clone()).filter(|id| !id.is_empty())?;
        let at_hand = self.shelf.at_hand(&id, Some(path_of(&module.path)));
        let with = |section: &str| at_hand.iter().find(|it| it.section(section).is_some()).cloned();
        let best = self.shelf.debug_file(&id, &at_hand).or_else(|| with(".symtab"))?;
        let kept = self.tables.function_code.iter().filter(|it| places.contains_key(&it.place));
        let kept = BTreeMap::from_iter(kept.map(|it| (it.start, it.clone())));
        let needs_code = !is_system && kept.is_empty();
        let runnable = with(".text").or_else(|| needs_code.then(|| self.shelf.served("executable", &id))?);
        let (code, lacks_code) = runnable.as_ref().map_or((Code::Kept(kept), needs_code), |it| (Code::of(it), false));
        let find = |id: &[u8]| self.shelf.debug_file(id, &self.shelf.at_hand(id, None));
        let images: (Arc<Image>, _) = (runnable.unwrap_or(best.clone()), Some(best.clone()));
        let mut resolver = Resolver::of_parts(images, code, is_system, &find);
        // A library of the system's has hundreds of files, and each is a request.
        let reported = places.values().filter(|it| is_system && self.reported.contains(&it.place.id));
        let shown =
            HashSet::<_>::from_iter(reported.flat_map(|it| resolver.resolve(it.address)).filter_map(|it| it.file));
        let (built, shelf) = (best.path().metadata().and_then(|it| it.modified()).ok(), self.shelf.clone());
        let mut described = Described::new(resolver, built);
        described.locate = Box::new(move |path: &Path| shelf.source(&id, path, !is_system || shown.contains(path)));
        Some((described, best.path().to_owned(), lacks_code))
    }

    fn describe(&mut self, module: &mut Described, places: &Places) -> Vec<Vec<Fact>> {
        let (tables, mut chunks) = (self.tables, Vec::new());
        let directory = path_of(&tables.run.directory).to_owned();
        let mut describer = Describer::new(directory).after(self.last_ids.0, self.last_ids.1);
        for placed @ &Placed { place, address } in places.values() {
            let (lines, is_own) = describer.lines(module, place.id, address);
            if !lines.is_empty() {
                describer.note(Fact::Place(Place { lines, ..place.clone() }));
            }
            let was_wanted = tables.scopes.contains_key(&place.id);
            if was_wanted || (is_own && tables.run.all_writes) {
                describer.scope(module, place.id, placed.addresses(), was_wanted);
            }
            chunks.extend(describer.has_chunk().then(|| describer.take_facts()));
        }
        for calls in (self.allocations)() {
            for id in calls {
                if let Some(placed) = places.get(id).filter(|_| !self.returns.contains_key(id)) {
                    self.returns.insert(*id, describer.receipt(module, *id, placed.addresses()));
                    chunks.extend(describer.has_chunk().then(|| describer.take_facts()));
                }
                if self.returns.get(id) != Some(&true) && tables.receipts.get(id).is_none_or(|it| it.returned.is_none())
                {
                    break;
                }
            }
        }
        chunks.push(describer.take_facts());
        chunks
    }

    fn accept(&mut self, mut chunks: Vec<Vec<Fact>>) {
        for fact in chunks.iter_mut().flatten() {
            match fact {
                Fact::Source(source) => self.last_ids.0 = self.last_ids.0.max(source.id),
                Fact::Type(it) => self.last_ids.1 = self.last_ids.1.max(it.id),
                // The recorder had the call frame information.
                Fact::Scope(scope) if scope.saved.is_none() => {
                    scope.saved = self.tables.scopes.get(&scope.place).and_then(|it| it.saved.clone());
                }
                _ => {}
            }
        }
        self.facts.append(&mut chunks);
    }
}
