//! The translator's differential test: random instruction sequences leave the same registers, flags and memory
//! natively and recorded, and the trace holds exactly the bytes that they wrote, and that they read from a freed block.
//!
//! `HUNT_SEED=7 cargo test --test differential` runs every variant with another seed. What a seed generates depends on
//! the processor's vector extensions.

mod builder;
mod flow;
mod generate;
mod integer;
mod layout;
mod loads;
mod random;
mod replay;
mod vector;

use std::env;

use anyhow::{Context, Result, bail, ensure};
use hunt_traces::FindingKind;
use hunt_traces::read::Trace;

use builder::Sequence;
use layout::{REGISTERS, WINDOW_LEN};
use replay::Replay;
use support::{Program, Run};

/// How the driver runs the sequences.
struct Variant {
    seed: u64,
    sequences: usize,
    /// A first round goes through the recorder to be translated; later ones run in linked code.
    rounds: usize,
    options: &'static [&'static str],
}

#[test]
fn one_thread() -> Result<()> {
    check(Variant { seed: 1, sequences: 2000, rounds: 20, options: &[] })
}

/// Once there has been a second thread, records carry stamps.
#[test]
fn after_a_second_thread() -> Result<()> {
    check(Variant { seed: 2, sequences: 2000, rounds: 20, options: &["threads"] })
}

/// A signal can land on any byte of translated code.
#[test]
fn under_signals() -> Result<()> {
    check(Variant { seed: 3, sequences: 300, rounds: 600, options: &["signals"] })
}

#[test]
fn under_signals_after_a_second_thread() -> Result<()> {
    check(Variant { seed: 4, sequences: 300, rounds: 600, options: &["threads", "signals"] })
}

fn check(variant: Variant) -> Result<()> {
    let seed = env::var("HUNT_SEED").map_or(Ok(variant.seed), |seed| seed.parse()).context("HUNT_SEED is no number")?;
    compare(&Variant { seed, ..variant }).with_context(|| format!("with HUNT_SEED={seed}"))
}

fn compare(variant: &Variant) -> Result<()> {
    let sequences = generate::sequences(variant.seed, variant.sequences);
    let fields = layout::machine_fields();
    let machine_len: usize = fields.iter().map(|field| field.1).sum();
    let program = build(variant, &sequences)?;
    let ensure_finished = |run: &Run, how: &str| {
        let done = run.stdout.len() / machine_len;
        if (run.status, done) == (0, sequences.len()) {
            return Ok(());
        }
        bail!("{how}, the program ended with {}:\n{}{}", run.status, run.stderr_text(), describe(&sequences, done))
    };

    let native = program.run()?;
    ensure_finished(&native, "natively")?;
    let recording = program.record(&[])?;
    let machines = native.stdout.chunks_exact(machine_len).zip(recording.run.stdout.chunks_exact(machine_len));
    for (number, (native, recorded)) in machines.enumerate() {
        ensure!(native == recorded, "{}{}", differences(&fields, native, recorded), describe(&sequences, number));
    }
    ensure_finished(&recording.run, "recorded")?;

    let trace = Trace::open(&recording.trace)?;
    let windows = native.stdout.chunks(machine_len).map(|machine| &machine[machine_len - WINDOW_LEN..]);
    let mut replay = Replay::new(&sequences, windows.collect());
    if let Err(error) = replay.check(&trace) {
        bail!("{error}\n{}", describe(&sequences, replay.current));
    }
    ensure!(replay.runs == variant.sequences * variant.rounds, "the trace holds {} runs", replay.runs);
    ensure!((replay.signals > 0) == variant.options.contains(&"signals"), "the trace holds {} signals", replay.signals);
    let tables = trace.tables();
    ensure!(
        tables.parts.values().all(|part| part.kind == FindingKind::ReadAfterFree),
        "there are other findings:\n{}",
        recording.run.stderr_text()
    );
    ensure!(tables.gaps.is_empty(), "the trace has gaps: {:?}", tables.gaps);
    Ok(())
}

fn build(variant: &Variant, sequences: &[Sequence]) -> Result<Program> {
    let driver = shlex::try_quote(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/differential/driver.c"))?;
    let script = format!("cc -O1 -no-pie -pthread {} {driver} $SRC -o app", layout::defines());
    let mut argv = vec!["./app".to_owned(), variant.seed.to_string(), variant.rounds.to_string()];
    argv.extend(variant.options.iter().map(|option| (*option).to_owned()));
    Program::build("sequences.s", &generate::assembly(sequences), &script, argv)
}

/// A line for each field that differs, with its bytes as one number.
fn differences(fields: &[(String, usize)], native: &[u8], recorded: &[u8]) -> String {
    let (mut lines, mut at) = (String::new(), 0);
    for (name, len) in fields {
        let hex = |machine: &[u8]| machine[at..at + len].iter().rev().map(|byte| format!("{byte:02x}")).collect();
        let [native, recorded]: [String; 2] = [native, recorded].map(hex);
        if native != recorded {
            lines += &format!("{name} is {native} natively and {recorded} recorded\n");
        }
        at += len;
    }
    lines
}

fn describe(sequences: &[Sequence], number: usize) -> String {
    let Some(Sequence { assembly, general, flags, .. }) = sequences.get(number) else { return String::new() };
    let registers = REGISTERS.into_iter().zip(general).filter(|register| register.0 != "rsp");
    let registers: Vec<String> = registers.map(|(name, value)| format!("{name}={value:#x}")).collect();
    format!("in sequence {number}, from flags={flags:#x} {}\n{assembly}", registers.join(" "))
}
