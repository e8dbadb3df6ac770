//! A crash's story: stale pointers, doubts, and that every view tells the same one.

use anyhow::Result;
use serde_json::{Value, json};
use support::{Case, Program, Recording, hunt_in};

/// Line 1 of `body` is line 1 of the file.
fn program(body: &str) -> Result<Program> {
    let script = "cc -w -g -O0 -fno-builtin -include stdlib.h -include string.h -include unistd.h $SRC -o app";
    Program::build("app.c", body, script, vec!["./app".into()])
}

fn line(stack: &Value) -> &Value {
    &stack.as_array().and_then(|frames| frames.iter().find(|it| it["user"] == true)).expect("a user's frame")["line"]
}

fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().into_iter().flatten().map(|it| it[field].clone()).collect()
}

fn rows(program: &Program, sql: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&hunt_in(program.folder(), &["query", "case.hunt", sql, "--format", "json"])?.stdout)?)
}

fn results(recording: &Recording, options: &[&str]) -> Result<Value> {
    let log: Value = serde_json::from_str(&recording.text_with(&[&["--format", "sarif"], options].concat())?)?;
    Ok(log["runs"][0]["results"].clone())
}

#[test]
fn a_pointer_that_is_older_than_its_block_is_proven_stale() -> Result<()> {
    let program = program(
        "int main(void) { long ***holder = malloc(200), **old = malloc(24);
        *holder = old;
        free(old);
        memset(malloc(24), 'x', 24);
        return ***holder; }",
    )?;
    let report = program.record(&[])?.report()?;
    let (crash, cause) = (&report["crash"], &report["findings"][0]);
    assert_eq!(
        (&crash["cause"], &crash["certain"], &cause["kind"]),
        (&json!(0), &json!(true), &json!("read-after-free"))
    );
    assert_eq!((line(&cause["block"]["freed"]), line(&cause["kept"]["stack"])), (&json!(3), &json!(2)));
    assert_eq!(column(&crash["chain"], "kind"), ["crash", "finding", "reused", "freed", "kept", "allocated"]);
    let holders = rows(&program, "SELECT holder, line FROM pointers_to(2, last_event())")?;
    assert_eq!(holders, json!([{"holder": 1, "line": 2}]));
    Ok(())
}

#[test]
fn a_second_free_is_held_against_the_old_block_and_not_its_heir() -> Result<()> {
    let program = program(
        "int main(void) { char **holder = malloc(200), *old = malloc(24);
        *holder = old;
        free(old);
        char *heir = malloc(24);
        free(*holder), *holder = 0;
        free(heir); }",
    )?;
    let report = program.record(&[])?.report()?;
    let (crash, lead) = (&report["crash"], &report["crash"]["leads"][0]);
    assert_eq!(
        (&lead["kind"], &crash["certain"], &crash["rival"]["finding"]),
        (&json!("stale"), &json!(false), &json!(0))
    );
    assert_eq!((line(&lead["stack"]), line(&lead["block"]["freed"])), (&json!(5), &json!(3)));
    Ok(())
}

#[test]
fn an_heir_is_not_blamed_with_certainty_where_no_word_kept_the_pointer() -> Result<()> {
    let program = program(
        "int main(void) { char *old = malloc(24);
        free(old);
        char *heir = malloc(24);
        free(old);
        free(heir); }",
    )?;
    let text = program.record(&[])?.text()?;
    assert!(text.contains("The likely cause is a double free at app.c:5"), "{text}");
    assert!(text.contains("It could also be a stale pointer to a 24-byte block that was freed at app.c:2"), "{text}");
    assert!(text.contains("next: hunt record --guard ./app"), "{text}");
    assert_eq!(line(&program.record(&["--guard"])?.report()?["findings"][0]["stack"]), 4);
    Ok(())
}

