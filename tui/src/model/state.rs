//! Where the person stands, and how they have set the screen up.

use hunt_replayer::{
    Action, Address, Event, EventId, Function, IncidentKind, Recording, Search, SpaceId, Span, Stack, StackFrame,
    StepId,
};

use super::command::{Pane, Prompt, Topic};
use crate::format::describe;
use crate::format::list::List;
use crate::format::value::Format;

/// The bytes in a row of the memory pane: one of the allocator's words.
pub const ROW: u64 = 8;
/// The cursor stays below this, so that sums of addresses cannot wrap.
const HIGHEST_ADDRESS: Address = Address(u64::MAX - (1 << 24));

/// An event, with what is always shown of it.
#[derive(Clone)]
pub struct Moment<'a> {
    pub event: Event,
    pub space: SpaceId,
    pub stack: Option<Stack<'a>>,
    pub finding: Option<usize>,
}

impl<'a> Moment<'a> {
    pub fn of(recording: &'a Recording, event: Event) -> Moment<'a> {
        let crash = recording.tables().crashes.iter().find(|crash| crash.event == event.id);
        let stack = crash.map(|crash| recording.stack(crash.stack)).or_else(|| recording.stack_of_event(&event));
        let space = recording.space_of(event.thread).unwrap_or_default();
        Moment { finding: None, event, space, stack }
    }

    /// With its finding. That waits for the stories, which can add findings.
    pub fn judged(self, recording: &Recording) -> Moment<'a> {
        Moment { finding: recording.finding_of(&self.event), ..self }
    }

    pub fn written(&self) -> Option<Span> {
        match self.event.action {
            Action::Write { span, .. } => Some(span),
            _ => None,
        }
    }

    /// What it wrote, or wrongly read.
    pub fn accessed(&self) -> Option<Span> {
        match self.event.action {
            Action::Incident(IncidentKind::BadRead { span, .. }) => Some(span),
            _ => self.written(),
        }
    }

    pub fn frames(&self) -> &[StackFrame<'a>] {
        self.stack.as_ref().map_or(&[], |stack| &stack.frames)
    }

    pub fn lead(&self) -> usize {
        self.stack.as_ref().and_then(|stack| stack.user).unwrap_or(0)
    }
}

/// What a jump leaves behind.
pub struct Place<'a> {
    moment: Moment<'a>,
    cursor: Option<Address>,
    step: Option<StepId>,
    frame: usize,
}

/// What lies over the panes.
pub enum Overlay {
    Help,
    /// A choice of functions has no topic.
    List(Option<Topic>, List),
}

pub struct State<'a> {
    pub recording: &'a Recording,
    /// The stories are worked out. Until then, a question about them or about the findings would wait.
    pub is_told: bool,
    /// The story that the header tells.
    pub story: Option<usize>,
    /// The step that the person came to along its chain, and has not moved from.
    pub step: Option<StepId>,
    /// How the run ended, and what was found.
    pub verdict: [String; 2],
    pub now: Moment<'a>,
    /// Nothing has moved since the opening.
    pub is_opening: bool,
    pub earlier: Vec<Place<'a>>,
    pub later: Vec<Place<'a>>,
    /// Whose events count; its subject is not used.
    pub filter: Search,
    pub watch: Option<(SpaceId, Span)>,
    /// One end of a watchpoint that is being marked.
    pub mark: Option<Address>,
    /// The last that was searched for.
    pub function: Option<Function>,
    /// The text that was searched for in the program's output, if no function was since.
    pub output_text: Option<String>,

    pub cursor: Option<Address>,
    /// The first row of the memory pane.
    pub top: Address,
    /// The cursor does not follow the events.
    pub is_pinned: bool,
    pub format: Format,
    pub frame: usize,
    /// The frame that the person chose in place of the usual one, and how many callers it had.
    pub kept_frame: Option<(StackFrame<'a>, usize)>,
    /// Lines from the frame's own to the selected one.
    pub line_shift: i64,
    pub column_shift: usize,
    pub shows_disassembly: bool,

    pub focus: Pane,
    /// The pane on show where several share a place.
    pub tab: Pane,
    pub is_zoomed: bool,
    /// With its selected or first row.
    pub overlay: Option<(Overlay, usize)>,
    pub prompt: Option<(Prompt, String)>,
    pub message: Option<String>,
    pub wants_quit: bool,
}

