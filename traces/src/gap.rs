//! What hunt could not see. `docs/coverage.md` says what each kind means.

use serde::{Deserialize, Serialize};

/// Something that hunt could not see.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Gap {
    /// The name of a [`GapKind`]. It is kept as text, since a later release may have more kinds.
    pub kind: String,
    pub detail: String,
}

/// The kinds of gap that this release records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GapKind {
    NoAllocator,
    Allocator,
    VastBlock,
    IoUring,
    AsyncIo,
    Ioctl,
    Syscall,
    DeviceWrites,
    NoSuchRoutine,
    OutsideWrites,
    SharedMemory,
    Refused,
    CutShort,
    SignalOrder,
    ModuleChanged,
    UnknownInstruction,
    Not64Bit,
    Setuid,
    Ptrace,
    Seccomp,
    Detached,
    NoSharedMemory,
    ResourceLimit,
    AddressConflict,
    LogOverwritten,
    TooManyFindings,
    Reads,
    Leaks,
}

impl GapKind {
    /// As reports and JSON have it.
    pub fn name(self) -> &'static str {
        match self {
            GapKind::NoAllocator => "no-allocator",
            GapKind::Allocator => "allocator",
            GapKind::VastBlock => "vast-block",
            GapKind::IoUring => "io-uring",
            GapKind::AsyncIo => "async-io",
            GapKind::Ioctl => "ioctl",
            GapKind::Syscall => "syscall",
            GapKind::DeviceWrites => "device-writes",
            GapKind::NoSuchRoutine => "no-such-routine",
            GapKind::OutsideWrites => "outside-writes",
            GapKind::SharedMemory => "shared-memory",
            GapKind::Refused => "refused",
            GapKind::CutShort => "cut-short",
            GapKind::SignalOrder => "signal-order",
            GapKind::ModuleChanged => "module-changed",
            GapKind::UnknownInstruction => "unknown-instruction",
            GapKind::Not64Bit => "32-bit",
            GapKind::Setuid => "setuid",
            GapKind::Ptrace => "ptrace",
            GapKind::Seccomp => "seccomp",
            GapKind::Detached => "detached",
            GapKind::NoSharedMemory => "no-shared-memory",
            GapKind::ResourceLimit => "resource-limit",
            GapKind::AddressConflict => "address-conflict",
            GapKind::LogOverwritten => "log-overwritten",
            GapKind::TooManyFindings => "too-many-findings",
            GapKind::Reads => "reads",
            GapKind::Leaks => "leaks",
        }
    }
}

impl Gap {
    pub fn new(kind: GapKind, detail: impl Into<String>) -> Gap {
        Gap { kind: kind.name().to_owned(), detail: detail.into() }
    }
}
