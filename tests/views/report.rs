//! What `hunt report` prints, on traces written by hand.

use std::fs::{self, File};
use std::io;
use std::process::Stdio;
use std::time::SystemTime;

use anyhow::Result;
use hunt_replayer::{OwnCode, Recording};
use hunt_report::Palette;
use hunt_traces::FindingKind::*;
use hunt_traces::{Call, EventId, Fact, Gap};
use serde_json::{Value, json};
use support::sketch::*;
use support::{hunt, run};
use tempfile::{NamedTempFile, tempdir};

const SOURCE: &str = "\
float *grid = malloc(400);\r
\tgrid[next++] = 0.5f;\r
sample(grid);\r
free(log);\r
";

/// An overflow, and an abort in a later `free`. The trace has none of the writes, so nothing ties the two.
fn overflow() -> Sketch {
    let mut sketch = Sketch::new();
    sketch.source(APP_C).text = Some(SOURCE.into());
    let allocation = sketch.own("main", 1);
    let write = sketch.frame(APP, &[("sample", APP_C, 2), ("main", APP_C, 3)]);
    let (allocated, written) = (sketch.stack(&[allocation]), sketch.stack(&[write]));
    let block = sketch.block(2, 400, allocated);
    let part = sketch.part(Overflow, 702, written, block, 400);
    (part.count, part.last, part.illegal.end) = (21, EventId(722), block.span.end + 84);
    let (inner, start) = (sketch.frame(LIBC, &[]), sketch.libc("__libc_start_main"));
    let frames =
        [inner, sketch.libc("raise"), sketch.libc("abort"), inner, sketch.libc("free"), sketch.own("main", 4), start];
    let stack = sketch.stack(&frames);
    sketch.abort(909, stack, b"double free or corruption (out)");
    sketch
}

fn report(sketch: &Sketch, format: &str) -> Result<String> {
    let file = NamedTempFile::new()?;
    sketch.save(file.path());
    let report = run(hunt().arg("report").arg(file.path()).args(["--format", format]))?;
    assert_eq!((report.status, report.stderr_text().as_str()), (0, ""));
    Ok(String::from_utf8(report.stdout)?)
}

fn open(sketch: &Sketch) -> Result<Recording> {
    let file = NamedTempFile::new()?;
    sketch.save(file.path());
    Ok(Recording::open(file.path(), OwnCode::default())?)
}

fn verdict(sketch: &Sketch) -> Result<String> {
    let mut out = Vec::new();
    hunt_report::write_verdict(&open(sketch)?, "my app.hunt".as_ref(), Palette::Plain, &mut out)?;
    Ok(String::from_utf8(out)?)
}

/// Holds `got` against `wanted` in the fields that `wanted` has.
fn assert_has(got: &Value, wanted: &Value) {
    match wanted {
        Value::Object(fields) => fields.iter().for_each(|(name, it)| assert_has(got.get(name).expect(name), it)),
        Value::Array(items) => {
            assert_eq!(got.as_array().map(Vec::len), Some(items.len()), "{got}");
            items.iter().enumerate().for_each(|(index, item)| assert_has(&got[index], item));
        }
        _ => assert_eq!(got, wanted),
    }
}

#[test]
fn the_json_has_the_agreed_form() -> Result<()> {
    let frame = |function, line, pc| json!({"function": function, "file": APP_C, "line": line, "module": "/home/ann/app", "pc": pc});
    let wanted = json!({
        "schema": 1,
        "complete": true,
        "totals": {"events": 3, "writes": 1340, "allocations": 5, "frees": 1},
        "gaps": [],
        "findings": [{
            "kind": "overflow", "event": 702, "process": 1, "thread": 1,
            "address": "0x2190", "size": 4, "offset": 400, "count": 21,
            "stack": [frame("sample", 2, "0x55000002"), frame("main", 3, "0x55000002")],
            "block": {
                "id": 2, "address": "0x2000", "size": 400, "allocated": [frame("main", 1, "0x55000001")], "freed": null,
            },
        }],
        "crash": {
            "signal": "SIGABRT", "message": "double free or corruption (out)", "event": 911, "cause": null, "leads": [],
            "stack": [{"function": null, "file": null, "line": null, "offset": "0x4"}, {}, {}, {}, {}, {"user": true}, {}],
        },
    });
    assert_has(&serde_json::from_str(&report(&overflow(), "json")?)?, &wanted);
    Ok(())
}

