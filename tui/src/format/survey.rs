//! The lists of a word's writes, of the pointers to a block, and of functions to choose from.

use hunt_replayer::{
    Action, Address, Event, EventId, Function, Motion, Origin, Placement, Recording, Referrers, StackId, WordHistory,
};
use hunt_report::printable;
use hunt_report::words::{self, counted, grouped};

use super::list::{List, Look, Row};
use super::names;
use super::value::{self, Format};
use hunt_report::words::Detail;

const MOST_CALLERS: usize = 3;
const MOST_POINTERS: usize = 1000;
/// A number further from zero is more likely an address or some bits than a count.
const LARGEST_COUNT: u64 = 1 << 24;

fn word(address: Address, block: Option<Placement>) -> String {
    block.map_or(address.to_string(), |it| format!("offset {} of block {}", address.offset_from(it.span.start), it.id))
}

/// `app.c:9 in retain ‹ attach:21 ‹ main:40`
fn with_callers(recording: &Recording, stack: StackId) -> String {
    let stack = recording.stack(stack);
    let Some(lead) = stack.lead() else { return String::new() };
    let mut text = format!("{} in {}", words::short_place(recording, lead), names::brief(lead));
    let callers = names::callers(recording, &stack.frames, stack.user.unwrap_or(0)).take(MOST_CALLERS);
    text.extend(callers.map(|caller| format!(" ‹ {caller}")));
    text
}

/// The bytes as a signed number, if they are known and look like a count.
fn count(bytes: &[Option<u8>]) -> Option<i64> {
    let unused = u64::BITS.checked_sub(8 * bytes.len() as u32).filter(|bits| *bits < u64::BITS)?;
    Some((value::number(bytes)? << unused) as i64 >> unused).filter(|it| it.unsigned_abs() < LARGEST_COUNT)
}

fn shown(bytes: &[Option<u8>], format: Format) -> String {
    let number = || value::number(bytes).map(|number| format!("{number:#x}"));
    let whole = (format == Format::Hex).then(|| count(bytes).map(|it| it.to_string()).or_else(number));
    whole.flatten().unwrap_or_else(|| format.show_all(bytes))
}

pub fn history(recording: &Recording, history: &WordHistory, format: Format, now: EventId) -> List {
    let WordHistory { span, block, events, has_earlier, has_later } = history;
    let mut rows =
        Vec::from_iter(has_earlier.then(|| Row::note("There are earlier writes: go to the first, and press H.")));
    let mut before = None;
    for (event, bytes) in events {
        let (label, after) = (bytes.as_ref().map(|it| shown(it, format)), bytes.as_deref().and_then(count));
        let is_whole_number = matches!(format, Format::Hex | Format::Int32 | Format::Int64);
        let change = after.zip(std::mem::replace(&mut before, after)).filter(|_| is_whole_number);
        let change = change.map(|(after, before)| format!(" ({:+})", after - before)).unwrap_or_default();
        rows.push(Row { label: label.unwrap_or_default() + &change, ..of_event(recording, event, span.start) });
    }
    if events.iter().all(|it| it.1.is_none()) {
        rows.push(Row::note("The trace has no write of these bytes."));
    }
    rows.extend(has_later.then(|| Row::note("There are later writes: go to the last, and press H.")));
    List::around(format!("writes of {} at {}", counted(span.len(), "byte"), word(span.start, *block)), rows, now)
}

fn of_event(recording: &Recording, event: &Event, cursor: Address) -> Row {
    let finding = recording.finding_of(event).and_then(|index| recording.findings().get(index));
    let (what, look) = match (finding, &event.action) {
        (Some(finding), _) => (Some(format!("▲ {}", finding.kind.name())), Look::Plain),
        (None, Action::Write { origin: Origin::Program, .. }) => (None, Look::Plain),
        (None, Action::Write { origin, .. }) => (Some(format!("the {}", origin.name())), Look::Aside),
        _ => (Some(words::event(recording, event, Detail::Brief)), Look::Aside),
    };
    let thread = (recording.tables().threads.len() > 1).then(|| format!("thread {}", event.thread));
    let parts = [what, thread, event.stack.map(|stack| with_callers(recording, stack))];
    Row { look, ..Row::at(event.id, Some(cursor), Vec::from_iter(parts.into_iter().flatten()).join(", ")) }
}

pub fn referrers(recording: &Recording, all: &[Referrers], now: EventId) -> List {
    let mut rows = Vec::new();
    for Referrers { block, pointers } in all {
        let state = if block.is_live_at(now) { "" } else { "freed " };
        let count = match pointers.len() {
            0 => "No recorded word points".to_owned(),
            1 => "1 word points".to_owned(),
            count => format!("{} words point", grouped(count as u64)),
        };
        rows.push(Row::heading(format!("{count} to {state}{}", words::block(recording, block))));
        for pointer in pointers.iter().take(MOST_POINTERS) {
            let holder = pointer.holder.map_or(pointer.address.to_string(), |holder| {
                let state = if holder.is_live_at(now) { "" } else { "freed " };
                let offset = pointer.address.offset_from(holder.span.start);
                let member = words::member_at(recording, &holder, offset, 8).unwrap_or(format!("offset {offset}"));
                format!("{member} of {state}{}", words::block(recording, &holder))
            });
            let inner = Some(Address(pointer.value).offset_from(block.span.start)).filter(|offset| *offset != 0);
            let inner = inner.map(|offset| format!(", to offset {offset}")).unwrap_or_default();
            let text = format!("{holder}{inner}, stored at {}", with_callers(recording, pointer.stack));
            rows.push(Row::at(pointer.event, Some(pointer.address), text));
        }
        let more = pointers.len().saturating_sub(MOST_POINTERS) as u64;
        rows.extend((more > 0).then(|| Row::note(format!("And {} more, which hunt query lists.", grouped(more)))));
    }
    if !recording.tables().run.all_writes {
        rows.push(Row {
            look: Look::Aside,
            ..Row::note("Pointers on stacks and in globals need hunt record --all-writes.")
        });
    }
    List::around(format!("pointers after event {}", grouped(now.0)), rows, EventId(0))
}

pub fn functions(recording: &Recording, functions: &[Function]) -> List {
    let row =
        |it: &Function| Row { goal: Some(Motion::Function(*it)), ..Row::note(printable(recording.function_name(*it))) };
    List::around(words::counted(functions.len() as u64, "function"), functions.iter().map(row).collect(), EventId(0))
}
