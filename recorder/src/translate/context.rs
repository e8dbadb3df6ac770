//! What is known about a thread when it runs some code. The same instruction is translated once for each context.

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
