//! Builds one sequence, and keeps track of the registers that it knows and the bytes that it writes.

use std::ops::Range;

use crate::layout::{FREED_LEN, GLOBALS_LEN, GS_BASE, REGISTERS, WINDOW, WINDOW_LEN};
use crate::random::Random;

/// A general register, by the processor's number for it.
pub type Reg = usize;
pub const RAX: Reg = 0;
pub const RCX: Reg = 1;
pub const RDX: Reg = 2;
pub const RBX: Reg = 3;
pub const RSP: Reg = 4;
pub const RSI: Reg = 6;
pub const RDI: Reg = 7;
pub const R11: Reg = 11;
/// What an instruction that names ah, bh, ch or dh cannot use.
pub const NEW_REGISTERS: [Reg; 8] = [8, 9, 10, 11, 12, 13, 14, 15];

const ARITHMETIC_FLAGS: u64 = 0x8d5;

/// Whether a sequence writes a byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Written {
    Never,
    /// It depends on a branch.
    Perhaps,
    Surely,
}

pub struct Sequence {
    pub assembly: String,
    pub general: [u64; 16],
    pub flags: u64,
    /// For each byte of the window.
    pub written: Vec<Written>,
    /// The same for loads, and each byte of the freed block.
    pub read: Vec<Written>,
}

/// A memory operand.
pub struct Memory {
    /// Without a size.
    pub text: String,
    /// From the window's start, if it lies there.
    pub offset: Option<usize>,
    /// The registers that must keep their values until it is used.
    pub registers: Vec<Reg>,
    /// A register whose value differs from run to run, and must be overwritten.
    pub tainted: Option<Reg>,
}

impl Memory {
    pub fn sized(&self, size: usize) -> String {
        let name = match size {
            1 => "byte",
            2 => "word",
            4 => "dword",
            8 => "qword",
            10 => "tbyte",
            16 => "xmmword",
            32 => "ymmword",
            64 => "zmmword",
            _ => return self.text.clone(),
        };
        format!("{name} ptr {}", self.text)
    }
}

/// The name of the low `size` bytes of a register.
pub fn name(register: Reg, size: usize) -> String {
    let full = REGISTERS[register];
    match (register, size) {
        (_, 8) => full.to_owned(),
        (8.., 4) => format!("{full}d"),
        (8.., 2) => format!("{full}w"),
        (8.., _) => format!("{full}b"),
        (_, 4) => format!("e{}", &full[1..]),
        (_, 2) => full[1..].to_owned(),
        (..4, _) => format!("{}l", &full[1..2]),
        _ => format!("{}l", &full[1..]),
    }
}

/// Adds instructions, separated by `;`, to a builder's sequence.
macro_rules! emit {
    ($builder:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $builder.sequence.assembly += &format!("    {line}\n");
    }};
}
pub(crate) use emit;

pub struct Builder<'a> {
    pub random: &'a mut Random,
    pub sequence: Sequence,
    pub known: [Option<u64>; 16],
    /// What a store at this point makes of its bytes.
    pub certainty: Written,
    /// How many branches, loops and calls enclose this point.
    pub depth: usize,
    pub in_loop: bool,
    number: usize,
    labels: usize,
}

