//! What is left when the recorder or the program is killed, the disk is full, or the program writes over hunt's memory.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, ensure};
use serde_json::Value;
use support::{Program, Recording, TIME_LIMIT, hunt, json_report, run};

/// Overflows a block at line 9, and then does as its argument says.
const OVERFLOWS_FIRST: &str = r#"#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    char *name = malloc(20);
    name[20] = 1;
    long *numbers = malloc(8000);
    for (int i = 0; i < 1000; i++) numbers[i] = i;
    if (!strcmp(argv[1], "dies")) kill(getpid(), SIGKILL);
    if (!strcmp(argv[1], "waits")) {
        pid_t child = fork();
        if (child) printf("%d %d\n", getpid(), child), fflush(stdout);
        for (;;) pause();
    }
    for (long i = 0; i < 3000000; i++) numbers[i % 1000] = random();
    puts("done");
}
"#;

/// Finds hunt's writable memory in its own map, and writes there.
const SCRIBBLES: &str = r#"#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *churn(void *unused) {
    for (;;) free(strcpy(malloc(40), "busy"));
}

int main(int argc, char **argv) {
    pthread_t other;
    if (argc > 2) pthread_create(&other, NULL, churn, NULL);
    char line[512], *start, *end, modes[8];
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%p-%p %4s", &start, &end, modes) != 3 || strcmp(modes, "rw-s")) continue;
        char *middle = start + (end - start) / 2;
        unsigned noise = 1;
        if (!strcmp(argv[1], "zeroes")) memset(start, 0, end - start);
        if (!strcmp(argv[1], "ones")) memset(start, 255, end - start);
        if (!strcmp(argv[1], "word")) *(long *)middle = 1;
        if (!strcmp(argv[1], "kernel")) read(open("/dev/zero", O_RDONLY), start + 4096, end - start - 4096);
        if (!strcmp(argv[1], "upward")) for (char *at = start; at < end; at++) *at = (noise *= 69069) >> 24;
        if (!strcmp(argv[1], "downward")) for (char *at = end; at-- > start;) *at = (noise *= 69069) >> 24;
    }
    for (int i = 0; i < 1000; i++) free(strcpy(malloc(40), "after"));
}
"#;

fn program(source: &str, arguments: &[&str]) -> Result<Program> {
    let mut program = Program::from_c(source)?;
    program.argv.extend(arguments.iter().map(|argument| argument.to_string()));
    Ok(program)
}

fn eventually(what: &str, mut holds: impl FnMut() -> bool) -> Result<()> {
    let started = Instant::now();
    while !holds() {
        ensure!(started.elapsed() < TIME_LIMIT, "it never came to pass that {what}");
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}

fn has_the_overflow(report: &Value) -> bool {
    let finding = &report["findings"][0];
    finding["kind"] == "overflow" && finding["stack"][0]["line"] == 9
}

fn has_all_early_writes(report: &Value) -> bool {
    report["totals"]["writes"].as_u64() > Some(1000)
}

#[test]
fn a_killed_recorder_takes_an_idle_program_along_and_leaves_what_it_did() -> Result<()> {
    let program = program(OVERFLOWS_FIRST, &["waits"])?;
    let (trace, pids) = (program.folder().join("case.hunt"), program.folder().join("pids"));
    let mut command = hunt();
    command.args(["record", "-o"]).arg(&trace).args(&program.argv).current_dir(program.folder());
    let mut recorder = command.process_group(0).stdout(fs::File::create(&pids)?).stderr(Stdio::null()).spawn()?;
    let is_stored = || json_report(&trace).is_ok_and(|it| has_the_overflow(&it) && has_all_early_writes(&it));
    let stored =
        eventually("the overflow is in the file", || is_stored() && fs::read(&pids).is_ok_and(|it| it.len() > 2));
    recorder.kill()?;
    recorder.wait()?;
    stored?;

    for pid in fs::read_to_string(&pids)?.split_whitespace() {
        let is_gone = || fs::read_to_string(format!("/proc/{pid}/stat")).ok().is_none_or(|it| it.contains(") Z "));
        eventually("the program is dead", is_gone)?;
    }
    let report = json_report(&trace)?;
    assert!(report["complete"] == false && has_the_overflow(&report) && has_all_early_writes(&report), "{report}");
    let text = run(hunt().arg("report").arg(&trace))?.stdout_text();
    assert!(text.contains("incomplete"), "{text}");
    Ok(())
}

#[test]
fn a_killed_program_leaves_a_whole_trace_and_no_crash() -> Result<()> {
    let program = program(OVERFLOWS_FIRST, &["dies"])?;
    let Recording { run, trace } = program.record(&[])?;
    let report = json_report(&trace)?;
    assert!(report["complete"] == true && has_the_overflow(&report) && has_all_early_writes(&report), "{report}");
    assert_eq!(report["crash"], Value::Null);
    assert_eq!(run.status, 128 + libc::SIGKILL);
    assert!(run.stderr_text().contains("SIGKILL"), "{}", run.stderr_text());
    Ok(())
}

/// Records with files limited to this many blocks of 512 bytes. The messages go through a pipe, which has no limit.
fn record_within(program: &Program, blocks: u32, options: &str) -> Result<String> {
    let script =
        format!("(ulimit -f {blocks}; \"$0\" record -o case.hunt {options} \"$@\"; echo status $?) 2>&1 | cat");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).arg(hunt().get_program()).args(&program.argv).current_dir(program.folder());
    Ok(run(&mut shell)?.stdout_text())
}

#[test]
fn a_file_size_limit_keeps_what_was_written_and_says_so() -> Result<()> {
    let program = program(OVERFLOWS_FIRST, &["works"])?;
    for options in ["", "--max-size unlimited"] {
        let output = record_within(&program, 8000, options)?;
        for words in ["done\n", "could not be written to the end", "too large", "status 125"] {
            assert!(output.contains(words), "{words:?} is not in {output}");
        }
        let report = json_report(&program.folder().join("case.hunt"))?;
        assert!(report["complete"] == false && has_the_overflow(&report) && has_all_early_writes(&report), "{report}");
    }
    Ok(())
}

#[test]
fn with_no_room_at_all_the_program_does_not_run() -> Result<()> {
    let output = record_within(&program(OVERFLOWS_FIRST, &["works"])?, 0, "")?;
    assert!(output.contains("too large") && output.ends_with("status 125\n") && !output.contains("done"), "{output}");
    Ok(())
}

#[test]
fn a_program_that_writes_over_hunts_memory_is_told_so_and_blamed_for_nothing_else() -> Result<()> {
    let mut program = Program::from_c(SCRIBBLES)?;
    for how in ["word", "zeroes", "ones", "kernel", "upward", "downward"] {
        for arguments in [&["./app", how][..], &["./app", how, "with a thread"]] {
            program.argv = arguments.iter().map(|argument| argument.to_string()).collect();
            let recording = program.record(&[])?;
            let (report, verdict) = (recording.report()?, recording.run.stderr_text());
            assert!(verdict.contains("wrote to hunt's own memory"), "{arguments:?}: {verdict}");
            assert_eq!(report["gaps"][0]["kind"], "log-overwritten", "{arguments:?}");
            assert_eq!((&report["findings"], &report["crash"]), (&Value::Array(vec![]), &Value::Null), "{arguments:?}");
        }
    }
    Ok(())
}
