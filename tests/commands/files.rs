//! Which files `hunt record` writes to and which it leaves alone, and that every command takes any name.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use hunt_replayer::{OwnCode, Recording};
use support::{Program, Terminal, hunt, hunt_in, json_report, run, skip, traces_in};
use tempfile::tempdir;

const PRINTS_AND_OVERFLOWS: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    char *name = malloc(10);
    name[10] = 0;
    printf("%s", argv[argc - 1]);
}"#;

const ODD_NAME: &[u8] = b"caf\xe9 'au' lait";

fn mode(path: &Path) -> Result<u32> {
    Ok(path.metadata()?.mode() & 0o777)
}

/// A command for hunt that file modes apply to, even if root runs it.
fn unprivileged_hunt() -> Command {
    let mut command = hunt();
    // SAFETY: the closure makes one system call. That fails for an ordinary user, who has no privileges to lose.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_SECUREBITS, libc::SECBIT_NOROOT as libc::c_ulong);
            Ok(())
        })
    };
    command
}

#[test]
fn a_program_that_cannot_start_leaves_the_older_trace() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let (trace, script) = (program.record(&[])?.trace, program.folder().join("script"));
    let before = fs::read(&trace)?;
    assert_eq!(run(Command::new("sh").args(["-c", "echo '#!/absent' > $0; chmod +x $0"]).arg(script))?.status, 0);
    hunt_in(program.folder(), &["record", "-o", "case.hunt", "./script"])?.assert_refused(126, "script");
    assert_eq!(fs::read(&trace)?, before);

    let too_large =
        Program::build("a.c", "char all[1UL << 46]; int main(void) {}", "cc -mcmodel=large $SRC", Vec::new())?;
    let too_large = too_large.folder().join("a.out");
    if run(&mut Command::new(&too_large))?.status == 0 {
        skip("this kernel overcommits without limit, so no program is too large to start");
        return Ok(());
    }
    let started = run(hunt().args(["record", "-o"]).arg(&trace).arg(&too_large))?;
    started.assert_refused(128 + libc::SIGSEGV, "before its first instruction");
    assert_eq!(fs::read(&trace)?, before);
    Ok(())
}

#[test]
fn what_is_no_trace_is_left_alone_and_the_program_does_not_run() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let folder = program.folder();
    program.record(&[])?;
    let setup = "echo notes > notes.hunt; : > empty; mkdir folder; mkfifo pipe.hunt; ln app.c hard.hunt";
    assert_eq!(run(Command::new("sh").args(["-ec", setup]).current_dir(folder))?.status, 0);
    for (target, link) in [("app.c", "to-source.hunt"), ("case.hunt", "to-trace.hunt"), ("absent", "dangling.hunt")] {
        symlink(target, folder.join(link))?;
    }
    let state = || -> Result<Vec<_>> {
        let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
        let with_bytes = paths.map(|path| Ok((path.is_file().then(|| fs::read(&path)).transpose()?, path)));
        let mut files = with_bytes.collect::<Result<Vec<_>>>()?;
        files.sort();
        Ok(files)
    };
    let before = state()?;
    for (output, words) in [
        ("app", "not a trace"),
        ("app.c", "not a trace"),
        ("hard.hunt", "not a trace"),
        ("notes.hunt", "not a trace"),
        ("empty", "not a trace"),
        ("folder", "directory"),
        ("pipe.hunt", "pipe"),
        ("/dev/null", "device"),
        ("to-source.hunt", "symbolic link"),
        ("to-trace.hunt", "symbolic link"),
        ("dangling.hunt", "symbolic link"),
        ("missing/app.hunt", "missing/app.hunt: no such file"),
    ] {
        hunt_in(folder, &["record", "-o", output, "./app", "app.c"])?.assert_refused(125, words);
        assert!(state()? == before, "{output} changed the folder");
    }
    Ok(())
}

