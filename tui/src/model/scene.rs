//! What the panes show, fetched by tasks so that drawing never waits.

use std::thread::Scope;

use hunt_replayer::{
    Address, Direction, Effort, Event, EventId, MemberValue, Placement, Progress, Recording, Role, Search, SourceId,
    SpaceId, Span, StackFrame, Stopped, Variable, View,
};
use hunt_report::words;

use super::command::Pane;
use super::layout::Layout;
use super::state::{ROW, State};
use super::task::Slot;
use crate::format::highlight::Listing;

/// The most bytes of a write that are shown as old and new.
const SHOWN_OF_WRITE: u64 = 16;

#[derive(Clone, Copy, PartialEq)]
pub struct MemoryQuestion {
    space: SpaceId,
    at: EventId,
    span: Span,
    /// The part of the event's write that is nearest to the cursor.
    written: Option<Span>,
    /// The same of its bad read.
    read: Option<Span>,
    /// It takes as long as every byte needs.
    is_patient: bool,
}

pub struct Memory<'a> {
    pub space: SpaceId,
    pub view: View,
    /// Bytes that seem unknown may only lie far back, and the members are left out.
    pub is_partial: bool,
    /// A part of the event's write, and what the whole rows of that part held before.
    pub before: Option<(Span, Vec<Option<u8>>)>,
    /// What a part of the event's bad read saw.
    pub seen: Option<Vec<Option<u8>>>,
    pub origins: Vec<Origin<'a>>,
    /// Those of the typed blocks on show.
    pub members: Vec<MemberValue<'a>>,
}

/// A block, and the user's frame that allocated it.
pub struct Origin<'a> {
    pub block: Placement,
    pub frame: Option<StackFrame<'a>>,
}

pub struct Listed<'a> {
    pub event: Event,
    pub frame: Option<StackFrame<'a>>,
    pub is_bad: bool,
}

#[derive(Default)]
pub struct Scene<'a> {
    /// The first question about blocks has work to do for all. A task of its own keeps that from being stopped.
    index: Slot<(), ()>,
    pub listing: Slot<SourceId, Listing<'a>>,
    pub memory: Slot<MemoryQuestion, Memory<'a>>,
    /// The question that has a partial answer, and is being asked again.
    hurried: Option<MemoryQuestion>,
    /// By event, filter, rows, and whether the findings are known.
    pub events: Slot<(EventId, Search, usize, bool), Vec<Listed<'a>>>,
    /// The live blocks around the cursor, by address.
    pub heap: Slot<(SpaceId, EventId, Address, usize), Vec<Origin<'a>>>,
    /// By event and frame.
    variables: Slot<(EventId, usize), Vec<Variable<'a>>>,
}

impl<'a> Scene<'a> {
    /// Collects answers, and asks for whatever the panes on show lack.
    pub fn update<'s>(&mut self, scope: &'s Scope<'s, '_>, state: &State<'a>, layout: &Layout)
    where
        'a: 's,
    {
        let (recording, space, at) = (state.recording, state.now.space, state.at());
        let rows = |pane| layout.area(pane).map(|area| usize::from(area.height));
        self.index.ask(scope, Some(()), |(), progress| recording.prepare_blocks(progress));
        let is_indexed = self.index.latest().is_some();

        let source = state.selected_frame().and_then(|frame| frame.source);
        self.listing.ask(scope, source.map(|source| source.id), move |_, _| source.map(Listing::of).ok_or(Stopped));

        let question = rows(Pane::Events).map(|rows| (at, state.filter, rows, state.is_told));
        self.events.ask(scope, question, |question, progress| events(recording, question, progress));

        let question = state.cursor.filter(|_| is_indexed && layout.memory_rows() > 0).map(|cursor| {
            let part = state.now.accessed().map(|span| {
                let is_long = span.len() > SHOWN_OF_WRITE && span.contains(cursor);
                let start = if is_long { cursor.align_down(ROW).max(span.start) } else { span.start };
                Span::at(start, SHOWN_OF_WRITE).intersect(span)
            });
            let (written, read) = if state.now.written().is_some() { (part, None) } else { (None, part) };
            MemoryQuestion {
                space,
                at,
                span: Span::at(state.top, layout.memory_rows() * ROW),
                written,
                read,
                is_patient: false,
            }
        });
        // What is soon found is shown while the search for the rest goes on.
        for _ in 0..2 {
            let is_partial = |it: &MemoryQuestion| self.memory.answer_to(*it).is_some_and(|memory| memory.is_partial);
            self.hurried = question.filter(|it| self.hurried == question || is_partial(it));
            let question = question.map(|it| MemoryQuestion { is_patient: self.hurried.is_some(), ..it });
            self.memory.ask(scope, question, |question, progress| memory(recording, question, progress));
        }

        let around = state.cursor.unwrap_or_default().align_down(ROW);
        let question = rows(Pane::Heap).filter(|_| is_indexed).map(|rows| (space, at, around, rows));
        self.heap.ask(scope, question, |question, progress| heap(recording, question, progress));

        let question = rows(Pane::Stack).filter(|_| is_indexed).map(|_| (at, state.frame));
        let (thread, stack, selected) =
            (state.now.event.thread, state.now.event.stack, state.selected_frame().copied());
        self.variables.ask(scope, question, move |(at, frame), progress| {
            let Some(stack) = stack else { return Ok(Vec::new()) };
            let mut variables = recording.variables((at, thread, stack), frame, progress)?;
            words::sort_by_relevance(&mut variables, selected.as_ref());
            Ok(variables)
        });
    }

    /// Those of the selected frame, once they are known.
    pub fn variables(&self, state: &State) -> &[Variable<'a>] {
        self.variables.answer_to((state.at(), state.frame)).map_or(&[], Vec::as_slice)
    }

