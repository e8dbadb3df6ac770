//! An executable or a shared library, and the allocator routines in it.

mod code;
mod doors;
mod readers;
mod survey;

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use hunt_symbols::Image;
use hunt_traces::{Allocator, Pool};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

pub use self::readers::Reader;
use self::survey::Catalogue;
use crate::tables::allocators::BRANDS;
use crate::tables::described::{Entry, Routine};
use crate::tables::hooks::Hook;

pub struct Module {
    /// Unique within a recording.
    pub number: usize,
    pub path: PathBuf,
    pub image: Option<Arc<Image>>,
    pub modified: Option<SystemTime>,
    pub inode: Option<u64>,
    /// By link-time address.
    pub hooks: FxHashMap<u64, Arc<Hook>>,
    /// libc's string and memory routines, by link-time address.
    pub readers: FxHashMap<u64, Reader>,
    /// The code of those that copy a string, found when it is first asked for.
    text_copiers: OnceLock<Vec<std::ops::Range<u64>>>,
    /// It is linked statically, and nothing tells which of its functions those are.
    pub has_unnamed_readers: bool,
    pub is_loader: bool,
    /// Which of the routines that the user described it has.
    pub described: Vec<usize>,
    /// The one behind its `malloc`, or else the first that has routines of its own.
    pub allocator: Option<Allocator>,
    /// It holds an allocator and nothing else.
    pub is_dedicated: bool,
    /// Some of its code is an allocator's, and nothing tells which.
    pub has_unnamed_code: bool,
    pub has_libc: bool,
    pub is_library: bool,
    stripped_allocator: OnceLock<Option<Allocator>>,
    pub is_cuda_driver: bool,
    /// It has C++ operators of its own, which may be inlined into callers; `new` then seems to meet `free`.
    pub replaces_operators: bool,
    /// The link-time address of glibc's pointer to its last fatal message.
    pub abort_message: Option<u64>,
}

/// A path, with the inode, length and time of the file that was there.
type Version = (PathBuf, Option<(u64, u64)>, Option<SystemTime>);

/// The modules of a recording. Processes share them, so each file is read once.
pub struct Modules {
    known: Mutex<FxHashMap<Version, Arc<Module>>>,
    catalogue: Catalogue,
    described: Vec<Routine>,
    /// The file name of the program that was started.
    program: String,
}

impl Modules {
    pub fn new(described: Vec<Routine>, program: &Path) -> Modules {
        let program =
            program.canonicalize().unwrap_or_default().file_name().unwrap_or_default().to_string_lossy().into_owned();
        Modules { known: Mutex::default(), catalogue: Catalogue::new(), described, program }
    }

    /// The module at `path`; without a file, one of which only the name is known.
    pub fn get(&self, path: &Path, file: Option<File>) -> Arc<Module> {
        let status = file.as_ref().and_then(|file| file.metadata().ok());
        let modified = status.as_ref().and_then(|status| status.modified().ok());
        let version = (path.to_owned(), status.map(|status| (status.ino(), status.len())), modified);
        let mut known = self.known.lock();
        let number = known.len();
        known.entry(version).or_insert_with(|| Arc::new(self.read(number, path, file, modified))).clone()
    }

    fn read(&self, number: usize, path: &Path, file: Option<File>, modified: Option<SystemTime>) -> Module {
        let inode = file.as_ref().and_then(|file| file.metadata().ok()).map(|status| status.ino());
        let image = file.and_then(|file| Image::open(file, path).ok()).map(Arc::new);
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // glibc's loader has a `malloc` of its own for start-up, whose blocks are never freed.
        let is_loader =
            image.as_ref().and_then(|image| image.soname()).is_some_and(|name| name.starts_with(b"ld-linux"));
        let survey = image.as_ref().filter(|_| !is_loader).map(|image| self.catalogue.survey(image, &name));
        let mut survey = survey.unwrap_or_default();
        let mut described = Vec::new();
        for (index, routine) in self.described.iter().enumerate() {
            for address in image.as_deref().map(|image| self.addresses_of(routine, image, &name)).unwrap_or_default() {
                let hook = routine.hook(&self.described);
                if hook.contract.pool == Pool::Malloc && survey.allocator.is_none() {
                    (survey.allocator, survey.has_unnamed_code) = (Some(Allocator::Other), true);
                }
                survey.hooks.insert(address, hook);
                described.push(index);
            }
        }
        let readers = image.as_deref().filter(|_| survey.has_libc).map(readers::find).unwrap_or_default();
        Module {
            has_unnamed_readers: readers.is_empty() && image.as_ref().is_some_and(|image| image.is_static_program()),
            readers,
            text_copiers: OnceLock::new(),
            is_loader,
            described,
            is_library: name.contains(".so"),
            stripped_allocator: OnceLock::new(),
            number,
            path: path.to_owned(),
            image,
            modified,
            inode,
            hooks: survey.hooks.into_iter().map(|(address, hook)| (address, Arc::new(hook))).collect(),
            allocator: survey.allocator,
            is_dedicated: survey.is_dedicated,
            has_unnamed_code: survey.has_unnamed_code,
            has_libc: survey.has_libc,
            is_cuda_driver: name.starts_with("libcuda.so"),
            replaces_operators: survey.replaces_operators,
            abort_message: survey.abort_message,
        }
    }

    fn addresses_of(&self, routine: &Routine, image: &Image, file_name: &str) -> Vec<u64> {
        let mut found = Vec::new();
        match &routine.entry {
            Entry::Named(name) => {
                image.for_each_symbol(|it| found.extend((it.is_function && it.is_named(name)).then_some(it.address)))
            }
            Entry::At(module, address) => {
                let is_here =
                    module.as_ref().unwrap_or(&self.program) == file_name && image.bytes_at(*address, 1).is_some();
                found.extend(is_here.then_some(*address));
            }
        }
        found
    }
}

impl Module {
    /// Whether the instruction at a link-time address belongs to `strcpy` or its kin.
    pub fn copies_text_at(&self, address: u64) -> bool {
        let find = || self.image.as_ref().map(|image| readers::text_copiers(image, &self.readers)).unwrap_or_default();
        self.text_copiers.get_or_init(find).iter().any(|code| code.contains(&address))
    }

    pub fn file_name(&self) -> std::borrow::Cow<'_, str> {
        self.path.file_name().unwrap_or_default().to_string_lossy()
    }

    /// An allocator that it holds, by its messages, and of which no routine was found.
    pub fn stripped_allocator(&self) -> Option<Allocator> {
        *self.stripped_allocator.get_or_init(|| {
            let is_hooked = self.hooks.values().any(|hook| !hook.labels_only && !hook.allocator.is_libc());
            let constants = self.image.as_ref().filter(|_| !is_hooked)?.constants();
            let has = |text: &str| memchr::memmem::find(&constants, text.as_bytes()).is_some();
            BRANDS.iter().find(|brand| has(brand.mark)).map(|brand| brand.allocator)
        })
    }

    /// Whether some of its functions are allocators' or string routines.
    pub fn has_routines(&self) -> bool {
        !(self.hooks.is_empty() && self.readers.is_empty())
    }
}
