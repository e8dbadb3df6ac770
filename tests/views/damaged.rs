//! Traces that are cut, changed, foreign or made up: each command gives what is intact and says what is not.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, panic};

use anyhow::Result;
use fastrand::Rng;
use hunt_replayer::{OwnCode, PATIENT, Recording};
use hunt_traces::Span;
use serde_json::Value;
use support::{forge, hunt, json_report, questions, run};
use tempfile::{NamedTempFile, tempdir};

const WRITES: &str = "SELECT event, address, data FROM writes";

fn sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("traces/samples/v2/{name}.hunt"))
}

fn sample(name: &str) -> Vec<u8> {
    fs::read(sample_path(name)).unwrap()
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn open(bytes: &[u8]) -> Option<Recording> {
    Recording::open(file_of(bytes).path(), OwnCode::default()).ok()
}

#[test]
fn what_is_no_trace_gets_one_line_with_the_cause() -> Result<()> {
    let folder = tempdir()?;
    let newer = [forge::file_header(3), sample("crash")[16..].to_vec()].concat();
    for (name, bytes) in
        [("empty", &b""[..]), ("script", b"#!/bin/sh\necho hello\n"), ("cut", &newer[..9]), ("new", &newer)]
    {
        fs::write(folder.path().join(name), bytes)?;
    }
    assert_eq!(run(Command::new("mkfifo").arg("pipe").current_dir(&folder))?.status, 0);
    for (name, cause) in [
        ("empty", "the file is empty"),
        ("script", "it is not a hunt trace"),
        ("cut", "the trace is cut off inside its header"),
        ("new", "the trace has format version 3, and this hunt reads up to 2: upgrade hunt"),
        ("pipe", "it is not a regular file"),
        (".", "it is not a regular file"),
        ("/dev/zero", "it is not a regular file"),
        ("absent", "No such file or directory"),
    ] {
        for command in [&["report", name][..], &["query", name, "SELECT 1"]] {
            let ran = run(hunt().args(command).current_dir(&folder))?;
            let said = ran.stderr_text();
            assert_eq!((ran.status, ran.stdout.len(), said.lines().count()), (2, 0, 1), "{command:?}: {said}");
            assert!(said.contains(name) && said.contains(cause), "{command:?}: {said}");
        }
    }
    Ok(())
}

/// The rows, and what was said about them.
fn writes(trace: &Path) -> Result<(BTreeSet<String>, String)> {
    let ran = run(hunt().arg("query").arg(trace).args([WRITES, "--format", "csv"]))?;
    assert_eq!(ran.status, 0, "{}", ran.stderr_text());
    Ok((ran.stdout_text().lines().map(str::to_owned).collect(), ran.stderr_text()))
}

#[test]
fn the_commands_give_what_is_intact_and_say_that_it_is_not_all() -> Result<()> {
    let (whole, all_rows) = (sample("crash"), writes(&sample_path("crash"))?.0);
    let kinds =
        |report: &Value| report["findings"].as_array().map(|all| all.iter().map(|it| it["kind"].to_string()).collect());
    let (mut kept_rows, mut kept_finding) = (false, false);
    for at in (1..=8).map(|eighth| eighth * whole.len() / 8 - 1) {
        let mut changed = whole.clone();
        changed[at] ^= 0xff;
        for file in [file_of(&whole[..at]), file_of(&changed)] {
            let report = json_report(file.path())?;
            assert_eq!(report["complete"], false, "byte {at}");
            let text = run(hunt().arg("report").arg(file.path()))?.stdout_text();
            assert!(text.contains("incomplete: "), "byte {at}: {text}");
            let (rows, said) = writes(file.path())?;
            assert!(rows.is_subset(&all_rows) && said.contains("incomplete"), "byte {at}: {said}");
            kept_rows |= rows == all_rows;
            kept_finding |= kinds(&report) == Some(vec![r#""overflow""#.to_owned()]);
        }
    }
    assert!(kept_rows && kept_finding);
    Ok(())
}

#[test]
fn reading_a_trace_leaves_no_file_behind() -> Result<()> {
    let folder = tempdir()?;
    let trace = folder.path().join("crash.hunt");
    fs::write(&trace, sample("crash"))?;
    for command in [&["report"][..], &["query", "crash.hunt", "SELECT * FROM writes ORDER BY data"]] {
        let places = ["HOME", "TMPDIR", "XDG_CACHE_HOME", "XDG_STATE_HOME"].map(|name| (name, folder.path()));
        assert_eq!(run(hunt().args(command).envs(places).env("PATH", "").current_dir(&folder))?.status, 0);
    }
    assert_eq!((fs::read_dir(&folder)?.count(), fs::read(&trace)?), (1, sample("crash")));
    Ok(())
}

#[test]
fn no_cut_or_changed_byte_of_a_real_trace_passes_as_complete() {
    let whole = sample("bare");
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 1 << (at % 8);
        for recording in [&whole[..at], &changed].into_iter().filter_map(open) {
            assert!(!recording.flaws().is_empty(), "byte {at}");
            questions::report(&recording);
        }
    }
}

#[test]
fn the_loss_of_a_chunk_makes_no_byte_wrong() {
    for name in ["crash", "family", "shapes", "bare"] {
        let (pieces, whole) = (forge::take_apart(&sample(name)), open(&sample(name)).unwrap());
        let mut questions = BTreeSet::new();
        for chunk in (0..whole.chunks().len()).map(|number| whole.chunk(number).unwrap()) {
            let last_writes = chunk.writes.iter().rev().take(40);
            questions.extend(last_writes.map(|write| (whole.space_of(write.thread).unwrap(), write.span.start)));
        }
        for lost in 0..pieces.len() {
            let rest = open(&forge::assemble(&[&pieces[..lost], &pieces[lost + 1..]].concat())).unwrap();
            assert!(!rest.flaws().is_empty(), "{name} without chunk {lost}");
            for &(space, address) in &questions {
                let bytes =
                    |it: &Recording| it.memory(space, rest.last_event(), Span::at(address, 8), PATIENT).unwrap();
                let is_right =
                    bytes(&rest).into_iter().zip(bytes(&whole)).all(|(got, real)| got.is_none() || got == real);
                assert!(is_right, "{name} without chunk {lost}, at {address}");
            }
        }
    }
}

#[test]
fn an_intact_trace_answers_every_statement() {
    for name in ["crash", "family", "shapes", "bare", "limited", "hoard"] {
        assert_eq!(questions::query(Box::leak(Box::new(open(&sample(name)).unwrap()))), [""; 0], "{name}");
    }
}

/// `HUNT_SEED=n` takes other changes.
#[test]
fn any_numbers_behind_valid_checksums_get_an_answer() {
    let first_seed = env::var("HUNT_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap() << 32);
    let samples = ["crash", "crash", "family", "shapes", "bare", "limited", "hoard"].map(|name| {
        let mut pieces = forge::take_apart(&sample(name));
        pieces.retain(|piece| piece.sections.iter().all(|section| section.len() < 1 << 20));
        pieces
    });
    let fails = |seed: &u64| {
        let mut random = Rng::with_seed(*seed);
        let mut pieces = samples[random.usize(..samples.len())].clone();
        (0..random.u8(1..12)).for_each(|_| forge::twist(&mut pieces, &mut random));
        let ask = || {
            let recording = open(&forge::assemble(&pieces)).unwrap();
            questions::report(&recording);
            questions::replay(&recording);
            match seed % 8 {
                0 => questions::screens(&recording, "wf234e"),
                1 => _ = questions::query(Box::leak(Box::new(recording))),
                2 => questions::editor(Box::leak(Box::new(recording))),
                _ => {}
            }
        };
        panic::catch_unwind(ask).is_err()
    };
    assert_eq!((first_seed..first_seed + 600).filter(fails).collect::<Vec<_>>(), [0; 0]);
}

#[test]
fn a_report_that_checks_only_what_it_reads_tells_of_the_damage_that_it_meets() -> Result<()> {
    let whole = sample("crash");
    let mut changed = whole.clone();
    let header = changed.windows(5).rposition(|it| it[..4] == *forge::CHUNK_MAGIC && it[4] == forge::EVENTS).unwrap();
    // Behind the header and its sections' entries lies the footprint of the writes.
    let footprint = header + 30 + 12 * usize::from(changed[header + 5]);
    changed[footprint] ^= 1;
    for (bytes, is_complete) in [(whole, true), (changed, false)] {
        let (open, mut text, mut json) = (|| open(&bytes).unwrap().checking_all(false), Vec::new(), Vec::new());
        hunt_report::write_text(&open(), hunt_report::Palette::Plain, &mut text)?;
        hunt_report::write_json(&open(), &mut json)?;
        let (text, json) = (String::from_utf8(text)?, serde_json::from_slice::<serde_json::Value>(&json)?);
        assert!(text.contains("--check-all") && text.contains("incomplete:") != is_complete, "{text}");
        assert!(json["complete"] == is_complete && json["checked_all"] == false, "{json}");
    }
    Ok(())
}
