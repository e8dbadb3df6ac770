//! What an allocator's entry point does, and what its arguments mean.

use hunt_heap::Family;
use hunt_traces::{Allocator, Pool};

/// What a routine does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Allocate,
    /// It allocates as much as it then writes: an allocator's own `strdup`.
    Duplicate,
    Resize,
    Free,
    /// Its result is a block's usable size, which the program may then fill.
    Measure,
    /// Its result is the usable size of every block of the size that it is given.
    Estimate,
    /// It frees all objects of its pool, or of the arena that is its pointer.
    Reset,
    Arena(ArenaRole),
    /// It may write to the allocator's structures, and does other things too.
    Housekeeping,
    /// It is the allocator's by its name or its library, and no table has it. Its result may be a block.
    Unlisted,
    /// A listed routine calls it. If other code does too, its result may be a block.
    Inner,
    /// No routine, but an instruction elsewhere that does an allocating routine's work. With `calls_out`, that routine
    /// may only wrap another module's.
    Door {
        calls_out: bool,
    },
    /// It stands in for a system call, so what it maps is its caller's.
    Forward,
    /// With `_FORTIFY_SOURCE`: it aborts rather than write past its size, the room that the compiler knew of.
    Fortified,
    /// It has a device fill some bytes.
    Copy,
    /// It lets a device write to some bytes until further notice.
    Register,
    Unregister,
}

/// What a routine does to one of the arenas that an allocator can free at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArenaRole {
    /// Its result is a new arena.
    Open,
    /// Its result is a new arena whose objects a reset leaves alive.
    OpenLasting,
    /// The arena ends, and its objects live on.
    Disband,
    /// Its result is another name for the arena.
    Alias,
    /// The thread's requests go to the arena from now on, unless they name another.
    Select,
}

impl Role {
    /// Whether the routine is an allocator at work on a request.
    pub fn serves(self) -> bool {
        use Role::*;
        matches!(self, Allocate | Duplicate | Resize | Free | Measure | Estimate | Reset | Arena(_))
    }
}

/// Where a number is at a routine's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    Constant(u32),
    /// Counting from 0.
    Argument(u8),
    /// At this offset among the arguments on the stack.
    Stacked(u8),
    /// At this offset in the structure that the first argument points to.
    Field(u8),
}

/// The destination of a copy that goes by rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cuboid<T> {
    /// The driver has a field for each kind of memory, and a third that says which holds.
    pub start: T,
    pub host_start: T,
    pub memory_kind: T,
    /// The first byte, row and slice.
    pub corner: [T; 3],
    /// How many bytes of a row, rows of a slice, and slices are written.
    pub extent: [T; 3],
    /// The bytes from one row to the next, and the rows from one slice to the next.
    pub pitch: T,
    pub slice_rows: T,
}

impl<T: Copy> Cuboid<T> {
    const WORDS: usize = 11;

    fn words(&self) -> [T; Cuboid::<()>::WORDS] {
        let Cuboid { start, host_start, memory_kind, corner: [x, y, z], extent: [w, h, d], pitch, slice_rows } = *self;
        [start, host_start, memory_kind, x, y, z, w, h, d, pitch, slice_rows]
    }

    /// From the further words of a record, by their number.
    pub fn from_words(word: impl Fn(usize) -> T) -> Cuboid<T> {
        let [start, host_start, memory_kind, x, y, z, w, h, d, pitch, slice_rows] = std::array::from_fn(word);
        Cuboid { start, host_start, memory_kind, corner: [x, y, z], extent: [w, h, d], pitch, slice_rows }
    }
}

/// What some routines are given besides a pointer and a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Further {
    Nothing,
    /// This argument names the arena that serves the request.
    Arena(u8),
    /// The block's usable size is stored through this argument.
    Usable(u8),
    /// The size counts rows, whose length is stored through this argument.
    Pitch(u8),
    /// As `cudaMalloc3D`: rows and slices are on the stack, and a row's length is stored behind the address.
    Volume,
    Cuboid(&'static Cuboid<Word>),
}

impl Further {
    /// What is logged behind the usual record.
    pub fn words(self) -> Vec<Word> {
        match self {
            Further::Nothing => Vec::new(),
            Further::Arena(index) | Further::Usable(index) | Further::Pitch(index) => vec![Word::Argument(index)],
            Further::Volume => vec![Word::Stacked(8), Word::Stacked(16)],
            Further::Cuboid(cuboid) => cuboid.words().to_vec(),
        }
    }
}

/// A routine's role, and which of its arguments mean what. They count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Contract {
    pub role: Role,
    pub pool: Pool,
    pub family: Family,
    pub pointer: Option<u8>,
    /// The size is this argument or else `fixed_size`, times `count` or else `unit`.
    pub size: Option<u8>,
    pub count: Option<u8>,
    pub fixed_size: u64,
    pub unit: u64,
    /// The size is rounded up to a multiple of this, a power of two.
    pub granule: u64,
    /// The block's address is stored through this argument, and the result is 0 or an error code.
    pub out: Option<u8>,
    pub further: Further,
}

impl Contract {
    /// That of a routine of `malloc`'s without arguments.
    pub const fn of(role: Role) -> Contract {
        Contract {
            role,
            pool: Pool::Malloc,
            family: Family::Malloc,
            pointer: None,
            size: None,
            count: None,
            fixed_size: 0,
            unit: 1,
            granule: 1,
            out: None,
            further: Further::Nothing,
        }
    }
}

/// What `--guard` does to a routine's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Padding {
    Add,
    /// The routine takes only small requests, or hands its arguments to another.
    Leave,
    /// A free may be told any size up to the usable one, so the right padding cannot be known. The same allocator's
    /// free that is told none runs in its place, and lies this far away.
    RunTwin(i64),
}

/// An allocator's entry point in one module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    pub name: String,
    pub contract: Contract,
    pub allocator: Allocator,
    /// It names the blocks of the calls inside it, as a C++ operator on top of `malloc` does.
    pub labels_only: bool,
    /// A C++ operator that the program brings. Some of its calls may be inlined, and it need not call `malloc`.
    pub is_replacement: bool,
    /// Its pool has a routine that frees all objects at once.
    pub can_be_reset: bool,
    pub padding: Padding,
}

impl Hook {
    pub fn new(name: &str, contract: Contract, allocator: Allocator) -> Hook {
        Hook {
            name: name.to_owned(),
            contract,
            allocator,
            labels_only: matches!(contract.role, Role::Forward | Role::Fortified),
            is_replacement: false,
            can_be_reset: false,
            padding: Padding::Add,
        }
    }
}
