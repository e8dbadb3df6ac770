//! What the consumer keeps for each site that has run.

use std::hash::BuildHasher;
use std::sync::Arc;

use hunt_traces::write::Label;
use hunt_traces::{Address, Allocator, FrameId, Origin, PathId, Pool, RoutineId, Shape, SiteId, StackId};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::log::record;
use crate::log::site::{HOOK_LEN, Site, SiteKind, Sites, Store, Value};
use crate::module::Module;
use crate::output::Ledger;
use crate::tables::hooks::{Contract, Further, Hook, Role};
use crate::threads::{DetailId, Entrance, Level, Names};

const CALL_RELATIVE: u8 = 0xe8;

/// No header starts so.
const NOTHING: u8 = u8::MAX;

/// All that is needed of a site to read its stores ahead.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Hot {
    /// In the trace, as the program's and as the allocator's; empty until needed.
    pub labels: [Label; 2],
    pub displacement: i32,
    /// The first byte of the header of a store that may be read ahead: not before it has run, or while it is watched.
    pub takes: u8,
    pub size: u8,
    pub scale: u8,
}

const _: () = assert!(size_of::<Hot>() == 16);

#[derive(Clone)]
pub struct Detail {
    pub kind: Kind,
    site: Site,
    /// It is a store of `strcpy` or its kin.
    pub copies_text: bool,
    /// 0 until needed.
    frame: FrameId,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Store(Store),
    Load(Store),
    Reader,
    /// It logs ranges, in elements of this width.
    Range {
        width: u8,
        kernel: bool,
    },
    Call {
        direct: bool,
        return_to: Address,
    },
    Hook(Entrance),
    Switch,
    Frame,
}

fn entrance(hook: &Hook, site: &Site, ledger: &mut Ledger) -> Entrance {
    let Hook { contract, labels_only, is_replacement, can_be_reset, .. } = *hook;
    let Contract { role, pool, family, further, .. } = contract;
    let watches = contract.out.is_some() || role == Role::Duplicate || matches!(further, Further::Usable(_));
    let is_linked_in = site.module().is_some_and(|module| !module.is_library) || matches!(pool, Pool::Own(_));
    // A label of no known allocator may stand before any.
    let is_known = !(hook.allocator.is_libc() || (labels_only && hook.allocator == Allocator::Other));
    let provider = Some(hook.allocator).filter(|_| is_known && pool == Pool::Malloc);
    Entrance {
        // Thousands of functions can have these roles, and no event names them.
        routine: if matches!(role, Role::Unlisted | Role::Inner | Role::Door { .. }) {
            RoutineId(0)
        } else {
            ledger.routine(hook, provider)
        },
        role,
        pool,
        family,
        labels_only,
        is_replacement,
        works: !labels_only && (role.serves() || role == Role::Unlisted) && !pool.is_cuda(),
        is_plain: role == Role::Allocate && !labels_only && !watches && contract.granule == 1,
        is_plain_resize: role == Role::Resize && !labels_only && !watches && contract.granule == 1,
        can_be_reset,
        watches,
        is_linked_in,
        record_len: (HOOK_LEN + 8 * further.words().len()) as u8,
    }
}

impl Detail {
    pub fn site(&self) -> &Site {
        &self.site
    }

    pub fn module(&self) -> Option<&Arc<Module>> {
        self.site.module()
    }

    #[inline(always)]
    pub fn known_frame(&self) -> Option<FrameId> {
        Some(self.frame).filter(|frame| frame.0 != 0)
    }

    pub fn hook(&self) -> Option<&Hook> {
        if let SiteKind::Hook(hook) = &self.site.kind { Some(hook) } else { None }
    }
}

#[derive(Clone)]
pub struct SiteTable {
    pub hot: Vec<Hot>,
    /// By number too: an index into the details, plus one.
    numbered: Vec<u32>,
    source: Sites,
    details: Vec<Detail>,
    /// By address, and the module or else the code there: an instruction is often translated more than once.
    frames: FxHashMap<(Address, u64), FrameId>,
    ids: FxHashMap<(FrameId, Origin, Shape), SiteId>,
}

pub fn shape_of(store: &Store) -> Shape {
    match (store.value, store.size) {
        (Value::Masked { .. } | Value::Signed { .. } | Value::Scattered { .. }, _) => Shape::Bytes,
        (_, size @ ..=8) => Shape::Scalar(size),
        (_, 16) => Shape::Pair,
        _ => Shape::Bytes,
    }
}

struct Naming<'a>(&'a mut SiteTable, &'a mut Ledger);

impl Names for Naming<'_> {
    fn call(&mut self, site: u32, callers: PathId) -> Option<(PathId, DetailId)> {
        let detail = self.0.find(site as usize, self.1)?;
        let frame = self.frame(detail);
        Some((self.1.paths.of(StackId { frame, callers }), detail))
    }

    #[inline]
    fn frame(&mut self, site: DetailId) -> FrameId {
        self.0.frame(site, self.1)
    }
}

