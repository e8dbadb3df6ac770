//! Stacks that lie in blocks: those of coroutines, threads and signal handlers.

use anyhow::Result;
use support::Program;

/// Optimised, so that only calls and `rsp` show how far a stack grows. `below` takes what a stack outgrows.
const START: &str = "#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>
#define CALLED __attribute__((noipa))
static ucontext_t home, task, other;
static volatile int depth;
CALLED static int descend(int left) { return left ? descend(left - 1) * 3 + depth : 0; }
CALLED static void deep(void) { descend(depth); }
CALLED static void wide(void) { volatile char room[20000]; room[depth] = 1; }
CALLED static void interrupted(void) { volatile char room[16000]; room[0] = kill(0 * room[1] + depth, SIGUSR1); }
static void ignore(int number) {}
static void *thread(void *unused) { return deep(), unused; }
static void prepare(ucontext_t *it, char *stack, size_t size, void (*body)(void)) {
    getcontext(it), it->uc_stack = (stack_t){.ss_sp = stack, .ss_size = size}, it->uc_link = &home;
    makecontext(it, body, 0);
}
static void run(char *stack, void (*body)(void)) { prepare(&task, stack, 16384, body), swapcontext(&home, &task); }
";

fn findings(more: &str, body: &str) -> Result<(Vec<String>, String)> {
    findings_with("--verify", more, body)
}

fn findings_with(flag: &str, more: &str, body: &str) -> Result<(Vec<String>, String)> {
    let main =
        format!("int main(void) {{ char *volatile below = malloc(60000), *stack = malloc(16384); {body} _exit(0); }}");
    let script = "cc -g -O2 -w -fno-builtin -pthread -Wl,-z,now -include unistd.h $SRC -o app";
    let program = Program::build("app.c", &format!("{START}{more}\n{main}"), script, vec!["./app".into()])?;
    let recording = program.record(&[flag])?;
    assert_eq!(recording.run.status, 0, "{}", recording.run.stderr_text());
    let all = recording.report()?["findings"].as_array().cloned().unwrap_or_default();
    let brief = all.iter().map(|it| format!("{} {}", it["kind"].as_str().unwrap_or_default(), it["block"]["size"]));
    Ok((brief.collect(), recording.text()?))
}

#[test]
fn calls_that_outgrow_their_block_are_one_underflow() -> Result<()> {
    assert_eq!(findings("", "depth = 900, run(stack, deep);")?.0, [""; 0]);
    let (found, text) = findings("", "depth = 1500, run(stack, deep);")?;
    assert_eq!(found, ["underflow 16384"]);
    assert!(text.contains("in descend") && text.contains("serves as a stack") && text.contains("size field"), "{text}");
    Ok(())
}

#[test]
fn one_large_frame_is_seen_without_a_call() -> Result<()> {
    assert_eq!(findings("", "run(stack, wide);")?.0, ["underflow 16384"]);
    Ok(())
}

#[test]
fn a_frame_that_is_worked_out_in_another_register_is_no_switch() -> Result<()> {
    let more = r#"void lowered(void);
        asm(".text; lowered: push %rbp; mov %rsp, %rbp; mov depth(%rip), %edx; mov %rsp, %rcx; sub %rdx, %rcx;"
            "mov %rcx, %rsp; movb $1, 64(%rcx); leave; ret");"#;
    assert_eq!(findings(more, "depth = 8000, run(stack, lowered);")?.0, [""; 0]);
    let mut found = findings(more, "depth = 20000, run(stack, lowered);")?.0;
    found.dedup();
    assert_eq!(found, ["underflow 16384"]);
    Ok(())
}

#[test]
fn a_handlers_frame_counts() -> Result<()> {
    let raised = "signal(SIGUSR1, ignore), depth = getpid(), run(stack, interrupted);";
    assert_eq!(findings("", raised)?.0, ["underflow 16384"]);
    let on_alternate = |stack: &str, size: u32| {
        let action = "sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore, .sa_flags = SA_ONSTACK}, 0)";
        findings(
            "",
            &format!("malloc(60000), sigaltstack(&(stack_t){{{stack}, 0, {size}}}, 0), {action}; {raised}")
                .replace("signal(SIGUSR1, ignore), ", ""),
        )
    };
    assert_eq!(on_alternate("below", 60000)?.0, [""; 0]);
    assert_eq!(on_alternate("below", 60200)?.0, ["overflow 60000"]);
    Ok(())
}

#[test]
fn a_threads_stack_is_checked_too() -> Result<()> {
    let body = "pthread_t it; pthread_attr_t how; pthread_attr_init(&how), pthread_attr_setstack(&how, stack, 16384);
        depth = 1500, pthread_create(&it, &how, thread, 0), pthread_join(it, 0);";
    assert_eq!(findings("", body)?.0, ["underflow 16384"]);
    Ok(())
}

#[test]
fn running_on_a_freed_stack_is_a_use_after_free() -> Result<()> {
    let body = "malloc(8), prepare(&task, stack, 16384, deep), free(stack), depth = 3, swapcontext(&home, &task);";
    let mut found = findings("", body)?.0;
    found.dedup();
    assert_eq!(found, ["use-after-free 16384"]);
    Ok(())
}

#[test]
fn the_next_stack_may_begin_just_below_one_that_is_nearly_full() -> Result<()> {
    let more = "CALLED static void full(void) { volatile char room[16000]; room[0] = swapcontext(&task, &other); }";
    assert_eq!(findings(more, "depth = 100, prepare(&other, below, 60000, deep), run(stack, full);")?.0, [""; 0]);
    Ok(())
}

#[test]
fn a_new_stack_in_a_freed_ones_place_is_checked_afresh() -> Result<()> {
    let more = "CALLED static void leave(void) { descend(depth), swapcontext(&task, &home); }";
    let body = "malloc(8), run(stack, leave), free(stack), depth = 1500, run(malloc(16384), leave);";
    for flag in ["--verify", "--all-writes"] {
        assert_eq!(findings_with(flag, more, body)?.0, ["underflow 16384"], "{flag}");
    }
    Ok(())
}
