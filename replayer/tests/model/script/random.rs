//! Makes up a run from a seed. Its few pages are used over and over, and its chunks are small.

use std::collections::BTreeMap;

use hunt_traces::write::Batch;
use hunt_traces::*;

use super::{Code, FREE, MALLOC, REALLOC, Script, USABLE_SIZE};

/// All writes and blocks lie here.
pub const ARENA: Span = Span { start: Address(0x7000_0000), end: Address(0x7000_6000) };
const MOST_SPACES: usize = 7;

/// SplitMix64.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) % limit
    }

    pub fn one_in(&mut self, count: u64) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize].clone()
    }

    /// `len` bytes of the arena, most often near the first edge between two pages.
    pub fn span(&mut self, len: u64) -> Span {
        let room = ARENA.len() - len;
        let offset = if self.one_in(3) { self.below(room + 1) } else { (3700 + self.below(800)).min(room) };
        Span::at(ARENA.start + offset, len)
    }

    /// A span that is most often short.
    pub fn any_span(&mut self) -> Span {
        let longest = self.pick(&[1, 16, 300, 300, 6000]);
        let len = 1 + self.below(longest);
        self.span(len)
    }
}

struct Player {
    dice: Dice,
    script: Script,
    stacks: Vec<StackId>,
    /// The live blocks of each space, each with its usable bytes.
    heaps: BTreeMap<SpaceId, Vec<(Block, Span)>>,
    freed: Vec<Block>,
}

/// A run of at least `events` events, with all its chunks cut.
pub fn script(seed: u64, events: u64) -> Script {
    let mut dice = Dice(seed);
    let mut script = Script::new(dice.pick(&[Allocator::Glibc, Allocator::Jemalloc]));
    let (mut stacks, mut paths) = (Vec::new(), vec![PathId::ROOT, PathId::ROOT, PathId::TRUNCATED]);
    for _ in 0..30 {
        let stack = StackId { frame: FrameId(1 + dice.below(Code::FRAMES.into()) as u32), callers: dice.pick(&paths) };
        paths.push(script.code.call(stack));
        stacks.push(stack);
    }
    let chunk_len = dice.pick(&[4, 15, 60]);
    let mut player = Player { dice, script, stacks, heaps: BTreeMap::new(), freed: Vec::new() };
    while player.script.last_event().0 < events {
        player.act();
        if player.dice.one_in(chunk_len) {
            player.script.cut();
        }
    }
    player.script.cut();
    player.script
}

impl Player {
    fn running(&self) -> Vec<Thread> {
        self.script.threads.iter().filter(|thread| thread.ended_at.is_none()).cloned().collect()
    }

    fn space(&self) -> SpaceId {
        self.script.thread_fact(self.script.thread).space
    }

    fn heap(&mut self) -> &mut Vec<(Block, Span)> {
        self.heaps.entry(self.space()).or_default()
    }

    fn live_block(&mut self) -> Option<(Block, Span)> {
        let heap = self.heap().clone();
        (!heap.is_empty()).then(|| self.dice.pick(&heap))
    }

    fn act(&mut self) {
        let running = self.running();
        if self.dice.one_in(6) || running.iter().all(|thread| thread.id != self.script.thread) {
            self.script.thread = self.dice.pick(&running).id;
        }
        let Thread { process, space, .. } = *self.script.thread_fact(self.script.thread);
        let (stack, has_room) = (self.dice.pick(&self.stacks), self.script.spaces.len() < MOST_SPACES);
        match self.dice.below(400) {
            0..70 => self.allocate(stack, None),
            70..110 => _ = self.free(stack, FREE),
            110..125 => {
                let old = self.free(stack, REALLOC);
                self.allocate(stack, old);
            }
            125..140 => {
                if let Some((block, usable)) = self.live_block() {
                    self.script.change(stack, block.id, USABLE_SIZE, BlockChange::Widened { size: usable.len() });
                }
            }
            140..160 => self.change_pages(),
            160..164 => self.toggle_opaque(),
            164..170 => self.misbehave(),
            170..172 => self.script.start_thread(process, space),
            172 if running.len() > 2 => self.script.end_thread(),
            173..176 if has_room => self.fork(process, space),
            176 if has_room => self.exec(process),
            177 => _ = self.script.incident(Some(stack), IncidentKind::Signal { number: 10 }),
            178 => {
                let failure = IncidentKind::FailedAllocation { routine: MALLOC, size: u64::MAX, error: None };
                self.script.incident(Some(stack), failure);
            }
            _ => self.write(stack),
        }
    }

