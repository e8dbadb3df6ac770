//! Each kind of evidence that `docs/causes.md` lists: a program that gives it, and the sentence that says so.

use anyhow::Result;
use support::Program;

const SURE: &str = "The cause is";
const LIKELY: &str = "The likely cause is";

/// The first finding of a `main` with this body must be its cause. A `*` in the sentence stands for a number.
fn expect(body: &str, verdict: &str, sentence: &str) -> Result<()> {
    let source =
        format!("#include <stdlib.h>\n#include <string.h>\n#include <sys/mman.h>\nint main(void) {{\n{body}\n}}");
    let script = "cc -w -g -O0 -fno-builtin -U_FORTIFY_SOURCE $SRC -o app";
    let program = Program::build("app.c", &source, script, vec!["./app".into()])?;
    let recording = program.record(&[])?;
    let (report, text) = (recording.report()?, recording.text()?);
    let words = report["crash"]["evidence"].as_str().unwrap_or_default().split(' ');
    let words = words.map(|word| if word.starts_with(char::is_numeric) { "*" } else { word });
    assert_eq!(Vec::from_iter(words).join(" "), sentence, "{text}");
    assert!(report["crash"]["cause"] == 0 && text.contains(verdict), "{text}");
    Ok(())
}

#[test]
fn an_overwritten_pointer_was_freed() -> Result<()> {
    let body = "char **a = malloc(24), **b = malloc(24); *b = calloc(1, 64);
        for (int i = 0; i < 5; i++) a[i] = *b + 1;
        free(*b);";
    expect(body, SURE, "free was given the pointer * that the overflow had left in block *")
}

#[test]
fn the_bad_free_itself_died() -> Result<()> {
    expect("char *a = malloc(24); free(a); free(a);", SURE, "the program died inside the double free itself")
}

#[test]
fn the_bad_access_itself_faulted() -> Result<()> {
    expect("char *a = malloc(1 << 20); free(a); a[8192] = 1;", SURE, "the program died on that very access")
}

#[test]
fn the_writes_ran_out_of_mapped_memory() -> Result<()> {
    let body = "for (long *at = malloc(24);; at++) *at = 1;";
    expect(body, SURE, "the overflow went on until it left mapped memory")
}

#[test]
fn the_size_of_the_freed_chunk_was_changed() -> Result<()> {
    let body = "long *a = malloc(24), *b = malloc(24); a[3] = 1; free(b);";
    expect(body, SURE, "free checked the size field of block * which the overflow had changed")
}

/// Blocks of this size bypass glibc's caches, which check no neighbour.
#[test]
fn the_size_of_the_next_chunk_was_changed() -> Result<()> {
    let body = "long *a = malloc(2008), *b = malloc(2008); a[251] = 1; free(a);";
    expect(body, SURE, "free checked the size of the chunk after its block, which the overflow had changed")
}

#[test]
fn the_size_of_the_top_chunk_was_changed() -> Result<()> {
    let body = "long *a = malloc(2008); a[251] = -1; malloc(2008);";
    expect(body, SURE, "malloc turned to the top chunk, whose size the overflow had changed")
}

#[test]
fn a_neighbours_link_was_changed() -> Result<()> {
    let body = "static long zeros[8]; long **a = malloc(2008), *b = malloc(2008); malloc(2008);
        free(a); a[0] = zeros; free(b);";
    expect(body, SURE, "free checked its block's surroundings, where the stale write had changed a free-list link")
}

#[test]
fn a_link_that_glibc_complains_of_was_changed() -> Result<()> {
    let body = "long *a = malloc(24), *b = malloc(24); free(a); free(b); *b ^= 1; malloc(24); malloc(24);";
    expect(body, SURE, "malloc went through its free lists, in which the stale write had changed a free-list link")
}

/// The link stays aligned, so glibc follows it and faults without a message.
#[test]
fn a_changed_word_was_in_a_register() -> Result<()> {
    let body = "long *a = malloc(24), *b = malloc(24); free(a); free(b); *b ^= 1L << 60; malloc(24); malloc(24);";
    expect(body, SURE, "the stale write changed a free-list link, and malloc died with that in its registers")
}

#[test]
fn nothing_else_damaged_the_heap() -> Result<()> {
    let body = "long *a = malloc(24), *b = malloc(24); a[3] = 0x31;
        long last = (long)malloc(20000);
        mprotect((void *)((last + 20000) & -4096), 8192, PROT_READ); malloc(2008);";
    let sentence = "the overflow changed the size field of block * and nothing else is known to have damaged the heap";
    expect(body, LIKELY, sentence)
}

#[test]
fn an_overwritten_pointer_was_followed() -> Result<()> {
    let body = "char *a = malloc(24), **b = calloc(1, 24); memset(a, 'B', 40); return **b;";
    expect(body, SURE, "the program followed the pointer * that the overflow had left in block *")
}

/// The slice does not look into a call that has returned.
#[test]
fn a_null_pointer_may_be_the_cleared_one() -> Result<()> {
    let body = "char *a = malloc(24), **b = malloc(24); *b = a; memset(a, 0, 40);
        char *copy = memmove(*b, a, 0); return *copy;";
    expect(
        body,
        LIKELY,
        "the program followed a null pointer, probably the pointer * that the overflow had left in block *",
    )
}

/// Seven frees fill the thread's cache, and the list behind it only compares a chunk with its latest.
#[test]
fn a_double_free_was_accepted() -> Result<()> {
    let body = "char *all[9]; for (int i = 0; i < 9; i++) all[i] = malloc(24);
        for (int i = 0; i < 9; i++) free(all[i]);
        free(all[7]);
        for (int i = 0; i < 16; i++) memset(malloc(24), 'A', 24);";
    expect(body, LIKELY, "the allocator accepted the double free, and nothing else is known to have damaged the heap")
}
