//! Where the person stands, and what the editor has been given there.

use std::collections::HashMap;
use std::ops::Range;

use hunt_replayer::{
    Direction, EventId, Object, Placement, Recording, SourceId, SpaceId, StackFrame, StackId, Stand, Stride, ThreadId,
    Value,
};

use super::client::Client;
use super::handles::Handles;
use crate::protocol::request::Refusal;

#[derive(Clone, Copy)]
pub enum Motion {
    Run(Direction),
    Step(Stride, Direction),
    To(EventId),
}

/// A frame of some event's stack.
#[derive(Clone, Copy)]
pub struct Frame {
    pub frame: StackFrame<'static>,
    pub moment: (EventId, ThreadId, StackId),
    /// Its place in that stack.
    pub index: usize,
}

/// A row of the editor's call stack.
pub enum Row {
    Frame(Frame),
    Label(String),
}

/// Something that has variables.
#[derive(Clone)]
pub enum Node {
    Locals(Frame),
    Event,
    Registers,
    Block(SpaceId, Placement),
    Object(SpaceId, Object<'static>),
    /// The parts of a value that is not in memory.
    Values(SpaceId, Vec<(String, Value<'static>)>),
}

pub struct Session {
    pub(super) recording: &'static Recording,
    pub(super) client: Client,
    pub(super) here: Stand,
    /// It is carried out once its request has been answered.
    pub(super) planned: Option<(Motion, ThreadId)>,
    pub(super) rows: Handles<Row>,
    pub(super) rows_of: HashMap<ThreadId, Range<usize>>,
    pub(super) nodes: Handles<Node>,
    /// Whether the editor can open each source's own file.
    pub(super) is_on_disk: HashMap<SourceId, bool>,
    pub(super) sql: Option<hunt_query::sql::Session>,
}

impl Session {
    pub fn open(recording: &'static Recording, client: Client) -> Result<Session, Refusal> {
        let cursor = recording.cursor(recording.opening().event).ok_or("the trace has no events")?;
        let here = Stand { event: cursor.event().clone(), hidden: 0 };
        let (planned, rows, rows_of, nodes, is_on_disk, sql) = Default::default();
        Ok(Session { recording, client, here, planned, rows, rows_of, nodes, is_on_disk, sql })
    }

    pub(super) fn space(&self) -> SpaceId {
        self.recording.space_of(self.here.event.thread).unwrap_or_default()
    }

    pub(super) fn move_to(&mut self, stand: Stand) {
        self.here = stand;
        self.rows.clear();
        self.rows_of.clear();
        self.nodes.clear();
        self.is_on_disk.clear();
    }

    pub(super) fn thread(&self, id: u32) -> Result<ThreadId, Refusal> {
        let is_known = self.recording.tables().threads.contains_key(&ThreadId(id)) || self.here.event.thread.0 == id;
        if is_known { Ok(ThreadId(id)) } else { Err(format!("there is no thread {id}").into()) }
    }

    /// A label has no frame.
    pub(super) fn frame(&self, id: usize) -> Result<Option<Frame>, Refusal> {
        match self.rows.get(id).ok_or_else(|| format!("there is no frame {id} at this stop"))? {
            Row::Frame(frame) => Ok(Some(*frame)),
            Row::Label(_) => Ok(None),
        }
    }
}
