//! The options for rare crashes, hidden writes and CI, on real programs.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use support::{Case, Program, Recording, hunt_in, traces_in};

/// Counts its runs in a file. The third overflows, or aborts if it has an argument.
const FAILS_THE_THIRD_TIME: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    FILE *runs = fopen("runs", "a");
    fputc('x', runs);
    long number = ftell(runs);
    fclose(runs);
    char *name = malloc(10);
    if (number == 3 && argc > 1) abort();
    name[number == 3 ? 10 : 9] = 0;
    printf("run %ld\n", number);
}"#;

const TWO_HARMLESS_FINDINGS: &str = r#"
#include <stdlib.h>
static void terminate(char *name) { name[10] = 0; }
static void release(long *counts) { counts[4]--; }
int main(void) {
    static char *name;
    terminate(name = malloc(10));
    long *counts = calloc(8, sizeof *counts);
    free(counts);
    release(counts);
    return 3;
}"#;

const OVERFLOWS_AND_NEVER_ENDS: &str = r#"
#include <stdlib.h>
#include <unistd.h>
int main(void) {
    char *name = malloc(10);
    name[10] = 0;
    for (;;) usleep(1000), name[0]++;
}"#;

fn sarif(recording: &Recording, options: &[&str]) -> Result<Value> {
    Ok(serde_json::from_str(&recording.text_with(&[&["--format", "sarif"], options].concat())?)?)
}

/// What `pointer` names in each item of a list.
fn each(list: &Value, pointer: &str) -> Value {
    list.as_array().into_iter().flatten().map(|item| item.pointer(pointer).cloned().unwrap_or_default()).collect()
}

#[track_caller]
fn assert_says(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}

#[test]
fn until_failure_keeps_only_the_run_with_a_finding() -> Result<()> {
    let program = Program::from_c(FAILS_THE_THIRD_TIME)?;
    let recorded = hunt_in(program.folder(), &["record", "--until-failure", "--error-exitcode", "99", "./app"])?;
    assert_eq!((recorded.status, recorded.stdout_text().as_str()), (99, "run 1\nrun 2\nrun 3\n"));
    assert_says(&recorded.stderr_text(), "this was run 3\n");
    assert_eq!(traces_in(program.folder())?.len(), 1);
    assert_says(&hunt_in(program.folder(), &["report"])?.stdout_text(), "an overflow at app.c:11 in main");
    Ok(())
}

#[test]
fn until_failure_stops_at_a_crash_in_its_last_run() -> Result<()> {
    let mut program = Program::from_c(FAILS_THE_THIRD_TIME)?;
    program.argv.push("abort".into());
    let recording = program.record(&["--until-failure=3"])?;
    assert_eq!((recording.run.status, recording.run.stdout_text().as_str()), (128 + libc::SIGABRT, "run 1\nrun 2\n"));
    assert_eq!(recording.report()?["crash"]["signal"], "SIGABRT");
    assert_eq!(traces_in(program.folder())?.len(), 1);
    Ok(())
}

#[test]
fn until_failure_stops_at_a_fault_that_the_trace_has_no_crash_for() -> Result<()> {
    let strict_seccomp = "syscall(157, 22, 1); *(volatile int *)0 = 1;";
    let into_hunts_memory = "*(volatile long *)(0x550100000000 - 8192) = 1; sleep(60);";
    for (body, gap) in [(strict_seccomp, "seccomp"), (into_hunts_memory, "log-overwritten")] {
        let program = Program::from_c(&format!("#include <unistd.h>\nint main(void) {{ {body} }}"))?;
        let recording = program.record(&["--until-failure=2"])?;
        assert_says(&recording.run.stderr_text(), "this was run 1\n");
        assert_eq!(recording.report()?["gaps"][0]["kind"], gap);
    }
    Ok(())
}

#[test]
fn until_failure_keeps_nothing_when_no_run_fails() -> Result<()> {
    let program = Program::from_c(FAILS_THE_THIRD_TIME)?;
    let recorded = hunt_in(program.folder(), &["record", "--until-failure=2", "./app"])?;
    assert_eq!((recorded.status, recorded.stdout_text().as_str()), (0, "run 1\nrun 2\n"));
    assert_says(&recorded.stderr_text(), "no crash or finding in 2 runs");
    assert_eq!(traces_in(program.folder())?.len(), 0);
    Ok(())
}

