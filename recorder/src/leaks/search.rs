//! Reads an exiting process's memory, and notes which of its blocks are lost.

use std::io;
use std::os::unix::ffi::OsStrExt;

use hunt_heap::{Entry, Heap, glibc};
use hunt_traces::{Address, Allocator, Fact, Gap, GapKind, LeakCheck, ProcessId, Span, SpanSet};

use super::graph::Graph;
use super::pages::Remains;
use super::parts::Parts;
use crate::check::Model;
use crate::error::plain;
use crate::log::layout::PAGE;
use crate::log::notice::Exit;
use crate::maps::{Line, lines};
use crate::memory::Memory;
use crate::output::Ledger;

const READ_AT_ONCE: u64 = 256 << 10;
const WORD: u64 = 8;
/// Facts outlast the size limit, so a recording has no more parts than this.
const MOST_PARTS: usize = 200_000;

/// Looks for the leaks of `process`, whose last thread is stopped at its exit.
pub fn check(model: &Model, process: ProcessId, exit: &Exit, memory: &Memory, ledger: &mut Ledger) {
    let mut check =
        LeakCheck { space: model.fact.id, process, at: ledger.last_event(), parts: Vec::new(), lasting: Vec::new() };
    // A forked child's inherited blocks are its parent's to lose, and only a device knows what points to its memory.
    let can_leak = |entry: &Entry| {
        entry.block.allocated.event >= model.fact.started_at && !entry.pool.is_cuda() && !entry.is_allocators
    };
    let heap = &model.heap;
    if heap.live().any(can_leak) {
        let mut marker = Marker { heap, graph: Graph::new(heap.slots()) };
        for (slot, entry) in heap.live_slots() {
            if !can_leak(entry) {
                marker.graph.keep(slot.number());
            }
            // A pool's object keeps the block that it was cut from.
            heap.host(entry).into_iter().for_each(|host| marker.graph.link(slot.number(), host.number()));
        }
        if let Err(error) = Remains::open(exit).and_then(|remains| marker.read(model, &remains, memory)) {
            let detail = format!("the memory of {} could not be searched for leaks: {}", model.name, plain(&error));
            return ledger.gap(Gap::new(GapKind::Leaks, detail));
        }
        let (mut parts, blocks) = (Parts::default(), heap.live_slots().map(|(slot, _)| slot.number()));
        let block = |number| &heap.numbered(number).expect("only live blocks are linked").block;
        marker.graph.lost(blocks, |number| block(number).id.0, |lost| parts.add(lost, block));
        check.parts = parts.finish();
    }
    let room = MOST_PARTS - ledger.counts.leak_parts;
    if check.parts.len() > room {
        check.parts.truncate(room);
        ledger.gap(Gap::new(GapKind::Leaks, "there were too many leaks to list, so some were left out"));
    }
    ledger.counts.leak_parts += check.parts.len();
    if ledger.all_writes && !check.parts.is_empty() {
        check.lasting = lasting(heap, exit).iter().collect();
    }
    ledger.note(Fact::LeakCheck(check));
}

/// The heap, and each file's writable data with the zeroed data behind it.
fn lasting(heap: &Heap, exit: &Exit) -> SpanSet {
    let (mut lasting, mut data_end) = (heap.held(Span::ALL), None);
    for line in lines(&exit.maps).filter(|line| line.permissions == b"rw-p") {
        if line.inode != 0 || data_end == Some(line.span.start) {
            lasting.insert(line.span);
        }
        data_end = (line.inode != 0).then_some(line.span.end);
    }
    lasting
}

struct Marker<'a> {
    heap: &'a Heap,
    graph: Graph,
}

/// Whose the bytes outside blocks are.
#[derive(Clone, Copy, PartialEq)]
enum Ground {
    Program,
    /// The initialised data of glibc, which has its main arena.
    Glibc,
    Allocator,
}

impl Marker<'_> {
    fn read(&mut self, model: &Model, remains: &Remains, memory: &Memory) -> io::Result<()> {
        let (all, mut buffer) = (Vec::from_iter(lines(&remains.exit.maps)), vec![0; READ_AT_ONCE as usize]);
        let mut last_read = None;
        for (index, line) in all.iter().enumerate().filter(|(_, line)| !remains.exit.own.covers(line.span)) {
            let dead = model.stacks.dead_part(line, all[..index].last()).filter(|_| !self.heap.holds(line.span.start));
            let start = dead.map_or(line.span.start, |dead| dead.end.max(line.span.start).align_down(WORD));
            let ground = if is_glibcs(model, line) { Ground::Glibc } else { Ground::Program };
            for pages in remains.written(line, Span { start: start.align_down(PAGE as u64), ..line.span })? {
                let mut at = pages.start.max(start);
                while at < pages.end {
                    let len = memory.read(at, &mut buffer[..(pages.end.0 - at.0).min(READ_AT_ONCE) as usize]);
                    self.scan(at, &buffer[..len], ground);
                    last_read = if len > 0 { Some(at) } else { last_read };
                    // A guard region counts as swapped out, and cannot be read.
                    at = if len > 0 { at + len as u64 } else { (at + 1).align_up(PAGE as u64) };
                }
            }
        }
        for (slot, _) in model.stacks.registers.iter().filter_map(|value| self.heap.live_around(Address(*value))) {
            self.graph.keep(slot.number());
        }
        // Memory that has gone meanwhile would make every block look lost.
        last_read.and_then(|at| memory.word(at)).map(|_| ()).ok_or_else(|| io::Error::other("it was killed meanwhile"))
    }

    fn scan(&mut self, start: Address, bytes: &[u8], ground: Ground) {
        let heap = self.heap;
        for (offset, word) in (0..).step_by(WORD as usize).zip(bytes.as_chunks().0) {
            let (at, value) = (start + offset, Address(u64::from_le_bytes(*word)));
            let Some((target, entry)) = heap.holds(value).then(|| heap.live_around(value)).flatten() else { continue };
            if let Some((holder, block)) = heap.live_around(at) {
                // A short string over an old pointer's low bytes makes a new one, with the slack behind its block.
                if at + WORD <= block.extent().end {
                    self.graph.link(holder.number(), target.number());
                }
                continue;
            }
            match if heap.holds(at) && heap.owns(Span::at(at, WORD)) { Ground::Allocator } else { ground } {
                Ground::Allocator => {}
                Ground::Glibc if is_next_chunk(heap, entry, value) => {}
                Ground::Glibc | Ground::Program => self.graph.keep(target.number()),
            }
        }
    }
}

fn is_glibcs(model: &Model, line: &Line) -> bool {
    let mut glibcs = model.mappings.iter().filter(|(_, module)| module.allocator == Some(Allocator::Glibc));
    line.inode != 0 && glibcs.any(|(_, module)| module.path.as_os_str().as_bytes() == line.name)
}

/// glibc points to a free chunk by the word before its size, which is also the last of the block before.
fn is_next_chunk(heap: &Heap, entry: &Entry, value: Address) -> bool {
    let span = entry.block.span;
    value == span.start + (glibc::chunk_size(span.len()) - glibc::ALIGNMENT)
        && heap.live_around(value + glibc::ALIGNMENT).is_none()
}
