//! hunt's own allocator: the system's, with huge pages for large blocks, and one line in place of Rust's abort when
//! memory runs out, as under `ulimit -v`.
//!
//! A program that is being recorded is killed with hunt, and its trace keeps what was written.

#![allow(unsafe_code, reason = "an allocator cannot be written without it")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::sync::Once;
use std::sync::atomic::{AtomicU8, Ordering};

static STATUS: AtomicU8 = AtomicU8::new(crate::status::FAILED);

struct Checked;

#[global_allocator]
static ALLOCATOR: Checked = Checked;

pub fn exits_with(status: u8) {
    STATUS.store(status, Ordering::Relaxed);
}

/// A reader decodes megabytes for each chunk and soon drops them. glibc would hand those back to the kernel each time,
/// and fresh pages cost as much as the decoding.
pub fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    for (setting, value) in
        [(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 128 << 20), (libc::M_ARENA_MAX, 1)]
    {
        // SAFETY: it takes no pointer, and changes only where later blocks come from.
        unsafe { libc::mallopt(setting, value) };
    }
}

#[inline]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() && !hunt_recorder::allocation_may_fail() { give_up() } else { block }
}

/// The heap model is looked up at random, and with small pages most look-ups miss the TLB.
#[inline]
fn on_huge_pages(block: *mut u8, size: usize) -> *mut u8 {
    const PAGE: usize = 4 << 10;
    const SMALLEST: usize = 4 << 20;
    if size >= SMALLEST && !block.is_null() {
        // Advice for a part of a mapping would split it, and `realloc` could then no longer move it whole.
        let skipped = block.addr() % PAGE;
        // SAFETY: the advice changes no byte and no permission.
        unsafe { libc::madvise(block.wrapping_sub(skipped).cast(), skipped + size, libc::MADV_HUGEPAGE) };
    }
    block
}

/// Allocates nothing.
#[cold]
fn give_up() -> ! {
    static SAID: Once = Once::new();
    SAID.call_once(|| _ = io::stderr().write_all(b"hunt: out of memory; raise `ulimit -v`\n"));
    signal_hook::low_level::exit(STATUS.load(Ordering::Relaxed).into())
}

// SAFETY: each call goes to the system's allocator unchanged, and none unwinds.
unsafe impl GlobalAlloc for Checked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        on_huge_pages(checked(unsafe { System.alloc(layout) }), layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above. Much of such a block may stay untouched, so it keeps its small pages.
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        on_huge_pages(checked(unsafe { System.realloc(block, layout, size) }), size)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}
