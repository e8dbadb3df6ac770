//! What is the same for all records of one instruction. The translator makes sites; the consumer reads them.

use std::sync::Arc;

use hunt_traces::Address;
use iced_x86::{Decoder, Instruction};
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::record::{self, Record};
use crate::module::Module;
use crate::tables::hooks::Hook;

/// The code around some sites, and where it came from.
pub struct Excerpt {
    pub start: Address,
    pub bytes: Vec<u8>,
    /// With the module, what was added to its link-time addresses.
    pub module: Option<(Arc<Module>, u64)>,
}

#[derive(Clone)]
pub struct Site {
    pub pc: Address,
    pub excerpt: Arc<Excerpt>,
    pub kind: SiteKind,
}

impl Site {
    pub fn module(&self) -> Option<&Arc<Module>> {
        self.excerpt.module.as_ref().map(|(module, _)| module)
    }

    /// The excerpt from its own instruction on.
    pub fn code(&self) -> &[u8] {
        self.excerpt.bytes.get(self.pc.offset_from(self.excerpt.start) as usize..).unwrap_or_default()
    }

    pub fn instruction(&self) -> Instruction {
        Decoder::with_ip(64, self.code(), self.pc.0, 0).decode()
    }
}

#[derive(Clone)]
pub enum SiteKind {
    Store(Store),
    /// A load that the shadow has found doubtful. Its record is laid out as a store's, with bytes only if it is plain.
    Load(Store),
    /// A string routine, with its name, or a `rep` instruction. It logs the ranges that it reads.
    Reader(Option<Arc<str>>),
    /// `rep movs` or `rep stos`, with the size of an element.
    String(u8),
    /// `fxsave`, or with `true` the `xsave` family, whose length depends on the registers.
    Image {
        extended: bool,
        compact: bool,
    },
    Syscall,
    Call {
        return_to: Address,
    },
    /// An allocator's entry. The record holds rsp, the pointer or out-pointer, two factors of the size, and
    /// the hook's further words.
    Hook(Arc<Hook>),
    /// An instruction that loads rsp. The record holds it before and after.
    Switch,
    /// An instruction that makes a large frame. The record holds rsp before it, and the frame's length.
    Frame,
    /// Where a signal arrived.
    Interrupted,
}

/// An aligned load of this size or more may be made for a part of its bytes.
pub const SMALLEST_WIDENED: u8 = 4;

pub const HOOK_LEN: usize = 36;
pub const FRAME_LEN: usize = 20;
pub const SWITCH_LEN: usize = 20;

/// How to get a store's address and bytes out of its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Store {
    /// The address is base + index × scale + displacement. With a scale of 0 the record has no index.
    pub scale: u8,
    pub displacement: i32,
    pub size: u8,
    pub value: Value,
    /// A locked instruction among several threads. Its record ends with an [`Aftermath`].
    pub is_locked: bool,
}

/// What a thread saw after a locked instruction, in this order.
#[derive(Clone, Copy)]
pub struct Aftermath {
    pub stamp: u32,
    /// Counts the locked instructions of the space that have ended.
    pub number: u32,
    /// The first bytes of the operand.
    pub word: u64,
}

const AFTERMATH_LEN: usize = 16;

/// What follows the registers of the address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// The bytes, taken from a register or the instruction before the store.
    Source,
    /// The bytes, read from memory after the store.
    ReadBack,
    /// The bytes, then a word whose first byte says whether `cmpxchg` stored them.
    IfEqual,
    /// The register of an `xadd` before and after; their sum was stored.
    Sum { register: u8 },
    /// The bytes, then a bit for each lane. With `packed`, as many leading lanes were stored as bits are set.
    Masked { lane: u8, packed: bool },
    /// Of a load only: as `Masked`, for a result that has so many copies of the operand. Each has its own bits.
    Broadcast { lane: u8, copies: u8 },
    /// The bytes, then a vector in which the top bit of each lane selects it.
    Signed { lane: u8 },
    /// The bytes, a bit for each lane, then a vector of indices. The address's own index is not in the record.
    Scattered { lane: u8, index: u8, scale: u8 },
}

