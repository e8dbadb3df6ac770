//! Trees of processes, threads and signals.

use anyhow::Result;
use serde_json::{Value, json};
use support::Program;

const HEADERS: &str = "#define _GNU_SOURCE
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
";

fn program(source: &str) -> Result<Program> {
    Program::from_c(&format!("{HEADERS}{source}"))
}

/// The innermost function of the program's own on a stack.
fn function(stack: &Value) -> Option<&str> {
    stack.as_array()?.iter().find(|frame| frame["user"] == true)?["function"].as_str()
}

fn expect_clean(source: &str, output: &str) -> Result<()> {
    let program = program(source)?;
    let recording = program.record_faithfully()?;
    let report = recording.report()?;
    assert_eq!(recording.run.stdout_text(), output);
    assert_eq!(json!([report["findings"], report["gaps"]]), json!([[], []]), "{}", recording.text()?);
    Ok(())
}

#[test]
fn the_report_names_the_process_that_crashed_under_make() -> Result<()> {
    let mut program = program(
        r#"
        void follow(int **link) { **link = 1; }
        int main(int argc, char **argv) {
            if (argc == 1) return 0;
            fprintf(stderr, "pid %d\n", getpid());
            follow(calloc(1, 8));
        }"#,
    )?;
    std::fs::write(program.folder().join("Makefile"), "test:\n\t./app\n\t./app crash; exit $$?\n")?;
    program.argv = vec!["make".into(), "test".into()];
    let recording = program.record_faithfully()?;
    let (report, text, printed) = (recording.report()?, recording.text()?, recording.run.stderr_text());
    let pid = printed.lines().find_map(|line| line.strip_prefix("pid ")).expect("the program prints its id");
    assert_eq!((&report["status"], &report["crash"]["signal"]), (&json!(2), &json!("SIGSEGV")));
    assert_eq!(function(&report["crash"]["stack"]), Some("follow"));
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains(&format!("app (pid {pid}) crashed with SIGSEGV")), "{text}");
    Ok(())
}

#[test]
fn a_forked_child_inherits_blocks_and_their_history() -> Result<()> {
    let source = r#"
        char *made_by_parent(int size) { return malloc(size); }
        void freed_by_parent(char *block) { free(block); }
        void in_child(char *live, char *stale) {
            live[10] = 1;
            stale[50] = 1;
            free(live);
        }
        int main(void) {
            char *live = made_by_parent(10), *stale = made_by_parent(100);
            freed_by_parent(stale);
            if (!fork()) in_child(live, stale), _exit(0);
            wait(0);
            live[9] = 1;
            free(live);
        }"#;
    let report = program(source)?.record_faithfully()?.report()?;
    let [overflow, stale] = report["findings"].as_array().expect("a list").as_slice() else { panic!("{report:#}") };
    assert_eq!((&overflow["block"]["size"], &overflow["offset"]), (&json!(10), &json!(10)));
    assert_eq!(function(&overflow["stack"]), Some("in_child"));
    assert_eq!(function(&overflow["block"]["allocated"]), Some("made_by_parent"));
    assert_eq!(function(&stale["block"]["freed"]), Some("freed_by_parent"));
    Ok(())
}

#[test]
fn real_time_signals_arrive_in_order_with_their_values() -> Result<()> {
    let source = r#"
        enum { COUNT = 2000 };
        int *values;
        volatile int arrived;
        void note(int number, siginfo_t *info, void *context) { values[arrived++] = info->si_value.sival_int; }
        int main(void) {
            values = calloc(COUNT, sizeof *values);
            sigaction(SIGRTMIN, &(struct sigaction){.sa_sigaction = note, .sa_flags = SA_SIGINFO}, 0);
            if (!fork()) {
                for (int i = 0; i < COUNT; i++)
                    while (sigqueue(getppid(), SIGRTMIN, (union sigval){i})) sched_yield();
                _exit(0);
            }
            while (arrived < COUNT) free(strdup("busy"));
            wait(0);
            int in_order = 0;
            for (int i = 0; i < COUNT; i++) in_order += values[i] == i;
            printf("%d in order\n", in_order);
        }"#;
    expect_clean(source, "2000 in order\n")
}

#[test]
fn one_of_several_busy_threads_crashes() -> Result<()> {
    let source = r#"
        _Atomic int rounds;
        void *churn(void *unused) { for (;; rounds++) free(strdup("busy")); }
        void *crash(void *unused) {
            char *name = malloc(10);
            while (rounds < 20000) sched_yield();
            name[10] = 0;
            abort();
        }
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 5; i++) pthread_create(&thread, 0, i == 2 ? crash : churn, 0);
            pthread_join(thread, 0);
        }"#;
    let report = program(source)?.record_faithfully()?.report()?;
    let [finding] = report["findings"].as_array().expect("a list").as_slice() else { panic!("{report:#}") };
    assert_eq!(report["crash"]["signal"], "SIGABRT");
    assert_eq!(function(&report["crash"]["stack"]), Some("crash"));
    assert_eq!(finding["thread"], report["crash"]["thread"]);
    Ok(())
}

