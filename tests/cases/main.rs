//! Records each program under `tests/programs`, and holds the report against what the program says of itself.

use std::fmt::Debug;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use hunt_traces::FindingKind;
use libtest_mimic::{Arguments, Completion, Trial};
use serde_json::Value;
use support::{Case, FirstFinding, Run, Tier, first_missing};

/// The cases of other tiers are listed as ignored.
const TIERS: &[Tier] = &[Tier::Core, Tier::Wide, Tier::Beyond, Tier::Runtime];

/// No case has nearly this many bugs: more findings mean that one loop or one copy was counted many times.
const MOST_FINDINGS: usize = 10;

/// Any shorter text could be part of libc's message by chance.
const SHORTEST_MESSAGE: usize = 10;

fn main() -> Result<ExitCode> {
    let trials = Case::names()?.into_iter().map(trial).collect();
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: String) -> Trial {
    let case = Case::named(&name);
    let is_disabled = case.as_ref().is_ok_and(|case| !TIERS.contains(&case.tier));
    let test = move || case.and_then(|case| check_if_possible(&case)).map_err(|error| format!("{error:#}").into());
    Trial::ignorable_test(name, test).with_ignored_flag(is_disabled)
}

fn check_if_possible(case: &Case) -> Result<Completion> {
    match first_missing(&case.needs)? {
        Some(need) => Ok(Completion::ignored_with(format!("needs {need}"))),
        None => check(case).map(|()| Completion::Completed),
    }
}

fn check(case: &Case) -> Result<()> {
    let program = case.build()?;
    let native = program.run()?;
    expect("without hunt, the exit status", native.status, case.status)?;

    let tier_flag = match case.tier {
        Tier::Beyond => Some("--guard"),
        Tier::Runtime => Some("--all-writes"),
        Tier::Core | Tier::Wide | Tier::Gpu => None,
    };
    // A wrong byte in the trace changes the exit status.
    let flags: Vec<&str> =
        tier_flag.into_iter().chain(["--verify"]).chain(case.flags.iter().map(String::as_str)).collect();
    let recording = program.record(&flags)?;
    let checked = recording.report().and_then(|report| check_report(case, &native, &recording.run, &report));
    checked.map_err(|error| anyhow::anyhow!("{error:#}\n\nunder hunt record:\n{}", recording.run.stderr_text()))
}

fn check_report(case: &Case, native: &Run, recorded: &Run, report: &Value) -> Result<()> {
    // Guards move the blocks, so a faulty program need not end as it does natively.
    if case.tier != Tier::Beyond || case.first.is_none() {
        check_same_ending(case, native, recorded, report)?;
    }
    expect("`complete`", report["complete"].as_bool(), Some(true))?;
    let findings = report["findings"].as_array().context("the report has no `findings`")?;
    // What is found on the way to such a crash depends on the allocator, and its origin does not.
    if case.first.as_ref().is_some_and(|first| first.kind == "any") {
        return check_origin(case, &report["crash"], findings);
    }
    // A program that writes out of bounds often reads there first, which its case need not say.
    let counts_reads = case.first.as_ref().is_none_or(|first| is_read(&first.kind));
    let counted: Vec<_> = findings.iter().filter(|finding| counts_reads || !is_read(kind_of(finding))).collect();
    let first_kind = counted.first().map(|finding| kind_of(finding));
    expect("the first finding", first_kind, case.first.as_ref().map(|first| first.kind.as_str()))?;
    ensure!(counted.len() <= MOST_FINDINGS, "{} findings: one loop or one copy should be one", counted.len());
    if let Some(wanted) = &case.first {
        check_first_finding(case, wanted, counted[0])?;
    }
    if let Some(wanted) = case.leaks {
        check_leaks(case, wanted, report)?;
    }
    if case.tier != Tier::Beyond && (case.status > 128 || case.crash.is_some()) {
        check_cause(case, &report["crash"], findings)?;
    }
    Ok(())
}

fn kind_of(finding: &Value) -> &str {
    finding["kind"].as_str().unwrap_or("of no kind")
}

fn is_read(kind: &str) -> bool {
    FindingKind::ALL.iter().any(|it| it.is_read() && it.name() == kind)
}

fn check_same_ending(case: &Case, native: &Run, recorded: &Run, report: &Value) -> Result<()> {
    expect("the exit status", recorded.status, native.status)?;
    ensure!(
        case.first.is_some() || recorded.stdout == native.stdout,
        "the program's output changed from\n{}\nto\n{}",
        native.stdout_text(),
        recorded.stdout_text()
    );
    if case.status == 128 + libc::SIGABRT {
        let (message, printed) = (report["crash"]["message"].as_str().unwrap_or_default(), native.stderr_text());
        let is_word_for_word = message.len() >= SHORTEST_MESSAGE && printed.contains(message);
        ensure!(is_word_for_word, "the crash's message is {message:?}; without hunt it is {printed:?}");
    }
    Ok(())
}

