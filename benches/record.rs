//! Times each workload natively, under `hunt record` and under Valgrind Memcheck, in turn, and prints the ratios.
//!
//! `cargo bench --bench record -- [--no-memcheck] [NAME...]`

mod common;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use common::percentile;
use support::{Case, Program, Run, run_within};

const WORKLOADS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/workloads");
/// Its fastest settings.
const MEMCHECK: [&str; 5] = ["valgrind", "-q", "--trace-children=yes", "--leak-check=no", "--undef-value-errors=no"];
const RECORD: [&str; 6] = [env!("CARGO_BIN_EXE_hunt"), "record", "--timing", "-o", "bench.hunt", "--"];
const RUNS: usize = 3;
const LIMIT: Duration = Duration::from_secs(900);

/// What was measured of one workload, with times in seconds.
struct Row {
    native: f64,
    hunt: f64,
    memcheck: Option<f64>,
    writes: f64,
    trace_bytes: f64,
    /// The percentages of the recorder's CPU time that went to ordering and to storing, which one core each must do.
    serial: [f64; 2],
}

/// From the line of `--timing`.
fn serial_shares(run: &Run) -> Result<[f64; 2]> {
    let said = run.stderr_text();
    let shares = said.split_whitespace().filter_map(|word| word.strip_suffix('%')?.parse().ok());
    Vec::from_iter(shares).try_into().ok().context("hunt has not said how its time was spent")
}

fn timed(program: &Program, prefix: &[&str], wanted: &[u8]) -> Result<(f64, Run)> {
    let mut words = prefix.iter().copied().chain(program.argv.iter().map(String::as_str));
    let mut command = Command::new(words.next().context("the command is empty")?);
    if prefix == RECORD {
        // Deleting the last run's trace is no part of this one.
        _ = fs::remove_file(program.folder().join("bench.hunt"));
    }
    let start = Instant::now();
    let run = run_within(command.args(words).current_dir(program.folder()), LIMIT)?;
    ensure!(run.status == 0 && run.stdout == wanted, "it ran otherwise under {prefix:?}: {}", run.stderr_text());
    Ok((start.elapsed().as_secs_f64(), run))
}

fn measure(program: &Program, with_memcheck: bool) -> Result<Row> {
    let last = program.run()?;
    let both = |_| Ok((timed(program, &[], &last.stdout)?.0, timed(program, &RECORD, &last.stdout)?));
    let (native, hunt) = (0..RUNS).map(both).collect::<Result<(Vec<_>, Vec<_>)>>()?;
    let shares = hunt.iter().map(|it| serial_shares(&it.1)).collect::<Result<Vec<_>>>()?;
    let memcheck = with_memcheck.then(|| timed(program, &MEMCHECK, &last.stdout)).transpose()?.map(|it| it.0);
    let recording = support::Recording { run: last, trace: program.folder().join("bench.hunt") };
    let report = recording.report()?;
    ensure!(report["complete"] == true && report["findings"][0].is_null(), "the trace is incomplete or has a finding");
    let writes = report["totals"]["writes"].as_f64().context("the report has no totals")?;
    Ok(Row {
        native: percentile(&native, 50),
        hunt: percentile(&Vec::from_iter(hunt.iter().map(|it| it.0)), 50),
        serial: [0, 1].map(|stage| percentile(&Vec::from_iter(shares.iter().map(|it| it[stage])), 50)),
        memcheck,
        writes,
        trace_bytes: recording.trace.metadata()?.len() as f64,
    })
}

fn geometric_mean(rows: &[Row], ratio: impl Fn(&Row) -> Option<f64>) -> Option<f64> {
    Some((rows.iter().map(|row| ratio(row).map(f64::ln)).sum::<Option<f64>>()? / rows.len() as f64).exp())
}

fn main() -> Result<()> {
    let Some(arguments) = common::arguments() else { return Ok(()) };
    let names: Vec<_> = arguments.iter().filter(|word| !word.starts_with("--")).collect();
    let with_memcheck = !arguments.iter().any(|word| word == "--no-memcheck");
    let mut paths = fs::read_dir(WORKLOADS)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let name_of = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    paths.retain(|path| names.is_empty() || names.contains(&&name_of(path)));
    ensure!(!paths.is_empty(), "there is no such workload in {WORKLOADS}");
    paths.sort();

    let times = |ratio: Option<f64>| ratio.map_or("-".to_owned(), |ratio| format!("{ratio:.1}x"));
    println!("workload    native s    hunt  memcheck  M writes  B/write  ordering  storing");
    let mut rows = Vec::new();
    for path in paths {
        let row = measure(&Case::workload(&path)?.build()?, with_memcheck).with_context(|| name_of(&path))?;
        let [hunt, memcheck] = [Some(row.hunt), row.memcheck].map(|time| times(time.map(|time| time / row.native)));
        let (writes, density) = (row.writes / 1e6, row.trace_bytes / row.writes);
        let (name, native, [ordering, storing]) = (name_of(&path), row.native, row.serial);
        println!(
            "{name:10} {native:9.2} {hunt:>7} {memcheck:>9} {writes:9.1} {density:8.2} {ordering:8.1}% {storing:7.1}%"
        );
        rows.push(row);
    }
    println!(
        "geometric mean: {} native, {} as fast as Memcheck, {:.2} bytes a write",
        times(geometric_mean(&rows, |row| Some(row.hunt / row.native))),
        times(geometric_mean(&rows, |row| Some(row.memcheck? / row.hunt))),
        geometric_mean(&rows, |row| Some(row.trace_bytes / row.writes)).unwrap_or_default(),
    );
    Ok(())
}
