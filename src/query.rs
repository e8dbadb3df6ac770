//! `hunt query`

mod console;
mod prompt;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread;

use anyhow::{Context, Result, ensure};
use hunt_query::sql::{self, Error, Options, Session};
use signal_hook::consts::SIGINT;

use crate::reading::{self, Reading};
use crate::{output, status};

const EXAMPLES: &str = "\
Examples:
  hunt query app.hunt                                  A prompt; .tables and .schema say what there is
  hunt query app.hunt 'SELECT * FROM live_by_site'     What was never freed
  hunt query app.hunt 'SELECT * FROM writes_to(0x55d0c0a01440, 8) ORDER BY event DESC LIMIT 1'
  hunt query app.hunt -f checks.sql --expect-empty     Fail if a check finds a row";

/// Ask a trace questions in SQL
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The trace
    trace: PathBuf,
    /// The statements [default: standard input, or a prompt on a terminal]
    #[arg(allow_hyphen_values = true)]
    sql: Option<OsString>,
    /// Read the statements from this file; - is standard input
    #[arg(short, long, value_name = "SCRIPT", conflicts_with = "sql")]
    file: Option<PathBuf>,
    /// The form of the rows
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Exit with 1 if any statement gives a row
    #[arg(long)]
    expect_empty: bool,
    /// Let a sort that outgrows memory use nameless files in $TMPDIR
    #[arg(long)]
    spill: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

impl Arguments {
    /// The statements to run, or `None` where the user is to type them at the prompt.
    fn script(&self) -> Result<Option<Vec<u8>>> {
        Ok(Some(match (&self.sql, &self.file) {
            (Some(sql), _) => sql.as_bytes().to_vec(),
            (None, Some(path)) if path != Path::new("-") => reading::read(path)?,
            (None, None) if io::stdin().is_terminal() => return Ok(None),
            (None, _) => {
                let mut script = Vec::new();
                io::stdin().read_to_end(&mut script).context("cannot read standard input")?;
                script
            }
        }))
    }
}

fn warn_of(flaw: &str) {
    output::say(format_args!("the trace is incomplete, so rows may be missing: {flaw}"));
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    // A script may start with a comment, so clap lets through any word that starts with a hyphen.
    if let Some(word) = arguments.sql.as_ref().and_then(|sql| sql.to_str()) {
        ensure!(!word.starts_with('-') || word.contains(['\n', '\r']), "unexpected argument '{word}'; try --help");
    }
    let recording = &*Box::leak(Box::new(arguments.reading.open(&arguments.trace)?));
    let format = match arguments.format {
        Format::Table => sql::Format::Table,
        Format::Csv => sql::Format::Csv,
        Format::Json => sql::Format::Json,
    };
    // This may read the whole file, which a point question should not wait for.
    let flaws = thread::Builder::new().spawn(|| recording.flaws()).context("cannot start a thread")?;
    let has_dropped = !recording.dropped().is_empty();
    let warn = || {
        if has_dropped {
            output::say("old history was dropped to stay within --max-size, and has no rows");
        }
        if let Some(flaw) = flaws.join().unwrap_or_default().into_iter().chain(recording.damage_met()).next() {
            warn_of(&flaw);
        }
    };
    let mut options = Options::default();
    (options.watch, options.spill, options.for_terminal) =
        (console::watch, arguments.spill, io::stdout().is_terminal());
    let session = Session::new(recording, options)?;
    let Some(script) = arguments.script()? else {
        ensure!(!arguments.expect_empty, "--expect-empty needs SQL, as an argument or with -f");
        warn();
        console::catch_interrupts()?;
        prompt::run(&session, recording, format)?;
        return reading::expect_unchanged(recording).map(|()| ExitCode::SUCCESS);
    };
    console::catch_interrupts()?;
    let result = sql::decode(&script).and_then(|script| console::run(&session, &script, format));
    warn();
    reading::expect_unchanged(recording)?;
    Ok(match result {
        Ok(rows) if arguments.expect_empty && rows > 0 => {
            output::say(format_args!("expected no rows, and got {rows}"));
            ExitCode::FAILURE
        }
        Ok(_) => ExitCode::SUCCESS,
        // With its reader gone the script was not run to its end, so an assertion has not held.
        Err(Error::Output(error)) if error.kind() == io::ErrorKind::BrokenPipe => {
            u8::from(arguments.expect_empty).into()
        }
        Err(error) => {
            console::complain(&error, arguments.file.as_deref());
            if matches!(error, Error::Interrupted) { status::after_signal(SIGINT as u8) } else { status::FAILED.into() }
        }
    })
}