    fn write(&mut self, stack: StackId) {
        let (size, long) = (1 + self.dice.below(8), self.dice.any_span().len());
        let shapes = [(Shape::Scalar(size as u8), size), (Shape::Pair, 16), (Shape::Bytes, long), (Shape::Fill, long)];
        let (shape, len) = self.dice.pick(&shapes);
        let len = len.min(Batch::MAX_WRITE_LEN);
        let period = if shape == Shape::Fill { 8 } else { len };
        let pattern: Vec<_> = (0..period).map(|_| self.dice.below(256) as u8).collect();
        let bytes: Vec<_> = pattern.into_iter().cycle().take(len as usize).collect();
        let origin = self.dice.pick(&[Origin::Program, Origin::Program, Origin::Allocator, Origin::Kernel]);
        self.script.write(stack, origin, shape, self.dice.span(len).start, &bytes);
    }

    /// Does nothing where the place that it tries is taken.
    fn allocate(&mut self, stack: StackId, old: Option<Block>) {
        let sizes = [0, 8, 16, 16, 24, 1 + self.dice.below(200), self.dice.any_span().len(), 17_000];
        let size = self.dice.pick(&sizes);
        let room = size.max(1).next_multiple_of(16) + self.dice.pick(&[0, 0, 16, 512]);
        let fresh = self.dice.span(room).start.align_down(16);
        let usable = Span::at(old.filter(|_| self.dice.one_in(2)).map_or(fresh, |old| old.span.start), room);
        if ARENA.covers(usable) && self.heap().iter().all(|(_, taken)| !taken.overlaps(usable)) {
            let block = self.script.allocate(stack, Span::at(usable.start, size), old.map(|old| old.id));
            self.heap().push((block, usable));
        }
    }

    fn free(&mut self, stack: StackId, routine: RoutineId) -> Option<Block> {
        let (block, _) = self.live_block()?;
        self.heap().retain(|(other, _)| other.id != block.id);
        let freed = Some(self.script.change(stack, block.id, routine, BlockChange::Freed));
        self.freed.push(Block { freed, ..block });
        Some(block)
    }

    fn change_pages(&mut self) {
        let span = self.dice.any_span();
        let born = self.script.space_fact(self.space()).started_at;
        let as_of = EventId(self.script.last_event().0.saturating_sub(self.dice.below(6))).max(born);
        let moved = Contents::Moved { from: self.dice.span(span.len()).start, as_of };
        let contents =
            self.dice.pick(&[Contents::Zero, Contents::Unknown, moved, Contents::Word(0x0807_0605_0403_0201)]);
        self.script.incident(None, IncidentKind::Memory { span, contents });
    }

    /// As in the recorder, the bytes stay unknown after they have ceased to be opaque.
    fn toggle_opaque(&mut self) {
        let (space, from) = (self.space(), self.script.last_event().next());
        match self.script.opaque.iter_mut().find(|range| range.space == space && range.until.is_none()) {
            Some(range) => {
                range.until = Some(from);
                let span = range.span;
                self.script.incident(None, IncidentKind::Memory { span, contents: Contents::Unknown });
            }
            None => self.script.opaque.push(Opaque { space, span: self.dice.any_span(), from, until: None }),
        }
    }

    fn fork(&mut self, process: ProcessId, parent: SpaceId) {
        let (process, space) = (self.script.add_process(Some(process)), self.script.add_space(Some(parent)));
        let (heap, from) = (self.heap().clone(), self.script.last_event().next());
        self.heaps.insert(space, heap);
        let range = self.script.opaque.iter().find(|range| range.space == parent && range.until.is_none());
        self.script.opaque.extend(range.map(|range| Opaque { space, from, ..*range }));
        self.script.start_thread(process, space);
    }

    fn exec(&mut self, process: ProcessId) {
        for thread in self.running().iter().filter(|thread| thread.process == process) {
            self.script.thread = thread.id;
            self.script.end_thread();
        }
        let space = self.script.add_space(None);
        self.script.start_thread(process, space);
    }

    /// A double free, or a few writes to a freed block with other writes between them.
    fn misbehave(&mut self) {
        if self.freed.is_empty() {
            return;
        }
        let (block, stack) = (self.dice.pick(&self.freed), self.dice.pick(&self.stacks));
        let (access, first) = (Span::at(block.span.start, 4), self.script.last_event().next());
        let is_free = self.dice.one_in(3);
        let count = if is_free { 1 } else { 1 + self.dice.below(3) };
        for round in 0..count {
            if round > 0 {
                self.write(stack);
                self.script.cut();
            }
            if is_free {
                self.script.incident(Some(stack), IncidentKind::BadFree { routine: FREE, address: access.start });
            } else {
                self.script.write(stack, Origin::Program, Shape::Scalar(4), access.start, b"oops");
            }
        }
        self.script.parts.push(FindingPart {
            id: PartId(self.script.parts.len() as u32 + 1),
            kind: if is_free { FindingKind::DoubleFree } else { FindingKind::UseAfterFree },
            thread: self.script.thread,
            stack,
            first,
            last: self.script.last_event(),
            count,
            access,
            first_illegal: access.start,
            illegal: access,
            activation: first.0,
            block: Some(block),
            blame: Blame::Inside,
            rival: None,
            routine: is_free.then_some(FREE),
            faulted: false,
        });
    }
}
