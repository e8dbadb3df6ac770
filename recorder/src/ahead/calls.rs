//! Calls of `malloc`, `free`, `realloc` and the operators around them, where they go as they nearly always do.
//!
//! A stretch has such a call whole or not at all. Any other is left to `allocators`, with which this must agree.

use hunt_traces::{Address, Pool, StackId};

use super::read::{Reading, STAMPED_RETURN};
use super::stretch::{Change, Deed, Place};
use crate::log::record::{self, Record};
use crate::tables::hooks::Role;
use crate::threads::{DetailId, Entrance, UNNAMED};

/// The call that the user made.
pub(super) struct Outermost {
    /// Before its entry: the place, the depth, the serial and the stamp.
    start: (Place, usize, u32, u32),
    slot: u64,
    of: Entrance,
    stack: StackId,
    pointer: u64,
    size: u64,
    /// It, or the routine that it is a label for, while that runs.
    working: Option<Working>,
}

#[derive(Clone, Copy)]
struct Working {
    slot: u64,
    entry: DetailId,
    first_row: u32,
    first_change: usize,
}

/// Whether a call that begins here may be taken.
#[inline(always)]
pub fn is_plain_entrance(of: &Entrance) -> bool {
    let is_simple = of.is_plain || of.labels_only || of.role == Role::Free || of.is_plain_resize;
    is_simple
        & matches!(of.role, Role::Allocate | Role::Free | Role::Resize)
        & (of.pool == Pool::Malloc)
        & !(of.is_replacement | of.watches | of.has_further_words())
}

impl Reading<'_> {
    /// Gives the record's length.
    #[inline(always)]
    pub fn hook(&mut self, record: Record) -> Option<usize> {
        let (entry, detail) = self.tables.sites.known(record::site_of(record.half_word(0)))?;
        let crate::sites::Kind::Hook(of) = &detail.kind else { return None };
        let (top, rsp, len) = (*self.levels.top(), record.word(4), Some(of.record_len.into()));
        if top.slot != rsp {
            return None;
        }
        if matches!(of.role, Role::Unlisted | Role::Inner | Role::Door { .. }) {
            return len.filter(|_| self.inside && !of.pool.is_cuda());
        }
        if !is_plain_entrance(of) || top.path == UNNAMED || (of.can_be_reset && self.tables.has_arenas) {
            return None;
        }
        let (pointer, size) = (record.word(12), record.word(20).saturating_mul(record.word(28)));
        match &self.outermost {
            None if top.special || !self.thread.stack.calls.is_empty() => return None,
            None => {
                let stack = match of.is_linked_in {
                    false => StackId { frame: detail.known_frame()?, callers: top.path },
                    true => {
                        let callers = self.levels.caller()?.path;
                        StackId { frame: self.tables.sites.frame_of_call(&top)?, callers }
                    }
                };
                let start = (self.place(), self.levels.top, self.machine.serial, self.machine.key);
                self.outermost = Some(Outermost { start, slot: rsp, of: *of, stack, pointer, size, working: None });
            }
            Some(Outermost { working: Some(outer), .. }) => {
                let sites = self.tables.sites;
                let is_part = outer.slot == rsp || sites.is_same_module(DetailId(top.site), outer.entry);
                return len.filter(|_| is_part && !of.labels_only);
            }
            Some(label) => {
                let is_its_request = if of.role == Role::Free { label.pointer == pointer } else { label.size == size };
                if label.of.role != of.role || !is_its_request {
                    return None;
                } else if of.labels_only {
                    return len;
                }
            }
        }
        self.levels.top().special = true;
        if !of.labels_only {
            self.begin_work(entry, of.role)?;
        }
        len
    }

    #[inline(always)]
    fn begin_work(&mut self, entry: DetailId, role: Role) -> Option<()> {
        let (top, call) = (self.levels.top(), self.outermost.as_mut()?);
        if role != Role::Free && !self.tables.plain_allocations.contains(top.path) {
            return None;
        }
        let (first_row, first_change) = (self.row as u32, self.changes.len());
        (call.working, self.inside) = (Some(Working { slot: top.slot, entry, first_row, first_change }), true);
        if role != Role::Allocate && call.pointer != 0 {
            let deed = if role == Role::Free { Deed::Free } else { Deed::Release };
            self.changes.push(call.change(deed, call.pointer, self.thread.at, first_row..first_row));
        }
        Some(())
    }

    /// The return from a level that a hook has marked.
    #[inline(always)]
    pub fn awaited_return(&mut self, record: Record) -> Option<()> {
        let (rsp, result) = (record.word(4), record.word(12));
        let call = self.outermost.as_mut()?;
        let ends_outermost = call.slot == rsp;
        if let Some(working) = call.working {
            let own_rows = working.first_row..self.row as u32;
            let is_free = call.of.role == Role::Free;
            let entered = self.changes.get_mut(working.first_change);
            // A failure, a `realloc` that frees, or a free of nothing that writes all the same.
            let is_odd = match is_free {
                true => entered.is_none() && !own_rows.is_empty(),
                false => result == 0 || (call.size == 0 && entered.is_some()),
            };
            if working.slot != rsp || is_odd {
                return None;
            }
            entered.into_iter().for_each(|change| change.own_rows.end = own_rows.end);
            (call.working, self.inside) = (None, false);
            if !is_free {
                let change = call.change(Deed::Allocate, result, self.thread.at, own_rows);
                if record.half_word(0) == STAMPED_RETURN {
                    self.note_stamp(record.half_word(record::RETURN_LEN));
                }
                self.changes.push(change);
            }
        } else if !ends_outermost {
            return None;
        }
        if ends_outermost {
            self.outermost = None;
        }
        Some(())
    }

    /// Goes back to before a call that has not returned.
    pub fn leave_unfinished_call(&mut self) {
        let Some(Outermost { start: (place, top, serial, key), .. }) = self.outermost.take() else { return };
        (self.thread.at, self.machine.serial, self.machine.key) = (place.offset as usize, serial, key);
        (self.row, self.levels.top) = (place.rows as usize, top);
        self.levels.top().special = false;
        self.marks.truncate(place.marks as usize);
        self.changes.truncate(place.changes as usize);
        self.locked.truncate(place.locked as usize);
    }
}

impl Outermost {
    #[inline(always)]
    fn change(&self, deed: Deed, address: u64, offset: usize, own_rows: std::ops::Range<u32>) -> Change {
        let (Entrance { family, routine, .. }, address) = (self.of, Address(address));
        Change { deed, family, routine, stack: self.stack, address, size: self.size, offset: offset as u32, own_rows }
    }
}
