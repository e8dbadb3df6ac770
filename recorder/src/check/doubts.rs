//! Notices an allocator that hunt has not understood.
//!
//! A block that came by a way which is not hooked is in no model, so each use of it looks like a bug. Some things can
//! only be such a use, or cannot be told from one. After the first of them a gap names the allocator, and the program's
//! findings are withdrawn but for those in the memory of libc's allocator, which is never doubted. The price is that a
//! true bug can end as that gap, with an allocator whose code has no names.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Block, FindingKind, Gap, GapKind, Pool, Span};

use super::model::Check;
use super::trust::Signs;
use crate::allocators::glibc::thread_destructor;
use crate::allocators::is_housekeeping;
use crate::tables::hooks::Role;
use crate::threads::{DetailId, OpenCall, Written};

/// The first use of an unknown block ends the doubt, so few need be remembered.
const MOST_RESULTS: usize = 4096;
/// How far into an unknown block its first write is looked for.
const LARGEST_UNKNOWN: u64 = 64 << 20;
/// An overflow starts nearer to its block than the next one's header does, unless a register shows the block.
const HEADER: u64 = 8;
const INLINED: &str = "its code runs outside the routines that hunt knows";

fn is_adrift(verdict: &Verdict) -> bool {
    verdict.block.is_none_or(|block| {
        let reach = Span { start: block.span.start - HEADER, end: block.span.end + HEADER };
        verdict.blame == Blame::Nearest && !reach.overlaps(verdict.illegal)
    })
}

