//! Bytes that several threads write: each is shown as it really was, or as unknown.

use anyhow::{Context, Result};
use support::Program;

/// Two threads run `STEP` on every cell, while the wake-ups of a third make them take turns.
const PROGRAM: &str = "#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
enum { COUNT = 400000 };
static int *cells;
static atomic_int arrived[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local volatile int seen;
static void *work(void *which) {
    long me = (long)which;
    for (int i = 0; i < COUNT; i++) {
        // Whoever is far ahead waits, so that they meet on the same cells again and again.
        if (i % 512 == 0)
            for (atomic_store_explicit(&arrived[me], i, memory_order_relaxed); arrived[!me] < i;) sched_yield();
        STEP;
    }
    return 0;
}
static void *doze(void *unused) { for (;;) usleep(20); }
int main(void) {
    pthread_t a, b;
    pthread_create(&a, 0, doze, 0);
    cells = calloc(COUNT + 512, sizeof *cells);
    pthread_create(&a, 0, work, 0), pthread_create(&b, 0, work, (void *)1);
    pthread_join(a, 0), pthread_join(b, 0);
}";

/// How many bytes `--verify` could not check, in a run where it found none wrong.
fn unknown_bytes(step: &str) -> Result<u64> {
    let source = format!("#define STEP {step}\n{PROGRAM}");
    let program = Program::build("app.c", &source, "cc -g -O2 -w -pthread $SRC -o app", vec!["./app".into()])?;
    let said = program.record(&["--verify"])?.run.stderr_text();
    assert!(said.contains(" 0 wrong"), "{step}: {said}");
    let count = said.split(" unknown").next().and_then(|before| before.rsplit(' ').next());
    Ok(count.context("no count")?.replace(',', "").parse()?)
}

#[test]
fn every_atomic_counter_is_shown_right() -> Result<()> {
    for result in ["", "seen ="] {
        assert_eq!(unknown_bytes(&format!("{result} atomic_fetch_add((atomic_int *)&cells[i], 1)"))?, 0);
    }
    Ok(())
}

#[test]
fn the_loser_of_a_race_is_not_shown() -> Result<()> {
    // The locked instructions keep the stamps moving, so that the two writes are seldom in one tie.
    unknown_bytes("((volatile int *)cells)[i] = me + 1; if (i % 3 == me) atomic_fetch_add((atomic_int *)&seen, 1)")?;
    let fill = r#"{ int *to = &cells[i], count = 256; __asm__ volatile("rep stosl" : "+D"(to), "+c"(count) : "a"(1) : "memory"); }"#;
    unknown_bytes(&format!(
        "if (me) cells[i] = 2, atomic_fetch_add((atomic_int *)&seen, 1); else if (i % 256 == 0) {fill}"
    ))
    .map(drop)
}

#[test]
fn what_a_lock_or_a_system_call_orders_stays_known() -> Result<()> {
    let locked = unknown_bytes("pthread_mutex_lock(&mutex), cells[i] += me + 1, pthread_mutex_unlock(&mutex)")?;
    let by_pipe = "if (i % 512 == 0) { static int ends[2]; if (!i && !me) pipe(ends); \\
        if (i && me) read(ends[0], (char[1]){0}, 1); if (i) cells[i] = me + 1; if (i && !me) write(ends[1], \"\", 1); }";
    // What libc has allocated and never filled is unknown too.
    assert!(locked < 100 && unknown_bytes(by_pipe)? < 100, "{locked}");
    Ok(())
}
