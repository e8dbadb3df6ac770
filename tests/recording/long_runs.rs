//! Recordings that outgrow `--max-size`.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hunt_replayer::{OwnCode, PATIENT, Recording, Span};
use support::{Program, TIME_LIMIT, hunt, json_report, run};

const LIMIT: u64 = 16 << 20;

/// Overflows into a pointer, makes as many rounds of noise as its argument says, and follows the pointer.
/// Each block that matters has a size of its own.
const OVERFLOWS_EARLY: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static unsigned long state = 1;
static void churn(unsigned long *noise, long rounds) {
    while (rounds--)
        for (int i = 0; i < 1000; i++) {
            state ^= state << 13, state ^= state >> 7, state ^= state << 17;
            noise[i] = state;
        }
}
int main(int argc, char **argv) {
    long rounds = atol(argv[1]);
    long *counts = malloc(24), **holder = malloc(16);
    char *doomed = malloc(333);
    unsigned long *noise = malloc(8000);
    *holder = counts;
    for (int i = 0; i < 5; i++) counts[i] = 0x414141414140;
    if (argc > 2 && fork()) return free(counts), 0;
    churn(noise, 1500);
    char *kept = malloc(777);
    kept[0] = 1;
    free(doomed);
    churn(noise, 4000);
    fclose(fopen("wrapped", "w"));
    churn(noise, rounds);
    free(malloc(1));
    return **holder;
}"#;

fn program(arguments: &[&str]) -> Result<Program> {
    let mut program = Program::from_c(OVERFLOWS_EARLY)?;
    program.argv.extend(arguments.iter().map(|it| it.to_string()));
    Ok(program)
}

/// The sizes of the program's own blocks that are live at the crash or the trace's end, each with a known stack.
fn live_sizes(recording: &Recording) -> Result<Vec<u64>> {
    let at = recording.crash().map_or(recording.last_event(), |crash| crash.event);
    let space = recording.space_meant(at, None).context("no space")?;
    let mut sizes = Vec::new();
    for block in recording.live_in(space, at, Span::ALL, PATIENT)? {
        let life = recording.life_of(block).context("no life")?;
        let stack = recording.stack(life.block.allocated.stack);
        ensure!(stack.lead().is_some_and(|frame| frame.line.is_some()), "block {} has no line", block.id);
        sizes.push(block.span.len());
    }
    sizes.retain(|size| [24, 16, 333, 8000, 777].contains(size));
    Ok(sizes)
}

#[test]
fn an_early_overflow_explains_a_late_crash_within_the_limit() -> Result<()> {
    let program = program(&["2000"])?;
    let (trace, done) = (program.folder().join("case.hunt"), AtomicBool::new(false));
    let (recorded, largest) = thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut largest = 0;
            while !done.load(Ordering::Relaxed) {
                thread::sleep(Duration::from_millis(1));
                largest = largest.max(fs::metadata(&trace).map_or(0, |status| status.len()));
            }
            largest
        });
        let recorded = program.record(&["--max-size", "16M", "--verify"]);
        done.store(true, Ordering::Relaxed);
        (recorded, watcher.join().unwrap())
    });
    let recorded = recorded?;
    assert_eq!(recorded.run.status, 128 + libc::SIGSEGV, "{}", recorded.run.stderr_text());
    assert!((LIMIT / 2..=LIMIT).contains(&largest), "{largest}");

    let (report, text) = (recorded.report()?, recorded.text()?);
    assert_eq!(report["complete"], true, "{text}");
    assert!(report["dropped"][0]["first"].as_u64() > report["findings"][0]["event"].as_u64(), "{text}");
    assert!(report["totals"]["writes"].as_u64() > Some(7_500_000), "{text}");
    assert!(text.contains("The cause is an overflow at app.c:19") && text.contains("dropped:"), "{text}");
    assert!(text.contains("unless a dropped write changed that again"), "{text}");

    let recording = Recording::open(&trace, OwnCode::default())?;
    assert_eq!(live_sizes(&recording)?, [24, 16, 8000, 777]);
    let (finding, crash) = (&recording.findings()[0], recording.crash().context("no crash")?);
    let space = recording.space_of(crash.thread).context("no space")?;
    let first_byte_at = |event| recording.memory(space, event, Span::at(finding.illegal.start, 1), PATIENT);
    assert_eq!([first_byte_at(finding.event)?, first_byte_at(crash.event)?], [[Some(0x40)], [None]]);

    let sql = "select count(*) as n, (select bytes >= 8817 from heap_size order by event desc limit 1) as all_counted
               from blocks where size = 777 and freed_at is null";
    let rows = run(hunt().arg("query").arg(&trace).args([sql, "--format", "csv"]))?;
    assert_eq!(rows.stdout_text().lines().last(), Some("1,1"), "{}", rows.stderr_text());
    Ok(())
}

