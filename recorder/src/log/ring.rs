//! One thread's context and ring, as the recorder sees them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::Duration;

use hunt_traces::{Address, Span};
use parking_lot::Mutex;

use super::layout::*;
use super::record::{self, Record};
use super::shared::{self, Shared};
use crate::tables::syscalls::ALWAYS_LARGE;

/// A place for one thread in a shared segment.
#[derive(Clone)]
pub struct Area {
    pub segment: Arc<Shared>,
    pub offset: usize,
    /// Where the program sees it.
    pub address: Address,
}

/// The reader's side of everything that writers to a log must reach.
#[derive(Clone)]
pub struct Reader {
    pub thread: Thread,
    /// It failed, and nothing will be read any more.
    pub gone: Arc<AtomicBool>,
}

pub struct Log<Notice> {
    pub area: Area,
    /// The space's first area, which the control page follows.
    control: Area,
    reader: Reader,
    /// Notices are too rich for shared memory, so the ring holds only their places.
    notices: Mutex<VecDeque<Notice>>,
    /// Who waits until the notices are read, and how many are left.
    unread: Mutex<(usize, Option<Thread>)>,
    /// How many notices have their places in the ring.
    placed: AtomicUsize,
    /// The program has written to hunt's memory. Only the notices can be trusted from here on.
    overwritten: AtomicBool,
}

impl<Notice> Log<Notice> {
    /// Prepares an area, new or used, for a thread. `lookup` is where a return goes when nothing better is known.
    pub fn new(area: Area, control: Area, reader: Reader, lookup: Address) -> Log<Notice> {
        let (notices, unread, placed, overwritten) = Default::default();
        let log = Log { area, control, reader, notices, unread, placed, overwritten };
        let quarantine_at = log.get(field::QUARANTINE_AT);
        log.area.segment.fill_words(log.area.offset, field::STACK_TOP.0 / 8, 0);
        log.set(field::QUARANTINE_AT, quarantine_at);
        log.constants().into_iter().for_each(|(field, value)| log.set(field, value));
        log.set(field::RING_SEGMENTS, FIRST_SEGMENTS as u64);
        log.publish(0);
        log.forget_returns(lookup);
        log
    }

    /// The words of the context that never change.
    fn constants(&self) -> [(Field, u64); 6] {
        let address = self.area.address.0;
        [
            (field::SELF, address),
            (field::RING, address + RING_START as u64),
            (field::STACK, address + field::STACK_TOP.0 as u64),
            (field::saved(ALWAYS_LARGE), u32::MAX.into()),
            (field::FIRST_SEAL, !address),
            (field::LAST_SEAL, !address),
        ]
    }

    /// All of hunt's memory that the thread's code writes to.
    pub fn writable(&self) -> [Span; 2] {
        [Span::at(self.area.address, AREA_LEN as u64), Span::at(self.control.address + AREA_LEN as u64, PAGE as u64)]
    }

    pub fn set_overwritten(&self) {
        self.overwritten.store(true, Ordering::SeqCst);
    }

    /// A store that ruins the context may not get as far as its record, so the context is looked at too.
    pub fn is_overwritten(&self) -> bool {
        let is_changed = |(field, value): (Field, u64)| self.get(field) != value;
        if self.constants().into_iter().any(is_changed) || self.offset_in(field::PUBLISHED).is_none() {
            self.set_overwritten();
        }
        self.overwritten.load(Ordering::SeqCst)
    }

    /// A reader that has come as far as the cursor after this has met that many notices.
    pub fn notices_placed(&self) -> usize {
        self.placed.load(Ordering::SeqCst)
    }

    pub fn forget_returns(&self, lookup: Address) {
        self.area.segment.fill_words(self.area.offset + field::RETURNS.0, (1 << 16) / 8, lookup.0);
    }

    #[inline]
    pub fn get(&self, field: Field) -> u64 {
        self.area.segment.word(self.area.offset + field.0).load(Ordering::Acquire)
    }