/// The kernel hands the mutex to the waiter, who can free it before the unlocking call has returned.
#[test]
fn a_priority_inheritance_mutex_is_freed_by_its_next_owner() -> Result<()> {
    let source = r#"
        enum { ROUNDS = 1000 };
        pthread_mutex_t *shared;
        sem_t offered;
        void *take(void *unused) {
            for (int i = 0; i < ROUNDS; i++) {
                sem_wait(&offered);
                pthread_mutex_t *mutex = shared;
                pthread_mutex_lock(mutex);
                pthread_mutex_unlock(mutex);
                pthread_mutex_destroy(mutex);
                free(mutex);
            }
        }
        int main(void) {
            pthread_t thread;
            pthread_mutexattr_t inherit;
            pthread_mutexattr_init(&inherit);
            pthread_mutexattr_setprotocol(&inherit, PTHREAD_PRIO_INHERIT);
            sem_init(&offered, 0, 0);
            pthread_create(&thread, 0, take, 0);
            for (int i = 0; i < ROUNDS; i++) {
                pthread_mutex_t *mutex = shared = malloc(sizeof *mutex);
                pthread_mutex_init(mutex, &inherit);
                pthread_mutex_lock(mutex);
                sem_post(&offered);
                while (*(volatile int *)mutex > 0) usleep(1); // until the kernel sets the waiters' bit
                pthread_mutex_unlock(mutex);
            }
            pthread_join(thread, 0);
            puts("done");
        }"#;
    expect_clean(source, "done\n")
}

#[test]
fn a_seccomp_filter_refuses_and_traps_as_without_hunt() -> Result<()> {
    let source = r#"
        void emulate(int number, siginfo_t *info, void *context) {
            greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
            int is_exact = info->si_syscall == SYS_getsid && info->si_call_addr == (void *)registers[REG_RIP];
            registers[REG_RAX] = is_exact ? 42 : 0;
        }
        int main(void) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getcwd, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
                BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getsid, 0, 1),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
                BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            };
            sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = emulate, .sa_flags = SA_SIGINFO}, 0);
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, rules});
            int refused = !getcwd(malloc(100), 100) && errno == EACCES;
            dprintf(1, "%d %d\n", refused, getsid(0));
            return system("echo child");
        }"#;
    expect_clean(source, "1 42\nchild\n")
}

/// The kernel reports a child only if its parent lives until the end of `fork`.
#[test]
fn a_child_outlives_a_parent_that_ends_while_forking() -> Result<()> {
    let source = r#"
        void *fork_for_ever(void *unused) {
            while (fork()) wait(0);
            _exit(0);
        }
        int main(void) {
            for (int round = 0; round < 8; round++) {
                int ends[2];
                pipe(ends);
                if (!fork()) {
                    pthread_t thread;
                    for (int i = 0; i < 4; i++) pthread_create(&thread, 0, fork_for_ever, 0);
                    usleep(round * 3000);
                    _exit(0);
                }
                close(ends[1]);
                read(ends[0], &round, 1); // until the last of them has ended
                close(ends[0]);
                wait(0);
            }
            puts("done");
        }"#;
    expect_clean(source, "done\n")
}

#[test]
fn a_process_is_stopped_while_it_makes_threads() -> Result<()> {
    let source = r#"
        int main(void) {
            for (int round = 0; round < 3; round++) {
                int child = fork(), status;
                if (!child) {
                    pthread_t thread;
                    for (int i = 0; i < 20; i++) pthread_create(&thread, 0, (void *(*)(void *))pause, 0);
                    _exit(0);
                }
                while (!kill(child, SIGSTOP) && waitpid(child, &status, WUNTRACED) > 0 && WIFSTOPPED(status)) {
                    kill(child, SIGCONT);
                    usleep(300 << round);
                }
            }
            puts("done");
        }"#;
    expect_clean(source, "done\n")
}

/// As signal(7) says: `sigtimedwait` fails, and a sleep goes on, after it has written how much was left.
#[test]
fn a_stop_ends_the_calls_that_it_ends_without_hunt() -> Result<()> {
    let source = r#"
        struct timespec *left;
        void *rest(void *unused) { return (void *)(long)nanosleep(&(struct timespec){1000}, left); }
        int main(void) {
            int child = fork(), status;
            if (!child) {
                pthread_t thread;
                left = calloc(1, sizeof *left);
                pthread_create(&thread, 0, rest, 0);
                while (!left->tv_sec)
                    if (sigtimedwait(&(sigset_t){0}, 0, &(struct timespec){1000}) >= 0 || errno != EINTR) return 1;
                return puts("interrupted") < 0;
            }
            while (!usleep(20000) && !kill(child, SIGSTOP) && waitpid(child, &status, WUNTRACED) && WIFSTOPPED(status))
                kill(child, SIGCONT);
            return status;
        }"#;
    let run = program(source)?.record(&["--verify"])?.run;
    assert_eq!((run.status, run.stdout_text().as_str()), (0, "interrupted\n"), "{}", run.stderr_text());
    Ok(())
}

#[test]
fn a_signal_to_the_whole_group_does_not_end_hunt() -> Result<()> {
    let source = r#"
        volatile int arrived;
        void note(int number) { arrived++; }
        int main(void) {
            int signals[] = {SIGRTMIN, SIGRTMAX, SIGPROF, SIGVTALRM, SIGIO, SIGPWR, SIGXCPU, SIGSYS, SIGTRAP};
            for (int i = 0; i < 9; i++) signal(signals[i], note), kill(0, signals[i]);
            printf("%d arrived\n", arrived);
        }"#;
    expect_clean(source, "9 arrived\n")
}

/// A signal that is pending when a call returns stops the thread before the call's output is logged.
#[test]
fn an_ignored_signal_does_not_double_an_output() -> Result<()> {
    let source = r#"
        int main(void) {
            sigset_t urgent = {1L << (SIGURG - 1)};
            sigprocmask(SIG_BLOCK, &urgent, 0);
            raise(SIGURG);
            syscall(SYS_rt_sigprocmask, SIG_UNBLOCK, &urgent, malloc(7), 8);
        }"#;
    assert_eq!(program(source)?.record_faithfully()?.report()?["findings"][0]["count"], 1);
    Ok(())
}
