//! Answers questions about a script in the plainest way: by replaying it from event 1, with a fork as a copy.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use hunt_replayer::{Action, Placement};
use hunt_traces::*;

use crate::script::random::ARENA;
use crate::script::{Script, Step};

/// A block as one space knows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Known {
    pub id: BlockId,
    pub span: Span,
    pub extent: Span,
    pub space: SpaceId,
    pub routine: RoutineId,
    pub allocated_at: EventId,
    pub freed_at: Option<EventId>,
}

impl Known {
    pub fn is_live_at(&self, at: EventId) -> bool {
        self.allocated_at <= at && self.freed_at.is_none_or(|freed| at < freed)
    }
}

impl From<Placement> for Known {
    fn from(block: Placement) -> Known {
        let Placement { id, span, space, routine, allocated_at, .. } = block;
        Known { id, span, extent: block.extent(), space, routine, allocated_at, freed_at: block.freed_at() }
    }
}

pub struct Model<'a> {
    pub script: &'a Script,
    /// The events that the trace has.
    pub steps: Vec<&'a Step>,
    /// All blocks that each space has ever had.
    pub blocks: BTreeMap<SpaceId, BTreeMap<BlockId, Known>>,
    lost: Option<RangeInclusive<EventId>>,
}

fn part(span: Span) -> std::ops::Range<usize> {
    (span.start.0 - ARENA.start.0) as usize..(span.end.0 - ARENA.start.0) as usize
}

impl<'a> Model<'a> {
    /// What can be known without chunk number `lost`.
    pub fn new(script: &'a Script, lost: Option<usize>) -> Model<'a> {
        let lost = lost.map(|number| script.chunks[number].clone());
        let mut model = Model { script, steps: Vec::new(), blocks: BTreeMap::new(), lost };
        for step in &script.steps {
            model.start_space(step.id);
            if !model.is_lost(step.id) {
                model.steps.push(step);
                model.change_blocks(step);
            }
        }
        model
    }

    fn is_lost(&self, event: EventId) -> bool {
        self.lost.as_ref().is_some_and(|lost| lost.contains(&event))
    }

    fn start_space(&mut self, event: EventId) {
        if let Some(space) = self.script.spaces.iter().find(|space| space.started_at == event) {
            let copy = space.forked_from.map(|(parent, _)| self.blocks[&parent].clone());
            self.blocks.insert(space.id, copy.unwrap_or_default());
        }
    }

    fn change_blocks(&mut self, step: &Step) {
        let Action::Block { block: id, routine, change } = step.action else { return };
        let space = self.space_of(step);
        let own = self.blocks.get_mut(&space).unwrap();
        match change {
            BlockChange::Allocated { span, .. } => {
                let extent = Span::at(span.start, span.len().max(1));
                own.insert(id, Known { id, span, extent, space, routine, allocated_at: step.id, freed_at: None });
            }
            BlockChange::Freed => own.get_mut(&id).into_iter().for_each(|block| block.freed_at = Some(step.id)),
            // The usable size belongs to the block, whichever copy asks for it and whenever.
            BlockChange::Widened { size } => {
                for block in self.blocks.values_mut().filter_map(|blocks| blocks.get_mut(&id)) {
                    block.extent = Span::at(block.span.start, size);
                }
            }
        }
    }

    pub fn space_of(&self, step: &Step) -> SpaceId {
        self.script.thread_fact(step.thread).space
    }

    pub fn step(&self, id: EventId) -> Option<&'a Step> {
        self.steps.iter().copied().find(|step| step.id == id)
    }

    /// A block as the space that allocated it knows it.
    pub fn block(&self, id: BlockId) -> Option<Known> {
        self.blocks.values().find_map(|blocks| blocks.get(&id)).copied()
    }

    pub fn live(&self, space: SpaceId, at: EventId, span: Span) -> Vec<Known> {
        self.blocks[&space].values().filter(|it| it.is_live_at(at) && it.extent.overlaps(span)).copied().collect()
    }

    /// Whether the event happened in the space, or in an ancestor before the fork.
    pub fn has_felt(&self, space: SpaceId, step: &Step) -> bool {
        let parent = self.script.space_fact(space).forked_from;
        self.space_of(step) == space || parent.is_some_and(|(it, fork)| step.id <= fork && self.has_felt(it, step))
    }

    pub fn memory(&self, space: SpaceId, at: EventId, span: Span) -> Vec<Option<u8>> {
        let mut spaces: BTreeMap<SpaceId, Vec<Option<u8>>> = BTreeMap::new();
        let moves = self.steps.iter().filter_map(|step| match step.action {
            Action::Incident(IncidentKind::Memory { contents: Contents::Moved { as_of, .. }, .. }) => {
                Some((as_of, *step))
            }
            _ => None,
        });
        let (moves, mut sources): (Vec<_>, _) = (moves.collect(), BTreeMap::new());
        for step in &self.script.steps[..at.0 as usize] {
            let own = self.script.space_fact(self.space_of(step));
            if own.started_at == step.id {
                let copy = own.forked_from.map(|(parent, _)| spaces[&parent].clone());
                spaces.insert(own.id, copy.unwrap_or_else(|| vec![None; ARENA.len() as usize]));
            }
            let bytes = spaces.get_mut(&own.id).unwrap();
            match step.action {
                _ if self.is_lost(step.id) => spaces.values_mut().for_each(|bytes| bytes.fill(None)),
                Action::Write { span, bytes: ref new, .. } => {
                    bytes[part(span)].iter_mut().zip(new).for_each(|(byte, new)| *byte = Some(*new));
                }
                Action::Incident(IncidentKind::Memory { span, contents }) => match contents {
                    Contents::Zero => bytes[part(span)].fill(Some(0)),
                    Contents::Unknown => bytes[part(span)].fill(None),
                    Contents::Word(word) => {
                        let known = word.to_le_bytes().map(Some).into_iter().chain(std::iter::repeat(None));
                        bytes[part(span)].iter_mut().zip(known).for_each(|(byte, new)| *byte = new);
                    }
                    Contents::Moved { from, .. } => {
                        let source: Vec<_> = sources.remove(&step.id).unwrap();
                        bytes[part(span)].copy_from_slice(&source[part(Span::at(from, span.len()))]);
                    }
                },
                _ => {}
            }
            for (_, later) in moves.iter().filter(|(as_of, _)| *as_of == step.id) {
                let space = self.space_of(later);
                sources.insert(later.id, self.masked(&spaces[&space], space, step.id));
            }
        }
        self.masked(&spaces[&space], space, at)[part(span)].to_vec()
    }

    fn masked(&self, bytes: &[Option<u8>], space: SpaceId, at: EventId) -> Vec<Option<u8>> {
        let mut bytes = bytes.to_vec();
        let opaque = self.script.opaque.iter().filter(|range| range.space == space && range.from <= at);
        opaque
            .filter(|range| range.until.is_none_or(|until| at < until))
            .for_each(|it| bytes[part(it.span)].fill(None));
        bytes
    }

    /// The part of a finding that an event belongs to.
    pub fn part_of(&self, step: &Step) -> Option<&'a FindingPart> {
        let part = self.script.parts.iter().find(|part| (part.first..=part.last).contains(&step.id))?;
        (!matches!(step.action, Action::Write { span, .. } if !span.overlaps(part.illegal))).then_some(part)
    }
}
