//! Bad reads in each view, on traces written by hand.

use anyhow::Result;
use hunt_replayer::{Evidence, OwnCode, Recording};
use hunt_traces::FindingKind::*;
use hunt_traces::*;
use hunt_tui::App;
use serde_json::{Value, json};
use support::sketch::*;
use support::{hunt, run};
use tempfile::NamedTempFile;

const STRLEN: RoutineId = RoutineId(3);
const LINK: u64 = 0x5_5555_555b;

struct Saved(NamedTempFile);

impl Saved {
    fn of(sketch: &Sketch) -> Saved {
        let file = NamedTempFile::new().unwrap();
        sketch.save(file.path());
        Saved(file)
    }

    fn open(&self) -> Recording {
        Recording::open(self.0.path(), OwnCode::default()).unwrap()
    }

    fn ask(&self, command: &str, options: &[&str]) -> Result<String> {
        let ran = run(hunt().arg(command).arg(self.0.path()).args(options))?;
        assert_eq!(ran.status, 0, "{}", ran.stderr_text());
        Ok(ran.stdout_text())
    }

    fn json(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.ask("report", &["--format", "json"])?)?)
    }

    fn screen(&self, keys: &str) -> String {
        let session = |app: &mut App| {
            app.settle();
            app.type_keys(keys);
            app.screen()
        };
        App::with(&self.open(), hunt_tui::Options::sized((140, 40)), session).unwrap()
    }
}

#[track_caller]
fn has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

fn line(sketch: &mut Sketch, number: u32) -> StackId {
    let frame = sketch.own("main", number);
    sketch.stack(&[frame])
}

fn cause(sketch: &Sketch) -> Option<(FindingKind, u64, Evidence)> {
    let recording = Saved::of(sketch).open();
    let cause = recording.cause()?;
    let finding = &recording.findings()[cause.finding];
    Some((finding.kind, finding.event.0, cause.evidence))
}

/// `strlen` runs out of four bytes of text, and stops at a zero two bytes later.
fn unterminated(name: &str) -> Sketch {
    let mut sketch = Sketch::new();
    sketch.facts.push(Fact::Routine(Routine { id: STRLEN, name: name.into(), pool: Pool::Malloc }));
    let frames = [sketch.libc("strlen"), sketch.own("main", 2)];
    let (allocated, stack) = (line(&mut sketch, 1), sketch.stack(&frames));
    let block = sketch.block(1, 4, allocated);
    sketch.hold(2, block.span.start, u64::from_le_bytes(*b"textXY\0\0"));
    let span = Span::at(block.span.start, 7);
    let part = sketch.read(ReadOverflow, 3, stack, block, span, &[]);
    (part.routine, part.first_illegal, part.illegal.start) = (Some(STRLEN), block.span.end, block.span.end);
    sketch
}

/// A block holds `left` when it is freed at event 3. Event 4 reads `seen` there, and event 50 is the last.
fn stale(left: u64, seen: u64) -> Sketch {
    let mut sketch = Sketch::new();
    let [allocated, freed, read] = [1, 2, 3].map(|number| line(&mut sketch, number));
    let mut block = sketch.block(1, 24, allocated);
    block.freed = Some(Call { event: EventId(3), thread: THREAD, routine: FREE, stack: freed });
    sketch.hold(2, block.span.start, left);
    sketch.read(ReadAfterFree, 4, read, block, Span::at(block.span.start, 8), &seen.to_le_bytes());
    sketch.event_chunks = 50;
    sketch
}

fn fault(sketch: &mut Sketch, event: u64, stack: StackId, address: u64) {
    let crash = sketch.abort(event - 2, stack, b"");
    (crash.signal, crash.code, crash.message, crash.inside) = (11, 1, None, None);
    (crash.address, crash.registers.general[4]) = (Some(Address(address)), 0x7fff_0000_0000);
}

