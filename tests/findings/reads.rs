//! Bad reads of real programs, beside bad writes and crashes.

use anyhow::Result;
use support::{Case, Program, hunt_in};

#[test]
fn a_thousand_harmless_reads_do_not_hide_the_fatal_write() -> Result<()> {
    let source = "#include <stdlib.h>
        long sum;
        void look(void) { for (int i = 0; i < 1000; i++) { char *it = malloc(100); sum += it[100]; } }
        int main() { look();
            char *name = malloc(24); long **table = malloc(24); table[0] = &sum;
            for (int i = 0; i < 40; i++) name[i] = i < 24 || i >= 32 ? 'x' : i == 24 ? 0x21 : 0;
            look();
            return *table[0]; }";
    let text = Program::from_c(source)?.record_faithfully()?.text()?;
    assert!(text.contains("The cause is an overflow at app.c:6 in main. There are 2,000 other findings."), "{text}");
    Ok(())
}

#[test]
fn a_harmless_read_explains_no_later_null_pointer() -> Result<()> {
    let source = "#include <stdlib.h>
        long *unset;
        int main() { long *it = malloc(40); it[3] = 7; free(it); return it[3] ? *unset : 0; }";
    let text = Program::from_c(source)?.record_faithfully()?.text()?;
    assert!(text.contains("1 finding: a read after free at app.c:3 in main. Nothing ties it to the crash."), "{text}");
    Ok(())
}

#[test]
fn an_update_in_two_instructions_is_one_finding() -> Result<()> {
    let source = "#include <stdlib.h>
        int main() { int *counts = calloc(2, 4), *other = calloc(2, 4);
            for (int i = 0; i < 4; i++) counts[i] = counts[i] * 3 + 1;
            other[2] = other[3]; }";
    let program = Program::from_c(source)?;
    program.record_faithfully()?;
    let sql = "SELECT kind, count, (SELECT count(*) FROM reads WHERE finding = id) FROM findings";
    let rows = hunt_in(program.folder(), &["query", "case.hunt", sql, "--format", "csv"])?.stdout_text();
    let wanted = [r#""overflow",2,2"#, r#""read-overflow",1,1"#, r#""overflow",1,0"#];
    assert_eq!(Vec::from_iter(rows.lines().skip(1)), wanted);
    Ok(())
}

#[test]
fn the_report_says_what_the_fatal_read_saw() -> Result<()> {
    let text = Case::named("reads/list-free-then-next.c")?.build()?.record_faithfully()?.text()?;
    for words in
        ["The cause is a read after free", "at offset 0, in its free-list link", "that the bad read had loaded"]
    {
        assert!(text.contains(words), "no {words:?} in:\n{text}");
    }
    Ok(())
}

#[test]
fn a_read_fails_a_job_unless_reads_are_not_checked() -> Result<()> {
    let program = Case::named("reads/one-byte-lookahead.c")?.build()?;
    assert_eq!(program.record(&["--error-exitcode", "99"])?.run.status, 99);
    let sql = ["query", "case.hunt", "SELECT size, block_offset, length(data) FROM reads", "--format", "csv"];
    assert_eq!(hunt_in(program.folder(), &sql)?.stdout_text().lines().nth(1), Some("1,11,1"));

    let unchecked = program.record(&["--error-exitcode", "99", "--no-reads"])?.run;
    assert_eq!(unchecked.status, 0);
    assert!(unchecked.stderr_text().contains("Reads were not checked."), "{}", unchecked.stderr_text());
    Ok(())
}

#[test]
fn a_compare_and_swap_that_fails_has_read() -> Result<()> {
    let source = "#include <stdlib.h>
        int main(void) { long *it = calloc(1, 64); free(it); return __sync_bool_compare_and_swap(it + 4, 1, 2); }";
    assert_eq!(support::Program::from_c(source)?.record(&[])?.report()?["findings"][0]["kind"], "read-after-free");
    Ok(())
}

/// The page that `strlen` runs into is made readable by the handler, so the signal is sure to interrupt it.
#[test]
fn a_handler_is_checked_also_where_it_interrupts_a_string_routine() -> Result<()> {
    let source = "#include <signal.h>\n#include <stdlib.h>\n#include <string.h>\n#include <sys/mman.h>
        char *page, *freed, seen;
        void open_page(int number) { seen = freed[40]; mprotect(page, 4096, PROT_READ); }
        int main(void) { page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        freed = malloc(64); free(freed); signal(SIGSEGV, open_page); return strlen(page); }";
    let report = support::Program::from_c(source)?.record_faithfully()?.report()?;
    assert_eq!(
        (report["findings"][0]["kind"].as_str(), report["findings"][1].is_null()),
        (Some("read-after-free"), true)
    );
    Ok(())
}
