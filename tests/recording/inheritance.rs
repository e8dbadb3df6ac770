//! What hunt inherits in the program's place reaches the program: descriptors, timers and the terminal's hang-up.

use anyhow::Result;
use support::Program;

/// Starts its other arguments in the way that the first names, and prints the signal or status that they end with.
/// Without more arguments it is the program to start.
const STARTER: &str = r#"
    #include <pty.h>
    #include <stdio.h>
    #include <string.h>
    #include <sys/wait.h>
    #include <unistd.h>
    int main(int argc, char **argv) {
        int from[2], to[2], terminal, status;
        char byte;
        if (argc == 2 && !strcmp(argv[1], "pipes")) return close(1), close(9), read(0, &byte, 1) + 7;
        if (argc == 2) return write(1, "!", 1), sleep(60);
        if (!strcmp(argv[1], "pipes")) {
            if (pipe(from) || pipe(to)) return 1;
            if (!fork()) {
                dup2(to[0], 0), dup2(from[1], 1), dup2(from[1], 9);
                close(to[0]), close(to[1]), close(from[0]), close(from[1]), execv(argv[2], argv + 2);
            }
            close(from[1]), read(from[0], &byte, 1), close(to[1]);
        } else if (!strcmp(argv[1], "terminal")) {
            if (!forkpty(&terminal, 0, 0, 0)) signal(SIGHUP, SIG_DFL), execv(argv[2], argv + 2);
            read(terminal, &byte, 1), close(terminal);
        } else if (!fork()) {
            close(1), alarm(3), execv(argv[2], argv + 2);
        }
        wait(&status);
        printf("%d", WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
    }"#;

fn expect_status(way: &str, status: i32) -> Result<()> {
    let mut program = Program::build("app.c", STARTER, "cc -w $SRC -o app -lutil", Vec::new())?;
    for wrapper in [&[][..], &[env!("CARGO_BIN_EXE_hunt"), "record"]] {
        program.argv = [&["./app", way], wrapper, &["./app", way]].concat().into_iter().map(String::from).collect();
        assert_eq!(program.run()?.stdout_text(), status.to_string(), "{wrapper:?}");
    }
    Ok(())
}

#[test]
fn the_reader_of_a_pipe_sees_the_program_close_it() -> Result<()> {
    expect_status("pipes", 7)
}

#[test]
fn a_hang_up_ends_the_program_when_hunt_leads_the_session() -> Result<()> {
    expect_status("terminal", 128 + libc::SIGHUP)
}

#[test]
fn an_alarm_that_was_set_before_ends_the_program() -> Result<()> {
    expect_status("timer", 128 + libc::SIGALRM)
}
