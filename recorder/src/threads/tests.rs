use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use hunt_traces::{Address, FrameId, PathId};

use super::*;
use crate::log::site::{Excerpt, Site, SiteKind};

const TOP: u64 = 0x7000_0000;

fn site(pc: u64, kind: SiteKind, code_before: &[u8]) -> Site {
    const MOV_RSP_RCX: [u8; 3] = [0x48, 0x89, 0xcc];
    let (start, bytes) = (Address(pc - code_before.len() as u64), [code_before, &MOV_RSP_RCX].concat());
    Site { pc: Address(pc), excerpt: Arc::new(Excerpt { start, bytes, module: None }), kind }
}

#[derive(Default)]
struct Table(Mutex<HashMap<(u32, PathId), PathId>>);

impl Names for &Table {
    fn call(&mut self, site: u32, callers: PathId) -> Option<(PathId, DetailId)> {
        let mut paths = self.0.lock().unwrap();
        let next = PathId(PathId::FIRST.0 + paths.len() as u32);
        Some((*paths.entry((site, callers)).or_insert(next), DetailId(site)))
    }

    fn frame(&mut self, site: DetailId) -> FrameId {
        FrameId(site.0)
    }
}

/// A stack after calls from these sites, 100 bytes apart.
fn stack_of(sites: &[u32], mut table: &Table) -> Stack {
    let mut stack = Stack::new(TOP, PathId::ROOT, Use::Thread, Ground::default());
    (0..).zip(sites).for_each(|(depth, site)| stack.call(*site, TOP - 100 * depth, 1));
    stack.path(&mut RecentPaths::default(), &mut table);
    stack
}

#[test]
fn a_risen_stack_pointer_ends_the_calls_below_it() {
    let mut stack = stack_of(&[1, 2, 3], &Table::default());
    assert!(stack.ends_below(TOP - 50) && !stack.ends_below(TOP - 208));
    stack.rise_to(TOP - 50, None);
    assert_eq!(stack.call_sites().collect::<Vec<_>>(), [DetailId(1)]);
}

#[test]
fn threads_that_are_followed_in_parallel_agree_on_their_paths() {
    let table = &Table::default();
    let [first, second, third] = std::thread::scope(|scope| {
        let follow = |sites: [u32; 2]| scope.spawn(move || stack_of(&sites, table).top().path);
        [[1, 2], [2, 1], [1, 2]].map(follow).map(|worker| worker.join().unwrap())
    });
    assert!(first == third && first != second);
}

#[test]
fn a_stack_that_one_thread_leaves_keeps_its_callers_for_another() {
    let table = &Table::default();
    let (mut one, mut other) = (stack_of(&[1, 2], table), stack_of(&[3], table));
    let left = one.switch(0x9000, 0x9000, Stack::unknown(0x9000, Ground::default())).unwrap();
    assert_eq!(one.top().path, PathId::TRUNCATED);
    other.switch(TOP - 200, TOP - 200, left);
    assert_eq!(other.call_sites().collect::<Vec<_>>(), [DetailId(2), DetailId(1)]);
    // Nothing is known of a new stack that made no call, so it is not worth keeping.
    assert!(one.switch(TOP, TOP, other).is_none());
}

#[test]
fn a_stack_pointer_that_is_worked_out_from_the_last_makes_a_frame() {
    let (from_rsp, from_rbx) = ([0x48, 0x89, 0xe1, 0x48, 0x29, 0xd1], [0x48, 0x89, 0xd9, 0x48, 0x29, 0xd1]);
    let stack = Stack::unknown(0x9000, Ground::default());
    let landing = |code: &[u8], to| stack.landing(&site(0x500, SiteKind::Switch, code), (0x8f00, to), true);
    assert!(matches!(landing(&from_rsp, 0x4000), Landing::Frame));
    assert!(matches!(landing(&from_rbx, 0x4000), Landing::New));
    assert!(matches!(landing(&from_rbx, 0x8e00), Landing::Below));
    assert!(stack.is_further_up((0x8f00, 0x8f80)) && !stack.is_further_up((0x8f00, 0x9008)));
}