fn check_first_finding(case: &Case, wanted: &FirstFinding, first: &Value) -> Result<()> {
    let block = &first["block"];
    if wanted.block_size.is_some() {
        expect("the block's size", block["size"].as_i64(), wanted.block_size)?;
    }
    if wanted.offset.is_some() {
        expect("the offset", first["offset"].as_i64(), wanted.offset)?;
    }
    for (name, got, wanted) in [("field", &first["field"], &wanted.field), ("type", &block["type"], &wanted.block_type)]
    {
        wanted.as_deref().map_or(Ok(()), |wanted| expect(name, got.as_str(), Some(wanted)))?;
    }
    expect_line(case, "bad", &first["stack"])?;
    expect_line(case, "kept", &first["kept"]["stack"])?;
    expect_line(case, "alloc", &block["allocated"])?;
    expect_line(case, "free", &block["freed"])
}

fn check_leaks(case: &Case, wanted: (u64, u64), report: &Value) -> Result<()> {
    ensure!(report["leaks_checked"][0].is_u64(), "no process was searched for leaks");
    let leaks = &report["leaks"];
    let sum = |field| leaks.as_array().into_iter().flatten().filter_map(|leak| leak[field].as_u64()).sum();
    expect("the sum of leaked blocks and bytes", (sum("blocks"), sum("bytes")), wanted)?;
    expect_line(case, "leak", &leaks[0]["allocated"])?;
    expect_line(case, "lost", &leaks[0]["lost"]["stack"])
}

fn check_cause(case: &Case, crash: &Value, findings: &[Value]) -> Result<()> {
    let cause = crash.get("cause").context("the report has no crash with a `cause`")?;
    if case.lead.is_some() {
        expect("the first lead", crash["leads"][0]["kind"].as_str(), case.lead.as_deref())?;
    }
    expect_line(case, "lead", &crash["leads"][0]["stack"])?;
    if case.first.is_none() || case.crash.as_deref() == Some("unrelated") {
        return expect("the crash's cause", cause, &Value::Null);
    }
    let finding = cause.as_u64().and_then(|index| findings.get(index as usize)).context("the crash has no cause")?;
    expect_line(case, if case.marked("cause").is_empty() { "bad" } else { "cause" }, &finding["stack"])
}

fn check_origin(case: &Case, crash: &Value, findings: &[Value]) -> Result<()> {
    let (lead, cause) = (&crash["leads"][0], crash["cause"].as_u64().and_then(|index| findings.get(index as usize)));
    // A stale pointer that is proven is a finding.
    let proven = cause.filter(|cause| lead["kind"] != "stale" && cause["kept"].is_object());
    let (kind, origin) = proven.map_or((lead["kind"].as_str(), lead), |cause| (Some("stale"), cause));
    // So is a write that ran out of a member.
    let origin = cause.filter(|cause| cause["kind"] == "field-overflow").unwrap_or(origin);
    if case.lead.is_some() {
        expect("the origin", kind, case.lead.as_deref())?;
    }
    expect_line(case, "lead", &origin["stack"])?;
    expect_line(case, "alloc", &origin["block"]["allocated"])?;
    expect_line(case, "free", &origin["block"]["freed"])?;
    expect_line(case, "kept", &origin["kept"]["stack"])
}

/// The innermost frame in the case's own file must be on a line that carries the marker, if any line does.
fn expect_line(case: &Case, marker: &str, stack: &Value) -> Result<()> {
    let wanted = case.marked(marker);
    let is_own = |frame: &&Value| frame["file"].as_str().is_some_and(|file| Path::new(file).ends_with(&case.file_name));
    let own: Vec<_> =
        stack.as_array().into_iter().flatten().filter(is_own).map(|frame| frame["line"].as_u64()).collect();
    let is_right = wanted.is_empty() || matches!(own.first(), Some(Some(line)) if wanted.contains(line));
    ensure!(is_right, "@{marker} is line {wanted:?}, the stack gives {own:?}");
    Ok(())
}

fn expect<T: PartialEq + Debug>(what: &str, got: T, wanted: T) -> Result<()> {
    ensure!(got == wanted, "{what} is {got:?}, should be {wanted:?}");
    Ok(())
}
