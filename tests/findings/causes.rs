//! A finding is named as the cause of a crash only as surely as the evidence allows.

use anyhow::Result;
use support::Program;

const HEADERS: &str = "#include <stdlib.h>\n#include <string.h>\nstruct node { node *next; long value; };\n";
const UNTIED: &str = "Nothing ties it to the crash";

fn expect(source: &str, words: &str) -> Result<()> {
    let script = "c++ -w -g -O0 -fno-builtin -U_FORTIFY_SOURCE $SRC -o app";
    let program = Program::build("app.cpp", &format!("{HEADERS}{source}"), script, vec!["./app".into()])?;
    let text = program.record_faithfully()?.text()?;
    assert!(text.contains(words), "no {words:?} in:\n{text}");
    Ok(())
}

#[test]
fn a_cleared_link_of_the_allocators_explains_no_null_pointer() -> Result<()> {
    expect(r#"int main() { node *it = new node; delete it; it->next = 0; return *getenv("NO_SUCH"); }"#, UNTIED)
}

#[test]
fn a_cleared_pointer_is_the_cause_as_far_as_the_null_is_known_to_be_it() -> Result<()> {
    let cleared = |end| {
        format!(
            "node *unset; int main() {{ char *name = new char[24]; node *it = new node; it->next = it;
                for (int i = 0; i < 40; i++) name[i] = i == 24 ? 0x21 : 0;
                {end}; }}"
        )
    };
    let loaded_from_it = r#"asm volatile("mov (%0), %%rdx; mov (%%rdx), %%rdx" : : "b"(it) : "rdx")"#;
    expect(&cleared(loaded_from_it), "The cause is an overflow")?;
    expect(&cleared("node *copy = it->next; return copy->value"), "The cause is an overflow")?;
    expect(&cleared("return unset->value"), UNTIED)
}

#[test]
fn a_word_that_is_spoiled_twice_over_has_changed() -> Result<()> {
    let source =
        "int main() { long *a = new long[3], *b = new long[3]; for (int i = 0; i < 2; i++) a[3] = 0; delete[] b; }";
    expect(source, "The cause is an overflow")
}

#[test]
fn an_uncaught_bad_alloc_is_not_the_heaps_doing() -> Result<()> {
    expect("int main() { char *a = new char[24], *b = new char[24]; a[24] = 'x'; new char[1L << 46]; }", UNTIED)
}

#[test]
fn a_stack_overflow_inside_the_allocator_is_not_the_heaps_doing() -> Result<()> {
    let source = "#include <sys/resource.h>
        int deeper(int n) { free(malloc(100)); return deeper(n + 1) + 1; }
        int main() { rlimit small = {1 << 20, 1 << 20}; setrlimit(RLIMIT_STACK, &small); char *a = new char[24], *b = new char[24]; a[24] = 'x'; return deeper(0); }";
    expect(source, "The cause is a stack overflow")
}

#[test]
fn one_write_has_not_run_off_where_another_line_faults() -> Result<()> {
    let source = "#include <sys/mman.h>
        int main() { char *large = new char[1 << 20];
        mmap(large - 16 - 4096, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        large[-16] = 0;
        for (long i = 0, sum = 0;; i--) sum += large[i]; }";
    expect(source, "The cause is a read before a block's start")
}
