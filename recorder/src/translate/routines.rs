//! Pieces of machine code that the runtime and translated code are made of.

use super::emit::*;
use super::shadow::{self, Routine};
use super::state::{Fix, Pc, Saved, State};
use crate::log::layout::*;
use crate::log::record;

/// The registers that the runtime may change.
pub const SAVED_REGISTERS: [Reg; 11] = [RAX, RCX, RDX, RBX, RSI, RDI, R8, R9, R10, R11, RSP];
/// Where the instruction pointer lies in the frame that `rt_sigreturn` reads at rsp.
pub const SIGNAL_FRAME_RIP: u64 = 168;
/// Rounds of `pause` before a thread sleeps on a request: about as long as going to sleep and waking takes.
const REQUEST_SPINS: u64 = 600;
/// This close below the top of a thread's stack lies no other stack.
const SURELY_HOME: i32 = 1 << 20;

/// The address of a word of the control page.
pub fn control_word(e: &Emitter, offset: usize) -> Near {
    Near(e.base - DATA_LEN as u64 + offset as u64)
}

pub fn spill(e: &mut Emitter, register: Reg) {
    e.store(field::spilled(register.0), register);
    e.amend(|state| state.spilled |= register.bit());
}

pub fn unspill(e: &mut Emitter, register: Reg) {
    e.load(register, field::spilled(register.0));
    e.amend(|state| state.spilled &= !register.bit());
}

/// Moves the cursor to `end`, and lets the consumer read up to there.
pub fn publish_up_to(e: &mut Emitter, end: Reg, fix: Fix) {
    e.store(field::CURSOR, end);
    e.pending = 0;
    e.amend(|state| state.fix = fix);
    e.store(field::PUBLISHED, end);
}

/// The state on the way to the address in r11.
pub fn looking_up() -> State {
    State { spilled: RCX.bit(), ..State::with_pc(Pc::InR11) }
}

/// Jumps to the chain for the address in r11. Each indirect jump has its own copy, for the branch predictor's sake.
pub fn jump_to_chain(e: &mut Emitter) {
    e.mark(looking_up());
    e.load_constant(RCX, e.base / 8);
    e.merge_word(RCX, R11);
    e.jump_through(Mem::default().indexed(RCX, 8));
}

/// After a real `call`, which keeps the processor's return predictor in step: remembers where it would return to,
/// and puts the program's own return address in its place.
pub fn swap_return_address(e: &mut Emitter, callee: State) {
    e.mark(State { fix: Fix::ReplaceReturn, ..callee });
    e.load_sized(Size::Word, R11, RSP);
    e.pop(Mem { base: Some(R11), ..field::RETURNS.into() });
    e.mark(State { fix: Fix::PushReturn, ..callee });
    e.push(field::RETURN);
    e.mark(callee);
}

fn save_registers(e: &mut Emitter) {
    SAVED_REGISTERS.into_iter().for_each(|register| e.store(field::saved(register.0), register));
    e.amend(|state| state.saved = Saved::Registers);
    e.load(RSP, field::STACK);
}

pub(super) fn save(e: &mut Emitter) {
    save_registers(e);
    e.plain(Plain::Pushf);
    e.amend(|state| state.saved = Saved::RegistersAndFlags);
    e.plain(Plain::Cld);
}

pub(super) fn restore(e: &mut Emitter) {
    e.plain(Plain::Popf);
    restore_registers(e);
}

fn restore_registers(e: &mut Emitter) {
    SAVED_REGISTERS.into_iter().for_each(|register| e.load(register, field::saved(register.0)));
    e.amend(|state| state.saved = Saved::Nothing);
}

fn futex(e: &mut Emitter, operation: i32) {
    e.load_constant(RSI, operation as u64);
    e.load_constant(R10, 0);
    e.load_constant(RAX, libc::SYS_futex as u64);
    e.plain(Plain::Syscall);
}

/// Sleeps while the word holds edx.
fn wait_on(e: &mut Emitter, word: Field) {
    e.load(RDI, field::SELF);
    e.lea(RDI, RDI.plus(word.0));
    futex(e, libc::FUTEX_WAIT);
}

pub(super) fn ring_doorbell(e: &mut Emitter) {
    e.load_constant(RDX, 1);
    e.fetch_add(Size::Dword, control_word(e, control::DOORBELL), RDX);
    e.alu_constant(Alu::Cmp, Size::Dword, control_word(e, control::ASLEEP), 0);
    let awake = e.branch(Branch::If(Cc::EQUAL));
    e.lea(RDI, control_word(e, control::DOORBELL));
    e.load_constant(RDX, 1);
    futex(e, libc::FUTEX_WAKE);
    e.bind_here(awake);
}

/// Keeps rbx, r8 and r9.
pub(super) fn ask(e: &mut Emitter, request: Request) {
    ask_and_wait(e, request, true);
}

