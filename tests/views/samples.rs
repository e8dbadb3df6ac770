//! The traces that earlier releases wrote still open, and give the same answers.
//!
//! `traces/samples/record` makes them. After a wanted change to an answer:
//! `INSTA_UPDATE=always cargo test --test views samples::`.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::mem::discriminant;
use std::path::{Path, PathBuf};

use anyhow::Result;
use hunt_replayer::{OwnCode, Recording};
use hunt_traces::{Fact, Shape};
use support::{forge, hunt, json_report, run};

const VERSIONS: [&str; 2] = ["v1", "v2"];

/// A later version has more, for what it adds.
fn names(version: &str) -> impl Iterator<Item = &'static str> + use<> {
    let is_later = version != "v1";
    ["crash", "family", "shapes", "bare", "limited"]
        .into_iter()
        .chain(["hoard", "stripped"].into_iter().filter(move |_| is_later))
}

/// The columns are named, since a later version may add some.
const QUESTIONS: &str = "
    SELECT origin, count(*) AS writes, sum(size) AS bytes, sum(event) AS events, sum(address % 4096) AS offsets
        FROM writes GROUP BY origin;
    SELECT event, process, thread, address, size, substr(data, 1, 24) AS data, origin, block, block_offset, function, line
        FROM writes WHERE origin != 'allocator' AND file LIKE '/tmp/sample/%' ORDER BY event DESC LIMIT 24;
    SELECT id, process, address, size, allocator, allocated_at, freed_at, resized_from,
        bytes_at((SELECT max(event) FROM writes WHERE process = 1), address, min(size, 16), 1) AS last_bytes FROM blocks;
    SELECT id, kind, event, process, thread, address, size, block, block_offset, count, function, file, line FROM findings;
    SELECT id, depth, frames.function, frames.line, module, pc FROM findings JOIN frames USING (stack);
    SELECT (SELECT count(*) FROM processes) AS processes, (SELECT count(*) FROM threads) AS threads,
        (SELECT count(*) FROM modules) AS modules;";

fn folder(version: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("traces/samples").join(version)
}

/// Each version with each name.
fn samples() -> impl Iterator<Item = (&'static str, &'static str)> {
    VERSIONS.into_iter().flat_map(|version| names(version).map(move |name| (version, name)))
}

fn path(version: &str, name: &str) -> PathBuf {
    folder(version).join(name).with_extension("hunt")
}

fn output(version: &str, arguments: &[&str]) -> Result<String> {
    let ran = run(hunt().args(arguments).current_dir(folder(version)))?;
    assert_eq!(ran.status, 0, "{}", ran.stderr_text());
    Ok(ran.stdout_text())
}

#[test]
fn each_sample_opens_whole() -> Result<()> {
    for (version, name) in samples() {
        let recording = Recording::open(&path(version, name), OwnCode::default())?;
        assert_eq!(recording.flaws(), [""; 0], "{name}");
        assert!((0..recording.chunks().len()).all(|number| recording.chunk(number).is_some()), "{name}");
        assert_eq!(recording.dropped().is_empty(), name != "limited");
    }
    Ok(())
}

#[test]
fn each_sample_gives_the_same_answers() -> Result<()> {
    for (version, name) in samples() {
        let trace = format!("{name}.hunt");
        let answers = [
            ("report", output(version, &["report", &trace])?),
            ("json", format!("{:#}", json_report(&path(version, name))?)),
            ("query", output(version, &["query", &trace, QUESTIONS, "--format", "csv"])?),
        ];
        insta::with_settings!({ snapshot_path => folder(version), prepend_module_to_snapshot => false, omit_expression => true }, {
            for (form, answer) in answers {
                insta::assert_snapshot!(format!("{name}-{form}"), answer);
            }
        });
    }
    Ok(())
}

fn pieces_of(version: &str) -> Vec<forge::Piece> {
    names(version).flat_map(|name| forge::take_apart(&fs::read(path(version, name)).unwrap())).collect()
}

#[test]
fn the_samples_have_every_kind_of_chunk_section_fact_and_write() {
    has_every_kind("v1", 14, 20);
    has_every_kind("v2", 15, 29);
}

fn has_every_kind(version: &str, sections: usize, kinds_of_fact: usize) {
    let pieces = pieces_of(version);
    assert_eq!(BTreeSet::from_iter(pieces.iter().map(|piece| piece.kind)), BTreeSet::from_iter(1..=6));
    for index in 0..sections {
        assert!(
            pieces.iter().any(|piece| piece.sections.get(index).is_some_and(|it| !it.is_empty())),
            "section {index}"
        );
    }

    let lists = pieces.iter().filter(|piece| piece.kind == forge::FACTS);
    let facts: Vec<_> = lists.flat_map(|it| postcard::from_bytes::<Vec<Fact>>(&it.sections[0]).unwrap()).collect();
    assert_eq!(HashSet::<_>::from_iter(facts.iter().map(discriminant)).len(), kinds_of_fact);
    let shapes: HashSet<_> =
        facts.iter().filter_map(|fact| if let Fact::Site(site) = fact { Some(site.shape) } else { None }).collect();
    let wanted = [1, 2, 4, 8].map(Shape::Scalar).into_iter().chain([Shape::Pair, Shape::Bytes, Shape::Fill]);
    assert!(shapes.is_superset(&wanted.collect()), "{shapes:?}");
}

#[test]
fn the_samples_hold_nothing_of_whoever_recorded_them() {
    for section in VERSIONS
        .map(pieces_of)
        .iter()
        .flatten()
        .flat_map(|piece| &piece.sections)
        .filter(|section| section.len() < 1 << 20)
    {
        let text = String::from_utf8_lossy(section);
        for private in ["/home/", "/root", "/target/", "HOME=", "PATH="] {
            assert!(!text.contains(private), "{private}");
        }
    }
}
