//! Completes the records that a stopped thread has begun.

use hunt_traces::Registers;

use super::State;
use crate::log::layout::field;
use crate::log::notice::ThreadLog;
use crate::log::record::{self, Record, header};
use crate::log::site::{SWITCH_LEN, SiteKind, Store, Value};

const ZERO_FLAG: u64 = 1 << 6;

/// Fetches a stopped thread's mask registers, unless it is gone.
pub type Masks<'a> = &'a dyn Fn() -> Option<[u64; 8]>;

impl State {
    /// Moves the cursor past `pending` bytes. With `registers`, one more instruction has run and left those.
    pub(super) fn finish_records(&self, log: &ThreadLog, pending: usize, registers: Option<&Registers>) {
        log.set(field::CURSOR, log.get(field::CURSOR).wrapping_add(pending as u64));
        if let Some(offset) = self.fields_cut_at(log, pending) {
            self.finish_fields(log, offset, registers.is_some());
        } else if let Some(registers) = registers {
            self.finish_record(log, registers);
        }
    }

    fn store_at(&self, record: Record) -> Option<Store> {
        let site = self.cache.sites.get(record::site_of(record.half_word(0)))?;
        if let SiteKind::Store(store) = site.kind { Some(store) } else { None }
    }

    /// The offset of a `FIELDS` record that reaches beyond the pending bytes, which end at the cursor.
    fn fields_cut_at(&self, log: &ThreadLog, pending: usize) -> Option<usize> {
        let end = (pending > 0).then(|| log.cursor())?;
        // After a probe's stub has published, the count still includes bytes that are no whole records.
        let mut offset = log.offset_in(field::PUBLISHED)?.max(end.saturating_sub(pending));
        while offset < end {
            let record = Record::in_ring(log.ring(), offset);
            offset += match record.half_word(0) & record::KIND_MASK {
                record::STAMP => 4,
                record::FIELDS if offset + record::fields_len(record.field_count()?) > end => return Some(offset),
                record::FIELDS => record::len_of(record.half_word(0)),
                _ => self.store_at(record)?.record_len(),
            };
        }
        None
    }

    /// Ends the record with the last store that has run.
    fn finish_fields(&self, log: &ThreadLog, offset: usize, has_stored: bool) {
        let (record, end) = (Record::in_ring(log.ring(), offset), log.cursor());
        let mut count = record::fields_in(end.saturating_sub(offset)).min(record::MOST_FIELDS - 1);
        let next = record.field(count);
        let store = self.store_at(Record(&next)).filter(|_| has_stored);
        count += usize::from(store.and_then(|store| self.read_back(log, &store, Record(&next), end)).is_some());
        let (len, site) = (record::fields_len(count), record::site_of(record.half_word(0)));
        log.write(offset, &header(record::FIELDS, len, site as u32).to_le_bytes());
        log.publish(offset + len);
    }

    /// Puts the stored bytes at `to`, if the code would have read them afterwards.
    fn read_back(&self, log: &ThreadLog, store: &Store, record: Record, to: usize) -> Option<()> {
        if store.value == Value::ReadBack {
            let bytes = self.memory.bytes(store.address(record), store.size.into());
            // Without its bytes the write is left out; its pages are gone anyway.
            log.write(to, bytes.get(..store.size.into())?);
        }
        Some(())
    }

    /// Publishes the lanes that an interrupted scatter has stored. It logs the others when it is run again.
    pub(super) fn finish_scatter(&self, log: &ThreadLog, masks: Masks) -> Option<()> {
        let (offset, record): (usize, Record) = log.unpublished();
        let site = self.cache.sites.get(record::site_of(record.half_word(0)))?;
        let SiteKind::Store(store) = site.kind else { return None };
        let left = *masks()?.get(site.instruction().op_mask().number())?;
        log.write(offset + store.extra_at(), &(record.word(store.extra_at()) & !left).to_le_bytes());
        log.publish(offset + store.record_len());
        Some(())
    }

    /// Does what the code after a store would have done.
    fn finish_record(&self, log: &ThreadLog, registers: &Registers) -> Option<()> {
        let (offset, record): (usize, Record) = log.unpublished();
        let put = |at: usize, word: u64| log.write(offset + at, &word.to_le_bytes());
        let site = record::site_of(record.half_word(0));
        let SiteKind::Store(store) = self.cache.sites.get(site)?.kind else {
            put(12, registers.rsp().0);
            log.publish(offset + SWITCH_LEN);
            return Some(());
        };
        // It may have been meant as the first of several fields.
        log.write(offset, &store.header(site as u32).to_le_bytes());
        self.read_back(log, &store, record, offset + store.value_at())?;
        match store.value {
            Value::IfEqual => put(store.extra_at(), u64::from(registers.flags & ZERO_FLAG != 0)),
            Value::Sum { register } => put(store.extra_at(), registers.general[usize::from(register)]),
            _ => {}
        }
        if store.is_locked {
            put(store.aftermath_at(), log.draw_number());
            log.write(offset + store.aftermath_at() + 8, &self.memory.bytes(store.address(record), 8));
        }
        log.publish(offset + store.record_len());
        Some(())
    }
}
