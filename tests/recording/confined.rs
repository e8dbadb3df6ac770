//! Where hunt may not look at all of the program, it says so.

use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};
use support::{Program, can_unshare, json_report, run};

/// Runs a command as a container does: with no capabilities, and without `pidfd_getfd`.
const CONFINE: &str = r#"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int count, char **words) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_getfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    prctl(PR_SET_SECUREBITS, SECBIT_NOROOT), prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter});
    execv(words[1], words + 1);
}"#;

#[test]
fn an_ignored_signal_changes_no_call_without_a_gap() -> Result<()> {
    let (confine, program) = (Program::from_c(CONFINE)?, Program::from_c(include_str!("../gaps/ignored-signal.c"))?);
    for (how, gap) in
        [("wait-all", Value::Null), ("timeout", json!("cut-short")), ("hidden-wait-all", json!("cut-short"))]
    {
        let arguments = [env!("CARGO_BIN_EXE_hunt"), "record", "-o", "t.hunt", "./app", how];
        let ran = run(Command::new(confine.folder().join("app")).args(arguments).current_dir(program.folder()))?;
        assert_eq!(json_report(&program.folder().join("t.hunt"))?["gaps"][0]["kind"], gap, "{how}");
        assert!(ran.status == 5 || !gap.is_null(), "{how}: {ran:?}");
    }
    Ok(())
}

#[test]
fn the_proc_of_another_namespace_is_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let apart = |command: &[&str]| {
        run(Command::new("unshare").args(["-Urpf", "--kill-child"]).args(command).current_dir(&folder))
    };
    if can_unshare(&["unshare", "-Urpf"], "true")? {
        apart(&[env!("CARGO_BIN_EXE_hunt"), "record", "true"])?.assert_refused(125, "another PID namespace");
    }
    Ok(())
}
