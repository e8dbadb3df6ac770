//! The program's executable mappings, as the translator sees them.

use std::io;
use std::sync::Arc;

use hunt_traces::{Address, Gap, GapKind, Span};

use super::files::{is_open_for_writing, is_pristine, module_of};
use super::tree::Tree;
use crate::error::explain;
use crate::limits;
use crate::log::layout::PAGE;
use crate::log::notice::{Notice, ThreadLog};
use crate::maps::{Maps, lines};
use crate::memory::Memory;
use crate::module::{Module, Modules};
use crate::translate::{Code, Pages};

/// An instruction may reach this far into the next page.
const OVERHANG: usize = 16;
/// The kernel's page of three legacy entry points, which it emulates and returns from by itself.
const VSYSCALL: Span = Span { start: Address(0xffff_ffff_ff60_0000), end: Address(0xffff_ffff_ff60_1000) };

#[derive(Clone)]
struct Mapping {
    span: Span,
    volatile: bool,
    is_pristine: bool,
    module: Option<(Arc<Module>, u64)>,
}

pub struct CodeMap {
    maps: Maps,
    tree: Arc<Tree>,
    mappings: Vec<Mapping>,
    /// Pages of mappings that cannot change.
    pages: Pages,
}

/// One mapping, for one translation.
pub struct View<'a> {
    mapping: Option<Mapping>,
    memory: &'a Memory,
    pages: &'a mut Pages,
    /// Pages of a mapping that can change.
    fresh: Pages,
}

impl CodeMap {
    pub fn new(pid: i32, tree: Arc<Tree>) -> io::Result<CodeMap> {
        Ok(CodeMap { maps: Maps::open(pid)?, tree, mappings: Vec::new(), pages: Pages::default() })
    }

    pub fn maps(&self) -> &Maps {
        &self.maps
    }

    pub fn inherit(&mut self, parent: &CodeMap) {
        self.mappings.clone_from(&parent.mappings);
    }

    /// The mappings of these addresses have changed.
    pub fn forget(&mut self, span: Span) {
        self.mappings.retain(|mapping| !mapping.span.overlaps(span));
        let lowest = span.start.0.saturating_sub((PAGE + OVERHANG - 1) as u64).min(VSYSCALL.end.0);
        let stale = lowest.next_multiple_of(PAGE as u64)..span.end.0;
        if stale.end.saturating_sub(stale.start) / (PAGE as u64) < self.pages.len() as u64 {
            stale.step_by(PAGE).for_each(|page| _ = self.pages.remove(&page));
        } else {
            self.pages.retain(|page, _| !stale.contains(page));
        }
    }

    /// The pages that code was translated from, by their address.
    pub fn take_pages(&mut self) -> Pages {
        std::mem::take(&mut self.pages)
    }

    /// The first page that no longer holds what was translated from it. `tid` is the space's last thread.
    pub fn changed_page(&mut self, memory: &Memory, tid: i32) -> Option<Address> {
        let is_still_pristine = |mapping: &&Mapping| {
            mapping.module.as_ref().is_some_and(|(module, _)| is_pristine(mapping.span, module, tid, &self.tree))
        };
        let were_pristine = self.mappings.iter().filter(|mapping| mapping.is_pristine);
        let (intact, spoilt): (Vec<_>, Vec<_>) = were_pristine.partition(is_still_pristine);
        let is_in = |mappings: &[&Mapping], page: u64| mappings.iter().any(|it| it.span.contains(Address(page)));
        let has_changed = |(page, then): &(&u64, &Vec<u8>)| {
            let now = memory.bytes(Address(**page), PAGE);
            now.len() == PAGE && then.get(..PAGE).is_some_and(|then| then != now)
        };
        let doubted = self.pages.iter().filter(|(page, _)| !is_in(&intact, **page));
        let changed = doubted.filter(has_changed).map(|(page, _)| Address(*page)).min();
        // Their code was taken for the file's, so it must not be handed over.
        self.pages.retain(|page, _| !is_in(&spoilt, *page));
        changed
    }

