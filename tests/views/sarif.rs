//! SARIF is made to be uploaded: it holds none of the program's data, and follows the standard and GitHub's rules.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use support::Program;

/// Its second argument is a secret, which the first puts to some bad use.
const SPILLS_A_SECRET: &str = r#"
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
struct session { char token[16]; char *user; };
int main(int count, char **words) {
    char *secret = words[2], *buffer = malloc(8);
    struct session *session = malloc(sizeof *session);
    char **list = (char **)session;
    long word = *(long *)secret;
    list[0] = session->user = strdup("ann");
    switch (*words[1]) {
    case 'p': strcat(strcpy(buffer, "Authorization: Bearer           "), secret); return *list[0];
    case 'l': memcpy(&session->user, secret, 8); free(session->user); break;
    case 'm': return *(char *)malloc(word);
    case 'a': __assert_fail(secret, secret, 1, secret);
    case 'j': ((void (*)(void))(word & 0xffffffffff))(); break;
    case 'f': return *(char *)(word & 0xffffffffff);
    case 's': word &= 0xfff; ((char *)malloc(word))[word] = 1; break;
    case 'g': ioctl(0, word & 0xffff, buffer); syscall(word & 0xfff, buffer); buffer[8] = 1; break;
    case 'c': buffer = malloc(8000); for (int i = 0; i < 8000 + *secret; i++) buffer[i] = 0; _exit(0);
    case 'r':
        write(count = syscall(SYS_memfd_create, secret, 0), "\xc6\x47\x08\x01\xc3", 5); // movb $1, 8(%rdi); ret
        ((void (*)(char *))mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, count, 0))(buffer);
        break;
    case 'e': execl("./app", secret, "f", secret, NULL);
    }
}"#;

fn sarif(program: &Program, options: &[&str]) -> Result<Value> {
    let text = program.record(&[])?.text_with(&[&["--format", "sarif"], options].concat())?;
    Ok(serde_json::from_str::<Value>(&text)?["runs"][0].take())
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn two_runs_that_differ_only_in_their_data_give_the_same_sarif() -> Result<()> {
    let mut program = Program::from_c(SPILLS_A_SECRET)?;
    for how in ["pointer", "lead", "malloc", "assert", "jump", "fault", "size", "gap", "exec", "count", "ram"] {
        let mut runs = Vec::new();
        for secret in ["Qx7Lm2Vw", "Zr4Kp8Ta"] {
            program.argv = ["./app", how, secret].map(str::to_owned).into();
            let run = sarif(&program, &[])?;
            assert!(items(&run["results"]).iter().all(|it| it["locations"][0]["physicalLocation"].is_object()));
            assert!(!items(&run["results"]).is_empty(), "{how}");
            runs.push(format!("{run:#}"));
        }
        assert_eq!(runs[0], runs[1], "{how}");
    }
    Ok(())
}

#[test]
fn it_has_what_github_requires() -> Result<()> {
    let source = "#include <stdlib.h>
static void spoil(char *name) { name[5] = 1; }
int main(void) {
    for (int i = 0; i < 50; i++) spoil(malloc(5));
    abort();
}";
    let run = sarif(&Program::from_c(source)?, &[])?;
    for rule in items(&run["tool"]["driver"]["rules"]) {
        for key in ["shortDescription", "fullDescription", "help"] {
            assert!(rule[key]["text"].as_str().is_some_and(|text| (1..=1024).contains(&text.len())), "{rule}");
        }
    }
    let [overflow, crash] = items(&run["results"]) else { panic!("{run:#}") };
    assert_eq!(crash["ruleId"], "crash");
    let hashes = [overflow, crash].map(|it| it["partialFingerprints"]["primaryLocationLineHash"].as_str());
    assert!(hashes[0] != hashes[1] && hashes.iter().all(|it| it.is_some_and(|it| it.ends_with(":1"))), "{hashes:?}");
    let region = json!({"startLine": 5, "startColumn": 5, "endLine": 5, "endColumn": 13});
    assert_eq!(crash["locations"][0]["physicalLocation"]["region"], region);

    let steps = items(&overflow["codeFlows"][0]["threadFlows"][0]["locations"]).iter();
    let lines = Value::from_iter(steps.map(|it| it["location"]["physicalLocation"]["region"]["startLine"].clone()));
    assert_eq!(lines, json!([4, 4, 2]));
    assert!(overflow["message"]["text"].as_str().is_some_and(|it| it.ends_with("[The block was allocated here.](0)")));
    Ok(())
}

#[test]
fn a_suppressed_finding_opens_no_alert() -> Result<()> {
    let program = Program::from_c("#include <stdlib.h>\nint main(void) { ((char *)malloc(5))[5] = 1; abort(); }")?;
    fs::write(program.folder().join("known"), "kind=overflow")?;
    let run = sarif(&program, &["--suppressions", "known"])?;
    let [only] = items(&run["results"]) else { panic!("{run:#}") };
    assert_eq!((&only["ruleId"], &run["properties"]["suppressed"]), (&json!("crash"), &json!(1)));
    Ok(())
}

#[test]
fn a_source_that_was_named_through_a_symbolic_link_is_still_below_the_root() -> Result<()> {
    let (source, elsewhere) = ("#include <stdlib.h>\nint main(void) { abort(); }", tempfile::tempdir()?);
    let link = elsewhere.path().join("link");
    let script = format!(r#"ln -s "$PWD" {0} && cd {0} && cc -g $SRC -o app"#, link.display());
    let run = sarif(&Program::build("app.c", source, &script, vec!["./app".into()])?, &[])?;
    let artifact = &run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"];
    assert_eq!(*artifact, json!({"uri": "app.c", "uriBaseId": "SRCROOT"}));
    Ok(())
}
