//! Takes over the terminal, and gives it back whatever happens.

use std::io::{self, BufWriter, IsTerminal};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;
use std::{env, panic};

use crossterm::event::{self, DisableMouseCapture, EnableMouseCapture, KeyCode, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute};
use hunt_replayer::Recording;
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use rustix::process::{Signal, kill_current_process_group};
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM};

use crate::app::{App, Options};

/// Most answers come within this, and are then drawn in one go with the move that asked for them.
const GRACE: Duration = Duration::from_millis(15);
/// How often progress is redrawn.
const BUSY_TICK: Duration = Duration::from_millis(15);
/// How soon a signal is noticed.
const IDLE_TICK: Duration = Duration::from_millis(200);

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// Whether there is a terminal that [`run`] can use.
pub fn has_terminal() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// Shows the recording until the person quits. Gives the number of the signal, if one ended it.
pub fn run(recording: &Recording, options: Options) -> io::Result<Option<u8>> {
    let signal = Arc::new(AtomicUsize::new(0));
    for number in [SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register_usize(number, Arc::clone(&signal), number as usize)?;
    }
    let report_panic = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        give_back();
        report_panic(panic);
    }));
    let session = |app: &mut App| {
        let result = take().and_then(|()| serve(app, &signal));
        give_back();
        result
    };
    App::with(recording, Options { size: terminal::size()?, ..options }, session).map_err(io::Error::other)??;
    Ok(u8::try_from(signal.load(SeqCst)).ok().filter(|number| *number != 0))
}

fn serve(app: &mut App, signal: &AtomicUsize) -> io::Result<()> {
    let blank_screen = || Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, io::stdout())));
    let mut screen = blank_screen()?;
    let is_over = |app: &App| app.wants_quit() || signal.load(SeqCst) != 0;
    loop {
        let is_settled = app.settle_within(GRACE);
        // A worker's panic gives the terminal back, and its message must not be drawn over.
        if is_over(app) || !IS_TAKEN.load(SeqCst) {
            return Ok(());
        }
        screen.draw(|frame| app.draw(frame))?;
        while !event::poll(if is_settled { IDLE_TICK } else { BUSY_TICK })? && is_settled && !is_over(app) {}
        while event::poll(Duration::ZERO)? {
            let input = event::read()?;
            match input.as_key_press_event().filter(|key| key.modifiers == KeyModifiers::CONTROL).map(|key| key.code) {
                Some(KeyCode::Char(letter @ ('z' | 'l'))) => {
                    if letter == 'z' {
                        give_back();
                        kill_current_process_group(Signal::TSTP)?;
                    }
                    // Dropping the old screen shows the cursor, so it comes before the cursor is hidden again.
                    screen = blank_screen()?;
                    take()?;
                }
                _ => app.handle(input),
            }
        }
    }
}

fn take() -> io::Result<()> {
    terminal::enable_raw_mode()?;
    if !IS_TAKEN.swap(true, SeqCst) {
        execute!(io::stdout(), EnterAlternateScreen, EnableMouseCapture)?;
    }
    execute!(io::stdout(), Clear(ClearType::All), cursor::Hide)
}

fn give_back() {
    if IS_TAKEN.swap(false, SeqCst) {
        _ = execute!(io::stdout(), DisableMouseCapture, LeaveAlternateScreen, cursor::Show);
        _ = terminal::disable_raw_mode();
    }
}
