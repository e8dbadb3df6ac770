//! The runtime's routine that makes the program's system calls, and logs their outputs as the table says.

use super::emit::*;
use super::routines::{
    SIGNAL_FRAME_RIP, ask, call_shadow, clear_owed, control_word, fence, log_pieces, publish_up_to, restore, save,
    spill,
};
use super::shadow::Routine;
use super::state::{Fix, Pc, State};
use crate::log::layout::*;
use crate::log::record;
use crate::tables::inputs;
use crate::tables::syscalls::{self, row};

/// Offsets in the routine.
pub struct Offsets {
    pub entry: u32,
    pub instruction: u32,
    pub dispatched: u32,
}

/// The arguments are the offsets of the table and of the runtime's routines. Where reads are checked, `reads` has
/// those of the table of inputs and of the shadow's routines.
pub fn emit(e: &mut Emitter, table: u32, reads: Option<(u32, u32)>, dispatch: u32, lookup: u32) -> Offsets {
    let entry = e.offset();
    let is_dispatched = before_syscall(e, table, reads);
    e.alu_constant(Alu::Cmp, Size::Dword, field::SYSCALL, libc::SYS_rt_sigreturn as i32);
    let is_sigreturn = e.branch(Branch::If(Cc::EQUAL));
    let saved = e.state();
    restore(e);
    let instruction = e.offset();
    e.plain(Plain::Syscall);
    let returned = e.offset();
    after_syscall(e, table, dispatch);
    e.mark(saved);
    e.bind_here(is_sigreturn);
    sigreturn(e, lookup);

    // It must be the runtime's last system call, so that one range holds all others.
    e.mark(saved);
    e.bind_here(is_dispatched);
    restore(e);
    e.plain(Plain::Syscall);
    let dispatched = e.offset();
    e.mark(just_returned());
    e.branch_to(Branch::Jump, returned);
    Offsets { entry, instruction, dispatched }
}

fn just_returned() -> State {
    State { fix: Fix::SyscallReturned, r11_live: true, ..State::with_pc(Pc::InTarget) }
}

/// r8 becomes the watch on the first argument.
fn find_watch(e: &mut Emitter) {
    e.load_sized(Size::Byte, R8, field::saved(RDI.0));
    e.lea(RAX, control_word(e, control::WATCHES));
    e.load_sized(Size::Byte, R8, RAX.plus(0).indexed(R8, 1));
}

/// The zero flag is cleared if the watch has a bit of the row's column.
fn test_watch(e: &mut Emitter, column: usize) {
    e.load_sized(Size::Byte, RAX, RBX.plus(column));
    e.alu(Alu::And, RAX, R8);
}

/// rbx becomes the table's row for the system call.
fn find_row(e: &mut Emitter, table: u32, row_len: usize) {
    e.load_sized(Size::Dword, RBX, field::SYSCALL);
    e.load_constant(RAX, syscalls::ROWS as u64 - 1);
    e.alu(Alu::Cmp, RBX, RAX);
    e.move_if(Cc::ABOVE, RBX, RAX);
    e.shift(Shift::Left, RBX, row_len.ilog2());
    e.lea(RAX, e.near(table));
    e.alu(Alu::Add, RBX, RAX);
}

/// Loads the saved register that a byte of the row names.
fn argument(e: &mut Emitter, to: Reg, column: usize) {
    e.load_sized(Size::Byte, to, RBX.plus(column));
    e.load(to, Mem::from(field::saved(0)).indexed(to, 8));
}

/// Branches away unless the row has `flag` and its condition on the arguments holds.
fn unless_asked(e: &mut Emitter, flag: u8) -> [Hole; 3] {
    e.test_byte(RBX.plus(row::FLAGS), flag);
    let unflagged = e.branch(Branch::If(Cc::EQUAL));
    argument(e, RAX, row::IF_NONZERO);
    e.test(RAX);
    let null = e.branch(Branch::If(Cc::EQUAL));
    argument(e, RCX, row::COMMAND_IN);
    e.load_sized(Size::Dword, RAX, RBX.plus(row::IF_COMMAND));
    e.test_bit(RAX, RCX);
    [unflagged, null, e.branch(Branch::If(Cc::ABOVE_OR_EQUAL))]
}

/// Unmaps the part of the shadow that the recorder has named, if any.
fn shrink_shadow(e: &mut Emitter) {
    e.load(RDI, field::UNMAP_START);
    e.load(RSI, field::UNMAP_END);
    e.alu(Alu::Sub, RSI, RDI);
    let stays = e.branch(Branch::If(Cc::BELOW_OR_EQUAL));
    e.load_constant(RAX, libc::SYS_munmap as u64);
    e.plain(Plain::Syscall);
    e.store_constant(Size::Qword, field::UNMAP_END, 0);
    e.bind_here(stays);
}

