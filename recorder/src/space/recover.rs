//! Turns a thread that stopped anywhere into the program between two instructions, and back.

use std::sync::Arc;

use hunt_traces::{Address, Registers, Span};

use super::State;
use super::call::SYSCALL_LEN;
use super::unfinished::Masks;
use crate::log::layout::{Owed, field};
use crate::log::notice::{Notice, ThreadLog};
use crate::log::record;
use crate::log::site::{Excerpt, Site, SiteKind};
use crate::tables::xsave::image_len;
use crate::translate::Code;
use crate::translate::emit::{R11, RAX, RCX, RDI, RDX, RSI, RSP, Reg};
use crate::translate::routines::{SAVED_REGISTERS, SIGNAL_FRAME_RIP};
use crate::translate::shadow::{THROUGH_RDI, THROUGH_RSI};
use crate::translate::state::{Fix, Pc, Saved};

/// Where a handler's frame has the `stack_t` of the alternate stack.
const SIGNAL_FRAME_STACK: u64 = 24;
const OVERFLOW_FLAG: u64 = 1 << 11;
/// Sign, zero, adjust, parity and carry: what `lahf` loads.
const LAHF_FLAGS: u64 = 0xd5;

/// The program's own state.
#[derive(Clone, Copy)]
pub struct Recovered {
    pub registers: Registers,
    /// The kernel has just left a system call of the program's at this address of the cache, and may restart it.
    pub in_syscall: Option<Address>,
    /// That call, if it may have returned early with no stop. The kernel may have forgotten it by now.
    pub suspect_call: Option<u64>,
    /// The thread stopped in a read that hunt added, so a fault there is not the program's.
    pub in_own_read: bool,
}

impl Recovered {
    /// Between two instructions.
    pub fn at(registers: Registers) -> Recovered {
        Recovered { registers, in_syscall: None, suspect_call: None, in_own_read: false }
    }
}

fn general(registers: &mut Registers, register: Reg) -> &mut u64 {
    &mut registers.general[usize::from(register.0)]
}

/// The elements that a string instruction has gone through, in either direction.
fn passed_over(start: Address, reached: Address, width: u64) -> Span {
    if reached < start { Span { start: reached + width, end: start + width } } else { Span { start, end: reached } }
}

/// Leaves it to the consumer to check what an interrupted string instruction has read.
fn log_repeated_reads(log: &ThreadLog, registers: &Registers) {
    let through = if registers.rsp().0 > log.get(field::AWAITED) { log.get(field::REPEATING) as u32 } else { 0 };
    for (operand, (bit, register)) in [(THROUGH_RSI, RSI), (THROUGH_RDI, RDI)].into_iter().enumerate() {
        if through & bit != 0 {
            let (start, reached) = (log.get(field::operand(operand)), registers.general[usize::from(register.0)]);
            let span = passed_over(Address(start), Address(reached), log.get(field::operand(2)));
            log.read(log.get(field::READER) as u32, span);
        }
    }
    log.set(field::REPEATING, 0);
}

impl State {
    /// Rolls the stopped thread back or forward, and logs what it still owed. `masks` fetches its k0 to k7.
    pub fn recover(&mut self, tid: i32, machine: Registers, masks: Masks) -> Recovered {
        let mut recovered = Recovered::at(machine);
        let Some(thread) = self.threads.get(&tid) else { return recovered };
        let (log, is_suspect) = (thread.log.clone(), thread.suspect_calls > 0);
        log.set(field::REQUEST, 0);
        let mut at = Some(Address(machine.rip));
        // The runtime adds one layer to the state of the code that entered it, and no more.
        for _ in 0..2 {
            at = at.and_then(|at| self.undo(at, &log, &mut recovered, masks));
        }
        if is_suspect && log.get(field::OWED) == Owed::Syscall as u64 {
            recovered.suspect_call = Some(log.get(field::SYSCALL));
            recovered
                .in_syscall
                .get_or_insert(self.cache.address(self.cache.runtime.syscall_instruction) + SYSCALL_LEN);
            self.threads.entry(tid).and_modify(|thread| thread.suspect_calls -= 1);
        }
        log_repeated_reads(&log, &recovered.registers);
        self.settle(tid, &mut recovered.registers);
        self.threads.entry(tid).and_modify(|thread| thread.referred = false);
        // A call that was rolled back has not been settled.
        self.threads.entry(tid).and_modify(|thread| thread.abandon_call(&mut recovered.registers));
        log.publish(log.cursor());
        log.set(field::RECOVERED, 1);
        recovered
    }

