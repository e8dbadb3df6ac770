//! A recorded program at a terminal, under a shell with job control.

use anyhow::Result;
use serde_json::{Value, json};
use support::{Program, Terminal, json_report};

const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const CTRL_Z: &str = "\x1a";

/// Answers each line. Its argument names what else it does.
const ECHO: &str = r#"
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
static volatile sig_atomic_t signals;
static void count(int number) { signals++; write(1, "signal\n", 7); }
static void suspend(int number) {
    usleep(20000);
    write(1, "tidied\n", 7);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, 0);
    raise(number);
    signal(number, suspend);
    write(1, "redrawn\n", 8);
}
static void *churn(void *unused) { for (;;) { free(strdup("busy")); usleep(100); } }
static void *await(void *set) { for (int number;;) if (!sigwait(set, &number)) count(number); }
int main(int argc, char **argv) {
    pthread_t thread;
    sigset_t set = {1 << (SIGTERM - 1)};
    if (!strcmp(argv[1], "awaits")) sigprocmask(SIG_BLOCK, &set, 0), pthread_create(&thread, 0, await, &set);
    if (!strcmp(argv[1], "counts")) signal(SIGINT, count), signal(SIGTERM, count);
    if (!strcmp(argv[1], "edits")) signal(SIGTSTP, suspend);
    if (!strcmp(argv[1], "threads")) for (int i = 0; i < 3; i++) pthread_create(&thread, 0, churn, 0);
    printf("parent %d ready\n", getppid());
    char *line = malloc(100);
    if (!strcmp(argv[1], "strict")) {
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
        for (int len; (len = read(0, line + 4, 90)) > 0;) write(1, memcpy(line, "got ", 4), len + 4);
        syscall(SYS_exit, 10);
    }
    while (fgets(line, 100, stdin)) printf("got %s", line);
    return 10 + signals;
}"#;

/// Leaves a child behind that works on its heap until the file `finish` exists.
const DAEMON: &str = r#"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
int main(void) {
    if (fork()) return 4;
    signal(SIGINT, SIG_IGN);
    prctl(PR_SET_NAME, "lingerer");
    long *total = calloc(1, sizeof *total), rounds = 0;
    for (; access("finish", F_OK); rounds++)
        for (int i = 0; i < 100000; i++) *total += 3;
    dprintf(1, "the sum is %s\n", *total == rounds * 300000 ? "right" : "wrong");
}"#;

struct Session {
    terminal: Terminal,
    program: Program,
}

impl Session {
    fn record(source: &str, command: &str) -> Result<Session> {
        let program = Program::from_c(source)?;
        let mut terminal = Terminal::open(program.folder())?;
        terminal.press(&format!("\"$HUNT\" record -o job.hunt {command}\n"))?;
        Ok(Session { terminal, program })
    }

    /// Starts [`ECHO`], and gives the id of its parent too.
    fn echo(command: &str) -> Result<(Session, i32)> {
        let mut session = Session::record(ECHO, command)?;
        session.terminal.wait_for("parent ")?;
        let parent = session.terminal.wait_for(" ready")?.parse()?;
        Ok((session, parent))
    }

    fn converse(&mut self) -> Result<()> {
        self.terminal.press("hello\n")?;
        self.terminal.wait_for("got hello").map(drop)
    }

    fn suspend(&mut self) -> Result<()> {
        self.terminal.press(CTRL_Z)?;
        self.terminal.wait_for("Stopped")?;
        assert_eq!(self.terminal.status()?, 128 + libc::SIGTSTP);
        Ok(())
    }

    fn resume(&mut self) -> Result<()> {
        self.terminal.press("fg\n")?;
        self.terminal.wait_for("job.hunt").map(drop)
    }

    /// The shell and the trace must agree on the status, and the trace must be whole and without findings.
    fn expect_end(&mut self, status: i32) -> Result<Value> {
        assert_eq!(self.terminal.status()?, status);
        let report = json_report(&self.program.folder().join("job.hunt"))?;
        assert_eq!(json!([report["status"], report["complete"], report["findings"]]), json!([status, true, []]));
        Ok(report)
    }

    fn expect_end_of_input(&mut self, status: i32) -> Result<()> {
        self.converse()?;
        self.terminal.press(CTRL_D)?;
        self.expect_end(status).map(drop)
    }
}

fn terminate(pid: i32) {
    // SAFETY: sending a signal touches no memory.
    assert_eq!(unsafe { libc::kill(pid, libc::SIGTERM) }, 0);
}

