//! Holds the replayer against a naive model, on made-up traces, after random walks in both directions.

#[path = "model/naive.rs"]
mod naive;
#[path = "model/script/mod.rs"]
mod script;

use hunt_replayer::{Action, Direction, OwnCode, PATIENT, Placement, Recording, Search, StackFrame, Subject};
use hunt_traces::*;
use naive::{Known, Model};
use script::random::{self, ARENA, Dice};
use script::{Script, Step};

const SEEDS: u64 = 24;
const EVENTS: u64 = 1200;
const DIRECTIONS: [Direction; 2] = [Direction::Backward, Direction::Forward];

struct Trial<'a> {
    recording: &'a Recording,
    model: Model<'a>,
    /// The same run with no chunk left out.
    truth: Model<'a>,
    dice: Dice,
}

/// Each seed gives a whole trace, and one with a chunk left out. A failure's last line of output names its seed.
fn for_each_trial(check: impl Fn(&mut Trial)) {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..SEEDS {
        let (mut script, mut dice) = (random::script(seed, EVENTS), Dice(!seed));
        for lost in [None, Some(dice.below(script.chunks.len() as u64 - 1) as usize)] {
            println!("seed {seed}, lost chunk {lost:?}");
            let path = folder.path().join(format!("{seed}-{}.hunt", lost.is_some()));
            // The longest run is never complete, so that trace has no summaries.
            script.save(&path, lost, [1, 2, 3, 5, 64][seed as usize % 5]);
            let own_code = OwnCode::under(dice.one_in(2).then(|| "/home/ann/vendor".into()));
            let recording = &Recording::open(&path, own_code).unwrap();
            assert_eq!(recording.flaws().is_empty(), lost.is_none());
            let (model, truth) = (Model::new(&script, lost), Model::new(&script, None));
            check(&mut Trial { recording, model, truth, dice: Dice(dice.below(u64::MAX)) });
        }
    }
}

fn known(blocks: Vec<Placement>) -> Vec<Known> {
    blocks.into_iter().map(Known::from).collect()
}

fn line_of(frame: &StackFrame) -> Option<(SourceId, u32)> {
    frame.source.map(|source| source.id).zip(frame.line)
}

impl<'a> Trial<'a> {
    /// It may lie just outside the trace.
    fn any_event(&mut self) -> EventId {
        EventId(self.dice.below(self.model.script.last_event().0 + 3))
    }

    /// A space, and a moment at which it exists, which need not be one of its own events.
    fn any_moment(&mut self) -> (SpaceId, EventId) {
        let space = self.dice.pick(&self.model.script.spaces);
        (space.id, self.any_event().clamp(space.started_at, self.model.script.last_event()))
    }

    fn any_search(&mut self) -> Search {
        let script = self.model.script;
        let stack = self.dice.pick(&script.code.paths);
        let block = Subject::Block(BlockId(self.dice.below(self.recording.totals().allocations + 2)));
        let subjects = [
            Subject::Any,
            Subject::Bytes(self.dice.pick(&script.spaces).id, self.dice.any_span()),
            block,
            block,
            Subject::AnyBlock,
            Subject::Line(SourceId(1 + self.dice.below(3) as u32), 1 + self.dice.below(4) as u32),
            Subject::OtherLine(stack),
            Subject::Finding,
        ];
        let mut search = Search::of(self.dice.pick(&subjects));
        search.thread = self.dice.one_in(4).then(|| self.dice.pick(&script.threads).id);
        search.process = self.dice.one_in(4).then(|| self.dice.pick(&script.processes).id);
        search.fold_allocator = self.dice.one_in(3);
        search
    }

