//! Everything in a trace that is no event: who ran, what the code was, and what the recorder found.
//!
//! A fact that is written twice is an update: the later one holds.
//!
//! The order of the variants and fields here, in `scope` and in `event` is the file format. A later version adds
//! variants at the end of an enum, and a new fact in place of a new field; `tests/encoding.rs` holds it to that.

use serde::{Deserialize, Serialize};

use crate::gap::Gap;
use crate::*;

/// Text from the recorded program or its files, in whatever encoding it had.
pub type RawText = Vec<u8>;

/// One entry of a trace's tables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fact {
    Run(Run),
    Process(Process),
    Space(Space),
    Thread(Thread),
    Module(Module),
    Mapping(Mapping),
    Routine(Routine),
    Site(Site),
    Frame(Frame),
    Place(Place),
    Source(Source),
    Part(FindingPart),
    Crash(Box<Crash>),
    Opaque(Opaque),
    Gap(Gap),
    Totals(Totals),
    /// The recording ended in good order.
    End,
    Scope(Scope),
    Type(Type),
    Earlier(Earlier),
    /// The routine is of this allocator, which is no libc's. A space can have several.
    Provider(RoutineId, Allocator),
    Checks(Checks),
    LeakCheck(LeakCheck),
    Growth(Growth),
    CrashCode(CrashCode),
    Receipt(crate::Receipt),
    TextCopy(Box<crate::TextCopy>),
    Glimpse(Glimpse),
    /// The linker's name for the outermost function of these places, where that is not the function's own.
    Symbol(String, Vec<PlaceId>),
    FunctionCode(FunctionCode),
}

/// Some of the heap as it was when its space ended. It spares a reader the search for writes that lie far back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Glimpse {
    pub space: SpaceId,
    /// The last event before it.
    pub at: EventId,
    pub start: Address,
    pub bytes: Vec<u8>,
}

/// What it takes to follow a value backward through the calls on a crash's stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CrashCode {
    /// The crash.
    pub event: EventId,
    /// The whole functions of the innermost calls, each with its start.
    pub functions: Vec<(Address, Vec<u8>)>,
    /// The words of globals that they name, as those were at the crash.
    pub globals: Vec<(Address, u64)>,
    /// The low words of xmm0 to xmm15, or none.
    pub vectors: Vec<u64>,
}

/// What the recorder looked for besides bad writes and frees. A trace without this fact had neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checks {
    pub reads: bool,
    pub leaks: bool,
}

/// How much was stored before this fact, of the things whose loss nothing else would show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Earlier {
    pub opaque_facts: u64,
    pub path_chunks: u64,
}

/// How the recording was made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub command: Vec<RawText>,
    pub directory: RawText,
    pub hunt_version: String,
    pub guard: bool,
    pub all_writes: bool,
}

/// A process of the recorded tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Process {
    pub id: ProcessId,
    pub parent: Option<ProcessId>,
    pub pid: i32,
    /// The arguments of the last program that it ran.
    pub command: Vec<RawText>,
    pub started_at: EventId,
    pub ended: Option<(EventId, Ending)>,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    Exited(i32),
    Killed(i32),
}

impl Ending {
    /// The status that a shell would report.
    pub fn status(self) -> i32 {
        match self {
            Ending::Exited(code) => code,
            Ending::Killed(signal) => signal.saturating_add(128),
        }
    }
}

/// An address space.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Space {
    pub id: SpaceId,
    pub started_at: EventId,
    /// The space that this one is a copy of, as it was just after that event.
    pub forked_from: Option<(SpaceId, EventId)>,
    pub executable: Option<ModuleId>,
    /// The allocator that served its first `malloc`.
    pub allocator: Option<Allocator>,
}

/// An implementation of `malloc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Allocator {
    Glibc,
    Musl,
    Jemalloc,
    Tcmalloc,
    Mimalloc,
    Other,
    Tbb,
    Scudo,
}

impl Allocator {
    pub fn name(self) -> &'static str {
        match self {
            Allocator::Glibc => "glibc",
            Allocator::Musl => "musl",
            Allocator::Jemalloc => "jemalloc",
            Allocator::Tcmalloc => "tcmalloc",
            Allocator::Mimalloc => "mimalloc",
            Allocator::Other => "the program's own allocator",
            Allocator::Tbb => "TBB's allocator",
            Allocator::Scudo => "Scudo",
        }
    }

    pub fn is_libc(self) -> bool {
        matches!(self, Allocator::Glibc | Allocator::Musl)
    }
}

