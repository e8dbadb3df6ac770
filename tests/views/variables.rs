//! Arguments and locals, from the compiler's DWARF to the report and the screen.

use anyhow::{Context, Result};
use hunt_replayer::{OwnCode, Recording};
use hunt_tui::{App, Options};
use serde_json::{Value, json};
use support::{Program, lacks};

const OVERFLOW: &str = "#include <stdlib.h>
static void fill(int *values, int count) {
    int later;
    for (int i = 0; i <= count; i++)
        values[i] = i;
    later = 1;
}
int main(void) {
    int wanted = 100;
    fill(malloc(4 * sizeof(int)), 3);
    fill(malloc(wanted * sizeof(int)), wanted);
}";

const KINDS: &str = r#"#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
enum colour { RED, BLUE = -2 };
typedef struct { short x; unsigned low : 3; int high : 5; union { char tag; }; } point;
int main(int argc, char **argv) {
    static int calls = 7;
    enum colour colour = BLUE;
    bool yes = true;
    char letter = 'x', word[8] = "hi\033";
    uint8_t byte = 200;
    float half = 0.5f;
    long double wide = -2.25L;
    point at = {-3, 5, -4, {'t'}};
    int grid[2][2] = {{1, 2}, {3, 4}}, many[20] = {0}, shadowed = 1;
    char *kept = malloc(500), *gone = malloc(40);
    const char *const inside = kept + 400;
    void (*callback)(void *) = NULL;
    free(gone);
    calls += argc;
    {
        int shadowed = 2;
        int initialising = *(volatile int *)8;
    }
    int undeclared = 0;
}"#;

const OPTIMISED: &str = "#include <stdlib.h>
volatile long sink;
__attribute__((noinline)) void check(long n) { if (n == sink + 5) abort(); }
__attribute__((noinline)) void walk(long count, long unused) {
    const int limit = 42;
    for (long i = 0; i < count; i = i + 1 + sink) {
        check(i + sink);
        sink = i > limit;
    }
}
int main(int argc, char **argv) { walk(argc + 9, argc); }";

/// The program as each compiler that is present builds it, with each version of DWARF.
fn builds(source: &str, flags: &str) -> Result<Vec<Program>> {
    let clang = (!lacks("clang")?).then_some("clang");
    let scripts = ["cc"].into_iter().chain(clang).flat_map(|compiler| {
        [4, 5].map(|version| format!("{compiler} -w -gdwarf-{version} {flags} -fno-builtin $SRC -o app"))
    });
    scripts.map(|script| Program::build("app.c", source, &script, vec!["./app".into()])).collect()
}

fn named<'a>(owner: &'a Value, name: &str) -> &'a Value {
    owner["variables"].as_array().into_iter().flatten().find(|it| it["name"] == name).unwrap_or(&Value::Null)
}

#[test]
fn a_bad_write_shows_the_values_just_before_it() -> Result<()> {
    for program in builds(OVERFLOW, "-O0")? {
        let recording = program.record(&["--all-writes"])?;
        let (text, report) = (recording.text()?, recording.report()?);
        assert!(text.contains("= with values = block 2, i = 100, count = 100, later = <not set yet>\n"), "{text}");
        let finding = &report["findings"][0];
        assert_eq!(named(finding, "i")["value"], 100);
        assert_eq!(named(finding, "count")["argument"], true);
        assert_eq!(named(finding, "values")["value"]["block"], finding["block"]["id"]);
    }
    Ok(())
}

#[test]
fn a_bad_write_has_none_without_all_writes() -> Result<()> {
    assert_eq!(Program::from_c(OVERFLOW)?.record(&[])?.report()?["findings"][0]["variables"], json!([]));
    Ok(())
}

#[test]
fn a_forked_child_has_the_frames_of_its_parent() -> Result<()> {
    let source = "#include <stdlib.h>\n#include <unistd.h>\n#include <sys/wait.h>
        int main(void) { int size = 5; char *name = malloc(size); if (fork()) wait(0); else name[size] = 0; }";
    let report = Program::from_c(source)?.record(&["--all-writes"])?.report()?;
    assert_eq!(named(&report["findings"][0], "size")["value"], 5);
    Ok(())
}

