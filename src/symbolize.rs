//! `hunt symbolize`

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use hunt_report::printable;
use hunt_report::words::counted;
use hunt_symbols::symbolize::{Outcome, Search, symbolize};
use hunt_traces::Fact;
use hunt_traces::read::{Trace, is_being_recorded};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};

use crate::{output, status};

const EXAMPLES: &str = "\
Examples:
  hunt symbolize app.hunt --debug-dir build/symbols    From the debug files below a folder
  hunt symbolize app.hunt -o named.hunt                Into a new trace

With DEBUGINFOD_URLS set, it also asks those servers, through debuginfod-find.";

/// Add names, lines, types and source to the trace of a stripped program
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The trace
    trace: PathBuf,
    /// Look below this folder for debug files and unstripped binaries, by build id; may be repeated
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Look in this folder for source files that are not where they were compiled; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Write the result here [default: in the place of the trace]
    #[arg(short, long, value_name = "TRACE")]
    output: Option<PathBuf>,
}

pub fn run(Arguments { trace: name, debug_dir, source_dir, output }: Arguments) -> Result<ExitCode> {
    let trace = Trace::open(&name).map_err(|error| anyhow!("cannot read {}: {error}", name.display()))?;
    ensure!(!trace.is_growing(), "{} is still being recorded", name.display());
    for folder in debug_dir.iter().chain(&source_dir) {
        folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))?;
    }
    let shown = output.as_deref().unwrap_or(&name);
    let cannot_write = || format!("cannot write {}", shown.display());
    let target = output.clone().map_or_else(|| name.canonicalize(), Ok)?;
    expect_replaceable(&target).with_context(cannot_write)?;

    let asks_servers =
        std::env::var_os("DEBUGINFOD_URLS").is_some_and(|urls| !urls.as_encoded_bytes().trim_ascii().is_empty());
    let added = symbolize(&trace, Search { debug_dirs: debug_dir, source_dirs: source_dir, asks_servers });
    let is_written = !added.facts.is_empty() || output.is_some();
    if is_written && let Some(signal) = replace(&trace, &added.facts, &target).with_context(cannot_write)? {
        return Ok(status::after_signal(signal));
    }
    added.server_failure.iter().for_each(|failure| output::say(format_args!("debuginfod failed: {failure}")));
    let mut lines =
        Vec::from_iter(added.outcomes.iter().map(|(module, it)| format!("{}: {}", module.display(), words(it))));
    lines.push(match (added.facts.is_empty(), is_written) {
        (false, _) => format!("Wrote {}.", shown.display()),
        (true, true) => format!("Nothing was added, so {} is a copy.", shown.display()),
        (true, false) => format!("Nothing was added to {}.", shown.display()),
    });
    output::print(|out, _| lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line))))?;
    Ok(ExitCode::SUCCESS)
}

fn words(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Named { from, lacks_code, lacks_sources } => {
            let code = if *lacks_code { "; its blocks get types only if the binary is found too" } else { "" };
            let sources = lacks_sources.first().map(|first| {
                let count = counted(lacks_sources.len() as u64, "source file");
                format!("; {count} not found, such as {}: try --source-dir", first.display())
            });
            format!("named from {}{code}{}", from.display(), sources.unwrap_or_default())
        }
        Outcome::OnlyFunctions(from) => format!("stays without lines; {} names only its functions", from.display()),
        Outcome::NoSource => "has its lines, and stays without source".to_owned(),
        Outcome::NotFound(id) => format!("stays unnamed: no debug information was found for build id {id}"),
        Outcome::NoBuildId => "stays unnamed: it has no build id; link with -Wl,--build-id".to_owned(),
    }
}

/// As for `hunt record`, only a trace is ever replaced, or an empty file that is named as one.
fn expect_replaceable(path: &Path) -> Result<()> {
    let status = match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        status => status?,
    };
    ensure!(status.is_file(), "it is no regular file, so hunt will not overwrite it");
    let (file, mut start) = (File::open(path)?, Vec::new());
    (&file).take(16).read_to_end(&mut start)?;
    let is_reserved = start.is_empty() && path.extension().is_some_and(|it| it == "hunt");
    ensure!(
        is_reserved || hunt_traces::has_magic(&start),
        "it exists and is not a trace, so hunt will not overwrite it"
    );
    ensure!(!is_being_recorded(&file), "a recording is writing to it");
    Ok(())
}

/// The target gets its name only when it is whole and on the disk. Gives the signal that came before that, if any.
fn replace(trace: &Trace, facts: &[Vec<Fact>], target: &Path) -> Result<Option<u8>> {
    let caught = Arc::new(AtomicUsize::new(0));
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
    }
    // With a handler, a write past `ulimit -f` fails and does not kill.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    let draft = tempfile::Builder::new().prefix(".symbolize-").tempfile_in(target.parent().unwrap_or(".".as_ref()))?;
    let written = hunt_traces::amend(trace, facts, draft.as_file(), &|| caught.load(Ordering::Relaxed) == 0);
    if let signal @ 1.. = caught.load(Ordering::Relaxed) {
        return Ok(Some(signal as u8));
    }
    written.and_then(|()| draft.as_file().sync_all())?;
    draft.persist(target).map_err(|failure| failure.error)?;
    Ok(None)
}