#[test]
fn an_older_trace_or_an_empty_one_is_replaced_and_made_private() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let trace = program.record(&[])?.trace;
    let longer = [fs::read(&trace)?, vec![1; 1 << 20]].concat();
    for older in [longer, Vec::new()] {
        fs::write(&trace, older)?;
        fs::set_permissions(&trace, Permissions::from_mode(0o644))?;
        assert_eq!(hunt_in(program.folder(), &["record", "-o", "case.hunt", "./app", "again"])?.status, 0);
        let report = json_report(&trace)?;
        assert!(report["complete"] == true && report["command"].to_string().contains("again"), "{report}");
        assert_eq!(mode(&trace)?, 0o600);
    }
    Ok(())
}

#[test]
fn a_trace_that_is_being_recorded_is_not_replaced() -> Result<()> {
    let folder = tempdir()?;
    let script = r#"echo ready > started; read line < finish"#;
    assert_eq!(run(Command::new("mkfifo").args(["started", "finish"]).current_dir(&folder))?.status, 0);
    let both = format!(
        r#""$0" record -o one.hunt sh -c '{script}' 2> /dev/null & read line < started
        "$0" record -o one.hunt echo ran; status=$?; echo > finish; wait; exit $status"#
    );
    let second = run(Command::new("sh").args(["-c", &both, env!("CARGO_BIN_EXE_hunt")]).current_dir(&folder))?;
    second.assert_refused(125, "another recording is writing to it");
    assert_eq!(json_report(&folder.path().join("one.hunt"))?["complete"], true);
    Ok(())
}

#[test]
fn another_users_file_gets_no_memory() -> Result<()> {
    let folder = tempdir()?;
    let trace = folder.path().join("theirs.hunt");
    let owner = File::create(&trace)?.metadata()?.uid();
    if owner != 0 {
        skip("only root can give a file away");
        return Ok(());
    }
    chown(&trace, Some(owner + 1), None)?;
    hunt_in(&folder, &["record", "-o", "theirs.hunt", "echo", "ran"])?.assert_refused(125, "another user");
    assert_eq!(trace.metadata()?.len(), 0);
    Ok(())
}

#[test]
fn a_file_that_the_program_puts_in_the_traces_place_survives() -> Result<()> {
    let folder = tempdir()?;
    let script = "echo mine > new; mv new app.hunt";
    let recorded = hunt_in(&folder, &["record", "--until-failure=1", "-o", "app.hunt", "sh", "-c", script])?;
    assert_eq!((recorded.status, &*fs::read_to_string(folder.path().join("app.hunt"))?), (0, "mine\n"));
    assert_eq!(traces_in(&folder)?, ["app.hunt"]);
    Ok(())
}

#[test]
fn a_default_name_replaces_nothing() -> Result<()> {
    let folder = tempdir()?;
    // The recorded program gets one of the next pids, and each of those has a trace already.
    let script = r#""$0" record -o old true; last=$(sh -c 'echo $$')
        tee $(seq -f true.%.0f.hunt $last $((last + 400))) < old > /dev/null; exec "$0" record true again"#;
    let ran = run(Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_hunt")]).current_dir(&folder))?;
    let old = fs::read(folder.path().join("old"))?;
    let mut names = traces_in(&folder)?;
    assert_eq!((ran.status, names.len()), (0, 402), "{}", ran.stderr_text());
    names.retain(|name| fs::read(folder.path().join(name)).is_ok_and(|bytes| bytes != old));
    let [new] = &names[..] else { panic!("{names:?}") };
    assert!(ran.stderr_text().contains(&format!("hunt report {new}\n")));
    Ok(())
}

#[test]
fn a_reader_keeps_its_trace_when_the_name_is_recorded_to_again() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let trace = program.record(&[])?.trace;
    let reader = Recording::open(&trace, OwnCode::default())?;
    assert_eq!(hunt_in(program.folder(), &["record", "-o", "case.hunt", "true"])?.status, 0);
    assert!(reader.flaws().is_empty() && !reader.was_overwritten());
    assert_eq!(json_report(&trace)?["command"][0], "true");
    assert_eq!(fs::read_dir(program.folder())?.count(), 3, "the older trace was left behind");
    Ok(())
}

