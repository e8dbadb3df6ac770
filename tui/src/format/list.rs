//! A list that lies over the panes, and from which one can go places.

use hunt_replayer::{EventId, Motion, Recording, Stack};
use hunt_report::words;

pub struct List {
    pub title: String,
    pub rows: Vec<Row>,
    /// The row to start on.
    pub first_choice: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Look {
    #[default]
    Plain,
    Heading,
    Aside,
}

/// All of its text is escaped.
#[derive(Default)]
pub struct Row {
    /// The step's number, which is also a key that goes there.
    pub number: Option<usize>,
    pub event: Option<EventId>,
    /// A value, or a name. These line up in a column.
    pub label: String,
    pub text: String,
    pub look: Look,
    pub goal: Option<Motion>,
}

impl Row {
    pub fn heading(text: impl Into<String>) -> Row {
        Row { text: text.into(), look: Look::Heading, ..Row::default() }
    }

    pub fn note(text: impl Into<String>) -> Row {
        Row { text: text.into(), ..Row::default() }
    }

    pub fn at(event: EventId, cursor: Option<hunt_replayer::Address>, text: String) -> Row {
        Row { event: Some(event), text, goal: Some(Motion::Event(event, cursor)), ..Row::default() }
    }

    /// Adds where it happened.
    pub fn placed(self, recording: &Recording, stack: Stack) -> Row {
        match stack.lead().map(|frame| words::place_and_function(recording, frame)) {
            Some(place) => Row { text: format!("{}, at {place}", self.text), ..self },
            None => self,
        }
    }
}

impl List {
    /// It starts on the last row that is not after `now`, else on the first that leads anywhere.
    pub fn around(title: impl Into<String>, rows: Vec<Row>, now: EventId) -> List {
        let passed =
            rows.iter().enumerate().filter_map(|(index, row)| Some((row.event.filter(|it| *it <= now)?, index)));
        let first_choice = passed.max().map(|it| it.1).or(rows.iter().position(|row| row.goal.is_some()));
        List { title: title.into(), first_choice: first_choice.unwrap_or(0), rows }
    }

    /// The row that is `by` rows on. Those that are only text are passed over, but can be scrolled to at either end.
    pub fn moved(&self, from: usize, by: i64) -> usize {
        let to = from.saturating_add_signed(by as isize).min(self.rows.len().saturating_sub(1));
        let is_choice = |index: &usize| self.rows[*index].goal.is_some() || !self.rows[*index].label.is_empty();
        let found = if by < 0 {
            (0..self.rows.len().min(to + 1)).rfind(is_choice)
        } else {
            (to..self.rows.len()).find(is_choice)
        };
        found.unwrap_or(to)
    }
}
