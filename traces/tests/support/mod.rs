//! Writes a trace from a list of steps, and keeps what a reader should find in it.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::collections::BTreeMap;
use std::fs;

use hunt_traces::read::{Error, Trace};
use hunt_traces::write::{Batch, Chunk, Encoder, TraceFile};
use hunt_traces::*;
use tempfile::NamedTempFile;

/// One call on a batch. A site's `variant` is below [`SITE_VARIANTS`].
#[derive(Clone, Debug)]
pub enum Step {
    Write { variant: usize, callers: u32, address: u64, value: Value },
    Allocate { span: Span, resized_from: Option<u64>, routine: u16, stack: u64 },
    Free { block: u64, address: u64 },
    Widen { block: u64, span: Span },
    Incident(Option<StackId>, IncidentKind),
    Thread(u32),
    NextBatch,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(u8, u64),
    Pair([u64; 2]),
    Bytes(Vec<u8>),
    Fill(u64, u64),
}

/// Where the ids of sites start: some share a predictor's slot, and some do not fit in a token.
const SITE_BASES: [u32; 6] = [0, 2048, 4096, 0x7ffa, 0x8010, hunt_traces::write::Label::MAX_SITES - 12];
pub const SITE_VARIANTS: usize = SITE_BASES.len();

/// An event that owns its bytes.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Write { thread: ThreadId, site: SiteId, stack: StackId, origin: Origin, start: Address, bytes: Vec<u8> },
    Block(BlockEvent),
    Incident(Incident),
}

/// The chunks of a trace, and what went into them.
#[derive(Default)]
pub struct Recording {
    pub chunks: Vec<Chunk>,
    pub events: BTreeMap<EventId, Event>,
    /// What the footprints must cover.
    pub written: Vec<(EventId, Span)>,
    pub touched: Vec<(EventId, Span)>,
    pub totals: Totals,
    sites: BTreeMap<SiteId, Site>,
}

impl Recording {
    /// The chunks are the sites, then the events, then the end.
    pub fn of(steps: &[Step]) -> Recording {
        let (mut recording, mut encoder) = (Recording::default(), Encoder::new().unwrap());
        let (mut batch, mut spare, mut thread) = (Batch::default(), Batch::default(), ThreadId(1));
        batch.set_thread(thread);
        for step in steps.iter().chain([&Step::NextBatch]) {
            if matches!(step, Step::NextBatch) || batch.room() == 0 {
                recording.chunks.push(encoder.events(&batch).unwrap());
                spare.continue_after(&batch);
                std::mem::swap(&mut batch, &mut spare);
            }
            recording.apply(step, &mut batch, &mut thread);
        }
        recording.totals = batch.totals();
        let sites: Vec<Fact> = recording.sites.values().copied().map(Fact::Site).collect();
        recording.chunks.insert(0, encoder.facts(0, &sites).unwrap());
        recording.chunks.push(encoder.facts(1, &[Fact::Totals(recording.totals), Fact::End]).unwrap());
        recording
    }

    fn apply(&mut self, step: &Step, batch: &mut Batch, thread: &mut ThreadId) {
        let event = batch.next_event();
        let (block, span, routine, stack, change) = match *step {
            Step::Write { variant, callers, address, ref value } => {
                return self.write(batch, *thread, variant, PathId(callers), Address(address), value);
            }
            Step::Allocate { span, resized_from, routine, stack } => {
                let change = BlockChange::Allocated { span, resized_from: resized_from.map(BlockId) };
                (batch.next_block(), span, routine, stack, change)
            }
            Step::Free { block, address } => (BlockId(block), Span::at(Address(address), 1), 2, 7, BlockChange::Freed),
            Step::Widen { block, span } => (BlockId(block), span, 3, 8, BlockChange::Widened { size: span.len() }),
            Step::Incident(stack, ref kind) => {
                if let IncidentKind::Memory { span, .. } = kind {
                    self.written.push((event, *span));
                }
                assert_eq!(batch.incident(stack, kind.clone()), event);
                self.events
                    .insert(event, Event::Incident(Incident { event, thread: *thread, stack, kind: kind.clone() }));
                return;
            }
            Step::Thread(id) => {
                *thread = ThreadId(id);
                return batch.set_thread(*thread);
            }
            Step::NextBatch => return,
        };
        let (thread, routine, stack) = (*thread, RoutineId(routine), StackId::from_bits(stack));
        assert_eq!(batch.block(block, span.start, routine, stack, change), Call { event, thread, routine, stack });
        self.touched.push((event, span));
        self.events.insert(event, Event::Block(BlockEvent { event, thread, block, routine, stack, change }));
    }

