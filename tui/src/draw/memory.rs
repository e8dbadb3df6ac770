//! Memory, a word to a row: its address, its offset, whose it is, its value, and a note.

use hunt_replayer::{Action, Address, Direction, Field, MemberValue, Placement, Role, Span, StepKind, View};
use hunt_report::printable;
use hunt_report::words::{self, counted};
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span as Piece};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Captions, after, row, styled};
use super::theme::{BAD, FAINT, FIELD, FREED, LIVE, NOTICE, PLAIN, SELECTED, SLACK, STRONG, WATCHED, WRITTEN};
use crate::format::value::{self, Format};
use crate::format::width::fitted_place;
use crate::model::command::Command;
use crate::model::scene::{Memory, Scene};
use crate::model::state::{ROW, State};

/// A narrower pane has only the low digits of addresses.
const WIDTH_FOR_ADDRESSES: u16 = 86;

struct Rows<'r, 'a> {
    state: &'r State<'a>,
    memory: &'r Memory<'a>,
    view: &'r View,
    /// The bytes on show that bad writes have reached by now.
    damaged: Vec<Span>,
    /// And those that bad reads have.
    misread: Vec<Span>,
}

pub fn draw(canvas: &mut Canvas, area: Rect, state: &State, scene: &Scene) -> Captions {
    let Some((cursor, memory)) = state.cursor.zip(scene.memory.latest()) else {
        canvas.notice(
            area,
            if state.cursor.is_some() || !state.is_told {
                "Reading…"
            } else {
                "No address yet: step, or type :0xADDRESS."
            },
        );
        return Captions::default();
    };
    let [damaged, misread] = [false, true].map(|by_reads| reached(state, memory, by_reads));
    let rows = Rows { state, memory, view: &memory.view, damaged, misread };
    let is_current = memory.view.at == state.at();
    if is_current {
        canvas.line(
            after(row(area, 0), 1),
            rows.change(usize::from(area.width).saturating_sub(1))
                .or_else(|| rows.seen())
                .unwrap_or_else(|| rows.reading(cursor)),
        );
    }
    for (index, row) in (0..memory.view.span.len() / ROW).zip(area.rows().skip(1)) {
        rows.draw(canvas, row, memory.view.span.start + index * ROW);
    }
    if !is_current {
        canvas.buffer.set_style(area, FAINT);
    }
    let bottom = scene
        .role_at_cursor(state)
        .map(|role| rows.whose(cursor, role, usize::from(area.width).saturating_sub(2)))
        .unwrap_or_default();
    Captions { top: format!("{cursor} · {}", state.format.name()), bottom }
}

/// A finding has only the hull of its accesses, and a time for the first and the last.
fn reached(state: &State, memory: &Memory, by_reads: bool) -> Vec<Span> {
    let (recording, view) = (state.recording, &memory.view);
    let is_reused = |span: Span, since| view.blocks.iter().any(|it| it.allocated_at > since && it.span.covers(span));
    let parts = recording.tables().parts.values().filter(|part| {
        let is_here = part.illegal.overlaps(view.span) && recording.space_of(part.thread) == Some(memory.space);
        let is_wanted = !part.kind.is_free() && part.kind.is_read() == by_reads;
        is_here && part.first <= view.at && is_wanted && !part.faulted && !is_reused(part.illegal, part.last)
    });
    let now = state.now.accessed().filter(|_| state.now.finding.is_some() && state.now.written().is_none() == by_reads);
    let spans = parts.map(|part| {
        let is_dense = part.count.saturating_mul(part.access.len()) >= part.illegal.len();
        let first = part.access.intersect(part.illegal);
        match now.filter(|span| span.overlaps(part.illegal)) {
            _ if is_dense && part.last <= view.at => part.illegal,
            Some(span) if is_dense => first.hull(span).intersect(part.illegal),
            Some(span) => span.intersect(part.illegal),
            None => first,
        }
    });
    spans.collect()
}

fn style_of(role: Role) -> Style {
    match role {
        Role::Live(_) => PLAIN,
        Role::Slack(_) => SLACK,
        Role::Freed(_) => FREED,
        Role::Field(..) => FIELD,
        _ => FAINT,
    }
}

impl Rows<'_, '_> {
    fn bytes(&self, start: Address, len: u64) -> Vec<Option<u8>> {
        (0..len).map(|offset| self.view.byte(start + offset)).collect()
    }

