//! What a device writes, which the translator cannot see.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Gap, GapKind, Span, StackId};

use super::state::Step;
use crate::tables::cuda::{ARRAY_MEMORY, HOST_MEMORY};
use crate::tables::hooks::Cuboid;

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

impl Step<'_> {
    /// From here on the device can change these bytes at any time.
    pub fn share_with_device(&mut self, span: Span) {
        self.space.veils.cover(span, self.ledger);
        let detail = "what the GPU writes is not recorded, so the bytes of device, pinned, managed and registered memory are unknown";
        self.ledger.gap(Gap::new(GapKind::DeviceWrites, detail));
    }

    pub fn take_back_from_device(&mut self, start: Address) {
        let is_own_veil = self.space.heap.at(start).is_some_and(|(_, entry)| entry.opaque);
        if let Some(span) = self.space.veils.starting_at(start).filter(|_| !is_own_veil) {
            self.space.veils.uncover(span, self.ledger);
        }
    }

    /// Judges a copy by its arguments, where the device and not the processor makes it.
    pub fn check_device_copy(&mut self, span: Span, stack: StackId) {
        let found =
            self.space.heap.at(span.start).map(|found| found.1).filter(|entry| entry.pool.is_cuda() && entry.is_live());
        let Some(entry) = found.filter(|entry| !entry.extent().covers(span) && self.can_judge(span.start)) else {
            return;
        };
        self.note_unseen_write(Verdict::against(entry, span, Blame::Inside), span, stack);
    }
}
