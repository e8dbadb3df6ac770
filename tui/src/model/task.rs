//! Work on other threads, which can be followed and stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

use hunt_replayer::{Progress, Stopped};

/// Progress that is shown sooner than this is only a flicker.
const NOTICEABLE: Duration = Duration::from_millis(100);

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    share_done: AtomicU32,
}

/// One question to the replayer. It wakes the thread that asked when it ends, and stops when dropped.
pub struct Task<T> {
    shared: Arc<Shared>,
    answer: Receiver<Result<T, Stopped>>,
    started: Instant,
}

impl<T: Send> Task<T> {
    pub fn start<'s>(scope: &'s Scope<'s, '_>, work: impl FnOnce(Progress) -> Result<T, Stopped> + Send + 's) -> Task<T>
    where
        T: 's,
    {
        let (shared, (sender, answer), asker) = (Arc::<Shared>::default(), mpsc::channel(), thread::current());
        let theirs = Arc::clone(&shared);
        scope.spawn(move || {
            _ = sender.send(work(&|share| {
                theirs.share_done.store(share.to_bits(), Relaxed);
                !theirs.stop.load(Relaxed)
            }));
            asker.unpark();
        });
        Task { shared, answer, started: Instant::now() }
    }

    pub fn poll(&self) -> Option<Result<T, Stopped>> {
        match self.answer.try_recv() {
            Ok(answer) => Some(answer),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => panic!("a worker thread panicked"),
        }
    }

    /// The share done, once the task has run long enough to be noticed.
    pub fn progress(&self) -> Option<f32> {
        (self.started.elapsed() >= NOTICEABLE).then(|| f32::from_bits(self.shared.share_done.load(Relaxed)))
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
    }
}

/// The latest answer to a question that keeps changing. At most one task works on it.
pub struct Slot<Q, T> {
    known: Option<(Q, T)>,
    running: Option<(Q, Task<T>)>,
}

impl<Q, T> Default for Slot<Q, T> {
    fn default() -> Self {
        Slot { known: None, running: None }
    }
}

impl<Q: Copy + PartialEq + Send, T: Send> Slot<Q, T> {
    /// Collects an answer that is ready, and sees to it that `question` is the one being worked on.
    pub fn ask<'s>(
        &mut self,
        scope: &'s Scope<'s, '_>,
        question: Option<Q>,
        work: impl FnOnce(Q, Progress) -> Result<T, Stopped> + Send + 's,
    ) where
        Q: 's,
        T: 's,
    {
        if let Some((asked, task)) = &self.running {
            if Some(*asked) != question {
                task.shared.stop.store(true, Relaxed);
            }
            let Some(answer) = task.poll() else { return };
            if let Ok(answer) = answer {
                self.known = Some((*asked, answer));
            }
            self.running = None;
        }
        if let Some(question) = question.filter(|question| self.answer_to(*question).is_none()) {
            self.running = Some((question, Task::start(scope, move |progress| work(question, progress))));
        }
    }

    pub fn answer_to(&self, question: Q) -> Option<&T> {
        self.known.as_ref().filter(|known| known.0 == question).map(|known| &known.1)
    }

    /// The last answer, which may be to an earlier question.
    pub fn latest(&self) -> Option<&T> {
        self.known.as_ref().map(|known| &known.1)
    }

    pub fn is_busy(&self) -> bool {
        self.running.is_some()
    }

    pub fn progress(&self) -> Option<f32> {
        self.running.as_ref()?.1.progress()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_question_stops_the_work_on_the_old_one() {
        let work = |question: u32, progress: Progress| {
            if question != 1 {
                return Ok(question * 10);
            }
            while progress(0.5) {
                thread::yield_now();
            }
            Err(Stopped)
        };
        thread::scope(|scope| {
            let mut slot = Slot::default();
            slot.ask(scope, Some(1), work);
            while slot.is_busy() {
                slot.ask(scope, Some(2), work);
            }
            assert_eq!((slot.answer_to(1), slot.answer_to(2)), (None, Some(&20)));
        });
    }
}