#[test]
fn every_view_has_the_same_chain_and_the_same_doubt() -> Result<()> {
    let program = Case::named("origins/stale-timer-reused.c")?.build()?;
    let recording = program.record(&[])?;
    let (report, text) = (recording.report()?, recording.text()?);
    let mut steps = column(&report["crash"]["chain"], "what");
    steps.reverse();
    assert_eq!(steps.len(), 7);
    assert_eq!(column(&rows(&program, "SELECT what FROM chain ORDER BY step")?, "what"), steps);
    assert!(steps.iter().all(|step| text.contains(step.as_str().unwrap())), "{text}");
    let crashes = rows(&program, "SELECT certain, verdict FROM crashes")?;
    let verdict = crashes[0]["verdict"].as_str().unwrap();
    assert!(verdict.starts_with("The likely cause is a stale pointer") && crashes[0]["certain"] == 0);
    assert!(text.contains(verdict) && recording.run.stderr_text().contains(verdict), "{text}");
    let result = &results(&recording, &[])?[0];
    assert!(result["properties"]["certain"] == false && result["relatedLocations"].as_array().unwrap().len() >= 5);
    Ok(())
}

#[test]
fn each_crash_of_a_tree_has_its_own_cause() -> Result<()> {
    let program = program(
        "void spoil(int which) { char *a = malloc(400), *b = malloc(2000);
        if (which == 0) memset(a, 'A', 416);
        if (which == 1) *(volatile int *)0 = 1;
        if (which == 2) memset(a, 'B', 416);
        free(b); }
        int main(void) { for (int i = 0; i < 3; i++) fork() ? wait(0) : spoil(i); }",
    )?;
    let recording = program.record(&[])?;
    assert_eq!(column(&recording.report()?["crashes"], "cause"), [json!(0), Value::Null, json!(1)]);
    assert_eq!(column(&results(&recording, &[])?, "ruleId"), ["overflow", "overflow", "crash"]);
    let text = recording.text()?;
    assert!(text.matches("\nAnother crash: ").count() == 2 && !text.contains("not tied"), "{text}");
    Ok(())
}

#[test]
fn a_suppressed_cause_is_named_and_no_other_takes_its_place() -> Result<()> {
    let program = program(
        "void vendor(char *row) { memset(row, 'A', 416); }
        int main(void) { char *old = malloc(600), *keep = malloc(600); free(old); old[40] = 1;
        char *row = malloc(400), *log = malloc(2000); vendor(row); free(log); }",
    )?;
    std::fs::write(program.folder().join("known"), "function=vendor")?;
    let recording = program.record(&[])?;
    let text = recording.text_with(&["--suppressions", "known"])?;
    assert!(text.contains("The cause is an overflow at app.c:1 in vendor, which is suppressed."), "{text}");
    let results = results(&recording, &["--suppressions", "known"])?;
    assert!(results[0]["properties"]["causedCrash"] == false && results[1]["ruleId"] == "crash", "{results}");
    Ok(())
}

#[test]
fn a_printed_rule_hides_its_own_line_and_no_new_bug() -> Result<()> {
    let mut program = program(
        "void feature(void) { memset(malloc(24), 'a', 30); }
        int main(int count) { char *known = malloc(20), *other = malloc(20);
        known[20] = 0;
        if (count > 1) other[20] = 0, feature(); }",
    )?;
    std::fs::write(program.folder().join("known"), program.record(&[])?.text_with(&["--print-suppressions"])?)?;
    program.argv.push("more".into());
    let report = program.record(&[])?.text_with(&["--format", "json", "--suppressions", "known"])?;
    let report: Value = serde_json::from_str(&report)?;
    let lines = Vec::from_iter(column(&report["findings"], "stack").iter().map(|stack| line(stack).clone()));
    assert_eq!((&report["suppressed"], lines), (&json!(1), vec![json!(4), json!(1)]));
    Ok(())
}

