//! `--allocator` by address, and what it says when a routine is not there.

use std::fs;

use anyhow::Result;
use support::Program;

const OVERFLOW: &str = "
#include <stdlib.h>
int main(void) { char *name = malloc(5); for (int i = 0; i <= 5; i++) name[i] = 'x'; free(name); }";

#[test]
fn a_stripped_static_programs_malloc_is_given_by_address() -> Result<()> {
    let script = "cc -O0 -fno-builtin -static $SRC -o app && nm app > symbols && strip app";
    let program = Program::build("app.c", OVERFLOW, script, vec!["./app".into()])?;
    assert_eq!(program.record(&[])?.report()?["gaps"][0]["kind"], "no-allocator");

    let symbols = fs::read_to_string(program.folder().join("symbols"))?;
    let address =
        |name: &str| symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).map(|line| &line[..16]).unwrap();
    let flags = [
        format!("--allocator=alloc:0x{},size=1,pool=malloc", address("malloc")),
        format!("--allocator=alloc:0x{},size=1,count=2,pool=malloc", address("calloc")),
        format!("--allocator=free:app+0x{},pointer=1,pool=malloc", address("free")),
    ];
    let report = program.record(&flags.each_ref().map(String::as_str))?.report()?;
    assert_eq!(report["gaps"], serde_json::json!([]));
    let found: Vec<_> = report["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| (it["kind"].as_str(), it["offset"].as_u64()))
        .collect();
    assert_eq!(found, [(Some("overflow"), Some(5))]);
    Ok(())
}

const ARENA: &str = "#include <stdlib.h>
#include <string.h>
typedef struct { char *start; size_t used; } Arena;
char *get(Arena *it, size_t len) { it->used += len + 16; return it->start + it->used - len; }
char *grow(Arena *it, char *old, size_t len) { return memcpy(get(it, len), old, 10); }
void put(Arena *it, char *object) {}
void reset(Arena *it) { it->used = 0; }
";

fn findings_with_arena(source: &str) -> Result<Vec<String>> {
    let routines =
        ["alloc:get,size=2,arena=1", "realloc:grow,pointer=2,size=3", "free:put,pointer=2", "reset:reset,arena=1"];
    let flags = Vec::from_iter(routines.into_iter().flat_map(|routine| ["--allocator", routine]));
    let report = Program::from_c(&format!("{ARENA}{source}"))?.record(&flags)?.report()?;
    Ok(report["findings"].as_array().into_iter().flatten().map(|it| it["kind"].to_string()).collect())
}

#[test]
fn a_reset_frees_an_object_that_has_grown() -> Result<()> {
    let source =
        "int main(void) { Arena it = {malloc(4096)}; char *p = grow(&it, get(&it, 10), 100); reset(&it); p[3] = 1; }";
    assert_eq!(findings_with_arena(source)?, [r#""use-after-free""#]);
    Ok(())
}

#[test]
fn an_arena_on_the_stack_is_not_held_against_later_frames() -> Result<()> {
    let source =
        "void first(void) { char room[256]; Arena it = {room}; put(&it, get(&it, 50)); get(&it, 50); reset(&it); }
        void second(void) { char room[300], *volatile at = room; for (int i = 0; i < 300; i++) at[i] = 1; }
        int main(void) { first(); second(); }";
    assert_eq!(findings_with_arena(source)?, [""; 0]);
    Ok(())
}

#[test]
fn a_routine_that_is_nowhere_is_a_gap() -> Result<()> {
    let report = Program::from_c("int main(void) {}")?.record(&["--allocator", "alloc:pool_get,size=1"])?.report()?;
    assert_eq!(report["gaps"][0]["kind"], "no-such-routine");
    Ok(())
}

#[test]
fn an_arena_can_be_cut_from_another() -> Result<()> {
    let source = |bug: &str| {
        format!(
            "int main(void) {{
                 Arena outer = {{malloc(4096)}}, middle = {{get(&outer, 1000)}}, inner = {{get(&middle, 300)}};
                 char *first = get(&inner, 20), *second = get(&inner, 20);
                 first[0] = second[19] = 1, put(&inner, first);
                 {bug}
                 put(&middle, inner.start), put(&outer, middle.start); }}"
        )
    };
    assert_eq!(findings_with_arena(&source(""))?, [""; 0]);
    assert_eq!(findings_with_arena(&source("first[1] = 1;"))?, [r#""use-after-free""#]);
    assert_eq!(findings_with_arena(&source("memset(second, 1, 21);"))?, [r#""overflow""#]);
    assert_eq!(findings_with_arena(&source("put(&inner, first);"))?, [r#""double-free""#]);
    Ok(())
}