pub(super) fn ask_and_wait(e: &mut Emitter, request: Request, spins: bool) {
    e.store_constant(Size::Qword, field::REQUEST, request as u32);
    ring_doorbell(e);
    e.load_constant(RCX, if spins { REQUEST_SPINS } else { 1 });
    let top = e.offset();
    e.load(RDX, field::REQUEST);
    e.test(RDX);
    let answered = e.branch(Branch::If(Cc::EQUAL));
    e.plain(Plain::Pause);
    e.alu_constant(Alu::Sub, Size::Qword, RCX, 1);
    e.branch_to(Branch::If(Cc::ABOVE), top);
    wait_on(e, field::REQUEST);
    e.load_constant(RCX, 1);
    e.branch_to(Branch::Jump, top);
    e.bind_here(answered);
}

/// Moves to the next segment if the cursor is past the limit. Keeps rbx, r8 and r9.
pub(super) fn make_room(e: &mut Emitter) {
    let top = e.offset();
    e.load(RAX, field::CURSOR);
    e.alu(Alu::Cmp, RAX, field::LIMIT);
    let has_room = e.branch(Branch::If(Cc::BELOW));
    e.load(RDX, RAX);
    e.alu(Alu::Sub, RDX, field::RING);
    e.shift(Shift::Right, RDX, SEGMENT_LEN.ilog2());
    e.alu_constant(Alu::Add, Size::Dword, RDX, 1);
    e.alu(Alu::Cmp, RDX, field::RING_SEGMENTS);
    let is_in_ring = e.branch(Branch::If(Cc::BELOW));
    e.load_constant(RDX, 0);
    e.bind_here(is_in_ring);
    e.alu(Alu::Cmp, RDX, field::READING);
    let free = e.branch(Branch::If(Cc::NOT_EQUAL));
    // Without a ticket, its last writes would count as unsettled for as long as it sleeps.
    e.alu_constant(Alu::Cmp, Size::Qword, field::WAITING, 0);
    let has_ticket = e.branch(Branch::If(Cc::NOT_EQUAL));
    log_ticket(e);
    e.bind_here(has_ticket);
    e.store_constant(Size::Qword, field::WAITING, 1);
    e.push(RDX);
    let reader_awake = {
        e.alu_constant(Alu::Cmp, Size::Dword, control_word(e, control::READER_ASLEEP), 0);
        e.branch(Branch::If(Cc::EQUAL))
    };
    ring_doorbell(e);
    e.bind_here(reader_awake);
    e.pop(RDX);
    wait_on(e, field::READING);
    e.branch_to(Branch::Jump, top);

    e.bind_here(free);
    e.store_constant(Size::Qword, field::WAITING, 0);
    e.shift(Shift::Left, RDX, record::SITE_SHIFT);
    e.store_dword(RAX.plus(0), RDX);
    e.alu_constant(Alu::Or, Size::Dword, RAX.plus(0), record::END as i32);
    e.shift(Shift::Left, RDX, SEGMENT_LEN.ilog2() - record::SITE_SHIFT);
    e.alu(Alu::Add, RDX, field::RING);
    e.store_constant(Size::Qword, field::BEGUN, 0);
    publish_up_to(e, RDX, e.state().fix);
    for (plain, negated, distance) in LIMITS {
        e.lea(RAX, RDX.plus(distance));
        e.store(plain, RAX);
        e.negate(RAX);
        e.store(negated, RAX);
    }
    e.bind_here(has_room);
}

/// Makes room, and takes the occasion to see which stack the thread is on.
pub(super) fn next_segment(e: &mut Emitter) {
    make_room(e);
    e.load(RAX, field::HOME);
    e.alu(Alu::Sub, RAX, field::saved(RSP.0));
    e.alu_constant(Alu::Cmp, Size::Qword, RAX, SURELY_HOME);
    e.set_if(Cc::BELOW, field::IS_HOME);
}

/// Logs a ticket, so that whatever follows is ordered after the thread's stores.
pub(super) fn fence(e: &mut Emitter) {
    make_room(e);
    log_ticket(e);
}

/// Changes rax and rdi.
fn log_ticket(e: &mut Emitter) {
    e.load_constant(RAX, record::TICKET_STEP.into());
    e.fetch_add(Size::Dword, control_word(e, control::COUNTER), RAX);
    e.alu_constant(Alu::Or, Size::Dword, RAX, record::TICKET_BIT as i32);
    e.load(RDI, field::CURSOR);
    e.store_dword(RDI.plus(0), RAX);
    e.store_constant(Size::Dword, RDI.plus(4), record::FENCE);
    e.lea(RDI, RDI.plus(8));
    publish_up_to(e, RDI, e.state().fix);
}

/// Starts a stamped control record of the site in `SITE`, at rdi.
fn begin_record(e: &mut Emitter, kind: u32) {
    make_room(e);
    e.load(RDI, field::CURSOR);
    e.load_sized(Size::Dword, RAX, control_word(e, control::COUNTER));
    e.store_dword(RDI.plus(0), RAX);
    e.load(RAX, field::SITE);
    e.shift(Shift::Left, RAX, record::SITE_SHIFT);
    e.alu_constant(Alu::Or, Size::Dword, RAX, kind as i32);
    e.store_dword(RDI.plus(4), RAX);
}

