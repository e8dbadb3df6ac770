//! What the later stages may know of the thread whose record they deal with.

use hunt_traces::ThreadId;

use super::table::{Kind, SiteTable};
use crate::module::Module;
use crate::tables::hooks::Hook;
use crate::threads::{DetailId, Stack};

/// A thread at one moment. The sites of its calls are right only once [`Stack::path`] has been asked for.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub thread: ThreadId,
    /// It ran the program from its start, or is a fork of the thread that did.
    pub is_first: bool,
    pub stack: &'a Stack,
    pub sites: &'a SiteTable,
}

impl<'a> Caller<'a> {
    #[inline]
    pub fn hook(self, entry: DetailId) -> &'a Hook {
        self.sites.detail(entry).hook().expect("an open call was opened at a hook")
    }

    #[inline]
    pub fn module(self, site: DetailId) -> Option<&'a Module> {
        self.sites.detail(site).module().map(|module| &**module)
    }

    pub fn is_same_module(self, a: DetailId, b: DetailId) -> bool {
        self.sites.is_same_module(a, b)
    }

    pub fn is_direct_call(self, site: DetailId) -> bool {
        matches!(self.sites.detail(site).kind, Kind::Call { direct: true, .. })
    }
}
