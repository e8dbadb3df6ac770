//! Decides which loads share a probe, and where that goes.
//!
//! Most loads are of fields behind one register, whose marks lie side by side. One probe looks at them all, also for
//! loads that lie beyond a branch and may never run. Its failure therefore proves nothing: the thread goes on in a
//! translation of the block in which each load has its own probe.

use super::decode::Decoded;
use super::effect::is_locked;
use super::emit::RBP;
use super::load::{Load, Reads};
use super::operand::Location;
use crate::log::shadow::GRANULE;
use crate::log::site::Value;

const STEP: i64 = GRANULE as i64;
/// How far apart the loads of a group may lie, in granules. The shadow's margin is wider.
const REACH: i64 = 60;

/// The marks that some loads need to be clean.
#[derive(Debug, PartialEq, Eq)]
pub struct Group {
    /// The last byte that any of them loads.
    pub anchor: Location,
    /// Bit `n` stands for the mark that lies `n` before the anchor's.
    pub marks: u128,
    /// A bit for the index of each load's instruction.
    pub members: u64,
}

/// The load of an instruction, if it is a plain one.
fn plain(decoded: &Decoded) -> Option<&Load> {
    let Reads::One(load) = &decoded.reads else { return None };
    let is_plain = load.value == Value::ReadBack && !load.is_indirect() && !load.location.short;
    (is_plain && load.location.base.is_some() && (load.location.base == Some(RBP) || !load.may_straddle()))
        .then_some(load)
}

/// A bit for each load of `chain`, from the one at `first` on, that goes through the same values of the same registers.
fn candidates(chain: &[Decoded], first: usize, own: &Location) -> u64 {
    let is_near = |load: &Load| {
        let Location { base, index, displacement, .. } = load.location;
        (base, index) == (own.base, own.index) && (displacement - own.displacement).abs() < (REACH - 8) * STEP
    };
    let mut found = 1 << first;
    for (index, pair) in (first + 1..).zip(chain[first..].windows(2)) {
        // What lies behind a locked instruction may be freed until then.
        if pair[0].usage.written & own.registers() != 0 || pair.iter().any(|it| is_locked(&it.instruction)) {
            break;
        }
        found |= u64::from(plain(&pair[1]).is_some_and(is_near)) << index;
    }
    found
}

impl Group {
    /// The group that begins with the load at `first`, if that is a plain one. Those in `covered` are left out.
    pub fn at(chain: &[Decoded], first: usize, covered: u64) -> Option<Group> {
        let own = plain(&chain[first])?;
        let indices = Some(candidates(chain, first, &own.location) & !covered).filter(|bits| *bits != 0);
        let indices = std::iter::successors(indices, |bits| Some(bits & (bits - 1)).filter(|bits| *bits != 0));
        let indices = indices.map(|bits| bits.trailing_zeros() as usize);
        let loads = indices.filter_map(|index| Some((index, plain(&chain[index])?)));
        let last_byte = |load: &Load| load.at(load.size - 1).displacement;
        // The registers' alignment is unknown, so a byte that is not a whole number of granules before the anchor has
        // one of two marks. At the start of an object the lower one is its header's, and would always fail.
        let suits = |load: &Load, anchor: i64| {
            let is_in_frame = load.location.base == Some(RBP) && load.location.displacement < 0;
            let is_inside = load.location.displacement >= STEP || is_in_frame;
            last_byte(load) <= anchor && (is_inside || (anchor - last_byte(load)) % STEP == 0)
        };
        let anchor = loads.clone().map(|it| last_byte(it.1)).filter(|anchor| suits(own, *anchor)).max()?;
        let mut group = Group { anchor: Location { displacement: anchor, ..own.location }, marks: 0, members: 0 };
        for (index, load) in loads.filter(|it| suits(it.1, anchor)) {
            let distance = anchor - last_byte(load);
            let count = u32::from(load.marks()) + u32::from(distance % STEP != 0);
            group.marks |= ((1 << count) - 1) << (distance / STEP);
            group.members |= 1 << index;
        }
        Some(group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::translate::decode::tests::decoded;
    use crate::translate::emit::*;

    fn group(emit: impl FnOnce(&mut Emitter)) -> (i64, u128, u64) {
        let group = Group::at(&decoded(emit), 0, 0).unwrap();
        (group.anchor.displacement, group.marks, group.members)
    }

    #[test]
    fn words_share_a_probe_until_their_base_changes() {
        let found = group(|e| {
            e.load(RAX, RDI.plus(0));
            e.load(RCX, RSI.plus(8));
            e.load(RDI, RDI.plus(24));
            e.load(RDX, RDI.plus(8));
        });
        assert_eq!(found, (31, 0b1001, 0b101));
    }

    #[test]
    fn a_byte_between_granules_needs_both_marks() {
        let found = group(|e| {
            e.load_sized(Size::Byte, RAX, RDI.plus(9));
            e.load(RCX, RDI.plus(24));
        });
        assert_eq!(found, (31, 0b1101, 0b11));
    }

    #[test]
    fn no_mark_before_an_object_is_looked_at() {
        let found = group(|e| {
            e.load_sized(Size::Dword, RAX, RDI.plus(0));
            e.load(RCX, RDI.plus(16));
            e.load_sized(Size::Dword, RDX, RDI.plus(8));
        });
        assert_eq!(found, (11, 0b11, 0b101));
    }
}
