//! `hunt symbolize`

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use support::{Program, Run, hunt, hunt_in, json_report, lacks, run};

const SOURCE: &str = r#"#include <stdlib.h>
struct order { long id; char *note; };
__attribute__((noinline)) static void *allocate(size_t size) { void *block = malloc(size); if (!block) abort(); return block; }
__attribute__((noinline)) static int peek(struct order *order, int factor) { return *order->note * factor; }
int main(int argc, char **argv) {
    struct order *volatile order = allocate(sizeof *order);
    free(order);
    order->note = 0;
    return peek(order, argc + 6);
}"#;

/// `full` keeps its debug information, and `app` has it in `symbols/deep/any-name`.
const BUILD: &str = "cc -g -O1 -fno-builtin -w -Wl,--build-id $SRC -o full && mkdir -p symbols/deep other &&
    objcopy --only-keep-debug full symbols/deep/any-name && strip full -o app && cc -g -O0 -w $SRC -o other/app.debug";

fn recorded() -> Result<Program> {
    let program = Program::build("app.c", SOURCE, BUILD, vec!["./app".to_owned()])?;
    assert!(program.record(&[])?.text()?.contains("No lines in app: `hunt symbolize"));
    fs::remove_file(program.folder().join("app"))?;
    Ok(program)
}

fn symbolize(program: &Program, options: &[&str], servers: &str) -> Result<Run> {
    let mut command = hunt();
    command.args(["symbolize", "case.hunt"]).args(options).current_dir(program.folder());
    run(command.env("DEBUGINFOD_URLS", servers).env("DEBUGINFOD_CACHE_PATH", program.folder().join("cache")))
}

/// What needs debug information, and is the same in each run.
fn named(program: &Program, trace: &str) -> Result<Value> {
    let report = json_report(&program.folder().join(trace))?;
    let (finding, crash) = (&report["findings"][0], &report["crash"]);
    let variables = Vec::from_iter(crash["variables"].as_array().unwrap().iter().map(|it| [&it["name"], &it["text"]]));
    let place = |frame: &Value| json!([frame["function"], frame["file"], frame["line"], frame["column"]]);
    Ok(json!([
        place(&finding["stack"][0]),
        place(&crash["stack"][0]),
        finding["field"],
        finding["block"]["type"],
        variables,
        report["complete"]
    ]))
}

#[test]
fn a_debug_file_alone_gives_what_the_unstripped_program_would_have() -> Result<()> {
    let program = recorded()?;
    hunt_in(program.folder(), &["record", "-o", "full.hunt", "./full"])?;
    let (wanted, trace) = (named(&program, "full.hunt")?, program.folder().join("case.hunt"));
    assert_eq!([&wanted[2], &wanted[3], &wanted[4][1]], [&json!("note"), &json!("order"), &json!(["factor", "7"])]);

    let before = fs::read(&trace)?;
    let said = symbolize(&program, &["--debug-dir", "other"], "")?.stdout_text();
    assert!(said.contains("/app: stays unnamed") && fs::read(&trace)? == before, "{said}");
    let said = symbolize(&program, &["--debug-dir", "symbols"], "")?.stdout_text();
    assert!(said.contains("/app: named from symbols/deep/any-name\n"), "{said}");
    assert_eq!((named(&program, "case.hunt")?, trace.metadata()?.permissions().mode() & 0o777), (wanted, 0o600));
    let text = hunt_in(program.folder(), &["report", "case.hunt"])?.stdout_text();
    assert!(text.contains("order->note = 0;") && !text.contains("hunt symbolize"), "{text}");
    assert!(
        symbolize(&program, &["--debug-dir", "symbols"], "")?
            .stdout_text()
            .ends_with("Nothing was added to case.hunt.\n")
    );
    Ok(())
}

