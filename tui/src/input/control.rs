//! Applies commands to the state.

use hunt_replayer::{Address, Direction, Motion, Span, StepId};
use hunt_report::words::counted;

use super::keys::HELP;
use crate::format::registers::POINTERS;
use crate::model::command::{Command, Pane};
use crate::model::errand::Errand;
use crate::model::scene::Scene;
use crate::model::state::{Overlay, ROW, State};

/// Columns that the source moves sideways for one key.
const SOURCE_STRIDE: isize = 8;

/// Whether the command means the same before the stories are worked out, and so need not wait for them.
pub fn is_independent(command: Command) -> bool {
    use Command::*;
    matches!(
        command,
        Focus(_) | Zoom | Help | SelectFrame(_) | SelectLine(_) | Disassembly | NextFormat | Escape | Quit
    ) || matches!(command, Scroll(Pane::Source | Pane::Stack, _))
}

/// Does what needs no search, and gives the errand that does.
pub fn apply(command: Command, state: &mut State, scene: &Scene) -> Option<Errand> {
    // Whatever is not meant for the overlay closes it.
    match (state.overlay.take(), command) {
        (Some((overlay, row)), Command::Scroll(_, rows)) => {
            let row = match &overlay {
                Overlay::Help => row.saturating_add_signed(rows as isize).min(HELP.len() - 1),
                Overlay::List(_, list) => list.moved(row, rows),
            };
            state.overlay = Some((overlay, row));
            None
        }
        (Some((Overlay::List(_, list), row)), Command::Enter)
        | (Some((Overlay::List(_, list), _)), Command::SelectRow(row)) => list.rows.get(row)?.goal.map(Errand::Go),
        (Some(_), Command::Enter | Command::Escape | Command::Quit) | (Some((Overlay::Help, _)), Command::Help) => None,
        (Some((Overlay::List(shown, _), _)), Command::List(topic)) if shown == Some(topic) => None,
        (_, Command::List(topic)) => Some(Errand::List(topic)),
        _ => apply_to_panes(command, state, scene).map(Errand::Go),
    }
}

fn apply_to_panes(command: Command, state: &mut State, scene: &Scene) -> Option<Motion> {
    match command {
        Command::Go(motion) => return Some(motion),
        Command::Scroll(pane, rows) => return scroll(pane, rows, state, scene),
        Command::Enter => return enter(state, scene),
        Command::Crash(further) => {
            let story = (state.story.unwrap_or(0) + further) % state.recording.stories().len().max(1);
            return Some(Motion::Chain(StepId { story, step: 0 }));
        }
        Command::SearchAgain(direction) if state.output_text.is_some() => return Some(Motion::OtherOutput(direction)),
        Command::SearchAgain(direction) => match state.function {
            Some(function) => return Some(Motion::OtherVisit(function, direction)),
            None => state.message = Some("Press / first, and name a function.".to_owned()),
        },
        Command::SelectRow(_) | Command::List(_) => {}
        Command::Retrace(direction) => retrace(direction, state),
        Command::Sideways(by) if state.focus == Pane::Source => {
            state.column_shift = state.column_shift.saturating_add_signed(by as isize * SOURCE_STRIDE);
        }
        Command::Sideways(by) => shift_cursor(by * state.format.size() as i64, state),
        Command::PointAt(address) => {
            state.remember(state.place());
            state.point_at(address);
        }
        Command::SelectFrame(frame) => state.keep_frame(frame),
        Command::SelectLine(line) => state.line_shift = i64::from(line) - i64::from(state.selected_frame()?.line?),
        Command::Focus(pane) => {
            state.focus = pane;
            state.tab = if pane == Pane::Memory { state.tab } else { pane };
        }
        Command::Zoom => state.is_zoomed ^= true,
        Command::Help => state.overlay = Some((Overlay::Help, 0)),
        Command::Prompt(prompt) => state.prompt = Some((prompt, String::new())),
        Command::Escape if state.mark.is_some() => state.mark = None,
        Command::Escape if state.is_zoomed => state.is_zoomed = false,
        Command::Escape if state.watch.is_some() => state.watch = None,
        Command::Escape if state.kept_frame.is_some() => state.keep_frame(state.now.lead()),
        Command::Escape => {}
        Command::Disassembly => {
            state.shows_disassembly ^= true;
            (state.tab, state.line_shift) = (Pane::Source, 0);
        }
        Command::NextFormat => state.format = state.format.next(),
        Command::Pin => state.is_pinned ^= true,
        Command::Unfold => state.filter.fold_allocator ^= true,
        Command::Mark if state.mark.is_some() => watch(state.marked()?.aligned(state.format.size()), state),
        Command::Mark => (state.mark, state.focus) = (state.cursor, Pane::Memory),
        Command::Watch(span) => {
            state.point_at(span.start);
            watch(span, state);
        }
        Command::OnlyThread(thread) => (state.filter.thread, state.filter.process) = (thread, None),
        Command::OnlyProcess(process) => (state.filter.thread, state.filter.process) = (None, process),
        Command::Quit => state.wants_quit = true,
    }
    None
}

