//! Ties input, state, tasks and drawing together.

use std::collections::VecDeque;
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use crossterm::event::{
    Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use hunt_replayer::{Action, Arrival, EventId, Motion, Recording, Search, StackFrame, StepId, Subject, bare_name};
use ratatui::backend::TestBackend;
use ratatui::layout::{Position, Rect};
use ratatui::{Frame, Terminal};

use crate::draw::{self, Targets};
use crate::input::{control, keys, prompt};
use crate::model::command::Command;
use crate::model::errand::{self, Errand, Outcome};
use crate::model::layout::Layout;
use crate::model::scene::Scene;
use crate::model::state::{Moment, Overlay, State};
use crate::model::task::Task;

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
    /// Works out the stories, which the first frame does not wait for.
    telling: Option<Task<()>>,
    search: Option<Task<Outcome<'a>>>,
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
        let at = options.at.or(recording.crash().map(|crash| crash.event)).unwrap_or_else(|| recording.opening().event);
        let event = recording.cursor(at).ok_or(NoEvents)?.event().clone();
        let state = State::new(recording, Moment::of(recording, event));
        Ok(thread::scope(|scope| {
            let (scene, layout, targets, search, typed_ahead) = Default::default();
            let tell = move |_: hunt_replayer::Progress| {
                recording.stories();
                Ok(())
            };
            let telling = Some(Task::start(scope, tell));
            let mut app = App { scope, options, state, scene, layout, targets, telling, search, typed_ahead };
            app.lay_out();
            body(&mut app)
        }))
    }

    /// Puts the cursor where the story says.
    fn open(&mut self) {
        let state = &mut self.state;
        state.learn_stories();
        let recording = state.recording;
        let story = state.story.and_then(|index| Some((index, recording.stories().get(index)?)));
        let story = story.filter(|(_, story)| story.crash.event == state.at());
        let focus = match story {
            Some((_, story)) => recording.focus(story),
            None => recording.opening().focus.filter(|_| self.options.at.is_none()),
        };
        if let Some(focus) = focus {
            state.point_at(focus);
            state.is_opening = true;
        }
        state.step = story.map(|(story, _)| StepId { story, step: 0 });
        if state.cursor.is_none() {
            self.look_for_a_cursor();
        }
    }

    /// Without a damaged byte, the cursor starts on what the event touched, else on the last write before it.
    fn look_for_a_cursor(&mut self) {
        let (recording, space, traveller) =
            (self.state.recording, self.state.now.space, errand::traveller(&self.state));
        let motion = Motion::Event(self.options.at.unwrap_or(traveller.now.id), None);
        self.search = Some(Task::start(self.scope, move |progress| {
            let mut outcome = errand::go(&traveller, motion, progress)?;
            if let Outcome::Arrived(_, _, Arrival { cursor: cursor @ None, step, .. }, _) = &mut outcome {
                let mut writes = Search::of(Subject::Bytes(space, hunt_replayer::Span::ALL));
                writes.fold_allocator = true;
                let last = recording.find(&writes, traveller.now.id, hunt_replayer::Direction::Backward, progress)?;
                if let Some(Action::Write { span, .. }) = last.map(|event| event.action) {
                    *cursor = Some(span.start);
                }
                *step = traveller.step;
            }
            Ok(outcome)
        }));
    }

    /// Takes a key, a click or a new size. It never waits.
    pub fn handle(&mut self, input: Input) {
        let opens_prompt =
            |it: &Input| it.as_key_event().is_some_and(|key| matches!(key.code, KeyCode::Char(':' | '/')));
        let may_be_text = self.typed_ahead.iter().any(opens_prompt);
        let is_waiting = self.search.is_some() || !self.typed_ahead.is_empty();
        let is_slow = is_waiting && (self.telling.as_ref().and_then(Task::progress).or(self.progress())).is_some();
        match input {
            Input::Resize(columns, rows) => self.options.size = (columns, rows),
            Input::Key(key) if key.kind == KeyEventKind::Release => {}
            Input::Key(key) if is_waiting && (key.code == KeyCode::Esc || is_interrupt(key)) => {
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
        self.wait(limit, Scene::is_busy)
    }

    /// As [`App::settle`], but the memory pane may still be looking for bytes that were last written far back.
    pub fn fill_panes(&mut self) {
        while !self.wait(LONGEST_NAP, Scene::has_empty_pane) {}
    }

    fn wait(&mut self, limit: Duration, is_busy: fn(&Scene<'a>) -> bool) -> bool {
        let start = Instant::now();
        loop {
            self.update();
            match limit.checked_sub(start.elapsed()) {
                _ if self.telling.is_none() && self.search.is_none() && !is_busy(&self.scene) => return true,
                Some(left) => thread::park_timeout(left.min(LONGEST_NAP)),
                None => return false,
            }
        }
    }

    /// Draws what is known now.
    pub fn draw(&mut self, frame: &mut Frame) {
        self.options.size = (frame.area().width, frame.area().height);
        self.update();
        let search = self.progress();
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

    /// Whether the stories are still being worked out, which cannot be stopped.
    pub(crate) fn is_telling(&self) -> bool {
        self.telling.as_ref().is_some_and(|task| task.progress().is_some())
    }

    fn progress(&self) -> Option<f32> {
        self.search.as_ref()?.progress()
    }

    fn update(&mut self) {
        if self.telling.take_if(|task| task.poll().is_some()).is_some() {
            self.open();
        }
        if let Some(answer) = self.search.as_ref().and_then(Task::poll) {
            self.search = None;
            match answer {
                Ok(Outcome::Arrived(motion, moment, arrival, message)) => {
                    self.arrive(motion, moment, arrival);
                    self.state.message = message;
                }
                Ok(Outcome::Listed(topic, list)) => {
                    let row = list.first_choice;
                    self.state.overlay = Some((Overlay::List(Some(topic), list), row));
                }
                Ok(Outcome::Failed(why)) => self.state.message = Some(why),
                Err(_) => {}
            }
        }
        while let Some(input) = self.next_input() {
            match input {
                Input::Key(key) => self.key(key),
                Input::Mouse(mouse) => self.mouse(mouse),
                _ => {}
            }
        }
        self.lay_out();
    }

    fn next_input(&mut self) -> Option<Input> {
        let is_independent =
            |key| is_interrupt(key) || keys::command(key, &self.state, 1).is_none_or(control::is_independent);
        let is_due = self.state.is_told || self.typed_ahead.front()?.as_key_event().is_some_and(is_independent);
        if is_due && self.search.is_none() { self.typed_ahead.pop_front() } else { None }
    }

    fn lay_out(&mut self) {
        self.layout = Layout::of(Rect::new(0, 0, self.options.size.0, self.options.size.1), &self.state);
        self.state.keep_cursor_in(self.layout.memory_rows());
        self.scene.update(self.scope, &self.state, &self.layout);
    }

    fn arrive(&mut self, motion: Motion, moment: Moment<'a>, arrival: Arrival) {
        let state = &mut self.state;
        let moves_cursor = state.cursor.zip(arrival.cursor).is_some_and(|(from, to)| from != to);
        if !matches!(motion, Motion::Step(..)) && (moment.event.id != state.at() || moves_cursor) {
            state.remember(state.place());
        }
        state.arrive(moment, arrival.cursor, arrival.step);
        let frame_with = |is_it: &dyn Fn(&StackFrame) -> bool| state.now.frames().iter().position(is_it);
        let sought = match motion {
            Motion::Line(source, line) => {
                frame_with(&|it| it.line == Some(line) && it.source.is_some_and(|it| it.id == source))
            }
            Motion::Function(function) | Motion::OtherVisit(function, _) => {
                let name = state.recording.function_name(function);
                frame_with(&|it| it.function.is_some_and(|it| bare_name(it) == name))
            }
            _ => None,
        };
        state.select_frame(sought.unwrap_or(state.frame));
    }

    fn key(&mut self, key: KeyEvent) {
        self.state.message = None;
        let Some((kind, mut text)) = self.state.prompt.take() else {
            let page = self.layout.area(self.state.focus).map_or(1, |area| area.height.saturating_sub(3).max(1));
            self.state.wants_quit |= is_interrupt(key);
            return self.run(keys::command(key, &self.state, page.into()));
        };
        match key.code {
            KeyCode::Backspace if text.is_empty() => return,
            KeyCode::Enter => {
                let command =
                    prompt::submit(kind, &text, &mut self.state).map_err(|why| self.state.message = Some(why));
                return self.run(command.ok().flatten());
            }
            KeyCode::Esc => return,
            _ if is_interrupt(key) => return,
            KeyCode::Backspace => _ = text.pop(),
            KeyCode::Char('u') if key.modifiers == KeyModifiers::CONTROL => text.clear(),
            KeyCode::Char(character) if !key.modifiers.contains(KeyModifiers::CONTROL) => text.push(character),
            _ => {}
        }
        self.state.prompt = Some((kind, text));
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
        let Some(errand) = command.and_then(|command| control::apply(command, &mut self.state, &self.scene)) else {
            return;
        };
        if let Errand::Go(Motion::Function(function)) = errand {
            (self.state.function, self.state.output_text) = (Some(function), None);
        }
        self.search = Some(Task::start(self.scope, errand::work(errand, &self.state)));
    }
}

fn is_interrupt(key: KeyEvent) -> bool {
    key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL
}

#[cfg(test)]
#[path = "../tests/story/mod.rs"]
#[allow(dead_code)]
mod story;

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn the_screen_works_while_the_story_is_told_and_a_jump_waits_for_it() {
        let session = |app: &mut App| {
            let (finish, finished) = mpsc::channel::<()>();
            app.telling = Some(Task::start(app.scope, move |_| finished.recv().or(Ok(()))));
            [KeyCode::Char('2'), KeyCode::Char('w')].into_iter().for_each(|key| app.press(key));
            assert!(!app.settle_within(Duration::from_millis(20)));
            let screen = app.screen();
            assert!(
                ["app aborted", "Looking for the cause", "frame 2 of 2"].iter().all(|it| screen.contains(it)),
                "{screen}"
            );
            assert_eq!(app.event(), story::CRASH);
            drop(finish);
            app.settle();
            assert_eq!(app.event(), story::FIRST_BAD.next());
        };
        App::with(&story::recording(), Options::default(), session).unwrap();
    }
}