impl Check<'_> {
    pub fn module_name(&self, site: DetailId) -> String {
        self.caller.module(site).map_or_else(|| self.model.name.clone(), |it| it.file_name().into_owned())
    }

    /// The allocator of the site `entry` keeps its blocks in these bytes.
    pub fn note_territory(&mut self, entry: DetailId, span: Span) {
        let detail = self.caller.sites.detail(entry);
        let is_libcs = detail.hook().is_some_and(|hook| hook.allocator.is_libc() && !hook.is_replacement);
        let is_unnamed = !is_libcs && detail.module().is_some_and(|module| module.has_unnamed_code);
        let libcs = &mut self.model.trust.libcs;
        if is_libcs {
            libcs.insert(span)
        } else {
            libcs.remove(span)
        }
        self.assign(span, Some(entry).filter(|_| is_unnamed));
        if is_unnamed {
            self.note_sign(entry, |signs| signs.has_blocks = true);
        }
    }

    /// The module of `site` maps these bytes outside any allocator's routine, perhaps in an inlined copy of one.
    pub fn note_mapping(&mut self, site: DetailId, span: Span) {
        if self.caller.module(site).is_some_and(|module| module.has_unnamed_code) {
            self.assign(span, Some(site));
            self.note_sign(site, |signs| signs.maps_memory = true);
        }
    }

    fn assign(&mut self, span: Span, owner: Option<DetailId>) {
        let territories = &mut self.model.trust.territories;
        territories.iter_mut().for_each(|(_, all)| all.remove(span));
        let Some(owner) = owner else { return };
        match territories.iter_mut().find(|it| self.caller.is_same_module(it.0, owner)) {
            Some((_, all)) => all.insert(span),
            None => territories.push((owner, span.into())),
        }
    }

    /// Code outside the allocator's routines does their work.
    #[cold]
    pub fn on_door(&mut self, site: DetailId, calls_out: bool) {
        let signs = self.model.trust.signs.get(&self.caller.module(site).map(|it| it.number));
        if !signs.is_some_and(|it| it.is_inlined) && !is_housekeeping(self.caller, site) {
            self.note_sign(site, |signs| (signs.is_inlined, signs.has_blocks) = (true, signs.has_blocks || !calls_out));
        }
    }

    fn note_sign(&mut self, site: DetailId, change: impl FnOnce(&mut Signs)) {
        let signs = self.model.trust.signs.entry(self.caller.module(site).map(|it| it.number)).or_default();
        change(signs);
        if signs.is_inlined && signs.has_blocks {
            self.distrust(site, INLINED);
        } else if signs.is_inlined && signs.maps_memory && !self.is_distrusted() {
            let detail = format!(
                "{} maps memory and has an inlined allocator; any blocks that this cuts from there were not checked",
                self.module_name(site)
            );
            self.ledger.gap(Gap::new(GapKind::Allocator, detail));
        }
    }

    /// A routine without a row, which no other routine of its allocator has called, has returned.
    pub fn close_unlisted(&mut self, call: &OpenCall, result: Address) {
        let heap = &self.model.heap;
        let block = heap.at(result).map(|found| found.1).filter(|entry| entry.is_live());
        let may_be_block = match (call.of.role, block) {
            // An inner function that is given a block is as likely `memset`.
            (Role::Inner, _) => block.is_none() && heap.at(call.pointer).is_none(),
            (_, None) => true,
            (_, Some(entry)) if entry.block.allocated.event > call.entered_at => entry.block.span.start != result,
            // It may have enlarged the block in its place.
            (_, Some(entry)) => entry.block.span.start == result && [call.pointer.0, call.size].contains(&result.0),
        };
        let results = &mut self.model.trust.results;
        if may_be_block && result.0 != 0 {
            results.insert(result, call.entry);
            if results.len() > MOST_RESULTS {
                results.pop_first();
            }
        }
    }

    fn distrust(&mut self, entry: DetailId, evidence: &str) {
        if self.model.unseen_threads == 0 && !self.is_distrusted() {
            let (module, program) = (self.module_name(entry), &self.model.name);
            let allocator = self.caller.sites.detail(entry).hook().map(|hook| hook.allocator);
            let allocator = allocator.filter(|it| *it != hunt_traces::Allocator::Other && !it.is_libc());
            let detail = format!(
                "hunt does not understand {} in {module}: {evidence}, so nothing in {program} was checked but \
                 the blocks of libc's allocator",
                allocator.map_or("the allocator", |it| it.name())
            );
            self.ledger.gap(Gap::new(GapKind::Allocator, detail));
            self.ledger.findings.withdraw(self.model.fact.executable);
        }
    }

    fn distrust_result(&mut self, entry: DetailId) {
        self.distrust(
            entry,
            &format!("the program uses what {} returned, which no --allocator describes", self.caller.hook(entry).name),
        );
    }

    /// Says whether a pointer that starts no known block is one that a routine without a row has returned.
    pub fn doubt_pointer(&mut self, pointer: Address) -> bool {
        let entry = self.model.trust.results.get(&pointer).copied();
        entry.inspect(|entry| self.distrust_result(*entry)).is_some()
    }

    /// The routine without a row whose result may be a block that reaches to `address`.
    fn unknown_block_at(&self, address: Address) -> Option<DetailId> {
        let (&start, &entry) = self.model.trust.results.range(address - LARGEST_UNKNOWN..=address).next_back()?;
        let heap = &self.model.heap;
        let own_end = heap.at(start).filter(|it| it.1.is_live()).map_or(start, |it| it.1.extent().end.align_up(8));
        (heap.holds(start) && !heap.has_live_in(Span { start: own_end, end: address })).then_some(entry)
    }

    /// Says whether a write that looks bad may as well be the allocator's, or be to a block that hunt does not know.
    /// With `goes_on`, it follows a bad write of the same call.
    pub fn doubt_write(&mut self, written: &Written, verdict: &Verdict, goes_on: bool) -> bool {
        let address = verdict.illegal.start;
        if let Some(entry) = self.unknown_block_at(address) {
            self.distrust_result(entry);
            return true;
        }
        let Some(owner) = self.model.trust.owner(address) else { return false };
        let is_allocators =
            |site| self.caller.is_same_module(site, owner) && self.caller.module(site).is_some_and(|it| !it.has_libc);
        let evidence =
            if self.caller.sites.has_served_allocator(written.site, written.shape) && is_allocators(written.site) {
                INLINED
            } else if thread_destructor(self.caller, written.site).is_some_and(is_allocators) {
                "it may be its code that tidies up after a thread"
            } else if is_adrift(verdict) && !goes_on && !self.may_be_copy(written) {
                "the program writes to its memory where hunt knows of no block"
            } else {
                self.model.trust.revived.extend(verdict.block.filter(|it| it.freed.is_some()).map(|it| it.id));
                return false;
            };
        self.distrust(owner, evidence);
        true
    }

    /// As [`Check::doubt_write`], for a read. That harms nothing, so it is no reason to withdraw other findings.
    pub fn may_be_unknown_block(&self, site: DetailId, verdict: &Verdict) -> bool {
        let (address, trust) = (verdict.illegal.start, &self.model.trust);
        let may_be_owners = |owner| {
            let is_inlined =
                trust.signs.get(&self.caller.module(owner).map(|it| it.number)).is_some_and(|it| it.is_inlined);
            let is_allocators = |site| self.caller.is_same_module(site, owner);
            (is_inlined && is_allocators(site)) || thread_destructor(self.caller, site).is_some_and(is_allocators)
        };
        self.unknown_block_at(address).is_some()
            || trust.owner(address).is_some_and(|owner| is_adrift(verdict) || may_be_owners(owner))
    }

    /// A copy that looked bad has returned its destination, which is in no live block.
    pub fn doubt_destination(&mut self, destination: Address) {
        let heap = &self.model.heap;
        let is_adrift = heap.at(destination).is_none() && !heap.has_live_in(Span::at(destination - HEADER, 2 * HEADER));
        if let Some(owner) = self.model.trust.owner(destination).filter(|_| is_adrift) {
            self.distrust(owner, "the program copies to its memory where hunt knows of no block");
        }
    }

    /// The allocator has taken a pointer without complaint that starts no live block.
    pub fn doubt_accepted_free(&mut self, call: &OpenCall, kind: FindingKind, block: Option<Block>) {
        let may_be_unknown = match block {
            None => true,
            Some(block) if kind == FindingKind::InvalidFree => block.freed.is_some(),
            // Its address may have been given out again, by an inlined `new` or for those writes.
            Some(block) => call.of.is_replacement || self.model.trust.revived.contains(&block.id),
        };
        if let Some(owner) = self.model.trust.owner(call.pointer).filter(|_| may_be_unknown) {
            self.distrust(owner, "it takes back a block that hunt did not see it give out");
        }
    }

    /// The routine at `entry` has given out the bytes of a block whose free was not seen.
    pub fn note_unseen_free(&mut self, entry: DetailId) {
        let hook = self.caller.hook(entry);
        // libc's allocator does so only when it is damaged, and CUDA's blocks have a gap of their own.
        let is_doubted = (hook.is_replacement || !hook.allocator.is_libc()) && !hook.contract.pool.is_cuda();
        if is_doubted && self.model.unseen_threads == 0 && !self.is_distrusted() && self.ledger.findings.is_empty() {
            let what = if hook.contract.pool == Pool::Malloc { "the allocator" } else { "the pool" };
            let detail = format!(
                "{what} in {} frees blocks in a way that hunt does not know, so their use after that was not checked",
                self.module_name(entry)
            );
            self.ledger.gap(Gap::new(GapKind::Allocator, detail));
        }
    }
}
