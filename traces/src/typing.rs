//! What it takes to give blocks their types, and to find the strings that outgrew a member.

use serde::{Deserialize, Serialize};

use crate::{Block, EventId, PlaceId, Span, StackId, ThreadId, TypeId};

/// What the code behind a call does with the pointer that the call returns.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The call.
    pub place: PlaceId,
    /// The structures that it is taken to point to, in the order of the code.
    pub uses: Vec<Use>,
    /// The function can return it, with this added.
    pub returned: Option<i32>,
}

/// A structure that a new pointer is taken to point to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Use {
    pub type_id: TypeId,
    /// What had been added to the pointer.
    pub offset: i32,
    /// A container asked for a number of them.
    pub is_array: bool,
}

/// The longest string that one call of `strcpy` or its kin put at one offset into the blocks of one allocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TextCopy {
    pub id: u32,
    pub thread: ThreadId,
    /// That of its first store.
    pub stack: StackId,
    pub first: EventId,
    pub last: EventId,
    pub span: Span,
    pub block: Block,
}