    #[inline]
    pub fn set(&self, field: Field, value: u64) {
        self.area.segment.word(self.area.offset + field.0).store(value, Ordering::Release);
    }

    /// Puts words in a [`scratch`] place, and says where the program sees them.
    pub fn lend(&self, place: Field, words: &[u64]) -> Address {
        words.iter().enumerate().for_each(|(index, word)| self.set(Field(place.0 + 8 * index), *word));
        self.area.address + place.0 as u64
    }

    fn futex(&self, field: Field) -> &AtomicU32 {
        self.area.segment.half_word(self.area.offset + field.0)
    }

    /// Lets the thread go on after a request.
    pub fn answer(&self) {
        self.set(field::REQUEST, 0);
        shared::wake(self.futex(field::REQUEST));
    }

    #[inline]
    pub fn counter(&self) -> &AtomicU32 {
        self.control.segment.half_word(control::COUNTER)
    }

    /// Draws a number for a locked instruction, and gives it above the counter.
    pub fn draw_number(&self) -> u64 {
        let number = self.control.segment.half_word(control::LOCKED).fetch_add(1, Ordering::SeqCst);
        u64::from(number) << 32 | u64::from(self.counter().load(Ordering::SeqCst))
    }

    #[inline]
    pub fn ring(&self) -> &Ring {
        self.area
            .segment
            .bytes(self.area.offset + RING_START, size_of::<Ring>())
            .try_into()
            .expect("it has this length")
    }

    /// An address in the ring as an offset; `None` if the program has overwritten it.
    #[inline]
    pub fn offset_in(&self, field: Field) -> Option<usize> {
        let offset = self.get(field).wrapping_sub(self.area.address.0 + RING_START as u64) as usize;
        (offset < SEGMENTS * SEGMENT_LEN && offset.is_multiple_of(4)).then_some(offset)
    }

    /// Tells the thread that the consumer has moved to another segment.
    pub fn set_reading(&self, segment: usize) {
        self.futex(field::READING).store(segment as u32, Ordering::SeqCst);
    }

    /// Whether the thread sleeps for lack of room, or has not run since.
    pub fn is_waiting(&self) -> bool {
        self.get(field::WAITING) != 0
    }

    /// Whether it has gone as far into its segment as only an allocator does.
    pub fn is_late(&self) -> bool {
        self.get(field::CURSOR) >= self.get(field::LATE_LIMIT)
    }

    pub fn wake_writer(&self) {
        if self.is_waiting() {
            shared::wake(self.futex(field::READING));
        }
    }

    /// Has the space's service thread wake the consumer when a ring is full.
    pub fn set_reader_asleep(&self, asleep: bool) {
        self.control.segment.half_word(control::READER_ASLEEP).store(asleep.into(), Ordering::SeqCst);
    }

    pub fn take_notice(&self) -> Option<Notice> {
        self.notices.lock().pop_front()
    }

    /// The consumer has dealt with a notice that it took.
    pub fn notice_done(&self) {
        let mut unread = self.unread.lock();
        unread.0 = unread.0.saturating_sub(1);
        if let (0, Some(waiter)) = &*unread {
            waiter.unpark();
        }
    }
}

/// Appending, which is only done while the thread is stopped, dead or waiting for an answer.
impl<Notice> Log<Notice> {
    /// Moves the cursor, and the limit with it.
    pub fn publish(&self, offset: usize) {
        if self.overwritten.load(Ordering::SeqCst) {
            return;
        }
        let ring = self.area.address.0 + RING_START as u64;
        for (plain, negated, distance) in LIMITS {
            let limit = ring + (offset - offset % SEGMENT_LEN + distance) as u64;
            self.set(plain, limit);
            self.set(negated, limit.wrapping_neg());
        }
        self.set(field::CURSOR, ring + offset as u64);
        self.set(field::PUBLISHED, ring + offset as u64);
        self.set(field::BEGUN, 0);
        self.set(field::WAITING, 0);
    }

