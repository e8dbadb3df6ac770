//! Decides which loads share a probe, and where that goes.
//!
//! Most loads are of fields behind one register, whose marks lie side by side. One probe looks at them all, also for
//! loads that lie beyond a branch and may never run. Its failure therefore proves nothing: the thread goes on in a
//! translation of the block in which each load has its own probe.

use arrayvec::ArrayVec;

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

/// The loads of `chain`, from the one at `first` on, that go through the same values of the same registers. Those in
/// `covered` are left out.
fn candidates(chain: &[Decoded], first: usize, covered: u64) -> ArrayVec<(usize, Load), 64> {
    let mut found = ArrayVec::new();
    let Some(Load { location: own, .. }) = plain(&chain[first]) else { return found };
    for (index, decoded) in chain.iter().enumerate().skip(first) {
        // What lies behind a locked instruction may be freed until then.
        if index > first && is_locked(&decoded.instruction) {
            break;
        }
        let is_near = |load: &&Load| {
            let Location { base, index, displacement, .. } = load.location;
            (base, index) == (own.base, own.index) && (displacement - own.displacement).abs() < (REACH - 8) * STEP
        };
        found.extend(plain(decoded).filter(is_near).filter(|_| covered >> index & 1 == 0).map(|load| (index, *load)));
        if decoded.usage.written & own.registers() != 0 || is_locked(&decoded.instruction) {
            break;
        }
    }
    found
}

impl Group {
    /// The group that begins with the load at `first`, if that is a plain one.
    pub fn at(chain: &[Decoded], first: usize, covered: u64) -> Option<Group> {
        let loads = candidates(chain, first, covered);
        let last_byte = |load: &Load| load.at(load.size - 1).displacement;
        let own = loads.first()?.1;
        // The registers' alignment is unknown, so a byte that is not a whole number of granules before the anchor has
        // one of two marks. At the start of an object the lower one is its header's, and would always fail.
        let suits = |load: &Load, anchor: i64| {
            let is_in_frame = load.location.base == Some(RBP) && load.location.displacement < 0;
            let is_inside = load.location.displacement >= STEP || is_in_frame;
            last_byte(load) <= anchor && (is_inside || (anchor - last_byte(load)) % STEP == 0)
        };
        let anchor = loads.iter().map(|it| last_byte(&it.1)).filter(|anchor| suits(&own, *anchor)).max()?;
        let mut group = Group { anchor: Location { displacement: anchor, ..own.location }, marks: 0, members: 0 };
        for (index, load) in loads.iter().filter(|it| suits(&it.1, anchor)) {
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
