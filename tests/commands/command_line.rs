//! What `hunt record` and `hunt demo` print and exit with, for good input and bad.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::Result;
use support::{Program, hunt, hunt_in, run, traces_in};
use tempfile::tempdir;

const HARMLESS_OVERFLOW: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    char *name = malloc(10);
    name[argc == 1 ? 10 : 9] = 0;
    for (int i = 1; i < argc; i++) puts(argv[i]);
    return 3;
}"#;

/// Runs its arguments where `ptrace` fails, as it does under a container's seccomp profile.
const WITHOUT_PTRACE: &str = r#"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)) return 1;
    return execv(argv[1], argv + 1);
}"#;

/// The start of an executable of that ELF class and machine.
fn elf_header(class: u8, machine: u16) -> Vec<u8> {
    let mut header = [b"\x7fELF", &[class, 1, 1, 0][..], &[0; 8], &[2, 0], &machine.to_le_bytes()].concat();
    header.resize(64, 0);
    header
}

#[test]
fn a_program_that_cannot_be_recorded_gets_one_line_and_no_trace() -> Result<()> {
    let folder = tempdir()?;
    for (name, bytes, mode) in [
        ("plain", b"#!/bin/sh\n".to_vec(), 0o644),
        ("i386", elf_header(libc::ELFCLASS32, libc::EM_386), 0o755),
        ("arm", elf_header(libc::ELFCLASS64, libc::EM_AARCH64), 0o755),
    ] {
        fs::write(folder.path().join(name), bytes)?;
        fs::set_permissions(folder.path().join(name), Permissions::from_mode(mode))?;
    }
    for (program, status, words) in [
        ("./missing", 127, "missing"),
        ("hunt-test-not-on-the-path", 127, "hunt-test-not-on-the-path"),
        ("./plain", 126, "not executable"),
        ("./", 126, "directory"),
        ("./i386", 126, "32-bit"),
        ("./arm", 126, "architecture"),
    ] {
        hunt_in(&folder, &["record", program])?.assert_refused(status, words);
    }
    assert_eq!(traces_in(&folder)?, [""; 0]);
    Ok(())
}

#[test]
fn a_refused_ptrace_says_how_to_allow_it() -> Result<()> {
    let mut jail = Program::from_c(WITHOUT_PTRACE)?;
    jail.argv.extend([env!("CARGO_BIN_EXE_hunt"), "record", "echo", "ran"].map(String::from));
    jail.run()?.assert_refused(125, "SYS_PTRACE");
    assert_eq!(traces_in(jail.folder())?, [""; 0]);
    Ok(())
}

#[test]
fn wrong_usage_of_record_cannot_pass_for_the_programs_status() -> Result<()> {
    let folder = tempdir()?;
    for (arguments, status) in [
        (&["record"][..], 125),
        (&["record", "--no-such-option", "true"], 125),
        (&["record", "--error-exitcode", "256", "true"], 125),
        (&["report", "--format", "yaml"], 2),
        (&["no-such-command"], 2),
        (&[], 2),
    ] {
        let failed = hunt_in(&folder, arguments)?;
        assert_eq!((failed.status, failed.stdout.len()), (status, 0), "{arguments:?}");
    }
    Ok(())
}

#[test]
fn help_has_examples() -> Result<()> {
    for command in [None, Some("record"), Some("report"), Some("replay"), Some("query"), Some("demo")] {
        let help = run(hunt().args(command).arg("--help"))?;
        assert!(help.status == 0 && help.stdout_text().contains("Examples:\n  hunt "), "{command:?}");
    }
    Ok(())
}

