//! Translates the instructions within a block: most are copied, and some need another operand or another form.

use iced_x86::Mnemonic;

use super::decode::Decoded;
use super::effect::Effect;
use super::emit::*;
use super::load::Reads;
use super::operand::{Location, general, needs_relocation, redirect};
use super::region::{Holds, Translator};
use super::routines::unspill;
use super::state::{Fix, State};
use crate::log::layout::{Field, Owed, field};
use crate::log::site::SiteKind;

const LEGACY_SYSCALL: u8 = 0x80;

impl Decoded {
    /// Whether it neither logs nor calls the runtime, its probe aside.
    pub fn is_quiet(&self) -> bool {
        matches!(self.effect, Effect::None) && !matches!(self.reads, Reads::Strings { .. }) && !self.ends_block()
    }

    fn is_copied(&self) -> bool {
        use Mnemonic::*;
        let is_replaced = matches!(self.instruction.mnemonic(), Nop | Endbr64 | Rdgsbase | Wrgsbase | Wrfsbase);
        self.is_quiet() && !is_replaced && !self.usage.uses(R11) && !needs_relocation(&self.instruction)
    }
}

impl Translator<'_> {
    /// The first of these instructions, which goes on to the next. They reach to the end of their block.
    pub fn instruction(&mut self, rest: &[Decoded]) {
        let (decoded, instruction) = (&rest[0], &rest[0].instruction);
        if decoded.is_copied() {
            return self.e.copy(decoded.pc(), decoded.bytes());
        }
        self.e.mark(State::at(decoded.pc()));
        match decoded.effect {
            Effect::Store(plan) => self.store(decoded, plan, &rest[1..]),
            Effect::String(owed, width) => self.string(decoded, owed, width),
            Effect::Image { location, extended, compact } => {
                self.image(decoded, location, SiteKind::Image { extended, compact })
            }
            Effect::Frame => self.frame(decoded),
            Effect::Switch => self.switch(decoded.pc(), Some(decoded)),
            Effect::None if matches!(decoded.reads, Reads::Strings { .. }) => self.repeat(decoded),
            Effect::None | Effect::Unsupported => match (instruction.mnemonic(), general(instruction.op0_register())) {
                (Mnemonic::Nop | Mnemonic::Endbr64, _) => {}
                (Mnemonic::Rdgsbase, Some(to)) => {
                    self.replace(decoded, |e| e.load_sized(operand_size(decoded), to, field::GS_BASE))
                }
                (Mnemonic::Wrgsbase, Some(from)) => {
                    self.replace(decoded, |e| set_base(e, decoded, field::GS_BASE, from))
                }
                (Mnemonic::Wrfsbase, Some(from)) => self.replace(decoded, |e| {
                    set_base(e, decoded, field::FS_BASE, from);
                    e.raw(decoded.bytes());
                }),
                (Mnemonic::Lea, Some(to))
                    if instruction.is_ip_rel_memory_operand() && instruction.op0_register().is_gpr64() =>
                {
                    self.replace(decoded, |e| e.load_address(to, instruction.ip_rel_memory_address()));
                }
                _ => self.execute(decoded, Fix::Nothing),
            },
        }
    }

    /// Emits other code in the instruction's place; only its last instruction may change a register.
    fn replace(&mut self, decoded: &Decoded, emit: impl FnOnce(&mut Emitter)) {
        if decoded.usage.needs_r11 {
            self.hold(Holds::Program);
        }
        emit(self.e);
        self.executed(decoded, Fix::Nothing);
    }

    /// Emits the program's instruction. With `Fix::Publish` a record is open, and r11 is not free.
    pub fn execute(&mut self, decoded: &Decoded, fix: Fix) {
        let (instruction, usage) = (&decoded.instruction, &decoded.usage);
        if instruction.mnemonic() == Mnemonic::Int && instruction.immediate8() == LEGACY_SYSCALL {
            self.e.store_constant(Size::Qword, field::OWED, Owed::LegacySyscall as u32);
            self.detour(self.runtime.settle);
        }
        if usage.needs_r11 {
            self.hold(Holds::Program);
        }
        let Some(mut location) = needs_relocation(instruction).then(|| Location::of_operand(instruction)).flatten()
        else {
            self.e.raw(decoded.bytes());
            return self.executed(decoded, fix);
        };
        if instruction.mnemonic() == Mnemonic::Lea {
            location.segment = None;
        }
        let r11_is_free = fix == Fix::Nothing && !usage.uses(R11) && !usage.high_byte;
        let scratch = if r11_is_free { R11 } else { self.borrow(usage) };
        if r11_is_free {
            self.hold(Holds::Junk);
        }
        location.compute(self.e, scratch);
        if !self.e.encode(&redirect(instruction, scratch, 0)) {
            // The `mov` that has only an absolute address has a twin with a register, and so does all else.
            self.e.encode(&redirect(&with_general_operand(instruction), scratch, 0));
        }
        self.executed(decoded, fix);
        if !r11_is_free {
            unspill(self.e, scratch);
        }
    }

    fn executed(&mut self, decoded: &Decoded, fix: Fix) {
        let wrote_r11 = decoded.usage.written & R11.bit() != 0;
        self.e.amend(|state| *state = State { address: decoded.next_pc(), fix, r11_live: wrote_r11, ..*state });
        if wrote_r11 {
            self.holds = Holds::Program;
            self.e.store(field::R11, R11);
            self.e.amend(|state| state.r11_live = false);
        }
    }
}

fn operand_size(decoded: &Decoded) -> Size {
    if decoded.instruction.op0_register().is_gpr64() { Size::Qword } else { Size::Dword }
}

fn set_base(e: &mut Emitter, decoded: &Decoded, base: Field, from: Reg) {
    e.store(base, from);
    if operand_size(decoded) == Size::Dword {
        e.store_constant(Size::Dword, Field(base.0 + 4), 0);
    }
}

fn with_general_operand(instruction: &iced_x86::Instruction) -> iced_x86::Instruction {
    use iced_x86::Code::*;
    let mut twin = *instruction;
    twin.set_code(match instruction.code() {
        Mov_AL_moffs8 => Mov_r8_rm8,
        Mov_AX_moffs16 => Mov_r16_rm16,
        Mov_EAX_moffs32 => Mov_r32_rm32,
        Mov_RAX_moffs64 => Mov_r64_rm64,
        Mov_moffs8_AL => Mov_rm8_r8,
        Mov_moffs16_AX => Mov_rm16_r16,
        Mov_moffs32_EAX => Mov_rm32_r32,
        Mov_moffs64_RAX => Mov_rm64_r64,
        other => other,
    });
    twin
}
