//! Ties input, state, tasks and drawing together.

use std::collections::VecDeque;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use crossterm::event::{
    Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use hunt_replayer::{Action, EventId, Motion, Recording, Search, Subject};
use ratatui::backend::TestBackend;
use ratatui::layout::{Position, Rect};
use ratatui::{Frame, Terminal};

use crate::draw::{self, Targets};
use crate::format::{describe, explain};
use crate::input::{control, keys, prompt};
use crate::model::command::Command;
use crate::model::layout::Layout;
use crate::model::scene::Scene;
use crate::model::state::{Moment, State};
use crate::model::task::Task;
use crate::model::travel::{self, Outcome};

/// A task that panics wakes nobody, so a wait looks again this often.
const LONGEST_NAP: Duration = Duration::from_millis(50);

/// How to start.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The event to open at, in place of the crash.
    pub at: Option<EventId>,
    /// Whether to use the terminal's colours.
    pub colour: bool,
    /// Columns and rows, until the first frame says otherwise.
    pub(crate) size: (u16, u16),
}

impl Options {
    /// The defaults, for a screen of these columns and rows.
    #[doc(hidden)]
    pub fn sized(size: (u16, u16)) -> Options {
        Options { size, ..Options::default() }
    }
}

impl Default for Options {
    fn default() -> Options {
        Options { at: None, colour: true, size: (80, 24) }
    }
}

/// The trace has nothing to step through.
#[derive(Debug, thiserror::Error)]
#[error("the trace has no events to step through; `hunt report` says what it has")]
pub struct NoEvents;

/// The whole interface, without a terminal.
pub struct App<'s, 'a> {
    scope: &'s Scope<'s, 'a>,
    options: Options,
    state: State<'a>,
    scene: Scene<'a>,
    layout: Layout,
    targets: Targets,
    search: Option<(Motion, Task<Outcome<'a>>)>,
    /// Input that came during a search, and is meant for the place that it leads to.
    typed_ahead: VecDeque<Input>,
}

impl<'a> App<'_, 'a> {
    /// Lends `body` an app on `recording`. Its worker threads end when `body` does.
    pub fn with<T>(
        recording: &'a Recording,
        options: Options,
        body: impl FnOnce(&mut App<'_, 'a>) -> T,
    ) -> Result<T, NoEvents> {
        let opening = recording.opening();
        let event = recording.cursor(options.at.unwrap_or(opening.event)).ok_or(NoEvents)?.event().clone();
        let mut state = State::new(
            recording,
            Moment::of(recording, event),
            describe::verdict(recording),
            explain::steps(recording),
        );
        if let Some(focus) = opening.focus.filter(|_| options.at.is_none()) {
            state.point_at(focus);
            state.is_opening = true;
        }
        Ok(thread::scope(|scope| {
            let (scene, layout, targets, typed_ahead) = Default::default();
            let mut app = App { scope, options, state, scene, layout, targets, search: None, typed_ahead };
            if app.state.cursor.is_none() {
                app.look_for_a_cursor();
            }
            app.update();
            body(&mut app)
        }))
    }

    /// Without a damaged byte, the cursor starts on what the event touched, else on the last write before it.
    fn look_for_a_cursor(&mut self) {
        let (recording, now, traveller) =
            (self.state.recording, self.state.now.clone(), travel::traveller(&self.state));
        let motion = Motion::Event(self.options.at.unwrap_or(now.event.id), None);
        let task = Task::start(self.scope, move |progress| {
            let mut outcome = travel::go(&traveller, motion, progress)?;
            if let Some((_, cursor @ None)) = &mut outcome.place {
                let mut writes = Search::of(Subject::Bytes(now.space, hunt_replayer::Span::ALL));
                writes.fold_allocator = true;
                let last = recording.find(&writes, now.event.id, hunt_replayer::Direction::Backward, progress)?;
                if let Some(Action::Write { span, .. }) = last.map(|event| event.action) {
                    *cursor = Some(span.start);
                }
            }
            Ok(outcome)
        });
        self.search = Some((motion, task));
    }

    /// Takes a key, a click or a new size. It never waits.
    pub fn handle(&mut self, input: Input) {
        let may_be_text =
            self.typed_ahead.iter().any(|it| it.as_key_event().is_some_and(|key| key.code == KeyCode::Char(':')));
        let is_slow = self.search.as_ref().is_some_and(|search| search.1.progress().is_some());
        match input {
            Input::Resize(columns, rows) => self.options.size = (columns, rows),
            Input::Key(key) if key.kind == KeyEventKind::Release => {}
            Input::Key(key) if self.search.is_some() && (key.code == KeyCode::Esc || is_interrupt(key)) => {
                (self.search, self.state.message) = (None, Some("Stopped.".to_owned()));
                self.typed_ahead.clear();
            }
            Input::Key(key) if is_slow && key.code == KeyCode::Char('q') && !may_be_text => {
                self.state.wants_quit = true
            }
            // A key that is held down must not pile up slow searches.
            _ if is_slow && !may_be_text && self.typed_ahead.back() == Some(&input) => {}
            Input::Mouse(MouseEvent { kind: MouseEventKind::Moved, .. }) => {}
            _ => self.typed_ahead.push_back(input),
        }
        self.update();
    }

    /// Presses one key, without waiting for what it starts.
    pub fn press(&mut self, key: KeyCode) {
        self.handle(Input::Key(key.into()));
    }

    /// Presses a key for each character, and settles after each. `\n` is Enter, `\t` Tab and `\x1b` Esc.
    pub fn type_keys(&mut self, keys: &str) {
        for character in keys.chars() {
            self.press(match character {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                _ => KeyCode::Char(character),
            });
            self.settle();
        }
    }

