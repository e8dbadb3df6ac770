//! A stretch of memory at one moment: its bytes, its blocks, and the allocator's fields between them.

use std::collections::BTreeMap;

use hunt_heap::glibc::{self, SizeField, WORD};
use hunt_traces::{Address, Allocator, EventId, Pool, RoutineId, SpaceId, Span};

use crate::Recording;
use crate::history::effort::Effort;
use crate::history::progress::{PATIENT, Progress, Stopped};
use crate::model::field::Field;
use crate::model::index::Placement;

/// The blocks this close to a view decide what its edges are.
const MARGIN: u64 = 64;
pub(crate) const PAGE: u64 = 4096;
/// By default, glibc gives a request of this size a mapping of its own.
const SMALLEST_MAPPED: u64 = 128 << 10;

/// The little-endian number in at most 8 bytes, if all are known.
pub(crate) fn number_in(bytes: impl DoubleEndedIterator<Item = Option<u8>>) -> Option<u64> {
    bytes.rev().try_fold(0, |number, byte| Some(number << 8 | u64::from(byte?)))
}

/// What a byte is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Role {
    /// It is in a live block.
    Live(Placement),
    /// It is between the end of this live block and the allocator's next unit.
    Slack(Placement),
    /// This block had it last.
    Freed(Placement),
    /// It is in the word that starts at this address; with the freed block that holds it, or the block that it precedes.
    Field(Field, Address, Option<Placement>),
    /// No block is known to have had it.
    Unused,
}

impl Role {
    /// The block that the byte is in, was in, pads, or is the size field of.
    pub fn block(self) -> Option<Placement> {
        match self {
            Role::Live(block) | Role::Slack(block) | Role::Freed(block) => Some(block),
            Role::Field(_, _, block) => block,
            Role::Unused => None,
        }
    }
}

/// Some memory just after an event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct View {
    /// The addresses.
    pub span: Span,
    /// The moment.
    pub at: EventId,
    /// One for each address; `None` is unknown.
    pub bytes: Vec<Option<u8>>,
    /// As [`Recording::blocks_in`] gives them.
    pub blocks: Vec<Placement>,
    fields: BTreeMap<Address, (Field, Option<Placement>)>,
}

impl View {
    /// The byte at an address, if it is in the view and known.
    pub fn byte(&self, address: Address) -> Option<u8> {
        *self.bytes.get(usize::try_from(address.offset_from(self.span.start)).ok()?)?
    }

    /// The little-endian number in `len` bytes, at most 8, if all are known.
    pub fn number(&self, address: Address, len: u64) -> Option<u64> {
        number_in((0..len.min(8)).map(|offset| self.byte(address + offset)))
    }

    /// What the byte at an address is for.
    pub fn role(&self, address: Address) -> Role {
        let word = address.align_down(WORD);
        let is_live = |block: &&Placement| block.is_live_at(self.at);
        let slack_of =
            |block: &Placement| Span { start: block.span.end, end: block.extent().end.align_up(glibc::ALIGNMENT) };
        let owner = self.owner(address).filter(|block| !is_live(block) || block.extent().contains(address));
        match (owner, self.fields.get(&word)) {
            (Some(block), _) if is_live(&block) && (!block.span.is_empty() || block.widened_by > 0) => {
                Role::Live(*block)
            }
            (_, Some(&(field, block))) => Role::Field(field, word, block),
            _ => {
                let is_padding = |block: &&Placement| match self.fields.get(&(block.span.start - WORD)) {
                    Some(_) => {
                        (block.span.end..block.span.start + glibc::chunk_size(block.span.len())).contains(&address)
                    }
                    None => slack_of(block).contains(address) && owner.is_none_or(|other| other.id <= block.id),
                };
                let padded = self.blocks.iter().rev().filter(is_live).find(is_padding);
                padded
                    .map(|block| Role::Slack(*block))
                    .or(owner.map(|block| Role::Freed(*block)))
                    .unwrap_or(Role::Unused)
            }
        }
    }

    /// The block that has a byte, or had it last.
    pub fn owner(&self, address: Address) -> Option<&Placement> {
        self.blocks.iter().rev().find(|block| block.extent().contains(address))
    }

