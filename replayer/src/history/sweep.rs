//! Goes through many chunks in turn, while other threads decode and sift the next ones.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::thread;

use super::chunks::{Chunk, History};

/// Each holds two decoded chunks, and one walker cannot keep more busy.
const MOST_THREADS: usize = 4;

impl History {
    /// Gives `visit` each chunk that is intact with what `sift` makes of it, until that fails.
    pub fn sweep<T: Send, E>(
        &self,
        numbers: &[usize],
        sift: impl Fn(usize, &Chunk) -> T + Sync,
        mut visit: impl FnMut(usize, Option<(Arc<Chunk>, T)>) -> Result<(), E>,
    ) -> Result<(), E> {
        let load = &|number| self.whole(number).map(|chunk| (chunk.clone(), sift(number, &chunk)));
        let count = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(numbers.len() / 2);
        thread::scope(|scope| {
            let start = |turn| {
                let (sender, loaded) = sync_channel(0);
                let own = numbers[turn..].iter().step_by(count);
                // If it does not start, the sender is dropped and the walker does its work.
                _ = thread::Builder::new()
                    .spawn_scoped(scope, move || own.map(|it| load(*it)).try_for_each(|it| sender.send(it).ok()));
                loaded
            };
            let helpers = Vec::from_iter((0..count).map(start));
            numbers.iter().enumerate().try_for_each(|(turn, &number)| {
                let loaded = helpers.get(turn % count.max(1)).and_then(|helper| helper.recv().ok());
                visit(number, loaded.unwrap_or_else(|| load(number)))
            })
        })
    }
}
