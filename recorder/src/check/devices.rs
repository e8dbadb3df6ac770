//! What a device writes, which the translator cannot see.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Gap, GapKind, Span, StackId};

use super::model::Check;

impl Check<'_> {
    /// From here on the device can change these bytes at any time.
    pub fn share_with_device(&mut self, span: Span) {
        self.model.opaque.cover(span, self.ledger);
        let detail = "what the GPU writes is not recorded, so the bytes of device, pinned, managed and registered memory are unknown";
        self.ledger.gap(Gap::new(GapKind::DeviceWrites, detail));
    }

    pub fn take_back_from_device(&mut self, start: Address) {
        let is_block = self.model.heap.at(start).is_some_and(|(_, entry)| entry.opaque);
        if let Some(span) = self.model.opaque.starting_at(start).filter(|_| !is_block) {
            self.model.opaque.uncover(span, self.ledger);
        }
    }

    /// Judges a copy by its arguments, where the device and not the processor makes it.
    pub fn check_device_copy(&mut self, span: Span, stack: StackId) {
        let found =
            self.model.heap.at(span.start).map(|found| found.1).filter(|entry| entry.pool.is_cuda() && entry.is_live());
        let Some(entry) = found.filter(|entry| !entry.extent().covers(span) && self.can_judge(span.start)) else {
            return;
        };
        self.note_unseen_write(Verdict::against(entry, span, Blame::Inside), span, stack);
    }
}