/// A thread.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub id: ThreadId,
    pub process: ProcessId,
    pub space: SpaceId,
    pub tid: i32,
    pub started_at: EventId,
    pub ended_at: Option<EventId>,
}

/// An executable or a shared library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Module {
    pub id: ModuleId,
    pub path: RawText,
    pub build_id: Vec<u8>,
}

/// Where and when a module's code was loaded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub module: ModuleId,
    pub space: SpaceId,
    pub span: Span,
    /// What was added to the module's link-time addresses.
    pub bias: u64,
    pub loaded_at: EventId,
    pub unloaded_at: Option<EventId>,
}

/// An allocator's entry point, or a routine that has made a bad read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Routine {
    pub id: RoutineId,
    pub name: String,
    pub pool: Pool,
}

/// A family of blocks that are allocated and freed by the same routines.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Pool {
    Malloc,
    Device,
    Pinned,
    Managed,
    /// Described with `--allocator`.
    Own(u8),
}

impl Pool {
    pub fn is_cuda(self) -> bool {
        matches!(self, Pool::Device | Pool::Pinned | Pool::Managed)
    }

    pub fn name(self) -> &'static str {
        match self {
            Pool::Malloc => "malloc",
            Pool::Device => "device",
            Pool::Pinned => "pinned",
            Pool::Managed => "managed",
            Pool::Own(_) => "own",
        }
    }
}

/// What all writes of one instruction share.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub id: SiteId,
    pub frame: FrameId,
    pub origin: Origin,
    pub shape: Shape,
}

/// The address of an instruction: in a caller's frame, that of the call itself.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Frame {
    pub id: FrameId,
    pub pc: Address,
    /// The module, and the link-time address in it.
    pub module: Option<(ModuleId, u64)>,
    pub place: PlaceId,
}

/// What the debug information says of an instruction, and the machine code around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub id: PlaceId,
    /// Innermost first; each inlined call has one.
    pub lines: Vec<Line>,
    /// Starts at an instruction, `code_before` bytes ahead of this one.
    pub code: Vec<u8>,
    pub code_before: u16,
}

/// A position in the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub function: Option<String>,
    pub source: Option<SourceId>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

/// A source file as it was when the program ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub id: SourceId,
    pub path: RawText,
    pub text: Option<RawText>,
    /// The file was changed after the module was built, so its lines may not match.
    pub newer_than_module: bool,
}

/// What is wrong with a write, a read or a free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum FindingKind {
    Overflow,
    Underflow,
    UseAfterFree,
    WildWrite,
    DoubleFree,
    InvalidFree,
    MismatchedFree,
    DevicePointer,
    ReadOverflow,
    ReadUnderflow,
    ReadAfterFree,
    WildRead,
    /// Never recorded: only the types show it.
    FieldOverflow,
}

impl FindingKind {
    pub const ALL: &[FindingKind] = &[
        FindingKind::Overflow,
        FindingKind::Underflow,
        FindingKind::UseAfterFree,
        FindingKind::WildWrite,
        FindingKind::DoubleFree,
        FindingKind::InvalidFree,
        FindingKind::MismatchedFree,
        FindingKind::DevicePointer,
        FindingKind::ReadOverflow,
        FindingKind::ReadUnderflow,
        FindingKind::ReadAfterFree,
        FindingKind::WildRead,
        FindingKind::FieldOverflow,
    ];