#[test]
fn until_failure_passes_over_a_suppressed_finding() -> Result<()> {
    let program = Program::from_c(FAILS_THE_THIRD_TIME)?;
    fs::write(program.folder().join("known"), "kind=overflow")?;
    let recorded = hunt_in(program.folder(), &["record", "--until-failure=4", "--suppressions", "known", "./app"])?;
    assert_says(&recorded.stderr_text(), "no crash or finding in 4 runs");
    assert_eq!(traces_in(program.folder())?.len(), 0);
    Ok(())
}

#[test]
fn stop_on_finding_ends_an_endless_program_with_a_complete_trace() -> Result<()> {
    let program = Program::from_c(OVERFLOWS_AND_NEVER_ENDS)?;
    let recording = program.record(&["--stop-on-finding"])?;
    assert_eq!(recording.run.status, 128 + libc::SIGKILL);
    assert_says(&recording.run.stderr_text(), "after its first finding");
    let report = recording.report()?;
    assert_eq!((&report["complete"], &report["crash"]), (&json!(true), &Value::Null));
    assert_eq!(each(&report["findings"], "/kind"), json!(["overflow"]));
    Ok(())
}

#[test]
fn stop_on_finding_lets_a_run_without_one_finish() -> Result<()> {
    let program = Program::from_c(FAILS_THE_THIRD_TIME)?;
    let recorded = program.record(&["--stop-on-finding"])?.run;
    assert_eq!((recorded.status, recorded.stdout_text().as_str()), (0, "run 1\n"));
    Ok(())
}

#[test]
fn the_error_exitcode_holds_until_every_finding_is_suppressed() -> Result<()> {
    let program = Program::from_c(TWO_HARMLESS_FINDINGS)?;
    assert_eq!(program.record(&["--error-exitcode", "99"])?.run.status, 99);
    for (rules, status, count) in [
        ("function=other\nfile=pp.c\nmodule=libz*\nkind=underflow", 99, None),
        ("kind=overflow function=release", 99, None),
        ("kind=overflow", 99, Some("1 finding suppressed.")),
        ("function=term*\nkind=use-after-free", 3, Some("2 findings suppressed.")),
        ("function=main", 3, Some("2 findings suppressed.")),
        ("file=app.c", 3, Some("2 findings suppressed.")),
        ("module=app", 3, Some("2 findings suppressed.")),
    ] {
        fs::write(program.folder().join("known"), rules)?;
        let recorded = program.record(&["--error-exitcode", "99", "--suppressions", "known"])?.run;
        let verdict = recorded.stderr_text();
        let counted =
            verdict.lines().find(|line| line.ends_with(" suppressed.")).and_then(|it| it.strip_prefix("hunt: "));
        assert_eq!((recorded.status, counted), (status, count), "{rules}");
    }
    Ok(())
}

#[test]
fn printed_suppressions_cover_their_findings_and_the_trace_keeps_them() -> Result<()> {
    let program = Program::from_c(TWO_HARMLESS_FINDINGS)?;
    let printed = program.record(&[])?.text_with(&["--print-suppressions"])?;
    assert_eq!(
        Vec::from_iter(printed.lines().filter_map(|line| Some(line.split_once(" source=")?.0))),
        ["kind=overflow function=terminate file=app.c", "kind=use-after-free function=release file=app.c"]
    );
    fs::write(program.folder().join("known"), "kind=underflow".to_owned() + &printed)?;

    let recording = program.record(&["--error-exitcode", "99", "--suppressions", "known"])?;
    assert_eq!(recording.run.status, 3);
    assert_says(&recording.text_with(&["--suppressions", "known"])?, "\n2 findings suppressed.\n");
    assert_eq!(recording.text_with(&["--suppressions", "known", "--print-suppressions"])?, "");
    let report: Value =
        serde_json::from_str(&recording.text_with(&["--suppressions", "known", "--format", "json"])?)?;
    assert_eq!((&report["suppressed"], &report["findings"]), (&json!(2), &json!([])));
    assert_eq!(each(&recording.report()?["findings"], "/kind"), json!(["overflow", "use-after-free"]));
    Ok(())
}

