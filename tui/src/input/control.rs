//! Applies commands to the state.

use hunt_replayer::{Address, Direction, Motion, Span};
use hunt_report::words::counted;

use super::keys::HELP;
use crate::model::command::{Command, Overlay, Pane};
use crate::model::scene::Scene;
use crate::model::state::{ROW, State};

/// Columns that the source moves sideways for one key.
const SOURCE_STRIDE: isize = 8;
/// What a pointer can be on x86-64 Linux.
const POINTERS: std::ops::Range<u64> = 1 << 16..1 << 47;

/// Does what needs no search, and gives the motion that does.
pub fn apply(command: Command, state: &mut State, scene: &Scene) -> Option<Motion> {
    if let Some((overlay, row)) = state.overlay.take() {
        match command {
            Command::Scroll(_, rows) => {
                let count = if overlay == Overlay::Help { HELP.len() } else { state.steps.len() };
                state.overlay = Some((overlay, row.saturating_add_signed(rows as isize).min(count.saturating_sub(1))));
                return None;
            }
            Command::Enter if overlay == Overlay::Explanation => return apply(Command::SelectStep(row), state, scene),
            Command::Enter | Command::Escape | Command::Quit => return None,
            Command::Toggle(same) if same == overlay => return None,
            _ => {}
        }
    }
    match command {
        Command::Go(motion) => return Some(motion),
        Command::Scroll(pane, rows) => return scroll(pane, rows, state, scene),
        Command::Enter => return enter(state, scene),
        Command::SelectStep(index) => {
            return state.steps.get(index).map(|step| Motion::Event(step.event, step.address));
        }
        Command::Retrace(direction) => retrace(direction, state),
        Command::Sideways(by) if state.focus == Pane::Source => {
            state.column_shift = state.column_shift.saturating_add_signed(by as isize * SOURCE_STRIDE);
        }
        Command::Sideways(by) => shift_cursor(by * state.format.size() as i64, state),
        Command::PointAt(address) => {
            state.remember((state.now.clone(), state.cursor));
            state.point_at(address);
        }
        Command::SelectFrame(frame) => state.select_frame(frame),
        Command::SelectLine(line) => state.line_shift = i64::from(line) - i64::from(state.selected_frame()?.line?),
        Command::Focus(pane) => {
            state.focus = pane;
            state.tab = if pane == Pane::Memory { state.tab } else { pane };
        }
        Command::Zoom => state.is_zoomed ^= true,
        Command::Toggle(Overlay::Help) => state.overlay = Some((Overlay::Help, 0)),
        Command::Toggle(Overlay::Explanation) => {
            let passed = state.steps.partition_point(|step| step.event <= state.at());
            state.overlay = Some((Overlay::Explanation, passed.saturating_sub(1)));
        }
        Command::Prompt => state.prompt = Some(String::new()),
        Command::Escape if state.mark.is_some() => state.mark = None,
        Command::Escape if state.is_zoomed => state.is_zoomed = false,
        Command::Escape => state.watch = None,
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
    let left = state.arrive(place);
    if is_back { state.later.push(left) } else { state.earlier.push(left) }
}

fn scroll(pane: Pane, rows: i64, state: &mut State, scene: &Scene) -> Option<Motion> {
    match pane {
        Pane::Events => {
            let direction = if rows < 0 { Direction::Backward } else { Direction::Forward };
            return Some(Motion::Step(direction, rows.unsigned_abs() as usize));
        }
        Pane::Stack => state.select_frame(state.frame.saturating_add_signed(rows as isize)),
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
        Pane::Stack | Pane::Events => apply(Command::Focus(Pane::Source), state, scene),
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
            apply(Command::PointAt(Address(target)), state, scene)
        }
    }
}