#[test]
fn a_trace_that_cannot_be_moved_aside_is_replaced_only_while_nobody_reads_it() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let trace = program.record(&[])?.trace;
    let again = || run(unprivileged_hunt().args(["record", "-o", "case.hunt", "true"]).current_dir(program.folder()));
    fs::set_permissions(program.folder(), Permissions::from_mode(0o555))?;
    let refused = File::open(&trace).map(|_reader| again());
    // A child of another test may hold the descriptor from its fork to its exec.
    let allowed = (0..10).any(|_| again().is_ok_and(|ran| ran.status == 0));
    fs::set_permissions(program.folder(), Permissions::from_mode(0o755))?;
    refused??.assert_refused(125, "it is being read");
    assert!(allowed && json_report(&trace)?["command"][0] == "true");
    Ok(())
}

#[test]
fn a_query_fails_if_its_trace_is_written_over() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    program.record(&[])?;
    // The script is longer than a pipe, so the query has opened the trace by the time it is all written.
    let script = r#"{ head -c 2000000 /dev/zero | tr '\0' ' '; : > case.hunt; echo 'SELECT * FROM writes'; } |
        "$0" query case.hunt"#;
    let ran = run(Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_hunt")]).current_dir(program.folder()))?;
    assert!(ran.status == 2 && ran.stderr_text().contains("written over"), "{}", ran.stderr_text());
    Ok(())
}

#[test]
fn a_trace_is_saved_from_whatever_the_program_does_to_its_name() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let out = program.folder().join("out");
    for (mischief, saved_as) in [
        ("rm t.hunt", "t.hunt"),
        ("mv t.hunt moved", "t.hunt"),
        ("rm t.hunt; echo mine > t.hunt", "t.2.hunt"),
        ("rm -r ../out", "t.hunt"),
        ("mv ../out ../old; mkdir ../out", "t.hunt"),
    ] {
        _ = fs::remove_dir_all(&out);
        fs::create_dir(&out)?;
        let script = format!("../app; {mischief}");
        let ran = hunt_in(&out, &["record", "--error-exitcode", "9", "-o", "t.hunt", "sh", "-c", &script])?;
        let said = ran.stderr_text();
        assert!(ran.status == 9 && said.contains("an overflow at") && said.contains("deleted or moved"), "{said}");
        assert!(said.ends_with(&format!("{saved_as}\n")), "{said}");
        assert_eq!(json_report(&out.join(saved_as))?["complete"], true, "{mischief}");
        assert_eq!(mode(&out.join(saved_as))?, 0o600);
    }
    Ok(())
}

#[test]
fn a_trace_that_cannot_be_put_back_goes_to_the_temporary_folder_or_at_least_gives_its_verdict() -> Result<()> {
    for (temporary, status, words) in [(".", 0, "saved as ./t.hunt"), ("absent", 125, "out/t.hunt could not be saved")]
    {
        let folder = tempdir()?;
        fs::create_dir(folder.path().join("out"))?;
        let arguments = ["record", "-o", "out/t.hunt", "sh", "-c", "rm -r out; : > out"];
        let ran = run(hunt().args(arguments).env("TMPDIR", temporary).current_dir(&folder))?;
        let said = ran.stderr_text();
        assert!(ran.status == status && said.contains(words) && said.contains("sh exited with status 0"), "{said}");
    }
    Ok(())
}

#[test]
fn what_is_left_of_an_overwritten_trace_is_saved() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let ran = hunt_in(program.folder(), &["record", "-o", "t.hunt", "sh", "-c", "echo mine > t.hunt; ./app"])?;
    let said = ran.stderr_text();
    assert!(ran.status == 125 && said.contains("an overflow at") && said.contains("written over"), "{said}");
    assert_eq!(json_report(&program.folder().join("t.2.hunt"))?["findings"][0]["kind"], "overflow");
    Ok(())
}

