//! Odd but ordinary programs: their paths, their sources, their debug information, and files that change under them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use hunt_replayer::OwnCode;
use hunt_tui::{App, Options};
use serde_json::{Value, json};
use support::{Program, Recording, hunt, lacks, run};

const OVERFLOW: &str = "#include <stdlib.h>
static inline __attribute__((always_inline)) void store(volatile char *at) { *at = 7; }
int main(int count, char **words) {
    if (count > 1 && system(words[1])) return 1;
    store((char *)malloc(16) + 16);
}
";
const BUILD: &str = "cc -g -w app.c -o app";
const LINE: &str = "2 | static inline";

/// Builds `source` with `script` and records it. The program first runs the shell command `meanwhile`, if there is one.
fn record(source: &str, script: &str, meanwhile: Option<&str>) -> Result<(Program, Recording)> {
    let argv = ["./app"].into_iter().chain(meanwhile).map(str::to_owned).collect();
    let program = Program::build("app.c", source, &format!("set -e; {script}"), argv)?;
    let recording = program.record(&[])?;
    assert_eq!(recording.run.status, 0, "{script}: {}", recording.run.stderr_text());
    assert_eq!(recording.report()?["complete"], true, "{script}");
    Ok((program, recording))
}

fn text_after(script: &str, meanwhile: Option<&str>) -> Result<String> {
    let (_program, recording) = record(OVERFLOW, script, meanwhile)?;
    recording.text()
}

/// The innermost function and line of each finding.
fn places(recording: &Recording) -> Result<Value> {
    let report = recording.report()?;
    let frames = report["findings"].as_array().into_iter().flatten().map(|finding| &finding["stack"][0]);
    Ok(frames.map(|frame| json!([frame["function"], frame["line"]])).collect())
}

fn screen(recording: &Recording) -> Result<String> {
    let recording = hunt_replayer::Recording::open(&recording.trace, OwnCode::default())?;
    Ok(App::with(&recording, Options::default(), |app| {
        app.settle();
        app.screen()
    })?)
}

#[track_caller]
fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}

