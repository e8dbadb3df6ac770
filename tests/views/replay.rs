//! `hunt replay` itself, through a pseudo-terminal.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Result, ensure};
use hunt_replayer::{OwnCode, Recording};
use support::{Case, Program, TIME_LIMIT, Terminal, hunt, run};

const ENTER_SCREEN: &str = "\x1b[?1049h";
const LEAVE_SCREEN: &str = "\x1b[?1049l";

fn open(program: &Program, command: &str) -> Result<Terminal> {
    start(program, &format!(r#""$HUNT" {command}"#))
}

/// The command's process id goes into the file `pid`.
fn start(program: &Program, command: &str) -> Result<Terminal> {
    let mut terminal = Terminal::open(program.folder())?;
    terminal.press("stty rows 24 cols 80; export TERM=xterm; before=$(stty -g); ")?;
    terminal.press(&format!("sh -c 'echo $$ > pid; exec \"$@\"' sh {command}\n"))?;
    terminal.wait_for(ENTER_SCREEN)?;
    Ok(terminal)
}

fn recorded_demo() -> Result<Program> {
    let program = Program::from_c(include_str!("../../src/demo.c"))?;
    program.record(&[])?;
    Ok(program)
}

fn pid(program: &Program) -> Result<i32> {
    Ok(fs::read_to_string(program.folder().join("pid"))?.trim().parse()?)
}

fn send(program: &Program, signal: i32) -> Result<()> {
    // SAFETY: no memory is involved.
    assert_eq!(unsafe { libc::kill(pid(program)?, signal) }, 0);
    Ok(())
}

fn expect_opening(terminal: &mut Terminal) -> Result<()> {
    expect(terminal, &mut vt100::Parser::new(24, 80, 0), &["app aborted", "damaged", "who wrote this"])
}

/// Reads output until the screen has all of `texts`.
fn expect(terminal: &mut Terminal, screen: &mut vt100::Parser, texts: &[&str]) -> Result<()> {
    // Each frame ends by hiding the cursor.
    const FRAME_END: &str = "\x1b[?25l";
    let started = Instant::now();
    while !texts.iter().all(|text| screen.screen().contents().contains(text)) {
        ensure!(started.elapsed() < TIME_LIMIT, "no {texts:?} in any frame; the last:\n{}", screen.screen().contents());
        let frame = terminal.wait_for(FRAME_END);
        screen.process(
            frame.map_err(|_| anyhow::anyhow!("no {texts:?} in:\n{}", screen.screen().contents()))?.as_bytes(),
        );
    }
    Ok(())
}

fn expect_restored(terminal: &mut Terminal) -> Result<()> {
    terminal.wait_for(LEAVE_SCREEN)?;
    terminal.prompt()?;
    terminal.press("test \"$before\" = \"$(stty -g)\"\n")?;
    assert_eq!(terminal.status()?, 0);
    Ok(())
}

#[test]
fn one_key_leads_from_the_abort_to_the_bad_line() -> Result<()> {
    let case = Case::named("faults/inclusive-range.cpp")?;
    let program = case.build()?;
    program.record(&[])?;
    let (mut terminal, mut screen) = (open(&program, "replay")?, vt100::Parser::new(24, 80, 0));
    expect(&mut terminal, &mut screen, &["app aborted", "crash: SIGABRT inside free", "damaged"])?;
    terminal.press("w")?;
    let bad_line = format!("▶ {} ", case.marked("bad")[0]);
    expect(&mut terminal, &mut screen, &[&bad_line, "overflow: 4 bytes at offset 408", "11 08 00 00 → 00 00 b4 41"])?;

    terminal.press("\x1a")?;
    expect_restored(&mut terminal)?;
    terminal.press("fg\n")?;
    terminal.wait_for(ENTER_SCREEN)?;
    expect(&mut terminal, &mut vt100::Parser::new(24, 80, 0), &[&bad_line])?;
    terminal.press("q")?;
    expect_restored(&mut terminal)
}

/// dash leaves the terminal's modes as a job left them, where bash would hide the fault.
fn under_a_plain_shell(program: &Program, command: &str) -> Result<Terminal> {
    let script = format!(
        r#"set -m; sh -c 'echo $$ > pid; exec "$@"' sh {command}; echo "status $?"
        test "$1" = "$(stty -g)" && echo restored; read line; fg"#
    );
    fs::write(program.folder().join("job.sh"), script)?;
    start(program, "sh job.sh $before")
}

#[test]
fn a_signal_from_outside_leaves_the_terminal_restored() -> Result<()> {
    let program = recorded_demo()?;
    for signal in [libc::SIGTERM, libc::SIGHUP, libc::SIGINT, libc::SIGTSTP] {
        let mut terminal = under_a_plain_shell(&program, r#""$HUNT" replay"#)?;
        expect_opening(&mut terminal)?;
        send(&program, signal)?;
        for shown in [LEAVE_SCREEN, &format!("status {}\n", 128 + signal), "restored"] {
            terminal.wait_for(shown)?;
        }
        if signal == libc::SIGTSTP {
            terminal.press("\n")?;
            terminal.wait_for(ENTER_SCREEN)?;
            expect_opening(&mut terminal)?;
            terminal.press("q")?;
            expect_restored(&mut terminal)?;
        }
    }
    Ok(())
}

#[test]
fn it_redraws_when_continued_and_waits_in_the_background() -> Result<()> {
    let program = recorded_demo()?;
    let mut terminal = open(&program, "replay")?;
    expect_opening(&mut terminal)?;
    send(&program, libc::SIGSTOP)?;
    terminal.prompt()?;
    terminal.press("fg\n")?;
    let mut screen = vt100::Parser::new(24, 80, 0);
    expect(&mut terminal, &mut screen, &["app aborted", "damaged"])?;
    // The key needs no Enter, so the terminal is raw again.
    terminal.press("w")?;
    expect(&mut terminal, &mut screen, &["overflow: 4 bytes at offset 408"])?;

    terminal.press("\x1a")?;
    expect_restored(&mut terminal)?;
    terminal.press("bg; sleep 0.5; kill %1; wait $(cat pid)\n")?;
    assert!(!terminal.prompt()?.contains(ENTER_SCREEN));
    terminal.press("echo \"status $?\"\n")?;
    terminal.wait_for("status 143").map(drop)
}

#[test]
fn a_panic_leaves_the_terminal_restored_and_its_message_on_show() -> Result<()> {
    const IS_CHILD: &str = "HUNT_TEST_PANICS";
    if env::var_os(IS_CHILD).is_some() {
        let panicking = thread::spawn(|| {
            while !Path::new("now").exists() {
                thread::sleep(Duration::from_millis(20));
            }
            panic!("on purpose");
        });
        hunt_tui::run(&Recording::open("case.hunt".as_ref(), OwnCode::default())?, Default::default())?;
        assert!(panicking.join().is_err());
        return Ok(());
    }
    let program = recorded_demo()?;
    let command = format!("env {IS_CHILD}=1 '{}' --nocapture a_panic_leaves", env::current_exe()?.display());
    let mut terminal = under_a_plain_shell(&program, &command)?;
    expect_opening(&mut terminal)?;
    fs::write(program.folder().join("now"), "")?;
    terminal.wait_for(LEAVE_SCREEN)?;
    let after = terminal.wait_for("status 0\nrestored\n")?;
    assert!(after.contains("on purpose") && !after.contains(ENTER_SCREEN), "{after:?}");
    Ok(())
}

#[test]
fn the_demo_ends_in_the_replayer() -> Result<()> {
    let program = Program::from_c("int main(void) {}")?;
    let mut terminal = open(&program, "demo")?;
    expect(&mut terminal, &mut vt100::Parser::new(24, 80, 0), &["demo aborted", "who wrote this"])?;
    terminal.press("q")?;
    assert_eq!(terminal.status()?, 0);
    Ok(())
}

#[test]
fn it_says_why_it_cannot_start() -> Result<()> {
    let program = Program::from_c("int main(void) {}")?;
    let trace = program.record(&[])?.trace;
    for (options, wanted) in [(&[][..], "needs a terminal; `hunt report`"), (&["--at", "999999"], "no event 999999")] {
        let replay = run(hunt().arg("replay").arg(&trace).args(options))?;
        assert!(replay.status == 2 && replay.stderr_text().contains(wanted), "{}", replay.stderr_text());
    }
    Ok(())
}
