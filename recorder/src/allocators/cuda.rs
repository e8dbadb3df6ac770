//! What is particular to CUDA.

use hunt_heap::Heap;
use hunt_traces::{Address, Block, EventId, Span};

use crate::sites::Caller;
use crate::tables::cuda::{ARRAY_MEMORY, HOST_MEMORY};
use crate::tables::hooks::Cuboid;
use crate::threads::DetailId;

/// From the first byte that a copy by rows writes to the last. A row is `unit` times as long as it says.
pub fn span_of(cuboid: Cuboid<u64>, unit: u64) -> Span {
    let Cuboid { corner, extent: [width, height, depth], pitch, slice_rows, .. } = cuboid;
    let start = if cuboid.memory_kind as u32 == HOST_MEMORY { cuboid.host_start } else { cuboid.start };
    if start == 0 || cuboid.memory_kind as u32 == ARRAY_MEMORY || cuboid.extent.contains(&0) {
        return Span::default();
    }
    let offset =
        |[x, y, z]: [u64; 3]| z.saturating_mul(slice_rows).saturating_add(y).saturating_mul(pitch).saturating_add(x);
    Span::at(Address(start.saturating_add(offset(corner))), offset([width.saturating_mul(unit), height - 1, depth - 1]))
}

/// Whether a write that is held against `block` is the driver's own. That reuses the pinned and managed memory that it
/// gets back, and keeps its own data beside blocks.
pub fn is_drivers_own(caller: Caller, site: DetailId, block: Option<Block>, heap: &Heap) -> bool {
    let is_driver = |site| caller.module(site).is_some_and(|module| module.is_cuda_driver);
    block.and_then(|block| heap.at(block.span.start)).is_some_and(|(_, entry)| entry.pool.is_cuda())
        && caller.stack.call_sites().take(1).chain([site]).any(is_driver)
}

/// Whether a free that starts no live block, and has returned `status`, is a fault. CUDA has more ways to give out an
/// address than are hooked, as the launch of a graph; `unlisted_call` is the last event before one may have.
pub fn is_bad_free(block: Option<Block>, status: u64, unlisted_call: EventId) -> bool {
    block.is_some_and(|block| status as i32 != 0 || unlisted_call < block.freed.unwrap_or(block.allocated).event)
}