#[test]
fn output_that_nobody_reads_ends_a_command_quietly() -> Result<()> {
    let program = Program::from_c(HARMLESS_OVERFLOW)?;
    program.record(&[])?;
    for arguments in [
        &["--help"][..],
        &["--version"],
        &["report"],
        &["report", "--format", "json"],
        &["report", "--format", "sarif"],
        &["report", "--print-suppressions"],
        &["query", "case.hunt", "SELECT * FROM writes"],
    ] {
        let (_, broken) = io::pipe()?;
        let piped = hunt().args(arguments).current_dir(program.folder()).stdout(broken).output()?;
        assert_eq!((piped.status.code(), &*String::from_utf8_lossy(&piped.stderr)), (Some(0), ""), "{arguments:?}");

        let mut shell = Command::new("sh");
        shell.args(["-c", r#"exec "$@" >&-"#, "sh", env!("CARGO_BIN_EXE_hunt")]).args(arguments);
        let closed = run(shell.current_dir(program.folder()))?;
        assert_eq!((closed.status, &*closed.stderr_text()), (0, ""), "{arguments:?}");
    }
    Ok(())
}

#[test]
fn a_verdict_that_nobody_reads_leaves_the_status_and_the_trace() -> Result<()> {
    let program = Program::from_c(HARMLESS_OVERFLOW)?;
    let (_, broken) = io::pipe()?;
    let status = hunt().args(["record", "./app"]).current_dir(program.folder()).stderr(broken).status()?;
    assert_eq!(status.code(), Some(3));
    assert!(hunt_in(program.folder(), &["report"])?.stdout_text().contains("an overflow at app.c:6"));
    Ok(())
}

#[test]
fn the_arguments_output_and_status_belong_to_the_program() -> Result<()> {
    let program = Program::from_c(HARMLESS_OVERFLOW)?;
    let recorded = hunt_in(program.folder(), &["record", "--error-exitcode", "99", "./app", "-o", "--help", "--"])?;
    assert_eq!((recorded.status, recorded.stdout_text().as_str()), (3, "-o\n--help\n--\n"));

    let [trace] = &traces_in(program.folder())?[..] else { panic!("there should be one trace") };
    let pid = trace.strip_prefix("app.").and_then(|rest| rest.strip_suffix(".hunt"));
    assert!(pid.is_some_and(|pid| pid.parse::<u32>().is_ok()), "{trace}");
    assert_eq!(fs::metadata(program.folder().join(trace))?.permissions().mode() & 0o777, 0o600);
    let verdict = recorded.stderr_text();
    assert!(verdict.contains("No findings") && verdict.ends_with(&format!("hunt replay {trace}\n")), "{verdict}");
    Ok(())
}

#[test]
fn a_finding_changes_the_status_only_on_request() -> Result<()> {
    let program = Program::from_c(HARMLESS_OVERFLOW)?;
    let recorded = program.record(&[])?.run;
    assert_eq!(recorded.status, 3);
    assert!(recorded.stderr_text().contains("an overflow at app.c:6 in main"), "{}", recorded.stderr_text());
    assert_eq!(program.record(&["--error-exitcode", "99"])?.run.status, 99);
    Ok(())
}

#[test]
fn a_signal_that_is_no_crash_gives_its_status() -> Result<()> {
    let program = Program::from_c("#include <signal.h>\nint main(void) { raise(SIGTERM); }")?;
    let recording = program.record(&[])?;
    assert_eq!(recording.run.status, 128 + libc::SIGTERM);
    assert!(recording.run.stderr_text().contains("killed by SIGTERM"), "{}", recording.run.stderr_text());
    assert!(recording.report()?["crash"].is_null());
    Ok(())
}

#[test]
fn a_program_without_an_allocator_was_not_checked() -> Result<()> {
    let source = r#"void _start(void) { __asm__ volatile("syscall" : : "a"(231), "D"(0)); }"#;
    let program = Program::build("app.c", source, "cc -static -nostdlib $SRC -o app", vec!["./app".into()])?;
    let recording = program.record(&[])?;
    assert_eq!(recording.report()?["gaps"][0]["kind"], "no-allocator");
    for text in [recording.run.stderr_text(), hunt_in(program.folder(), &["report"])?.stdout_text()] {
        assert!(text.contains("nothing was checked") && !text.contains("clean"), "{text}");
    }
    Ok(())
}

#[test]
fn the_demo_names_its_bug_and_leaves_nothing_behind() -> Result<()> {
    let folder = tempdir()?;
    let demo = run(hunt().arg("demo").env("TMPDIR", folder.path()).current_dir(&folder))?;
    let report = demo.stdout_text();
    assert_eq!(demo.status, 0, "{}", demo.stderr_text());
    for wanted in ["demo aborted", "grid[next++]", "room for 100 elements of 4 bytes, 121 needed", "inside free"] {
        assert!(report.contains(wanted), "{report}");
    }
    assert_eq!(fs::read_dir(&folder)?.count(), 0);
    Ok(())
}

#[test]
fn the_demo_says_when_it_has_no_compiler() -> Result<()> {
    let folder = tempdir()?;
    let demo = run(hunt().arg("demo").env("PATH", folder.path()))?;
    assert!(demo.status == 2 && demo.stderr_text().contains("needs a C compiler"), "{}", demo.stderr_text());
    Ok(())
}