    fn is_about(&self, subject: Subject, step: &Step) -> bool {
        let model = &self.model;
        let spot = |stack| self.recording.stack(stack).lead().map(|lead| line_of(lead).ok_or(lead.pc));
        match (subject, &step.action) {
            (Subject::Any, _) => true,
            (
                Subject::Bytes(space, wanted),
                Action::Write { span, .. } | Action::Incident(IncidentKind::Memory { span, .. }),
            ) => span.overlaps(wanted) && model.has_felt(space, step),
            (Subject::Bytes(..), _) => false,
            (Subject::Block(id), action) => model.block(id).is_some_and(|it| {
                let is_blamed = model.part_of(step).and_then(|part| part.block).is_some_and(|block| block.id == id);
                match *action {
                    _ if is_blamed => true,
                    Action::Block { block, .. } => block == id,
                    Action::Write { span, .. } => {
                        span.overlaps(it.extent) && it.is_live_at(step.id) && model.space_of(step) == it.space
                    }
                    _ => false,
                }
            }),
            (Subject::AnyBlock, action) => matches!(action, Action::Block { .. }),
            (Subject::Line(source, line), _) => {
                step.stack.iter().flat_map(|it| model.script.code.frames(*it)).any(|it| it.1 == Some((source, line)))
            }
            (Subject::OtherLine(from), _) => step.stack.is_some_and(|stack| spot(stack) != spot(from)),
            (Subject::Finding, _) => self.recording.findings().iter().any(|finding| finding.event == step.id),
            _ => unreachable!("the model does not know {subject:?}"),
        }
    }

    fn matches(&self, search: &Search, from: EventId, direction: Direction, most: usize) -> Vec<Step> {
        let mut ahead = self.model.steps.clone();
        ahead.retain(|step| if direction == Direction::Forward { step.id > from } else { step.id < from });
        ahead.sort_by_key(|step| step.id.0.abs_diff(from.0));
        let passes = |step: &&Step| {
            let is_folded = matches!(
                step.action,
                Action::Write { origin: Origin::Allocator, .. } | Action::Incident(IncidentKind::Memory { .. })
            );
            !(search.fold_allocator && is_folded)
                && search.thread.is_none_or(|thread| thread == step.thread)
                && search.process.is_none_or(|process| process == self.model.script.thread_fact(step.thread).process)
                && self.is_about(search.subject, step)
        };
        ahead.into_iter().filter(passes).take(most).cloned().collect()
    }

    fn check_bytes(&self, bytes: &[Option<u8>], space: SpaceId, at: EventId, span: Span) {
        let (wanted, real) = (self.model.memory(space, at, span), self.truth.memory(space, at, span));
        assert_eq!(bytes.len(), wanted.len());
        for (address, ((byte, wanted), real)) in (span.start.0..).zip(bytes.iter().zip(wanted).zip(real)) {
            assert_eq!(*byte, wanted, "{address:#x} of {span:?} in space {space} after event {at}");
            assert!(byte.is_none() || *byte == real, "{address:#x} is wrong in space {space} after event {at}");
        }
    }
}

#[test]
fn a_cursor_sees_what_a_replay_sees_after_any_walk() {
    for_each_trial(|trial| {
        let mut here = trial.dice.pick(&trial.model.steps).clone();
        let mut cursor = trial.recording.cursor(here.id).unwrap();
        for turn in 0..120 {
            let (direction, search, target) = (trial.dice.pick(&DIRECTIONS), trial.any_search(), trial.any_event());
            let (moved, wanted) = match trial.dice.below(6) {
                0 => (
                    trial.recording.cursor(target).filter(|it| it.event().id == target).map(|it| cursor = it).is_some(),
                    trial.model.step(target).cloned(),
                ),
                1 | 2 => {
                    let moved = cursor.seek(&search, direction, PATIENT).unwrap();
                    (moved, trial.matches(&search, here.id, direction, 1).pop())
                }
                _ => (cursor.step(direction), trial.matches(&Search::default(), here.id, direction, 1).pop()),
            };
            assert_eq!(moved, wanted.is_some(), "{search:?} {direction:?} from {}", here.id);
            here = wanted.unwrap_or(here);
            let space = trial.model.space_of(&here);
            assert_eq!((Step::from(cursor.event().clone()), cursor.space()), (here.clone(), space));
            assert_eq!(known(cursor.live_blocks()), trial.model.live(space, here.id, Span::ALL));
            let frames = cursor.stack().map(|it| it.frames.iter().map(|it| (it.pc.unwrap(), line_of(it))).collect());
            assert_eq!(frames, here.stack.map(|stack| trial.model.script.code.frames(stack)));
            if turn % 10 == 0 {
                let span = if turn % 20 == 0 { ARENA } else { trial.dice.any_span() };
                trial.check_bytes(&cursor.memory(span), space, here.id, span);
            }
        }
    });
}

