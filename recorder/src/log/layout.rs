//! Where everything lies in the program's address space.
//!
//! ```text
//! base - DATA_LEN   the first thread's area, then the control page     read and write
//! base              lookup table, runtime, code cache                  read and execute
//! base + SLABS      further threads' areas, with holes between slabs   read and write
//! base + SHADOW     the marks that loads look up                       read and write, private
//! ```

/// Below a position-independent executable, where the kernel puts nothing and every sanitizer allows a mapping.
/// If it is taken, the next multiple of `RESERVED` is tried.
pub const PREFERRED_BASE: u64 = 0x5501_0000_0000;
/// The addresses around a base that hunt may come to use. Only a small part is ever mapped.
pub const RESERVED: u64 = 1 << 38;
pub const SLABS: u64 = 1 << 30;
pub const SHADOW: u64 = RESERVED / 2;
pub const PAGE: usize = 4096;

pub const TABLE_ENTRIES: usize = 1 << 16;
/// Where code starts, from the base.
pub const CODE_START: usize = 8 * TABLE_ENTRIES;
pub const CODE_LEN: usize = 240 << 20;

pub const DATA_LEN: usize = AREA_LEN + PAGE;

/// Words of the control page, which all threads of a space share. Offsets are into the data segment.
pub mod control {
    /// The source of tickets. Its low bits are those of a stamp record, so that loading it makes one.
    pub const COUNTER: usize = super::AREA_LEN;
    /// Locked instructions draw numbers here. It shares a word with the counter, so that one addition reads both.
    pub const LOCKED: usize = COUNTER + 4;
    /// Incremented to wake the space's service thread.
    pub const DOORBELL: usize = super::AREA_LEN + 128;
    /// Set while the service thread sleeps.
    pub const ASLEEP: usize = DOORBELL + 4;
    /// Set while the consumer sleeps; the service thread wakes it when the doorbell rings.
    pub const READER_ASLEEP: usize = super::AREA_LEN + 256;
    /// Set once `--guard` holds no more frees back.
    pub const QUARANTINE_ENDED: usize = super::AREA_LEN + 384;
    /// A byte of [`watch`](super::watch) bits for each low byte of a system call's first argument.
    pub const WATCHES: usize = super::AREA_LEN + 512;
    /// The slots of [`writable`](super::writable).
    pub const WRITABLE: usize = super::AREA_LEN + 1024;
}

/// A cache of writable ranges, indexed by the address of a buffer. Each is one word, so that it is read whole: the
/// number of its first page, above the count of its pages.
pub mod writable {
    pub const SLOTS: usize = 256;
    pub const SLOT_SHIFT: u32 = 16;
    pub const COUNT_BITS: u32 = 29;
    pub const MOST_PAGES: u64 = (1 << COUNT_BITS) - 1;
}

/// Where a thread's area holds what the recorder passes to a system call in the place of the program's own.
pub mod scratch {
    use super::{Field, PAGE, field};

    /// At most 128 bytes.
    pub const STRUCTURE: Field = Field(field::QUARANTINE.0 + super::QUARANTINE_LEN + super::RETURNS_LEN);
    pub const TIMEOUT: Field = Field(STRUCTURE.0 + 128);
    /// As many `iovec`s as the kernel takes.
    pub const VECTORS: Field = Field(STRUCTURE.0 + PAGE);
    pub const END: usize = VECTORS.0 + 16 * 1024;
}

/// A word of a thread's context, which translated code reaches through `gs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(pub usize);

/// The words of a thread's context. Those that the consumer touches have cache lines of their own.
pub mod field {
    use super::Field;

    /// How far the consumer may read. Between here and the cursor lie only calls, which their returns may take back.
    pub const PUBLISHED: Field = Field(0);
    /// Equal to the cursor from just before a store until its record is published. It publishes the calls before it.
    pub const BEGUN: Field = Field(8);
    /// Nothing writes these, so a change shows that the program has run over the context from one side.
    pub const FIRST_SEAL: Field = Field(24);
    pub const LAST_SEAL: Field = Field(STACK_TOP.0);

    /// The segment that the consumer is in; a futex.
    pub const READING: Field = Field(128);
    /// The thread sleeps until a segment is free. Only it clears this, or a wake could come before the sleep and be lost.
    pub const WAITING: Field = Field(136);
    /// How many segments the thread may use. It only grows.
    pub const RING_SEGMENTS: Field = Field(144);

