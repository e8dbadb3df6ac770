//! A trace may come from anyone. Reading it sends none of its control characters to the terminal, and touches no file.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use hunt_replayer::{OwnCode, Recording};
use hunt_traces::{Fact, FindingKind, Gap};
use hunt_tui::{App, Options};
use serde_json::Value;
use support::sketch::{APP, Sketch};
use support::{Editor, Program, Terminal, hunt, json_report, questions, run};
use tempfile::tempdir;

/// An escape sequence that hunt has no use for, a bell, a C1 control, DEL, a bidi override and a carriage return.
const HOSTILE: &str = "\x1b[9Z\x07\u{9b}\x7f\u{202e}\r";
const ESCAPED: &str = r"\x1b[9Z\x07\u{9b}\x7f\u{202e}\r";
/// No compiler takes such names, so this is replaced in the source and the binary after the build.
const STAND_IN: &str = "QQQQQQQQQQQQ";

const SOURCE: &str = r#"#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
enum kind { nameQQQQQQQQQQQQ };
struct typeQQQQQQQQQQQQ { enum kind memberQQQQQQQQQQQQ; };
char *poolQQQQQQQQQQQQx(size_t size) { return malloc(size + 64); }
void functionQQQQQQQQQQQQ(char *block) {
    struct typeQQQQQQQQQQQQ variableQQQQQQQQQQQQ = {0};
    char text[17];
    strcpy(text, "textQQQQQQQQQQQQ");
    for (int i = 0; i < 17; i++) block[i] = text[i]; /* lineQQQQQQQQQQQQ */
    __assert_fail("messageQQQQQQQQQQQQ", "app.c", 1, "f");
}
int main(void) { close(2); functionQQQQQQQQQQQQ(poolQQQQQQQQQQQQx(16)); }
"#;

const EVERY_TEXT: &str = "SELECT * FROM findings; SELECT * FROM frames; SELECT * FROM processes; SELECT * FROM modules;
    SELECT * FROM writes WHERE block; SELECT allocator, stack_text(allocated_stack) FROM blocks;
    SELECT as_text(bytes_at(last_event(), address, 16)) FROM blocks;";

#[track_caller]
fn assert_harmless(shown: &str) {
    assert!(!shown.contains(|it: char| (it.is_control() && it != '\n') || it == '\u{202e}'), "{shown:?}");
}

/// Each of `words` is followed by the hostile text in the trace.
#[track_caller]
fn assert_shows(shown: &str, words: &[&str]) {
    assert_harmless(shown);
    words.iter().for_each(|word| assert!(shown.contains(&format!(r"{word}\x1b[9Z")), "no {word} in:\n{shown}"));
}

/// The program, with `case.hunt` in its folder, and the verdict.
fn recorded() -> Result<(Program, String)> {
    let (source, binary) = (format!("file{HOSTILE}.c"), format!("./program{HOSTILE}"));
    let mut program = Program::build(&source, SOURCE, "cc -g -O0 -fno-builtin \"$SRC\" -o app", Vec::new())?;
    for name in [&source, "app"] {
        let mut bytes = fs::read(program.folder().join(name))?;
        while let Some(at) = bytes.windows(STAND_IN.len()).position(|it| it == STAND_IN.as_bytes()) {
            bytes[at..][..STAND_IN.len()].copy_from_slice(HOSTILE.as_bytes());
        }
        fs::write(program.folder().join(name), bytes)?;
    }
    // A copy made by another process is open for writing in no fork of this one.
    run(std::process::Command::new("cp").args(["app", &binary]).current_dir(program.folder()))?;
    program.argv = vec![binary, format!("argument{HOSTILE}")];
    let pool = format!("alloc:pool{HOSTILE}x,size=1");
    let verdict = program.record(&["--all-writes", "--allocator", &pool])?.run.stderr_text();
    Ok((program, verdict))
}

fn output(program: &Program, arguments: &[&str]) -> Result<String> {
    let run = run(hunt().args(arguments).current_dir(program.folder()))?;
    Ok(String::from_utf8([run.stdout, run.stderr].concat())?)
}

fn screens(trace: &Path) -> Result<String> {
    Ok(App::with(&Recording::open(trace, OwnCode::default())?, Options::sized((400, 60)), |app| {
        String::from_iter(["<", ">", "f", "xxxxx", "d", "a", "e", "e:none.c:1\n"].map(|keys| {
            app.type_keys(keys);
            app.screen()
        }))
    })?)
}

