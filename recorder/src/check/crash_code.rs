//! Keeps the code that a crash was in, since a trace must be explained without the program.

use std::collections::{BTreeMap, BTreeSet};

use hunt_traces::{Address, CrashCode, EventId};
use iced_x86::{Decoder, Register};

use crate::log::site::Site;
use crate::memory::Memory;

/// libc's way to an abort takes up to eight.
const MOST_CALLS: usize = 24;
/// An interpreter's loop has some tens of kilobytes.
const LONGEST_FUNCTION: u64 = 128 << 10;
const MOST_GLOBALS: usize = 4096;

/// `sites` are the crash's and then its callers'.
pub fn of<'a>(event: EventId, sites: impl Iterator<Item = &'a Site>, memory: &Memory) -> CrashCode {
    let extents = sites.take(MOST_CALLS).filter_map(|site| {
        let (module, bias) = site.excerpt.module.as_ref()?;
        let extent = hunt_symbols::function_around(module.image.as_ref()?, site.pc.0.wrapping_sub(*bias))?;
        Some((
            Address(extent.start) + *bias,
            extent.end.checked_sub(extent.start).filter(|it| *it <= LONGEST_FUNCTION)?,
        ))
    });
    let functions: Vec<_> = BTreeMap::from_iter(extents)
        .into_iter()
        .map(|(start, len)| (start, memory.bytes(start, len as usize)))
        .collect();
    let instructions = functions.iter().flat_map(|(start, code)| Decoder::with_ip(64, code, start.0, 0));
    let named = instructions.filter(|it| {
        let is_fixed =
            it.is_ip_rel_memory_operand() || (it.memory_base(), it.memory_index()) == (Register::None, Register::None);
        is_fixed && (1..=8).contains(&it.memory_size().size()) && !it.has_segment_prefix()
    });
    let addresses = BTreeSet::from_iter(named.map(|it| Address(it.memory_displacement64())));
    let globals = addresses.into_iter().take(MOST_GLOBALS).filter_map(|it| Some((it, memory.word(it)?))).collect();
    CrashCode { event, functions, globals, vectors: Vec::new() }
}