#[test]
fn a_dead_block_is_one_bug_with_its_keeper_and_the_call_that_freed_it() -> Result<()> {
    let program = program(
        "void release(void *it) { free(it); }
        void destroy(void *it) { release(it); }
        void drop(long **holder) { destroy(*holder); }
        void on_key(long **holder) {
        drop(holder);
        (*holder)[4] = 1;
        (*holder)[5] = 2; }
        int main(void) { long **holder = malloc(8), *job = malloc(64);
        *holder = job;
        on_key(holder); }",
    )?;
    let recording = program.record(&[])?;
    let text = recording.text()?;
    assert_eq!(text.matches("\nfreed: ").count(), 1, "{text}");
    for wanted in ["called from app.c:5 in on_key\n   = and 1 more caller", "--> app.c:9", "use-after-free at app.c:7"]
    {
        assert!(text.contains(wanted), "no {wanted:?} in {text}");
    }
    assert!(!recording.text_with(&["--whole-stacks"])?.contains("more caller"));
    assert_eq!(column(&results(&recording, &[])?, "ruleId"), ["use-after-free", "leak"]);
    Ok(())
}

#[test]
fn a_wrapper_is_looked_through_and_a_function_that_fills_its_block_is_not() -> Result<()> {
    let program = program(
        "void *checked(size_t size) { void *it = malloc(size); if (!it) abort(); return it; }
        void *zeroed(size_t size) { return memset(checked(size), 0, size); }
        char *copy(char *text) { return strcpy(checked(strlen(text) + 1), text); }
        int main(void) { char *name = checked(10);
        zeroed(500);
        zeroed(80);
        copy(\"one\");
        copy(\"three\");
        name[10] = 0; }",
    )?;
    let recording = program.record(&[])?;
    assert!(recording.run.stderr_text().contains("(allocated at app.c:4)"), "{}", recording.run.stderr_text());
    assert!(recording.text()?.contains("through the wrapper at app.c:1 in checked"));
    assert_eq!(column(&rows(&program, "SELECT line FROM allocations_by_site ORDER BY 1")?, "line"), [3, 4, 5, 6]);
    Ok(())
}

#[test]
fn a_stack_overflow_is_called_that() -> Result<()> {
    let text = program("long walk(long depth) { return walk(depth + 1) + 1; } int main(void) { return walk(0); }")?
        .record(&[])?
        .text()?;
    assert!(text.contains("The cause is a stack overflow") && !text.contains("--guard"), "{text}");
    Ok(())
}

#[test]
fn the_pointer_of_a_first_free_that_aborts_is_not_freed() -> Result<()> {
    let body = "int main(void) { char *row = malloc(400), *log = malloc(2000); memset(row, 'A', 416); free(log); }";
    let text = program(body)?.record(&[])?.text()?;
    assert!(text.contains("log = block 2") && !text.contains("(freed)"), "{text}");
    Ok(())
}

#[test]
fn under_guard_a_second_free_never_aborts_in_an_innocent_call() -> Result<()> {
    let program = program(
        "int main(void) { char *name = malloc(40); free(name);
        free(name);
        for (int i = 0; i < 5000; i++) free(malloc(300)); }",
    )?;
    for flags in [&["--guard"][..], &["--guard", "--no-reads"]] {
        let report = program.record(flags)?.report()?;
        assert_eq!((&report["status"], column(&report["findings"], "kind")), (&json!(0), vec![json!("double-free")]));
    }
    Ok(())
}

#[test]
fn blame_does_not_depend_on_what_else_is_written_meanwhile() -> Result<()> {
    for others in [0, 600] {
        let program = program(&format!(
            "int main(void) {{ long (*samples)[6] = malloc(4 * 48); char *config = malloc(300), *work = malloc(1000);
            free(config);
            for (int i = 0; i <= 4; i++) {{ for (int j = 0; j < {others}; j++) work[j] = j; samples[i][5] = i; }} }}"
        ))?;
        let first = &program.record(&[])?.report()?["findings"][0];
        assert_eq!((&first["kind"], &first["block"]["size"]), (&json!("overflow"), &json!(192)));
    }
    Ok(())
}

