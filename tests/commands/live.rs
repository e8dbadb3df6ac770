//! `--live`, and a report on a trace that still grows.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use anyhow::Result;
use support::{Program, hunt, hunt_in, json_report};

/// It waits for a line after each round, and ends by itself if the test has failed.
const SERVER: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static void known(char *name) { name[12] = 0; }
static void serve(void) {
    char *name = malloc(10);
    name[10] = 0;
    known(name);
}
int main(void) {
    alarm(100);
    for (int i = 0; i < 50; i++) serve();
    getchar();
    serve();
    long *counts = malloc(64);
    free(counts);
    counts[4] = 1;
    getchar();
    *(char *)malloc(0) = 1;
}"#;

#[test]
fn each_line_is_told_once_and_while_the_program_runs() -> Result<()> {
    let program = Program::from_c(SERVER)?;
    std::fs::write(program.folder().join("known"), "function=known")?;
    let mut command = hunt();
    command
        .args(["record", "--live", "--suppressions", "known", "-o", "app.hunt", "./app"])
        .current_dir(program.folder());
    let mut recorder = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (mut input, said) = (recorder.stdin.take().unwrap(), BufReader::new(recorder.stderr.take().unwrap()));
    let mut lines = said.lines().map_while(Result::ok);
    let first = "hunt: overflow at app.c:7 in serve: 1 write past the end of a 10-byte block (allocated at app.c:6)";
    assert_eq!(lines.next().unwrap(), first);

    let (text, report) =
        (hunt_in(program.folder(), &["report"])?.stdout_text(), json_report(&program.folder().join("app.hunt"))?);
    assert!(text.starts_with("app is still running.\n") && text.contains("app.c:7 in serve"), "{text}");
    assert_eq!([&report["still_recording"], &report["complete"]], [true, false]);
    assert_eq!(report["flaws"], serde_json::json!(["it is still being recorded"]));
    hunt_in(program.folder(), &["symbolize", "app.hunt"])?.assert_refused(2, "still being recorded");

    input.write_all(b"\n")?;
    assert!(lines.next().unwrap().starts_with("hunt: use-after-free at app.c:17 in main"));
    input.write_all(b"\n")?;
    assert!(lines.next().unwrap().starts_with("hunt: overflow at app.c:19 in main"));
    assert_eq!(lines.next().unwrap(), "hunt: app exited with status 0.");
    assert!(recorder.wait()?.success());
    assert!(json_report(&program.folder().join("app.hunt"))?["still_recording"].is_null());
    Ok(())
}
