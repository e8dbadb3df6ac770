//! The states of all code in a cache. There are about as many marks as instructions of the program, so they are packed.

use crate::translate::state::{Fix, Mark, Pc, Saved, State};

/// A mark, by its distances from the first of its group.
#[derive(Clone, Copy)]
#[repr(C, packed(2))]
struct Packed {
    offset: u16,
    address: i16,
    spilled: u16,
    pc: Pc,
    saved: Saved,
    fix: Fix,
    /// Records are multiples of four bytes long, so the lowest bit is free for `r11_live`.
    pending: u8,
}

const _: () = assert!(size_of::<Packed>() == 10);

struct Group {
    offset: u32,
    first: u32,
    address: u64,
}

#[derive(Default)]
pub(super) struct States {
    /// Both in order.
    groups: Vec<Group>,
    marks: Vec<Packed>,
}

impl Group {
    fn pack(&self, Mark { offset, state }: Mark) -> Option<Packed> {
        let State { address, spilled, pc, saved, fix, r11_live, pending } = state;
        let has_address = matches!(pc, Pc::Fixed | Pc::Copied);
        let address = if has_address { (address.wrapping_sub(self.address) as i64).try_into().ok()? } else { 0 };
        let (offset, pending) = ((offset - self.offset).try_into().ok()?, pending | u8::from(r11_live));
        Some(Packed { offset, address, spilled, pc, saved, fix, pending })
    }

    fn unpack(&self, Packed { offset, address, spilled, pc, saved, fix, pending }: Packed) -> Mark {
        let address = self.address.wrapping_add_signed(address.into());
        let state = State { address, spilled, pc, saved, fix, r11_live: pending & 1 != 0, pending: pending & !1 };
        Mark { offset: self.offset + u32::from(offset), state }
    }
}

impl States {
    /// Adds the marks of code behind all other.
    pub fn extend(&mut self, marks: &[Mark]) {
        self.marks.reserve(marks.len());
        for &mark in marks {
            let packed = self.groups.last().and_then(|group| group.pack(mark)).or_else(|| {
                let group = Group { offset: mark.offset, first: self.marks.len() as u32, address: mark.state.address };
                let packed = group.pack(mark);
                self.groups.push(group);
                packed
            });
            self.marks.extend(packed);
        }
    }

    pub fn at(&self, offset: u32) -> Option<State> {
        let index = self.groups.partition_point(|group| group.offset <= offset).checked_sub(1)?;
        let (group, end) = (&self.groups[index], self.groups.get(index + 1).map(|next| next.first as usize));
        let marks = &self.marks[group.first as usize..end.unwrap_or(self.marks.len())];
        let count = marks.partition_point(|mark| u32::from(mark.offset) <= offset - group.offset);
        Some(group.unpack(marks[count.checked_sub(1)?]).state_at(offset))
    }

    /// How many groups and marks there are, for [`States::truncate`].
    pub fn counts(&self) -> (usize, usize) {
        (self.groups.len(), self.marks.len())
    }

    pub fn truncate(&mut self, (groups, marks): (usize, usize)) {
        self.groups.truncate(groups);
        self.marks.truncate(marks);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_come_back_across_wide_steps_in_offset_and_address() {
        let busy = State { spilled: 0x801, fix: Fix::Publish, r11_live: true, pending: 112, ..State::at(0x7000_0010) };
        let all = [
            (8, State::at(0x7000_0000)),
            (9, busy),
            (20, State::at(0x6fff_ff00)),
            (30, State::at(u64::MAX)),
            (1 << 20, State { pc: Pc::Copied, ..State::at(u64::MAX - 9) }),
        ];
        let mut states = States::default();
        states.extend(&all.map(|(offset, state)| Mark { offset, state }));
        assert_eq!(states.at(7), None);
        all.into_iter().for_each(|(offset, state)| assert_eq!(states.at(offset), Some(state)));
        assert_eq!(states.at(19), Some(busy));
        assert_eq!(states.at((1 << 20) - 1), Some(State::at(u64::MAX)));
        assert_eq!(states.at((1 << 20) + 4).map(|state| state.address), Some(u64::MAX - 5));
    }
}