#[test]
fn each_view_names_the_routine_and_has_the_bytes_that_it_saw() -> Result<()> {
    let saved = Saved::of(&unterminated("strlen"));
    let text = saved.ask("report", &[])?;
    has(&text, "read-overflow: strlen read past the end of a 4-byte block");
    has(&text, "saw: 58 59 00 at offset 4");
    assert!(!text.contains("damage") && !text.contains("not checked"), "{text}");

    let finding = &saved.json()?["findings"][0];
    assert_eq!(finding["routine"], "strlen");
    assert_eq!(finding["saw"], json!({"event": 3, "address": "0x1004", "bytes": "585900"}));

    let sarif = saved.ask("report", &["--format", "sarif"])?;
    has(&sarif, "The read was made by strlen.");
    assert!(!sarif.contains("5859") && !sarif.contains("58 59"), "{sarif}");

    let sql = "SELECT r.event, r.size, as_text(data), r.routine, f.routine, r.block, r.block_offset, r.line
        FROM reads r JOIN findings f ON f.id = finding";
    has(&saved.ask("query", &[sql, "--format", "csv"])?, r#"3,7,"textXY","strlen","strlen",1,0,2"#);

    let screen = saved.screen("");
    for words in ["strlen read 7 bytes at offset 0 of block 1", "read  74 65 78 74 58 59 00", "△"] {
        has(&screen, words);
    }
    assert!(!screen.contains("damaged"), "{screen}");
    Ok(())
}

#[test]
fn a_routines_name_stays_text() -> Result<()> {
    let saved = Saved::of(&unterminated("str\x1b[2Jlen"));
    for shown in [saved.ask("report", &[])?, saved.ask("query", &["SELECT routine FROM reads"])?, saved.screen("")] {
        has(&shown, r"str\x1b[2Jlen");
    }
    Ok(())
}

#[test]
fn a_suppressed_read_is_still_an_event() -> Result<()> {
    let (saved, rules) = (Saved::of(&unterminated("strlen")), NamedTempFile::new()?);
    std::fs::write(&rules, saved.ask("report", &["--print-suppressions"])?)?;
    let sql = "SELECT event, finding, block, (SELECT count(*) FROM findings) FROM reads";
    let rules = rules.path().to_str().unwrap();
    has(&saved.ask("query", &[sql, "--format", "csv", "--suppressions", rules])?, "\n3,,1,0");
    Ok(())
}

#[test]
fn a_trace_without_the_check_says_so() -> Result<()> {
    for mut sketch in [Sketch::new(), stale(0, 0)] {
        assert_eq!(Saved::of(&sketch).json()?["checks"]["reads"], true);
        sketch.facts.retain(|fact| !matches!(fact, Fact::Checks(_)));
        let saved = Saved::of(&sketch);
        assert_eq!(saved.ask("report", &[])?.matches("Reads were not checked.").count(), 1);
        assert_eq!(saved.json()?["checks"]["reads"], false);
    }
    Ok(())
}

#[test]
fn a_wild_length_costs_no_view_its_answer() -> Result<()> {
    let mut sketch = Sketch::new();
    let stack = line(&mut sketch, 1);
    let block = sketch.block(1, 16, stack);
    let part = sketch.read(ReadOverflow, 2, stack, block, Span::at(block.span.start, u64::MAX), &[]);
    (part.first_illegal, part.illegal.start) = (block.span.end, block.span.end);
    let saved = Saved::of(&sketch);
    has(&saved.ask("report", &[])?, &format!("offsets 16..{}", u64::MAX - 0x1001));
    has(&saved.ask("query", &["SELECT event, data IS NULL FROM reads", "--format", "csv"])?, "\n2,1");
    has(&saved.screen("Gn"), "read-overflow");
    Ok(())
}

#[test]
fn one_calls_reads_and_writes_are_two_findings() {
    let mut sketch = Sketch::new();
    let frames = [sketch.libc("memmove"), sketch.own("main", 2)];
    let stack = sketch.stack(&frames);
    let block = sketch.block(1, 16, stack);
    sketch.part(ReadOverflow, 2, stack, block, 16).activation = 1;
    sketch.part(Overflow, 3, stack, block, 20).activation = 1;
    let recording = Saved::of(&sketch).open();
    assert_eq!(Vec::from_iter(recording.findings().iter().map(|it| it.kind)), [ReadOverflow, Overflow]);
}

#[test]
fn a_load_and_its_fault_are_one_read() -> Result<()> {
    let mut sketch = Sketch::new();
    let stack = line(&mut sketch, 1);
    let block = sketch.block(1, 16, stack);
    sketch.read(ReadOverflow, 2, stack, block, Span::at(block.span.end, 4), &[]);
    sketch.part(ReadOverflow, 3, stack, block, 16).faulted = true;
    fault(&mut sketch, 3, stack, block.span.end.0);
    assert_eq!(cause(&sketch), Some((ReadOverflow, 2, Evidence::Faulted)));
    let saved = Saved::of(&sketch);
    has(&saved.ask("report", &[])?, "the cause: a faulting read past the end of a 16-byte block");
    assert_eq!(saved.json()?["findings"][0]["count"], 1);
    Ok(())
}

#[test]
fn only_an_abort_is_put_down_to_fortify() -> Result<()> {
    let mut sketch = Sketch::new();
    let stack = line(&mut sketch, 1);
    let block = sketch.block(1, 16, stack);
    sketch.part(Overflow, 3, stack, block, 16).faulted = true;
    fault(&mut sketch, 3, stack, block.span.end.0);
    has(&Saved::of(&sketch).ask("report", &[])?, "a faulting write past the end of a 16-byte block\n");
    Ok(())
}

#[test]
fn a_read_is_the_cause_as_surely_as_its_value_shows() {
    let ending = |left, seen, event, address| {
        let mut sketch = stale(left, seen);
        let stack = line(&mut sketch, 4);
        fault(&mut sketch, event, stack, address);
        cause(&sketch).map(|(_, _, evidence)| (evidence, evidence.is_circumstantial()))
    };
    assert_eq!(ending(0, LINK, 50, LINK), Some((Evidence::ReadFollowed, false)));
    assert_eq!(ending(0, 0, 5, 0), Some((Evidence::NullRead, true)));
    assert_eq!(ending(2, LINK, 5, 0), Some((Evidence::StaleRead, true)));
    assert_eq!([ending(2, 2, 5, 0), ending(2, LINK, 50, 0), ending(0, 0, 50, 0)], [None; 3]);
}

#[test]
fn a_read_is_the_cause_of_freeing_its_value() -> Result<()> {
    let ending = |pointer| {
        let mut sketch = stale(0, LINK);
        let stack = line(&mut sketch, 4);
        let block = sketch.block(2, 16, stack);
        sketch.part(InvalidFree, 5, stack, block, 8);
        sketch.abort(4, stack, b"free(): invalid pointer").inside = Some((FREE, pointer));
        sketch
    };
    assert_eq!(cause(&ending(LINK + 16)), Some((InvalidFree, 5, Evidence::InsideBadFree)));
    let text = Saved::of(&ending(LINK)).ask("report", &[])?;
    has(&text, "free was given the pointer 0x55555555b that the bad read had loaded");
    Ok(())
}

#[test]
fn a_write_is_shown_in_full_after_any_number_of_reads() -> Result<()> {
    let mut sketch = Sketch::new();
    for number in 1..=40 {
        let stack = line(&mut sketch, number);
        let block = sketch.block(1, 16, stack);
        sketch.part(if number < 40 { ReadOverflow } else { Overflow }, number.into(), stack, block, 16);
    }
    has(&Saved::of(&sketch).ask("report", &[])?, "\noverflow: 1 write past the end of a 16-byte block");
    Ok(())
}