    /// Finds the size fields of chunks that were never a block, such as the top chunk behind a remainder.
    fn follow_sizes(&mut self) {
        let mut from = self.span.start;
        while let Some((&word, &(field, block))) = self.fields.range(from..self.span.end.max(from)).next() {
            from = word + 1;
            let size = self.number(word, WORD).map(SizeField).filter(|size| size.is_plausible() && !size.is_mapped());
            if let Some(next) = size.filter(|_| field == Field::Size && block.is_none()).map(|size| word + size.size())
                && self.owner(next).is_none_or(|owner| !owner.is_live_at(self.at))
                && self.number(next, WORD).is_some_and(|value| SizeField(value).is_plausible())
            {
                self.fields.entry(next).or_insert((Field::Size, None));
            }
        }
    }

    /// Later blocks overrule earlier ones, as their chunks did.
    fn add_fields(&mut self, block: Placement) {
        let (start, end) = (block.span.start, block.span.start + glibc::chunk_size(block.extent().len()));
        let stale: Vec<_> = self.fields.range(start..end.max(start)).map(|(address, _)| *address).collect();
        let next =
            self.fields.get(&(end - WORD)).copied().filter(|it| it.0 == Field::Size).unwrap_or((Field::Size, None));
        stale.iter().for_each(|address| _ = self.fields.remove(address));
        self.fields.insert(start - WORD, (Field::Size, Some(block)));
        // A mapped chunk starts its page, and has the rest of its last page to itself.
        if start.0 % PAGE != glibc::ALIGNMENT || block.span.len() < SMALLEST_MAPPED {
            self.fields.insert(end - WORD, next);
        }
        if !block.is_live_at(self.at) {
            self.fields.extend([(start, (Field::Link, Some(block))), (start + WORD, (Field::BackLink, Some(block)))]);
        }
    }
}

impl Recording {
    /// The memory of `span` just after the event `at`, with what each byte is for.
    pub fn view(&self, space: SpaceId, at: EventId, span: Span, progress: Progress) -> Result<View, Stopped> {
        self.recall_view((space, at), span, &mut [Effort::full(), Effort::full()], progress)
    }

    /// As [`Recording::view`], with an allowance for the freed blocks and one for the bytes.
    pub fn recall_view(
        &self,
        moment: (SpaceId, EventId),
        span: Span,
        [for_blocks, for_bytes]: &mut [Effort; 2],
        progress: Progress,
    ) -> Result<View, Stopped> {
        let (space, at) = moment;
        let wider = Span::at(Address(span.start.0.saturating_sub(MARGIN)), span.len().saturating_add(2 * MARGIN));
        let (blocks, bytes) =
            (self.recall_blocks(moment, wider, for_blocks, progress)?, self.recall(moment, span, for_bytes, progress)?);
        let mut view = View { span, at, bytes, blocks: blocks.clone(), fields: BTreeMap::new() };
        if self.has_glibc_layout(space) {
            blocks
                .into_iter()
                .filter(|block| self.pool_of(block) == Pool::Malloc && self.is_libcs(block.routine))
                .for_each(|block| view.add_fields(block));
            view.follow_sizes();
        }
        Ok(view)
    }

    /// A view that only adds detail to an answer.
    pub(crate) fn view_for_detail(&self, moment: (SpaceId, EventId), span: Span) -> Result<View, Stopped> {
        self.recall_view(moment, span, &mut [self.effort_for_detail(), self.effort_for_detail()], PATIENT)
    }

    /// `--guard` changes the sizes of chunks, and holds freed ones back.
    pub(crate) fn has_glibc_layout(&self, space: SpaceId) -> bool {
        self.allocator_of(space) == Some(Allocator::Glibc) && !self.tables().run.guard
    }

    /// Whether a routine is not that of an allocator beside libc's.
    pub(crate) fn is_libcs(&self, routine: RoutineId) -> bool {
        !self.tables().providers.contains_key(&routine)
    }

    /// The `malloc` that an address space uses.
    pub fn allocator_of(&self, space: SpaceId) -> Option<Allocator> {
        self.tables().spaces.get(&space)?.allocator
    }
}