    /// Waits until every search has ended and every pane on show is up to date.
    pub fn settle(&mut self) {
        while !self.settle_within(LONGEST_NAP) {}
    }

    /// As [`App::settle`], for at most `limit`. Says whether it has settled.
    pub fn settle_within(&mut self, limit: Duration) -> bool {
        let start = Instant::now();
        loop {
            self.update();
            match limit.checked_sub(start.elapsed()) {
                _ if self.search.is_none() && !self.scene.is_busy() => return true,
                Some(left) => thread::park_timeout(left.min(LONGEST_NAP)),
                None => return false,
            }
        }
    }

    /// Draws what is known now.
    pub fn draw(&mut self, frame: &mut Frame) {
        self.options.size = (frame.area().width, frame.area().height);
        self.update();
        let search = self.search.as_ref().and_then(|search| search.1.progress());
        self.targets = draw::screen(frame.buffer_mut(), &self.state, &self.scene, &self.layout, search);
        if !self.options.colour {
            draw::remove_colour(frame.buffer_mut());
        }
    }

    /// Draws what is known now to a [`TestBackend`], and gives the text.
    pub fn screen(&mut self) -> String {
        let (columns, rows) = self.options.size;
        let Ok(mut terminal) = Terminal::new(TestBackend::new(columns, rows));
        let Ok(frame) = terminal.draw(|frame| self.draw(frame));
        let line = |row| (0..columns).map(|column| frame.buffer[(column, row)].symbol()).collect::<String>();
        (0..rows).map(|row| line(row).trim_end().to_owned() + "\n").collect()
    }

    /// The event on show.
    pub fn event(&self) -> EventId {
        self.state.at()
    }

    /// The byte under the memory cursor.
    pub fn cursor(&self) -> Option<hunt_replayer::Address> {
        self.state.cursor
    }

    /// Whether the person has asked to leave.
    pub fn wants_quit(&self) -> bool {
        self.state.wants_quit
    }

    fn update(&mut self) {
        if let Some((motion, answer)) = self.search.as_ref().and_then(|(motion, task)| Some((*motion, task.poll()?))) {
            self.search = None;
            if let Ok(outcome) = answer {
                self.arrive(motion, outcome);
            }
        }
        while let Some(input) = self.search.is_none().then(|| self.typed_ahead.pop_front()).flatten() {
            match input {
                Input::Key(key) => self.key(key),
                Input::Mouse(mouse) => self.mouse(mouse),
                _ => {}
            }
        }
        self.layout = Layout::of(Rect::new(0, 0, self.options.size.0, self.options.size.1), &self.state);
        self.state.keep_cursor_in(self.layout.memory_rows());
        self.scene.update(self.scope, &self.state, &self.layout);
    }

    fn arrive(&mut self, motion: Motion, outcome: Outcome<'a>) {
        self.state.message = outcome.message;
        let Some(place) = outcome.place else { return };
        let left = self.state.arrive(place);
        if !matches!(motion, Motion::Step(..)) && left.0.event.id != self.state.at() {
            self.state.remember(left);
        }
        if let Motion::Line(source, line) = motion {
            let is_there =
                |it: &hunt_replayer::StackFrame| it.line == Some(line) && it.source.is_some_and(|it| it.id == source);
            self.state.select_frame(self.state.now.frames().iter().position(is_there).unwrap_or(self.state.frame));
        }
    }

    fn key(&mut self, key: KeyEvent) {
        self.state.message = None;
        let Some(mut text) = self.state.prompt.take() else {
            let page = self.layout.area(self.state.focus).map_or(1, |area| area.height.saturating_sub(3).max(1));
            self.state.wants_quit |= is_interrupt(key);
            return self.run(keys::command(key, &self.state, page.into()));
        };
        match key.code {
            KeyCode::Enter | KeyCode::Backspace if text.is_empty() => return,
            KeyCode::Enter => {
                let command = prompt::parse(&text, &self.state).map_err(|why| self.state.message = Some(why));
                return self.run(command.ok());
            }
            KeyCode::Esc => return,
            _ if is_interrupt(key) => return,
            KeyCode::Backspace => _ = text.pop(),
            KeyCode::Char('u') if key.modifiers == KeyModifiers::CONTROL => text.clear(),
            KeyCode::Char(character) if !key.modifiers.contains(KeyModifiers::CONTROL) => text.push(character),
            _ => {}
        }
        self.state.prompt = Some(text);
    }

    fn mouse(&mut self, mouse: MouseEvent) {
        let position = Position::new(mouse.column, mouse.row);
        let pane = self.layout.panes.iter().find(|it| it.1.contains(position)).map(|it| it.0);
        let scrolled = pane.unwrap_or(crate::model::command::Pane::Events);
        match mouse.kind {
            MouseEventKind::ScrollUp => self.run(Some(Command::Scroll(scrolled, -1))),
            MouseEventKind::ScrollDown => self.run(Some(Command::Scroll(scrolled, 1))),
            MouseEventKind::Down(MouseButton::Left) => {
                self.state.message = None;
                if self.state.overlay.is_none() {
                    self.run(pane.map(Command::Focus));
                }
                self.run(self.targets.iter().rev().find(|target| target.0.contains(position)).map(|target| target.1));
            }
            _ => {}
        }
    }

    fn run(&mut self, command: Option<Command>) {
        if let Some(motion) = command.and_then(|command| control::apply(command, &mut self.state, &self.scene)) {
            let traveller = travel::traveller(&self.state);
            self.search =
                Some((motion, Task::start(self.scope, move |progress| travel::go(&traveller, motion, progress))));
        }
    }
}

fn is_interrupt(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL
}
