//! The model agrees with a plain list of live blocks, whatever is allocated, widened, freed and unmapped.

mod support;

use hunt_heap::{FreeVerdict, Judgement, Probe};
use hunt_traces::{Address, FindingKind, Pool, Span};
use proptest::prelude::*;
use support::*;

/// Blocks at multiples of this get a quick answer.
const GRANULE: u64 = 8;
/// Small, so that blocks often meet.
const USED_PAGES: u64 = 4;

#[derive(Clone, Copy, Debug)]
enum Step {
    Allocate {
        offset: u64,
        len: u64,
    },
    Free {
        which: usize,
    },
    Widen {
        which: usize,
        by: u64,
    },
    /// The page goes back to the kernel and is given out again.
    Recycle {
        page: u64,
    },
}

fn step() -> impl Strategy<Value = Step> {
    let anywhere = prop_oneof![0..512u64, PAGE - 128..PAGE + 128, 0..USED_PAGES * PAGE];
    let offset =
        (anywhere, prop::bool::weighted(0.8)).prop_map(|(at, aligned)| if aligned { at - at % GRANULE } else { at });
    let len = prop_oneof![3 => 0..40u64, 2 => 0..400u64, 1 => 0..3 * PAGE];
    prop_oneof![
        6 => (offset, len).prop_map(|(offset, len)| Step::Allocate { offset, len }),
        3 => any::<usize>().prop_map(|which| Step::Free { which }),
        1 => (any::<usize>(), 1..40u64).prop_map(|(which, by)| Step::Widen { which, by }),
        1 => (0..USED_PAGES).prop_map(|page| Step::Recycle { page }),
    ]
}

/// An empty block still holds its address.
fn claim(extent: Span) -> Span {
    Span::at(extent.start, extent.len().max(1))
}

struct Pair {
    model: Model,
    live: Vec<(Handle, Span)>,
    /// Every span that was ever a block: writes at their edges are the telling ones.
    seen: Vec<Span>,
}

impl Pair {
    fn is_vacant(&self, span: Span) -> bool {
        !self.live.iter().any(|it| claim(it.1).overlaps(span))
    }

    fn apply(&mut self, step: Step) {
        match step {
            Step::Allocate { offset, len } => {
                let extent = span(ARENA + offset, len);
                while let Some(slot) = self.model.heap.make_room(extent, Pool::Malloc) {
                    let (block, old) = self.live.remove(self.live.iter().position(|it| it.0.slot == slot).unwrap());
                    assert!(claim(old).overlaps(claim(extent)), "{old:?} is not in the way of {extent:?}");
                    self.model.free(block);
                }
                assert!(self.is_vacant(claim(extent)), "a live block under {extent:?} was missed");
                self.live.push((self.model.malloc(extent.start.0, len), extent));
                self.seen.push(extent);
            }
            Step::Free { which } if !self.live.is_empty() => {
                let (block, _) = self.live.remove(which % self.live.len());
                self.model.free(block);
                assert_eq!(self.model.bad_free(block.start), (FindingKind::DoubleFree, Some(block.id)));
            }
            Step::Widen { which, by } if !self.live.is_empty() => {
                let which = which % self.live.len();
                let (block, old) = self.live[which];
                let extent = Span { end: old.end + by, ..old };
                let fits = self.is_vacant(Span { start: claim(old).end, ..extent });
                assert_eq!(self.model.heap.widen(block.slot, extent.len()), fits, "{old:?} to {extent:?}");
                self.live[which].1 = if fits { extent } else { old };
                self.seen.push(extent);
            }
            Step::Recycle { page } if self.is_vacant(span(ARENA + page * PAGE, PAGE)) => {
                let page = span(ARENA + page * PAGE, PAGE);
                self.model.heap.unmap(page);
                assert!(!self.model.heap.holds(page.start));
                self.model.heap.own(page);
            }
            _ => {}
        }
    }

    fn check_write(&self, at: Span) {
        let holder = self.live.iter().find(|it| it.1.covers(at));
        let quick = holder.is_some_and(|it| it.0.start % GRANULE == 0);
        assert_eq!(
            self.model.probe(at.start.0, at.len()),
            if quick { Probe::Legal } else { Probe::Doubtful },
            "{at:?}"
        );
        let within_page = at.start.0 / PAGE == (at.end.0 - 1) / PAGE;
        let at_once = self.model.heap.holds(at.start) && self.model.heap.has_room(at.start, at.len() as u8);
        assert_eq!(at_once, quick && within_page, "{at:?}");
        match self.model.judge(write(at.start.0, at.len())) {
            Judgement::Legal => assert!(holder.is_some(), "{at:?} passed"),
            Judgement::Bad(verdict) => {
                assert!(
                    holder.is_none() && !verdict.illegal.is_empty() && at.covers(verdict.illegal),
                    "{at:?}: {verdict:?}"
                );
                let is_live = verdict.block.is_some_and(|block| self.live.iter().any(|it| it.0.id == block.id));
                assert_eq!(
                    is_live,
                    matches!(verdict.kind, FindingKind::Overflow | FindingKind::Underflow),
                    "{verdict:?}"
                );
            }
            Judgement::NotHeap => panic!("{at:?} is in the arena"),
        }
    }

    fn check(&self) {
        assert_eq!(self.model.heap.live().count(), self.live.len());
        for (block, _) in &self.live {
            assert_eq!(self.model.judge_free(block.start), FreeVerdict::Legal(block.slot));
        }
        let edges = self.seen.iter().flat_map(|it| [it.start - 1, it.start, it.end - 8, it.end - 1, it.end]);
        for start in edges.filter(|start| *start >= Address(ARENA)) {
            [1, 8, 64].into_iter().for_each(|len| self.check_write(Span::at(start, len)));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..Default::default()
    })]

    #[test]
    fn the_model_agrees_with_a_list_of_blocks(steps in prop::collection::vec(step(), 1..60)) {
        let mut pair = Pair { model: Model::new(), live: Vec::new(), seen: Vec::new() };
        steps.into_iter().for_each(|step| pair.apply(step));
        pair.check();
    }
}