impl<'a> State<'a> {
    pub fn new(recording: &'a Recording, now: Moment<'a>) -> State<'a> {
        let mut filter = Search::default();
        filter.fold_allocator = true;
        State {
            recording,
            is_told: false,
            story: None,
            step: None,
            verdict: describe::early_verdict(recording),
            kept_frame: None,
            function: None,
            output_text: None,
            frame: now.lead(),
            now,
            is_opening: false,
            earlier: Vec::new(),
            later: Vec::new(),
            filter,
            watch: None,
            mark: None,
            cursor: None,
            top: Address(0),
            is_pinned: false,
            format: Format::Hex,
            line_shift: 0,
            column_shift: 0,
            shows_disassembly: false,
            focus: Pane::Memory,
            tab: Pane::Source,
            is_zoomed: false,
            overlay: None,
            prompt: None,
            message: None,
            wants_quit: false,
        }
    }

    pub fn at(&self) -> EventId {
        self.now.event.id
    }

    /// The findings, once they are known.
    pub fn findings(&self) -> &'a [hunt_replayer::Finding] {
        if self.is_told { self.recording.findings() } else { &[] }
    }

    /// Takes in the stories, which must be worked out by now.
    pub fn learn_stories(&mut self) {
        let recording = self.recording;
        (self.is_told, self.now.finding) = (true, recording.finding_of(&self.now.event));
        let of_crash = |event| recording.stories().iter().position(|story| story.crash.event == event);
        self.tell(of_crash(self.at()).or_else(|| of_crash(recording.crash()?.event)));
    }

    fn tell(&mut self, story: Option<usize>) {
        (self.story, self.verdict) = (story, describe::verdict(self.recording, story));
    }

    pub fn selected_frame(&self) -> Option<&StackFrame<'a>> {
        self.now.frames().get(self.frame)
    }

    pub fn select_frame(&mut self, frame: usize) {
        self.frame = frame.min(self.now.frames().len().saturating_sub(1));
        (self.line_shift, self.column_shift) = (0, 0);
    }

    /// Selects a frame, here and at every later stop that has its function.
    pub fn keep_frame(&mut self, frame: usize) {
        self.select_frame(frame);
        let chosen = self.selected_frame().copied().filter(|_| self.frame != self.now.lead());
        self.kept_frame = chosen.map(|frame| (frame, self.now.frames().len() - self.frame));
    }

    /// Of several calls of the kept function, the one that is nearest to its depth.
    fn frame_to_show(&self) -> usize {
        let (frames, lead) = (self.now.frames(), self.now.lead());
        let Some((kept, depth)) = self.kept_frame else { return lead };
        let is_same = |it: &StackFrame| it.function == kept.function && (it.function.is_some() || it.pc == kept.pc);
        let same = (0..frames.len()).filter(|index| is_same(&frames[*index]));
        same.min_by_key(|index| depth.abs_diff(frames.len() - index)).unwrap_or(lead)
    }

    pub fn selected_line(&self) -> Option<u32> {
        u32::try_from(i64::from(self.selected_frame()?.line?) + self.line_shift).ok()
    }

    pub fn point_at(&mut self, address: Address) {
        self.cursor = Some(address.min(HIGHEST_ADDRESS));
        (self.is_opening, self.step) = (false, None);
    }

    pub fn place(&self) -> Place<'a> {
        Place { moment: self.now.clone(), cursor: self.cursor, step: self.step, frame: self.frame }
    }

    /// The header turns to the story whose step or crash this is.
    pub fn arrive(&mut self, moment: Moment<'a>, cursor: Option<Address>, step: Option<StepId>) {
        self.now = moment;
        self.select_frame(self.frame_to_show());
        if let Some(cursor) = cursor {
            self.point_at(cursor);
        }
        (self.is_opening, self.step) = (false, step);
        let crashed = || self.recording.stories().iter().position(|story| story.crash.event == self.at());
        if let Some(story) = step.map(|step| step.story).or_else(crashed).filter(|it| Some(*it) != self.story) {
            self.tell(Some(story));
        }
    }

    pub fn return_to(&mut self, place: Place<'a>) {
        self.arrive(place.moment, place.cursor, place.step);
        self.select_frame(place.frame);
    }

    pub fn remember(&mut self, place: Place<'a>) {
        self.earlier.push(place);
        self.later.clear();
    }

    /// The range being marked, else the one watched in this address space.
    pub fn marked(&self) -> Option<Span> {
        let marking = self.mark.zip(self.cursor).map(|(mark, cursor)| Span::at(mark, 1).hull(Span::at(cursor, 1)));
        marking.or(self.watch.filter(|watch| watch.0 == self.now.space).map(|watch| watch.1))
    }

    /// Scrolls a memory pane of `rows` so that it has the cursor: by a row if that will do, else to the middle.
    pub fn keep_cursor_in(&mut self, rows: u64) {
        let Some(cursor) = self.cursor.filter(|_| rows > 0) else { return };
        let (row, top, margin) = (cursor.0 / ROW, self.top.0 / ROW, u64::from(rows > 4));
        let (lowest, highest) = ((row + margin + 1).saturating_sub(rows), row.saturating_sub(margin));
        let nearest = top.clamp(lowest, highest);
        self.top = Address(ROW * if nearest.abs_diff(top) <= 1 { nearest } else { row.saturating_sub((rows - 1) / 2) });
    }
}
