//! The C++ exception that a process aborts for.
//!
//! The runtime prints its type and `what()`, and keeps no copy. So both are read from the dying process, by the layout
//! of the Itanium ABI, which needs no symbols: the runtime may be linked in and stripped.

mod getter;
mod types;

use hunt_traces::{Address, Crash, Mapping, RawText, Span};
use iced_x86::{Decoder, FlowControl};
use rustc_hash::FxHashSet;

use crate::memory::Memory;
use crate::module::Module;

/// An unwind header starts with its runtime's mark. A last byte of 1 is that of a rethrown `exception_ptr`.
const GNU: u64 = u64::from_be_bytes(*b"GNUCC++\0");
const LLVM: u64 = u64::from_be_bytes(*b"CLNGC++\0");
/// How far before the unwind header these lie.
const TYPE: u64 = 80;
const TERMINATE_HANDLER: u64 = 56;
const HANDLER_COUNT: u64 = 40;
/// The thrown object follows the unwind header.
const HEADER_LEN: u64 = 32;
/// From the runtimes' pointers to an exception, to its unwind header.
const WAYS_TO_HEADER: [u64; 4] = [80, 96, 0, HEADER_LEN.wrapping_neg()];
/// The caught exception is a thread-local variable. Where the runtime came by `dlopen`, its frames have it.
const THREAD_LOCALS: u64 = 16 << 10;
const INNER_FRAMES: usize = 8 << 10;
const LONGEST_TEXT: usize = 4096;
const LONGEST_HANDLER: u64 = 64 << 10;

/// A thread that has aborted.
pub struct Aborted<'a> {
    pub crash: &'a Crash,
    /// The addresses of its calls.
    pub calls: Vec<Address>,
    pub modules: &'a [(Mapping, std::sync::Arc<Module>)],
    pub memory: &'a Memory,
}

impl Aborted<'_> {
    /// What the runtime says of the exception for which it has called `std::terminate`, if it has.
    pub fn uncaught_exception(&self) -> Option<RawText> {
        let memory = self.memory;
        let (header, mark) = self.terminating()?;
        let is_gnu = mark & !1 == GNU;
        let object = match (mark & 1, is_gnu) {
            (0, _) => header + HEADER_LEN,
            (_, true) => Address(memory.word(header - TYPE)?),
            (_, false) => Address(memory.word(header - TYPE - 8)?),
        };
        let info = Address(memory.word(object - HEADER_LEN - TYPE)?);
        let name = hunt_symbols::type_name(&types::name(memory, info)?);
        let what = types::as_exception(memory, info, object).and_then(|this| getter::call_what(memory, this));
        let (opening, joint) = match is_gnu {
            true => (format!("terminate called after throwing an instance of '{name}'"), "\n  what():  "),
            false => (format!("uncaught exception of type {name}"), ": "),
        };
        let what = what.map(|text| [joint.as_bytes(), &memory.string(text, LONGEST_TEXT)].concat());
        Some([opening.into_bytes(), what.unwrap_or_default()].concat().trim_ascii_end().to_vec())
    }

    /// The unwind header of the exception whose terminate handler is running, and its mark.
    fn terminating(&self) -> Option<(Address, u64)> {
        let (crash, memory, mut tried) = (self.crash, self.memory, FxHashSet::default());
        let locals = (1..=THREAD_LOCALS / 8).map_while(|back| memory.word(Address(crash.registers.fs_base) - 8 * back));
        let frames = crash.stack_bytes.as_chunks().0.iter().take(INNER_FRAMES / 8).map(|it| u64::from_le_bytes(*it));
        let pointers = locals.chain(frames).filter(|word| *word != 0 && word % 8 == 0 && tried.insert(*word));
        pointers.flat_map(|word| WAYS_TO_HEADER.map(|way| Address(word) + way)).find_map(|header| {
            let mark = memory.word(header).filter(|mark| [GNU, LLVM].contains(&(mark & !1)))?;
            memory.half_word(header - HANDLER_COUNT).filter(|count| *count != 0)?;
            self.is_running(Address(memory.word(header - TERMINATE_HANDLER)?)).then_some((header, mark))
        })
    }

    /// This tells `std::terminate` from a `catch` that calls `abort`.
    fn is_running(&self, handler: Address) -> bool {
        let Some(function) = self.function_around(handler) else { return false };
        // Its cold part is a function of its own, which it jumps to.
        let code = self.memory.bytes(function.start, function.len().min(LONGEST_HANDLER) as usize);
        let jumps = Decoder::with_ip(64, &code, function.start.0, 0).into_iter().filter(|it| {
            matches!(it.flow_control(), FlowControl::UnconditionalBranch | FlowControl::ConditionalBranch)
        });
        let targets = jumps.map(|it| Address(it.near_branch_target())).filter(|it| !function.contains(*it));
        let mut parts = [function].into_iter().chain(targets.filter_map(|target| self.function_around(target)));
        parts.any(|part| self.calls.iter().any(|call| part.contains(*call)))
    }

    fn function_around(&self, address: Address) -> Option<Span> {
        let (mapping, module) = self.modules.iter().find(|(mapping, _)| mapping.span.contains(address))?;
        let extent = hunt_symbols::function_around(module.image.as_ref()?, (address - mapping.bias).0)?;
        Some(Span { start: Address(extent.start) + mapping.bias, end: Address(extent.end) + mapping.bias })
    }
}