#[test]
fn a_read_only_folder_stops_only_a_trace_that_would_go_there() -> Result<()> {
    let (program, elsewhere) = (Program::from_c(PRINTS_AND_OVERFLOWS)?, tempdir()?);
    let trace = elsewhere.path().join("app.hunt");
    let there = |arguments: &[&OsStr]| run(unprivileged_hunt().args(arguments).current_dir(program.folder()));
    let [record, app] = ["record", "./app"].map(OsStr::new);

    fs::set_permissions(program.folder(), Permissions::from_mode(0o555))?;
    let refused = there(&[record, app]);
    let allowed = [
        there(&[record, "-o".as_ref(), trace.as_ref(), app]),
        there(&["report".as_ref(), trace.as_ref()]),
        there(&["demo".as_ref()]),
    ];
    fs::set_permissions(program.folder(), Permissions::from_mode(0o755))?;

    refused?.assert_refused(125, "the current folder is read-only; choose another place with -o");
    for ran in allowed {
        let ran = ran?;
        assert_eq!(ran.status, 0, "{}", ran.stderr_text());
    }
    Ok(())
}

#[test]
fn names_need_not_be_text() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let odd = |ending: &str| OsStr::from_bytes(&[b"./", ODD_NAME, ending.as_bytes()].concat()).to_owned();
    let folder = program.folder().join(odd(""));
    fs::create_dir(&folder)?;
    fs::rename(program.folder().join("app"), folder.join(odd("")))?;
    fs::write(folder.join(odd(".sql")), "SELECT kind, line FROM findings")?;
    fs::write(folder.join(odd(".supp")), "kind=overflow")?;
    let hunt_there = |words: &[&str]| -> Result<_> {
        let words = words.iter().map(|word| word.strip_prefix("ODD").map_or_else(|| word.into(), odd));
        let ran = run(hunt().args(words).current_dir(&folder))?;
        assert_eq!(ran.status, 0, "{}", ran.stderr_text());
        Ok(ran)
    };

    assert_eq!(hunt_there(&["record", "ODD", "ODD argument"])?.stdout, odd(" argument").as_bytes());
    assert_eq!(traces_in(&folder)?.len(), 1);
    assert!(hunt_there(&["report"])?.stdout_text().contains("app.c:6 in main"));

    let verdict = hunt_there(&["record", "-o", "ODD.hunt", "ODD"])?.stderr_text();
    for format in ["json", "sarif"] {
        let report = hunt_there(&["report", "ODD.hunt", "--own-code", "ODD", "--format", format])?.stdout;
        assert!(serde_json::from_slice::<serde_json::Value>(&report)?.to_string().contains("overflow"));
    }
    let suppressed = hunt_there(&["report", "ODD.hunt", "--suppressions", "ODD.supp"])?;
    assert!(suppressed.stdout_text().contains("1 finding suppressed"));
    let rows = hunt_there(&["query", "ODD.hunt", "-f", "ODD.sql", "--format", "csv"])?.stdout_text();
    assert_eq!(Vec::from_iter(rows.lines()), ["kind,line", r#""overflow",6"#]);

    // The command that the verdict suggests works as it stands.
    let (_, trace) = verdict.rsplit_once("hunt replay ").expect("the verdict ends with a command");
    let mut terminal = Terminal::open(&folder)?;
    terminal.press(&format!("stty rows 24 cols 80; TERM=xterm \"$HUNT\" replay {trace}"))?;
    terminal.wait_for("overflow")?;
    terminal.press("q")?;
    assert_eq!(terminal.status()?, 0);
    Ok(())
}

#[test]
fn a_trace_that_was_damaged_behind_its_header_fails_the_recording() -> Result<()> {
    let folder = tempdir()?;
    let script = "until [ $(wc -c < t.hunt) -gt 200 ]; do sleep 0.1; done; truncate -s 40 t.hunt";
    let ran = hunt_in(&folder, &["record", "-o", "t.hunt", "sh", "-c", script])?;
    assert!(ran.status == 125 && ran.stderr_text().contains("damaged during the run"), "{ran:?}");
    Ok(())
}

#[test]
fn a_trace_that_was_made_unreadable_still_gives_a_verdict() -> Result<()> {
    let program = Program::from_c(PRINTS_AND_OVERFLOWS)?;
    let arguments = ["record", "-o", "t.hunt", "sh", "-c", "chmod 000 t.hunt; ./app"];
    let ran = run(unprivileged_hunt().args(arguments).current_dir(program.folder()))?;
    assert!(ran.stderr_text().contains("an overflow at"), "{ran:?}");
    Ok(())
}