    pub fn is_busy(&self) -> bool {
        self.memory.is_busy() || self.has_empty_pane()
    }

    /// Whether a pane has yet to get any answer to its question.
    pub fn has_empty_pane(&self) -> bool {
        self.index.is_busy()
            || self.listing.is_busy()
            || (self.memory.is_busy() && self.hurried.is_none())
            || self.events.is_busy()
            || self.heap.is_busy()
            || self.variables.is_busy()
    }

    /// What is taking long, and the share of it that is done.
    pub fn progress(&self) -> Option<(&'static str, f32)> {
        let shares = [
            ("indexing blocks", self.index.progress()),
            ("reading memory", self.memory.progress()),
            ("listing events", self.events.progress()),
            ("mapping the heap", self.heap.progress()),
            ("reading variables", self.variables.progress()),
        ];
        shares.into_iter().find_map(|(what, share)| Some((what, share?)))
    }

    /// What the byte under the cursor is for, if that is known yet.
    pub fn role_at_cursor(&self, state: &State) -> Option<Role> {
        let (cursor, memory) = state.cursor.zip(self.memory.latest())?;
        let is_current = memory.view.at == state.at() && memory.view.span.contains(cursor);
        is_current.then(|| memory.view.role(cursor))
    }

    /// The blocks of the heap pane by address: the live ones, and the freed ones that the memory pane has.
    pub fn mapped_blocks(&self, state: &State) -> Vec<&Origin<'a>> {
        let near = self.memory.latest().filter(|memory| memory.view.at == state.at()).map(|memory| &memory.origins);
        let freed = near.into_iter().flatten().filter(|it| !it.block.is_live_at(state.at()));
        let mut blocks: Vec<_> = self.heap.latest().into_iter().flatten().chain(freed).collect();
        blocks.sort_by_key(|it| (it.block.span.start, it.block.id));
        blocks.dedup_by_key(|it| it.block.id);
        blocks
    }

    /// Which of [`Scene::mapped_blocks`] the cursor is in, or after.
    pub fn selected_block(&self, state: &State, blocks: &[&Origin]) -> usize {
        let owner = self.role_at_cursor(state).and_then(hunt_replayer::Role::block);
        let before = || blocks.partition_point(|it| Some(it.block.span.start) <= state.cursor).saturating_sub(1);
        owner.and_then(|owner| blocks.iter().position(|it| it.block.id == owner.id)).unwrap_or_else(before)
    }
}

fn origins<'a>(recording: &'a Recording, blocks: &[Placement], progress: Progress) -> Result<Vec<Origin<'a>>, Stopped> {
    let origin = |(index, block): (usize, &Placement)| {
        progress(index as f32 / blocks.len() as f32).then_some(()).ok_or(Stopped)?;
        Ok(Origin { block: *block, frame: Some(recording.allocation_site(block.stack)) })
    };
    blocks.iter().enumerate().map(origin).collect()
}

fn memory<'a>(recording: &'a Recording, question: MemoryQuestion, progress: Progress) -> Result<Memory<'a>, Stopped> {
    let MemoryQuestion { space, at, span, written, read, is_patient } = question;
    let effort = if is_patient { Effort::full } else { Effort::glance };
    let (mut for_view, mut for_old) = ([effort(), effort()], effort());
    let view = recording.recall_view((space, at), span, &mut for_view, progress)?;
    let old =
        |part: Span| Ok((part, recording.recall((space, at.previous()), part.aligned(ROW), &mut for_old, progress)?));
    let before = written.map(old).transpose()?;
    let is_partial = for_view.iter().chain([&for_old]).any(Effort::is_spent);
    let seen = read.and_then(|part| Some(recording.seen_by(&recording.event(at)?.read()?, part, progress)));
    // Of the blocks that have had some bytes, the one that has them now or had them last.
    let owns = |block: &Placement, it: &MemberValue| {
        view.owner(it.span.start.max(span.start)).is_some_and(|owner| owner.id == block.id)
    };
    let mut members = Vec::new();
    for block in view.blocks.iter().filter(|_| !is_partial) {
        members
            .extend(recording.members_in((space, at), block, span, progress)?.into_iter().filter(|it| owns(block, it)));
    }
    Ok(Memory {
        members,
        space,
        seen: seen.transpose()?,
        before,
        is_partial,
        origins: origins(recording, &view.blocks, progress)?,
        view,
    })
}

fn events<'a>(
    recording: &'a Recording,
    (at, filter, rows, is_told): (EventId, Search, usize, bool),
    progress: Progress,
) -> Result<Vec<Listed<'a>>, Stopped> {
    let mut events = recording.find_many(&filter, at, Direction::Backward, rows, progress)?;
    events.reverse();
    events.extend(recording.event(at));
    events.extend(recording.find_many(&filter, at, Direction::Forward, rows, progress)?);
    let mut locator = recording.locator();
    let list = |event: Event| Listed {
        frame: event.stack.map(|stack| locator.lead(stack)),
        is_bad: is_told && recording.finding_of(&event).is_some(),
        event,
    };
    Ok(events.into_iter().map(list).collect())
}

fn heap<'a>(
    recording: &'a Recording,
    (space, at, around, rows): (SpaceId, EventId, Address, usize),
    progress: Progress,
) -> Result<Vec<Origin<'a>>, Stopped> {
    let mut blocks = recording.live_near((space, at), around, rows, progress)?;
    blocks.sort_unstable_by_key(|block| block.span.start);
    let middle = blocks.partition_point(|block| block.span.start <= around);
    origins(recording, &blocks[middle.saturating_sub(rows)..blocks.len().min(middle + rows)], progress)
}