impl<'a> Builder<'a> {
    pub fn new(random: &'a mut Random, number: usize) -> Builder<'a> {
        let general = std::array::from_fn(|_| match random.within(0..4) {
            0 => random.word(),
            1 => random.signed(40) as u64,
            _ => WINDOW + random.within(0..WINDOW_LEN) as u64,
        });
        let (flags, written) = (random.word() & ARITHMETIC_FLAGS, vec![Written::Never; WINDOW_LEN]);
        let sequence =
            Sequence { assembly: String::new(), general, flags, written, read: vec![Written::Never; FREED_LEN] };
        let known = general.map(Some);
        Builder { random, sequence, known, certainty: Written::Surely, depth: 0, in_loop: false, number, labels: 0 }
    }

    pub fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}_{}", self.number, self.labels)
    }

    /// Places a label that is reached in more than one way.
    pub fn join(&mut self, label: &str) {
        self.sequence.assembly += &format!("{label}:\n");
        self.known = [None; 16];
    }

    /// An operand for read-only data, such as `.quad 1, 2`.
    pub fn literal(&mut self, data: &str) -> String {
        let label = self.label();
        emit!(self, ".pushsection .rodata; {label}: {data}; .popsection");
        format!("[rip + {label}]")
    }

    /// Any register but rsp and those to `avoid`; most often r11, which translated code takes for itself.
    pub fn register(&mut self, avoid: &[Reg]) -> Reg {
        loop {
            let register = if self.random.one_in(4) { R11 } else { self.random.within(0..16) };
            if register != RSP && !avoid.contains(&register) {
                return register;
            }
        }
    }

    /// The name of a register that an instruction reads.
    pub fn source(&mut self, size: usize) -> String {
        name(self.register(&[]), size)
    }

    /// The name of a register that an instruction changes. Its operands must have been chosen already.
    pub fn destination(&mut self, size: usize) -> String {
        let register = self.register(&[]);
        self.known[register] = None;
        name(register, size)
    }

    pub fn forget(&mut self, registers: &[Reg]) {
        registers.iter().for_each(|register| self.known[*register] = None);
    }

    pub fn set(&mut self, register: Reg, value: u64) {
        if self.known[register].replace(value) != Some(value) {
            emit!(self, "mov {}, {:#x}", REGISTERS[register], value);
        }
    }

    /// The register's value if that is known and near `center`; else it is given such a value.
    pub fn near(&mut self, register: Reg, center: u64, reach: usize) -> u64 {
        let kept = self.known[register]
            .filter(|value| value.wrapping_sub(center).wrapping_add(reach as u64) <= 2 * reach as u64);
        let value = kept.unwrap_or_else(|| center.wrapping_add_signed(self.random.signed(reach)));
        self.set(register, value);
        value
    }

    /// An offset in the window with room for `len` bytes.
    pub fn offset(&mut self, len: usize, alignment: usize) -> usize {
        self.random.within(0..WINDOW_LEN - len + 1) / alignment * alignment
    }

    /// An operand of any form, for `len` bytes in the window or the globals.
    pub fn memory(&mut self, len: usize, alignment: usize, avoid: &[Reg]) -> Memory {
        let outside = |text| Memory { text, offset: None, registers: Vec::new(), tainted: None };
        if len <= GLOBALS_LEN && self.random.one_in(8) {
            let offset = self.random.within(0..GLOBALS_LEN - len + 1) / alignment * alignment;
            return outside(format!("[{}globals + {offset}]", self.random.pick(&["rip + ", "rip + ", ""])));
        }
        let offset = self.offset(len, alignment);
        self.in_window(offset, avoid)
    }

    /// An operand of any form for this offset in the window.
    pub fn in_window(&mut self, offset: usize, avoid: &[Reg]) -> Memory {
        let address = WINDOW + offset as u64;
        let from = |origin: u64| format!("{:+}", address.wrapping_sub(origin) as i64);
        let base = self.register(avoid);
        let index = self.register(&[avoid, &[base]].concat());
        let (b, i, scale) = (REGISTERS[base], REGISTERS[index], self.random.pick(&[1, 2, 4, 8u64]));
        let mut tainted = None;
        let (text, registers) = match self.random.within(0..16) {
            0..5 => (format!("[{b}{}]", from(self.near(base, address, WINDOW_LEN))), vec![base]),
            5 => (format!("[{b}{}]", from(self.near(base, address, 0))), vec![base]),
            6..10 => {
                let sum =
                    self.near(base, address, WINDOW_LEN).wrapping_add(self.near(index, 0, 40).wrapping_mul(scale));
                (format!("[{b}+{i}*{scale}{}]", from(sum)), vec![base, index])
            }
            10 => (format!("[{i}*{scale}{}]", from(self.near(index, 0, 40).wrapping_mul(scale))), vec![index]),
            11 => (format!("[{b}+{b}{}]", from(2 * self.near(base, address, WINDOW_LEN))), vec![base]),
            12 => {
                // The upper half must be ignored.
                let (low, high) = (address.wrapping_add_signed(self.random.signed(200)), self.random.word() << 32);
                self.set(base, high | low);
                (format!("[{}{}]", name(base, 4), from(low)), vec![base])
            }
            13 if self.random.one_in(2) => (format!("gs:[{}]", address - GS_BASE), Vec::new()),
            13 => {
                let sum = self.near(base, 0, 40).wrapping_add(self.near(index, 0, 40).wrapping_mul(scale));
                (format!("gs:[{b}+{i}*{scale}{}]", from(GS_BASE.wrapping_add(sum))), vec![base, index])
            }
            14 => {
                emit!(self, "mov {b}, fs:0; not {b}");
                (self.known[base], tainted) = (None, Some(base));
                (format!("fs:[{b}{}]", from(u64::MAX)), vec![base])
            }
            _ => (
                format!(
                    "[{b}+{i}{}]",
                    from(self.near(base, 0, 40).wrapping_add(self.near(index, address, WINDOW_LEN)))
                ),
                vec![base, index],
            ),
        };
        Memory { text, offset: Some(offset), registers, tainted }
    }

    /// A register for the data of an instruction with this operand. It may be one of the operand's own.
    pub fn data_for(&mut self, memory: &Memory) -> Reg {
        match memory.registers.first() {
            Some(&base) if memory.tainted.is_none() && self.random.one_in(5) => base,
            _ => self.register(memory.tainted.as_slice()),
        }
    }

    pub fn wrote(&mut self, offsets: Range<usize>, certainty: Written) {
        let certainty = certainty.min(self.certainty);
        self.sequence.written[offsets].iter_mut().for_each(|byte| *byte = certainty.max(*byte));
    }

    /// Ends the use of an operand through which these ranges of bytes were stored.
    pub fn stored_lanes(&mut self, memory: Memory, lanes: impl IntoIterator<Item = Range<usize>>) {
        if let Some(offset) = memory.offset {
            lanes.into_iter().for_each(|lane| self.wrote(offset + lane.start..offset + lane.end, Written::Surely));
        }
        if let Some(register) = memory.tainted {
            self.near(register, WINDOW, WINDOW_LEN);
        }
    }

    /// Ends the use of an operand through which `len` bytes were stored.
    pub fn stored(&mut self, memory: Memory, len: usize) {
        self.stored_lanes(memory, std::iter::once(0..len));
    }
}
