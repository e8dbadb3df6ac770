//! Runs the app on a real terminal, and gives that back whatever happens.

mod job;
mod modes;
mod signals;

use std::io::{self, BufWriter, IsTerminal};
use std::time::Duration;
use std::{env, process, thread};

use crossterm::event::{self, KeyCode, KeyModifiers};
use crossterm::terminal;
use hunt_replayer::Recording;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;

use self::job::Whom;
use self::signals::Listener;
use crate::app::{App, Options};

/// Most answers come within this, and are then drawn in one go with the move that asked for them.
const GRACE: Duration = Duration::from_millis(15);
/// How often progress is redrawn.
const BUSY_TICK: Duration = Duration::from_millis(15);
/// How soon a signal is noticed.
const IDLE_TICK: Duration = Duration::from_millis(200);

/// Whether there is a terminal that [`run`] can use.
pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Shows the recording until the person quits. Gives the number of the signal, if one ended it.
///
/// Its signal handlers and its panic hook stay, so this is the last thing that a process does. It ends the process
/// itself where the alternative is to wait for a story that nobody will read.
pub fn run(recording: &Recording, options: Options) -> io::Result<Option<u8>> {
    let listener = Listener::start()?;
    let session = |app: &mut App| {
        let result = serve(app, &listener);
        modes::give_back();
        if app.is_telling() && (result.is_ok() || listener.ending().is_some()) {
            process::exit(listener.ending().map_or(0, |number| 128 + i32::from(number)));
        }
        result
    };
    let result =
        App::with(recording, Options { size: terminal::size()?, ..options }, session).map_err(io::Error::other)?;
    // Writing fails after a hangup, which is then the better reason.
    listener.ending().map_or(result.map(|()| None), |number| Ok(Some(number)))
}

fn serve(app: &mut App, listener: &Listener) -> io::Result<()> {
    let blank_screen = || Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())));
    let (mut screen, mut is_stale) = (blank_screen()?, true);
    loop {
        let is_settled = app.settle_within(GRACE);
        let turn = io::stdout().lock();
        if app.wants_quit() || listener.is_over() {
            return Ok(());
        }
        if job::is_in_background() {
            drop(turn);
            thread::sleep(IDLE_TICK);
            continue;
        }
        if std::mem::take(&mut is_stale) | listener.was_continued() | !modes::is_taken() {
            // Dropping the old screen shows the cursor, so it comes before the cursor is hidden again.
            screen = blank_screen()?;
            modes::take()?;
        }
        screen.draw(|frame| app.draw(frame))?;
        drop(turn);

        while !event::poll(if is_settled { IDLE_TICK } else { BUSY_TICK })? {
            is_stale = listener.was_continued() || !modes::is_taken();
            if is_stale || !is_settled || listener.is_over() {
                break;
            }
        }
        while !is_stale && event::poll(Duration::ZERO)? {
            let input = event::read()?;
            match input.as_key_press_event().filter(|key| key.modifiers == KeyModifiers::CONTROL).map(|key| key.code) {
                Some(KeyCode::Char('z')) => {
                    modes::suspend(Whom::Group);
                    is_stale = true;
                }
                Some(KeyCode::Char('l')) => is_stale = true,
                _ => app.handle(input),
            }
        }
    }
}
