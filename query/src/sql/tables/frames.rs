//! `frames`. A trace has no list of its stacks, so a query that names none gathers them from the events.

use std::ops::Range;

use hunt_replayer::{Direction, StackFrame, StackId, Stopped};
use rustc_hash::FxHashSet;

use crate::sql::source::Source;
use crate::sql::table::{Bounds, Cell, NULL, Rows, Table, integer, optional, place, text};

const STACK: usize = 0;
const DEPTH: usize = 1;
const FUNCTION: usize = 2;
const MODULE: usize = 5;
const PC: usize = 6;

pub const FRAMES: Table = Table {
    name: "frames",
    columns: &[
        "stack INTEGER",
        "depth INTEGER",
        "function TEXT",
        "file TEXT",
        "line INTEGER",
        "module TEXT",
        "pc INTEGER",
    ],
    key: "stack, depth",
    // Dearer than any scan of another table, so that a join comes here last and with a stack in hand.
    narrowed_by: &[(STACK, 1e-11)],
    ordered_by: &[],
    rows: 1e12,
    open: |source| Box::new(Frames { source, at: Position::default() }),
};

struct Frames {
    source: &'static Source,
    at: Position,
}

#[derive(Default)]
struct Position {
    chunks: Range<usize>,
    seen: FxHashSet<StackId>,
    waiting: Vec<StackId>,
    stack: StackId,
    frames: Vec<StackFrame<'static>>,
    depth: usize,
}

impl Position {
    fn offer(&mut self, stacks: impl Iterator<Item = StackId>) {
        self.waiting.extend(stacks.filter(|stack| self.seen.insert(*stack)));
    }
}

impl Rows for Frames {
    fn start(&mut self, bounds: &Bounds, _: Direction) -> Result<(), Stopped> {
        let recording = self.source.recording;
        self.at = Position::default();
        if let Some(stack) = bounds.only(STACK) {
            self.at.waiting.push(StackId::from_bits(stack as u64));
        } else {
            self.at.chunks = 0..recording.chunks().len();
            self.at.offer(recording.findings().iter().map(|finding| finding.stack));
            self.at.offer(recording.tables().crashes.iter().map(|crash| crash.stack));
        }
        Ok(())
    }

    fn advance(&mut self) -> Result<bool, Stopped> {
        let (Source { recording, progress, .. }, at) = (self.source, &mut self.at);
        at.depth += 1;
        while at.depth >= at.frames.len() {
            if let Some(stack) = at.waiting.pop() {
                (at.stack, at.frames, at.depth) = (stack, recording.stack(stack).frames, 0);
                continue;
            }
            let Some(number) = at.chunks.next() else { return Ok(false) };
            if !progress(number as f32 / at.chunks.end as f32) {
                return Err(Stopped);
            }
            if let Some(chunk) = recording.chunk(number) {
                at.offer(chunk.writes.iter().map(|write| write.stack));
                at.offer(chunk.outline.blocks.iter().map(|step| step.stack));
                at.offer(chunk.outline.incidents.iter().filter_map(|incident| incident.stack));
            }
        }
        Ok(true)
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped> {
        let Some(frame) = self.at.frames.get(self.at.depth) else { return Ok(NULL) };
        Ok(match column {
            STACK => integer(self.at.stack.to_bits()),
            DEPTH => integer(self.at.depth as u64),
            MODULE => frame.module.map_or(NULL, |module| text(&module.path)),
            PC => optional(frame.pc.map(|pc| pc.0)),
            _ => place(frame, column - FUNCTION),
        })
    }
}