    pub fn cursor(&self) -> usize {
        self.offset_in(field::CURSOR).unwrap_or_else(|| {
            self.set_overwritten();
            0
        })
    }

    /// The record that the thread had begun at the cursor, and its offset.
    pub fn unpublished(&self) -> (usize, Record<'_>) {
        let cursor = self.cursor();
        let stamped = Record::in_ring(self.ring(), cursor).half_word(0) & record::KIND_MASK == record::STAMP;
        let offset = cursor + if stamped { 4 } else { 0 };
        (offset, Record::in_ring(self.ring(), offset))
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        if !self.overwritten.load(Ordering::SeqCst) {
            self.area.segment.write(self.area.offset + RING_START + offset, bytes);
        }
    }

    fn wait_for_reader(&self, done: impl Fn() -> bool) {
        while !done() && !self.reader.gone.load(Ordering::Relaxed) {
            self.reader.thread.unpark();
            thread::park_timeout(Duration::from_micros(300));
        }
    }

    fn append(&self, stamp: u32, parts: &[&[u8]]) {
        let len = 4 + parts.iter().map(|part| part.len()).sum::<usize>().next_multiple_of(4);
        let mut at = self.cursor();
        // Part of the slack is used rather than waiting: the consumer may itself be waiting for a stopped thread.
        if at % SEGMENT_LEN + len > SEGMENT_LEN - SLACK * 3 / 4 {
            let next =
                (at / SEGMENT_LEN + 1) % (self.get(field::RING_SEGMENTS) as usize).clamp(FIRST_SEGMENTS, SEGMENTS);
            self.wait_for_reader(|| self.get(field::READING) != next as u64 || self.is_overwritten());
            self.write(at, &((next as u32) << record::SITE_SHIFT | record::END).to_le_bytes());
            at = next * SEGMENT_LEN;
        }
        self.write(at, &stamp.to_le_bytes());
        parts.iter().fold(at + 4, |at, part| {
            self.write(at, part);
            at + part.len()
        });
        self.publish(at + len);
    }

    fn stamp(&self, ticket: bool) -> u32 {
        let count = self.counter().fetch_add(if ticket { record::TICKET_STEP } else { 0 }, Ordering::SeqCst);
        count & !(record::TICKET_STEP - 1) | record::STAMP | if ticket { record::TICKET_BIT } else { 0 }
    }

    /// Adds a notice, with a ticket.
    pub fn notice(&self, notice: Notice) {
        self.unread.lock().0 += 1;
        self.notices.lock().push_back(notice);
        self.append(self.stamp(true), &[&record::NOTICE.to_le_bytes()]);
        self.placed.fetch_add(1, Ordering::SeqCst);
    }

    /// Waits until the consumer has dealt with all notices so far, and so with all that came before them.
    pub fn wait_until_read(&self) {
        self.unread.lock().1 = Some(thread::current());
        self.wait_for_reader(|| self.unread.lock().0 == 0);
        self.unread.lock().1 = None;
    }

    /// Adds at most a piece of an output that starts at `origin`.
    pub fn bytes(&self, site: u32, origin: Address, address: Address, bytes: &[u8]) {
        let header = (site << record::SITE_SHIFT | record::BYTES).to_le_bytes();
        let len = (bytes.len() as u32).to_le_bytes();
        self.append(self.stamp(false), &[&header, &address.0.to_le_bytes(), &origin.0.to_le_bytes(), &len, bytes]);
    }

    pub fn read(&self, site: u32, span: Span) {
        let header = (site << record::SITE_SHIFT | record::READ).to_le_bytes();
        self.append(
            self.stamp(false),
            &[&header, [span.start.0, span.len()].map(u64::to_le_bytes).as_flattened(), &[0; 4]],
        );
    }

    pub fn fill(&self, site: u32, span: Span, value: u64) {
        let header = (site << record::SITE_SHIFT | record::FILL).to_le_bytes();
        self.append(
            self.stamp(false),
            &[&header, [span.start.0, span.end.0, value].map(u64::to_le_bytes).as_flattened()],
        );
    }
}
