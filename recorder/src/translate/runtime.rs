//! The routines that all translated code of an address space shares.
//!
//! They run on a stack in the thread's context and use no vector register. They reach the recorder through a futex,
//! never through a signal, which the kernel would let destroy a blocked or ignored handler.

use super::Mode;
use super::emit::*;
use super::marking::constant;
use super::routines::*;
use super::shadow::Routine;
use super::state::{Fix, Pc, Saved, State};
use crate::log::layout::*;
use crate::tables::{inputs, syscalls};

/// Cache offsets of the routines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Runtime {
    /// Goes to `TARGET`.
    pub dispatch: u32,
    /// Goes to r11, with rcx spilled.
    pub lookup: u32,
    /// The end of every chain of the lookup table.
    pub lookup_miss: u32,
    /// Called with `TARGET` and `RETURN` set.
    pub call_indirect: u32,
    /// These four are entered with `FROM` set, and go back there unless the recorder says otherwise.
    pub link: u32,
    pub room: u32,
    pub string: u32,
    pub settle: u32,
    /// These go back to `FROM` too, and keep the shadow or look ranges up in it.
    pub enter_allocator: u32,
    pub enter_reader: u32,
    pub returned: u32,
    pub repeated: u32,
    /// The words at the start of each copy of those routines.
    pub shadow_words: [u32; 3],
    /// The words of [`constant`].
    pub constants: u32,
    /// Makes the system call that ends at `TARGET`.
    pub syscall: u32,
    /// The instruction by which it does so, and the end of the one for calls that are to become a SIGSYS.
    pub syscall_instruction: u32,
    pub dispatched: u32,
}

impl Runtime {
    pub fn emit(e: &mut Emitter, mode: Mode) -> Runtime {
        let table = e.offset();
        e.raw(&syscalls::table());
        let inputs = e.offset();
        e.raw(&inputs::table());

        e.raw(&[0; 8][..e.offset().wrapping_neg() as usize % 8]);
        let constants = e.offset();
        e.raw(constant::ALL.as_flattened());

        // A state belongs to an address, so each kind of caller has a copy.
        let called = |pc, saved, fix| State { saved, fix, ..State::with_pc(pc) };
        let shadow_words = [
            called(Pc::AsAtFrom, Saved::Registers, Fix::Copying),
            called(Pc::AsAtFrom, Saved::RegistersAndFlags, Fix::Copying),
            called(Pc::BeforeTarget, Saved::RegistersAndFlags, Fix::CheckingSyscall),
        ]
        .map(|state| shadow_routines(e, state));
        let [for_routines, for_strings, for_syscalls] = shadow_words;
        let [enter_allocator, enter_reader, returned] =
            [Routine::EnterAllocator, Routine::EnterReader, Routine::Returned]
                .map(|routine| quick_detour(e, |e| call_shadow(e, for_routines, routine)));
        let repeated = detour(e, |e| call_shadow(e, for_strings, Routine::Repeated));

        let dispatch = e.offset();
        e.mark(State::with_pc(Pc::InTarget));
        e.store_constant(Size::Qword, field::RECOVERED, 0);
        spill(e, RCX);
        e.load(R11, field::TARGET);
        let lookup = e.offset();
        jump_to_chain(e);

        let lookup_miss = e.offset();
        save(e);
        ask_and_wait(e, Request::Lookup, mode.spins);
        restore(e);
        e.branch_to(Branch::Jump, lookup);

        let call_indirect = e.offset();
        swap_return_address(e, State::with_pc(Pc::InTarget));
        spill(e, RCX);
        e.load(R11, field::TARGET);
        jump_to_chain(e);

        let link = detour(e, |e| ask_and_wait(e, Request::Link, mode.spins));
        let settle = detour(e, |e| ask(e, Request::Settle));
        let (room, string) = (detour(e, next_segment), detour(e, string));

        let super::syscall::Offsets { entry: syscall, instruction: syscall_instruction, dispatched } =
            super::syscall::emit(e, table, mode.reads.then_some((inputs, for_syscalls)), dispatch, lookup);

        Runtime {
            dispatch,
            lookup,
            lookup_miss,
            call_indirect,
            link,
            room,
            string,
            settle,
            enter_allocator,
            enter_reader,
            returned,
            repeated,
            shadow_words,
            constants,
            syscall,
            syscall_instruction,
            dispatched,
        }
    }
}
