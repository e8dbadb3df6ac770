//! A signal to hunt, or to its process group, reaches the program once and as it was sent, however that takes it.

use anyhow::Result;
use support::Program;

/// With `send HOW command...` it starts the command as a job, and signals the group or its leader. With `take HOW`
/// it is the program, and prints what arrives within a second of the first signal.
const BOTH_SIDES: &str = r#"
    #define _GNU_SOURCE
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <poll.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/prctl.h>
    #include <sys/signalfd.h>
    #include <sys/syscall.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static void show(int sender, int value) { dprintf(1, "%s %d;", sender == atoi(getenv("SENDER")) ? "sender" : "other", value); }
    static void handler(int number, siginfo_t *info, void *context) { show(info->si_pid, info->si_value.sival_int); }
    static void take(char *how) {
        sigset_t set = {0}, none = {0};
        siginfo_t info;
        struct signalfd_siginfo read_info;
        struct timespec wait = {60}, second = {1};
        struct sock_filter no_futex[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_futex, 0, 1),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
        sigaddset(&set, SIGPIPE), sigaddset(&set, SIGXFSZ), sigaddset(&set, SIGSEGV);
        sigaddset(&set, SIGRTMIN), sigprocmask(SIG_BLOCK, &set, 0);
        sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, 0);
        struct pollfd signals = {dup(signalfd(-1, &set, 0)), POLLIN};
        if (!strcmp(how, "unrecorded"))
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, no_futex});
        write(9, "!", 1);
        if (!strcmp(how, "numbers")) { dprintf(1, "%d;", sigwaitinfo(&set, 0)), sigwaitinfo(&set, 0); return; }
        if (!strcmp(how, "late")) ppoll(&signals, 1, &wait, 0), sleep(1);
        for (;; wait = second) {
            if (!strcmp(how, "handler")) { if (!ppoll(0, 0, &wait, &none)) return; }
            else if (!strcmp(how, "no-info")) { if (sigtimedwait(&set, 0, &wait) < 0) return; write(1, "taken;", 6); }
            else if (strcmp(how, "signalfd")) { if (sigtimedwait(&set, &info, &wait) < 0) return; handler(0, &info, 0); }
            else if (!ppoll(&signals, 1, &wait, 0)) return;
            else read(signals.fd, &read_info, sizeof read_info), show(read_info.ssi_pid, read_info.ssi_int);
        }
    }
    int main(int argc, char **argv) {
        int ready[2], job;
        char text[20];
        if (!strcmp(argv[1], "take")) return take(argv[2]), 0;
        sprintf(text, "%d", getpid()), setenv("SENDER", text, 1), pipe(ready);
        if (!(job = fork())) setpgid(0, 0), dup2(ready[1], 9), execv(argv[3], argv + 3);
        close(ready[1]), read(ready[0], text, 1);
        if (!strcmp(argv[2], "queue")) sigqueue(job, SIGRTMIN, (union sigval){7}), sigqueue(job, SIGRTMIN, (union sigval){8});
        else if (!strcmp(argv[2], "mixed")) kill(-job, SIGRTMIN), kill(job, SIGRTMIN), kill(job, SIGRTMIN);
        else if (!strcmp(argv[2], "order")) kill(job, SIGPIPE), kill(-job, SIGRTMIN);
        else if (atoi(argv[2])) kill(job, atoi(argv[2]));
        else kill(strcmp(argv[2], "group") ? job : -job, SIGRTMIN);
        wait(0);
    }"#;

fn expect(sending: &str, takings: &[&str], said: &str) -> Result<()> {
    let mut program = Program::build("app.c", BOTH_SIDES, "cc -w $SRC -o app", Vec::new())?;
    for taking in takings {
        let command = ["./app", "send", sending, env!("CARGO_BIN_EXE_hunt"), "record", "./app", "take", taking];
        program.argv = command.map(String::from).into();
        assert_eq!(program.run()?.stdout_text(), said, "{taking}");
    }
    Ok(())
}

#[test]
fn a_signal_to_the_group_arrives_once() -> Result<()> {
    expect("group", &["handler", "signalfd", "sigtimedwait", "late", "unrecorded"], "sender 0;")?;
    expect("group", &["no-info"], "taken;")
}

#[test]
fn a_signal_to_hunt_arrives_with_its_sender() -> Result<()> {
    expect("leader", &["handler", "signalfd", "sigtimedwait"], "sender 0;")
}

#[test]
fn a_signal_to_hunt_reaches_a_program_that_was_let_go() -> Result<()> {
    expect("leader", &["unrecorded"], "other 0;")
}

#[test]
fn queued_signals_arrive_in_order_with_their_values() -> Result<()> {
    expect("queue", &["handler", "signalfd", "unrecorded"], "sender 7;sender 8;")
}

#[test]
fn one_signal_to_the_group_does_not_hide_others_to_hunt() -> Result<()> {
    expect("mixed", &["handler", "signalfd", "late"], &"sender 0;".repeat(3))
}

#[test]
fn signals_that_hunt_could_cause_itself_are_passed_on_too() -> Result<()> {
    let signals = [libc::SIGPIPE, libc::SIGXFSZ, libc::SIGSEGV];
    signals.iter().try_for_each(|signal| expect(&signal.to_string(), &["signalfd"], "sender 0;"))
}

#[test]
fn two_signals_keep_their_order_or_leave_a_gap() -> Result<()> {
    let command =
        ["./app", "send", "order", env!("CARGO_BIN_EXE_hunt"), "record", "-o", "t.hunt", "./app", "take", "numbers"];
    let program = Program::build("app.c", BOTH_SIDES, "cc -w $SRC -o app", command.map(String::from).into())?;
    let is_in_order = program.run()?.stdout_text() == format!("{};", libc::SIGPIPE);
    let gaps = &support::json_report(&program.folder().join("t.hunt"))?["gaps"];
    assert!(is_in_order || gaps[0]["kind"] == "signal-order", "{gaps}");
    Ok(())
}
