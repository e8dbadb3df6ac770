//! Under a resource limit a program is recorded as usual, or the user is told which limit is in the way.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use support::{Program, Recording, Run, can_unshare, run};

const FAILED: i32 = 125;

/// Threads, a child, many blocks, and an overflow at the end.
const BUSY: &str = r#"
    #include <pthread.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    void *churn(void *unused) {
        for (int i = 0; i < 20000; i++) free(strdup("busy"));
        return 0;
    }
    int main(void) {
        pthread_t threads[2];
        for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, churn, 0);
        for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
        if (system("echo child")) return 1;
        ((char *)malloc(10))[10] = 0;
    }"#;

const QUIET: &str = "#include <stdio.h>\nint main(void) { puts(\"ran\"); }";

const OVERFLOWING: &str = r#"
    #include <stdio.h>
    #include <stdlib.h>
    int main(void) {
        ((char *)malloc(10))[10] = 0;
        puts("ran");
    }"#;

/// Records the program from a shell that has run `setup`, and that `wrapper` starts.
fn record_after(program: &Program, wrapper: &[&str], setup: &str) -> Result<Recording> {
    let script = format!("{setup} && exec \"$0\" record -o app.hunt ./app");
    let mut words = wrapper.iter().copied().chain(["bash", "-c", &script, env!("CARGO_BIN_EXE_hunt")]);
    let run = run(Command::new(words.next().unwrap_or_default()).args(words).current_dir(program.folder()))?;
    Ok(Recording { run, trace: program.folder().join("app.hunt") })
}

fn expect_refusal(run: &Run, advice: &str) -> Result<()> {
    let said = run.stderr_text();
    let is_clear = said.lines().count() == 1 && said.starts_with("hunt: ") && said.contains(advice);
    ensure!(run.status == FAILED && is_clear, "status {}, and not one line with {advice:?}:\n{said}", run.status);
    Ok(())
}

fn expect_gap(recording: &Recording, kind: &str, advice: &str) -> Result<()> {
    let report = recording.report()?;
    let is_it = |gap: &serde_json::Value| gap["kind"] == kind && gap["detail"].to_string().contains(advice);
    ensure!(report["gaps"].as_array().is_some_and(|gaps| gaps.iter().any(is_it)), "{}", recording.text()?);
    ensure!(report["complete"] == true && report["findings"] == json!([]), "{}", recording.text()?);
    Ok(())
}

#[test]
fn plausible_limits_change_nothing() -> Result<()> {
    let program = Program::from_c(BUSY)?;
    for limits in ["-v 500000", "-v 4000000", "-n 32", "-S -n 8", "-s 256"] {
        let recording = record_after(&program, &[], &format!("ulimit {limits}"))?;
        let (run, said) = (&recording.run, recording.run.stderr_text());
        assert_eq!((run.status, run.stdout_text().as_str()), (0, "child\n"), "{limits}: {said}");
        let report = recording.report()?;
        let seen = json!([report["complete"], report["gaps"], report["findings"][0]["kind"]]);
        assert_eq!(seen, json!([true, [], "overflow"]), "{limits}: {said}");
    }
    Ok(())
}

#[test]
fn the_program_keeps_the_soft_limits_that_hunt_raises_for_itself() -> Result<()> {
    let program = Program::from_c("#include <stdlib.h>\nint main(void) { return system(\"ulimit -n; ulimit -v\"); }")?;
    let recording = record_after(&program, &[], "ulimit -S -n 20 -v 200000")?;
    assert_eq!(recording.run.stdout_text(), "20\n200000\n", "{}", recording.run.stderr_text());
    Ok(())
}

#[test]
fn too_little_address_space_is_named_and_the_program_does_not_run() -> Result<()> {
    let program = Program::from_c(QUIET)?;
    for limit in [100_000, 200_000, 290_000] {
        let recording = record_after(&program, &[], &format!("ulimit -v {limit}"))?;
        recording.run.assert_refused(FAILED, "`ulimit -v`");
    }
    Ok(())
}

/// How many descriptors are just enough is no promise, so every limit is tried.
#[test]
fn any_limit_on_descriptors_is_named_or_is_enough() -> Result<()> {
    let program = Program::from_c(OVERFLOWING)?;
    let mut ran = Vec::new();
    for limit in 5..=24 {
        let recording = record_after(&program, &[], &format!("ulimit -n {limit}"))?;
        if recording.run.status == FAILED {
            recording.run.assert_refused(FAILED, "`ulimit -n`");
            continue;
        }
        assert_eq!((recording.run.status, recording.run.stdout_text().as_str()), (0, "ran\n"), "{limit}");
        let report = recording.report()?;
        let seen = json!([report["complete"], report["gaps"], report["findings"][0]["stack"][0]["function"]]);
        assert_eq!(seen, json!([true, [], "main"]), "{limit}");
        ran.push(limit);
    }
    assert!(!ran.contains(&5) && ran.ends_with(&[20, 21, 22, 23, 24]), "it ran with {ran:?}");
    Ok(())
}

#[test]
fn memory_that_the_program_lacks_because_of_hunt_is_a_gap() -> Result<()> {
    let source = "#include <stdlib.h>\nint main(void) { while (malloc(4 << 20)) {} }";
    let program = Program::from_c(source)?;
    expect_gap(&record_after(&program, &[], "ulimit -v 500000")?, "resource-limit", "`ulimit -v`")
}

