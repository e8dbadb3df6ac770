//! The variables that are in scope at a place, reduced so far that reading them takes no DWARF.
//!
//! Registers are numbered as in [`Registers`](crate::Registers). A frame's *CFA* is the stack pointer just before the
//! call that made it: the address of its return address, plus 8.

use serde::{Deserialize, Serialize};

use crate::{PlaceId, TypeId};

/// What it takes to read the variables at a place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    pub place: PlaceId,
    /// A list for each of the place's lines, or none at all.
    pub variables: Vec<Vec<Variable>>,
    /// The callee-saved registers that no longer hold the caller's values; `None` without call frame information.
    pub saved: Option<Vec<SavedRegister>>,
}

/// Where a function keeps its caller's value of a register.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedRegister {
    pub register: u8,
    /// From the CFA; `None` where the value cannot be found.
    pub offset: Option<i64>,
}

impl SavedRegister {
    /// The registers that a call preserves: rbx, rbp, and r12 to r15.
    pub const ALL: [u8; 6] = [3, 5, 12, 13, 14, 15];
}

/// A function of a module without debug information. A debug file has neither code nor call frame information, and
/// types and variables can be worked out later only with both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FunctionCode {
    /// Any place in it.
    pub place: PlaceId,
    /// Its link-time address.
    pub start: u64,
    pub bytes: Vec<u8>,
    pub rows: Vec<FrameRow>,
}

/// What holds of a function's frame from the end of the previous row.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FrameRow {
    /// From the function's start.
    pub end: u32,
    /// The register and the offset whose sum is the CFA.
    pub cfa: Option<(u8, i64)>,
    pub saved: Vec<SavedRegister>,
}

/// An argument or a local variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    pub name: String,
    pub type_id: TypeId,
    pub is_argument: bool,
    /// The line of its declaration. A global has none.
    pub line: Option<u32>,
    pub storage: Storage,
}

/// Where a variable's value is, before the place's instruction runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Storage {
    /// In memory, at this sum.
    Memory(Base, i64),
    /// The sum is the value.
    Value(Base, i64),
    Constant(Vec<u8>),
    OptimisedOut,
    /// Somewhere that a trace does not keep.
    Elsewhere,
    /// The low bytes of this xmm register.
    Vector(u8),
    /// In several places, each with its number of bytes.
    Pieces(Vec<(Portion, u64)>),
}

/// Where a part of a value is.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Portion {
    Memory(Base, i64),
    Value(Base, i64),
    Constant(u64),
    Vector(u8),
    Unknown,
}

/// What an offset counts from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Base {
    Cfa,
    Register(u8),
    /// The load bias of the place's module.
    Module,
}

/// A type of the recorded program.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Type {
    pub id: TypeId,
    /// As the source writes it.
    pub name: String,
    pub size: u64,
    pub kind: TypeKind,
}

/// How a type's bytes are read. In a damaged trace a type can contain itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TypeKind {
    Integer {
        signed: bool,
    },
    Bool,
    Char,
    Float,
    Pointer,
    Enum {
        signed: bool,
        /// Each value is cut to the type's size.
        names: Vec<(u64, String)>,
    },
    Struct {
        members: Vec<Member>,
        /// Further members were left out.
        is_cut: bool,
    },
    Array {
        element: TypeId,
        /// 0 where the source gives none.
        count: u64,
    },
    Other,
}

/// A member of a structure or a union. A base class and an anonymous member have no name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub type_id: TypeId,
    pub bit_offset: u64,
    /// The width of a bit field.
    pub bits: Option<u8>,
}
