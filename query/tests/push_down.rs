//! On made-up traces, queries give the same rows with and without push-down, and writes get the right blocks.

#[path = "../../replayer/tests/model/script/mod.rs"]
mod script;

use hunt_query::sql::{Format, Options, Session};
use hunt_replayer::{OwnCode, Recording};
use script::random::{self, Dice};

const SEEDS: u64 = 12;
const EVENTS: u64 = 1200;

/// Each seed gives a whole trace, and one with a chunk left out. A failure's last line of output names its seed.
fn for_each_trace(check: impl Fn(&dyn Fn(bool) -> Session, &mut Dice)) {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..SEEDS {
        let (mut script, mut dice) = (random::script(seed, EVENTS), Dice(!seed));
        for lost in [None, Some(dice.below(script.chunks.len() as u64 - 1) as usize)] {
            println!("seed {seed}, lost chunk {lost:?}");
            let path = folder.path().join(format!("{seed}-{}.hunt", lost.is_some()));
            script.save(&path, lost, [2, 64][seed as usize % 2]);
            let open = |push_down| {
                let recording = Box::leak(Box::new(Recording::open(&path, OwnCode::default()).unwrap()));
                let mut options = Options::default();
                options.push_down = push_down;
                Session::new(recording, options).unwrap()
            };
            check(&open, &mut dice);
        }
    }
}

fn rows(session: &Session, sql: &str) -> Vec<String> {
    let mut out = Vec::new();
    session.run(sql, Format::Csv, &mut out).unwrap_or_else(|error| panic!("{sql}: {error}"));
    String::from_utf8(out).unwrap().lines().skip(1).map(str::to_owned).collect()
}

fn constraint(dice: &mut Dice, columns: &[&str]) -> String {
    let column = dice.pick(columns);
    let value = |dice: &mut Dice| {
        let number = match column {
            "address" => dice.span(1).start.align_down(dice.pick(&[1, 16])).0,
            "event" | "allocated_at" => dice.below(EVENTS + 20),
            "block" | "id" => dice.below(90),
            _ => dice.below(5),
        };
        match dice.below(30) {
            0 => dice.pick(&["NULL", "-1", "9223372036854775807", "-9223372036854775808", "'x'", "x'00'"]).to_owned(),
            1 => format!("{number}.5"),
            2 => format!("'{number}'"),
            _ => number.to_string(),
        }
    };
    match dice.below(8) {
        0 => format!("{column} BETWEEN {} AND {}", value(dice), value(dice)),
        1 => format!("{column} IN ({}, {}, {})", value(dice), value(dice), value(dice)),
        _ => format!("{column} {} {}", dice.pick(&["=", "=", "=", "<", "<=", ">", ">=", "!="]), value(dice)),
    }
}

#[test]
fn push_down_changes_no_row() {
    for_each_trace(|open, dice| {
        let (fast, plain, mut found) = (open(true), open(false), 0);
        for _ in 0..120 {
            let (table, key, columns) = dice.pick(&[
                ("writes", "event", &["event", "address", "block", "thread", "process"][..]),
                ("writes_to(0x70000f00, 300)", "event", &["event", "address", "block", "thread"]),
                ("blocks", "id", &["id", "address", "allocated_at", "process"]),
            ]);
            let terms: Vec<_> = (0..=dice.below(2)).map(|_| constraint(dice, columns)).collect();
            let order = dice.pick(&["", "ASC", "DESC", "DESC LIMIT 1", "ASC LIMIT 5 OFFSET 2"]);
            let tail = if order.is_empty() { String::new() } else { format!("ORDER BY {key} {order}") };
            let shown = if key == "id" { "*" } else { "event, thread, address, size, block, block_offset, line" };
            let sql = format!(
                "SELECT {shown} FROM {table} WHERE {} {tail}",
                terms.join(dice.pick(&[" AND ", " AND ", " OR "]))
            );
            let [mut got, mut expected] = [&fast, &plain].map(|session| rows(session, &sql));
            if order.is_empty() {
                got.sort();
                expected.sort();
            }
            assert_eq!(got, expected, "{sql}");
            found += got.len();
        }
        assert!(found > 100);
    });
}

#[test]
fn a_block_found_by_footprints_is_that_of_the_index() {
    for_each_trace(|open, _| {
        for row in rows(&open(false), "SELECT * FROM blocks") {
            let id = row.split(',').next().unwrap();
            assert_eq!(rows(&open(true), &format!("SELECT * FROM blocks WHERE id = {id}")), [row.as_str()]);
        }
    });
}

#[test]
fn joins_and_totals_agree_with_slower_ways_to_ask() {
    for_each_trace(|open, _| {
        let session = open(true);
        for (one, other) in [
            (
                "SELECT event, block FROM writes WHERE data != CAST('oops' AS BLOB) AND event NOT IN
                 (SELECT w.event FROM findings f JOIN writes w USING (stack) WHERE w.address < f.address + 4 AND f.address < w.address + w.size)",
                "SELECT event, block_at(event, address) FROM writes WHERE data != CAST('oops' AS BLOB) AND event NOT IN
                 (SELECT w.event FROM findings f JOIN writes w USING (stack) WHERE w.address < f.address + 4 AND f.address < w.address + w.size)",
            ),
            (
                "SELECT w.event, w.block FROM findings f JOIN writes w USING (event) ORDER BY 1",
                "SELECT event, f.block FROM findings f JOIN writes w USING (event) ORDER BY 1",
            ),
            (
                "SELECT event FROM writes_to(0x70001000, 9)",
                "SELECT event FROM writes WHERE address < 0x70001009 AND address + size > 0x70001000",
            ),
            (
                "SELECT count(*) FROM blocks b JOIN frames f ON f.stack = b.allocated_stack",
                "SELECT count(*) FROM frames f CROSS JOIN blocks b ON +f.stack = b.allocated_stack",
            ),
            (
                "SELECT key, value FROM json_each((SELECT tally(origin, size) FROM writes)) ORDER BY 1",
                "SELECT origin, sum(size) FROM writes GROUP BY 1 ORDER BY 1",
            ),
        ] {
            assert_eq!(rows(&session, one), rows(&session, other), "{one}");
        }
    });
}
