//! The text report of real crashes, word for word. `INSTA_UPDATE=always` rewrites the snapshots.

use anyhow::Result;
use support::Case;

/// The words after which a number differs between runs, or between versions of libc.
const BEFORE_VARYING: [&str; 3] = ["event", "pid", "block"];

/// Keeps sizes, and values too wide to be addresses. The top chunk's size is as long as a short address.
fn mask_word(previous: &str, word: &str) -> String {
    if let Some(rest) = word.strip_prefix("0x") {
        let after = rest.trim_start_matches(|it: char| it.is_ascii_hexdigit());
        if (5..=12).contains(&(rest.len() - after.len())) {
            return format!("0x_{after}");
        }
    } else if BEFORE_VARYING.contains(&previous.trim_start_matches('(')) && word.starts_with(char::is_numeric) {
        return format!("N{}", word.trim_start_matches(char::is_numeric));
    }
    word.to_owned()
}

fn mask_line(line: &str) -> String {
    if line.starts_with("Recorded ") {
        return format!("Recorded _{}", line.rfind(", with").map_or(".", |at| &line[at..]));
    }
    // The underline's column is the compiler's choice.
    if let Some((gutter, rest)) = line.split_once('|').filter(|(_, rest)| rest.trim_start().starts_with('^')) {
        return format!("{gutter}| ^{}", rest.trim_start().trim_start_matches('^'));
    }
    // The message is libc's, and `tests/cases` holds it against the one that the program prints.
    let line = line.split_once("aborted: ").map_or(line.to_owned(), |(start, _)| format!("{start}aborted: _"));
    let pairs = [""].into_iter().chain(line.split(' ')).zip(line.split(' '));
    Vec::from_iter(pairs.map(|(previous, word)| mask_word(previous, word))).join(" ")
}

/// How many stores a copy in libc takes depends on the processor, and its name on libc's debug info.
fn mask_library_copy(line: &str) -> String {
    if line.starts_with("   = through ") && line.contains("libc.so") {
        "   = through libc".to_owned()
    } else if line.starts_with("   = at event ") || line.starts_with("   = first at event ") {
        "   = at events _".to_owned()
    } else if let Some(((kind, _), (_, block))) = line.split_once(": ").zip(line.split_once(" past the end ")) {
        format!("{kind}: _ past the end {block}")
    } else {
        line.to_owned()
    }
}

/// Of the stack listing, only the rows in `source` stay.
fn masked(report: &str, source: &str) -> String {
    let (mut is_stack, is_library_copy) = (false, report.contains("   = through "));
    let lines = report.lines().filter_map(|line| {
        is_stack &= !line.is_empty();
        if is_stack {
            return line
                .contains(source)
                .then(|| format!("     {}", Vec::from_iter(line.split_whitespace()).join(" ")));
        }
        is_stack = line.ends_with("stack, innermost first:");
        Some(if is_library_copy { mask_line(&mask_library_copy(line)) } else { mask_line(line) })
    });
    Vec::from_iter(lines).join("\n")
}

fn check(name: &str, source: &str) -> Result<()> {
    let program = Case::named(&format!("faults/{source}"))?.build_unfortified()?;
    let report = masked(&program.record(&[])?.text()?, source);
    insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!(name, report) });
    Ok(())
}

macro_rules! snapshots {
    ($($name:ident: $source:literal,)*) => {$(
        #[test]
        fn $name() -> Result<()> {
            check(stringify!($name), $source)
        }
    )*};
}

snapshots! {
    double_free_error_path: "double-free-error-path.c",
    forked_child: "forked-child.c",
    harmless_then_assert: "harmless-then-assert.c",
    inclusive_range: "inclusive-range.cpp",
    memcpy_forgot_header: "memcpy-forgot-header.c",
    negative_index: "negative-index.c",
    null_after_overflow: "null-after-overflow.c",
    overwritten_callback: "overwritten-callback.c",
    overwritten_pointer_freed: "overwritten-pointer-freed.c",
    segv_far_away: "segv-far-away.c",
    skips_into_neighbour: "skips-into-neighbour.c",
    tcache_late_release: "tcache-late-release.c",
    thread_write_after_free: "thread-write-after-free.cpp",
    two_bugs: "two-bugs.c",
    two_headers_first_fatal: "two-headers-first-fatal.c",
    two_headers_second_fatal: "two-headers-second-fatal.c",
    unchecked_null: "unchecked-null.c",
}

/// No snapshot, since every amount in this report depends on the size of the heap.
#[test]
fn a_loop_that_leaves_the_heap_is_the_cause_of_its_fault() -> Result<()> {
    let program = Case::named("faults/runs-off-the-heap.c")?.build_unfortified()?;
    let report = program.record(&[])?.text()?;
    for wanted in [
        "The cause is an overflow at runs-off-the-heap.c:12 in fill.\n",
        "72..79  size of the top chunk",
        "= the overflow went on until it left mapped memory\n",
    ] {
        assert!(report.contains(wanted), "{report}");
    }
    Ok(())
}

#[test]
fn a_backward_copy_is_measured_to_its_end_inside_a_live_neighbour() -> anyhow::Result<()> {
    let report = Case::named("faults/backward-copy.c")?.build()?.record(&[])?.report()?;
    let writes = report["findings"].as_array().into_iter().flatten().filter(|it| it["kind"] != "read-overflow");
    assert_eq!(Vec::from_iter(writes.map(|it| it["illegal"]["size"].as_u64())), [Some(100 + 4500 - 2000)]);
    Ok(())
}

#[test]
fn of_words_with_the_same_value_the_one_in_a_block_is_fatal() -> anyhow::Result<()> {
    let source = "#include <stdlib.h>
        #include <string.h>
        int main(void) { char *name = malloc(24), **link = calloc(1, 24); memset(name, 'B', 40); return **link; }";
    let report = support::Program::from_c(source)?.record(&[])?.report()?;
    let hits = report["crash"]["damage"].as_array().into_iter().flatten();
    assert_eq!(Vec::from_iter(hits.filter(|hit| hit["fatal"] == true).map(|hit| &hit["target"])), ["block"]);
    Ok(())
}
