//! Valgrind's and LeakSanitizer's suppressions.

use std::fs;
use std::process::Command;

use anyhow::Result;
use serde_json::Value;
use support::{Program, Recording, lacks, run};

/// Each function has one bug, of a size of its own.
const VENDOR: &str = r#"#include <cstdlib>
#include <cstring>
#include <unistd.h>
namespace vendor {
struct Node { Node *next; char body[92]; };
void poke(int *row) { row[9] = 1; }
void poke(char *row) { row[11] = 1; }
inline __attribute__((always_inline)) void inner(char *row) { row[12] = 1; }
void outer() { char *row = (char *)malloc(12); inner(row); free(row); }
void copy() { char *row = (char *)malloc(13); memcpy(row, "0123456789abcdefg", 15); free(row); }
void send() { char *row = (char *)calloc(14, 1); write(1, row, 15); free(row); }
void release() { free(new char[15]); }
void align() { void *row; posix_memalign(&row, 64, 101); row = 0; }
void grow() { memset(realloc(0, 102), 0, 102); }
void chain() { (new Node)->next = (Node *)calloc(1, 103); }
}
extern "C" void shared(char *row) { row[16] = 1; }
extern "C" void first(char *row) { shared(row); }
extern "C" void second(char *row) { shared(row); }
int main() {
    int *numbers = new int[9];
    char *letters = new char[11], *common = new char[16];
    vendor::poke(numbers), vendor::poke(letters), first(common), second(common);
    vendor::outer(), vendor::copy(), vendor::send(), vendor::release();
    delete[] numbers, delete[] letters, delete[] common;
    vendor::align(), vendor::grow(), vendor::chain();
    volatile char wipe[4096] = {};
}"#;
const ALL: [u64; 11] = [11, 12, 13, 14, 15, 16, 36, 101, 102, 103, 104];

fn recorded() -> Result<(Program, Recording)> {
    let program = Program::build("app.cc", VENDOR, "c++ -g -O0 -w -fno-builtin $SRC -o app", vec!["./app".to_owned()])?;
    let recording = program.record(&[])?;
    assert_eq!(hidden(&recording, "")?, [0; 0]);
    Ok((program, recording))
}

fn report(recording: &Recording, rules: &str) -> Result<Value> {
    fs::write(recording.trace.with_file_name("rules"), rules)?;
    Ok(serde_json::from_str(&recording.text_with(&["--format", "json", "--suppressions", "rules"])?)?)
}

/// The sizes of the blocks whose bugs the rules hide.
fn hidden(recording: &Recording, rules: &str) -> Result<Vec<u64>> {
    let report = report(recording, rules)?;
    let has = |list: &str, pointer, size| {
        report[list].as_array().unwrap().iter().any(|it| it.pointer(pointer).unwrap() == size)
    };
    Ok(ALL
        .into_iter()
        .filter(|size| !has("findings", "/block/size", *size) && !has("leaks", "/bytes", *size))
        .collect())
}

fn rule(lines: &str) -> String {
    format!("{{\n  a name\n  Memcheck:{}\n}}\n", lines.replace("; ", "\n  "))
}

#[test]
fn a_rule_hides_what_it_names_and_no_more() -> Result<()> {
    let (_program, recording) = recorded()?;
    for (lines, wanted) in [
        ("Addr4; fun:_ZN6vendor4pokeEPi", &[36][..]),
        ("Addr1; fun:_ZN6vendor4poke*; fun:ma?n; fun:(below main)", &[11, 36]),
        ("Addr1; fun:main", &[]),
        ("Addr1; ...; fun:_ZN6vendor5outerEv; ...; obj:*/libc.so*", &[12]),
        ("Addr1; fun:inner; fun:_ZN6vendor5outerEv", &[12]),
        ("Addr1; fun:_ZN6vendor5outerEv", &[]),
        ("Addr1; src:app.cc:7", &[11]),
        ("Addr2; fun:memcpy@@GLIBC_2.14; obj:*/app", &[13]),
        ("Addr8; obj:/usr/lib/valgrind/vgpreload_memcheck-amd64-linux.so; fun:*copy*", &[13]),
        ("Addr1; fun:shared; fun:first", &[]),
        ("Addr1; fun:shared.part.0", &[16]),
        ("Addr1; ...; fun:*send*", &[]),
        ("Param; write(buf); fun:write; fun:*send*", &[14]),
        ("Free; fun:free; fun:*release*", &[15]),
        ("Cond; ...; fun:main", &[]),
        ("Leak; fun:memalign; fun:posix_memalign; fun:*align*", &[101]),
        ("Leak; fun:malloc; fun:*grow*", &[102]),
        ("Leak; fun:_Znwm; fun:*chain*", &[103, 104]),
        ("Leak; match-leak-kinds: indirect; ...; fun:main", &[103]),
        ("Leak; match-leak-kinds: reachable,possible; ...; fun:main", &[]),
    ] {
        assert_eq!(hidden(&recording, &rule(lines))?, wanted, "{lines}");
    }
    assert_eq!(
        hidden(&recording, &(rule("Addr1; fun:shared; fun:first") + &rule("Addr1; fun:shared; fun:second")))?,
        [16]
    );
    for (line, wanted) in [
        ("leak:vendor::gr", &[102][..]),
        ("leak:^grow", &[]),
        ("leak:^vendor::align()$", &[101]),
        ("leak:app.cc", &ALL[7..]),
    ] {
        assert_eq!(hidden(&recording, line)?, wanted, "{line}");
    }
    Ok(())
}

/// Valgrind's own rules for all that it finds.
fn printed_by_valgrind(program: &Program) -> Result<String> {
    let options = ["-q", "--leak-check=full", "--gen-suppressions=all", "./app"];
    let said = run(Command::new("valgrind").args(options).current_dir(program.folder()))?.stderr_text();
    Ok(said.split_inclusive('\n').filter(|line| !line.starts_with("==")).collect())
}

#[test]
fn valgrinds_rules_hold_for_threads_and_for_inlined_generics() -> Result<()> {
    if lacks("valgrind")? {
        return Ok(());
    }
    let threaded = "#include <pthread.h>\n#include <stdlib.h>\nvoid *work(void *row) { ((char *)row)[10] = 1; free(row); return 0; }
        int main(void) { pthread_t it; pthread_create(&it, 0, work, malloc(10)); pthread_join(it, 0); }";
    let generic = "fn main() { let mut row = std::hint::black_box(vec![1u8; 10]); unsafe { row.as_mut_ptr().add(10).write_volatile(1) } }";
    for program in
        [Program::from_c(threaded)?, Program::build("app.rs", generic, "rustc -g -O $SRC", vec!["./app".into()])?]
    {
        let rules = printed_by_valgrind(&program)?;
        assert_eq!(report(&program.record(&[])?, &rules)?["suppressed"], 1, "{rules}");
    }
    Ok(())
}

#[test]
fn the_rules_that_valgrind_prints_hide_everything() -> Result<()> {
    if lacks("valgrind")? {
        return Ok(());
    }
    let (program, recording) = recorded()?;
    let rules = printed_by_valgrind(&program)?;
    assert_eq!(hidden(&recording, &rules)?, ALL, "{rules}");

    let shipped =
        ["/usr/libexec/valgrind/default.supp", "/usr/lib/valgrind/default.supp", "/usr/lib/valgrind/python3.supp"];
    for rules in shipped.iter().filter_map(|path| fs::read_to_string(path).ok()) {
        assert!(
            hidden(&recording, &rules)?.is_empty() && report(&recording, &rules)?["skipped_rules"].as_u64() > Some(10)
        );
    }
    Ok(())
}