    fn write(
        &mut self,
        batch: &mut Batch,
        thread: ThreadId,
        variant: usize,
        callers: PathId,
        start: Address,
        value: &Value,
    ) {
        let (number, shape, bytes) = match *value {
            Value::Scalar(size, word) => (size.into(), Shape::Scalar(size), word.to_le_bytes()[..size.into()].to_vec()),
            Value::Pair(words) => (9, Shape::Pair, words.map(u64::to_le_bytes).concat()),
            Value::Bytes(ref bytes) => (10, Shape::Bytes, bytes.clone()),
            Value::Fill(len, word) => {
                (11, Shape::Fill, word.to_le_bytes().into_iter().cycle().take(len as usize).collect())
            }
        };
        let site = SiteId(SITE_BASES[variant] + number);
        let (frame, origin) = (FrameId(site.0 + 5), [Origin::Program, Origin::Allocator, Origin::Kernel][variant % 3]);
        self.sites.insert(site, Site { id: site, frame, origin, shape });
        let (event, span) = (batch.next_event(), Span::at(start, bytes.len() as u64));
        match *value {
            Value::Scalar(size, word) => batch.scalar(site, callers, start, size, word & (u64::MAX >> (64 - 8 * size))),
            Value::Pair(words) => batch.pair(site, callers, start, words),
            Value::Bytes(_) => batch.bytes(site, callers, start, &bytes),
            Value::Fill(_, word) => batch.fill(site, callers, span, word),
        }
        self.written.push((event, span));
        self.events
            .insert(event, Event::Write { thread, site, stack: StackId { frame, callers }, origin, start, bytes });
    }
}

/// The bytes of a file that holds these chunks.
pub fn file_of<'a>(chunks: impl IntoIterator<Item = &'a Chunk>) -> Vec<u8> {
    let file = NamedTempFile::new().unwrap();
    let mut trace = TraceFile::start(file.reopen().unwrap()).unwrap();
    chunks.into_iter().for_each(|chunk| trace.store(chunk).unwrap());
    fs::read(file.path()).unwrap()
}

pub fn open(bytes: &[u8]) -> Result<Trace, Error> {
    let file = NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    Trace::open(file.path())
}

pub fn events_in(trace: &Trace, chunk: usize) -> Result<BTreeMap<EventId, Event>, Error> {
    let outline = trace.outline(chunk)?;
    let writes = trace.writes(chunk, &outline)?;
    let writes = writes.iter().map(|write| {
        let Write { event, thread, site, stack, origin, span, .. } = write;
        (event, Event::Write { thread, site, stack, origin, start: span.start, bytes: write.bytes() })
    });
    let blocks = outline.blocks.iter().map(|it| (it.event, Event::Block(*it)));
    let incidents = outline.incidents.iter().map(|it| (it.event, Event::Incident(it.clone())));
    Ok(writes.chain(blocks).chain(incidents).collect())
}

/// The events of every chunk that can be read.
pub fn readable_events(trace: &Trace) -> BTreeMap<EventId, Event> {
    (0..trace.chunks().len()).filter_map(|chunk| events_in(trace, chunk).ok()).flatten().collect()
}