#[test]
fn reports_show_each_name_escaped() -> Result<()> {
    let (program, verdict) = recorded()?;
    assert_shows(&verdict, &["program", "file", "function", "message", "pool"]);
    let words = ["program", "file", "function", "message", "pool", "line", "variable", "text"];
    assert_shows(&output(&program, &["report"])?, &words);
    for format in ["json", "sarif"] {
        let report = output(&program, &["report", "--format", format])?;
        assert_harmless(&report);
        let name = Value::from(format!("function{HOSTILE}")).to_string();
        assert!(serde_json::from_str::<Value>(&report)?.to_string().contains(&name), "{report}");
    }
    assert_eq!(json_report(&program.folder().join("case.hunt"))?["command"][1], format!("argument{HOSTILE}"));

    let rules = output(&program, &["report", "--print-suppressions"])?;
    assert_harmless(&rules);
    fs::write(program.folder().join("known"), rules)?;
    assert!(output(&program, &["report", "--suppressions", "known"])?.contains("1 finding suppressed"));
    Ok(())
}

#[test]
fn rows_are_escaped_for_people_and_exact_for_programs() -> Result<()> {
    let (program, _) = recorded()?;
    let query = |sql, format| output(&program, &["query", "case.hunt", sql, "--format", format]);
    assert_shows(&query(EVERY_TEXT, "table")?, &["program", "argument", "file", "function", "pool", "text"]);
    assert_harmless(&query(EVERY_TEXT, "json")?);
    assert_shows(&query("SELECT json_extract('{}', function) FROM findings", "table")?, &["function"]);

    let (sql, name) = ("SELECT function FROM findings", format!("function{HOSTILE}"));
    assert_eq!(serde_json::from_str::<Value>(&query(sql, "json")?)?[0]["function"], name);
    assert_eq!(query(sql, "csv")?, format!("function\n\"{name}\"\n"));
    Ok(())
}

#[test]
fn the_replayer_shows_each_name_escaped() -> Result<()> {
    let (program, _) = recorded()?;
    let words =
        ["program", "file", "function", "message", "pool", "line", "variable", "type", "member", "name", "text"];
    assert_shows(&screens(&program.folder().join("case.hunt"))?, &words);
    Ok(())
}

#[test]
fn an_editor_gets_each_name_escaped() -> Result<()> {
    fn strings(value: &Value) -> String {
        match value {
            Value::String(text) => text.clone() + "\n",
            Value::Array(items) => items.iter().map(strings).collect(),
            Value::Object(members) => members.values().map(strings).collect(),
            _ => String::new(),
        }
    }
    let (program, _) = recorded()?;
    let mut editor = Editor::start(program.folder());
    editor.ask("launch", serde_json::json!({"trace": "case.hunt"}));
    for request in questions::editors_requests(1).into_iter().skip(2) {
        let sent = editor.send(request["command"].as_str().unwrap(), request["arguments"].clone());
        editor.response(sent);
    }
    editor.ask("evaluate", serde_json::json!({"expression": EVERY_TEXT}));
    editor.ask("source", serde_json::json!({"source": {"path": program.folder().join(format!("file{HOSTILE}.c"))}}));
    let words =
        ["program", "file", "function", "message", "pool", "line", "variable", "type", "member", "name", "text"];
    assert_shows(&String::from_iter(editor.transcript.iter().map(strings)), &words);
    Ok(())
}

#[test]
fn a_real_terminal_gets_none_of_it() -> Result<()> {
    let (program, _) = recorded()?;
    let mut terminal = Terminal::open(program.folder())?;
    terminal.press("stty rows 60 cols 400; export TERM=xterm; \"$HUNT\" query case.hunt --format csv\n")?;
    terminal.wait_for("hunt> ")?;
    terminal.press(&format!("{} SELECT 111 * 111;\r", EVERY_TEXT.replace('\n', " ")))?;
    let mut shown = terminal.wait_for("12321")?;
    assert!(shown.contains(&format!("\"function{ESCAPED}\"")), "{shown:?}");
    terminal.wait_for("hunt> ")?;
    terminal.press(".quit\r")?;
    terminal.prompt()?;

    terminal.press("\"$HUNT\" replay\n")?;
    shown += &terminal.wait_for(r"variable\x1b")?;
    terminal.press("q")?;
    shown += &terminal.prompt()?;
    assert!(!shown.contains("\x1b[9Z") && !shown.contains(['\x07', '\u{9b}', '\x7f', '\u{202e}']), "{shown:?}");
    Ok(())
}