#[test]
fn the_text_leads_with_the_verdict_and_shows_the_source() -> Result<()> {
    let wanted = r#"app aborted: "double free or corruption (out)"
1 finding: an overflow at app.c:2 in sample. Nothing ties it to the crash.

crash: SIGABRT inside free at event 911
  --> app.c:4 in main
 4 | free(log);
   = stack, innermost first:
     ... 4 frames of libc's abort
     free  libc.so.6+0x8
     main  app.c:4

This finding is not tied to the crash:

overflow: 21 writes past the end of a 400-byte block
  --> app.c:2 in sample
   |
 2 |     grid[next++] = 0.5f;
   |     ^^^^^^^^^^^^^^^^^^^^ offsets 400..483: room for 100 elements of 4 bytes, 121 needed
   = inlined at app.c:3 in main
   = first at event 702; last at event 722
allocated: by malloc at event 2
  --> app.c:1 in main
 1 | float *grid = malloc(400);

next: hunt record --guard ./app
   = it finds accesses that land inside another live block, and changes the heap's layout
   = add --all-writes where the value may come from a stack, a global or a runtime's own heap

Recorded 1,340 writes, 5 allocations and 1 free, with no gaps.
"#;
    assert_eq!(report(&overflow(), "text")?, wanted);
    Ok(())
}

#[test]
fn the_verdict_is_short_and_ends_with_the_next_command() -> Result<()> {
    let wanted = r#"hunt: app aborted: "double free or corruption (out)"
hunt:   crash at app.c:4 in main
hunt: 1 finding: an overflow at app.c:2 in sample. Nothing ties it to the crash.
hunt:   21 writes past the end of a 400-byte block (allocated at app.c:1)
hunt: To learn more: hunt record --guard ./app
hunt: Next: hunt report 'my app.hunt'
hunt:   or: hunt replay 'my app.hunt'
"#;
    assert_eq!(verdict(&overflow())?, wanted);
    Ok(())
}

#[test]
fn a_double_free_in_a_stripped_program_is_named_by_module_and_offset() -> Result<()> {
    let mut sketch = Sketch::new();
    let [allocated, freed, again] = [(); 3].map(|()| sketch.frame(APP, &[])).map(|frame| sketch.stack(&[frame]));
    let mut block = sketch.block(1, 8, allocated);
    block.freed = Some(Call { event: EventId(5), thread: THREAD, routine: FREE, stack: freed });
    sketch.part(DoubleFree, 10, again, block, 0);
    sketch.abort(9, again, b"free(): double free detected in tcache 2");
    let text = report(&sketch, "text")?;
    for wanted in [
        "The cause is a double free at app+0x3.",
        "double-free, the cause: free of an 8-byte block that was already freed\n  --> app+0x3\n",
        "freed: by free at event 5\n  --> app+0x2\nallocated: by malloc at event 1\n  --> app+0x1\n",
        "crash: SIGABRT inside free at event 11\n  --> app+0x3\n   = the program died inside the double free itself\n",
    ] {
        assert!(text.contains(wanted), "{text}");
    }
    Ok(())
}

#[test]
fn library_frames_give_way_to_the_users() -> Result<()> {
    let mut sketch = Sketch::new();
    let (merge, qsort) = (sketch.libc("merge"), sketch.libc("qsort"));
    let (copy, compare, main) =
        (sketch.libc("__memcpy_evex_unaligned"), sketch.own("compare", 7), sketch.own("main", 9));
    let written = sketch.stack(&[copy, compare, merge, qsort, main]);
    let block = sketch.block(1, 8, written);
    sketch.part(Overflow, 2, written, block, 8);
    let crashed = sketch.stack(&[&[merge; 20][..], &[qsort, main]].concat());
    sketch.abort(9, crashed, b"free(): invalid size");
    let text = report(&sketch, "text")?;
    for wanted in [
        "= through memcpy (libc.so.6)\n   = reached from app.c:9 in main\n",
        "... 17 frames\n     qsort  libc.so.6+0x2\n     main   app.c:9\n",
    ] {
        assert!(text.contains(wanted), "{text}");
    }
    Ok(())
}

