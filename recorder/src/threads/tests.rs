use std::sync::Arc;

use hunt_traces::{Address, PathId, Run, Span, ThreadId};

use super::*;
use crate::directives::Directives;
use crate::log::site::{Excerpt, Site, SiteKind, Sites};
use crate::output::{Destination, Ledger, MaxSize, Sink};

pub const TOP: u64 = 0x7000_0000;

fn site(pc: u64, kind: SiteKind, code_before: &[u8]) -> Site {
    const MOV_RSP_RCX: [u8; 3] = [0x48, 0x89, 0xcc];
    let (start, bytes) = (Address(pc - code_before.len() as u64), [code_before, &MOV_RSP_RCX].concat());
    Site { pc: Address(pc), excerpt: Arc::new(Excerpt { start, bytes, module: None }), kind }
}

/// A thread without a program, for the tests of this stage and the later ones.
pub struct Dummy {
    pub stack: Stack,
    pub sites: SiteTable,
    pub ledger: Ledger,
    source: Sites,
}

impl Dummy {
    pub fn new() -> Dummy {
        let folder = tempfile::tempdir().unwrap();
        let destination = Destination::create(Some(&folder.path().join("t.hunt")), "app".as_ref(), 1).unwrap();
        let (sink, _) = Sink::start(&destination, MaxSize::default()).unwrap();
        let (ledger, source) = (Ledger::new(Run::default(), sink, None, Directives::default()), Sites::default());
        let stack = Stack::new(TOP, PathId::ROOT, Use::Thread, Ground::default());
        Dummy { stack, sites: SiteTable::new(source.clone()), ledger, source }
    }

    /// Gives the new site's number too.
    pub fn add_site(&mut self, kind: SiteKind) -> (usize, DetailId) {
        let number = self.source.len();
        self.source.0.write().push(site(0x1000 + 16 * number as u64, kind, &[]));
        (number, self.sites.find(number, &mut self.ledger).unwrap())
    }

    pub fn call(&mut self, rsp: u64) -> DetailId {
        let (number, site) = self.add_site(SiteKind::Call { return_to: Address(0) });
        self.stack.call(number as u32, rsp, number as u32 + 1);
        self.stack.path(&mut self.sites, &mut self.ledger);
        site
    }

    pub fn split(&mut self) -> (Caller<'_>, &mut Ledger) {
        (Caller { thread: ThreadId(1), is_first: true, stack: &self.stack, sites: &self.sites }, &mut self.ledger)
    }
}

#[test]
fn a_risen_stack_pointer_ends_the_calls_below_it() {
    let mut thread = Dummy::new();
    let [outer, ..] = [TOP, TOP - 100, TOP - 200].map(|rsp| thread.call(rsp));
    assert!(thread.stack.ends_below(TOP - 50) && !thread.stack.ends_below(TOP - 208));
    thread.stack.rise_to(TOP - 50, &mut Parked::default());
    assert_eq!(thread.stack.call_sites().collect::<Vec<_>>(), [outer]);
}

#[test]
fn the_same_calls_have_the_same_path() {
    let mut thread = Dummy::new();
    let [one, other] = [0; 2].map(|_| thread.add_site(SiteKind::Call { return_to: Address(0) }).0 as u32);
    let [first, second, third] = [one, other, one].map(|site| {
        thread.stack.unwind(TOP);
        thread.stack.call(site, TOP, 1);
        thread.stack.path(&mut thread.sites, &mut thread.ledger)
    });
    assert!(first == third && first != second);
}

#[test]
fn a_coroutine_finds_its_callers_again_until_its_memory_is_gone() {
    let (mut thread, mut parked, switch) = (Dummy::new(), Parked::default(), site(0x500, SiteKind::Switch, &[]));
    let (caller, there, home) = (thread.call(TOP), (TOP - 64, 0x9000), (0x8f00, TOP - 64));
    assert!(matches!(thread.stack.landing(&switch, there, true, &mut parked), Landing::New));
    thread.stack.switch(there, there.1, Stack::unknown(there.1, Ground::default()), &mut parked);
    assert_eq!(thread.stack.top().path, PathId::TRUNCATED);

    let mut without = parked.clone();
    without.forget(Span::at(Address(TOP - 4096), 4096));
    assert!(matches!(thread.stack.landing(&switch, home, false, &mut without), Landing::New));
    let Landing::Resumed(_, stack) = thread.stack.landing(&switch, home, false, &mut parked) else { panic!() };
    assert_eq!(stack.call_sites().collect::<Vec<_>>(), [caller]);
}

#[test]
fn a_stack_pointer_that_is_worked_out_from_the_last_makes_a_frame() {
    let (from_rsp, from_rbx) = ([0x48, 0x89, 0xe1, 0x48, 0x29, 0xd1], [0x48, 0x89, 0xd9, 0x48, 0x29, 0xd1]);
    let stack = Stack::unknown(0x9000, Ground::default());
    let landing = |code: &[u8], to| {
        stack.landing(&site(0x500, SiteKind::Switch, code), (0x8f00, to), true, &mut Parked::default())
    };
    assert!(matches!(landing(&from_rsp, 0x4000), Landing::Frame));
    assert!(matches!(landing(&from_rbx, 0x4000), Landing::New));
    assert!(matches!(landing(&from_rbx, 0x8e00), Landing::Below));
    assert!(matches!(landing(&from_rbx, 0x8f80), Landing::Above));
}