/// No recording has such text in these places.
#[test]
fn a_forged_trace_is_harmless_too() -> Result<()> {
    let mut sketch = Sketch::new();
    for fact in &mut sketch.facts {
        match fact {
            Fact::Run(run) => (run.hunt_version, run.directory) = (HOSTILE.into(), HOSTILE.into()),
            Fact::Module(module) => module.path = format!("/module{HOSTILE}").into(),
            Fact::Routine(routine) => routine.name = format!("routine{HOSTILE}"),
            _ => {}
        }
    }
    sketch.source("/a.c").text = Some([b"\xe9\x9b latin", HOSTILE.as_bytes(), b";"].concat());
    let frames = [sketch.frame(APP, &[("main", "/a.c", 1)]), sketch.frame(APP, &[])];
    let stack = sketch.stack(&frames);
    let block = sketch.block(1, 8, stack);
    sketch.part(FindingKind::Overflow, 2, stack, block, 8);
    sketch.abort(1, stack, b"\x9b2J\xff");
    sketch.facts.push(Fact::Gap(Gap { kind: format!("kind{HOSTILE}"), detail: format!("detail{HOSTILE}") }));
    let folder = tempdir()?;
    let trace = folder.path().join(format!("trace{HOSTILE}"));
    sketch.save(&trace);

    let report = |trace: &Path, format| run(hunt().arg("report").arg(trace).args(["--format", format]));
    assert_shows(&report(&trace, "text")?.stdout_text(), &["routine", "latin", "kind", "detail"]);
    assert_harmless(&(report(&trace, "json")?.stdout_text() + &report(&trace, "sarif")?.stdout_text()));
    assert_shows(&report(&trace.with_extension("gone"), "text")?.stderr_text(), &["trace"]);
    assert_shows(&screens(&trace)?, &["module", "routine", "latin"]);
    let mut verdict = Vec::new();
    let recording = Recording::open(&trace, OwnCode::default())?;
    hunt_report::write_verdict(&recording, &trace, hunt_report::Palette::Plain, &mut verdict)?;
    assert_shows(&String::from_utf8(verdict)?, &["kind", "trace"]);
    Ok(())
}

/// Notices whatever opens, makes or changes a file in a folder.
struct Lookout(File);

impl Lookout {
    fn on(folder: &Path) -> Result<Lookout> {
        let path = CString::new(folder.as_os_str().as_bytes())?;
        // SAFETY: the path outlives the call, and the new descriptor is checked and has no other owner.
        unsafe {
            let events = libc::inotify_init1(libc::IN_NONBLOCK | libc::IN_CLOEXEC);
            let is_watching = events >= 0 && libc::inotify_add_watch(events, path.as_ptr(), libc::IN_ALL_EVENTS) >= 0;
            ensure!(is_watching, "no inotify: {}", io::Error::last_os_error());
            Ok(Lookout(File::from_raw_fd(events)))
        }
    }

    fn saw_something(&mut self) -> bool {
        self.0.read(&mut [0; 4096]).is_ok()
    }
}

#[test]
fn reading_a_trace_touches_no_other_file() -> Result<()> {
    const LARGE_SORT: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000)
        SELECT count(*) FROM (SELECT DISTINCT randomblob(1000) FROM n ORDER BY 1)";
    let program = Program::from_c(include_str!("../../src/demo.c"))?;
    let elsewhere = tempdir()?;
    let trace: PathBuf = elsewhere.path().join("moved.hunt");
    fs::rename(program.record(&[])?.trace, &trace)?;

    // The folder has the source and the binary that the trace names, and is all that hunt may think is the user's.
    let mut lookout = Lookout::on(program.folder())?;
    let homes = ["HOME", "TMPDIR", "SQLITE_TMPDIR"].map(|name| (name, program.folder()));
    let status = |command: &str, rest: &[&str]| {
        run(hunt().arg(command).arg(&trace).args(rest).envs(homes).current_dir(program.folder())).map(|run| run.status)
    };
    for format in ["text", "json", "sarif"] {
        assert_eq!(status("report", &["--format", format])?, 0);
    }
    for sql in [EVERY_TEXT, LARGE_SORT, "CREATE TABLE t AS SELECT * FROM writes"] {
        assert_eq!(status("query", &[sql])?, 0, "{sql}");
    }
    for sql in [
        "DELETE FROM writes",
        "UPDATE blocks SET size = 0",
        "ATTACH 'new.db' AS new",
        "VACUUM INTO 'new.db'",
        "SELECT load_extension('./app')",
        "SELECT readfile('app.c')",
        "PRAGMA temp_store = file",
    ] {
        assert_eq!(status("query", &[sql])?, 2, "{sql}");
    }
    screens(&trace)?;
    let mut terminal = Terminal::open(elsewhere.path())?;
    terminal.press(&format!("HOME='{}' TERM=xterm \"$HUNT\" query moved.hunt\n", program.folder().display()))?;
    for keys in [".tables\r", ".quit\r"] {
        terminal.wait_for("hunt> ")?;
        terminal.press(keys)?;
    }
    assert_eq!(terminal.status()?, 0);
    assert!(!lookout.saw_something());
    assert_eq!(fs::read_dir(&elsewhere)?.count(), 1);

    assert_eq!(status("query", &[LARGE_SORT, "--spill"])?, 0);
    assert!(lookout.saw_something());
    Ok(())
}