fn watch(span: Span, state: &mut State) {
    (state.watch, state.mark) = (Some((state.now.space, span)), None);
    state.message =
        Some(format!("Watching {}: r goes back to a write, R forward, Esc ends it.", counted(span.len(), "byte")));
}

fn shift_cursor(bytes: i64, state: &mut State) {
    if let Some(cursor) = state.cursor {
        state.point_at(Address(cursor.0.saturating_add_signed(bytes)));
    }
}

fn retrace(direction: Direction, state: &mut State) {
    let is_back = direction == Direction::Backward;
    let Some(place) = (if is_back { state.earlier.pop() } else { state.later.pop() }) else {
        state.message = Some(format!("There is no jump to {}.", if is_back { "undo" } else { "redo" }));
        return;
    };
    let left = state.place();
    state.return_to(place);
    if is_back { state.later.push(left) } else { state.earlier.push(left) }
}

fn scroll(pane: Pane, rows: i64, state: &mut State, scene: &Scene) -> Option<Motion> {
    match pane {
        Pane::Events => {
            let direction = if rows < 0 { Direction::Backward } else { Direction::Forward };
            return Some(Motion::Step(direction, rows.unsigned_abs() as usize));
        }
        Pane::Stack => state.keep_frame(state.frame.saturating_add_signed(rows as isize)),
        Pane::Memory => shift_cursor(rows * ROW as i64, state),
        Pane::Heap => {
            let blocks = scene.mapped_blocks(state);
            let index = scene.selected_block(state, &blocks).saturating_add_signed(rows as isize);
            state.point_at(blocks.get(index).or(blocks.last())?.block.span.start);
        }
        Pane::Source => {
            let frame = state.selected_frame()?;
            let listing = frame.source.and_then(|source| scene.listing.answer_to(source.id));
            let lines = listing.map_or(0, |listing| listing.len() as i64);
            let (least, most) =
                match frame.line.map(i64::from).filter(|line| *line <= lines && !state.shows_disassembly) {
                    Some(line) => (1 - line, lines - line),
                    None => crate::format::disassemble::reach(frame),
                };
            state.line_shift = (state.line_shift + rows).min(most).max(least);
        }
    }
    None
}

fn enter(state: &mut State, scene: &Scene) -> Option<Motion> {
    match state.focus {
        Pane::Source if !state.shows_disassembly => {
            Some(Motion::Line(state.selected_frame()?.source?.id, state.selected_line()?))
        }
        Pane::Source => None,
        Pane::Stack | Pane::Events => apply_to_panes(Command::Focus(Pane::Source), state, scene),
        Pane::Heap => {
            let blocks = scene.mapped_blocks(state);
            blocks.get(scene.selected_block(state, &blocks)).map(|it| Motion::Allocation(it.block.id))
        }
        Pane::Memory => {
            let view = &scene.memory.latest().filter(|memory| memory.view.at == state.at())?.view;
            let Some(target) = view.number(state.cursor?.align_down(ROW), ROW).filter(|it| POINTERS.contains(it))
            else {
                state.message = Some("This word holds no pointer to follow.".to_owned());
                return None;
            };
            apply_to_panes(Command::PointAt(Address(target)), state, scene)
        }
    }
}