impl SiteTable {
    #[inline]
    pub fn names<'a>(&'a mut self, ledger: &'a mut Ledger) -> impl Names {
        Naming(self, ledger)
    }

    pub fn new(source: Sites) -> SiteTable {
        SiteTable {
            hot: Vec::new(),
            numbered: Vec::new(),
            source,
            details: Vec::new(),
            frames: FxHashMap::default(),
            ids: FxHashMap::default(),
        }
    }

    /// The table for another code cache of the same code.
    pub fn renewed(&self, source: Sites) -> SiteTable {
        SiteTable {
            hot: Vec::new(),
            numbered: Vec::new(),
            source,
            details: self.details.clone(),
            frames: self.frames.clone(),
            ids: self.ids.clone(),
        }
    }

    #[inline]
    pub fn detail(&self, id: DetailId) -> &Detail {
        &self.details[id.0 as usize]
    }

    /// The site with this number, if it has run.
    #[inline(always)]
    pub fn known(&self, number: usize) -> Option<(DetailId, &Detail)> {
        let index = self.numbered.get(number)?.wrapping_sub(1);
        Some((DetailId(index), self.details.get(index as usize)?))
    }

    /// `level` must have its path.
    #[inline]
    pub fn frame_of_call(&self, level: &Level) -> Option<FrameId> {
        self.details.get(level.site as usize)?.known_frame()
    }

    pub fn is_same_module(&self, a: DetailId, b: DetailId) -> bool {
        let module = |site: DetailId| self.details.get(site.0 as usize).map(|it| it.module().map(|it| it.number));
        module(a) == module(b)
    }

    /// The id under which the site's writes are the program's, once it has made one.
    pub fn programs_id(&self, number: Option<usize>) -> Option<SiteId> {
        Some(self.hot[number?].labels[0].site()).filter(|id| id.0 != 0)
    }

    /// `None` for a number that no site has.
    #[inline]
    pub fn find(&mut self, number: usize, ledger: &mut Ledger) -> Option<DetailId> {
        self.known(number).map(|it| it.0).or_else(|| self.prepare(number, ledger))
    }

    #[cold]
    fn prepare(&mut self, number: usize, ledger: &mut Ledger) -> Option<DetailId> {
        let site = self.source.get(number)?;
        let kind = match &site.kind {
            SiteKind::Store(store) => Kind::Store(*store),
            SiteKind::Load(layout) => Kind::Load(*layout),
            SiteKind::Reader(_) => Kind::Reader,
            SiteKind::String(width) => Kind::Range { width: *width, kernel: false },
            SiteKind::Image { .. } => Kind::Range { width: 1, kernel: false },
            SiteKind::Syscall => Kind::Range { width: 1, kernel: true },
            SiteKind::Call { return_to } => {
                Kind::Call { direct: site.code().first() == Some(&CALL_RELATIVE), return_to: *return_to }
            }
            SiteKind::Hook(hook) => Kind::Hook(entrance(hook, &site, ledger)),
            SiteKind::Frame => Kind::Frame,
            SiteKind::Switch | SiteKind::Interrupted => Kind::Switch,
        };
        let module = site.excerpt.module.as_ref().filter(|_| matches!(kind, Kind::Store(_)));
        let copies_text = module.is_some_and(|(module, bias)| module.copies_text_at(site.pc.0.wrapping_sub(*bias)));
        self.details.push(Detail { kind, site, copies_text, frame: FrameId(0) });
        let unseen = Hot { takes: NOTHING, size: 0, scale: 0, displacement: 0, labels: Default::default() };
        // The sites of a `FIELDS` record are fetched together, however few it has.
        self.hot.resize(self.hot.len().max(number + record::MOST_FIELDS), unseen);
        self.numbered.resize(self.hot.len(), 0);
        self.numbered[number] = self.details.len() as u32;
        let hot = &mut self.hot[number];
        if let Kind::Store(store) = kind {
            (hot.size, hot.scale, hot.displacement) = (store.size, store.scale, store.displacement);
            self.unwatch(number);
        }
        Some(DetailId(self.details.len() as u32 - 1))
    }

    /// Has the site's stores taken one at a time.
    pub fn watch(&mut self, number: usize) {
        self.hot[number].takes = NOTHING;
    }

    /// Lets them be read ahead.
    pub fn unwatch(&mut self, number: usize) {
        if let Some((_, &Detail { kind: Kind::Store(store), copies_text: false, .. })) = self.known(number) {
            let header = store.header(number as u32);
            let is_usual = header & record::KIND_MASK == record::STORE || store.is_scalar() || store.is_masked();
            self.hot[number].takes = if is_usual { header as u8 } else { NOTHING };
        }
    }

    #[inline]
    pub fn frame(&mut self, id: DetailId, ledger: &mut Ledger) -> FrameId {
        if self.detail(id).frame.0 == 0 {
            let site = self.detail(id).site.clone();
            self.details[id.0 as usize].frame = self.frame_at(&site, ledger);
        }
        self.detail(id).frame
    }

    pub fn frame_at(&mut self, site: &Site, ledger: &mut Ledger) -> FrameId {
        let code =
            site.module().map_or_else(|| FxBuildHasher.hash_one(&site.excerpt.bytes), |module| module.number as u64);
        *self.frames.entry((site.pc, code)).or_insert_with(|| ledger.new_frame(site))
    }

    /// Whether the site has written to the heap during a call of an allocator's.
    pub fn has_served_allocator(&self, detail: DetailId, shape: Shape) -> bool {
        self.ids.contains_key(&(self.detail(detail).frame, Origin::Allocator, shape))
    }

    /// The site's id in the trace.
    pub fn id(&mut self, detail: DetailId, origin: Origin, shape: Shape, ledger: &mut Ledger) -> SiteId {
        let frame = self.frame(detail, ledger);
        *self.ids.entry((frame, origin, shape)).or_insert_with(|| ledger.new_site(frame, origin, shape))
    }
}
