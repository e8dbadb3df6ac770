//! Memory shared with the program, and futexes in it.
//!
//! System V segments, because the program can attach one with a single system call and no file descriptor, and a
//! file size limit does not apply to them.

use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

/// A segment, attached to the recorder. The kernel removes it when its last user is gone.
pub struct Shared {
    id: i32,
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: the mapping belongs to no thread, and every access to it tolerates concurrent ones.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

pub const HUGE_PAGE: usize = 2 << 20;

/// As `shmat`, at the start of a huge page where there is room for that.
fn attach(id: i32, len: usize) -> *mut libc::c_void {
    use libc::*;
    let (flags, reserved) = (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, len + HUGE_PAGE);
    // SAFETY: only the addresses that are reserved here are replaced or unmapped.
    unsafe {
        let room = mmap(ptr::null_mut(), reserved, PROT_NONE, flags, -1, 0);
        if room != MAP_FAILED {
            let skipped = room.addr().wrapping_neg() % HUGE_PAGE;
            let start = shmat(id, room.wrapping_byte_add(skipped), SHM_REMAP);
            if start as isize != -1 {
                munmap(room, skipped);
                munmap(start.wrapping_byte_add(len), HUGE_PAGE - skipped);
                return start;
            }
            munmap(room, reserved);
        }
        shmat(id, ptr::null(), 0)
    }
}

impl Shared {
    /// A zeroed segment that processes of user `owner` may attach.
    pub fn new(len: usize, owner: u32) -> io::Result<Shared> {
        // SAFETY: these calls touch no memory but `status`, which is a valid `shmid_ds`.
        unsafe {
            let id = libc::shmget(libc::IPC_PRIVATE, len, libc::IPC_CREAT | libc::SHM_NORESERVE | 0o700);
            if id < 0 {
                return Err(io::Error::last_os_error());
            }
            let start = attach(id, len);
            let error = io::Error::last_os_error();
            // Linux still lets others attach it, and it cannot outlive a killed recorder.
            libc::shmctl(id, libc::IPC_RMID, ptr::null_mut());
            let start = NonNull::new(start.cast::<u8>()).filter(|_| start as isize != -1).ok_or(error)?;
            let mut status: libc::shmid_ds = std::mem::zeroed();
            if owner != libc::geteuid() && libc::shmctl(id, libc::IPC_STAT, &mut status) == 0 {
                status.shm_perm.uid = owner;
                libc::shmctl(id, libc::IPC_SET, &mut status);
            }
            Ok(Shared { id, start, len })
        }
    }

    pub fn size(&self) -> usize {
        self.len
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    #[inline]
    fn pointer(&self, offset: usize, len: usize, alignment: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset && offset.is_multiple_of(alignment));
        self.start.as_ptr().wrapping_add(offset)
    }

    #[inline]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: in bounds and aligned, and the mapping lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.pointer(offset, 8, 8).cast()) }
    }

    #[inline]
    pub fn half_word(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: as for `word`.
        unsafe { AtomicU32::from_ptr(self.pointer(offset, 4, 4).cast()) }
    }

    pub fn byte(&self, offset: usize) -> &AtomicU8 {
        // SAFETY: as for `word`.
        unsafe { AtomicU8::from_ptr(self.pointer(offset, 1, 1)) }
    }

    /// Bytes that their writer has published and, by the ring's protocol, leaves alone.
    #[inline]
    pub fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        // SAFETY: in bounds. A faulty program could still change them, and what lies past the cursor does change; so
        // readers copy out a value once, check the copy, and index by nothing unchecked.
        unsafe { std::slice::from_raw_parts(self.pointer(offset, len, 1), len) }
    }

    /// Fills bytes that nobody is reading or running yet.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        // SAFETY: in bounds, and `bytes` are not in the segment.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.pointer(offset, bytes.len(), 1), bytes.len()) }
    }

    /// Asks for one huge page at `offset`, for all who attach the segment. Kernels before 6.1 refuse.
    pub fn make_huge(&self, offset: usize) {
        const MADV_COLLAPSE: i32 = 25;
        if offset + HUGE_PAGE <= self.len {
            // The kernel passes over a range that has no page at all.
            self.byte(offset).fetch_or(0, Ordering::Relaxed);
            // SAFETY: in bounds, and the advice changes no byte.
            unsafe { libc::madvise(self.pointer(offset, HUGE_PAGE, HUGE_PAGE).cast(), HUGE_PAGE, MADV_COLLAPSE) };
        }
    }

    pub fn fill_words(&self, offset: usize, count: usize, value: u64) {
        (0..count).for_each(|index| self.word(offset + 8 * index).store(value, Ordering::Relaxed));
    }

    /// Changes the displacement of a jump that may be running. It must not cross a 16-byte boundary.
    pub fn patch(&self, offset: usize, value: u32) {
        let at = self.pointer(offset, 4, 1);
        // SAFETY: in bounds. Within a cache line x86 makes one `mov` atomic, aligned or not.
        unsafe { std::arch::asm!("mov [{}], {:e}", in(reg) at, in(reg) value, options(nostack, preserves_flags)) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: all references into the mapping borrow `self`.
        unsafe { libc::shmdt(self.start.as_ptr().cast()) };
    }
}

fn futex(word: &AtomicU32, operation: i32, value: u32, most: Option<Duration>) {
    let most = most.map(|it| libc::timespec { tv_sec: it.as_secs() as i64, tv_nsec: it.subsec_nanos().into() });
    // SAFETY: the word is valid, and so is the timeout unless it is null.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word.as_ptr(),
            operation,
            value,
            most.as_ref().map_or(ptr::null(), ptr::from_ref),
        )
    };
}

/// Sleeps while the word holds `value`. May return early.
pub fn wait(word: &AtomicU32, value: u32, most: Option<Duration>) {
    futex(word, libc::FUTEX_WAIT, value, most);
}

pub fn wake(word: &AtomicU32) {
    futex(word, libc::FUTEX_WAKE, 1, None);
}