/// The text of each variable in the user's frame of the crash.
fn at_crash(file_name: &str, source: &str, compiler: &str, names: &[&str]) -> Result<Value> {
    let program = Program::build(file_name, source, &format!("{compiler} -w -g $SRC -o app"), vec!["./app".into()])?;
    let crash = &program.record(&[])?.report()?["crash"];
    Ok(names.iter().map(|name| named(crash, name)["text"].clone()).collect())
}

#[test]
fn a_callers_variable_is_not_read_from_where_the_callee_has_written() -> Result<()> {
    let source = r#"#include <stdio.h>
        __attribute__((noinline)) int parse(char *word) {
            int number;
            sscanf("5", "%d", &number);
            int old = number;
            sscanf("99 abc", "%d %s", &number, word);
            return number;
        }
        int main(int argc, char **argv) { return parse((char *)8L + argc); }"#;
    let seen = at_crash("app.c", source, "cc -O2", &["number", "old"])?;
    assert!(seen == json!(["99", "<optimised out>"]) || seen == json!(["99", "5"]), "{seen}");
    Ok(())
}

#[test]
fn members_are_read_from_type_units_and_from_dwarf_2() -> Result<()> {
    let source = "namespace shape {
            enum Kind { FLAT, ROUND };
            struct Size { int rows, columns; };
            struct Base { char tag; };
            struct Grid : Base { Size size; Kind kind; struct Cell { short x; } cell; void check(Grid, int); };
            void Grid::check(Grid grid, int cells) { *(volatile int *)8 = cells; }
        }
        int main() { shape::Grid it; it.tag = 't'; it.size = {3, 4}; it.kind = shape::ROUND; it.cell.x = 5; it.check(it, 11); }";
    let mut forms = Vec::new();
    let clang = (!lacks("clang")?).then_some("clang++");
    for compiler in ["c++"].into_iter().chain(clang) {
        forms.push(format!("{compiler} -gdwarf-2 -c $SRC"));
        for flags in ["-gdwarf-4", "-gdwarf-5", "-gdwarf-4 -gsplit-dwarf", "-gdwarf-5 -gsplit-dwarf", "-gdwarf-4 -gz"] {
            forms.push(format!("{compiler} {flags} -fdebug-types-section -c $SRC"));
        }
        let split = format!("{compiler} -gdwarf-4 -gsplit-dwarf -fdebug-types-section -c $SRC");
        forms.push(format!("{split}; dwp app.dwo -o app.dwp; rm app.dwo"));
    }
    for form in forms {
        let program =
            Program::build("app.cc", source, &format!("set -e; {form}; c++ app.o -o app"), vec!["./app".into()])?;
        let crash = &program.record(&[])?.report()?["crash"];
        let grid = "{tag = 't', size = {rows = 3, columns = 4}, kind = ROUND, cell = {x = 5}}";
        let seen = [("grid", "text"), ("grid", "type"), ("cells", "text")].map(|(name, key)| &named(crash, name)[key]);
        assert_eq!(seen, [grid, "Grid", "11"], "{form}");
        assert_eq!(crash["stack"][0]["function"], "shape::Grid::check", "{form}");
    }
    Ok(())
}

#[test]
fn small_numbers_keep_their_sign() -> Result<()> {
    let source = "int main(void) { struct { signed char x : 3; char y : 4; } bits = {-1, -2}; signed char one = -5;
        *(volatile int *)8 = 0; }";
    assert_eq!(at_crash("app.c", source, "cc", &["bits", "one"])?, json!(["{x = -1, y = -2}", "-5"]));
    Ok(())
}

#[test]
fn a_stack_overflow_leaves_the_intact_frames_their_variables() -> Result<()> {
    let source = "#include <sys/resource.h>
        int deeper(int mark) { volatile char room[9000]; room[0] = 1;\nreturn deeper(mark) + 1; }
        int main(void) { setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20}); return deeper(7); }";
    let program = Program::from_c(source)?;
    let recording = Recording::open(&program.record(&[])?.trace, OwnCode::default())?;
    let crash = recording.crash().context("no crash")?;
    let variables = recording.variables((crash.event, crash.thread, crash.stack), 2, hunt_replayer::PATIENT)?;
    assert_eq!((variables[0].name, &variables[0].value), ("mark", &hunt_replayer::Value::Signed(7)));
    Ok(())
}