#[test]
fn a_forked_child_keeps_the_copies_that_it_has_not_freed() -> Result<()> {
    let program = program(&["0", "fork"])?;
    let recording = Recording::open(&program.record(&["--max-size", "16M"])?.trace, OwnCode::default())?;
    assert!(recording.flaws().is_empty() && !recording.dropped().is_empty());
    assert_eq!(live_sizes(&recording)?, [24, 16, 8000, 777]);
    Ok(())
}

/// A child overflows into a pointer and follows it. The arguments say how long it runs, and then its parent.
const CHILD_CRASHES: &str = r#"
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
static void churn(long rounds) {
    volatile unsigned long *noise = malloc(8 << 12), state = 1;
    while (rounds--) state = state * 6364136223846793005 + 1, noise[state >> 52] = state;
}
int main(int argc, char **argv) {
    if (!fork()) {
        char *name = malloc(24);
        int **holder = malloc(56);
        *holder = calloc(1, 4);
        churn(atol(argv[1]));
        memset(name, 'x', 40);
        churn(atol(argv[1]));
        return ++**holder;
    }
    wait(0);
    churn(atol(argv[2]));
}"#;

fn expect_childs_blocks_unfreed(childs_rounds: &str) -> Result<()> {
    let mut program = Program::from_c(CHILD_CRASHES)?;
    program.argv.extend([childs_rounds, "4000000"].map(str::to_owned));
    let recorded = program.record(&["--max-size", "16M"])?;
    let text = recorded.text()?;
    assert!(["cause is an overflow", "data of block", "dropped:"].iter().all(|it| text.contains(it)), "{text}");
    assert!(!text.contains("(freed)"), "{text}");
    let sql = "select count(*), count(freed_at) from blocks where size in (24, 56) and process = 2";
    let rows = run(hunt().arg("query").arg(&recorded.trace).args([sql, "--format", "csv"]))?;
    assert_eq!(rows.stdout_text().lines().last(), Some("2,0"), "{}", rows.stderr_text());
    Ok(())
}

#[test]
fn history_that_is_dropped_after_a_child_has_ended_frees_none_of_its_blocks() -> Result<()> {
    expect_childs_blocks_unfreed("0")
}

#[test]
fn a_child_whose_own_history_is_dropped_keeps_the_blocks_that_it_left() -> Result<()> {
    expect_childs_blocks_unfreed("1000000")
}

#[test]
fn a_neighbour_whose_whole_life_was_dropped_is_not_called_unused() -> Result<()> {
    let source = "#include <stdlib.h>
        #include <string.h>
        static void churn(long rounds) {
            volatile unsigned long *noise = malloc(8 << 12), state = 1;
            while (rounds--) state = state * 6364136223846793005 + 1, noise[state >> 52] = state;
        }
        int main(void) {
            char *early = malloc(24), *next = malloc(24), *spacer = malloc(40);
            churn(600000);
            free(spacer);
            char *neighbour = malloc(40);
            churn(600000);
            for (int i = 0; i < 80; i++) early[i] = i == 24 ? 0x21 : i == 56 ? 0x31 : 0;
            churn(600000);
            free(neighbour);
            churn(4000000);
        }";
    let text = Program::from_c(source)?.record(&["--max-size", "16M"])?.text()?;
    assert!(text.contains("memory whose history was dropped") && !text.contains("outside any block"), "{text}");
    Ok(())
}

