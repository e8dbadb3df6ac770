//! The short ways leave the heap as the general ones do.

mod support;

use hunt_heap::{Family, Heap};
use hunt_traces::{Address, Block, BlockId, Call, EventId, Pool, Span};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::*;

fn allocate(heap: &mut Heap, block: Block) -> bool {
    let has_room = heap.make_room(block.span, Pool::Malloc).is_none();
    has_room.then(|| heap.allocate(block, Pool::Malloc, Family::Malloc));
    has_room
}

/// What can be seen of an address.
fn look(heap: &Heap, address: Address) -> (Option<(Block, Span)>, [bool; 2]) {
    (heap.at(address).map(|(_, it)| (it.block, it.extent())), [1, 16].map(|len| heap.has_room(address, len)))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(150) })]

    #[test]
    fn blocks_come_go_and_change_size_alike(
        steps in prop::collection::vec((0..24u64, prop_oneof![4 => 0..200u64, 1 => 0..3 * PAGE], any::<bool>()), 1..60)
    ) {
        let (mut short, mut general) = (Model::new().heap, Model::new().heap);
        for (number, (place, len, resizes)) in (1..).zip(steps) {
            let span = span(ARENA + PAGE - 96 + place * place * 8 + place / 20 * PAGE, len);
            let call = Call { event: EventId(number), ..Call::default() };
            let block = Block { id: BlockId(number), span, allocated: call, freed: None };
            let slots = [&short, &general].map(|heap| heap.plain_block(span.start, Family::Malloc).map(|it| it.0));
            match slots {
                [Some(_), Some(slot)] if resizes => if short.resize_plain(span, Family::Malloc, |_| (call, block)) {
                    general.free(slot, call);
                    prop_assert!(allocate(&mut general, block));
                } else {
                    // A refusal may have cut freed blocks already, as the general way is about to.
                    let added = Span { start: general.get(slot).unwrap().extent().end.align_up(8).max(span.start + 8), ..span };
                    [&mut short, &mut general].into_iter().filter(|_| !added.is_empty()).for_each(|heap| _ = heap.make_room(added, Pool::Malloc));
                },
                [Some(_), Some(slot)] => {
                    prop_assert!(short.free_plain(span.start, Family::Malloc, |_| Some(call)));
                    general.free(slot, call);
                }
                _ => prop_assert_eq!(short.allocate_plain(span, Family::Malloc, || block), allocate(&mut general, block)),
            }
            for address in (ARENA..ARENA + 6 * PAGE).step_by(7).map(Address) {
                prop_assert_eq!(look(&short, address), look(&general, address), "at {} after {:?}", address, span);
            }
        }
    }
}