/// Gives the branch that a call takes which is to become a SIGSYS.
fn before_syscall(e: &mut Emitter, table: u32, reads: Option<(u32, u32)>) -> Hole {
    e.mark(State::with_pc(Pc::BeforeTarget));
    e.store(field::SYSCALL, RAX);
    e.amend(|state| state.fix = Fix::UndoSyscall);
    save(e);
    e.store_constant(Size::Qword, field::OWED, Owed::Syscall as u32);
    if let Some((inputs, routines)) = reads {
        // Afterwards another thread may have been told that it can free them.
        find_row(e, inputs, inputs::ROW_LEN);
        e.test_byte(RBX.plus(0), u8::MAX);
        let has_none = e.branch(Branch::If(Cc::EQUAL));
        call_shadow(e, routines, Routine::Inputs);
        e.bind_here(has_none);
    }
    // The call may hand something to another thread.
    fence(e);
    find_row(e, table, row::LEN);
    e.store_constant(Size::Qword, field::STARTED, 0);
    find_watch(e);
    test_watch(e, row::WATCH_BEFORE);
    let watched = e.branch(Branch::If(Cc::NOT_EQUAL));
    let quiet = unless_asked(e, row::ASK_BEFORE);
    e.bind_here(watched);
    ask(e, Request::BeforeSyscall);
    shrink_shadow(e);
    e.alu_constant(Alu::Cmp, Size::Qword, field::DISPATCHED, 0);
    let is_dispatched = e.branch(Branch::If(Cc::NOT_EQUAL));
    quiet.into_iter().for_each(|hole| e.bind_here(hole));
    test_watch(e, row::WATCH_TIME);
    let untimed = e.branch(Branch::If(Cc::EQUAL));
    e.plain(Plain::Rdtsc);
    e.shift(Shift::Left, RDX, 32);
    e.alu(Alu::Or, RAX, RDX);
    e.store(field::STARTED, RAX);
    e.bind_here(untimed);
    is_dispatched
}

/// Branches if the flags in rcx open for writing a file that may have been there before. A new one is no process's
/// memory, and no code has run from it.
fn if_old_file_is_writable(e: &mut Emitter) -> Hole {
    const NEW: i32 = libc::O_CREAT | libc::O_EXCL;
    e.load_sized(Size::Byte, RAX, RBX.plus(row::OR_ACCESS));
    e.alu(Alu::And, RAX, RCX);
    let read_only = e.branch(Branch::If(Cc::EQUAL));
    e.alu_constant(Alu::And, Size::Dword, RCX, NEW);
    e.alu_constant(Alu::Cmp, Size::Dword, RCX, NEW);
    let old = e.branch(Branch::If(Cc::NOT_EQUAL));
    e.bind_here(read_only);
    old
}

/// Goes to `asking` if the count in r9 is short, and the buffer at r8 is not known to be writable to its end.
fn if_rest_may_fault(e: &mut Emitter, asking: u32) {
    argument(e, RAX, row::AT_MOST);
    e.alu(Alu::Cmp, R9, RAX);
    let whole = e.branch(Branch::If(Cc::ABOVE_OR_EQUAL));
    e.test(R9);
    let nothing = e.branch(Branch::If(Cc::EQUAL));
    e.load_sized(Size::Dword, RCX, RBX.plus(row::EACH));
    e.test(RCX);
    let uncounted = e.branch(Branch::If(Cc::EQUAL));
    e.multiply(RAX, RCX);
    e.alu(Alu::Add, RAX, R8);
    e.load(RDX, R8);
    e.shift(Shift::Right, RDX, writable::SLOT_SHIFT);
    e.alu_constant(Alu::And, Size::Dword, RDX, writable::SLOTS as i32 - 1);
    e.lea(RCX, control_word(e, control::WRITABLE));
    e.load(RCX, RCX.plus(0).indexed(RDX, 8));
    e.load(RDX, RCX);
    e.shift(Shift::Right, RDX, writable::COUNT_BITS);
    e.shift(Shift::Left, RDX, PAGE.ilog2());
    e.alu(Alu::Cmp, R8, RDX);
    e.branch_to(Branch::If(Cc::BELOW), asking);
    e.alu_constant(Alu::And, Size::Dword, RCX, writable::MOST_PAGES as i32);
    e.shift(Shift::Left, RCX, PAGE.ilog2());
    e.alu(Alu::Add, RCX, RDX);
    e.alu(Alu::Cmp, RAX, RCX);
    e.branch_to(Branch::If(Cc::ABOVE), asking);
    [whole, nothing, uncounted].into_iter().for_each(|hole| e.bind_here(hole));
}

/// Branches, ready to log them, if the call has written the r9 bytes of one buffer to descriptor 1 or 2.
fn if_printed(e: &mut Emitter) -> Hole {
    e.test_byte(RBX.plus(row::FLAGS), row::IS_PLAIN_WRITE);
    let no_write = e.branch(Branch::If(Cc::EQUAL));
    e.load_sized(Size::Dword, RCX, field::saved(RDI.0));
    e.lea(RAX, RCX.plus(-1));
    e.alu_constant(Alu::Cmp, Size::Qword, RAX, 1);
    let elsewhere = e.branch(Branch::If(Cc::ABOVE));
    e.load(RBX, RCX);
    e.negate(RBX);
    e.load_constant(RAX, record::MOST_OUTPUT);
    e.alu(Alu::Cmp, R9, RAX);
    e.move_if(Cc::ABOVE, R9, RAX);
    e.load(R8, field::saved(RSI.0));
    e.alu(Alu::Add, R9, R8);
    let printed = e.branch(Branch::Jump);
    [no_write, elsewhere].into_iter().for_each(|hole| e.bind_here(hole));
    printed
}

