//! What is known about a thread when it runs some code. The same instruction is translated once for each context.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};

/// How code is entered, which decides what must run first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    Jump,
    Call,
    Lookup,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Context {
    /// Nothing is known. Indirect branches and signals lead here, so this code must be right anywhere.
    #[default]
    Checked,
    /// A probe for several loads has failed, so each load of this one block has its own.
    Exact,
    /// Direct jumps lead here from the entry of an allocator or a string routine, whose loads are never logged.
    Awaited(Yield),
    /// Direct calls lead here from there.
    Below,
}

/// What the result of an awaited routine is expected to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Yield {
    Other,
    Block,
    /// How many bytes it has read before the last.
    Length,
    /// The last byte that it has read.
    Position,
}

impl Context {
    pub fn is_muted(self) -> bool {
        matches!(self, Context::Awaited(_) | Context::Below)
    }

    /// Where a branch of this kind leads from here.
    pub fn goal(self, pc: u64, entry: Entry) -> Goal {
        let context = match (self, entry) {
            (Context::Exact, _) | (_, Entry::Lookup) => Context::Checked,
            (Context::Awaited(_), Entry::Call) => Context::Below,
            _ => self,
        };
        Goal { pc, entry, context }
    }
}

/// Something that a branch can lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Goal {
    pub pc: u64,
    pub entry: Entry,
    pub context: Context,
}

impl Goal {
    pub fn lookup(pc: u64) -> Goal {
        Context::Checked.goal(pc, Entry::Lookup)
    }

    /// The block that follows the entry's own code.
    pub fn block(self) -> Goal {
        Goal { entry: Entry::Jump, ..self }
    }
}

/// A table in which goals that are near each other lie near each other. A large program's is in no processor cache, and
/// a region asks for dozens of neighbours.
pub type ByGoal<T> = HashMap<Goal, T, BuildHasherDefault<Nearby>>;

/// It takes a goal's hash as it is.
#[derive(Default)]
pub struct Nearby(u64);

impl Hash for Goal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        const SCATTER: u64 = 0x9e37_79b9_7f4a_7c15;
        // The table takes a place from the low bits, and tells keys apart by the highest seven.
        let place = ((self.pc >> 8).wrapping_mul(SCATTER) >> 32) + (self.pc >> 4 & 15);
        state.write_u64((self.pc ^ self.entry as u64).wrapping_mul(SCATTER) & !0 << 57 | place);
    }
}

impl Hasher for Nearby {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().rfold(self.0, |hash, byte| hash.rotate_left(8) ^ u64::from(*byte));
    }

    fn write_u64(&mut self, hash: u64) {
        self.0 = hash;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
