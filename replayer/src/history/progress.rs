//! Lets the caller of a long question follow it and stop it.

/// Told now and then what share of the work is done at most, from 0 to 1. It returns whether to go on.
pub type Progress<'a> = &'a (dyn Fn(f32) -> bool + Sync);

/// For a caller that will wait as long as it takes.
pub const PATIENT: Progress<'static> = &|_| true;

/// The caller's [`Progress`] asked to stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("stopped")]
pub struct Stopped;

pub(crate) fn report(progress: Progress, done: usize, all: usize) -> Result<(), Stopped> {
    if progress(done as f32 / all.max(1) as f32) { Ok(()) } else { Err(Stopped) }
}