    /// Past this the cursor must move to the next segment.
    pub const LIMIT: Field = Field(256);
    pub const NEGATED_LIMIT: Field = Field(264);
    /// The same in an allocator, a little further on. A thread that slept there would keep its lock from the others.
    pub const LATE_LIMIT: Field = Field(192);
    pub const NEGATED_LATE_LIMIT: Field = Field(200);
    /// The program's own r11, since the register holds the cursor.
    pub const R11: Field = Field(272);
    /// Where the program is going, in its own addresses.
    pub const TARGET: Field = Field(280);
    /// The return address of the call being made.
    pub const RETURN: Field = Field(288);
    /// The cache offset of the code that entered the runtime.
    pub const FROM: Field = Field(296);
    /// Where the runtime goes on.
    pub const RESUME: Field = Field(304);
    /// The flags, as `lahf` and `seto` leave them in ax.
    pub const FLAGS: Field = Field(312);
    /// The program's own segment bases.
    pub const FS_BASE: Field = Field(320);
    pub const GS_BASE: Field = Field(328);
    /// An [`Owed`](super::Owed), with the site, start and element width that go with it.
    pub const OWED: Field = Field(336);
    pub const SITE: Field = Field(344);
    pub const START: Field = Field(352);
    pub const WIDTH: Field = Field(360);
    /// The address up to which what is owed has been logged.
    pub const LOGGED_TO: Field = Field(368);
    /// The system call being made, and the time stamp counter at its start or 0.
    pub const SYSCALL: Field = Field(376);
    pub const STARTED: Field = Field(384);
    /// The recorder wants a request after this system call, whatever its row says.
    pub const REPORT_BACK: Field = Field(392);
    /// A [`Request`](super::Request); a futex.
    pub const REQUEST: Field = Field(400);
    /// The addresses of this context, its ring and the top of its stack.
    pub const SELF: Field = Field(408);
    pub const RING: Field = Field(416);
    pub const STACK: Field = Field(424);
    /// The recorder's answer: the system call is to become a SIGSYS, as the program has asked.
    pub const DISPATCHED: Field = Field(432);
    /// Not 0 while the thread is known to be on its own stack, and that is no block. Elsewhere no call's record is
    /// taken back and large frames are logged, so that the consumer sees how far a stack grows.
    pub const IS_HOME: Field = Field(440);
    /// The top of that stack, once the consumer has set it.
    pub const HOME: Field = Field(464);
    /// The next place in the quarantine, in bytes.
    pub const QUARANTINE_AT: Field = Field(448);

    /// The slot of the innermost call whose return is [awaited](super::awaited), or 0; and its offset in `CALLS`.
    pub const AWAITED: Field = Field(472);
    pub const DEPTH: Field = Field(480);
    pub const CALLS: Field = Field(1088);
    /// Set when a read of the runtime's own has faulted.
    pub const FAULTED: Field = Field(488);
    /// The part of the shadow that the thread is to unmap before its system call.
    pub const UNMAP_START: Field = Field(496);
    pub const UNMAP_END: Field = Field(504);
    /// For the routines that keep the shadow: what to do, under which site, and with which four operands.
    pub const ORDER: Field = Field(1032);
    pub const READER: Field = Field(1040);

    /// Where the next record goes, unless the code's state has some pending.
    pub const CURSOR: Field = Field(792);
    /// Set from when the supervisor has completed the thread's records until the thread runs again.
    pub const RECOVERED: Field = Field(800);

    /// Some value that `PUBLISHED` has had. Among several threads that word is polled, and so is slow to read.
    pub const ONCE_PUBLISHED: Field = Field(808);

    /// Not 0 from before a string instruction until what it has read is checked: the registers that it reads through.
    pub const REPEATING: Field = Field(784);

    pub const fn operand(index: usize) -> Field {
        Field(1048 + 8 * index)
    }

    /// Where translated code keeps a register that it borrows.
    pub const fn spilled(register: u8) -> Field {
        Field(512 + 8 * register as usize)
    }

    /// Where the runtime keeps the program's registers. Two constants follow them, for rows of the system call table.
    pub const fn saved(register: u8) -> Field {
        Field(640 + 8 * register as usize)
    }

    /// The runtime's stack grows down from here, and its first word is the program's flags.
    pub const STACK_TOP: Field = Field(1024);
    pub const SAVED_FLAGS: Field = Field(1016);