/// Publishes up to rdi a record that covers the bytes up to rsi.
fn end_record(e: &mut Emitter) {
    publish_up_to(e, RDI, Fix::LoggedToRsi);
    e.store(field::LOGGED_TO, RSI);
    e.amend(|state| state.fix = Fix::Nothing);
}

/// Logs the bytes from r8 up to r9, in pieces.
pub(super) fn log_bytes(e: &mut Emitter) {
    e.load(RBX, R8);
    log_pieces(e);
}

/// The same, with rbx for the address of the whole.
pub(super) fn log_pieces(e: &mut Emitter) {
    let top = e.offset();
    e.alu(Alu::Cmp, R8, R9);
    let done = e.branch(Branch::If(Cc::ABOVE_OR_EQUAL));
    begin_record(e, record::BYTES);
    e.load(RCX, R9);
    e.alu(Alu::Sub, RCX, R8);
    e.load_constant(RAX, record::PIECE as u64);
    e.alu(Alu::Cmp, RCX, RAX);
    e.move_if(Cc::ABOVE, RCX, RAX);
    e.store(RDI.plus(8), R8);
    e.store(RDI.plus(16), RBX);
    e.store_dword(RDI.plus(24), RCX);
    e.lea(RDI, RDI.plus(4 + record::BYTES_HEADER_LEN));
    e.load(RSI, R8);
    e.amend(|state| state.fix = Fix::Copying);
    e.plain(Plain::RepMovsb);
    e.amend(|state| state.fix = Fix::Nothing);
    e.lea(RDI, RDI.plus(3));
    e.alu_constant(Alu::And, Size::Qword, RDI, -4);
    end_record(e);
    e.load(R8, RSI);
    e.branch_to(Branch::Jump, top);
    e.bind_here(done);
}

pub(super) fn clear_owed(e: &mut Emitter) {
    e.store_constant(Size::Qword, field::OWED, 0);
    e.store_constant(Size::Qword, field::LOGGED_TO, 0);
}

/// A routine that translated code jumps to with `FROM` set.
pub(super) fn detour(e: &mut Emitter, body: impl FnOnce(&mut Emitter)) -> u32 {
    detour_between(e, [save, restore], body)
}

/// The same, for where the flags are dead. Restoring them is the slowest part.
pub(super) fn quick_detour(e: &mut Emitter, body: impl FnOnce(&mut Emitter)) -> u32 {
    detour_between(e, [save_registers, restore_registers], body)
}

fn detour_between(e: &mut Emitter, [save, restore]: [fn(&mut Emitter); 2], body: impl FnOnce(&mut Emitter)) -> u32 {
    let start = e.offset();
    e.mark(State::with_pc(Pc::AsAtFrom));
    save(e);
    e.lea(RAX, e.near(0));
    e.alu(Alu::Add, RAX, field::FROM);
    e.store(field::RESUME, RAX);
    body(e);
    restore(e);
    e.load(R11, field::CURSOR);
    e.jump_through(field::RESUME);
    start
}

/// Emits a copy of the shadow's routines for callers in this state, and gives its offset.
pub(super) fn shadow_routines(e: &mut Emitter, state: State) -> u32 {
    e.raw(&[0; 64][..e.offset().wrapping_neg() as usize % 64]);
    e.mark(state);
    e.raw(shadow::code());
    e.offset() - shadow::code().len() as u32
}

/// Calls a routine of the copy at `copy`, which may log a few records. Keeps rbx until then.
pub(super) fn call_shadow(e: &mut Emitter, copy: u32, routine: Routine) {
    make_room(e);
    e.branch_to(Branch::Call, copy + routine.offset());
}

/// Logs what lies between `START` and rdi, whichever way the instruction went.
pub(super) fn string(e: &mut Emitter) {
    e.load(R8, field::START);
    e.load(R9, RDI);
    e.alu(Alu::Cmp, R9, R8);
    let forward = e.branch(Branch::If(Cc::ABOVE_OR_EQUAL));
    e.load(R9, R8);
    e.load(R8, RDI);
    e.alu(Alu::Add, R8, field::WIDTH);
    e.alu(Alu::Add, R9, field::WIDTH);
    e.bind_here(forward);
    e.alu_constant(Alu::Cmp, Size::Qword, field::OWED, Owed::Fill as i32);
    let fill = e.branch(Branch::If(Cc::EQUAL));
    log_bytes(e);
    let copied = e.branch(Branch::Jump);

    e.bind_here(fill);
    begin_record(e, record::FILL);
    e.store(RDI.plus(8), R8);
    e.store(RDI.plus(16), R9);
    e.load(RAX, field::saved(RAX.0));
    e.store(RDI.plus(24), RAX);
    e.lea(RDI, RDI.plus(4 + record::FILL_LEN));
    e.load(RSI, R9);
    end_record(e);
    e.bind_here(copied);
    clear_owed(e);
}
