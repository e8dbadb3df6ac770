//! What an instruction writes, and how its bytes can be had.

use iced_x86::{Code, Instruction, InstructionInfo, Mnemonic, OpAccess, OpKind, Register, UsedMemory};

use super::Mode;
use super::emit::{R11, RBX, RCX, RSP, Reg, Size};
use super::operand::{Location, Segment, general, needs_relocation};
use crate::log::layout::Owed;
use crate::log::site::Value;

/// The general registers that an instruction touches.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub used: u16,
    pub written: u16,
    /// The program's r11 must be in the register beforehand.
    pub needs_r11: bool,
    /// It names ah, bh, ch or dh, and so cannot be encoded with r8 to r15.
    pub high_byte: bool,
    /// It loads from elsewhere than the stack, and so may learn what another thread has done.
    pub may_observe: bool,
}

impl Usage {
    pub fn of(info: &InstructionInfo) -> Usage {
        let mut usage = Usage::default();
        for used in info.used_registers() {
            let Some(register) = general(used.register()) else { continue };
            usage.used |= register.bit();
            usage.written |= if writes(used.access()) { register.bit() } else { 0 };
            usage.needs_r11 |= register == R11 && !(used.access() == OpAccess::Write && used.register().size() >= 4);
            usage.high_byte |= is_high_byte(used.register());
        }
        let is_load = |access| !matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::NoMemAccess);
        usage.may_observe = info.used_memory().iter().any(|it| is_load(it.access()) && it.base() != Register::RSP);
        usage
    }

    pub fn uses(&self, register: Reg) -> bool {
        self.used & register.bit() != 0
    }
}

#[derive(Clone, Copy)]
pub enum Effect {
    /// Nothing to log.
    None,
    Store(StorePlan),
    /// `rep movs` or `rep stos`, with the size of an element.
    String(Owed, u8),
    Image {
        location: Location,
        extended: bool,
        compact: bool,
    },
    /// It loads rsp with a value that may lie on another stack.
    Switch,
    /// It moves rsp down by more than a small frame.
    Frame,
    /// It cannot be translated, so the thread leaves the cache there.
    Unsupported,
}

#[derive(Clone, Copy)]
pub struct StorePlan {
    pub location: Location,
    /// For `bts` and its kin: the register whose bit offset moves the address.
    pub bit_offset: Option<(Reg, Size)>,
    pub size: u8,
    pub value: Value,
    pub source: Source,
}

/// Where the bytes come from before the store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Nowhere,
    /// It is sign-extended.
    Constant(u32),
    General(Reg),
    /// The low and high half of `cmpxchg8b` or `cmpxchg16b`.
    Halves(Reg, Reg),
    Vector(Register),
    /// The instruction converts or packs its bytes, so it is run once more, into the record.
    Rehearsal,
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn is_high_byte(register: Register) -> bool {
    matches!(register, Register::AH | Register::BH | Register::CH | Register::DH)
}

impl Effect {
    pub fn of(instruction: &Instruction, info: &InstructionInfo, mode: Mode) -> Effect {
        use Mnemonic::*;
        if is_unsupported(instruction) {
            return Effect::Unsupported;
        }
        if is_switch(instruction) {
            return Effect::Switch;
        }
        if makes_large_frame(instruction) {
            return Effect::Frame;
        }
        let written = info.used_memory().iter().find(|memory| writes(memory.access()));
        let Some(memory) = written.filter(|_| instruction.mnemonic() != Call) else { return Effect::None };
        if instruction.is_string_instruction() && (instruction.has_rep_prefix() || instruction.has_repne_prefix()) {
            let owed = if instruction.op1_kind() == OpKind::Register { Owed::Fill } else { Owed::Copy };
            return Effect::String(owed, instruction.memory_size().size() as u8);
        }
        let Some(location) = Location::of_used(memory) else { return Effect::Unsupported };
        let fixed = location.base.is_none() && location.index.is_none() && memory.vsib_size() == 0;
        // Compilers reach globals through rip or fs; an absolute address is generated code's way to name a block.
        let is_global = fixed && (instruction.is_ip_rel_memory_operand() || location.segment == Some(Segment::Fs));
        let never_heap = location.base == Some(RSP) || is_global;
        // Wherever it writes, a locked instruction orders the writes of two threads.
        if never_heap && !mode.all_writes && !(mode.stamped && is_locked(instruction)) {
            return Effect::None;
        }
        match instruction.mnemonic() {
            Fxsave | Fxsave64 => Effect::Image { location, extended: false, compact: false },
            Xsave | Xsave64 | Xsaveopt | Xsaveopt64 => Effect::Image { location, extended: true, compact: false },
            Xsavec | Xsavec64 => Effect::Image { location, extended: true, compact: true },
            _ => plan(instruction, memory, location).map_or(Effect::Unsupported, Effect::Store),
        }
    }
}

fn is_unsupported(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let far = instruction.is_call_far_indirect() || instruction.is_jmp_far_indirect();
    let short_branch = matches!(instruction.code(), Code::Call_rm16 | Code::Jmp_rm16 | Code::Retnw | Code::Retnw_imm16);
    let loads_gs = instruction.op0_register() == Register::GS && matches!(instruction.mnemonic(), Mov | Pop);
    let through_gs = instruction.segment_prefix() == Register::GS;
    let implicit = instruction.is_string_instruction() || instruction.op0_kind() == OpKind::MemorySegRDI;
    // A branch's target is computed in r11, which would lose the operand's own r11.
    let segmented_branch = (instruction.is_call_near_indirect() || instruction.is_jmp_near_indirect())
        && matches!(instruction.segment_prefix(), Register::FS | Register::GS)
        && [instruction.memory_base(), instruction.memory_index()].contains(&Register::R11);
    instruction.is_invalid()
        || matches!(instruction.mnemonic(), Retf | Iret | Iretd | Iretq | Sysenter | Lgs | Tilestored | Clzero)
        || (far || short_branch || loads_gs || segmented_branch)
        || (through_gs && (implicit || instruction.is_vsib()))
        || (needs_relocation(instruction) && Location::of_operand(instruction).is_none())
}

