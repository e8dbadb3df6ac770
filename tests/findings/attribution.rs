//! Each mistake is a finding of its own, and is held against the block that was meant.

use anyhow::Result;
use serde_json::{Value, json};
use support::{Program, Recording, hunt_in};

const HEADERS: &str = "#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
";

fn record(source: &str) -> Result<(Program, Recording)> {
    let program = Program::from_c(&format!("{HEADERS}{source}"))?;
    let recording = program.record_faithfully()?;
    Ok((program, recording))
}

/// The kind, the block's size and the offset of each finding.
fn findings(recording: &Recording) -> Result<Value> {
    let report = recording.report()?;
    let all = report["findings"].as_array().into_iter().flatten();
    Ok(all.map(|it| json!([it["kind"], it["block"]["size"], it["offset"]])).collect())
}

#[test]
fn one_library_call_can_make_two_mistakes() -> Result<()> {
    let source = r#"
        int main(void) {
            char *a = malloc(4), *b = malloc(5), *c = malloc(16), *stale = malloc(64);
            int ends[2];
            sscanf("abcdef ghijkl", "%s %s", a, b);
            free(stale);
            if (pipe(ends) || write(ends[1], "forty bytes, which fill both of the two.", 40) < 0) return 1;
            readv(ends[0], (struct iovec[]){{c, 20}, {stale + 32, 16}}, 2);
        }"#;
    let wanted = json!([["overflow", 4, 4], ["overflow", 5, 5], ["overflow", 16, 16], ["use-after-free", 64, 32]]);
    assert_eq!(findings(&record(source)?.1)?, wanted);
    Ok(())
}

#[test]
fn the_pieces_of_one_sprintf_are_one_mistake() -> Result<()> {
    let source = r#"
        char word[200];
        int main(void) {
            char *line = malloc(40), *live = malloc(40), *freed = malloc(400);
            free(freed);
            memset(word, 'x', 60);
            sprintf(line, "%s-%s!%s", word, word, word);
        }"#;
    assert_eq!(findings(&record(source)?.1)?, json!([["overflow", 40, 40]]));
    Ok(())
}

#[test]
fn one_line_that_copies_to_block_after_block_makes_a_mistake_with_each() -> Result<()> {
    let source = r#"
        char from[64];
        int main(void) {
            char *rows[] = {malloc(32), malloc(32), malloc(32)};
            free(rows[2]);
            for (int i = 0; i < 3; i++) memcpy(rows[i], from, i < 2 ? 33 : 32);
        }"#;
    let (_program, recording) = record(source)?;
    assert_eq!(findings(&recording)?, json!([["overflow", 32, 32], ["overflow", 32, 32], ["use-after-free", 32, 0]]));
    assert!(recording.text()?.contains("offset 32: 1 byte too far"), "{}", recording.text()?);
    Ok(())
}

#[test]
fn a_freed_row_is_told_from_a_loop_that_walks_into_a_freed_block() -> Result<()> {
    let source = r#"
        struct wide { long front[4], last; };
        int main(void) {
            int *rows[] = {malloc(400), malloc(400), malloc(400)};
            struct wide *array = malloc(400);
            void *behind = malloc(300);
            free(rows[1]), free(behind);
            for (int i = 0; i < 3; i++) for (int j = 0; j < 100; j++) rows[i][j] = j;
            for (int i = 0; i <= 10; i++) array[i].last = i;
            _exit(0);
        }"#;
    assert_eq!(findings(&record(source)?.1)?, json!([["use-after-free", 400, 0], ["overflow", 400, 432]]));
    Ok(())
}

#[test]
fn the_handlers_of_fork_are_the_programs_code() -> Result<()> {
    let source = r#"
        char *name, *stale;
        void before(void) { name[10] = 1; }
        void in_child(void) { memset(stale + 20, 0, 1); }
        int main(void) {
            name = malloc(10), stale = malloc(64);
            free(stale);
            pthread_atfork(before, 0, in_child);
            if (fork()) wait(0);
        }"#;
    assert_eq!(findings(&record(source)?.1)?, json!([["overflow", 10, 10], ["use-after-free", 64, 20]]));
    Ok(())
}

#[test]
fn a_crash_keeps_its_cause_when_a_sibling_made_the_same_mistake_first() -> Result<()> {
    let source = r#"
        int main(void) {
            char *name = malloc(24), *next = malloc(2000), *last = malloc(24);
            for (int is_fatal = 0; is_fatal < 2; is_fatal++) {
                if (!fork()) {
                    for (int i = 0; i < 25 + 7 * is_fatal; i++) name[i] = is_fatal ? 'A' : 0xe1;
                    if (is_fatal) free(next);
                    _exit(0);
                }
                wait(0);
            }
        }"#;
    let report = record(source)?.1.report()?;
    let [harmless, fatal] = [0, 1].map(|index| &report["findings"][index]);
    assert_eq!(json!([harmless["process"], fatal["process"], report["crash"]["cause"]]), json!([2, 3, 1]));
    Ok(())
}

#[test]
fn every_write_of_a_copy_through_a_neighbour_has_the_findings_block() -> Result<()> {
    let source = "char from[4096]; int main(void) { char *a = malloc(100), *b = malloc(2000); memcpy(a, from, 1500); }";
    let (program, recording) = record(source)?;
    assert_eq!(findings(&recording)?, json!([["overflow", 100, 100]]));
    let question = "SELECT DISTINCT block FROM writes WHERE origin = 'program'";
    let answer = hunt_in(program.folder(), &["query", "case.hunt", question, "--format", "csv"])?.stdout_text();
    assert_eq!(Vec::from_iter(answer.lines()), ["block", "1"]);
    Ok(())
}
