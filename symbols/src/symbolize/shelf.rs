//! Finds a module's files by its build id, and its sources by their paths.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::WalkDir;

use super::server::Servers;
use crate::Image;
use crate::debug_files::{self, ROOT, has_dwarf, open};
use crate::source::Located;

/// Where to look, beyond the module's own path and the system's folder of debug files.
#[derive(Default)]
pub struct Search {
    /// Folders with debug files or unstripped modules, under any names and at any depth.
    pub debug_dirs: Vec<PathBuf>,
    /// Folders with sources.
    pub source_dirs: Vec<PathBuf>,
    /// Ask the servers of `DEBUGINFOD_URLS`.
    pub asks_servers: bool,
}

pub(super) struct Shelf {
    by_build_id: HashMap<Vec<u8>, Vec<PathBuf>>,
    source_dirs: Vec<PathBuf>,
    pub servers: Option<Servers>,
}

impl Shelf {
    pub fn of(search: Search) -> Shelf {
        let mut by_build_id = HashMap::<_, Vec<_>>::new();
        let walk = |folder| WalkDir::new(folder).follow_links(true).sort_by_file_name();
        for path in search.debug_dirs.iter().flat_map(walk).flatten().map(walkdir::DirEntry::into_path) {
            if let Some(id) = open(&path).as_deref().and_then(Image::build_id) {
                by_build_id.entry(id.to_vec()).or_default().push(path);
            }
        }
        Shelf { by_build_id, source_dirs: search.source_dirs, servers: search.asks_servers.then(Servers::default) }
    }

    /// The files on this machine that have the build id. The module was at `path` when it ran.
    pub fn at_hand(&self, id: &[u8], path: Option<&Path>) -> Vec<Arc<Image>> {
        let paths = self.by_build_id.get(id).into_iter().flatten().map(PathBuf::as_path).chain(path);
        let mut found = Vec::from_iter(paths.filter_map(open).filter(|it| it.build_id() == Some(id)));
        found.extend(found.iter().find_map(|it| debug_files::separate(it, ROOT.as_ref())));
        found.extend(debug_files::by_build_id(id, ROOT.as_ref()));
        found
    }

    /// `what` is `debuginfo` or `executable`.
    pub fn served(&self, what: &str, id: &[u8]) -> Option<Arc<Image>> {
        open(&self.servers.as_ref()?.fetch(what, id, None)?).filter(|it| it.build_id() == Some(id))
    }

    pub fn debug_file(&self, id: &[u8], at_hand: &[Arc<Image>]) -> Option<Arc<Image>> {
        at_hand.iter().find(|it| has_dwarf(it)).cloned().or_else(|| self.served("debuginfo", id))
    }

    /// A server knows which version was built, so it goes before the file that now has the path.
    pub fn source(&self, id: &[u8], path: &Path, may_ask: bool) -> Option<Located> {
        let parts = Vec::from_iter(path.iter().filter(|part| *part != "/"));
        let tails = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
        let mut in_folders = tails.flat_map(|tail| self.source_dirs.iter().map(move |folder| folder.join(&tail)));
        let served = || self.servers.as_ref().filter(|_| may_ask)?.fetch("source", id, Some(path));
        let given = in_folders.find(|it| it.is_file()).map(|path| Located { path, is_of_build: false });
        given.or_else(|| served().map(|path| Located { path, is_of_build: true })).or_else(|| Located::in_place(path))
    }
}
