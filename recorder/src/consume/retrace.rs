//! Brings a thread to the place up to which a stretch was committed.
//!
//! A stretch knows the thread's calls only at its end. Anywhere else they are found by going over its records again.

use super::state::Turn;
use crate::ahead::{Place, Stretch};
use crate::allocators::calls::returns_block;
use crate::log::layout::Ring;
use crate::log::record::{self, Record};
use crate::sites::Kind;
use crate::tables::hooks::Role;

impl Turn<'_> {
    #[cold]
    pub fn retrace(&mut self, stretch: &Stretch, ring: &Ring) {
        let (mut at, done, mut rows) = (stretch.start, stretch.done, 0);
        // A program that overwrites its log could make this go round.
        for _ in 0..stretch.len {
            let record = Record::in_ring(ring, at);
            if done.offset == Place::AT_ROW && record.half_word(0) & record::KIND_MASK == record::FIELDS {
                let is_beyond = |index: &usize| {
                    rows += u32::from(self.makes_row(Record(&record.field(*index))));
                    rows > done.rows
                };
                self.thread.fields_taken = (0..record.field_count().unwrap_or(0)).find(is_beyond).unwrap_or(0);
            } else {
                rows += u32::from(done.offset == Place::AT_ROW && self.makes_row(record));
            }
            match (at != done.offset as usize && rows <= done.rows).then(|| self.retrace_record(at, record)).flatten() {
                Some(next) => at = next,
                None => break,
            }
        }
        let resize = self.thread.stack.calls.iter_mut().find(|call| call.of.role == Role::Resize && !call.hidden);
        if let (Some(call), Some(_)) = (resize, stretch.resizing) {
            call.resizing = stretch.resizing;
        }
        self.thread.move_to(at);
    }

    fn makes_row(&self, record: Record) -> bool {
        let (header, all_writes) = (record.half_word(0), self.ledger.all_writes);
        let site = self.space.sites.known(record::site_of(header));
        match (header & record::KIND_MASK, site.map(|(_, detail)| detail.kind)) {
            (record::STORE | record::SPECIAL, Some(Kind::Store(store))) => {
                let mut is_kept = false;
                store.for_each_piece(record, |span, _| is_kept = all_writes || self.space.model.heap.holds(span.start));
                is_kept
            }
            (kind, _) => kind == record::CALL && all_writes,
        }
    }

    /// Gives the next record's offset.
    fn retrace_record(&mut self, at: usize, record: Record) -> Option<usize> {
        let (header, rsp) = (record.half_word(0), record.word(4));
        let kind = |turn: &Self| turn.space.sites.known(record::site_of(header)).map(|(id, detail)| (id, detail.kind));
        let len = match header & record::KIND_MASK {
            record::STORE | record::FIELDS => record::len_of(header),
            record::STAMP => {
                self.thread.key = header;
                4
            }
            record::CALL => {
                self.thread.serial = self.thread.serial.wrapping_add(1);
                self.thread.stack.call(record::site_of(header) as u32, rsp, self.thread.serial);
                record::CALL_LEN
            }
            record::RETURN => {
                let stack = &mut self.thread.stack;
                if record::len_of(header) > record::RETURN_LEN && returns_block(stack, rsp) {
                    self.thread.key = record.half_word(record::RETURN_LEN);
                }
                while stack.calls.pop_if(|call| call.slot == rsp).is_some() {}
                stack.unwind(rsp.saturating_add(1));
                record::len_of(header)
            }
            record::HOOK => {
                let (entry, Kind::Hook(of)) = kind(self)? else { return None };
                if !matches!(of.role, Role::Unlisted | Role::Inner | Role::Door { .. }) {
                    let call = self.open_call(entry, of, record);
                    self.thread.stack.enter(call);
                }
                of.record_len.into()
            }
            record::SPECIAL => {
                let (_, Kind::Store(store)) = kind(self)? else { return None };
                store.record_len()
            }
            _ => return Some(record::after_end(header, at).unwrap_or(at + 4)),
        };
        Some(at + len)
    }
}
