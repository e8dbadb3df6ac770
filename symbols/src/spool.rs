//! A temporary file without a name, which holds copies of binaries that are too large or too many for memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

/// The temporary folder may be in memory, or share its disk with the trace.
const MOST_SPOOLED: u64 = 512 << 20;

/// All copies share one descriptor, and the file goes with the last of them.
static SHARED: Mutex<Weak<File>> = Mutex::new(Weak::new());

/// The copy of one file.
pub(crate) struct Spooled {
    spool: Arc<File>,
    start: u64,
}

impl Spooled {
    /// Copies the first `len` bytes, if there is room.
    pub(crate) fn copy_of(mut file: &File, len: u64) -> Option<Spooled> {
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        let spool = shared.upgrade().or_else(|| tempfile::tempfile().ok().map(Arc::new))?;
        *shared = Arc::downgrade(&spool);
        let mut writer = &*spool;
        let start = writer.seek(SeekFrom::End(0)).ok().filter(|start| start + len <= MOST_SPOOLED)?;
        let copied = file.rewind().and_then(|()| io::copy(&mut file.take(len), &mut writer));
        if copied.ok() != Some(len) {
            _ = spool.set_len(start);
            return None;
        }
        Some(Spooled { spool, start })
    }

    pub(crate) fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.spool.read_exact_at(bytes, self.start + offset)
    }
}
