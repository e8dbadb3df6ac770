//! The registers at a crash, and what each points to.

use hunt_replayer::{Address, Crash, Motion, Progress, Recording, Registers, Role, Span, Stopped};
use hunt_report::words;

use super::list::{List, Row};

/// In the order in which debuggers list them, by their numbers in the processor.
const ORDER: [usize; 16] = [0, 3, 1, 2, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];
const FLAGS: [(u32, &str); 7] = [(0, "CF"), (2, "PF"), (4, "AF"), (6, "ZF"), (7, "SF"), (10, "DF"), (11, "OF")];
/// What a pointer can be on x86-64 Linux.
pub const POINTERS: std::ops::Range<u64> = 1 << 16..1 << 47;

pub fn list(recording: &Recording, crash: &Crash, progress: Progress) -> Result<List, Stopped> {
    let Registers { general, rip, flags, .. } = crash.registers;
    let row = |name: &str, value: u64, text: String| Row { label: format!("{name:5} {value:#18x}"), ..Row::note(text) };
    let innermost = recording.stack(crash.stack).frames.first().map(|it| words::place_and_function(recording, it));
    let mut rows = vec![row("rip", rip, innermost.unwrap_or_default())];
    let (space, stack) = (
        recording.space_of(crash.thread).unwrap_or_default(),
        Span::at(crash.stack_start, crash.stack_bytes.len() as u64),
    );
    for (name, value) in ORDER.map(|number| (Registers::NAMES[number], general[number])) {
        let address = Address(value);
        let role = match POINTERS.contains(&value) {
            true => recording.view(space, crash.event, Span::at(address, 1), progress)?.role(address),
            false => Role::Unused,
        };
        let meaning = match role.block() {
            Some(block) => {
                let state = if block.is_live_at(crash.event) { "" } else { "freed " };
                let offset = address.offset_from(block.span.start);
                Some(format!("offset {offset} of {state}{}", words::block(recording, &block)))
            }
            None if stack.contains(address) => Some("on the stack".to_owned()),
            None => plain_meaning(value),
        };
        let fault = (crash.address == Some(address) && value != 0).then(|| "the address that faulted".to_owned());
        let goal =
            (role.block().is_some() || stack.contains(address)).then_some(Motion::Event(crash.event, Some(address)));
        rows.push(Row { goal, ..row(name, value, Vec::from_iter(meaning.into_iter().chain(fault)).join(", ")) });
    }
    let set = FLAGS.iter().filter(|(bit, _)| flags >> bit & 1 == 1).map(|flag| flag.1);
    rows.push(row("flags", flags, Vec::from_iter(set).join(" ")));
    Ok(List { title: "registers at the crash".to_owned(), rows, first_choice: 0 })
}

/// A small number in decimal, or the text that a word of letters spells.
fn plain_meaning(value: u64) -> Option<String> {
    let bytes = value.to_le_bytes();
    match i32::try_from(value as i64) {
        Ok(0..=9) => None,
        Ok(number) => Some(number.to_string()),
        Err(_) => bytes.iter().all(|it| (b' '..=b'~').contains(it)).then(|| format!("\"{}\"", bytes.escape_ascii())),
    }
}
