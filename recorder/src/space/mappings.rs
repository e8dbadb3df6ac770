//! The system calls that change the program's mappings.

use hunt_traces::{Address, Gap, GapKind, Span};
use libc::*;

use super::State;
use super::call::Call;
use crate::limits;
use crate::log::layout::PAGE;
use crate::log::notice::{Backing, MemoryChange, Notice, ThreadLog};
use crate::maps::lines;

const MADV_DONTNEED_LOCKED: c_int = 24;
const MADV_GUARD_INSTALL: c_int = 102;

fn pages(start: u64, len: u64) -> Span {
    Span::at(Address(start), len).aligned(PAGE as u64)
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl State {
    /// Gives an error for a call that would destroy hunt's own mappings.
    pub(super) fn before_mapping(&mut self, log: &ThreadLog, call: &Call) -> Option<c_int> {
        let [address, len, new_len, flags, new_address, _] = call.arguments;
        let span = pages(address, len);
        let touched = match call.number {
            SYS_mmap if flags as c_int & MAP_FIXED == 0 => Span::default(),
            SYS_mremap if flags as c_int & MREMAP_FIXED != 0 => pages(new_address, new_len),
            SYS_brk | SYS_shmat | SYS_shmdt => Span::default(),
            _ => span,
        };
        if self.footprint().any(|own| own.overlaps(touched)) {
            let detail = format!(
                "the program tried to change the mappings at {}, where hunt's own are; it was refused",
                touched.start
            );
            log.notice(Notice::Gap(Gap::new(GapKind::AddressConflict, detail)));
            return Some(-ENOMEM);
        }
        let gone = match call.number {
            SYS_munmap if address % PAGE as u64 == 0 && len > 0 && span.end.0 <= 1 << 47 => Some(span),
            SYS_shmdt => self.code.span_starting_at(call.tid, Address(address)),
            _ => None,
        };
        if let Some(span) = gone {
            self.code_changed(span);
            self.note_change(MemoryChange::Unmapping(span), call, log);
        } else if call.number == SYS_mremap {
            log.notice(Notice::Memory(MemoryChange::Moving(span)));
        }
        None
    }

    /// The text of `/proc/PID/maps`.
    pub fn maps(&self, tid: i32) -> Vec<u8> {
        self.code.maps().read(tid)
    }

    pub fn code_changed(&mut self, span: Span) {
        self.code.forget(span);
        self.writable.forget(span.aligned(PAGE as u64));
        self.cache.invalidate(span);
    }

    /// The file has been opened for writing. Its code is looked at anew when it next runs.
    pub fn file_changed(&mut self, tid: i32, inode: u64) {
        let maps = self.code.maps().read(tid);
        lines(&maps).filter(|line| line.inode == inode).for_each(|line| self.code_changed(line.span));
    }

    /// The mappings that the program would have without hunt.
    pub fn own_mappings(&self, tid: i32) -> Vec<Span> {
        let is_hunts = |span: &Span| self.footprint().any(|own| own.overlaps(*span));
        lines(&self.code.maps().read(tid)).map(|line| line.span).filter(|span| !is_hunts(span)).collect()
    }

    /// Notes a gap if the space, which is about to end, has code that was changed from outside the recording.
    pub fn check_code(&mut self, tid: i32, log: &ThreadLog) {
        if let Some(page) = self.code.changed_page(&self.memory, tid) {
            let detail =
                format!("the code near {page} was changed from outside; what had run before kept running as it was");
            log.notice(Notice::Gap(Gap::new(GapKind::OutsideWrites, detail)));
        }
    }

    pub(super) fn after_mapping(&mut self, log: &ThreadLog, call: &Call) {
        if let Some(wanted) = Self::refused(call) {
            self.note_shortage(call.tid, wanted);
        }
        let [address, len, third, flags, ..] = call.arguments;
        let (span, result) = (pages(address, len), Address(call.result as u64));
        let failed = (-4095..0).contains(&call.result);
        let change = match call.number {
            // It may have changed some pages before it failed.
            SYS_mprotect | SYS_pkey_mprotect => {
                self.marks.iter().for_each(|marks| marks.on_protected(span, call, log));
                return self.code_changed(span);
            }
            SYS_mremap => {
                self.code_changed(span);
                let keeps_source = flags as c_int & MREMAP_DONTUNMAP != 0;
                MemoryChange::Moved { to: (!failed).then(|| pages(result.0, third)), keeps_source }
            }
            // It skips the holes in its range, and then fails for them.
            SYS_madvise if failed && !call.failed_with(ENOMEM) => return,
            SYS_madvise => match third as c_int {
                MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_REMOVE | MADV_GUARD_INSTALL => {
                    self.code_changed(span);
                    MemoryChange::Discarded { span, lazily: false }
                }
                MADV_FREE => MemoryChange::Discarded { span, lazily: true },
                MADV_WIPEONFORK | MADV_DONTFORK => MemoryChange::Withheld(span),
                _ => return,
            },
            _ if failed => return,
            SYS_mmap => {
                let backing = match flags as c_int {
                    flags if flags & MAP_SHARED != 0 => Backing::Shared,
                    flags if flags & MAP_ANONYMOUS != 0 => Backing::Zeroes,
                    _ => Backing::PrivateFile,
                };
                MemoryChange::Mapped { span: pages(result.0, len), backing }
            }
            SYS_shmat => {
                let Some(span) = self.code.span_starting_at(call.tid, result) else { return };
                MemoryChange::Mapped { span, backing: Backing::Shared }
            }
            SYS_brk => match self.program_break.replace(result) {
                Some(old) if old < result => MemoryChange::Grew(Span { start: old, end: result }),
                Some(old) if old > result => MemoryChange::Unmapping(Span { start: result, end: old }),
                _ => return,
            },
            _ => return,
        };
        if let MemoryChange::Mapped { span, .. } | MemoryChange::Moved { to: Some(span), .. } = change {
            self.code_changed(span);
        }
        match change {
            MemoryChange::Mapped { span, .. } if call.number == SYS_mmap && third as c_int & PROT_WRITE != 0 => {
                self.writable.add(span)
            }
            MemoryChange::Grew(span) => self.writable.add(span.aligned(PAGE as u64)),
            MemoryChange::Unmapping(span) => self.writable.forget(span.aligned(PAGE as u64)),
            _ => {}
        }
        self.note_change(change, call, log);
    }

    fn note_change(&mut self, change: MemoryChange, call: &Call, log: &ThreadLog) {
        self.marks.iter_mut().for_each(|marks| marks.on_change(&change, call, log));
        log.notice(Notice::Memory(change));
    }

    /// Notes a gap if the thread lacks `wanted` bytes of address space only because hunt's memory counts against it.
    pub fn note_shortage(&self, tid: i32, wanted: u64) {
        let own: u64 = self.footprint().map(|span| span.len()).sum();
        let is_hunts_doing = limits::address_space_left(tid).is_some_and(|left| left < wanted && wanted <= left + own);
        if let Some(thread) = self.threads.get(&tid).filter(|_| is_hunts_doing) {
            let detail = "the program was refused memory that it would have got without hunt; raise `ulimit -v`";
            thread.log.notice(Notice::Gap(Gap::new(GapKind::ResourceLimit, detail)));
        }
    }

    /// How much more address space a call asked for, if it was refused that.
    fn refused(call: &Call) -> Option<u64> {
        let [address, len, new_len, ..] = call.arguments;
        let wanted = match call.number {
            SYS_brk => address.checked_sub(call.result as u64),
            _ if !call.failed_with(ENOMEM) => None,
            SYS_mmap => Some(len),
            SYS_mremap => new_len.checked_sub(len),
            _ => None,
        };
        wanted.filter(|wanted| *wanted > 0)
    }
}