    /// Pointers whose free `--guard` holds back.
    pub const QUARANTINE: Field = Field(super::PAGE);
    /// By the low 16 bits of a return address's slot: the translated code to return to. It starts in the middle of a
    /// page, since processors take accesses at the same offset of two pages to depend on each other.
    pub const RETURNS: Field = Field(QUARANTINE.0 + super::QUARANTINE_LEN + super::PAGE / 2);
}

/// A call of an allocator or of a string routine, as the runtime notes it: its slot, 32 bits of order, its site, a
/// pointer and a size. The low byte of the order is what its entry or its return does.
pub mod awaited {
    pub const LEN: usize = 32;
    /// The offset of the last one, and a mask for any. The first stays empty.
    pub const DEEPEST: usize = 7 * LEN;

    /// The parts of a call that lies in no other.
    pub mod outermost {
        use super::super::{Field, field};

        pub const SLOT: Field = Field(field::CALLS.0 + super::LEN);
        pub const ORDER: Field = Field(SLOT.0 + 8);
        pub const SITE: Field = Field(SLOT.0 + 12);
        pub const POINTER: Field = Field(SLOT.0 + 16);
        pub const SIZE: Field = Field(SLOT.0 + 24);
    }

    pub const MUTE: u32 = 0;
    pub const ALL: u32 = 1;
    pub const COMMON: u32 = 2;
    pub const SERVE: u32 = 3;
    pub const FREE: u32 = 4;
    /// These and all that follow have work to do at their return.
    pub const COUNTED: u32 = 5;
    pub const FOUND: u32 = 6;
    pub const FOUND_LAST: u32 = 7;
    pub const ALLOCATE: u32 = 8;
    pub const ALLOCATE_THROUGH: u32 = 9;
    pub const RESIZE: u32 = 10;
    pub const MEASURE: u32 = 11;

    pub const TEXT: u32 = 1 << 8;
    pub const WIDE: u32 = 1 << 9;
    pub const ANY_CASE: u32 = 1 << 10;
    pub const SECOND: u32 = 1 << 11;
    /// Its objects may lie in blocks.
    pub const GUEST: u32 = 1 << 12;
    pub const GLIBC: u32 = 1 << 13;

    pub fn is_of_malloc(order: u32) -> bool {
        matches!(order & 0xff, SERVE | FREE | ALLOCATE..) && order & GUEST == 0
    }
}

pub const QUARANTINE_LEN: usize = 8 * 4096;
pub const RETURNS_LEN: usize = (1 << 16) + PAGE;
pub const RING_START: usize = scratch::END;
pub const SEGMENT_LEN: usize = 256 << 10;
pub const SEGMENTS: usize = 16;
/// A thread starts with these, and gets more when it has to wait.
pub const FIRST_SEGMENTS: usize = 2;
/// Room past a segment's limit: for what two basic blocks log between checks, and for notices.
pub const SLACK: usize = 32 << 10;
/// Each limit's field, that of its negation, and its offset in the segment.
pub const LIMITS: [(Field, Field, usize); 2] = [
    (field::LIMIT, field::NEGATED_LIMIT, SEGMENT_LEN - SLACK - PAGE),
    (field::LATE_LIMIT, field::NEGATED_LATE_LIMIT, SEGMENT_LEN - SLACK),
];
/// A page follows the ring so that a reader can look a fixed distance past any record.
pub const AREA_LEN: usize = RING_START + SEGMENTS * SEGMENT_LEN + PAGE;

/// A thread's segments, and that page.
pub type Ring = [u8; SEGMENTS * SEGMENT_LEN + PAGE];

/// What a thread asks of its service thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// A stub was reached: see `FROM`.
    Link = 1,
    /// The target in r11 is not in the lookup table.
    Lookup,
    BeforeSyscall,
    /// Log what is owed.
    Settle,
}

impl Request {
    pub fn from_word(word: u64) -> Option<Request> {
        [Request::Link, Request::Lookup, Request::BeforeSyscall, Request::Settle]
            .into_iter()
            .find(|it| *it as u64 == word)
    }
}

/// Writes that are logged after the fact. If a signal comes first, the supervisor logs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owed {
    Syscall = 1,
    /// `rep movs`
    Copy,
    /// `rep stos`
    Fill,
    /// `xsave` and its kin
    Image,
    /// `int 0x80`, which is still to come.
    LegacySyscall,
}

impl Owed {
    pub fn from_word(word: u64) -> Option<Owed> {
        [Owed::Syscall, Owed::Copy, Owed::Fill, Owed::Image, Owed::LegacySyscall]
            .into_iter()
            .find(|it| *it as u64 == word)
    }
}
