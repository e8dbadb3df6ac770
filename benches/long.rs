//! Records long runs with each kind of ending, and times point questions about them.
//!
//! `cargo bench --bench long -- [--rounds=N] [WORKLOAD-ENDING | TRACE]...`

mod common;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use common::{Run, run};
use hunt_replayer::{OwnCode, Recording};
use hunt_tui::{App, Options};

const HUNT: &str = env!("CARGO_BIN_EXE_hunt");
/// Each workload, and the rounds that make it 2 billion writes.
const WORKLOADS: [(&str, [&str; 2], u32); 2] =
    [("trees", ["lua5.4", "trees.lua"], 15), ("records", ["/usr/bin/python3", "records.py"], 12)];
const ENDINGS: [&str; 4] = ["well", "overflow", "stale", "leak"];
/// Questions about blocks are asked at this many places of the trace.
const PLACES: u64 = 7;
/// These have this program show the first screen, so that its time and memory are those of a process.
const FIRST_SCREEN: &str = "--first-screen";
const EVERY_BYTE: &str = "--every-byte";

fn record(name: &str, rounds: Option<u32>, trace: &Path) -> Result<()> {
    let (workload, ending) = name.split_once('-').filter(|it| ENDINGS.contains(&it.1)).context("no such ending")?;
    let (_, [program, script], usual) = WORKLOADS.iter().find(|it| it.0 == workload).context("no such workload")?;
    let (sources, library) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/long"), trace.with_extension("so"));
    let mut gcc = Command::new("gcc");
    gcc.args(["-g", "-w", "-fno-builtin", "-shared", "-fPIC", "-o"]).arg(&library).arg(sources.join("ending.c"));
    ensure!(gcc.status()?.success(), "cannot compile ending.c");
    let (start, mut hunt) = (Instant::now(), Command::new(HUNT));
    hunt.args(["record", "-o"]).arg(trace).args(["env", "PYTHONMALLOC=malloc", "PYTHONHASHSEED=0"]);
    hunt.args([format!("ENDING={ending}"), format!("LD_PRELOAD={}", library.display())]);
    hunt.arg(program).arg(sources.join(script)).arg(rounds.unwrap_or(*usual).to_string());
    hunt.stderr(Stdio::null()).status()?;
    println!("recorded {name} in {:.0} s", start.elapsed().as_secs_f64());
    Ok(())
}

fn show(name: &str, runs: Vec<Run>) {
    let most = |of: fn(&Run) -> f64| runs.iter().map(of).fold(0.0, f64::max);
    let (seconds, cpu, mib) = (most(|it| it.seconds), most(|it| it.cpu_seconds), most(|it| it.peak_mib as f64));
    println!("  {name:20} {seconds:5.2} s   {cpu:5.2} s of CPU   {mib:4} MiB");
}

fn ask(trace: &str) -> Result<()> {
    let totals = Recording::open(trace.as_ref(), OwnCode::default())?.totals();
    println!(
        "{} writes, {} blocks, {} MiB",
        totals.writes,
        totals.allocations,
        Path::new(trace).metadata()?.len() >> 20
    );
    show("report", vec![run(Command::new(HUNT).args(["report", trace]))?]);
    for (name, how) in [("first screen", FIRST_SCREEN), ("its oldest byte", EVERY_BYTE)] {
        show(name, vec![run(Command::new(std::env::current_exe()?).args(["--bench", how, trace]))?]);
    }

    let query = |sql: String| run(Command::new(HUNT).args(["query", trace, &sql, "--format", "csv"]));
    let [mut by_id, mut by_address, mut writes] = [const { Vec::new() }; 3];
    for place in 0..PLACES {
        let id = totals.allocations * (2 * place + 1) / (2 * PLACES);
        by_id.push(query(format!("SELECT * FROM blocks WHERE id = {id}"))?);
        let near = query(format!(
            "SELECT id, address, allocated_at FROM blocks WHERE id BETWEEN {id} AND {id} + 5000
             ORDER BY freed_at IS NULL, freed_at - allocated_at LIMIT 1"
        ))?;
        let row = Vec::from_iter(near.output.lines().nth(1).context("the trace has too few blocks")?.split(','));
        by_address.push(query(format!("SELECT * FROM blocks WHERE id = block_at({}, {})", row[2], row[1]))?);
        writes.push(query(format!("SELECT * FROM writes WHERE block = {}", row[0]))?);
    }
    show("a block by id", by_id);
    show("a block by address", by_address);
    show("a block's writes", writes);
    Ok(())
}

fn main() -> Result<()> {
    let Some(mut words) = common::arguments() else { return Ok(()) };
    if let [how @ (FIRST_SCREEN | EVERY_BYTE), trace] = Vec::from_iter(words.iter().map(String::as_str))[..] {
        let recording = Recording::open(trace.as_ref(), OwnCode::default())?;
        return Ok(App::with(&recording, Options::sized((120, 40)), |app| {
            if how == FIRST_SCREEN {
                app.fill_panes()
            } else {
                app.settle()
            }
            app.screen();
        })?);
    }
    let rounds = words.extract_if(.., |word| word.starts_with("--rounds=")).last();
    let rounds =
        rounds.map(|word| word["--rounds=".len()..].parse()).transpose().context("the rounds are no number")?;
    if words.is_empty() {
        words.extend(WORKLOADS.iter().flat_map(|it| ENDINGS.map(|ending| format!("{}-{ending}", it.0))));
    }
    for word in words {
        if word.ends_with(".hunt") {
            ask(&word)?;
        } else {
            let folder = tempfile::tempdir()?;
            let trace = folder.path().join("long.hunt");
            record(&word, rounds, &trace)?;
            ask(trace.to_str().context("the temporary folder's name is not UTF-8")?)?;
        }
    }
    Ok(())
}
