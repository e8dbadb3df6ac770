use std::sync::Arc;

use hunt_traces::{Address, PathId, Run, StackId, ThreadId};

use super::{Caller, SiteTable};
use crate::directives::Directives;
use crate::log::site::{Excerpt, Site, SiteKind, Sites};
use crate::output::{Destination, Ledger, MaxSize, Sink};
use crate::threads::{DetailId, Ground, RecentPaths, Stack, Use};

pub const TOP: u64 = 0x7000_0000;

/// A thread without a program, for the tests of the later stages.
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
        let pc = Address(0x1000 + 16 * number as u64);
        let excerpt = Arc::new(Excerpt { start: pc, bytes: vec![0x90], module: None });
        self.source.0.write().push(Site { pc, excerpt, kind });
        (number, self.sites.find(number, &mut self.ledger).unwrap())
    }

    pub fn at(&mut self, site: DetailId) -> StackId {
        self.stack.at(site, &mut RecentPaths::default(), &mut self.sites.names(&mut self.ledger))
    }

    pub fn split(&mut self) -> (Caller<'_>, &mut Ledger) {
        (Caller { thread: ThreadId(1), is_first: true, stack: &self.stack, sites: &self.sites }, &mut self.ledger)
    }
}