#[test]
fn memory_that_it_would_lack_anyway_is_none() -> Result<()> {
    let source = "#include <stdlib.h>\nint main(void) { return !!malloc(1L << 30); }";
    let program = Program::from_c(source)?;
    let recording = record_after(&program, &[], "ulimit -v 500000")?;
    assert_eq!((recording.run.status, &recording.report()?["gaps"]), (0, &json!([])));
    Ok(())
}

#[test]
fn debug_information_that_does_not_fit_is_done_without() -> Result<()> {
    let program = Program::from_c(OVERFLOWING)?;
    // A section gets a size that can be found again in its header. It is swollen there, so that the file stays sparse.
    let (marked, swollen) = (123_457u64, 400u64 << 20);
    let script = format!("truncate -s {marked} filler && objcopy --update-section .debug_str=filler app");
    ensure!(run(Command::new("sh").args(["-c", &script]).current_dir(program.folder()))?.status == 0, "cannot mark");
    let path = program.folder().join("app");
    let at = fs::read(&path)?.windows(8).rposition(|word| word == marked.to_le_bytes()).context("no header")?;
    let file = File::options().write(true).open(path)?;
    file.write_all_at(&swollen.to_le_bytes(), at as u64)?;
    file.set_len(2 * swollen)?;
    drop(file);

    let recording = record_after(&program, &[], "ulimit -v 400000")?;
    assert_eq!(recording.run.status, 0, "{}", recording.run.stderr_text());
    assert_eq!(recording.report()?["findings"][0]["stack"][0]["function"], "main");
    Ok(())
}

#[test]
fn children_for_which_hunt_has_no_room_run_unrecorded() -> Result<()> {
    let source = r#"
        #include <stdlib.h>
        #include <sys/wait.h>
        #include <unistd.h>
        int main(void) {
            int status, depth = 0;
            while (depth < 40 && !fork()) depth++;
            return wait(&status) < 0 ? depth : WEXITSTATUS(status);
        }"#;
    let program = Program::from_c(source)?;
    for (option, limit) in [("-v", 500_000), ("-n", 32)] {
        let recording = record_after(&program, &[], &format!("ulimit {option} {limit}"))?;
        assert_eq!(recording.run.status, 40, "{}", recording.run.stderr_text());
        expect_gap(&recording, "no-shared-memory", &format!("`ulimit {option}`"))?;
    }
    Ok(())
}

#[test]
fn a_recorder_that_outgrows_the_limit_says_so_and_leaves_a_trace() -> Result<()> {
    // hunt needs more for each of these than the program does.
    let source = "#include <stdlib.h>\nint main(void) { while (malloc(1)) {} }";
    let program = Program::from_c(source)?;
    let recording = record_after(&program, &[], "ulimit -v 310000")?;
    expect_refusal(&recording.run, "`ulimit -v`")?;
    assert_eq!(recording.report()?["complete"], false);
    Ok(())
}

/// In namespaces of its own the test has its own limits on shared memory.
#[test]
fn full_shared_memory_is_named() -> Result<()> {
    let (program, wrapper) = (Program::from_c(QUIET)?, ["unshare", "--map-root-user", "--ipc"]);
    for (limit, value) in [("shmmni", 1), ("shmall", 2000), ("shmmax", 1 << 25)] {
        let setup = format!("echo {value} > /proc/sys/kernel/{limit}");
        if can_unshare(&wrapper, &setup)? {
            expect_refusal(&record_after(&program, &wrapper, &setup)?.run, &format!("kernel.{limit}"))?;
        }
    }
    Ok(())
}

#[test]
fn a_child_in_another_ipc_namespace_runs_unrecorded() -> Result<()> {
    let source = "#include <stdlib.h>\nint main(void) { return system(\"unshare --map-root-user --ipc echo ran\"); }";
    if !can_unshare(&["unshare", "--map-root-user", "--ipc"], "true")? {
        return Ok(());
    }
    let program = Program::from_c(source)?;
    expect_gap(&program.record_faithfully()?, "no-shared-memory", "IPC namespace")
}

/// In a user namespace of its own the test has its own count of processes.
#[test]
fn a_limit_on_processes_is_named() -> Result<()> {
    let source = r#"
        #include <pthread.h>
        #include <unistd.h>
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 30; i++) pthread_create(&thread, 0, (void *(*)(void *))pause, 0);
        }"#;
    let program = Program::from_c(source)?;
    // The limit does not bind root, and another user may be unable to reach the build folder.
    let prepare = format!("cp '{}' hunt && chmod -R a+rwX .", env!("CARGO_BIN_EXE_hunt"));
    ensure!(run(Command::new("sh").args(["-c", &prepare]).current_dir(program.folder()))?.status == 0, "cannot copy");
    // SAFETY: it has no arguments and cannot fail.
    let is_root = unsafe { libc::geteuid() } == 0;
    let wrapper = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "unshare", "--map-root-user"];
    let wrapper = &wrapper[if is_root { 0 } else { 4 }..];
    if !can_unshare(wrapper, "true")? {
        return Ok(());
    }
    let record = |limit| record_after(&program, wrapper, &format!("ulimit -u {limit} && BASH_ARGV0=./hunt"));
    for limit in [1, 2, 4] {
        expect_refusal(&record(limit)?.run, "`ulimit -u`")?;
    }
    expect_gap(&record(20)?, "resource-limit", "`ulimit -u`")
}
