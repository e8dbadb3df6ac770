//! `output`.

use hunt_replayer::{Direction, IncidentScan, Output, Stopped};

use crate::sql::source::Source;
use crate::sql::table::{Bounds, Cell, NULL, Rows, Table, integer, optional, place, text};

const EVENT: usize = 0;
const PROCESS: usize = 1;
const THREAD: usize = 2;
const DESCRIPTOR: usize = 3;
const TEXT: usize = 4;
const STACK: usize = 5;
const FUNCTION: usize = 6;

pub const OUTPUT: Table = Table {
    name: "output",
    columns: &[
        "event INTEGER",
        "process INTEGER",
        "thread INTEGER",
        "descriptor INTEGER",
        "text TEXT",
        "stack INTEGER",
        "function TEXT",
        "file TEXT",
        "line INTEGER",
    ],
    key: "event",
    narrowed_by: &[(EVENT, 1e-4)],
    ordered_by: &[EVENT],
    rows: 1e4,
    open: |source| Box::new(Outputs { source, scan: None, output: None }),
};

struct Outputs {
    source: &'static Source,
    scan: Option<IncidentScan<'static, Output>>,
    output: Option<Output>,
}

impl Rows for Outputs {
    fn start(&mut self, bounds: &Bounds, direction: Direction) -> Result<(), Stopped> {
        self.scan = Some(self.source.recording.scan_output(bounds.events(EVENT), direction));
        Ok(())
    }

    fn advance(&mut self) -> Result<bool, Stopped> {
        self.output = self.scan.as_mut().map_or(Ok(None), |scan| scan.advance(&self.source.progress))?;
        Ok(self.output.is_some())
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped> {
        Ok(self.output.as_ref().map_or(NULL, |output| match column {
            EVENT => integer(output.event.0),
            PROCESS => optional(self.source.recording.process_of(output.thread).map(|process| process.id.0)),
            THREAD => integer(output.thread.0),
            DESCRIPTOR => integer(output.descriptor),
            TEXT => text(&output.bytes),
            STACK => integer(output.stack.to_bits()),
            _ => place(&self.source.lead(output.stack), column - FUNCTION),
        }))
    }
}