    pub fn name(self) -> &'static str {
        match self {
            FindingKind::Overflow => "overflow",
            FindingKind::Underflow => "underflow",
            FindingKind::UseAfterFree => "use-after-free",
            FindingKind::WildWrite => "wild-write",
            FindingKind::DoubleFree => "double-free",
            FindingKind::InvalidFree => "invalid-free",
            FindingKind::MismatchedFree => "mismatched-free",
            FindingKind::DevicePointer => "device-pointer",
            FindingKind::ReadOverflow => "read-overflow",
            FindingKind::ReadUnderflow => "read-underflow",
            FindingKind::ReadAfterFree => "read-after-free",
            FindingKind::WildRead => "wild-read",
            FindingKind::FieldOverflow => "field-overflow",
        }
    }

    /// Each kind of bad write, with that of a read of the same bytes.
    const WRITES_AND_READS: [(FindingKind, FindingKind); 4] = [
        (FindingKind::Overflow, FindingKind::ReadOverflow),
        (FindingKind::Underflow, FindingKind::ReadUnderflow),
        (FindingKind::UseAfterFree, FindingKind::ReadAfterFree),
        (FindingKind::WildWrite, FindingKind::WildRead),
    ];

    pub fn is_read(self) -> bool {
        self.as_write() != self
    }

    /// The kind that a read of the same bytes has. Kinds that are no writes stay as they are.
    pub fn as_read(self) -> FindingKind {
        FindingKind::WRITES_AND_READS.iter().find(|pair| pair.0 == self).map_or(self, |pair| pair.1)
    }

    /// The reverse of [`FindingKind::as_read`].
    pub fn as_write(self) -> FindingKind {
        FindingKind::WRITES_AND_READS.iter().find(|pair| pair.1 == self).map_or(self, |pair| pair.0)
    }

    /// Whether the finding is about a call that frees, not about an access.
    pub fn is_free(self) -> bool {
        matches!(self, FindingKind::DoubleFree | FindingKind::InvalidFree | FindingKind::MismatchedFree)
    }
}

/// A call that allocated or freed a block.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub event: EventId,
    pub thread: ThreadId,
    pub routine: RoutineId,
    pub stack: StackId,
}

/// A block with its history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    pub id: BlockId,
    /// As long as the program asked for.
    pub span: Span,
    pub allocated: Call,
    pub freed: Option<Call>,
}

/// How sure the choice of a finding's block is, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Blame {
    Nearest,
    /// The same instruction or the same call wrote to the block before.
    Habit,
    BaseRegister,
    /// The access starts inside the block.
    Inside,
}

/// The bad writes, reads or frees of one kind that one instruction made on one block under one stack.
/// The replayer joins the parts that share a line of the user's into a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FindingPart {
    pub id: PartId,
    pub kind: FindingKind,
    pub thread: ThreadId,
    pub stack: StackId,
    pub first: EventId,
    pub last: EventId,
    /// An update with 0 withdraws the part.
    pub count: u64,
    /// The whole first write; for a free, the pointer, and a wrong size that it was told.
    pub access: Span,
    /// The first write's first illegal byte.
    pub first_illegal: Address,
    /// From the lowest to the highest illegal byte.
    pub illegal: Span,
    /// Parts of one thread with the same number began in the same call of their function.
    pub activation: u64,
    pub block: Option<Block>,
    pub blame: Blame,
    /// The other block that could have been meant.
    pub rival: Option<Block>,
    /// For a free, the routine called. For a read, the string routine or system call that made it.
    pub routine: Option<RoutineId>,
    /// The access faulted, so it wrote nothing.
    pub faulted: bool,
}

/// The general registers in the processor's own order: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 to r15.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Registers {
    pub general: [u64; 16],
    pub rip: u64,
    pub flags: u64,
    pub fs_base: u64,
}

impl Registers {
    pub const NAMES: [&str; 16] =
        ["rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];

    pub fn rsp(&self) -> Address {
        Address(self.general[4])
    }
}

/// A fault or an abort that killed a process.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Crash {
    pub event: EventId,
    pub thread: ThreadId,
    pub signal: i32,
    /// `si_code`: positive for a fault, else the signal was sent.
    pub code: i32,
    /// The address that the instruction could not reach.
    pub address: Option<Address>,
    /// What libc printed before it aborted.
    pub message: Option<RawText>,
    pub stack: StackId,
    pub registers: Registers,
    /// The allocator call that was running, and its pointer or else its size.
    pub inside: Option<(RoutineId, u64)>,
    /// When that call began: the last event before it.
    pub entered_at: EventId,
    /// The top of the thread's stack, from `stack_start` up.
    pub stack_bytes: Vec<u8>,
    pub stack_start: Address,
    /// Where each call on the stack has its return address, innermost first, as far as that is known.
    pub return_slots: Vec<Address>,
}

/// Memory that changes without the recorder seeing it, so that its bytes are unknown for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opaque {
    pub space: SpaceId,
    pub span: Span,
    pub from: EventId,
    pub until: Option<EventId>,
}

/// How much was recorded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub events: u64,
    pub writes: u64,
    pub allocations: u64,
    pub frees: u64,
}
