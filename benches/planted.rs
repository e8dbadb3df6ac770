//! Plants one bug at a time in the libraries of `benches/planted`, and counts how often a crash is traced to its block.
//!
//! `cargo bench --bench planted -- [--memcheck | --guard] [--seed=N] [--crashes=N] [NAME...]`

mod common;

use std::fs;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use support::{Case, Program, Run, hunt_in, json_report, run_within};

const HOSTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/planted");
/// By how many bytes a block is too short, or how many allocations later it is freed.
const BUGS: [(&str, &[u32]); 2] = [("short", &[8, 16, 24, 40, 64]), ("early", &[1, 3, 10, 30, 100, 300])];
const CRASHES: [i32; 4] = [libc::SIGILL, libc::SIGABRT, libc::SIGBUS, libc::SIGSEGV];
const MOST_TRIES: usize = 20_000;
/// It has to leave the hosts' own `operator new` in place, since that plants the bug.
const MEMCHECK: [&str; 6] = [
    "valgrind",
    "-q",
    "--soname-synonyms=somalloc=nouserintercepts",
    "--undef-value-errors=no",
    "--exit-on-first-error=yes",
    "--error-exitcode=9",
];
const VICTIM: &str =
    "SELECT block_at(event, -as_int(data)) AS id FROM writes WHERE function = 'allocate_victim' AND origin = 'program'";

#[derive(Clone, Copy)]
enum Grade {
    /// The planted block is named, with certainty.
    Right,
    /// It is named with a doubt.
    Likely,
    /// No block is named, or another one with a doubt.
    Missed,
    /// Another block is named, with certainty.
    Wrong,
}

fn run_planted(program: &Program, order: &str, prefix: &[&str], seconds: u64) -> Result<Run> {
    let mut words = prefix.iter().copied().chain(program.argv.iter().map(String::as_str));
    let mut command = Command::new(words.next().context("the command is empty")?);
    run_within(command.args(words).env("PLANT", order).current_dir(program.folder()), Duration::from_secs(seconds))
}

/// A bug can also make the program loop, or do nothing.
fn always_crashes(program: &Program, order: &str) -> bool {
    (0..3).all(|_| run_planted(program, order, &[], 2).is_ok_and(|run| CRASHES.contains(&(run.status - 128))))
}

/// The block that the report leads with, and whether it is sure.
fn named(report: &Value) -> (&Value, bool) {
    let (crash, findings) = (&report["crash"], &report["findings"]);
    let (lead, is_certain) = (&crash["leads"][0], crash["certain"] == true);
    match crash["cause"].as_u64() {
        _ if crash.is_null() => (&findings[0]["block"]["id"], findings[0].is_object()),
        Some(cause) if lead["kind"] != "stale" => (&findings[cause as usize]["block"]["id"], is_certain),
        _ => (&lead["block"]["id"], is_certain),
    }
}

/// Addresses differ from run to run, so a few crashes do not repeat. Those have no grade.
fn by_hunt(program: &Program, order: &str, flags: &[&str]) -> Result<Option<Grade>> {
    let record = [&[env!("CARGO_BIN_EXE_hunt"), "record", "-o", "planted.hunt"], flags, &["--"]].concat();
    run_planted(program, order, &record, 60)?;
    let report = json_report(&program.folder().join("planted.hunt"))?;
    let rows = hunt_in(program.folder(), &["query", "planted.hunt", VICTIM, "--format", "json"])?;
    let rows: Value = serde_json::from_slice(&rows.stdout)?;
    let (block, is_certain) = named(&report);
    let grade = match (block.is_u64() && *block == rows[0]["id"], is_certain) {
        (true, true) => Grade::Right,
        (true, false) => Grade::Likely,
        (false, false) => Grade::Missed,
        (false, true) => Grade::Wrong,
    };
    Ok((report["crash"].is_object() || !flags.is_empty()).then_some(grade))
}

fn by_memcheck(program: &Program, order: &str) -> Result<Option<Grade>> {
    let said = run_planted(program, order, &MEMCHECK, 120)?.stderr_text();
    Ok(Some(match said.contains("allocate_victim") {
        true => Grade::Right,
        false if said.contains("alloc'd") || said.contains("free'd") => Grade::Wrong,
        false => Grade::Missed,
    }))
}

fn main() -> Result<()> {
    let Some(arguments) = common::arguments() else { return Ok(()) };
    let has = |option: &str| arguments.iter().any(|word| word == option);
    let number = |option: &str, default: u64| {
        arguments.iter().find_map(|word| word.strip_prefix(option)).map_or(Ok(default), str::parse)
    };
    let (seed, crashes) = (number("--seed=", 1)?, number("--crashes=", 25)?);
    let judge = |program: &Program, order: &str| match has("--memcheck") {
        true => by_memcheck(program, order),
        false => by_hunt(program, order, if has("--guard") { &["--guard"] } else { &[] }),
    };
    let mut paths = fs::read_dir(HOSTS)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let name_of = |path: &std::path::Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let has_names = arguments.iter().any(|word| !word.starts_with("--"));
    paths.retain(|path| path.extension().is_some_and(|it| it != "h") && (!has_names || has(&name_of(path))));
    ensure!(!paths.is_empty(), "there is no such host in {HOSTS}");
    paths.sort();
    // SAFETY: no other thread runs yet.
    unsafe { std::env::set_var("CPATH", HOSTS) };

    println!("{:12}{:6}{:>8}{:>8}{:>8}{:>8}", "host", "bug", "right", "likely", "missed", "wrong");
    let mut totals = [[0; 4]; BUGS.len()];
    for path in paths {
        let program = Case::workload(&path)?.build()?;
        let allocations: u32 = program.run()?.stdout_text().split_whitespace().last().unwrap_or_default().parse()?;
        for ((bug, amounts), total) in BUGS.iter().zip(&mut totals) {
            let (mut random, mut grades) = (fastrand::Rng::with_seed(seed), [0; 4]);
            let order = |_| format!("{bug} {} {}", random.u32(1..=allocations), amounts[random.usize(..amounts.len())]);
            let orders = (0..MOST_TRIES).map(order).filter(|order| always_crashes(&program, order));
            let graded = orders.filter_map(|order| judge(&program, &order).unwrap_or(Some(Grade::Missed)));
            graded.take(crashes as usize).for_each(|grade| grades[grade as usize] += 1);
            println!("{:12}{bug:6}{}", name_of(&path), String::from_iter(grades.map(|count| format!("{count:8}"))));
            total.iter_mut().zip(grades).for_each(|(total, count)| *total += count);
        }
    }
    let all = std::array::from_fn(|grade| totals.iter().map(|total| total[grade]).sum());
    for (name, counts) in BUGS.iter().map(|bug| bug.0).zip(totals).chain([("both", all)]) {
        let sum = f64::from(counts.iter().sum::<u32>());
        let shares = counts.map(|count| format!("{:7.1}%", 100.0 * f64::from(count) / sum));
        println!("{:12}{name:6}{}  of {sum}", "all", String::from_iter(shares));
    }
    Ok(())
}
