//! A bad write that keeps repeating takes a shorter way, which must count as the long one does.

use anyhow::Result;
use support::Program;

/// The kind and the count of each finding.
fn findings(body: &str) -> Result<Vec<(String, u64)>> {
    let source = format!(
        "#include <stdlib.h>
        static void put(char *to, int len) {{ for (int i = 0; i < len; i++) to[i] = 0; }}
        int main(void) {{ char *before = malloc(20), *p = malloc(20), *next = malloc(20); {body} }}"
    );
    let report = Program::from_c(&source)?.record(&[])?.report()?;
    let findings = report["findings"].as_array().into_iter().flatten();
    Ok(findings.map(|it| (it["kind"].as_str().unwrap_or("").into(), it["count"].as_u64().unwrap_or(0))).collect())
}

#[test]
fn every_repeat_is_counted() -> Result<()> {
    assert_eq!(findings("for (int i = 0; i < 50000; i++) p[20] = p[19] = 0;")?, [("overflow".into(), 50_000)]);
    assert_eq!(findings("for (int i = 0; i < 50000; i++) put(p, 23);")?, [("overflow".into(), 150_000)]);
    assert_eq!(findings("for (int i = 0; i < 50000; i++) p[-1] = 0;")?, [("underflow".into(), 50_000)]);
    let stale = findings("free(p); for (int i = 0; i < 50000; i++) p[16 + i % 4] = 0;")?;
    assert_eq!(stale, [("use-after-free".into(), 50_000)]);
    Ok(())
}

#[test]
fn a_loop_that_at_last_leaps_into_the_neighbour_is_followed_there() -> Result<()> {
    let walk = "for (int i = 0; i <= 5000; i++) for (int k = 0; k < (i < 5000 ? 2 : 3); k++) p[20 * k] = 1;";
    assert_eq!(findings(walk)?, [("overflow".into(), 5002)]);
    Ok(())
}

#[test]
fn a_repeat_that_goes_further_is_followed_into_the_neighbour() -> Result<()> {
    let found = findings("for (int i = 0; i <= 5000; i++) put(p, i < 5000 ? 21 : 40); _Exit(0);")?;
    assert_eq!(found, [("overflow".into(), 5020)]);
    Ok(())
}

#[test]
fn a_repeat_that_goes_on_through_the_neighbours_header_stays_one_overflow() -> Result<()> {
    for (usual, count) in [(21, 5020), (24, 20_020), (28, 40_020), (31, 55_020)] {
        let found = findings(&format!("for (int i = 0; i <= 5000; i++) put(p, i < 5000 ? {usual} : 40); _Exit(0);"))?;
        assert_eq!(found, [("overflow".into(), count)], "{usual}");
    }
    Ok(())
}

#[test]
fn the_next_store_of_an_unrolled_repeat_is_held_against_its_block() -> Result<()> {
    let source = "#include <stdlib.h>
        static void put(volatile int *to, int more) { to[4] = 0; to[5] = 0; if (more) to[6] = 0, to[7] = 0; }
        int main(void) {
            int *p = malloc(16), *next = malloc(16);
            for (int i = 0; i <= 5000; i++) put(p, i == 5000);
            _Exit(0);
        }";
    let report = Program::from_c(source)?.record(&[])?.report()?;
    let findings = report["findings"].as_array().into_iter().flatten();
    assert!(findings.clone().all(|it| it["kind"] == "overflow"), "{report:#}");
    assert_eq!(findings.filter_map(|it| it["count"].as_u64()).sum::<u64>(), 10_004);
    Ok(())
}
