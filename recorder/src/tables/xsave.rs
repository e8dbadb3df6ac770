//! The layout of the state that this processor saves.

use std::arch::x86_64::{__cpuid_count, CpuidResult};

#[allow(unused_unsafe, reason = "Rust 1.89 needs it")]
fn leaf(index: u32) -> CpuidResult {
    // SAFETY: every x86-64 processor has `cpuid`.
    unsafe { __cpuid_count(0xd, index) }
}

/// Where k0 to k7 are in an image that is not compact.
pub fn masks_at() -> usize {
    const OPMASK: u32 = 5;
    leaf(OPMASK).ebx as usize
}

/// How far `fxsave` writes, or the `xsave` family with these components asked for.
pub fn image_len(components: Option<u64>, compact: bool) -> u64 {
    const LEGACY_WRITTEN: u64 = 416;
    const HEADER_END: u64 = 576;
    let Some(components) = components else { return LEGACY_WRITTEN };
    let enabled = u64::from(leaf(0).eax) & components;
    (2..32).filter(|index| enabled >> index & 1 != 0).map(leaf).fold(HEADER_END, |end, component| match compact {
        true => end.next_multiple_of(if component.ecx & 2 != 0 { 64 } else { 1 }) + u64::from(component.eax),
        false => end.max(u64::from(component.ebx + component.eax)),
    })
}