    /// The thread's system call has been turned into a signal, and so has no result and no outputs.
    pub fn note_trapped_call(&self, tid: i32) {
        self.threads.get(&tid).inspect(|thread| thread.log.set(field::OWED, 0));
    }

    /// Applies the state of the code at `at`, and says whose state is to be applied next.
    fn undo(&self, at: Address, log: &ThreadLog, recovered: &mut Recovered, masks: Masks) -> Option<Address> {
        let state = self.cache.state_at(at)?;
        let registers = &mut recovered.registers;
        if state.fix == Fix::LoggedToRsi {
            log.set(field::LOGGED_TO, *general(registers, RSI));
        }
        if matches!(state.saved, Saved::Registers | Saved::RegistersAndFlags) {
            SAVED_REGISTERS
                .into_iter()
                .for_each(|register| *general(registers, register) = log.get(field::saved(register.0)));
        }
        match state.saved {
            Saved::RegistersAndFlags => registers.flags = log.get(field::SAVED_FLAGS),
            Saved::ArithmeticFlags => {
                let saved = log.get(field::FLAGS);
                registers.flags &= !(LAHF_FLAGS | OVERFLOW_FLAG);
                registers.flags |= (saved >> 8 & LAHF_FLAGS) | ((saved & 1) * OVERFLOW_FLAG);
            }
            Saved::Nothing | Saved::Registers => {}
        }
        recovered.in_own_read |= matches!(state.fix, Fix::Copying | Fix::Publish | Fix::CheckingSyscall);
        registers.rip = match state.pc {
            Pc::AsAtFrom => return Some(self.cache.address(log.get(field::FROM) as u32)),
            Pc::Fixed | Pc::Copied => state.address,
            Pc::InR11 => *general(registers, R11),
            Pc::InTarget => log.get(field::TARGET),
            Pc::BeforeTarget => log.get(field::TARGET).wrapping_sub(SYSCALL_LEN),
            Pc::InReturn => log.get(field::RETURN),
        };
        for register in (0..16).map(Reg).filter(|register| state.spilled & register.bit() != 0) {
            *general(registers, register) = log.get(field::spilled(register.0));
        }
        if !state.r11_live {
            *general(registers, R11) = log.get(field::R11);
        }
        // Where these writes fail, the program's own would have faulted too.
        let put_return = |at: Address| _ = self.memory.write(at, &log.get(field::RETURN).to_le_bytes());
        // A thread that is killed in this stop reports its exit with the same registers.
        if log.get(field::RECOVERED) == 0 {
            self.finish_records(log, state.pending.into(), (state.fix == Fix::Publish).then_some(registers));
            if state.fix == Fix::Scatter {
                self.finish_scatter(log, masks);
            }
        }
        match state.fix {
            Fix::Nothing | Fix::Copying | Fix::LoggedToRsi | Fix::Publish | Fix::Scatter => {}
            Fix::Pop | Fix::Returned => {
                *general(registers, RSP) = (registers.rsp() + if state.fix == Fix::Pop { 8 } else { 0 }).0;
                _ = self.memory.write(registers.rsp() - 8, &registers.rip.to_le_bytes());
            }
            Fix::ReplaceReturn => put_return(registers.rsp()),
            Fix::PushReturn => {
                *general(registers, RSP) = (registers.rsp() - 8).0;
                put_return(registers.rsp());
            }
            Fix::UndoSyscall | Fix::CheckingSyscall => {
                *general(registers, RAX) = log.get(field::SYSCALL);
                log.set(field::OWED, 0);
            }
            Fix::UndoSigreturn => put_return(registers.rsp() + SIGNAL_FRAME_RIP),
            Fix::SyscallReturned => {
                *general(registers, RCX) = registers.rip;
                recovered.in_syscall = Some(at);
            }
        }
        None
    }

