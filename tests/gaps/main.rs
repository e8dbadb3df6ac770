//! What hunt cannot see or follow is named in both reports, and the program runs as it does without hunt.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use libtest_mimic::{Arguments, Completion, Trial};
use serde_json::json;
use support::{Program, Recording, run};

/// A program exits with this where the machine lacks what it needs.
const UNAVAILABLE: i32 = 77;
/// Every other program ends with this when all went well.
const DONE: i32 = 5;
const NOBODY: u32 = 65534;

const CC: &str = "cc -g -O0 -fno-builtin -pthread $SRC -o app";

/// Programs in `tests/gaps`: the file, its argument, and the kinds of gap that it must leave.
const PROGRAMS: [(&str, &str, &[&str]); 29] = [
    ("io-uring.c", "", &["io-uring"]),
    ("ioctl.c", "", &["ioctl"]),
    ("syscall.c", "", &["syscall"]),
    ("instruction.c", "far-return", &["unknown-instruction"]),
    ("instruction.c", "illegal", &[]),
    ("32-bit.c", "", &["32-bit"]),
    ("ptrace.c", "traceme", &["ptrace"]),
    ("ptrace.c", "vfork", &["ptrace"]),
    ("ptrace.c", "attach", &["ptrace"]),
    ("ptrace.c", "seize", &["ptrace"]),
    ("ptrace.c", "seize-stopped", &["ptrace"]),
    ("seccomp.c", "strict", &["seccomp"]),
    ("seccomp.c", "no-futex", &["seccomp"]),
    ("seccomp.c", "no-shmat", &["no-shared-memory"]),
    ("legacy-call.c", "getcwd", &["syscall"]),
    ("legacy-call.c", "getpid", &[]),
    ("refused.c", "rseq", &["refused"]),
    ("refused.c", "shadow-stack", &[]),
    ("refused.c", "untraced", &[]),
    ("refused.c", "aligned", &[]),
    ("refused.c", "unaligned", &["refused"]),
    ("ignored-signal.c", "linger", &["cut-short"]),
    ("ignored-signal.c", "epoll-mask", &["cut-short"]),
    ("ignored-signal.c", "terminal", &[]),
    ("ignored-signal.c", "wait-all", &[]),
    ("shared-memory.c", "", &["shared-memory"]),
    ("code-changed.c", "", &["ptrace", "outside-writes"]),
    ("low-water.c", "", &["cut-short"]),
    ("no-malloc.c", "", &["no-allocator"]),
];

fn main() -> ExitCode {
    let trial = |name: String, test: Box<dyn FnOnce() -> Result<Completion> + Send>| {
        Trial::ignorable_test(name.trim(), || test().map_err(|error| format!("{error:#}").into()))
    };
    let programs = PROGRAMS.map(|(file, argument, kinds)| {
        trial(format!("{file} {argument}"), Box::new(move || check(file, argument, kinds)))
    });
    let setuid = ["path", "descriptor"].map(|way| trial(format!("setuid.c {way}"), Box::new(|| check_setuid(way))));
    libtest_mimic::run(&Arguments::from_args(), programs.into_iter().chain(setuid).collect()).exit_code()
}

fn build(file: &str, argument: &str) -> Result<Program> {
    let source = fs::read_to_string(format!("{}/tests/gaps/{file}", env!("CARGO_MANIFEST_DIR")))?;
    let script = source.lines().find_map(|line| line.strip_prefix("// build: ")).unwrap_or(CC);
    Program::build(file, &source, script, vec!["./app".to_owned(), argument.to_owned()])
}

fn check(file: &str, argument: &str, kinds: &[&str]) -> Result<Completion> {
    let program = build(file, argument)?;
    if program.run()?.status == UNAVAILABLE {
        return Ok(Completion::ignored_with("this kernel does not allow it"));
    }
    expect_gaps(&program.record_faithfully()?, kinds)
}

fn check_setuid(way: &str) -> Result<Completion> {
    // SAFETY: it has no arguments and cannot fail.
    if unsafe { libc::geteuid() } != 0 {
        return Ok(Completion::ignored_with("only root can make a program that another user owns"));
    }
    let program = build("setuid.c", way)?;
    let folder = program.folder();
    // The other user may be unable to reach the build folder. A copy made here would be busy in other tests' forks.
    ensure!(run(Command::new("cp").arg(env!("CARGO_BIN_EXE_hunt")).arg(folder))?.status == 0, "cannot copy hunt");
    std::os::unix::fs::chown(folder, Some(NOBODY), None)?;
    std::os::unix::fs::chown(folder.join("owned"), Some(NOBODY - 1), None)?;
    fs::set_permissions(folder.join("owned"), Permissions::from_mode(0o4755))?;
    let as_nobody = |argv: &[&str]| {
        run(Command::new(folder.join(argv[0])).args(&argv[1..]).current_dir(folder).uid(NOBODY).gid(NOBODY))
    };
    let native = as_nobody(&["app", way])?;
    if native.status == UNAVAILABLE {
        return Ok(Completion::ignored_with("set-user-id bits have no effect here"));
    }
    let refused = as_nobody(&["hunt", "record", "-o", "app.hunt", "./owned"])?;
    ensure!(refused.status == 126 && refused.stderr_text().contains("gains privileges"), "{refused:?}");
    let run = as_nobody(&["hunt", "record", "-o", "app.hunt", "./app", way])?;
    let recording = Recording { run, trace: folder.join("app.hunt") };
    recording.expect_same_as(&native)?;
    expect_gaps(&recording, &["setuid"])
}

fn expect_gaps(recording: &Recording, kinds: &[&str]) -> Result<Completion> {
    let (report, text) = (recording.report()?, recording.text()?);
    ensure!(recording.run.status == DONE, "the program ended with {}", recording.run.status);
    ensure!(report["findings"] == json!([]) && report["crash"].is_null(), "a false finding or crash:\n{text}");
    // Those of two processes come in either order.
    let named =
        BTreeSet::from_iter(report["gaps"].as_array().into_iter().flatten().filter_map(|gap| gap["kind"].as_str()));
    ensure!(named == kinds.iter().copied().collect(), "the gaps should be {kinds:?}:\n{text}");
    ensure!(kinds.iter().all(|kind| text.contains(&format!("{kind}: "))), "the text lacks one of {kinds:?}:\n{text}");
    ensure!(text.contains("with no gaps") == kinds.is_empty(), "the text misstates whether there are gaps:\n{text}");
    Ok(Completion::Completed)
}