impl Store {
    /// Where the bytes start in the record.
    pub fn value_at(&self) -> usize {
        if self.scale == 0 { 12 } else { 20 }
    }

    /// Where whatever follows the bytes starts.
    pub fn extra_at(&self) -> usize {
        self.value_at() + usize::from(self.size).next_multiple_of(8)
    }

    pub fn record_len(&self) -> usize {
        let len = match self.value {
            Value::Source | Value::ReadBack => self.extra_at(),
            Value::IfEqual | Value::Sum { .. } | Value::Masked { .. } | Value::Broadcast { .. } => self.extra_at() + 8,
            Value::Signed { .. } => self.extra_at() + usize::from(self.size),
            Value::Scattered { .. } => self.extra_at() + 8 + 64,
        };
        len + if self.is_locked { AFTERMATH_LEN } else { 0 }
    }

    pub fn aftermath_at(&self) -> usize {
        self.record_len() - AFTERMATH_LEN
    }

    #[inline]
    pub fn aftermath(&self, record: Record) -> Option<Aftermath> {
        let at = self.is_locked.then(|| self.aftermath_at())?;
        Some(Aftermath { stamp: record.half_word(at), number: record.half_word(at + 4), word: record.word(at + 8) })
    }

    /// The header of its records. Only those of kind `STORE` give their length.
    pub fn header(&self, site: u32) -> u32 {
        match (self.value, self.size) {
            (Value::Source | Value::ReadBack, ..=8 | 16 | 32 | 64) if !self.is_locked => {
                record::header(record::STORE, self.record_len(), site)
            }
            _ => record::header(record::SPECIAL, 0, site),
        }
    }

    pub fn address(&self, record: Record) -> Address {
        Address(record.word(4)) + record.word(12).wrapping_mul(self.scale.into()) + self.displacement as u64
    }
}

/// The sites of one generation of a code cache, by the number in a record's header.
#[derive(Clone, Default)]
pub struct Sites(pub Arc<RwLock<Vec<Site>>>, Arc<Inherited>);

/// The first sites may have been made for earlier processes.
#[derive(Default)]
struct Inherited {
    count: usize,
    /// By the number of a module, what is added to its link-time addresses in this one.
    biases: RwLock<FxHashMap<usize, u64>>,
}

impl Site {
    fn moved(&self, biases: &FxHashMap<usize, u64>) -> Option<Site> {
        let Excerpt { start, bytes, module } = &*self.excerpt;
        let (module, old) = module.as_ref()?;
        let bias = *biases.get(&module.number).filter(|bias| *bias != old)?;
        let moved = |address: Address| Address(address.0.wrapping_add(bias.wrapping_sub(*old)));
        let excerpt = Excerpt { start: moved(*start), bytes: bytes.clone(), module: Some((module.clone(), bias)) };
        let kind = match self.kind {
            SiteKind::Call { return_to } => SiteKind::Call { return_to: moved(return_to) },
            ref other => other.clone(),
        };
        Some(Site { pc: moved(self.pc), excerpt: Arc::new(excerpt), kind })
    }
}

impl Sites {
    pub fn len(&self) -> usize {
        self.0.read().len()
    }

    pub fn get(&self, index: usize) -> Option<Site> {
        let all = self.0.read();
        let site = all.get(index)?;
        let moved = (index < self.1.count).then(|| site.moved(&self.1.biases.read())).flatten();
        moved.or_else(|| Some(site.clone()))
    }

    /// The same sites, for the next process that has the cache.
    pub fn handed_over(&self) -> Sites {
        Sites(self.0.clone(), Arc::new(Inherited { count: self.len(), ..Inherited::default() }))
    }

    /// This process has the module of some inherited sites at this bias.
    pub fn note_move(&self, module: usize, bias: u64) {
        self.1.biases.write().insert(module, bias);
    }
}
