//! The runtime's routines that keep the [shadow](crate::log::shadow) and look ranges up in it.
//!
//! They have loops and subroutines, so they are written in assembly, and their bytes are copied into each code cache.
//! They run on the runtime's stack, and change only the registers that it saves.

use crate::log::layout::{awaited, field};
use crate::log::record;
use crate::log::shadow::{GRANULE, mark};
use crate::tables::inputs::entry;

/// Of a larger block, only this much and the end are marked. The allocators unmap such blocks when they are freed.
const LARGEST_MARKED: u64 = 64 << 20;
const LONGEST_COPY: u64 = 1 << 30;
const LONGEST_SENT: u64 = 1 << 20;

/// The bits of [`field::REPEATING`].
pub const THROUGH_RSI: u32 = 1;
pub const THROUGH_RDI: u32 = 2;

/// The code starts with these words, which the cache fills in.
pub mod word {
    /// The shadow's length less one.
    pub const MASK: u32 = 0;
    pub const START: u32 = 8;
    /// The address of the counter of tickets.
    pub const COUNTER: u32 = 16;
}

/// In the order of the table that follows those words.
#[derive(Clone, Copy)]
pub enum Routine {
    EnterAllocator,
    EnterReader,
    Returned,
    Repeated,
    Inputs,
}

const ROUTINES: usize = 5;

#[repr(C)]
struct Head {
    words: [u64; 3],
    routines: [u32; ROUTINES],
    len: u32,
}

std::arch::global_asm!(
    ".pushsection .rodata.hunt_shadow_routines, \"a\"",
    ".macro hunt_shadow_of register",
    r"    shr \register, 3",
    r"    and \register, [rip + .Lmask]",
    r"    add \register, [rip + .Lstart]",
    ".endm",
    ".balign 64",
    ".globl HUNT_SHADOW_ROUTINES",
    ".hidden HUNT_SHADOW_ROUTINES",
    "HUNT_SHADOW_ROUTINES:",
    ".Lmask: .quad 0",
    ".Lstart: .quad 0",
    ".Lcounter: .quad 0",
    ".long .Lenter_allocator - .Lmask, .Lenter_reader - .Lmask, .Lreturned - .Lmask, .Lrepeated - .Lmask",
    ".long .Linputs - .Lmask, .Lend - .Lmask",
    ".balign 64",
    include_str!("calls.s"),
    include_str!("blocks.s"),
    include_str!("ranges.s"),
    include_str!("inputs.s"),
    ".Lend:",
    ".purgem hunt_shadow_of",
    ".popsection",
    SAVED = const field::saved(0).0,
    CURSOR = const field::CURSOR.0,
    PUBLISHED = const field::PUBLISHED.0,
    LIMIT = const field::LIMIT.0,
    SITE = const field::SITE.0,
    SYSCALL = const field::SYSCALL.0,
    AWAITED = const field::AWAITED.0,
    DEPTH = const field::DEPTH.0,
    FAULTED = const field::FAULTED.0,
    READER = const field::READER.0,
    REPEATING = const field::REPEATING.0,
    ORDER = const field::ORDER.0,
    OPERANDS = const field::operand(0).0,
    CALLS = const field::CALLS.0,
    CALL_LEN = const awaited::LEN,
    DEEPEST = const awaited::DEEPEST,
    ALL = const awaited::ALL,
    COMMON = const awaited::COMMON,
    FREE = const awaited::FREE,
    COUNTED = const awaited::COUNTED,
    FOUND = const awaited::FOUND,
    FOUND_LAST = const awaited::FOUND_LAST,
    ALLOCATE = const awaited::ALLOCATE,
    ALLOCATE_THROUGH = const awaited::ALLOCATE_THROUGH,
    RESIZE = const awaited::RESIZE,
    MEASURE = const awaited::MEASURE,
    TEXT = const awaited::TEXT,
    WIDE = const awaited::WIDE,
    ANY_CASE = const awaited::ANY_CASE,
    SECOND = const awaited::SECOND,
    GUEST = const awaited::GUEST,
    GLIBC = const awaited::GLIBC,
    THROUGH_RSI = const THROUGH_RSI,
    THROUGH_RDI = const THROUGH_RDI,
    BAD = const mark::BAD,
    ALL_BAD = const mark::ALL_BAD,
    START = const mark::START,
    GUEST_START = const mark::GUEST_START,
    MOST_MARKED = const LARGEST_MARKED / GRANULE,
    MOST_COPIED = const LONGEST_COPY / GRANULE,
    MOST_SENT = const LONGEST_SENT / GRANULE,
    SITE_SHIFT = const record::SITE_SHIFT,
    READ = const record::READ,
    READ_LEN = const record::READ_LEN,
    ENTRY_LEN = const entry::LEN,
    INPUT_ARRAY = const entry::ARRAY,
    INPUT_TEXT = const entry::TEXT,
    INPUT_TEXTS = const entry::TEXTS,
    INPUT_VECTORS = const entry::VECTORS,
    INPUT_MESSAGE = const entry::MESSAGE,
);

// SAFETY: the assembly above defines both, at one address and with this layout, and nothing writes there.
unsafe extern "C" {
    safe static HUNT_SHADOW_ROUTINES: Head;
    #[link_name = "HUNT_SHADOW_ROUTINES"]
    safe static FIRST_BYTE: [u8; 0];
}

/// It refers to nothing outside itself, so it runs at any address.
pub fn code() -> &'static [u8] {
    // SAFETY: the head has the length of what the assembler put there.
    unsafe { std::slice::from_raw_parts((&raw const FIRST_BYTE).cast(), HUNT_SHADOW_ROUTINES.len as usize) }
}

impl Routine {
    /// From the start of the code.
    pub fn offset(self) -> u32 {
        HUNT_SHADOW_ROUTINES.routines[self as usize]
    }
}