#[test]
fn a_bad_suppressions_file_gets_one_line_before_the_program_runs() -> Result<()> {
    let program = Program::from_c(FAILS_THE_THIRD_TIME)?;
    fs::write(program.folder().join("bad"), "# known\nkind=race\n")?;
    for (file, wanted) in [("bad", "hunt: bad: line 2: `race` is no kind"), ("gone", "hunt: cannot read gone: ")] {
        hunt_in(program.folder(), &["record", "--suppressions", file, "./app"])?.assert_refused(125, wanted);
    }
    assert_eq!((program.folder().join("runs").exists(), traces_in(program.folder())?.len()), (false, 0));
    Ok(())
}

#[test]
fn guard_changes_nothing_for_a_correct_program() -> Result<()> {
    for name in ["exact-fit.c", "getline-flexible.c", "realloc-growth.c", "thread-churn.c", "usable-size.c"] {
        let program = Case::named(&format!("correct/{name}"))?.build()?;
        let recording = program.record(&["--guard", "--verify"])?;
        recording.expect_same_as(&program.run()?)?;
        assert_eq!(recording.report()?["findings"], json!([]), "{name}");
    }
    Ok(())
}

#[test]
fn sarif_places_each_finding_and_marks_the_cause() -> Result<()> {
    let case = Case::named("faults/two-bugs.c")?;
    let program = case.build_unfortified()?;
    let log = sarif(&program.record(&["--no-reads"])?, &[])?;
    assert_eq!((&log["version"], each(&log["runs"], "/tool/driver/name")), (&json!("2.1.0"), json!(["hunt"])));
    let (run, results) = (&log["runs"][0], &log["runs"][0]["results"]);
    assert_eq!(run["invocations"][0]["executionSuccessful"], true);
    let root = run["originalUriBaseIds"]["SRCROOT"]["uri"].as_str().unwrap_or_default();
    assert!(root.starts_with("file:///") && root.ends_with('/'), "{root}");
    assert!(
        each(&run["tool"]["driver"]["rules"], "/id").as_array().is_some_and(|ids| ids.contains(&json!("overflow")))
    );

    let file = json!({"uri": "two-bugs.c", "uriBaseId": "SRCROOT"});
    for (pointer, wanted) in [
        ("/ruleId", json!(["overflow", "overflow"])),
        ("/level", json!(["error", "error"])),
        ("/properties/causedCrash", json!([false, true])),
        ("/locations/0/physicalLocation/artifactLocation", json!([file, file])),
        ("/locations/0/physicalLocation/region/startLine", json!([case.marked("bad")[0], case.marked("cause")[0]])),
        ("/stacks/0/frames/1/location/logicalLocations/0/fullyQualifiedName", json!(["main", "main"])),
    ] {
        assert_eq!(each(results, pointer), wanted, "{pointer}");
    }
    assert_eq!(results[0]["relatedLocations"][0]["physicalLocation"]["region"]["startLine"], case.marked("alloc")[0]);
    Ok(())
}

#[test]
fn a_sarif_fingerprint_tells_lines_apart_and_survives_their_moving() -> Result<()> {
    let source =
        "#include <stdlib.h>\nint main(void) { char *a = malloc(20), *b = malloc(52);\na[20] = 1;\nb[52] = 1; }";
    let fingerprints = |source: &str| -> Result<Value> {
        let program = Program::from_c(source)?;
        Ok(each(&sarif(&program.record(&[])?, &[])?["runs"][0]["results"], "/partialFingerprints/hunt~1v1"))
    };
    let before = fingerprints(source)?;
    assert_ne!(before[0], before[1]);
    assert_eq!(before, fingerprints(&format!("\n\n{source}"))?);
    Ok(())
}

#[test]
fn a_short_read_leaves_the_rest_of_its_buffer_known() -> Result<()> {
    let source = "#include <stdlib.h>\n#include <string.h>\n#include <unistd.h>
int main(void) {
    int ends[2];
    char *buffer = memset(malloc(20000), 1, 20000);
    pipe(ends), write(ends[1], buffer, 2), read(ends[0], buffer, 20000);
}";
    let said = Program::from_c(source)?.record(&["--verify"])?.run.stderr_text();
    assert!(said.contains(" 0 unknown, 0 wrong"), "{said}");
    Ok(())
}
