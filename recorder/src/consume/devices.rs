//! What a device writes, which the translator cannot see.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Contents, Gap, IncidentKind, Span, StackId};

use super::state::Step;

impl Step<'_> {
    /// From here on the device can change these bytes at any time.
    pub fn share_with_device(&mut self, span: Span) {
        self.space.veils.cover(span, self.ledger);
        let detail = "what the GPU writes is not recorded, so the bytes of device, pinned, managed and registered memory are unknown";
        self.ledger.gap(Gap::new("device-writes", detail));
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
        let Some(entry) = found.filter(|entry| !entry.extent().covers(span) && self.space.unseen_threads == 0) else {
            return;
        };
        let verdict = Verdict::against(entry, span, Blame::Inside);
        let event = self.ledger.incident(Some(stack), IncidentKind::Memory { span, contents: Contents::Unknown });
        let offence = self.offence(verdict, event, stack, span);
        self.ledger.findings.add(&offence);
    }
}