#[test]
fn a_recorder_killed_while_it_wraps_leaves_a_readable_trace() -> Result<()> {
    let program = program(&["1000000"])?;
    let trace = program.folder().join("case.hunt");
    let mut command = hunt();
    command.args(["record", "--max-size", "16M", "-o"]).arg(&trace).args(&program.argv);
    let mut recorder = command.current_dir(program.folder()).process_group(0).stderr(Stdio::null()).spawn()?;
    let has_dropped = || Recording::open(&trace, OwnCode::default()).is_ok_and(|it| !it.dropped().is_empty());
    let started = Instant::now();
    while !(program.folder().join("wrapped").exists() && has_dropped()) && started.elapsed() < TIME_LIMIT {
        thread::sleep(Duration::from_millis(5));
    }
    // SAFETY: no memory is involved. The child has not been reaped, so the group's id is still its own.
    unsafe { libc::killpg(recorder.id() as libc::pid_t, libc::SIGKILL) };
    recorder.wait()?;

    assert!(fs::metadata(&trace)?.len() <= LIMIT);
    let report = json_report(&trace)?;
    assert_eq!((&report["complete"], &report["findings"][0]["kind"]), (&false.into(), &"overflow".into()));
    let recording = Recording::open(&trace, OwnCode::default())?;
    assert!(!recording.dropped().is_empty());
    assert!(recording.flaws().iter().all(|flaw| !flaw.contains("damaged")), "{:?}", recording.flaws());
    assert_eq!(live_sizes(&recording)?, [24, 16, 8000, 777]);
    Ok(())
}

/// Replaces a random one of its blocks again and again, now and then asks for a usable size, and forks once.
const CHURNS: &str = r#"
#include <malloc.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
    static unsigned long *blocks[4096];
    unsigned long state = 1;
    for (long round = 0; round < 4000000; round++) {
        state = state * 6364136223846793005 + 1;
        unsigned long **slot = &blocks[state >> 52 >> (state >> 30 & 7)];
        if (round % 64 == 0 && *slot) malloc_usable_size(*slot);
        else free(*slot), *slot = malloc(9 + (state >> 40 & 63)), **slot = state;
        if (round == 3900000 && (fork() ? wait(NULL) < 0 : (free(blocks[4000]), 1))) _exit(0);
    }
}
"#;

#[test]
fn summaries_give_the_blocks_that_the_index_gives() -> Result<()> {
    let program = Program::from_c(CHURNS)?;
    let recorded = program.record(&["--max-size", "32M"])?;
    let open = || Recording::open(&recorded.trace, OwnCode::default());
    let (sparing, whole) = (open()?, open()?);
    whole.index_blocks(PATIENT)?;
    sparing.prepare_blocks(PATIENT)?;
    assert!(sparing.bytes_read() < whole.bytes_read() / 4 * 3, "the summaries went unused");
    assert!(whole.flaws().is_empty() && !whole.dropped().is_empty());
    for range in whole.chunks().iter().rev().step_by(9) {
        for &space in whole.tables().spaces.keys() {
            let live = whole.live_in(space, range.first, Span::ALL, PATIENT)?;
            assert_eq!(sparing.live_in(space, range.first, Span::ALL, PATIENT)?, live);
            for block in live.iter().step_by(1500) {
                let around = |it: &Recording| it.blocks_in(space, range.first, block.span.aligned(512), PATIENT);
                assert_eq!(around(&sparing)?, around(&whole)?);
                assert_eq!(sparing.life(block.id, PATIENT)?, whole.life(block.id, PATIENT)?);
            }
        }
    }
    Ok(())
}

#[test]
fn an_idle_byte_beside_a_busy_one_is_known_at_the_end_without_a_search() -> Result<()> {
    let program = Program::from_c(
        "#include <stdlib.h>
        int main(void) { volatile char *pair = malloc(2); pair[0] = 7;
        for (int i = 1; i <= 10000000; i++) pair[1] = i; }",
    )?;
    let recording = Recording::open(&program.record(&[])?.trace, OwnCode::default())?;
    let end = recording.last_event();
    let space = recording.space_meant(end, None).context("no space")?;
    let pair = recording.live_in(space, end, Span::ALL, PATIENT)?[0].span;
    for (at, busy) in [(end, 128), (end.previous().previous(), 127)] {
        let mut effort = hunt_replayer::Effort::glance();
        assert_eq!(recording.recall((space, at), pair, &mut effort, PATIENT)?, [Some(7), Some(busy)]);
        assert!(!effort.is_spent());
    }
    Ok(())
}