#[test]
fn without_an_allocator_nothing_was_checked() -> Result<()> {
    let mut sketch = Sketch::new();
    sketch.facts.push(Fact::Gap(Gap::new(hunt_traces::GapKind::NoAllocator, "app has no malloc")));
    for text in [report(&sketch, "text")?, verdict(&sketch)?] {
        assert!(text.contains("nothing was checked") && text.contains("no-allocator"), "{text}");
        assert!(!text.contains("clean") && !text.contains("no bad write") && !text.contains("no gaps"), "{text}");
    }
    Ok(())
}

#[test]
fn a_trace_that_was_cut_short_says_so() -> Result<()> {
    let mut sketch = Sketch::new();
    sketch.ends = false;
    assert_has(&serde_json::from_str(&report(&sketch, "json")?)?, &json!({"complete": false, "crash": null}));
    for text in [report(&sketch, "text")?, verdict(&sketch)?] {
        assert!(text.contains("cut short") && !text.contains("no bad write"), "{text}");
    }
    Ok(())
}

#[test]
fn colour_changes_no_word() -> Result<()> {
    let mut coloured = Vec::new();
    hunt_report::write_text(&open(&overflow())?, Palette::Colour, &mut coloured)?;
    let coloured = String::from_utf8(coloured)?;
    let words: String = coloured.split('\x1b').filter_map(|piece| Some(piece.split_once('m')?.1)).collect();
    assert_eq!(words, report(&overflow(), "text")?);
    Ok(())
}

#[test]
fn many_findings_stay_readable() -> Result<()> {
    let mut sketch = Sketch::new();
    for number in 0..3000 {
        let frame = sketch.own("main", number % 30 + 1);
        let stack = sketch.stack(&[frame]);
        let block = sketch.block(number.into(), 8, stack);
        sketch.part(Overflow, number.into(), stack, block, 8);
    }
    let text = report(&sketch, "text")?;
    assert!(
        text.contains("3,000 findings") && text.contains("99 other blocks") && text.contains("and 5 more"),
        "{text}"
    );
    assert!(text.lines().count() < 100, "{text}");
    Ok(())
}

#[test]
fn without_a_name_the_newest_trace_is_read() -> Result<()> {
    let folder = tempdir()?;
    let none = run(hunt().arg("report").current_dir(&folder))?;
    assert_eq!(none.status, 2);
    assert!(none.stderr_text().contains("no .hunt file"));

    overflow().save(&folder.path().join("a.hunt"));
    Sketch::new().save(&folder.path().join("z.hunt"));
    File::open(folder.path().join("z.hunt"))?.set_modified(SystemTime::UNIX_EPOCH)?;
    fs::create_dir(folder.path().join("folder.hunt"))?;
    assert!(run(hunt().arg("report").current_dir(&folder))?.stdout_text().contains("overflow"));
    Ok(())
}

#[test]
fn what_is_no_trace_gets_one_line() -> Result<()> {
    let folder = tempdir()?;
    fs::write(folder.path().join("empty"), "")?;
    fs::write(folder.path().join("text"), "a line of text that is longer than a header\n")?;
    for (name, why) in [("empty", "empty"), ("text", "not a hunt trace"), (".", "not a regular"), ("gone", "No such")] {
        let failed = run(hunt().args(["report", name]).current_dir(&folder))?;
        let said = failed.stderr_text();
        assert_eq!((failed.status, failed.stdout.len(), said.lines().count()), (2, 0, 1), "{said}");
        assert!(said.starts_with(&format!("hunt: cannot read {name}: ")) && said.contains(why), "{said}");
    }
    Ok(())
}

#[test]
fn a_closed_pipe_is_no_error_and_a_full_disk_is() -> Result<()> {
    let file = NamedTempFile::new()?;
    overflow().save(file.path());
    for format in ["text", "json", "sarif"] {
        let report_to =
            |out: Stdio| hunt().arg("report").arg(file.path()).args(["--format", format]).stdout(out).output();
        let closed = report_to(io::pipe().map(|(_, writer)| writer)?.into())?;
        assert_eq!((closed.status.code(), closed.stderr.len()), (Some(0), 0));
        assert_eq!(report_to(File::create("/dev/full")?.into())?.status.code(), Some(2));
    }
    Ok(())
}
