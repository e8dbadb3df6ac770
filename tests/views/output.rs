//! The program's output among the events.

use anyhow::Result;
use hunt_replayer::{OwnCode, Recording};
use hunt_tui::{App, Options};
use serde_json::{Value, json};
use support::{Program, hunt_in};

const PRINTS: &str = r#"#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>
int main(void) {
    char *name = malloc(10);
    write(1, "pass", 4);
    write(2, "warning\n", 8);
    struct iovec parts[] = {{"word ", 5}, {0, 0}, {"hunter2\n", 8}};
    writev(1, parts, 3);
    name[10] = 0;
    write(1, (void *)8, 4);
    write(open("/dev/null", O_WRONLY), "other", 5);
    if (!fork()) _exit(write(2, "warning\n", 8) != 8);
    wait(0);
    dup2(open("/dev/null", O_WRONLY), 1);
    return write(1, (void *)8, 4) != 4 || write(1, calloc(3, 1 << 20), 3 << 20) != 3 << 20;
}"#;

/// Its reader is slow, and signals keep cutting its writes short.
const INTERRUPTED: &str = r#"#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>
static void tick(int number) {}
int main(int argc, char **argv) {
    static char text[600000];
    int ends[2];
    pipe(ends);
    if (!fork()) {
        close(ends[1]);
        while (read(ends[0], text, 3000) > 0) usleep(20);
        return 0;
    }
    dup2(ends[1], 1);
    for (int i = 0; i < 100000; i++) sprintf(text + 6 * i, "%05d", i), text[6 * i + 5] = ' ';
    signal(SIGALRM, argc > 1 ? SIG_IGN : tick);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 300}, {0, 300}}, 0);
    for (long done = 0; done < sizeof text;) done += write(1, text + done, sizeof text - done < 100000 ? sizeof text - done : 100000);
}"#;

fn rows(program: &Program, sql: &str) -> Result<Value> {
    Ok(serde_json::from_slice(&hunt_in(program.folder(), &["query", "case.hunt", "--format", "json", sql])?.stdout)?)
}

#[test]
fn output_has_its_place_among_the_events_and_none_in_sarif() -> Result<()> {
    let program = Program::from_c(PRINTS)?;
    let recording = program.record_faithfully()?;
    let sql = "SELECT process || ' ' || descriptor || ' ' || line || ' ' || (event < (SELECT event FROM findings)) || ' ' || text AS row
        FROM output WHERE line < 18";
    let wanted = ["1 1 8 1 pass", "1 2 9 1 warning\n", "1 1 11 1 word hunter2\n", "2 2 15 0 warning\n"];
    assert_eq!(rows(&program, sql)?, json!(wanted.map(|row| json!({"row": row}))));
    assert_eq!(
        rows(&program, "SELECT sum(length(CAST(text AS BLOB))) AS kept FROM output WHERE line = 18")?[0]["kept"],
        1 << 20
    );
    assert!(!recording.text_with(&["--format", "sarif"])?.contains("hunter2"));

    let recording = Recording::open(&recording.trace, OwnCode::default())?;
    App::with(&recording, Options::default(), |app| {
        let mut after = |keys: &str| {
            app.type_keys(keys);
            app.screen()
        };
        assert!(after(":output password\n").contains(r#"output to stdout: "pass""#));
        assert!(after(":output warn\n").contains("app.c:9"));
        assert!(after("]").contains("app.c:15"));
        assert!(after(":output absent\n").contains("no such output"));
    })?;
    Ok(())
}

#[test]
fn signals_neither_lose_output_nor_double_it() -> Result<()> {
    let mut program = Program::from_c(INTERRUPTED)?;
    let wanted = String::from_iter((0..100_000).map(|number| format!("{number:05} ")));
    for _ in ["handled", "ignored"] {
        assert_eq!(program.record(&[])?.run.status, 0);
        let kept = rows(&program, "SELECT group_concat(text, '') AS kept FROM output")?;
        assert!(kept[0]["kept"] == *wanted, "{} bytes", kept[0]["kept"].as_str().unwrap().len());
        program.argv.push("ignore".to_owned());
    }
    Ok(())
}
