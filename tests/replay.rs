//! `hunt replay` itself, through a pseudo-terminal.

mod support;

use anyhow::Result;
use support::{Case, Program, Terminal, hunt, run};

const ENTER_SCREEN: &str = "\x1b[?1049h";
const LEAVE_SCREEN: &str = "\x1b[?1049l";

fn open(program: &Program, command: &str) -> Result<Terminal> {
    let mut terminal = Terminal::open(program.folder())?;
    terminal.press(&format!("stty rows 24 cols 80; export TERM=xterm; before=$(stty -g); $HUNT {command}\n"))?;
    terminal.wait_for(ENTER_SCREEN)?;
    Ok(terminal)
}

/// Reads output until the screen has all of `texts`.
fn expect(terminal: &mut Terminal, screen: &mut vt100::Parser, texts: &[&str]) -> Result<()> {
    // Each frame ends by hiding the cursor.
    const FRAME_END: &str = "\x1b[?25l";
    while !texts.iter().all(|text| screen.screen().contents().contains(text)) {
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
