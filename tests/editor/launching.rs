//! Recording first, and what can go wrong with a launch.

use std::path::Path;

use anyhow::Result;
use serde_json::json;
use support::{Editor, Program, traces_in};

const ECHOES: &str = r#"#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    printf("\033[31m%s\033[0m %s %d %d\n", argv[1], getenv("GREETING"), !getenv("HOME"), getchar());
    char *name = malloc(10);
    name[10] = 0;
    abort();
}"#;

const SERVES: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(void) {
    char *name = malloc(10);
    name[10] = 0;
    printf("%d\n", getpid());
    pause();
}"#;

#[test]
fn the_program_gets_its_arguments_and_none_of_the_protocol() -> Result<()> {
    let program = Program::from_c(ECHOES)?;
    std::fs::write(program.folder().join("known"), "kind=overflow")?;
    let launch = json!({
        "program": "./app",
        "cwd": program.folder(),
        "args": ["-o é"],
        "env": {"GREETING": "hello", "HOME": null},
        "options": ["--suppressions", "known"],
    });
    let editor = Editor::launch("/".as_ref(), launch);
    assert!(editor.console.starts_with("-o é hello 1 -1\napp aborted."), "{}", editor.console);
    assert!(editor.console.contains("1 finding suppressed.") && editor.leave());
    assert_eq!(traces_in(program.folder())?, [""; 0]);
    Ok(())
}

#[test]
fn a_launch_that_fails_says_why_and_can_be_tried_again() -> Result<()> {
    let program = Program::from_c(ECHOES)?;
    program.record(&[])?;
    let mut editor = Editor::start(program.folder());
    for (launch, why) in [
        (json!({}), "needs a `program` to record, or a `trace`"),
        (json!({"trace": "app.c"}), "it is not a hunt trace"),
        (json!({"program": "./absent"}), "./absent"),
        (json!({"program": "./absent", "trace": "case.hunt"}), "./absent"),
        (json!({"program": "./app", "trace": "app.c"}), "will not overwrite it"),
        (json!({"program": "./app", "args": "a b"}), "args: invalid type"),
        (json!({"program": "./app", "cwd": "absent"}), "cannot go to absent"),
        (json!({"program": "./app", "options": ["--gaurd"]}), "in `options`: unexpected argument '--gaurd'"),
        (json!({"program": "./app", "options": ["sh"]}), "sh is no option"),
    ] {
        let said = editor.refusal("launch", launch);
        assert!(said.contains(why), "{said}");
    }
    editor.ask("launch", json!({"trace": "case.hunt"}));
    Ok(())
}

#[test]
fn cancelling_a_recording_ends_the_program_and_opens_its_trace() -> Result<()> {
    let program = Program::from_c(SERVES)?;
    let mut editor = Editor::start(program.folder());
    let launch = editor.send("launch", json!({"program": "./app"}));
    editor.send("configurationDone", json!({}));
    editor.event("output");
    let progress = editor.event("progressStart");
    editor.ask("cancel", json!({"progressId": progress["progressId"]}));
    assert_eq!(editor.response(launch)["success"], true);
    assert_eq!(editor.stopped(), "exception main:6");
    Ok(())
}

#[test]
fn the_program_does_not_outlive_the_editor() -> Result<()> {
    let program = Program::from_c(SERVES)?;
    for is_polite in [true, false] {
        let mut editor = Editor::start(program.folder());
        editor.send("launch", json!({"program": "./app", "trace": "app.hunt"}));
        let command = format!("/proc/{}/exe", editor.event("output")["output"].as_str().unwrap().trim());
        assert!(Path::new(&command).exists());
        if is_polite {
            assert!(editor.leave())
        } else {
            drop(editor)
        }
        let has_ended =
            |_| !Path::new(&command).exists() || (std::thread::sleep(std::time::Duration::from_millis(20)), false).1;
        assert!((0..3000).any(has_ended));
    }
    Ok(())
}
