//! Times whole runs of `hunt report` and `hunt query` on a trace, against the time that recording it took.
//!
//! `cargo bench --bench query -- TRACE RECORDING_SECONDS`

mod common;

use std::process::Command;

use anyhow::{Context, Result};
use common::{Run, percentile};
use hunt_replayer::{OwnCode, Recording};

const ROUNDS: u64 = 15;

const SCANS: [(&str, &str); 4] = [
    ("sum of sizes", "SELECT count(*), sum(size) FROM writes"),
    ("tally by origin", "SELECT tally(origin) FROM writes"),
    ("tally by function", "SELECT tally(function) FROM writes"),
    ("count in blocks", "SELECT count(block) FROM writes"),
];

fn hunt(arguments: &[&str]) -> Result<Run> {
    common::run(Command::new(env!("CARGO_BIN_EXE_hunt")).args(arguments))
}

fn main() -> Result<()> {
    let Some(words) = common::arguments() else { return Ok(()) };
    let [trace, recorded] = &words[..] else { anyhow::bail!("name a trace, and the seconds that recording it took") };
    let recorded: f64 = recorded.parse().context("the seconds are no number")?;
    let totals = Recording::open(trace.as_ref(), OwnCode::default())?.totals();
    println!("{} writes, {} blocks", totals.writes, totals.allocations);

    let query = |sql: &str| hunt(&["query", trace, sql, "--format", "csv"]);
    let spread = |round: u64, all: u64| all * (2 * round + 1) / (2 * ROUNDS);
    let point = |name: &str, ask: &dyn Fn(u64) -> Result<Run>| -> Result<()> {
        let times = (0..ROUNDS).map(|round| Ok(ask(round)?.seconds)).collect::<Result<Vec<_>>>()?;
        let (median, worst) = (percentile(&times, 50), percentile(&times, 100));
        println!(
            "{name:18} median {median:.3} s ({:.1}% of recording)   worst {worst:.3} s",
            median / recorded * 100.0
        );
        Ok(())
    };
    point("report", &|_| hunt(&["report", trace]))?;
    point("block by id", &|round| {
        query(&format!("SELECT * FROM blocks WHERE id = {}", spread(round, totals.allocations)))
    })?;
    for (name, columns) in [("last write", "event, data, function, file, line"), ("with its block", "*")] {
        point(name, &|round| {
            let some =
                query(&format!("SELECT address FROM writes WHERE event >= {} LIMIT 1", spread(round, totals.events)))?;
            let address = some.output.lines().nth(1).context("the trace has too few writes")?;
            query(&format!("SELECT {columns} FROM writes_to({address}) ORDER BY event DESC LIMIT 1"))
        })?;
    }
    for (name, sql) in SCANS {
        let Run { seconds, peak_mib, .. } = query(sql)?;
        println!("{name:18} {:.1} million rows a second, {peak_mib} MiB", totals.writes as f64 / seconds / 1e6);
    }
    Ok(())
}