#[test]
fn any_space_has_its_memory_at_any_moment() {
    for_each_trial(|trial| {
        for _ in 0..12 {
            let ((space, at), span) = (trial.any_moment(), trial.dice.any_span());
            trial.check_bytes(&trial.recording.memory(space, at, span, PATIENT).unwrap(), space, at, span);
        }
    });
}

#[test]
fn each_event_is_read_back_with_its_finding() {
    for_each_trial(|Trial { recording, model, .. }| {
        for id in (0..model.script.last_event().0 + 2).map(EventId) {
            let (event, step) = (recording.event(id), model.step(id));
            assert_eq!(event.clone().map(Step::from).as_ref(), step);
            assert_eq!(recording.space_at(id), step.map(|step| model.space_of(step)));
            let part = step.and_then(|step| model.part_of(step));
            let finding = part.map(|part| recording.findings().iter().position(|it| it.parts.contains(&part.id)));
            assert_eq!(event.and_then(|event| recording.finding_of(&event)), finding.map(Option::unwrap), "event {id}");
        }
    });
}

#[test]
fn searches_find_what_a_scan_finds() {
    for_each_trial(|trial| {
        for _ in 0..100 {
            let (search, from, direction) = (trial.any_search(), trial.any_event(), trial.dice.pick(&DIRECTIONS));
            let most = trial.dice.pick(&[0, 3, 100, usize::MAX]);
            let found = trial.recording.find_many(&search, from, direction, most, PATIENT).unwrap();
            let found: Vec<_> = found.into_iter().map(Step::from).collect();
            let wanted = trial.matches(&search, from, direction, most);
            let ids = |steps: &[Step]| steps.iter().map(|step| step.id.0).collect::<Vec<_>>();
            assert_eq!(ids(&found), ids(&wanted), "{search:?} {direction:?} from {from}");
            assert_eq!(found, wanted);
            let nearest = trial.recording.find(&search, from, direction, PATIENT).unwrap();
            assert_eq!(nearest.map(Step::from), trial.matches(&search, from, direction, 1).pop());
        }
    });
}

#[test]
fn each_block_has_its_life() {
    for_each_trial(|Trial { recording, model, .. }| {
        let call = |event| {
            let step = model.step(event).unwrap();
            let Action::Block { routine, change, .. } = step.action else { unreachable!() };
            let old = if let BlockChange::Allocated { resized_from, .. } = change { resized_from } else { None };
            (Call { event, thread: step.thread, routine, stack: step.stack.unwrap() }, old)
        };
        for id in (0..recording.totals().allocations + 2).map(BlockId) {
            assert_eq!(recording.placement(id, PATIENT).unwrap().map(Known::from), model.block(id));
            let wanted = model.block(id).map(|it| {
                let ((allocated, old), freed) = (call(it.allocated_at), it.freed_at.map(|event| call(event).0));
                (Block { id, span: it.span, allocated, freed }, it, old)
            });
            let life = recording.life(id, PATIENT).unwrap();
            assert_eq!(life.map(|life| (life.block, life.placement.into(), life.resized_from)), wanted);
        }
    });
}

