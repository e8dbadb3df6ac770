//! Keeps a trace within a limit, by storing new chunks in the place of the oldest events.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::extents::{Extent, Extents};
use crate::EventId;
use crate::format::{ChunkHeader, ChunkKind, FILE_HEADER_LEN, MAX_CHUNK_EVENTS};

/// This many events on each side of a pin are kept.
const AROUND_A_PIN: u64 = 4096;
/// A checkpoint is due when the limit divided by this has been stored in events.
const CHECKPOINTS: u64 = 8;
/// Pinned events take at most the limit divided by this.
const PINNED_SHARE: u64 = 4;
/// What stays for good is gathered in slabs of up to the limit divided by this. Strewn among the events, it would leave
/// no extent long enough for a large chunk.
const SLABS: u64 = 64;
/// Each slab is twice as long as the last, since the end of the newest is wasted.
const FIRST_SLAB: u64 = 1 << 20;
/// Chunks are kept or dropped whole, so each must be a small part of what pins may take: it has one event for this
/// many bytes of the limit.
const LIMIT_PER_EVENT: u64 = 512;

pub(super) struct Ring {
    extents: Extents,
    /// What is left of the current slab.
    slab: Extent,
    next_slab_len: u64,
    /// The chunks that may yet be dropped, by their last event, each with its first.
    events: BTreeMap<u64, (u64, Extent)>,
    checkpoints: BTreeMap<u64, Vec<Extent>>,
    /// By their first event. Each goes with the first of its chunks.
    summaries: BTreeMap<u64, Extent>,
    /// The event of the newest checkpoint that has all its pieces.
    newest_whole: u64,
    since_checkpoint: u64,
    /// Events up to this one may have been dropped.
    horizon: u64,
    pins: BTreeSet<u64>,
    pinned_len: u64,
}

impl Ring {
    /// Takes over a file that holds only its header.
    pub fn start(file: File, limit: u64) -> io::Result<Ring> {
        let mut ring = Ring {
            extents: Extents::new(file, FILE_HEADER_LEN as u64, limit),
            slab: Extent::default(),
            next_slab_len: FIRST_SLAB,
            events: BTreeMap::new(),
            checkpoints: BTreeMap::new(),
            summaries: BTreeMap::new(),
            newest_whole: 0,
            since_checkpoint: 0,
            horizon: 0,
            pins: BTreeSet::new(),
            pinned_len: 0,
        };
        ring.extents.put(&ChunkHeader::bare(ChunkKind::Horizon, 0).to_bytes())?.ok_or_else(outgrown)?;
        Ok(ring)
    }

    pub fn pin(&mut self, event: EventId) {
        self.pins.insert(event.0);
    }

    pub fn events_per_chunk(&self) -> usize {
        (self.extents.limit / LIMIT_PER_EVENT).clamp(2 * AROUND_A_PIN, MAX_CHUNK_EVENTS as u64) as usize
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.since_checkpoint >= self.extents.limit / CHECKPOINTS
    }

    pub fn store(&mut self, bytes: &[u8]) -> io::Result<()> {
        let header = ChunkHeader::parse(bytes).ok_or_else(|| io::Error::other("a chunk has no valid header"))?;
        // It would take the place in `events` of the chunk before it, which then could never be dropped.
        if header.kind == ChunkKind::Events && header.count == 0 {
            return Ok(());
        }
        if header.kind == ChunkKind::Summary {
            return self.store_summary(header.first, bytes);
        }
        // Only newer events may displace the last ones, so that a trace that outgrows its limit still has some.
        let spared = usize::from(header.kind != ChunkKind::Events);
        if !matches!(header.kind, ChunkKind::Events | ChunkKind::Checkpoint) {
            while !self.put_for_good(bytes)? {
                self.drop_oldest(spared)?;
            }
            return Ok(());
        }
        let extent = loop {
            match self.extents.put(bytes)? {
                Some(extent) => break extent,
                None => self.drop_oldest(spared)?,
            }
        };
        if header.kind == ChunkKind::Events {
            self.events.insert((header.first + u64::from(header.count)).saturating_sub(1), (header.first, extent));
            self.since_checkpoint += extent.len;
        } else {
            self.checkpoints.entry(header.first).or_default().push(extent);
            if header.ends_checkpoint() {
                (self.newest_whole, self.since_checkpoint) = (header.first, 0);
            }
        }
        Ok(())
    }

