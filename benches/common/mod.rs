//! What the benchmarks share.

#![allow(dead_code, reason = "each benchmark uses its own part")]

use std::io::Read;
use std::mem::MaybeUninit;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub struct Run {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub peak_mib: i64,
    pub output: String,
}

/// Measures a command that must succeed.
pub fn run(command: &mut Command) -> Result<Run> {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    let (mut output, mut status, mut usage) = (String::new(), 0, MaybeUninit::<libc::rusage>::zeroed());
    child.stdout.take().context("no pipe")?.read_to_string(&mut output)?;
    // SAFETY: both pointers are valid for the kernel to write to, and all zeroes are a valid `rusage`.
    let (reaped, usage) =
        unsafe { (libc::wait4(child.id() as i32, &mut status, 0, usage.as_mut_ptr()), usage.assume_init()) };
    ensure!(reaped > 0 && status == 0, "{command:?} failed");
    let cpu_seconds =
        [usage.ru_utime, usage.ru_stime].iter().map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6).sum();
    Ok(Run { seconds: start.elapsed().as_secs_f64(), cpu_seconds, peak_mib: usage.ru_maxrss / 1024, output })
}

/// The words after `cargo bench --`. `cargo test --all-targets` starts a benchmark too, and gets `None`.
pub fn arguments() -> Option<Vec<String>> {
    let (marks, words): (Vec<_>, _) = std::env::args().skip(1).partition(|word| word == "--bench");
    (!marks.is_empty()).then_some(words)
}

/// The time that this many percent of the others are below: 50 gives the median, and 100 the worst.
pub fn percentile(times: &[f64], percent: usize) -> f64 {
    let mut sorted = times.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent / 100).min(sorted.len() - 1)]
}