fn suspend_often(command: &str) -> Result<Session> {
    let (mut session, _) = Session::echo(command)?;
    for _ in 0..10 {
        session.converse()?;
        session.suspend()?;
        session.resume()?;
    }
    Ok(session)
}

fn tidies_up_and_redraws(command: &str) -> Result<()> {
    let (mut session, _) = Session::echo(command)?;
    for _ in 0..3 {
        session.terminal.press(CTRL_Z)?;
        session.terminal.wait_for("tidied")?;
        assert_eq!(session.terminal.status()?, 128 + libc::SIGTSTP);
        session.resume()?;
        session.terminal.wait_for("redrawn")?;
    }
    session.expect_end_of_input(10)
}

#[test]
fn the_program_reads_the_terminal() -> Result<()> {
    Session::echo("./app plain")?.0.expect_end_of_input(10)
}

#[test]
fn ctrl_c_ends_the_program() -> Result<()> {
    let (mut session, _) = Session::echo("./app plain")?;
    session.terminal.press(CTRL_C)?;
    session.expect_end(128 + libc::SIGINT).map(drop)
}

#[test]
fn ctrl_c_reaches_a_handler_once() -> Result<()> {
    let (mut session, _) = Session::echo("./app counts")?;
    session.terminal.press(CTRL_C)?;
    session.terminal.wait_for("signal")?;
    session.expect_end_of_input(11)
}

#[test]
fn ctrl_z_and_fg() -> Result<()> {
    suspend_often("./app plain")?.expect_end_of_input(10)
}

#[test]
fn ctrl_z_and_fg_with_threads() -> Result<()> {
    suspend_often("./app threads")?.expect_end_of_input(10)
}

#[test]
fn ctrl_z_and_fg_after_the_program_was_let_go() -> Result<()> {
    let mut session = suspend_often("./app strict")?;
    session.converse()?;
    session.terminal.press(CTRL_D)?;
    assert_eq!(session.terminal.status()?, 10);
    Ok(())
}

#[test]
fn an_editor_handles_ctrl_z() -> Result<()> {
    tidies_up_and_redraws("./app edits")
}

#[test]
fn an_editor_started_by_a_script_handles_ctrl_z() -> Result<()> {
    tidies_up_and_redraws("bash -c './app edits; exit $?'")
}

#[test]
fn reading_in_the_background_stops_the_job() -> Result<()> {
    let mut session = Session::record(ECHO, "./app plain & wait $!")?;
    assert_eq!(session.terminal.status()?, 128 + libc::SIGTTIN);
    session.resume()?;
    session.expect_end_of_input(10)
}

#[test]
fn sigterm_to_hunt_ends_the_program() -> Result<()> {
    let (mut session, hunt) = Session::echo("./app plain")?;
    terminate(hunt);
    session.expect_end(128 + libc::SIGTERM).map(drop)
}

#[test]
fn sigterm_to_hunt_or_its_group_reaches_a_handler_or_sigwait_once() -> Result<()> {
    for command in ["./app counts", "./app awaits"] {
        let (mut session, hunt) = Session::echo(command)?;
        terminate(-hunt);
        session.terminal.wait_for("signal")?;
        // Long enough for a wrongly relayed copy to arrive, and for the next signal to be a separate one.
        std::thread::sleep(std::time::Duration::from_millis(500));
        terminate(hunt);
        session.terminal.wait_for("signal")?;
        session.expect_end_of_input(12)?;
    }
    Ok(())
}

#[test]
fn ctrl_c_lets_a_lingering_descendant_go() -> Result<()> {
    let mut session = Session::record(DAEMON, "./app")?;
    session.terminal.wait_for("waiting for lingerer (")?;
    session.terminal.press(CTRL_C)?;
    assert_eq!(session.expect_end(4)?["gaps"][0]["kind"], "detached");
    std::fs::write(session.program.folder().join("finish"), "")?;
    session.terminal.wait_for("the sum is right").map(drop)
}

#[test]
fn a_lingering_descendant_is_recorded_to_its_end() -> Result<()> {
    let mut session = Session::record(DAEMON, "./app")?;
    session.terminal.wait_for("waiting for lingerer (")?;
    session.suspend()?;
    session.resume()?;
    std::fs::write(session.program.folder().join("finish"), "")?;
    session.terminal.wait_for("the sum is right")?;
    assert_eq!(session.expect_end(4)?["gaps"], json!([]));
    Ok(())
}