    /// Logs what the thread owes, as far as it has not done so itself.
    pub(super) fn settle(&mut self, tid: i32, registers: &mut Registers) {
        let Some(log) = self.threads.get(&tid).map(|thread| thread.log.clone()) else { return };
        let start = Address(log.get(field::START));
        let string = passed_over(start, Address(*general(registers, RDI)), log.get(field::WIDTH));
        match Owed::from_word(log.get(field::OWED)) {
            Some(Owed::Syscall) => self.after_syscall(tid, registers),
            Some(Owed::LegacySyscall) => self.before_legacy_syscall(&log, registers),
            Some(Owed::Copy) => self.log_output(&log, string),
            Some(Owed::Fill) if log.get(field::LOGGED_TO) == 0 => {
                log.fill(log.get(field::SITE) as u32, string, registers.general[0])
            }
            Some(Owed::Image) => {
                let site =
                    self.cache.sites.get(log.get(field::SITE) as usize).filter(|site| site.pc.0 != registers.rip);
                if let Some(SiteKind::Image { extended, compact }) = site.map(|site| site.kind) {
                    let components = *general(registers, RDX) << 32 | *general(registers, RAX) & u64::from(u32::MAX);
                    self.log_output(&log, Span::at(start, image_len(extended.then_some(components), compact)));
                }
            }
            _ => {}
        }
        log.set(field::OWED, 0);
        log.set(field::LOGGED_TO, 0);
    }

    /// Logs the bytes that are now in `span` as written by the site in the thread's context.
    pub(super) fn log_output(&self, log: &ThreadLog, span: Span) {
        let mut at = span.start.max(Address(log.get(field::LOGGED_TO)));
        while at < span.end {
            let bytes = self.memory.bytes(at, (span.end.0 - at.0).min(record::PIECE as u64) as usize);
            if bytes.is_empty() {
                return;
            }
            log.bytes(log.get(field::SITE) as u32, span.start, at, &bytes);
            at = at + bytes.len() as u64;
        }
    }

    /// The machine's registers, and its `gs` base, with which a thread goes on as the program in this state.
    pub fn enter(&self, tid: i32, mut registers: Registers) -> Option<(Registers, u64)> {
        let thread = self.threads.get(&tid)?;
        thread.log.set(field::R11, *general(&mut registers, R11));
        thread.log.set(field::FS_BASE, registers.fs_base);
        thread.log.set(field::TARGET, registers.rip);
        thread.log.set(field::IS_HOME, 0);
        registers.rip = self.cache.address(self.cache.runtime.dispatch).0;
        Some((registers, thread.log.get(field::SELF)))
    }

    /// The kernel has started a handler at `rsp`, for a thread that was at `interrupted`.
    pub fn note_handler(&self, tid: i32, rsp: Address, interrupted: Address) {
        let word = |offset| self.memory.word(rsp + SIGNAL_FRAME_STACK + offset).unwrap_or(0);
        let stack = Span::at(Address(word(0)), word(16));
        let alternate = (stack.contains(rsp) && !stack.contains(interrupted - 1)).then_some(stack.end);
        let Some(thread) = self.threads.get(&tid) else { return };
        // The handler's loads are no routine's. The consumer passes over what is left of the interrupted one.
        thread.log.set(field::AWAITED, 0);
        thread.log.notice(Notice::Handler { rsp, alternate });
    }

    /// Notes a signal at `pc` and gives a site for that address.
    pub fn interrupted_at(&mut self, tid: i32, pc: Address) -> Option<Site> {
        let thread = self.threads.get_mut(&tid)?;
        if thread.escaped_at.take() == Some(pc) {
            // The processor did not know the instruction either, so nothing ran unseen.
            thread.log.notice(Notice::Blind(None));
        }
        let mut code = self.code.view(pc, (tid, &thread.log), &self.memory, &self.common.modules);
        // The instructions before a fault tell where its pointer came from.
        let leads_to_pc = |start: &Address| {
            let mut decoder = iced_x86::Decoder::with_ip(64, code.fetch(start.0), start.0, 0);
            decoder.iter().map(|it| it.ip()).find(|ip| *ip >= pc.0) == Some(pc.0)
        };
        let start = self.cache.block_around(pc).filter(leads_to_pc).unwrap_or(pc);
        let bytes = code.fetch(start.0).iter().take((pc.0 - start.0) as usize + 64).copied().collect();
        Some(Site {
            pc,
            excerpt: Arc::new(Excerpt { start, bytes, module: code.module() }),
            kind: SiteKind::Interrupted,
        })
    }
}
