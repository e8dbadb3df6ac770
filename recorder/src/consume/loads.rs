//! Hands on the reads that the program has logged.

use hunt_traces::{Address, Data, Span};

use super::read::Pause;
use super::state::Turn;
use crate::check::Read;
use crate::log::record::{self, Record};
use crate::log::site::{SiteKind, Store, Value};
use crate::order::Window;
use crate::tables::inputs;
use crate::threads::DetailId;

impl Turn<'_> {
    pub fn on_load(&mut self, site: DetailId, layout: &Store, record: Record, window: Window) -> Result<(), Pause> {
        self.yield_if(window, |turn| {
            let mut doubtful = false;
            layout.for_each_piece(record, |span, _| doubtful |= turn.is_doubtful(span));
            doubtful
        })?;
        let pointers = [Some(Address(record.word(4))), (layout.scale == 1).then(|| Address(record.word(12)))];
        let is_masked = layout.value != Value::ReadBack;
        layout.for_each_piece(record, |span, data| {
            let bytes = match data {
                Data::Bytes(bytes) if !is_masked => bytes,
                _ => &[],
            };
            self.judge_read(&Read { site, span, pointers, bytes, is_masked, routine: None });
        });
        Ok(())
    }

    /// All that a routine, a `rep` instruction or a system call reads of one argument.
    pub fn on_range_read(&mut self, record: Record, window: Window) -> Result<(), Pause> {
        let span = Span::at(Address(record.word(4)), record.word(12));
        self.yield_if(window, |turn| turn.is_doubtful(span))?;
        // The code cache may have been emptied between a routine's entry and its return.
        let Some(site) = self.space.sites.find(record::site_of(record.half_word(0)), self.ledger) else {
            return Ok(());
        };
        let routine = match &self.space.sites.detail(site).site().kind {
            SiteKind::Reader(name) => name.clone(),
            SiteKind::Syscall => inputs::name(record.half_word(20).into()).map(Into::into),
            _ => return Ok(()),
        };
        let pointers = [Some(span.start), None];
        self.judge_read(&Read { site, span, pointers, bytes: &[], is_masked: false, routine: routine.as_deref() });
        Ok(())
    }

    fn judge_read(&mut self, read: &Read) {
        if !self.thread.stack.is_inside_allocator() && !self.thread.stack.is_muted() && !read.span.is_empty() {
            self.ledger.make_room();
            let (stack, mut walks) = (self.stack_at(read.site), std::mem::take(&mut self.thread.walks));
            self.check(|check| check.on_read(read, stack, &mut walks));
            self.thread.walks = walks;
        }
    }
}