#[test]
fn paths_may_have_spaces_and_any_bytes() -> Result<()> {
    for (name, shown, in_uri) in
        [(&b"my app"[..], "my app", "my%20app"), (b"caf\xe9", r"caf\xe9", "caf%E9"), (b"a\nb", r"a\nb", "a%0Ab")]
    {
        let octal = String::from_iter(name.iter().map(|byte| format!("\\{byte:03o}")));
        let script =
            format!(r#"n=$(printf '{octal}'); mkdir "$n"; cd "$n"; mv ../app.c "$n.c"; cc -g -w "$n.c" -o "$n""#);
        let program = Program::build("app.c", OVERFLOW, &script, Vec::new())?;
        let name = OsStr::from_bytes(name);
        let folder = program.folder().join(name);
        let hunt = |arguments: &[&OsStr]| run(hunt().args(arguments).current_dir(&folder));
        let recorded = hunt(&["record".as_ref(), folder.join(name).as_ref()])?;
        assert_has(&recorded.stderr_text(), &format!("{shown} exited with status 0"));

        // The command that the verdict suggests works as it is printed.
        let verdict = recorded.stderr_text();
        let next = verdict.lines().find_map(|line| line.strip_prefix("hunt: Next: hunt ")).expect(&verdict);
        let mut bash = std::process::Command::new("bash");
        let text = run(bash.args(["-c", &format!("\"$0\" {next}"), env!("CARGO_BIN_EXE_hunt")]).current_dir(&folder))?;
        assert_has(&text.stdout_text(), &format!("--> {shown}.c:2 in store"));
        assert_has(&text.stdout_text(), LINE);

        let sarif = hunt(&["report", "--format", "sarif"].map(OsStr::new))?.stdout_text();
        assert_has(&sarif, &format!("\"uri\": \"{in_uri}.c\""));
        let trace = hunt_replayer::newest_trace(&folder)?.expect("a trace");
        let sql = "SELECT file FROM findings";
        let rows = hunt(&["query".as_ref(), trace.as_ref(), sql.as_ref(), "--format=json".as_ref()])?;
        let file = folder.canonicalize()?.join(name).with_extension("c");
        assert_eq!(serde_json::from_slice::<Value>(&rows.stdout)?, json!([{"file": file.to_string_lossy()}]));
    }
    Ok(())
}

#[test]
fn the_caret_lines_up_after_crlf_tabs_and_latin_1() -> Result<()> {
    let source =
        "#include <stdlib.h>\r\nint main(void) {\r\n\tchar *p = malloc(16);\r\n\t/* caf@ */\tp[16]\t= 7;\r\n}\r\n";
    let (_program, recording) = record(source, &format!(r"tr @ '\351' < app.c > new; mv new app.c; {BUILD}"), None)?;
    let lines = " 4 |     /* caf� */    p[16]    = 7;\n   |                            ^ offset 16";
    assert_has(&recording.text()?, lines);
    assert_has(&screen(&recording)?, "4      /* caf� */  p[16]   = 7;  ");
    Ok(())
}

#[test]
fn a_very_long_line_is_cut() -> Result<()> {
    let source = OVERFLOW.replace("7; }", &format!("7; }} /* {} */", "long ".repeat(1 << 20)));
    let (_program, recording) = record(&source, BUILD, None)?;
    let text = recording.text()?;
    assert_has(&text, "*at = 7; } /* long");
    assert!(text.lines().all(|line| line.len() < 200), "{text}");
    assert_has(&screen(&recording)?, "static inline");
    Ok(())
}

#[test]
fn without_its_source_a_line_is_still_named() -> Result<()> {
    for instead in ["true", "mkfifo app.c", "mkdir app.c", "ln -s /dev/zero app.c", "truncate -s 1G app.c"] {
        let (_program, recording) = record(OVERFLOW, &format!("{BUILD}; rm app.c; {instead}"), None)?;
        assert_has(&recording.text()?, "--> app.c:2 in store\n   = offset 16");
        assert_has(&screen(&recording)?, "app.c:2, no source");
    }
    Ok(())
}

#[test]
fn a_source_that_changed_since_the_build_is_marked() -> Result<()> {
    let warning = "the file changed after the build";
    assert!(!text_after(BUILD, None)?.contains(warning));
    let built_earlier = format!("{BUILD}; touch -d '1 hour ago' app.c app");
    assert_has(&text_after(&format!("{built_earlier}; sed -i 1d app.c"), None)?, warning);
    assert_has(&text_after(&format!("{built_earlier}; : > app.c"), None)?, "--> app.c:2 in store\n   = offset 16");
    // It may have been read before it changed.
    let text = text_after(&built_earlier, Some("sed -i 1d app.c"))?;
    assert!(text.contains(LINE) != text.contains(warning), "{text}");
    Ok(())
}

#[test]
fn debug_information_is_found_wherever_it_is_kept() -> Result<()> {
    let has_clang = !lacks("clang")?;
    let link = "objcopy --only-keep-debug app app.debug; objcopy --strip-all --add-gnu-debuglink=app.debug app";
    let mut scripts = vec![format!("{BUILD} -gz"), format!("{BUILD} -gz; {link}")];
    for compiler in ["cc"].into_iter().chain(has_clang.then_some("clang")) {
        let split = |version| format!("{compiler} -gdwarf-{version} -gsplit-dwarf -w -c app.c; cc app.o -o app");
        scripts.extend([split(4), split(5), format!("{}; dwp app.dwo -o app.dwp; rm app.dwo", split(4))]);
    }
    for script in scripts {
        let (_program, recording) = record(OVERFLOW, &script, None)?;
        assert_eq!(places(&recording)?, json!([["store", 2]]), "{script}");
    }
    Ok(())
}

#[test]
fn a_static_program_is_checked_where_only_its_debug_file_names_malloc() -> Result<()> {
    let split = "objcopy --only-keep-debug app app.debug; strip app; objcopy --add-gnu-debuglink=app.debug app";
    let (_program, recording) = record(OVERFLOW, &format!("{BUILD} -static; {split}"), None)?;
    assert_eq!(places(&recording)?, json!([["store", 2]]));
    Ok(())
}

#[test]
fn a_source_is_found_from_a_build_folder_that_is_a_symbolic_link() -> Result<()> {
    let script = "mkdir -p real/build home; mv app.c real; ln -s ../real/build home/build
        (cd home/build; cc -g -w ../app.c -o ../../app)";
    let text = text_after(script, None)?;
    assert_has(&text, "--> real/app.c:2 in store");
    assert_has(&text, LINE);
    Ok(())
}

#[test]
fn a_recording_survives_missing_and_broken_debug_information() -> Result<()> {
    let replace = |section: &str, filter: &str| {
        format!(
            "objcopy --dump-section {section}=old app; {filter} < old > new; objcopy --update-section {section}=new app"
        )
    };
    let (cut, scramble) = ("head -c 40", r"tr '\0-\377' '\200-\377\0-\177'");
    for (damage, wanted) in [
        ("strip app".to_owned(), json!([null, null])),
        ("strip --strip-debug app".to_owned(), json!(["main", null])),
        (replace(".debug_info", cut), json!(["main", null])),
        (replace(".debug_info", scramble), json!(["main", null])),
        (replace(".debug_abbrev", scramble), json!(["main", null])),
        (replace(".debug_line", cut), json!(["main", null])),
        (replace(".debug_aranges", scramble), json!(["store", 2])),
        ("truncate -s -1000 app".to_owned(), json!([null, null])),
    ] {
        let (_program, recording) = record(OVERFLOW, &format!("{BUILD}; {damage}"), None)?;
        assert_eq!(places(&recording)?, json!([wanted]), "{damage}");
    }
    Ok(())
}

/// Makes a file too large for the recorder to copy to memory,
const ENLARGE: &str = "truncate -s +8M";
/// or anywhere.
const MAKE_HUGE: &str = "truncate -s +256M";

#[test]
fn a_program_may_be_deleted_or_replaced_while_it_runs() -> Result<()> {
    let other = "sed 's/store/other/' app.c > other.c; cc -g -w other.c -o other";
    for resize in ["true", ENLARGE, MAKE_HUGE] {
        let script = format!("{BUILD} -Wl,--build-id; {other}; {resize} app");
        for meanwhile in ["rm app", "mv other app", "touch -d tomorrow app"] {
            let (_program, recording) = record(OVERFLOW, &script, Some(meanwhile))?;
            assert_eq!(places(&recording)?, json!([["store", 2]]), "{script}; {meanwhile}");
        }
    }
    Ok(())
}

/// Each letter of the second argument is a step.
const HOST: &str = r#"#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>
int main(int count, char **words) {
    void *library;
    void (*run)(char *);
    for (char *step = words[2]; *step; step++) switch (*step) {
        case 'o': run = dlsym(library = dlopen("./lib.so", RTLD_NOW), "run"); break;
        case 'r': run(malloc(16)); break;
        case 'c': dlclose(library); break;
        case 's': if (system(words[1])) _exit(1);
    }
    _exit(0);
}"#;

/// Loading runs its first page of code, and not yet the one that overflows.
const LIBRARY: &str = "__attribute__((constructor)) static void start(void) {} \
    __attribute__((aligned(8192))) static void old(char *p) { p[16] = 1; } void run(char *p) { old(p); }";

/// Records `HOST` with a `lib.so` that overflows in `old` on line 1. `new.so` does so in `new` on line 2.
fn with_library(prepare: &str, steps: &str, meanwhile: &str) -> Result<(Program, Recording)> {
    let script = format!(
        r#"set -e; {BUILD} -ldl
        echo '{LIBRARY}' > lib.c
        (echo; sed 's/old/new/g; s/= 1/= 2/' lib.c) > new.c
        for name in lib new; do cc -g -shared -fPIC -nostdlib $name.c -o $name.so; done
        touch -d '1 hour ago' lib.c lib.so; {prepare}"#
    );
    let program = Program::build("app.c", HOST, &script, ["./app", meanwhile, steps].map(str::to_owned).into())?;
    let recording = program.record(&[])?;
    assert_eq!(recording.run.status, 0, "{meanwhile}: {}", recording.run.stderr_text());
    assert_eq!(recording.report()?["complete"], true, "{meanwhile}");
    Ok((program, recording))
}

#[test]
fn a_library_keeps_its_symbols_whatever_becomes_of_its_file() -> Result<()> {
    for resize in ["true", ENLARGE] {
        for meanwhile in ["rm lib.so", "mv new.so lib.so", ": > lib.so", "cp new.so lib.so"] {
            let (_program, recording) = with_library(&format!("{resize} lib.so new.so"), "ors", meanwhile)?;
            assert_eq!(places(&recording)?, json!([["old", 1]]), "{resize}; {meanwhile}");
        }
    }
    Ok(())
}

#[test]
fn a_huge_library_that_is_overwritten_gets_no_wrong_symbols() -> Result<()> {
    for meanwhile in [": > lib.so", "cp new.so lib.so"] {
        let (_program, recording) = with_library(&format!("{MAKE_HUGE} lib.so new.so"), "ors", meanwhile)?;
        // It may have been described before it changed.
        let place = &places(&recording)?[0];
        assert!((place[0] == "old" || place[0].is_null()) && (place[1] == 1 || place[1].is_null()), "{place}");
        assert!(*place == json!(["old", 1]) || recording.report()?["gaps"][0]["kind"] == "module-changed", "{place}");
    }
    Ok(())
}

#[test]
fn code_that_overwrote_a_loaded_library_does_not_get_the_old_names() -> Result<()> {
    let (_program, recording) = with_library("true", "osr", "dd if=new.so of=lib.so conv=notrunc status=none")?;
    assert_eq!(places(&recording)?[0][0], "new");
    assert_eq!(recording.report()?["findings"][0]["kind"], "overflow");
    Ok(())
}

#[test]
fn a_library_that_is_rebuilt_and_loaded_again_has_both_versions() -> Result<()> {
    let (_program, recording) = with_library("true", "orcsor", "cp new.so lib.so")?;
    assert_eq!(places(&recording)?, json!([["old", 1], ["new", 2]]));
    Ok(())
}
