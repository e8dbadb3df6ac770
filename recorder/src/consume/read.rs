//! Reads one thread's records, and hands each that no stretch has to whoever deals with it.

use hunt_traces::{Address, Contents, Data, IncidentKind, Shape, Span};

use super::state::Turn;
use super::stretches::Readers;
use crate::allocators::calls::returns_block;
use crate::log::layout::{Ring, SEGMENT_LEN};
use crate::log::notice::Notice;
use crate::log::record::{self, Record};
use crate::log::site::{FRAME_LEN, SWITCH_LEN, Store};
use crate::order::Window;
use crate::output::MARGIN;
use crate::sites::{Kind, shape_of};
use crate::threads::{DetailId, Written};

/// No address space is larger, so a longer fill is not one that ran.
const LONGEST_FILL: u64 = 1 << 40;

/// Why a thread's records are not read further for now.
pub enum Pause {
    CaughtUp,
    /// Its next record has this stamp, and other threads come first.
    At(u32),
    Notice(Notice),
    /// So much is left that another round should have a worker read it.
    ForWorker,
    /// What comes next is no record, or is that of a write to hunt's own memory.
    Garbled,
}

impl Turn<'_> {
    /// Reads the thread's records as far as the window goes.
    pub fn take(&mut self, readers: &mut Readers, ring: &Ring, window: Window) -> Pause {
        if !self.space.races.are_possible() {
            return self.read(readers, ring, window);
        }
        self.space.races.begin_turn(self.thread.fact.id, self.thread.key, window, &self.ledger.batch);
        let pause = self.read(readers, ring, window);
        self.follow_races();
        self.space.races.extend_tail(&self.ledger.batch);
        while let Some(span) = self.space.races.pop_contested() {
            self.ledger.incident(None, IncidentKind::Memory { span, contents: Contents::Unknown });
        }
        pause
    }

    #[inline(always)]
    pub fn follow_races(&mut self) {
        let (races, batch) = (&mut self.space.races, &self.ledger.batch);
        if races.are_possible() {
            races.follow(self.thread.key, batch);
            // The batch is about to be sent off with the thread's last writes.
            if batch.room() < 3 * MARGIN {
                races.extend_tail(batch);
            }
        }
    }

    fn read(&mut self, readers: &mut Readers, ring: &Ring, window: Window) -> Pause {
        self.ledger.batch.set_thread(self.thread.fact.id);
        loop {
            if let Err(pause) = self.take_stretches(readers, ring, window) {
                return pause;
            }
            let (at, until) = (self.thread.at, self.thread.until);
            if at == until {
                return Pause::CaughtUp;
            }
            self.ledger.make_room();
            let record = Record::in_ring(ring, at);
            let taken = match record.half_word(0) & record::KIND_MASK {
                record::HOOK | record::RETURN => self.allocators_record(record, window),
                _ => self.one_record(ring, record, window),
            };
            self.follow_races();
            // A record lies within its segment, and ends before the cursor.
            let last = (at / SEGMENT_LEN + 1) * SEGMENT_LEN - 1;
            match taken {
                Ok(len) if at + len > if (at..=last).contains(&until) { until } else { last } => return Pause::Garbled,
                Ok(len) => self.thread.at += len,
                Err(pause) => return pause,
            }
        }
    }

    /// Takes the entry of a routine or a return, and gives the record's length.
    #[inline(always)]
    fn allocators_record(&mut self, record: Record, window: Window) -> Result<usize, Pause> {
        let header = record.half_word(0);
        if header & record::KIND_MASK == record::HOOK {
            let site = self.space.sites.find(record::site_of(header), self.ledger).ok_or(Pause::Garbled)?;
            let Kind::Hook(entrance) = self.space.sites.detail(site).kind else { return Err(Pause::Garbled) };
            self.on_hook(site, entrance, record);
            return Ok(entrance.record_len.into());
        }
        let len = record::len_of(header);
        if len < record::RETURN_LEN {
            return Err(Pause::Garbled);
        }
        // Only an allocator's return is an event, so only it has to wait for its turn.
        if len > record::RETURN_LEN && returns_block(&self.thread.stack, record.word(4)) {
            let stamp = record.half_word(record::RETURN_LEN);
            if !window.admits(stamp) {
                return Err(Pause::At(stamp));
            }
            self.thread.key = stamp;
            self.yield_if(window, |turn| turn.measures_unknown_block())?;
        }
        self.on_return(record.word(4), record.word(12));
        Ok(len)
    }

    /// Gives the record's length.
    #[inline(never)]
    fn one_record(&mut self, ring: &Ring, record: Record, window: Window) -> Result<usize, Pause> {
        let header = record.half_word(0);
        let number = record::site_of(header);
        match header & record::KIND_MASK {
            record::STAMP if window.admits(header) => {
                self.thread.key = header;
                Ok(4)
            }
            record::STAMP => Err(Pause::At(header)),
            record::CALL => {
                self.on_call(number as u32, record.word(4));
                Ok(record::CALL_LEN)
            }
            record::FIELDS => {
                let (count, index) = (record.field_count().ok_or(Pause::Garbled)?, self.thread.fields_taken);
                self.one_record(ring, Record(&record.field(index)), window)?;
                self.thread.fields_taken = (index + 1) % count;
                Ok(if index + 1 == count { record::fields_len(count) } else { 0 })
            }
            record::STORE | record::SPECIAL => {
                let site = self.space.sites.find(number, self.ledger).ok_or(Pause::Garbled)?;
                match self.space.sites.detail(site).kind {
                    Kind::Store(store) if header == store.header(number as u32) => {
                        self.on_store((number, site), &store, record, window).map(|()| store.record_len())
                    }
                    Kind::Load(layout) if header & record::KIND_MASK == record::SPECIAL => {
                        self.on_load(site, &layout, record, window).map(|()| layout.record_len())
                    }
                    Kind::Switch if header & record::KIND_MASK == record::SPECIAL => {
                        self.on_switch(site, record.word(4), record.word(12));
                        Ok(SWITCH_LEN)
                    }
                    Kind::Frame if header & record::KIND_MASK == record::SPECIAL => {
                        self.on_frame(site, record.word(4), record.word(12));
                        Ok(FRAME_LEN)
                    }
                    _ => Err(Pause::Garbled),
                }
            }
            _ => self.control(ring, record, window),
        }
    }

    fn control(&mut self, ring: &Ring, record: Record, window: Window) -> Result<usize, Pause> {
        let header = record.half_word(0);
        match header % (1 << record::SITE_SHIFT) {
            record::END if self.thread.at / SEGMENT_LEN != self.thread.until / SEGMENT_LEN => {
                self.thread.move_to(record::after_end(header, self.thread.at).ok_or(Pause::Garbled)?);
                Ok(0)
            }
            record::NOTICE => {
                self.thread.at += 4;
                self.thread.notices_met += 1;
                Err(self.thread.log.take_notice().map_or(Pause::Garbled, Pause::Notice))
            }
            record::READ => self.on_range_read(record, window).map(|()| record::READ_LEN),
            record::FENCE => Ok(4),
            record::FILLING => {
                self.thread.fill = Some(self.space.races.begin_fill(&self.ledger.batch));
                Ok(4)
            }
            record::RESUMED => {
                self.on_resumed(record.word(4));
                Ok(record::RESUMED_LEN)
            }
            record::BYTES => {
                let len =
                    Some(record.half_word(20) as usize).filter(|len| *len <= record::PIECE).ok_or(Pause::Garbled)?;
                let bytes = ring.get(self.thread.at + record::BYTES_HEADER_LEN..).and_then(|rest| rest.get(..len));
                let (bytes, number, origin) = (bytes.ok_or(Pause::Garbled)?, record::site_of(header), record.word(12));
                let span = Span::at(Address(record.word(4)), len as u64);
                match origin.wrapping_neg() {
                    descriptor @ 1..=2 => self.on_output(number, descriptor as u8, bytes)?,
                    _ => self.on_range(number, span, origin, Data::Bytes(bytes), window)?,
                }
                Ok(record::BYTES_HEADER_LEN + len.next_multiple_of(4))
            }
            record::FILL => {
                let span = Span { start: Address(record.word(4)), end: Address(record.word(12)) };
                if span.len() > LONGEST_FILL {
                    return Err(Pause::Garbled);
                }
                self.space.races.follow_fill(span, self.thread.fill.as_ref(), &self.ledger.batch);
                self.on_range(record::site_of(header), span, span.start.0, Data::Word(record.word(20)), window)?;
                Ok(record::FILL_LEN)
            }
            _ => Err(Pause::Garbled),
        }
    }

    /// A block can be allocated and handed over without the counter moving. So what looks wrong waits for the other
    /// threads with the same stamp, for as long as they get anywhere.
    #[inline]
    pub fn yield_if(&mut self, window: Window, looks_wrong: impl FnOnce(&Self) -> bool) -> Result<(), Pause> {
        let next = self.ledger.batch.next_event();
        if window.is_contested(self.thread.key) && self.thread.yielded_at != next && looks_wrong(self) {
            self.thread.yielded_at = next;
            return Err(Pause::At(self.thread.key));
        }
        Ok(())
    }

    fn on_store(
        &mut self,
        (number, site): (usize, DetailId),
        store: &Store,
        record: Record,
        window: Window,
    ) -> Result<(), Pause> {
        if self.is_own_memory(Span::at(store.address(record), store.size.into())) {
            return Err(Pause::Garbled);
        }
        self.yield_if(window, |turn| {
            let mut doubtful = false;
            store.for_each_piece(record, |span, _| doubtful |= turn.is_doubtful(span));
            doubtful
        })?;
        let pointers = [Some(Address(record.word(4))), (store.scale == 1).then(|| Address(record.word(12)))];
        let shape = shape_of(store);
        store.for_each_piece(record, |span, data| {
            self.write(&Written { number: Some(number), site, shape, kernel: false, span, data, pointers });
            if let Some(after) = store.aftermath(record) {
                let value = (span.len() <= 8).then(|| data.word_at(0, span.len()));
                if let Some(word) = self.space.races.follow_locked(span, value, after, &self.ledger.batch) {
                    self.ledger.incident(None, IncidentKind::Memory { span, contents: Contents::Word(word) });
                }
            }
        });
        Ok(())
    }

    /// The site of a string instruction or a system call, its width, whether the kernel writes, and its number if that
    /// still holds.
    fn range_site(&mut self, number: usize) -> Option<(DetailId, u8, bool, Option<usize>)> {
        let current = self.space.sites.find(number, self.ledger).map(|site| (site, Some(number)));
        let carried = self.thread.carried.filter(|carried| carried.0 == number).map(|carried| (carried.1, None));
        current.into_iter().chain(carried).find_map(|(site, number)| match self.space.sites.detail(site).kind {
            Kind::Range { width, kernel } => Some((site, width, kernel, number)),
            _ => None,
        })
    }

    fn on_output(&mut self, number: usize, descriptor: u8, bytes: &[u8]) -> Result<(), Pause> {
        let (site, ..) = self.range_site(number).ok_or(Pause::Garbled)?;
        let stack = self.stack_at(site);
        self.ledger.incident(Some(stack), IncidentKind::Output { descriptor, bytes: bytes.to_vec() });
        Ok(())
    }

    /// A piece of a string instruction or of a system call's output, the whole of which starts at `origin`.
    fn on_range(&mut self, number: usize, span: Span, origin: u64, data: Data, window: Window) -> Result<(), Pause> {
        let (site, width, kernel, number) =
            self.range_site(number).filter(|_| !self.is_own_memory(span)).ok_or(Pause::Garbled)?;
        self.yield_if(window, |turn| turn.is_doubtful(span))?;
        let (shape, data) = match data {
            Data::Bytes(_) => (Shape::Bytes, data),
            Data::Word(element) => {
                let ones = u64::MAX >> (64 - 8 * u32::from(width));
                (Shape::Fill, Data::Word((element & ones) * (u64::MAX / ones)))
            }
        };
        let pointers = [Some(Address(origin)), None];
        self.write_long(&Written { number, site, shape, kernel, span, data, pointers });
        Ok(())
    }
}
