//! `--allocator` by address, and what it says when a routine is not there.

mod support;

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

#[test]
fn a_routine_that_is_nowhere_is_a_gap() -> Result<()> {
    let report = Program::from_c("int main(void) {}")?.record(&["--allocator", "alloc:pool_get,size=1"])?.report()?;
    assert_eq!(report["gaps"][0]["kind"], "no-such-routine");
    Ok(())
}
