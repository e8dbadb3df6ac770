//! The values of a typed block's members.

use hunt_traces::{Address, EventId, SpaceId, Span};

use super::value::{Decoder, MOST_BYTES, Value};
use crate::history::progress::{Progress, Stopped};
use crate::types::members::Part;
use crate::{Placement, Recording};

/// A member, with its value at some event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct MemberValue<'a> {
    /// Which one.
    pub part: Part<'a>,
    /// Where it lies.
    pub span: Span,
    /// What it holds.
    pub value: Value<'a>,
}

impl Recording {
    /// The block that a pointer points into or just past after an event, and whether it is live.
    pub fn target_of_pointer(
        &self,
        (space, at): (SpaceId, EventId),
        address: Address,
        progress: Progress,
    ) -> Result<Option<(Placement, bool)>, Stopped> {
        let blocks = self.recall_blocks(
            (space, at),
            Span::at(Address(address.0.saturating_sub(1)), 2),
            &mut self.effort_for_detail(),
            progress,
        )?;
        let inside = blocks.iter().rfind(|block| block.extent().contains(address));
        let block = inside.or_else(|| blocks.iter().rfind(|block| block.span.end == address));
        Ok(block.map(|block| (*block, block.is_live_at(at))))
    }

    /// The members of a block that have bytes in `window`, in order, just after an event.
    pub fn members_in(
        &self,
        (space, at): (SpaceId, EventId),
        block: &Placement,
        window: Span,
        progress: Progress,
    ) -> Result<Vec<MemberValue<'_>>, Stopped> {
        let (window, mut found) = (window.intersect(block.span), Vec::new());
        let mut next = window.start;
        while next < window.end && self.layout(block).is_some() {
            let parts = self.parts_at(block.into(), next.0 - block.span.start.0);
            next = next + 1;
            for part in parts {
                let span = Span::at(block.span.start + part.bytes.start, part.bytes.end - part.bytes.start);
                let span = span.intersect(block.span);
                // A bit field's last byte may have others.
                next = if part.bit_field.is_some() { next } else { next.max(span.end) };
                if found.last().is_none_or(|it: &MemberValue| it.part != part) {
                    let bytes = self.memory(space, at, Span::at(span.start, span.len().min(MOST_BYTES)), progress)?;
                    let target = |address| self.target_of_pointer((space, at), address, progress);
                    let value = Decoder::new(self, &target).member(part.of, part.bit_field, &bytes)?;
                    found.push(MemberValue { part, span, value });
                }
            }
        }
        Ok(found)
    }
}