#[test]
fn a_fatal_overflow_is_found_after_any_number_of_harmless_ones() -> Result<()> {
    let program = program(
        "char *name(size_t length) { char *it = malloc(length); it[length] = 0; return it; }
        int main(void) { for (int i = 0; i < 100001; i++) free(name(20));
        char *gap = malloc(40), *record = malloc(2000); malloc(2000); free(gap);
        name(40); free(record); }",
    )?;
    let said = program.record(&[])?.run.stderr_text();
    assert!(said.contains("The cause is an overflow at app.c:1") && said.contains("a 40-byte block"), "{said}");
    Ok(())
}

#[test]
fn a_static_programs_function_is_not_taken_for_a_copy() -> Result<()> {
    let source = "#include <stdlib.h>
        __attribute__((noipa)) long *detach(long **node) { long *before = node[2]; node[2] = node[3] = 0; return before; }
        __attribute__((noipa)) void drop(void *node) { free(node); }
        int main(void) { long *first = calloc(1, 32), **second = calloc(1, 32);
        second[2] = first; drop(second); return detach(second) != first; }";
    let program = Program::build("app.c", source, "cc -g -O2 -static $SRC -o app", vec!["./app".into()])?;
    let kinds = column(&program.record(&[])?.report()?["findings"], "kind");
    assert!(kinds.contains(&json!("use-after-free")) && !kinds.contains(&json!("overflow")), "{kinds:?}");
    Ok(())
}

#[test]
fn a_crash_in_python_comes_with_the_setting_that_shows_its_objects() -> Result<()> {
    if support::lacks("python3")? {
        return Ok(());
    }
    let argv = ["/usr/bin/python3", "job.py"].map(String::from).to_vec();
    let text = Program::build("job.py", "import ctypes; ctypes.string_at(8)", "true", argv)?.record(&[])?.text()?;
    assert!(text.contains("next: PYTHONMALLOC=malloc hunt record /usr/bin/python3 job.py"), "{text}");
    Ok(())
}

#[test]
fn a_jump_to_a_local_is_no_stack_overflow() -> Result<()> {
    let program = program(
        "int main(void) { int local = 0; void (***holder)(void) = malloc(64);
        *holder = malloc(16); free(*holder);
        *(int **)malloc(16) = &local;
        (**holder)(); }",
    )?;
    let text = program.record(&[])?.text()?;
    assert!(text.contains("through a stale pointer") && !text.contains("stack overflow"), "{text}");
    Ok(())
}

#[test]
fn a_dangling_word_that_is_never_loaded_explains_no_null_pointer() -> Result<()> {
    let program = program(
        "int main(void) { char **settings = malloc(100); *settings = malloc(18); free(*settings);
        char **link = malloc(24);
        *link = getenv(\"NO_SUCH_NAME\");
        return **link; }",
    )?;
    let crash = &program.record(&[])?.report()?["crash"];
    assert_eq!((&crash["cause"], column(&crash["leads"], "kind")), (&Value::Null, vec![json!("stored")]));
    Ok(())
}

#[test]
fn a_rule_for_a_helpers_line_covers_only_the_blocks_that_it_was_printed_for() -> Result<()> {
    let mut program = program(
        "void put(char *to) { to[20] = 0; }
        int main(int count) { put(malloc(20));
        if (count > 1) put(calloc(1, 18)); }",
    )?;
    std::fs::write(program.folder().join("known"), program.record(&[])?.text_with(&["--print-suppressions"])?)?;
    let flags = ["--suppressions", "known", "--error-exitcode", "99"];
    assert_ne!(program.record(&flags)?.run.status, 99);
    program.argv.push("more".into());
    assert_eq!(program.record(&flags)?.run.status, 99);
    Ok(())
}
