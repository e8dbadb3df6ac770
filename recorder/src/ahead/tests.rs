use hunt_heap::{Family, Heap};
use hunt_traces::write::Label;
use hunt_traces::{Address, Block, BlockId, PathId, Pool, SiteId, Span};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::read::Reader;
use super::*;
use crate::log::layout::Ring;
use crate::log::record::{self, header};
use crate::log::site::{SiteKind, Store, Value};
use crate::sites::dummy::{Dummy, TOP};
use crate::sites::shape_of;
use crate::threads::RecentPaths;

const HEAP: u64 = 0x10_0000;
const BLOCK_LEN: u64 = 5001;
/// By site: the size, the scale and the displacement. The first four can share a record.
const STORES: [(u8, u8, i32); 8] =
    [(8, 0, 0), (4, 0, 24), (1, 0, -9), (2, 0, 61), (8, 4, -8), (16, 0, 3), (32, 0, 0), (64, 1, 5)];
const MASKED: u32 = STORES.len() as u32;
const CALL: u32 = MASKED + 1;

#[derive(Clone, Copy, Debug)]
enum Step {
    Store(u32, u64),
    Fields(u32, usize, u64),
    Masked(u64, u32, u32),
    Call,
    Return,
    Stamp(u32),
}

/// A log, and the writes to the heap that it has, each with the depth of its call.
#[derive(Default)]
struct Log {
    bytes: Vec<u8>,
    writes: Vec<(u32, Span, u32)>,
    depth: u32,
}

fn store(site: u32) -> Store {
    let (size, scale, displacement) = STORES.get(site as usize).copied().unwrap_or((32, 0, 0));
    let value = if site == MASKED { Value::Masked { lane: 1, packed: false } } else { Value::Source };
    Store { scale, displacement, size, value, is_locked: false }
}

impl Log {
    fn put(&mut self, header: u32, len: usize, words: &[u64]) {
        let end = self.bytes.len() + len;
        self.bytes.extend(header.to_le_bytes().into_iter().chain(words.iter().flat_map(|word| word.to_le_bytes())));
        self.bytes.resize(end, 0x5a);
    }

    fn expect(&mut self, site: u32, start: u64, len: u64) {
        if (HEAP..HEAP + 0x3000).contains(&start) && len > 0 {
            self.writes.push((site, Span::at(Address(start), len), self.depth));
        }
    }

    fn expect_whole(&mut self, site: u32, base: u64) {
        let Store { scale, displacement, size, .. } = store(site);
        self.expect(site, (base + 3 * u64::from(scale)).wrapping_add_signed(displacement.into()), size.into());
    }

    fn add(&mut self, step: Step) {
        let slot = TOP - 64 * u64::from(self.depth);
        match step {
            Step::Store(site, base) => {
                self.put(store(site).header(site), store(site).record_len(), &[base, 3]);
                self.expect_whole(site, base);
            }
            Step::Fields(first, count, base) => {
                let count = count.min(record::MOST_FIELDS - first as usize);
                self.put(header(record::FIELDS, record::fields_len(count), first), record::fields_len(count), &[base]);
                (first..).take(count).for_each(|site| self.expect_whole(site, base));
            }
            Step::Masked(base, first, count) => {
                let mask = ((1 << count) - 1) << first;
                self.put(store(MASKED).header(MASKED), store(MASKED).record_len(), &[base, 1, 2, 3, 4, mask]);
                self.expect(MASKED, base + u64::from(first), count.into());
            }
            Step::Call if self.depth < 20 => {
                self.put(header(record::CALL, record::CALL_LEN, CALL), record::CALL_LEN, &[slot - 56]);
                self.depth += 1;
            }
            Step::Return if self.depth > 0 => {
                self.put(header(record::RETURN, record::RETURN_LEN, 0), record::RETURN_LEN, &[slot]);
                self.depth -= 1;
            }
            Step::Stamp(count) => self.put((count * record::TICKET_STEP) | record::STAMP, 4, &[]),
            Step::Call | Step::Return => {}
        }
    }
}

fn path(depth: u32) -> PathId {
    if depth == 0 { PathId::ROOT } else { PathId(100 + depth) }
}

fn step() -> impl Strategy<Value = Step> {
    let base = || prop_oneof![HEAP - 80..HEAP + 80, HEAP + 4000..HEAP + 4200, HEAP + 4900..HEAP + 5100, Just(1 << 50)];
    prop_oneof![
        4 => (0..MASKED, base()).prop_map(|(site, base)| Step::Store(site, base)),
        4 => (0..4u32, 1..5usize, base()).prop_map(|(first, count, base)| Step::Fields(first, count, base)),
        1 => (base(), 0..16u32, 0..17u32).prop_map(|(base, first, count)| Step::Masked(base, first, count)),
        1 => Just(Step::Call),
        1 => Just(Step::Return),
        1 => (0..3u32).prop_map(Step::Stamp),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(20) })]

    #[test]
    fn both_ways_find_each_write_with_its_callers_and_its_claim(steps in prop::collection::vec(step(), 0..6000)) {
        let (mut thread, mut heap, mut paths, mut log) = (Dummy::new(), Heap::default(), RecentPaths::default(), Log::default());
        let block = Block { id: BlockId(1), span: Span::at(Address(HEAP), BLOCK_LEN), allocated: Default::default(), freed: None };
        heap.own(Span::at(Address(HEAP), 0x3000));
        heap.allocate(block, Pool::Malloc, Family::Malloc);
        for site in 0..=MASKED {
            thread.add_site(SiteKind::Store(store(site)));
            thread.sites.hot[site as usize].labels[0] = Label::new(SiteId(site + 1), shape_of(&store(site)));
        }
        (0..20).for_each(|depth| paths.put(CALL, path(depth), path(depth + 1), 0));
        steps.into_iter().for_each(|step| log.add(step));
        let until = log.bytes.len();
        log.bytes.resize(size_of::<Ring>(), 0);
        let tables = Tables {
            sites: &thread.sites,
            paths: &paths,
            pages: heap.pages(),
            plain_allocations: &thread.ledger.plain_allocations,
            has_arenas: false,
            all_writes: false,
            is_large: true,
        };
        let expected = Vec::from_iter(log.writes.iter().map(|&(site, span, depth)| {
            (SiteId(site + 1), span, path(depth), heap.has_room(span.start, span.len() as u8))
        }));
        for is_quick in [false, true] {
            let (mut reader, mut stretch, mut found) = (Reader::new(), Stretch::default(), Vec::new());
            reader.is_quick = is_quick;
            let ring = log.bytes.as_slice().try_into().unwrap();
            let mut start = Start { ring, at: 0, until, stack: &thread.stack, serial: 0, key: record::STAMP };
            while start.at != until {
                match start.at {
                    0 => reader.first(tables, &mut start, usize::MAX, &mut stretch),
                    _ => reader.next(tables, &mut start, usize::MAX, &mut stretch),
                }
                prop_assert_eq!(stretch.next, Next::More);
                found.extend((0..stretch.end.rows as usize).map(|index| {
                    let row = stretch.rows.get(index);
                    (row.site(), row.span(), row.callers(), heap.honours(&stretch.claims[index]))
                }));
            }
            prop_assert_eq!(&found, &expected);
        }
    }
}
