//! Gets the bytes that a store really wrote out of its record.

use std::ops::Range;

use hunt_traces::{Data, Span};

use super::record::Record;
use super::site::{Store, Value};

impl Store {
    /// Whether it writes at most one word, whole or not at all.
    pub fn is_scalar(&self) -> bool {
        self.size <= 8 && matches!(self.value, Value::Source | Value::ReadBack | Value::IfEqual | Value::Sum { .. })
    }

    /// What such a store has written, in its low bytes.
    #[inline]
    pub fn word(&self, record: Record) -> Option<u64> {
        let (value, extra) = (record.word(self.value_at()), record.word(self.extra_at()));
        match self.value {
            Value::IfEqual => (extra as u8 != 0).then_some(value),
            Value::Sum { .. } => Some(value.wrapping_add(extra)),
            _ => Some(value),
        }
    }

    /// Whether it has a mask that can leave it one piece.
    pub fn is_masked(&self) -> bool {
        matches!(self.value, Value::Masked { packed: false, .. })
    }

    /// Which of its bytes such a store has written, unless they are not all adjacent.
    #[inline]
    pub fn sole_piece(&self, record: Record) -> Option<Range<usize>> {
        let Value::Masked { lane, .. } = self.value else { return None };
        let lanes = record.word(self.extra_at()) & (u64::MAX >> (64 - (self.size >> lane.trailing_zeros())));
        let (first, end) = ((lanes.trailing_zeros() % 64) as usize, (64 - lanes.leading_zeros()) as usize);
        ((lanes >> first).trailing_ones() as usize == end - first)
            .then(|| first * usize::from(lane)..end * usize::from(lane))
    }

    /// Visits each stretch of bytes that was written: none for a failed `cmpxchg`, several for a masked store.
    #[inline]
    pub fn for_each_piece(&self, record: Record, mut visit: impl FnMut(Span, Data)) {
        let (address, size, extra) = (self.address(record), usize::from(self.size), self.extra_at());
        let bytes = &record.0[self.value_at()..][..size];
        let whole = Span::at(address, size as u64);
        let mask_for = |lane: u8| record.word(extra) & (u64::MAX >> (64 - size / usize::from(lane)));
        let (mut lanes, lane) = match self.value {
            Value::IfEqual if record.0[extra] == 0 => return,
            Value::Source | Value::ReadBack | Value::IfEqual => return visit(whole, Data::Bytes(bytes)),
            Value::Sum { .. } => {
                return visit(whole, Data::Word(record.word(self.value_at()).wrapping_add(record.word(extra))));
            }
            Value::Masked { lane, packed: false } => (mask_for(lane), lane),
            Value::Masked { lane, packed: true } => (!u64::MAX.unbounded_shl(mask_for(lane).count_ones()), lane),
            Value::Broadcast { lane, copies } => {
                let count = size / usize::from(lane);
                let any = (0..usize::from(copies)).fold(0, |any, copy| any | record.word(extra) >> (copy * count));
                (any & (u64::MAX >> (64 - count)), lane)
            }
            Value::Signed { lane } => {
                let signs =
                    record.0[extra..][..size].chunks(lane.into()).map(|lane| u64::from(lane[lane.len() - 1] >> 7));
                (signs.rev().fold(0, |mask, sign| mask << 1 | sign), lane)
            }
            Value::Scattered { lane, index, scale } => {
                for (number, bytes) in
                    bytes.chunks(lane.into()).enumerate().filter(|it| mask_for(lane) >> it.0 & 1 != 0)
                {
                    let offset = record.word(extra + 8 + number * usize::from(index));
                    let offset = if index == 4 { offset as i32 as u64 } else { offset };
                    visit(Span::at(address + offset.wrapping_mul(scale.into()), lane.into()), Data::Bytes(bytes));
                }
                return;
            }
        };
        while lanes != 0 {
            let first = lanes.trailing_zeros();
            let count = (lanes >> first).trailing_ones();
            let (start, len) = (first as usize * usize::from(lane), count as usize * usize::from(lane));
            visit(Span::at(address + start as u64, len as u64), Data::Bytes(&bytes[start..][..len]));
            lanes &= u64::MAX.unbounded_shl(first + count);
        }
    }
}