    /// Tells bytes that are still being looked for from those that the trace cannot know.
    fn marked(&self, shown: String) -> String {
        if self.memory.is_partial { shown.replace("??", "..") } else { shown }
    }

    /// What `span` held before this event's write.
    fn old(&self, span: Span) -> Option<&[Option<u8>]> {
        let (part, bytes) = self.memory.before.as_ref()?;
        bytes
            .get(usize::try_from(span.start.offset_from(part.start.align_down(ROW))).ok()?..)?
            .get(..span.len() as usize)
    }

    /// The event's write, as old → new.
    fn change(&self, room: usize) -> Option<Line<'static>> {
        let Action::Write { span, bytes, .. } = &self.state.now.event.action else { return None };
        let part = self.memory.before.as_ref()?.0;
        let part = Span::at(part.start, ROW).intersect(part);
        let offset = usize::try_from(part.start.offset_from(span.start)).ok()?;
        let new: Vec<_> = bytes.get(offset..)?.iter().take(part.len() as usize).copied().map(Some).collect();
        let (format, style) = (self.state.format, if self.state.now.finding.is_some() { BAD } else { STRONG });
        let mut line = Line::from(vec![
            styled("wrote ", FAINT),
            styled(self.marked(format.show_all(self.old(part)?)), PLAIN),
            styled(" → ", STRONG),
            styled(format.show_all(&new), style),
        ]);
        if part != *span {
            line.push_span(styled(format!("  {} of {}", part.len(), counted(span.len(), "byte")), FAINT));
        }
        let meaning = self.change_of_field(part.start.align_down(ROW)).map(|it| styled(format!("   {it}"), FIELD));
        let used = line.width();
        line.extend(meaning.filter(|it| used + it.width() <= room));
        Some(line)
    }

    /// What the event's bad read saw.
    fn seen(&self) -> Option<Line<'static>> {
        let (bytes, whole) = (self.memory.seen.as_ref()?, self.state.now.accessed()?.len());
        let mut line = Line::from(vec![styled("read  ", FAINT), styled(self.state.format.show_all(bytes), NOTICE)]);
        if whole != bytes.len() as u64 {
            line.push_span(styled(format!("  {} of {}", bytes.len(), counted(whole, "byte")), FAINT));
        } else if let Some(word) = value::number(bytes).filter(|_| whole == ROW) {
            line.push_span(styled(format!("  {word:#x}"), PLAIN));
        }
        Some(line)
    }

    /// The word under the cursor as one number, which is how a pointer or a size is recognised.
    fn reading(&self, cursor: Address) -> Line<'static> {
        let word = self.view.number(cursor.align_down(ROW), ROW);
        let value = word.map_or("unknown to the trace".to_owned(), |word| format!("{word:#x}"));
        let mut line = Line::from(vec![styled("word  ", FAINT), styled(value, PLAIN)]);
        let (state, recording) = (self.state, self.state.recording);
        let here = state.step.and_then(|id| recording.step(id)).map(|it| it.1);
        let next =
            state.step.and_then(|id| recording.step(recording.next_step(id, Direction::Backward)?)).map(|it| it.1);
        let is_damaged = self.damaged.iter().any(|span| span.contains(cursor));
        if next.is_some_and(|step| !recording.is_write(step) || step.address != Some(cursor)) {
            let is_origin =
                here.is_some_and(|it| matches!(it.kind, StepKind::Crashed { .. }) && it.address == Some(cursor));
            line.extend(is_damaged.then(|| styled("  damaged", BAD)));
            line.extend(is_origin.then(|| styled("  the crash came from this word", NOTICE)));
        } else if is_damaged {
            line.extend([styled("  damaged", BAD), styled(": w finds the write", PLAIN)]);
        } else if self.misread.iter().any(|span| span.contains(cursor)) {
            line.extend([styled("  misread", NOTICE), styled(": n finds the read, w the write", PLAIN)]);
        } else if next.is_some() {
            line.push_span(styled("  w finds the write", PLAIN));
        } else if self.state.is_opening {
            let has_bad_free = self.state.findings().iter().any(|it| it.kind.is_free() && it.access.start == cursor);
            let hint =
                if has_bad_free { "  a goes to the block's allocation, A to its free" } else { "  w finds the write" };
            line.push_span(styled(hint, PLAIN));
        }
        line
    }

    fn origin(&self, block: &Placement) -> Option<String> {
        let frame = self.memory.origins.iter().find(|it| it.block.id == block.id)?.frame?;
        Some(words::short_place(self.state.recording, &frame))
    }

    fn whose(&self, cursor: Address, role: Role, room: usize) -> Line<'static> {
        let what = match role {
            Role::Slack(_) => "slack after ".to_owned(),
            Role::Field(field, _, block) => {
                format!("{}{}", field.name(), if block.is_some() { " of " } else { " of the next chunk" })
            }
            Role::Live(block) | Role::Freed(block) => {
                let offset = cursor.offset_from(block.span.start);
                words::member_at(self.state.recording, &block, offset, 1).unwrap_or(format!("offset {offset}")) + " of "
            }
            _ => "in no block".to_owned(),
        };
        let mut line = Line::from(styled(what, style_of(role)));
        if let Some(block) = role.block() {
            let routine = words::routine(self.state.recording, Some(block.routine));

            line.extend((!block.is_live_at(self.view.at)).then(|| styled("freed ", FREED)));
            line.push_span(styled(format!("block {}", block.id), STRONG));
            line.push_span(format!(": {}, {routine}", counted(block.span.len(), "byte")));
            let room = room.saturating_sub(line.width() + " at ".len());
            line.extend(self.origin(&block).map(|place| styled(format!(" at {}", fitted_place(&place, room)), PLAIN)));
        }
        line
    }

    fn draw(&self, canvas: &mut Canvas, area: Rect, word: Address) {
        let (state, role) = (self.state, self.view.role(word));
        let has_cursor = state.cursor.is_some_and(|cursor| cursor.align_down(ROW) == word);
        let address = match area.width >= WIDTH_FOR_ADDRESSES {
            true => format!(" {:12x}", word.0),
            false => format!(" …{:04x}", word.0 & 0xffff),
        };
        let offset = role.block().map(|block| format!("{:+}", word.offset_from(block.span.start))).unwrap_or_default();
        let digits = self.view.blocks.iter().map(|it| it.span.len().to_string().len()).max().unwrap_or(0).max(3) + 2;
        let label = styled(format!("{address}{offset:>digits$} "), if has_cursor { STRONG } else { FAINT });
        let taken = canvas.line(area, vec![label, self.edge(word, role)]);
        let mut rest = after(area, taken.width.into());
        canvas.on_click(area, Command::PointAt(word));

        let size = state.format.size();
        for start in (0..ROW).step_by(size as usize).map(|offset| word + offset) {
            let (span, bytes) = (Span::at(start, size), self.bytes(start, size));
            // A block can end inside a word, and that must show without colour.
            let ends_here = matches!(role, Role::Live(block) if block.extent().end == start);
            let gap = if ends_here { styled("]", LIVE) } else { " ".into() };
            let text = self.marked(state.format.show(&bytes));
            let padding = " ".repeat((3 * size as usize - 1).saturating_sub(text.len()));
            let taken = canvas.line(rest, vec![gap, padding.into(), styled(text, self.style(span, &bytes))]);
            canvas.on_click(taken, Command::PointAt(start));
            rest = after(rest, taken.width.into());
        }
        let mut line = vec!["  ".into()];
        if state.format == Format::Hex {
            let shown =
                |byte: &Option<u8>| byte.map_or(' ', |byte| if (32..127).contains(&byte) { byte.into() } else { '·' });
            line.push(styled(self.bytes(word, ROW).iter().map(shown).chain([' ', ' ']).collect::<String>(), FAINT));
        }
        let has_word = |spans: &[Span]| spans.iter().any(|span| span.overlaps(Span::at(word, ROW)));
        line.push(match (has_word(&self.damaged), has_word(&self.misread)) {
            (false, true) => styled("△ ", NOTICE),
            (is_damaged, _) => styled(if is_damaged { "▲ " } else { "  " }, BAD),
        });
        let room = usize::from(rest.width).saturating_sub(line.iter().map(Piece::width).sum());
        let members = self.members(word, role);
        line.extend(members.is_empty().then(|| self.note(word, role, room)).flatten());
        line.extend(members);
        canvas.line(rest, line);
    }

    /// The members that start in a word, or go on into the first row. The one just written is marked.
    fn members(&self, word: Address, role: Role) -> Vec<Piece<'static>> {
        let is_here = |it: &&MemberValue| it.span.start.max(self.view.span.start).align_down(ROW) == word;
        let written = self.state.now.written().filter(|_| self.view.at == self.state.at());
        let mut line = Vec::new();
        for member in self.memory.members.iter().filter(is_here).filter(|_| !matches!(role, Role::Field(..))) {
            let is_written = written.is_some_and(|span| span.overlaps(member.span));
            let index = member.part.element.map(|index| format!("[{index}].")).unwrap_or_default();
            let text = format!("{index}{} = {}", printable(member.part.selectors()), words::value(&member.value));
            line.extend((!line.is_empty()).then(|| styled(", ", FAINT)));
            line.push(if is_written { styled(format!("● {text}"), STRONG) } else { styled(text, style_of(role)) });
        }
        line
    }

    fn edge(&self, word: Address, role: Role) -> Piece<'static> {
        match role {
            Role::Live(block) => match (block.span.start >= word, block.extent().end <= word + ROW) {
                (true, true) => styled("[", LIVE),
                (true, false) => styled("┏", LIVE),
                (false, true) => styled("┗", LIVE),
                (false, false) => styled("┃", LIVE),
            },
            Role::Slack(_) => styled("░", SLACK),
            Role::Freed(_) => styled("┆", FREED),
            Role::Field(..) => styled("◆", FIELD),
            _ => " ".into(),
        }
    }

    fn style(&self, span: Span, bytes: &[Option<u8>]) -> Style {
        let state = self.state;
        let mut style = match span {
            _ if state.marked().is_some_and(|marked| marked.overlaps(span)) => WATCHED,
            _ if self.damaged.iter().any(|damaged| damaged.overlaps(span)) => BAD,
            _ if self.misread.iter().any(|misread| misread.overlaps(span)) => NOTICE,
            _ if bytes.contains(&None) => FAINT,
            _ => style_of(self.view.role(span.start)),
        };
        if self.view.at == state.at() && state.now.accessed().is_some_and(|accessed| accessed.overlaps(span)) {
            style = style.patch(WRITTEN);
        }
        if state.cursor.is_some_and(|cursor| span.contains(cursor)) { style.patch(SELECTED) } else { style }
    }

    /// `room` is in columns.
    fn note(&self, word: Address, role: Role, room: usize) -> Option<Piece<'static>> {
        let longest_that_fits = |long: String, short: String| if long.width() <= room { long } else { short };
        let text = match role {
            // The allocator writes its links after the event of the free.
            Role::Field(Field::Link | Field::BackLink, _, Some(block)) if block.freed_at() == Some(self.view.at) => {
                format!("freed block {}", block.id)
            }
            Role::Field(field, ..) => {
                let now = self.view.number(word, ROW).map_or(field.name().to_owned(), |it| field.describe(word, it));
                let now = longest_that_fits(now.clone(), without_flags(&now).to_owned());
                self.change_of_field(word).map_or(now.clone(), |change| longest_that_fits(change, now))
            }
            Role::Live(block) if block.span.start >= word => {
                let name = format!("block {}, {}", block.id, counted(block.span.len(), "byte"));
                let place = self.origin(&block).map(|place| format!(", {place}")).unwrap_or_default();
                return Some(styled(longest_that_fits(name.clone() + &place, name), LIVE));
            }
            Role::Live(block) if block.extent().end <= word + ROW => {
                let end = format!("end of block {}", block.id);
                let slack = if block.extent().end < word + ROW { ", then slack" } else { "" };
                return Some(styled(longest_that_fits(end.clone() + slack, end), LIVE));
            }
            Role::Slack(_) => "slack".to_owned(),
            Role::Freed(block) => format!("freed block {}", block.id),
            _ => return None,
        };
        Some(styled(text, style_of(role)))
    }

    /// What this event's write did to the meaning of one of the allocator's words.
    fn change_of_field(&self, word: Address) -> Option<String> {
        let Role::Field(field, ..) = self.view.role(word) else { return None };
        let values = [value::number(self.old(Span::at(word, ROW))?)?, self.view.number(word, ROW)?];
        let [old, new] = values.map(|value| field.describe(word, value));
        match (without_flags(&old), without_flags(&new)) {
            _ if old == new => None,
            (old, new) if old != new => Some(format!("{old} → {new}")),
            _ => Some(format!("{old} → {new}")),
        }
    }
}

fn without_flags(meaning: &str) -> &str {
    meaning.split(',').next().unwrap_or(meaning)
}
