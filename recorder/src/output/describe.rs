//! Puts functions, lines, variables, source and machine code into the trace, so that it outlives the program's files.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};

use hunt_symbols::{Described, Describer, Resolver};
use hunt_traces::write::Encoder;
use hunt_traces::{Address, Fact, Gap, GapKind, Place, PlaceId};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::store::Store;
use crate::log::site::{Excerpt, Site, SiteKind};

pub(super) enum Errand {
    Describe(Vec<Wanted>),
    /// Says that all earlier errands are done.
    Tell(Sender<()>),
}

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

/// The modules that have been looked into, by their numbers.
#[derive(Default)]
struct Modules {
    described: FxHashMap<usize, Described>,
    /// Whether its file had been overwritten when the places at hand came.
    overwritten: FxHashMap<usize, bool>,
}

struct Places {
    describer: Describer,
    modules: Modules,
    /// The modules that have the gap `module-changed`.
    changed: FxHashSet<usize>,
    /// Whether the function of each call that was looked into returns the result.
    returns: FxHashMap<PlaceId, bool>,
    /// The callers of those that were not.
    waiting: FxHashMap<PlaceId, Vec<Wanted>>,
}

pub(super) fn describe(errands: &Receiver<Errand>, store: &Mutex<Store>, mut encoder: Encoder) {
    let (modules, changed, returns, waiting) = Default::default();
    let describer = Describer::new(std::env::current_dir().unwrap_or_default());
    let mut places = Places { describer, modules, changed, returns, waiting };
    for errand in errands {
        let wanted = match errand {
            Errand::Describe(wanted) => wanted,
            Errand::Tell(listener) => {
                _ = listener.send(());
                continue;
            }
        };
        let count = wanted.len();
        places.modules.overwritten.clear();
        for (index, place) in wanted.into_iter().enumerate() {
            match place.need {
                Need::Place => _ = places.place(&place),
                Need::PlaceAndOwnScope if !places.place(&place) => {}
                Need::PlaceAndOwnScope | Need::Scope => places.scope(&place),
                Need::Receipt(callee) => places.follow(place, callee),
            }
            if index + 1 == count || places.describer.has_chunk() {
                store.lock().put_facts(&mut encoder, &places.describer.take_facts());
            }
        }
    }
}

impl Modules {
    /// The module that describes this code, with its bias. Overwriting a loaded library puts other code in its place.
    fn origin(&mut self, excerpt: &Excerpt) -> Option<(&mut Described, u64)> {
        let (module, bias) = excerpt.module.as_ref()?;
        let image = module.image.as_ref()?;
        let was_overwritten = *self.overwritten.entry(module.number).or_insert_with(|| image.was_overwritten());
        let own_code = || image.bytes_at(excerpt.start.0.wrapping_sub(*bias), excerpt.bytes.len());
        let is_own = !was_overwritten || own_code().is_some_and(|code| excerpt.bytes.starts_with(&code));
        let open = || Described::new(Resolver::new(image.clone()), module.modified);
        is_own.then(|| (self.described.entry(module.number).or_insert_with(open), *bias))
    }
}

impl Places {
    /// Says whether one of the place's lines is not the system's.
    fn place(&mut self, Wanted { id, pc, excerpt, .. }: &Wanted) -> bool {
        let origin = self.modules.origin(excerpt);
        let described = origin.map(|(module, bias)| self.describer.lines(module, *id, pc.0.wrapping_sub(bias)));
        self.note_change(excerpt, described.is_some());
        let ((lines, is_own), code_before) = (described.unwrap_or_default(), pc.offset_from(excerpt.start) as u16);
        self.describer.note(Fact::Place(Place { id: *id, lines, code: excerpt.bytes.clone(), code_before }));
        is_own
    }

    fn scope(&mut self, Wanted { id, pc, scope_pc, excerpt, need }: &Wanted) {
        if let Some((module, bias)) = self.modules.origin(excerpt) {
            let addresses = [pc, scope_pc].map(|it| it.0.wrapping_sub(bias));
            self.describer.scope(module, *id, addresses, *need == Need::Scope);
        }
    }

    fn follow(&mut self, call: Wanted, callee: Option<PlaceId>) {
        match callee.map(|callee| (callee, self.returns.get(&callee))) {
            Some((callee, None)) => return self.waiting.entry(callee).or_default().push(call),
            Some((_, Some(false))) => return,
            _ => {}
        }
        let mut open = vec![call];
        while let Some(Wanted { id, pc, scope_pc, excerpt, .. }) = open.pop() {
            if !self.returns.contains_key(&id) {
                let is_returned = self.modules.origin(&excerpt).is_some_and(|(module, bias)| {
                    self.describer.receipt(module, id, [pc, scope_pc].map(|it| it.0.wrapping_sub(bias)))
                });
                self.returns.insert(id, is_returned);
                open.extend(self.waiting.remove(&id).filter(|_| is_returned).into_iter().flatten());
            }
        }
    }

    /// Says so once for each module whose file has changed in a way that cost names.
    fn note_change(&mut self, excerpt: &Excerpt, is_its_own_code: bool) {
        let Some((module, _)) = &excerpt.module else { return };
        let Some(image) = &module.image else { return };
        if (image.has_lost_bytes() || !is_its_own_code) && self.changed.insert(module.number) {
            let detail = format!("{} changed during the run, so some of its code has no names", module.path.display());
            self.describer.note(Fact::Gap(Gap::new(GapKind::ModuleChanged, detail)));
        }
    }
}