#[test]
fn fortran_arrays_start_at_one_and_lie_by_columns() -> Result<()> {
    if lacks("gfortran")? {
        return Ok(());
    }
    let source = "subroutine work
        integer :: row(3), grid(2, 3), around(-1:1)
        integer, pointer :: nowhere
        row = [1, 2, 3]; around = row; grid = reshape([1, 2, 3, 4, 5, 6], [2, 3])
        nowhere => null(); nowhere = row(1)
        end
        call work
        end";
    let seen = at_crash("app.f90", source, "gfortran -fno-backtrace", &["row", "around", "grid"])?;
    assert_eq!(seen, json!(["{1, 2, 3}", "{1, 2, 3}", "{{1, 2}, {3, 4}, {5, 6}}"]));
    Ok(())
}

#[test]
fn a_crash_shows_each_kind_of_value() -> Result<()> {
    let expected = [
        ("argc", "int", "1"),
        ("calls", "int", "8"),
        ("colour", "enum colour", "BLUE"),
        ("letter", "char", "'x'"),
        ("word", "char[8]", r#""hi\x1b""#),
        ("byte", "uint8_t", "200"),
        ("half", "float", "0.5"),
        ("wide", "long double", "-2.25"),
        ("at", "point", "{x = -3, low = 5, high = -4, tag = 't'}"),
        ("grid", "int[2][2]", "{{1, 2}, {3, 4}}"),
        ("many", "int[20]", "{0, 0, 0, 0, 0, 0, 0, 0, ...}"),
        ("shadowed", "int", "2"),
        ("gone", "char *", "block 2 (freed)"),
        ("inside", "const char *const", "block 1 + 400"),
        ("callback", "void (*)(void *)", "NULL"),
    ];
    for program in builds(KINDS, "-O0")? {
        let crash = &program.record(&[])?.report()?["crash"];
        for (name, its_type, text) in expected {
            assert_eq!([&named(crash, name)["type"], &named(crash, name)["text"]], [its_type, text], "{name}");
        }
        assert_eq!(named(crash, "yes")["value"], true);
        assert!(named(crash, "initialising").is_null() && named(crash, "undeclared").is_null(), "{crash:#}");
    }
    Ok(())
}

#[test]
fn optimised_callers_get_their_registers_back_through_libc() -> Result<()> {
    for program in builds(OPTIMISED, "-O2")? {
        let recording = Recording::open(&program.record(&[])?.trace, OwnCode::default())?;
        let crash = recording.crash().context("no crash")?;
        let frames = recording.stack(crash.stack).frames;
        let walk = frames.iter().position(|frame| frame.function == Some("walk")).context("no frame of walk")?;
        let variables = recording.variables((crash.event, crash.thread, crash.stack), walk, hunt_replayer::PATIENT)?;
        let mut shown = Vec::from_iter(variables.iter().map(|it| (it.name, hunt_report::words::value(&it.value))));
        shown.sort();
        let expected = [("count", "10"), ("i", "5"), ("limit", "42"), ("sink", "0"), ("unused", "<optimised out>")];
        assert_eq!(shown, expected.map(|(name, text)| (name, text.to_owned())));
    }
    Ok(())
}

#[test]
fn an_inlined_frame_has_its_own_variables() -> Result<()> {
    let source = "static inline __attribute__((always_inline)) void put(int *to, int what) { *to = what; }
        int main(int argc, char **argv) { put((int *)argv[argc], 17); }";
    for program in builds(source, "-O0")?.into_iter().chain(builds(source, "-O2")?) {
        let crash = &program.record(&[])?.report()?["crash"];
        assert_eq!(named(crash, "what")["value"], 17);
        assert!(named(crash, "argc").is_null());
    }
    Ok(())
}

#[test]
fn the_stack_pane_lists_those_of_the_selected_frame() -> Result<()> {
    let program = Program::from_c(OVERFLOW)?;
    let recording = Recording::open(&program.record(&["--all-writes"])?.trace, OwnCode::default())?;
    let [inner, outer] = App::with(&recording, Options::default(), |app| {
        ["2", "j"].map(|keys| {
            app.type_keys(keys);
            app.settle();
            app.screen()
        })
    })?;
    assert!(inner.contains("i = 100  int") && !inner.contains("wanted = 100  int"), "{inner}");
    assert!(outer.contains("wanted = 100  int"), "{outer}");
    Ok(())
}
