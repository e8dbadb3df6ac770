//! Takes batches and facts from the consumer, and has them packed and stored.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hunt_traces::write::{Batch, Encoder, TraceFile, pack_checkpoint};
use hunt_traces::{EventId, Fact, LiveBlock, MAX_CHUNK_EVENTS, PathId, StackId};
use parking_lot::Mutex;

use super::describe::{Errand, Wanted, describe};
use super::packers::Packers;
use super::store::{Meter, Store};
use super::{Destination, MaxSize};
use crate::error::{Error, explain};

pub struct Sink {
    store: Arc<Mutex<Store>>,
    /// An older trace stays until the program has started: in the file, or under the name that it was moved to.
    replacing: Option<(File, Option<PathBuf>, MaxSize)>,
    encoder: Encoder,
    events_per_chunk: usize,
    /// They start with the first full batch, which most short programs never have.
    packers: Option<Packers>,
    places: Sender<Errand>,
    /// Told when the file has what may be a new finding.
    pub news: Option<Sender<()>>,
    describer: JoinHandle<()>,
}

fn pack(encoder: &mut Encoder, store: &Mutex<Store>, batch: &Batch) {
    let chunk = encoder.events(batch);
    store.lock().put(chunk);
}

impl Sink {
    pub fn start(destination: &Destination, max_size: MaxSize) -> Result<(Sink, Meter), Error> {
        let (store, meter) = Store::new();
        let (file, mut replacing) = (destination.file.try_clone()?, None);
        if file.metadata()?.len() > 0 || destination.older.is_some() {
            replacing = Some((file, destination.older.clone(), max_size));
        } else {
            let refusal = |error| Error::Output { path: destination.path.clone(), reason: explain(&error) };
            store.lock().begin(file, max_size).map_err(refusal)?;
        }
        let (places, wanted) = mpsc::channel();
        let (shared, encoder) = (store.clone(), Encoder::new()?);
        let describer =
            thread::Builder::new().name("describer".into()).spawn(move || describe(&wanted, &shared, encoder))?;
        Ok((
            Sink {
                store,
                replacing,
                encoder: Encoder::new()?,
                events_per_chunk: MAX_CHUNK_EVENTS,
                packers: None,
                places,
                news: None,
                describer,
            },
            meter,
        ))
    }

    /// The program has started.
    pub fn begin(&mut self) {
        let mut store = self.store.lock();
        if let Some((file, older, max_size)) = self.replacing.take() {
            // This comes first, since the default limit goes by the free space.
            older.iter().for_each(|older| _ = fs::remove_file(older));
            store.error = store.begin(file, max_size).err();
        }
        self.events_per_chunk = store.file.as_ref().map_or(MAX_CHUNK_EVENTS, TraceFile::events_per_chunk);
    }

    /// It is as small as the later ones, so that the size limit can spare the events of an early finding.
    pub fn first_batch(&self) -> Batch {
        let mut batch = Batch::default();
        batch.set_capacity(self.events_per_chunk);
        batch
    }

    /// Stores at once, so that a trace that is cut short has whatever its events name.
    pub fn facts(&mut self, facts: &[Fact]) {
        // The crash of a child can lie far from the end of the run.
        self.pin(facts.iter().filter_map(|fact| if let Fact::Crash(crash) = fact { Some(crash.event) } else { None }));
        self.store.lock().put_facts(&mut self.encoder, facts);
    }

    pub fn paths(&mut self, first: PathId, paths: &[StackId]) {
        for (first, paths) in (first.0..).step_by(MAX_CHUNK_EVENTS).zip(paths.chunks(MAX_CHUNK_EVENTS)) {
            let chunk = self.encoder.paths(PathId(first), paths);
            self.store.lock().put_paths(chunk);
        }
    }

    /// Asks that the history around these events outlast the size limit.
    pub fn pin(&self, events: impl Iterator<Item = EventId>) {
        events.for_each(|event| self.store.lock().file.iter_mut().for_each(|file| file.pin(event)));
    }

    /// The consumer asks after every round, so this does not wait for a packer's write.
    pub fn wants_checkpoint(&self) -> bool {
        self.store
            .try_lock()
            .is_some_and(|store| store.error.is_none() && store.file.as_ref().is_some_and(TraceFile::wants_checkpoint))
    }

    pub fn checkpoint(&self, at: EventId, blocks: impl Iterator<Item = LiveBlock>) {
        pack_checkpoint(at, blocks, |piece| self.store.lock().put(piece));
    }

    pub fn places(&self, wanted: Vec<Wanted>) {
        // If the describer has died, `finish` says so.
        let _ = self.places.send(Errand::Describe(wanted));
    }

    /// The news wait for the places that were asked for so far.
    pub fn tell_news(&self) {
        self.news.iter().for_each(|news| _ = self.places.send(Errand::Tell(news.clone())));
    }

    /// Has `batch` stored, and puts the one that follows it in its place.
    pub fn events(&mut self, batch: &mut Batch) {
        let Sink { store, encoder, packers, events_per_chunk, .. } = self;
        if batch.room() < *events_per_chunk / 2 {
            packers.get_or_insert_with(|| Packers::start(store)).take(batch, |it| pack(encoder, store, it));
        } else {
            // The consumer has time to spare, and what is stored at once is not lost if the recorder is killed.
            pack(encoder, store, batch);
            batch.start_next();
        }
        batch.set_capacity(*events_per_chunk);
    }

    /// Waits until all is stored, and marks the trace as whole if it is. Gives the CPU time that storing took.
    pub fn finish(self, in_good_order: bool) -> io::Result<Duration> {
        let Sink { store, mut encoder, packers, places, describer, news, .. } = self;
        drop((places, news));
        while let Some(batch) = packers.as_ref().and_then(Packers::take_back) {
            pack(&mut encoder, &store, &batch);
        }
        let threads = packers.map(Packers::dismiss).unwrap_or_default().into_iter().chain([describer]);
        let deaths = threads.filter_map(|thread| thread.join().err()).count();
        let mut store = store.lock();
        if deaths > 0 {
            return Err(io::Error::other("hunt has a bug, which the message above describes"));
        }
        store.end_events();
        if in_good_order {
            store.put_facts(&mut encoder, &[Fact::End]);
        }
        store.error.take().map_or(Ok(store.busy), Err)
    }
}