#[test]
fn blocks_are_found_by_time_and_by_address() {
    for_each_trial(|trial| {
        for _ in 0..100 {
            let ((space, at), span) = (trial.any_moment(), trial.dice.any_span());
            let Trial { recording, model, dice, .. } = trial;
            assert_eq!(known(recording.live_in(space, at, span, PATIENT).unwrap()), model.live(space, at, span));
            let live = recording.live_in(space, at, Span::ALL, PATIENT).unwrap();
            assert_eq!(known(live), model.live(space, at, Span::ALL));

            let all = model.blocks[&space].values().copied();
            let last_bytes: Vec<_> = all.clone().map(|block| block.extent.end - 1).chain([span.start]).collect();
            let address = dice.pick(&last_bytes);
            let wanted: Vec<_> = all.filter(|block| block.extent.contains(address)).collect();
            assert_eq!(known(recording.blocks_ever_at(space, address, PATIENT).unwrap()), wanted, "{address}");
        }
    });
}

#[test]
fn a_span_lists_the_last_owner_of_each_byte() {
    for_each_trial(|trial| {
        // Without a chunk's frees, live blocks overlap and a byte has no one owner.
        let rounds = if trial.model.steps.len() == trial.truth.steps.len() { 80 } else { 0 };
        for _ in 0..rounds {
            let ((space, at), span) = (trial.any_moment(), trial.dice.any_span());
            let found = known(trial.recording.blocks_in(space, at, span, PATIENT).unwrap());
            let mut owners = vec![None; span.len() as usize];
            let offsets = |block: &Known| {
                let part = block.extent.intersect(span);
                (part.start.0..part.end.0).map(|address| (address - span.start.0) as usize)
            };
            for block in trial.model.blocks[&space].values().filter(|block| block.allocated_at <= at) {
                offsets(block).for_each(|offset| owners[offset] = Some(*block));
            }
            assert!(found.is_sorted_by(|a, b| a.id < b.id));
            assert!(found.iter().all(|block| owners.contains(&Some(*block))), "{found:?} in {span:?} at {at}");

            // A freed block may be left out where newer or live ones leave too little of it to hold a block.
            let is_glibc = trial.model.script.space_fact(space).allocator == Some(Allocator::Glibc);
            let smallest = if is_glibc { 32 } else { 8 };
            let mut start = 0;
            for run in owners.chunk_by(|a, b| a == b) {
                let is_crumb = run.len() < smallest && start > 0 && start + run.len() < owners.len();
                let is_excused = |block: Known| is_crumb && !block.is_live_at(at);
                let is_listed = run[0].is_none_or(|block| found.contains(&block) || is_excused(block));
                assert!(is_listed, "{:?} in {span:?} of space {space} at {at}", run[0]);
                start += run.len();
            }
        }
    });
}

#[test]
fn a_locator_gives_the_lead_of_the_whole_stack() {
    for_each_trial(|Trial { recording, model, dice, .. }| {
        let mut locator = recording.locator();
        assert_eq!(locator.lead(StackId::default()), StackFrame::default());
        for _ in 0..100 {
            let frame = FrameId(1 + dice.below(script::Code::FRAMES.into()) as u32);
            let stack = StackId { frame, ..dice.pick(&model.script.code.paths) };
            assert_eq!(Some(&locator.lead(stack)), recording.stack(stack).lead(), "{stack:?}");
        }
    });
}

#[test]
fn the_seeds_reach_the_rare_cases() {
    let scripts: Vec<_> = (0..SEEDS).map(|seed| random::script(seed, EVENTS)).collect();
    let has_grandchild = |script: &Script| {
        let mut parents = script.spaces.iter().filter_map(|space| space.forked_from);
        parents.any(|(parent, _)| script.space_fact(parent).forked_from.is_some())
    };
    let frees_two_copies = |script: &Script| {
        let mut freed = std::collections::BTreeSet::new();
        let mut actions = script.steps.iter().map(|step| &step.action);
        actions.any(|it| matches!(it, Action::Block { block, change: BlockChange::Freed, .. } if !freed.insert(block)))
    };
    assert!(scripts.iter().any(has_grandchild));
    assert!(scripts.iter().any(frees_two_copies));
    assert!(scripts.iter().any(|script| script.spaces[1..].iter().any(|space| space.forked_from.is_none())));
    assert!(scripts.iter().any(|script| script.opaque.iter().any(|range| range.until.is_some())));
}