    /// A reader can do without it, so it is left out where it would take the last events or has lost its own.
    fn store_summary(&mut self, first: u64, bytes: &[u8]) -> io::Result<()> {
        while first > self.horizon {
            if let Some(extent) = self.extents.put(bytes)? {
                self.since_checkpoint += extent.len;
                self.summaries.insert(first, extent);
                break;
            } else if self.events.len() <= 1 {
                break;
            }
            self.drop_oldest(1)?;
        }
        Ok(())
    }

    /// Says whether there was room.
    fn put_for_good(&mut self, bytes: &[u8]) -> io::Result<bool> {
        let (len, longest_slab) = (bytes.len() as u64, self.extents.limit / SLABS);
        // Most traces end far below their limit, and should hold no padding.
        let is_young = self.extents.end < self.extents.limit / CHECKPOINTS;
        if !self.slab.takes(len) && !is_young && len < longest_slab / 2 {
            let slab_len = self.next_slab_len.max(2 * len).min(longest_slab);
            let slab = self.extents.reserve(slab_len)?;
            if slab.is_none() && self.events.len() > 1 {
                return Ok(false);
            }
            self.next_slab_len = 2 * slab_len;
            self.extents.release(std::mem::replace(&mut self.slab, slab.unwrap_or_default()))?;
        }
        if self.slab.takes(len) {
            self.slab = self.extents.fill(self.slab, bytes)?;
            return Ok(true);
        }
        Ok(self.extents.put(bytes)?.is_some())
    }

    /// Drops history up to the next checkpoint. Where events came too fast for one, it drops their older half.
    /// The newest `spared` chunks stay.
    fn drop_oldest(&mut self, spared: usize) -> io::Result<()> {
        let latest = *self.events.keys().nth_back(spared).ok_or_else(outgrown)?;
        let checkpoint = self.checkpoints.range(self.horizon + 1..).next().filter(|it| *it.0 <= self.newest_whole);
        let middle = || self.events.keys().nth(self.events.len().saturating_sub(1) / 2);
        self.horizon = self.horizon.max(checkpoint.map(|it| it.0).or_else(middle).map_or(latest, |it| latest.min(*it)));
        // A reader must learn of this first, or it would take the hole for damage.
        let notice = ChunkHeader::bare(ChunkKind::Horizon, self.horizon).to_bytes();
        self.extents.file.write_all_at(&notice, FILE_HEADER_LEN as u64)?;

        let needed = self.checkpoints.split_off(&self.horizon.min(self.newest_whole));
        for extent in std::mem::replace(&mut self.checkpoints, needed).into_values().flatten() {
            self.extents.release(extent)?;
        }
        let whole = self.summaries.split_off(&(self.horizon + 1));
        for extent in std::mem::replace(&mut self.summaries, whole).into_values() {
            self.extents.release(extent)?;
        }
        let (newer, mut pinned) = (self.events.split_off(&(self.horizon + 1)), Vec::new());
        for (last, (first, extent)) in std::mem::replace(&mut self.events, newer) {
            let is_pinned = self.pins.range(first.saturating_sub(AROUND_A_PIN)..=last + AROUND_A_PIN).next().is_some();
            if is_pinned && self.pinned_len + extent.len <= self.extents.limit / PINNED_SHARE {
                self.pinned_len += extent.len;
                pinned.push(extent);
            } else {
                self.extents.release(extent)?;
            }
        }
        pinned.into_iter().try_for_each(|extent| self.move_aside(extent))
    }

    /// Moves a pinned chunk into a slab or to the first place that fits. A reader ignores the second of two copies.
    fn move_aside(&mut self, extent: Extent) -> io::Result<()> {
        let mut bytes = vec![0; extent.len as usize];
        self.extents.file.read_exact_at(&mut bytes, extent.offset)?;
        if self.put_for_good(&bytes)? { self.extents.release(extent) } else { Ok(()) }
    }
}

fn outgrown() -> io::Error {
    io::Error::other("what cannot be dropped has outgrown the size limit; record with a larger --max-size")
}
