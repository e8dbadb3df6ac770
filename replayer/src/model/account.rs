//! What is wrong in a recording.

use std::sync::OnceLock;

use hunt_traces::{BlockId, EventId};
use rustc_hash::FxHashMap;

use super::evidence::Lead;
use super::pointer::Pointer;
use super::story::Story;
use crate::findings::finding::Finding;

/// By a finding's event and block.
pub(crate) type Kept = FxHashMap<(EventId, Option<BlockId>), Pointer>;

pub(crate) struct Account {
    pub findings: Vec<Finding>,
    pub suppressed: Vec<Finding>,
    pub stories: Vec<Story>,
    /// For a run without a crash.
    pub lone_leads: Vec<Lead>,
    /// That of each cause, and then of the other findings, which takes a search.
    pub kept: Kept,
    pub other_kept: OnceLock<Kept>,
}
