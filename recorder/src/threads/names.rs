//! The one thing that this stage asks of the rest of the recorder.

use hunt_traces::{FrameId, PathId};

/// Not a path: the level has not been given one yet.
pub const UNNAMED: PathId = PathId(u32::MAX);

/// Names a site. Unlike a site's number, it outlives the code cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DetailId(pub u32);

/// Gives code its numbers in the trace. An answer depends on no thread and never goes stale, so each reader of logs
/// may keep it, and asks only when it meets something new.
pub trait Names {
    /// The path of a call from the site with this number; `None` for a number that no site has.
    fn call(&mut self, site: u32, callers: PathId) -> Option<(PathId, DetailId)>;
    fn frame(&mut self, site: DetailId) -> FrameId;
}