#[test]
fn source_can_follow_later_from_another_folder() -> Result<()> {
    let program = recorded()?;
    fs::rename(program.folder().join("app.c"), program.folder().join("other/app.c"))?;
    assert!(symbolize(&program, &["--debug-dir", "symbols"], "")?.stdout_text().contains("1 source file not found"));
    symbolize(&program, &["--debug-dir", "symbols", "--source-dir", "other"], "")?;
    assert!(hunt_in(program.folder(), &["report", "case.hunt"])?.stdout_text().contains("order->note = 0;"));
    Ok(())
}

#[test]
fn a_server_gives_debug_information_and_source_and_is_asked_only_if_named() -> Result<()> {
    if lacks("debuginfod")? {
        return Ok(());
    }
    let program = recorded()?;
    let publish = r#"to=server/buildid/$(readelf -n full | awk '/Build ID/ {print $3}'); mkdir -p "$to/source$PWD" &&
        mv symbols/deep/any-name "$to/debuginfo" && mv app.c "$to/source$PWD" && mkdir spy &&
        printf '#!/bin/sh\ntouch asked' > spy/debuginfod-find && chmod +x spy/*"#;
    assert_eq!(run(Command::new("sh").args(["-c", publish]).current_dir(program.folder()))?.status, 0);
    let spied = |servers| {
        let mut command = hunt();
        command.args(["symbolize", "case.hunt"]).env("PATH", "spy:/usr/bin:/bin").env("DEBUGINFOD_URLS", servers);
        run(command.current_dir(program.folder())).map(|_| program.folder().join("asked").exists())
    };
    assert_eq!([spied(" ")?, spied("file:///absent")?], [false, true]);

    symbolize(&program, &["-o", "named.hunt"], &format!("file://{}/server", program.folder().display()))?;
    assert!(hunt_in(program.folder(), &["report", "named.hunt"])?.stdout_text().contains("order->note = 0;"));
    assert!(!hunt_in(program.folder(), &["report", "case.hunt"])?.stdout_text().contains("app.c"));
    Ok(())
}

#[test]
fn a_failure_leaves_every_file_as_it_was() -> Result<()> {
    let program = recorded()?;
    let files = || -> Result<_> {
        Ok((fs::read_dir(program.folder())?.count(), fs::read(program.folder().join("case.hunt"))?))
    };
    let before = files()?;
    symbolize(&program, &["--debug-dir", "absent"], "")?.assert_refused(2, "cannot list absent");
    symbolize(&program, &["--debug-dir", "symbols", "-o", "app.c"], "")?.assert_refused(2, "is not a trace");
    symbolize(&program, &["--debug-dir", "symbols", "-o", "other"], "")?.assert_refused(2, "no regular file");
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        r#"ulimit -f 4; exec "$0" symbolize case.hunt --debug-dir symbols"#,
        env!("CARGO_BIN_EXE_hunt"),
    ]);
    run(limited.current_dir(program.folder()))?.assert_refused(2, "cannot write case.hunt");
    assert!(files()? == before);
    Ok(())
}

#[test]
fn a_trace_that_was_cut_off_gets_its_names_and_stays_incomplete() -> Result<()> {
    let program = recorded()?;
    let trace = fs::File::options().write(true).open(program.folder().join("case.hunt"))?;
    trace.set_len(trace.metadata()?.len() - 5)?;
    symbolize(&program, &["--debug-dir", "symbols"], "")?;
    let named = named(&program, "case.hunt")?;
    assert_eq!([&named[0][0], &named[5]], [&json!("main"), &json!(false)]);
    Ok(())
}

#[test]
fn a_trace_of_format_1_reads_the_same_afterwards() -> Result<()> {
    let (folder, sample) = (tempfile::tempdir()?, concat!(env!("CARGO_MANIFEST_DIR"), "/traces/samples/v1/crash.hunt"));
    assert_eq!(
        run(hunt().args(["symbolize", sample, "-o", "new.hunt"]).env_remove("DEBUGINFOD_URLS").current_dir(&folder))?
            .status,
        0
    );
    assert_eq!(json_report(&folder.path().join("new.hunt"))?, json_report(sample.as_ref())?);
    Ok(())
}
