//! Leaks on each allocator, and in each view.

use std::fs;

use anyhow::Result;
use hunt_replayer::{OwnCode, Recording};
use serde_json::{Value, json};
use support::{Case, Program, hunt_in, lacks};

fn sizes(report: &Value) -> Vec<u64> {
    report["leaks"].as_array().into_iter().flatten().filter_map(|leak| leak["bytes"].as_u64()).collect()
}

fn owner_freed_first() -> Result<Program> {
    Case::named("leaks/owner-freed-first.c")?.build()
}

#[test]
fn other_allocators_give_the_same_leak() -> Result<()> {
    let mut program = Case::named("leaks/overwritten-field.c")?.build()?;
    for (package, library) in [
        ("libjemalloc2", "libjemalloc.so.2"),
        ("libtcmalloc-minimal4", "libtcmalloc_minimal.so.4"),
        ("libmimalloc2.0", "libmimalloc.so.2"),
    ] {
        if !lacks(package)? {
            program.argv = vec!["env".into(), format!("LD_PRELOAD={library}"), "./app".into()];
            let report = program.record(&[])?.report()?;
            assert_eq!((sizes(&report), &report["leaks"][0]["lost"]["by"]), (vec![270], &json!("write")), "{library}");
        }
    }
    Ok(())
}

#[test]
fn a_pools_object_is_lost_inside_a_block_that_is_kept() -> Result<()> {
    let program = Program::from_c(
        "#include <stdlib.h>
        static char *area; static size_t used = 16; static void *kept;
        void *take(size_t size) { used += size; return area + used - size; }
        int main(void) { area = malloc(4096); kept = take(32); take(48); area = 0; }",
    )?;
    assert_eq!(sizes(&program.record(&["--allocator=alloc:take,size=1"])?.report()?), [48]);
    Ok(())
}

#[test]
fn a_pointer_that_outlasts_the_heaps_last_one_is_not_guessed_at() -> Result<()> {
    let program = Program::from_c(
        "#include <stdlib.h>
        int main(void) { char **slot = malloc(8), *text = *slot = malloc(40); free(slot); text[20] = 1; }",
    )?;
    let leak = &program.record(&[])?.report()?["leaks"][0];
    assert_eq!((&leak["bytes"], &leak["lost"], &leak["searched"]), (&json!(40), &Value::Null, &json!(true)));
    Ok(())
}

#[test]
fn all_writes_shows_the_global_that_was_overwritten() -> Result<()> {
    let program = Program::from_c("#include <stdlib.h>\nvoid *it;\nint main(void) { it = malloc(40);\nit = 0; }")?;
    assert_eq!(program.record(&[])?.report()?["leaks"][0]["lost"], Value::Null);
    assert_eq!(program.record(&["--all-writes"])?.report()?["leaks"][0]["lost"]["stack"][0]["line"], 4);
    Ok(())
}

#[test]
fn a_long_history_is_searched_only_on_request() -> Result<()> {
    let program = Program::from_c(
        "#include <stdlib.h>
        int main(void) { void **slot = calloc(2, 8); *slot = malloc(40);
            for (long turn = 0; turn < 36000000; turn++) ((char *)slot)[8] = turn;
            free(slot); }",
    )?;
    let recording = program.record(&[])?;
    assert!(recording.text()?.contains("lost: not searched for"));
    assert!(recording.text_with(&["--search-all"])?.contains("frees the block with the last pointer"));
    Ok(())
}

#[test]
fn leaks_fail_a_run_only_on_request_and_unless_suppressed() -> Result<()> {
    let program = owner_freed_first()?;
    let status = |flags: &[&str]| anyhow::Ok(program.record(&[&["--error-exitcode=9"], flags].concat())?.run.status);
    assert_eq!((status(&[])?, status(&["--fail-on-leaks"])?), (0, 9));
    let printed = program.record(&[])?.text_with(&["--print-suppressions"])?;
    // A rule without a kind is about findings.
    for (rules, wanted) in [(&*printed, 0), ("function=new_leaf", 9), ("kind=leak function=build_and_drop", 0)] {
        fs::write(program.folder().join("known"), rules)?;
        assert_eq!(status(&["--fail-on-leaks", "--suppressions=known"])?, wanted, "{rules}");
    }
    Ok(())
}

#[test]
fn what_hangs_from_a_suppressed_leak_is_suppressed() -> Result<()> {
    let program = Program::from_c(
        "#include <stdlib.h>
        void *leaf(void) { return malloc(10); }
        void *middle(void *next) { void **it = malloc(20); *it = next; return it; }
        void *head(void *next) { void **it = malloc(30); *it = next; return it; }
        int main(void) { head(middle(leaf())); }",
    )?;
    let recording = program.record(&[])?;
    for (function, left) in [("leaf", vec![30, 20]), ("middle", vec![30]), ("head", vec![])] {
        fs::write(program.folder().join("known"), format!("kind=leak function={function}"))?;
        let report: Value = serde_json::from_str(&recording.text_with(&["--format=json", "--suppressions=known"])?)?;
        assert_eq!((&report["suppressed_leaks"], sizes(&report)), (&json!(3 - left.len()), left));
    }
    Ok(())
}

#[test]
fn each_view_names_the_line_that_lost_them() -> Result<()> {
    let program = owner_freed_first()?;
    let recording = program.record(&[])?;
    let verdict = recording.run.stderr_text();
    assert!(verdict.contains("Leaked 148 bytes in 4 blocks (48 directly)"), "{verdict}");
    assert!(verdict.contains("and lost at owner-freed-first.c:25."), "{verdict}");
    assert!(recording.text()?.contains("25 |     free(root);"));

    let sarif: Value = serde_json::from_str(&recording.text_with(&["--format=sarif"])?)?;
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!((&result["ruleId"], &result["level"]), (&json!("leak"), &json!("warning")));
    assert_eq!(result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"], 25);

    let sql = "SELECT DISTINCT direct, line, lost_by, stack_line(lost_stack) FROM leaks";
    let rows = hunt_in(program.folder(), &["query", "case.hunt", "--format=csv", sql])?.stdout_text();
    assert_eq!(Vec::from_iter(rows.lines().skip(1)), [r#"1,15,"free",25"#, r#"0,16,"free",25"#]);

    let opened = Recording::open(&recording.trace, OwnCode::default())?;
    let screen = hunt_tui::App::with(&opened, hunt_tui::Options::sized((160, 40)), |app| {
        app.type_keys("e");
        app.screen()
    })?;
    assert!(screen.contains("lost: frees the block with the last pointer"), "{screen}");
    Ok(())
}

#[test]
fn a_program_that_gives_up_for_lack_of_memory_has_the_lead_too() -> Result<()> {
    let program = Program::from_c(
        "#include <stdlib.h>
        #include <sys/resource.h>
        int main(int count, char **words) { setrlimit(RLIMIT_AS, &(struct rlimit){8ul << 30, 8ul << 30});
            while (malloc(64 << 20)) {}
            return count == 1; }",
    )?;
    assert_eq!(program.record(&[])?.report()?["growth"]["stack"][1]["line"], 4);
    let mut coping = program;
    coping.argv.push("copes".into());
    assert_eq!(coping.record(&[])?.report()?["growth"], Value::Null);
    Ok(())
}
