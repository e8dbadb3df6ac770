//! Applies a trace's writes to a copy of the window, and holds each run against the native one.

use anyhow::{Result, bail, ensure};
use hunt_traces::read::Trace;
use hunt_traces::{Address, Incident, IncidentKind, Span, Write};

use crate::builder::{Sequence, Written};
use crate::layout::{FREED, FREED_LEN, MARKS, WINDOW, WINDOW_LEN};

pub struct Replay<'a> {
    sequences: &'a [Sequence],
    /// The window as each sequence left it natively.
    native: Vec<&'a [u8]>,
    window: [u8; WINDOW_LEN],
    /// How often each byte was logged in this run, and in the sequence's first.
    logged: [u8; WINDOW_LEN],
    first_logged: Option<[u8; WINDOW_LEN]>,
    /// Which bytes of the freed block were read in this run.
    read: [bool; FREED_LEN],
    is_running: bool,
    /// The sequence that is running, or ran last.
    pub current: usize,
    pub runs: usize,
    pub signals: usize,
}

impl<'a> Replay<'a> {
    pub fn new(sequences: &'a [Sequence], native: Vec<&'a [u8]>) -> Replay<'a> {
        let (window, logged) = ([0; WINDOW_LEN], [0; WINDOW_LEN]);
        Replay {
            sequences,
            native,
            window,
            logged,
            first_logged: None,
            read: [false; FREED_LEN],
            is_running: false,
            current: 0,
            runs: 0,
            signals: 0,
        }
    }

    pub fn check(&mut self, trace: &Trace) -> Result<()> {
        for chunk in 0..trace.chunks().len() {
            let outline = trace.outline(chunk)?;
            self.signals +=
                outline.incidents.iter().filter(|it| matches!(it.kind, IncidentKind::Signal { .. })).count();
            let mut incidents = outline.incidents.iter().peekable();
            for write in trace.writes(chunk, &outline)?.iter() {
                while let Some(incident) = incidents.next_if(|it| it.event < write.event) {
                    self.note_read(incident)?;
                }
                self.apply(&write)?;
            }
            incidents.try_for_each(|incident| self.note_read(incident))?;
        }
        Ok(())
    }

    fn note_read(&mut self, incident: &Incident) -> Result<()> {
        let IncidentKind::BadRead { span, bytes } = &incident.kind else { return Ok(()) };
        ensure!(Span::at(Address(FREED), FREED_LEN as u64).covers(*span), "a read of {span:?} is logged");
        let offsets = (span.start.0 - FREED) as usize..(span.end.0 - FREED) as usize;
        ensure!(
            bytes.is_empty() || offsets.clone().map(|at| (7 * at) as u8).eq(bytes.iter().copied()),
            "{span:?} has {bytes:?}"
        );
        self.read[offsets].fill(true);
        Ok(())
    }

    fn check_reads(&mut self) -> Result<()> {
        let logged = std::mem::replace(&mut self.read, [false; FREED_LEN]);
        for (at, pair) in self.sequences[self.current].read.iter().zip(logged).enumerate() {
            ensure!(pair != (&Written::Never, true), "freed+{at} is logged and was not read");
            ensure!(pair != (&Written::Surely, false), "freed+{at} was read and is not logged");
        }
        Ok(())
    }

    fn apply(&mut self, write: &Write) -> Result<()> {
        let window = Span::at(Address(WINDOW), WINDOW_LEN as u64);
        if window.covers(write.span) {
            let offsets =
                write.span.start.offset_from(window.start) as usize..write.span.end.offset_from(window.start) as usize;
            write.data.copy_to(0, &mut self.window[offsets.clone()]);
            self.logged[offsets].iter_mut().for_each(|count| *count = count.wrapping_add(1));
        } else if write.span.start == Address(MARKS) {
            let mut number = [0; 8];
            write.data.copy_to(0, &mut number);
            if std::mem::replace(&mut self.current, usize::from_le_bytes(number)) != self.current {
                self.first_logged = None;
            }
            (self.logged, self.is_running) = ([0; WINDOW_LEN], true);
        } else if write.span.start == Address(MARKS + 8) {
            (self.runs, self.is_running) = (self.runs + 1, false);
            self.check_reads()?;
            self.check_run()?;
        } else {
            // The signal handler's counter lies further away.
            let beside = Span { start: window.start - 1024, end: Address(MARKS) };
            ensure!(!(self.is_running && beside.overlaps(write.span)), "a write to {:?} leaves the window", write.span);
        }
        Ok(())
    }

    fn check_run(&mut self) -> Result<()> {
        let native = self.native[self.current];
        if self.window == native && self.first_logged == Some(self.logged) {
            return Ok(());
        }
        let first = self.first_logged.get_or_insert(self.logged);
        for (at, written) in self.sequences[self.current].written.iter().enumerate() {
            let (count, byte) = (self.logged[at], self.window[at]);
            let problem = match (written, count) {
                (Written::Never, 1..) => "is logged and was not written".to_owned(),
                (Written::Surely, 0) => "was written and is not logged".to_owned(),
                _ if byte != native[at] => format!("is {byte:#04x} in the trace and {:#04x} natively", native[at]),
                _ if count != first[at] => format!("is logged {count} times, and {} in the first round", first[at]),
                _ => continue,
            };
            bail!("window+{at} ({:#x}) {problem}", WINDOW + at as u64);
        }
        Ok(())
    }
}
