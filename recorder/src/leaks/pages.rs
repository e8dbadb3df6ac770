//! Which pages of a process can hold a pointer. Those that it never wrote are not read, so none is faulted in.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use hunt_traces::{Address, Span};

use crate::log::layout::PAGE;
use crate::log::notice::Exit;
use crate::maps::Line;

/// `PAGEMAP_SCAN`, from Linux 6.7 on, and its categories of pages.
const SCAN: u64 = 0xc060_6610;
const IS_FILE: u64 = 1 << 2;
const IS_PRESENT: u64 = 1 << 3;
const IS_SWAPPED: u64 = 1 << 4;
const IS_ZERO_PAGE: u64 = 1 << 5;
/// The bits of an entry of `pagemap`.
const ENTRY_OF_FILE: u64 = 1 << 61;
const ENTRY_IN_USE: u64 = 3 << 62;
const ENTRIES_AT_ONCE: u64 = 1 << 13;
/// How the kernel names shared memory that is no file on a disk.
const SHARED_MEMORY: [&[u8]; 5] = [b"/dev/zero", b"/dev/shm/", b"/memfd:", b"/SYSV", b"[anon_shmem:"];

/// `struct pm_scan_arg`
#[repr(C)]
#[derive(Default)]
struct Scan {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    regions: u64,
    regions_len: u64,
    max_pages: u64,
    inverted: u64,
    all_of: u64,
    any_of: u64,
    returned: u64,
}

/// The memory of a process that is about to exit.
pub struct Remains<'a> {
    pub exit: &'a Exit,
    pagemap: File,
}

impl<'a> Remains<'a> {
    pub fn open(exit: &'a Exit) -> io::Result<Remains<'a>> {
        Ok(Remains { exit, pagemap: File::open(format!("/proc/{}/pagemap", exit.tid))? })
    }

    /// The pages of `span`, a part of `line`, that the process may have written.
    pub fn written(&self, line: &Line, span: Span) -> io::Result<Vec<Span>> {
        let (is_shared, is_memory) =
            (line.permissions[3] == b's', SHARED_MEMORY.iter().any(|name| line.name.starts_with(name)));
        let is_code = line.permissions == b"r-xp" && line.inode != 0;
        let is_foreign = is_shared || line.name.starts_with(b"/dev/") || line.name.starts_with(b"[v");
        if is_code || (is_foreign && !is_memory) {
            return Ok(Vec::new());
        }
        self.scan(span, is_shared).or_else(|_| {
            // An entry for each page is too much for the terabytes that runtimes reserve.
            let is_reserved = line.permissions[0] != b'r' && span.len() > 1 << 30;
            if is_reserved { Ok(Vec::new()) } else { self.read_entries(span, is_shared) }
        })
    }

    fn scan(&self, span: Span, is_shared: bool) -> io::Result<Vec<Span>> {
        let (mut found, mut regions) = (Vec::new(), [[0u64; 3]; 128]);
        let unwanted = IS_ZERO_PAGE | if is_shared { 0 } else { IS_FILE };
        let mut start = span.start.0;
        while start < span.end.0 {
            let mut scan = Scan {
                size: size_of::<Scan>() as u64,
                start,
                end: span.end.0,
                regions: regions.as_mut_ptr() as u64,
                regions_len: regions.len() as u64,
                inverted: unwanted,
                all_of: unwanted,
                any_of: IS_PRESENT | IS_SWAPPED,
                ..Scan::default()
            };
            // SAFETY: the kernel writes to `scan`, and to no more regions than that says there is room for.
            let count = unsafe { libc::ioctl(self.pagemap.as_raw_fd(), SCAN as _, &raw mut scan) };
            let count = usize::try_from(count).map_err(|_| io::Error::last_os_error())?;
            found.extend(regions[..count].iter().map(|it| Span { start: Address(it[0]), end: Address(it[1]) }));
            if scan.walk_end <= start {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            start = scan.walk_end.max(found.last().map_or(0, |last| last.end.0));
        }
        Ok(found)
    }

    fn read_entries(&self, span: Span, is_shared: bool) -> io::Result<Vec<Span>> {
        let (page, mut found, mut entries) = (PAGE as u64, Vec::<Span>::new(), Vec::new());
        for first in (span.start.0 / page..span.end.0 / page).step_by(ENTRIES_AT_ONCE as usize) {
            entries.resize(8 * (span.end.0 / page - first).min(ENTRIES_AT_ONCE) as usize, 0);
            self.pagemap.read_exact_at(&mut entries, 8 * first)?;
            for (number, entry) in (first..).zip(entries.as_chunks().0) {
                let (entry, span) = (u64::from_le_bytes(*entry), Span::at(Address(number * page), page));
                match found.last_mut() {
                    _ if entry & ENTRY_IN_USE == 0 || (entry & ENTRY_OF_FILE != 0 && !is_shared) => {}
                    Some(last) if last.end == span.start => last.end = span.end,
                    _ => found.push(span),
                }
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_ways_find_the_written_pages_and_no_others() -> io::Result<()> {
        // The allocator maps so large a block anew, and leaves it untouched.
        let mut block = vec![0u8; 256 << 20];
        let all = Span::at(Address(block.as_ptr() as u64).align_up(4 << 20), 128 << 20);
        let written = all.start + (64 << 20);
        let offset = (written.0 - block.as_ptr() as u64) as usize;
        block[offset] = 1;
        std::hint::black_box(&block);
        let exit = Exit { tid: std::process::id() as i32, maps: Vec::new(), own: Span::default() };
        let remains = Remains::open(&exit)?;
        let found = remains.read_entries(all, false)?;
        assert!(matches!(found[..], [only] if only.start == written && only.len() <= 2 << 20), "{found:?}");
        match remains.scan(all, false) {
            Ok(scanned) => assert_eq!(scanned, found),
            Err(error) => println!("skipped PAGEMAP_SCAN: {error}"),
        }
        Ok(())
    }
}