    /// The mapping that starts at an address, for a call that names only that.
    pub fn span_starting_at(&self, tid: i32, address: Address) -> Option<Span> {
        lines(&self.maps.read(tid)).map(|line| line.span).find(|span| span.start == address)
    }

    /// The mapping around `pc`. A module that is new to the space is announced in `log`.
    pub fn view<'a>(
        &'a mut self,
        pc: Address,
        (tid, log): (i32, &ThreadLog),
        memory: &'a Memory,
        modules: &Modules,
    ) -> View<'a> {
        let mut mapping = self.mappings.iter().find(|mapping| mapping.span.contains(pc)).cloned();
        if mapping.is_none() {
            let maps = self.maps.read(tid);
            mapping =
                lines(&maps).find(|line| line.span.contains(pc) && line.permissions[2] == b'x').map(|line| Mapping {
                    span: line.span,
                    // Shared memory can be rewritten through a second mapping.
                    volatile: line.permissions[1] == b'w'
                        || line.permissions[3] == b's'
                        || is_open_for_writing(&line, tid, &self.tree),
                    is_pristine: false,
                    module: module_of(&line, tid, modules),
                });
            if let Some(Mapping { span, volatile: false, module: Some((module, _)), is_pristine: it }) = &mut mapping {
                *it = is_pristine(*span, module, tid, &self.tree);
            }
            if let Some(Mapping { span, module: Some((module, bias)), .. }) = mapping.clone() {
                unread_for_lack_of_room(&module).into_iter().for_each(|gap| log.notice(Notice::Gap(gap)));
                log.notice(Notice::Loaded { module, span, bias });
            }
            self.mappings.extend(mapping.clone());
        }
        View { mapping, memory, pages: &mut self.pages, fresh: Pages::default() }
    }
}

fn unread_for_lack_of_room(module: &Module) -> Option<Gap> {
    let why = explain(&(module.image.is_none() && module.path.is_file()).then(|| limits::check_room(0))?.err()?);
    Some(Gap::new(
        GapKind::ResourceLimit,
        format!("hunt could not read the symbols of {}: {why}", module.path.display()),
    ))
}

/// Ordinary code that does what the vsyscall page does.
fn vsyscall_page() -> Vec<u8> {
    use crate::translate::emit::{Emitter, Plain, RAX};
    let mut page = Vec::new();
    for number in [libc::SYS_gettimeofday, libc::SYS_time, libc::SYS_getcpu] {
        let mut e = Emitter::new(0, 0);
        e.load_constant(RAX, number as u64);
        e.plain(Plain::Syscall);
        e.plain(Plain::Ret);
        e.bytes.resize(PAGE / 4, 0);
        page.extend(e.bytes);
    }
    page
}

impl Code for View<'_> {
    fn fetch(&mut self, pc: u64) -> &[u8] {
        let Some(mapping) = self.mapping.as_ref().filter(|mapping| mapping.span.contains(Address(pc))) else {
            return &[];
        };
        let page = Address(pc).align_down(PAGE as u64);
        let pages = if mapping.volatile { &mut self.fresh } else { &mut *self.pages };
        let read = || if VSYSCALL.contains(page) { vsyscall_page() } else { self.memory.bytes(page, PAGE + OVERHANG) };
        pages.entry(page.0).or_insert_with(read).get((pc - page.0) as usize..).unwrap_or_default()
    }

    fn contains(&self, pc: u64) -> bool {
        self.mapping.as_ref().is_some_and(|mapping| mapping.span.contains(Address(pc)))
    }

    fn is_volatile(&self) -> bool {
        self.mapping.as_ref().is_some_and(|mapping| mapping.volatile)
    }

    fn is_pristine(&self) -> bool {
        self.mapping.as_ref().is_some_and(|mapping| mapping.is_pristine)
    }

    fn remember(&mut self, page: u64, bytes: Vec<u8>) {
        self.pages.insert(page, bytes);
    }

    fn module(&self) -> Option<(Arc<Module>, u64)> {
        self.mapping.as_ref()?.module.clone()
    }
}