fn after_syscall(e: &mut Emitter, table: u32, dispatch: u32) {
    e.mark(just_returned());
    e.load(RCX, field::TARGET);
    e.amend(|state| state.fix = Fix::Nothing);
    e.store(field::R11, R11);
    e.amend(|state| state.r11_live = false);
    save(e);
    let saved = e.state();
    find_row(e, table, row::LEN);
    e.alu_constant(Alu::Cmp, Size::Qword, field::REPORT_BACK, 0);
    let wanted = e.branch(Branch::If(Cc::NOT_EQUAL));
    argument(e, RCX, row::FLAGS_IN);
    e.load_sized(Size::Dword, RAX, RBX.plus(row::OR_FLAGS));
    e.alu(Alu::And, RAX, RCX);
    let flagged = e.branch(Branch::If(Cc::NOT_EQUAL));
    let opened = if_old_file_is_writable(e);
    find_watch(e);
    test_watch(e, row::WATCH_AFTER);
    let watched = e.branch(Branch::If(Cc::NOT_EQUAL));
    let simple = unless_asked(e, row::ASK_AFTER);
    [wanted, flagged, opened, watched].into_iter().for_each(|hole| e.bind_here(hole));
    let asking = e.offset();
    ask(e, Request::Settle);
    let settled = e.branch(Branch::Jump);

    simple.into_iter().for_each(|hole| e.bind_here(hole));
    e.load(R9, field::saved(RAX.0));
    e.test(R9);
    let failed = e.branch(Branch::If(Cc::SIGN));
    let printed = if_printed(e);
    argument(e, R8, row::POINTER);
    e.test(R8);
    let no_output = e.branch(Branch::If(Cc::EQUAL));
    if_rest_may_fault(e, asking);
    argument(e, RAX, row::AT_MOST);
    e.alu(Alu::Cmp, R9, RAX);
    e.move_if(Cc::ABOVE, R9, RAX);
    e.load_sized(Size::Dword, RAX, RBX.plus(row::EACH));
    e.multiply(R9, RAX);
    e.load_sized(Size::Dword, RAX, RBX.plus(row::FIXED));
    e.alu(Alu::Add, R9, RAX);
    e.alu(Alu::Add, R9, R8);
    e.load(RBX, R8);
    e.bind_here(printed);
    log_pieces(e);
    let done = e.offset();
    [settled, no_output].into_iter().for_each(|hole| e.bind_here(hole));
    clear_owed(e);
    restore(e);
    e.branch_to(Branch::Jump, dispatch);

    e.mark(saved);
    e.bind_here(failed);
    e.test_byte(RBX.plus(row::FLAGS), row::ASK_AFTER_FAULT);
    e.branch_to(Branch::If(Cc::EQUAL), done);
    e.alu_constant(Alu::Cmp, Size::Qword, R9, -libc::EFAULT);
    e.branch_to(Branch::If(Cc::EQUAL), asking);
    e.branch_to(Branch::Jump, done);
}

/// The kernel would go straight to the address in the signal frame, so the frame is pointed at the runtime.
fn sigreturn(e: &mut Emitter, lookup: u32) {
    clear_owed(e);
    restore(e);
    e.load(R11, RSP.plus(SIGNAL_FRAME_RIP));
    e.store(field::RETURN, R11);
    e.amend(|state| state.fix = Fix::UndoSigreturn);
    let resumed = e.branch(Branch::Jump);
    let landing = e.offset();
    let before = e.state();

    e.mark(State { r11_live: true, ..State::with_pc(Pc::InReturn) });
    e.store(field::R11, R11);
    e.mark(State::with_pc(Pc::InReturn));
    e.load(R11, field::CURSOR);
    e.store_constant(Size::Dword, R11.plus(0), record::RESUMED);
    e.store(R11.plus(4), RSP);
    e.lea(R11, R11.plus(record::RESUMED_LEN));
    publish_up_to(e, R11, Fix::Nothing);
    spill(e, RCX);
    e.load(R11, field::RETURN);
    e.branch_to(Branch::Jump, lookup);

    e.mark(before);
    e.bind_here(resumed);
    e.lea(R11, e.near(landing));
    e.store(RSP.plus(SIGNAL_FRAME_RIP), R11);
    e.plain(Plain::Syscall);
    // Reached only with a bad frame, for which a SIGSEGV is already on its way.
    e.mark(State::with_pc(Pc::InTarget));
    e.branch_to(Branch::Jump, e.offset());
}
