//! The program's own filter lets every bad read through, whatever the size of the block and however loads are grouped.

use std::collections::BTreeMap;

use anyhow::Result;
use hunt_traces::IncidentKind;
use hunt_traces::read::Trace;
use support::Program;

/// `STEP` runs on a block of each size from `FIRST` on, between two live ones, and counts its bad reads.
const PROGRAM: &str = "#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static char out[8192];
static volatile long seen;
#define AT(type, offset) (*(volatile type *)(p + (offset)))
int main(void) {
    int bad = 0;
    for (size_t n = FIRST; n < 5000; n += n < 300 ? 1 : 97) {
        char *before = malloc(n), *volatile hidden = malloc(n), *p = hidden, *after = malloc(n);
        memset(p, 'x', n);
        STEP;
        free(before), free(p), free(after);
    }
    printf(\"%d\", bad);
}";

/// Each bad read must lie in the trace, and no other.
fn check(first: usize, step: &str) -> Result<()> {
    let source = format!("#define FIRST {first}\n#define STEP {step}\n{PROGRAM}");
    let program = Program::build("app.c", &source, "cc -g -O2 -w -fno-builtin $SRC -o app", vec!["./app".into()])?;
    let recording = program.record(&[])?;
    let trace = Trace::open(&recording.trace)?;
    let mut lens = BTreeMap::<u64, usize>::new();
    for chunk in 0..trace.chunks().len() {
        for incident in &trace.outline(chunk)?.incidents {
            if let IncidentKind::BadRead { span, .. } = incident.kind {
                *lens.entry(span.len()).or_default() += 1;
            }
        }
    }
    let expected: usize = String::from_utf8_lossy(&recording.run.stdout).parse()?;
    assert_eq!(lens.values().sum::<usize>(), expected, "{step}: by length {lens:?}");
    Ok(())
}

#[test]
fn a_block_ends_at_its_last_byte() -> Result<()> {
    check(1, "seen = AT(char, n - 1); seen = AT(char, n); bad++")
}

#[test]
fn all_of_a_freed_block_is_marked() -> Result<()> {
    check(1, "free(p); for (size_t at = 0; at < n && at < 400; at += 8) seen = AT(char, at), bad++; p = 0")
}

#[test]
fn a_routine_is_held_to_the_bytes_that_it_is_given() -> Result<()> {
    check(1, "memcpy(out, p, n); seen = memcmp(out, p, n); memcpy(out, p, n + 1); bad++")?;
    check(1, "memcpy(out, p - 1, n); bad++")?;
    // Its ends lie in two blocks.
    check(1, "if (p < after && after - p < 8000) memcpy(out, p, after - p + 1), bad++")
}

#[test]
fn a_routine_is_held_to_the_bytes_that_its_result_shows() -> Result<()> {
    let lawful = "p[n - 1] = 0; seen = strlen(p) + (long)memchr(p, 0, n + 9)";
    check(
        40,
        &format!("{lawful}; free(p); seen = strlen(p + 32); seen = (long)memchr(p + 32, 'x', 5); bad += 2; p = 0"),
    )
}

#[test]
fn one_bad_field_among_good_ones_is_found() -> Result<()> {
    check(24, "seen = AT(long, 0) + AT(char, 9) + AT(long, 16) + AT(char, 23) + AT(char, 25); bad += n <= 25")?;
    // The base is not aligned.
    check(24, "hidden += n - 21; p = hidden; seen = AT(long, 0) + AT(char, 12) + AT(char, 21); p += 21 - n; bad++")?;
    check(24, "seen = AT(char, -1) + AT(long, 0) + AT(long, 16); bad++")
}