pub fn is_locked(instruction: &Instruction) -> bool {
    instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg
}

fn makes_large_frame(instruction: &Instruction) -> bool {
    const SMALLEST: i64 = 256;
    let is_large = || instruction.try_immediate(1).is_ok_and(|len| len as i64 >= SMALLEST);
    (instruction.mnemonic(), instruction.op0_register()) == (Mnemonic::Sub, Register::RSP)
        && (is_large() || instruction.op1_kind() == OpKind::Register)
}

/// Frames grow and shrink by constants and through rbp; any other new rsp is worth a record.
fn is_switch(instruction: &Instruction) -> bool {
    let (to_rsp, from) = (instruction.op0_register() == Register::RSP, instruction.op1_register());
    match instruction.mnemonic() {
        Mnemonic::Mov => to_rsp && from != Register::RBP,
        Mnemonic::Lea => to_rsp && !matches!(instruction.memory_base(), Register::RSP | Register::RBP),
        Mnemonic::Add => to_rsp && from != Register::None,
        Mnemonic::Xchg => to_rsp || from == Register::RSP,
        Mnemonic::Pop => to_rsp,
        _ => false,
    }
}

/// Whether the instruction stores the low bytes of its register as they are.
fn is_plain_vector_move(mnemonic: Mnemonic) -> bool {
    use Mnemonic::*;
    let legacy = matches!(
        mnemonic,
        Movups | Movupd | Movaps | Movapd | Movdqu | Movdqa | Movss | Movsd | Movd | Movq | Movlps | Movlpd
    );
    let streaming = matches!(mnemonic, Movntdq | Movntps | Movntpd | Vmovntdq | Vmovntps | Vmovntpd);
    let vex = matches!(
        mnemonic,
        Vmovups | Vmovupd | Vmovaps | Vmovapd | Vmovdqu | Vmovdqa | Vmovss | Vmovsd | Vmovd | Vmovq | Vmovlps | Vmovlpd
    );
    let evex = matches!(mnemonic, Vmovdqu8 | Vmovdqu16 | Vmovdqu32 | Vmovdqu64 | Vmovdqa32 | Vmovdqa64);
    legacy || streaming || vex || evex
}

fn plan(instruction: &Instruction, memory: &UsedMemory, location: Location) -> Option<StorePlan> {
    use Mnemonic::*;
    let size = u8::try_from(memory.memory_size().size()).ok().filter(|size| (1..=128).contains(size))?;
    let last_operand = instruction.op_count().checked_sub(1);
    let last = last_operand.map_or(Register::None, |operand| instruction.op_register(operand));
    let register = general(last).filter(|_| !is_high_byte(last));
    let plan = |value, source| StorePlan { location, bit_offset: None, size, value, source };
    let mnemonic = instruction.mnemonic();

    if let Some(wide_indices) = instruction.vsib() {
        let indices = instruction.memory_index().size() as u8;
        let index = if wide_indices { 8 } else { 4 };
        let lanes = (indices / index).min(last.size() as u8 / size);
        let value = Value::Scattered { lane: size, index, scale: instruction.memory_index_scale() as u8 };
        return Some(StorePlan { size: lanes * size, ..plan(value, Source::Vector(last)) });
    }
    if instruction.op_mask() != Register::None {
        let packed =
            matches!(mnemonic, Vcompresspd | Vcompressps | Vpcompressb | Vpcompressw | Vpcompressd | Vpcompressq);
        let value = Value::Masked { lane: memory.memory_size().element_size() as u8, packed };
        return Some(plan(
            value,
            if is_plain_vector_move(mnemonic) { Source::Vector(last) } else { Source::Rehearsal },
        ));
    }
    let constant = last_operand.and_then(|operand| instruction.try_immediate(operand).ok());
    Some(match (mnemonic, register, constant) {
        (Mov | Push, _, Some(constant)) => plan(Value::Source, Source::Constant(constant as u32)),
        (Mov | Movnti | Xchg | Push | Stosb | Stosw | Stosd | Stosq, Some(register), _) => {
            plan(Value::Source, Source::General(register))
        }
        (Cmpxchg, Some(register), _) => plan(Value::IfEqual, Source::General(register)),
        (Cmpxchg8b | Cmpxchg16b, ..) => plan(Value::IfEqual, Source::Halves(RBX, RCX)),
        (Xadd, Some(register), _) => plan(Value::Sum { register: register.0 }, Source::General(register)),
        (Bts | Btr | Btc, Some(register), _) => {
            let width = [Size::Word, Size::Dword, Size::Qword][usize::from(size / 4)];
            StorePlan { bit_offset: Some((register, width)), ..plan(Value::ReadBack, Source::Nowhere) }
        }
        (Vmaskmovps | Vpmaskmovd, ..) => plan(Value::Signed { lane: 4 }, Source::Vector(last)),
        (Vmaskmovpd | Vpmaskmovq, ..) => plan(Value::Signed { lane: 8 }, Source::Vector(last)),
        (Maskmovq | Maskmovdqu | Vmaskmovdqu, ..) => {
            plan(Value::Signed { lane: 1 }, Source::Vector(instruction.op1_register()))
        }
        _ if is_plain_vector_move(mnemonic) && last.is_vector_register() => plan(Value::Source, Source::Vector(last)),
        _ => plan(Value::ReadBack, Source::Nowhere),
    })
}
