//! What a `clone` or `fork` asks for, and the thread ids that the kernel stores for it.

use hunt_traces::{Address, Registers, Span};
use libc::*;

use super::State;
use super::call::Call;
use super::uncounted::robust_mutexes;
use crate::log::layout::field;
use crate::log::notice::{MemoryChange, Notice, ThreadLog};
use crate::tables::syscalls::spawns;
use crate::translate::emit::RCX;

const ID_LEN: u64 = size_of::<pid_t>() as u64;

#[derive(Clone, Copy)]
pub struct Spawn {
    pub shares_memory: bool,
    pub is_thread: bool,
    /// The parent sleeps until the child calls `exec` or ends.
    pub vfork: bool,
    /// Where the parent gets the child's descriptor and its id.
    for_parent: [Option<Address>; 2],
    for_child: Option<Address>,
    cleared_at_exit: Option<Address>,
}

impl State {
    /// Its flags, and the places for a descriptor, the child's id and the parent's, as in `struct clone_args`.
    #[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
    fn clone_arguments(&self, call: &Call) -> [u64; 4] {
        match call.number {
            SYS_clone => [0, 2, 3, 2].map(|index| call.arguments[index]),
            SYS_clone3 => [0, 8, 16, 24].map(|offset| self.memory.word(call.pointer(0) + offset).unwrap_or(0)),
            SYS_vfork => [(CLONE_VM | CLONE_VFORK) as u64, 0, 0, 0],
            _ => [0; 4],
        }
    }

    pub(super) fn copies_memory(&self, call: &Call) -> bool {
        spawns(call.number) && self.clone_arguments(call)[0] as c_int & CLONE_VM == 0
    }

    /// The call by which the thread `tid` has made a child. The child's `registers` become the program's own.
    pub fn spawn_by(&self, tid: i32, log: &ThreadLog, registers: &mut Registers) -> Spawn {
        self.threads.get(&tid).and_then(|thread| thread.edited).inspect(|own| own.put_arguments(registers));
        registers.rip = log.get(field::TARGET);
        registers.general[usize::from(RCX.0)] = registers.rip;
        let [flags, descriptor, child_id, parent_id] = self.clone_arguments(&Call::of(tid, log, registers));
        let has = |flag: c_int| flags as c_int & flag != 0;
        let with = |flag, at| has(flag).then_some(Address(at));
        Spawn {
            shares_memory: has(CLONE_VM),
            is_thread: has(CLONE_THREAD),
            vfork: has(CLONE_VFORK),
            for_parent: [with(CLONE_PIDFD, descriptor), with(CLONE_PARENT_SETTID, parent_id)],
            for_child: with(CLONE_CHILD_SETTID, child_id),
            cleared_at_exit: with(CLONE_CHILD_CLEARTID, child_id),
        }
    }

    /// Must come before the child runs, since that may change these bytes or free them.
    pub fn log_parent_ids(&self, log: &ThreadLog, spawn: &Spawn) {
        spawn.for_parent.into_iter().flatten().for_each(|at| self.log_output(log, Span::at(at, ID_LEN)));
    }

    pub fn note_child_ids(&mut self, child: i32, spawn: &Spawn) {
        if let Some(thread) = self.threads.get_mut(&child) {
            thread.cleared_at_exit = spawn.cleared_at_exit;
            forget_id(&thread.log, spawn.for_child);
        }
    }

    /// The thread is about to end, and others live on.
    pub fn note_exit_writes(&self, tid: i32) {
        if let Some(thread) = self.threads.get(&tid) {
            forget_id(&thread.log, thread.cleared_at_exit);
            robust_mutexes(tid, &self.memory).into_iter().for_each(|word| forget_id(&thread.log, Some(word.start)));
        }
    }
}

/// No instruction of the thread's makes this write, so it has no site to be logged under.
fn forget_id(log: &ThreadLog, at: Option<Address>) {
    if let Some(at) = at {
        log.notice(Notice::Memory(MemoryChange::Unknown(Span::at(at, ID_LEN))));
    }
}
