//! Finds the call that made a frame. With all writes, a call is the write of its return address.

use std::ops::ControlFlow;
use std::sync::PoisonError;

use hunt_traces::{EventId, IncidentKind, MAX_FORK_DEPTH, StackId, ThreadId};

use crate::history::progress::{Progress, Stopped};
use crate::model::known_calls::CallMade;
use crate::scan::event::Seen;
use crate::{Direction, Recording, Search};

const LONGEST_INSTRUCTION: u64 = 15;
const MOST_KNOWN: usize = 1 << 16;

impl Recording {
    /// The last call up to `at` that `thread` made with the stack `caller`, or inherited through `fork`.
    pub(super) fn last_call(
        &self,
        mut thread: ThreadId,
        caller: StackId,
        mut at: EventId,
        progress: Progress,
    ) -> Result<Option<CallMade>, Stopped> {
        for _ in 0..=MAX_FORK_DEPTH {
            if let Some(call) = self.own_last_call(thread, caller, at, progress)? {
                // A later call could be hidden in a stretch that is missing.
                let (first, end) = (self.history.count_through(call.event), self.history.count_through(at));
                let since = self.chunks().get(first.saturating_sub(1)..end).unwrap_or_default();
                return Ok(since.windows(2).all(|pair| pair[0].last.next() == pair[1].first).then_some(call));
            }
            let Some(parent) = self.forking_thread(thread).filter(|parent| parent.0 < thread) else { return Ok(None) };
            (thread, at) = parent;
        }
        Ok(None)
    }

    /// The thread that `thread` is a copy of, where only one can have forked.
    fn forking_thread(&self, thread: ThreadId) -> Option<(ThreadId, EventId)> {
        let (parent, fork) = self.tables().spaces.get(&self.space_of(thread)?)?.forked_from?;
        let threads = self.tables().threads.values();
        let mut running = threads
            .filter(|it| it.space == parent && it.started_at <= fork && it.ended_at.is_none_or(|end| fork < end));
        running.next().filter(|_| running.next().is_none()).map(|it| (it.id, fork))
    }

    fn own_last_call(
        &self,
        thread: ThreadId,
        caller: StackId,
        at: EventId,
        progress: Progress,
    ) -> Result<Option<CallMade>, Stopped> {
        let known = || self.known_calls.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = known().get(&(thread, caller)).copied().filter(|(call, _)| call.event <= at);
        let (mut found, searched) = earlier.map_or((None, EventId(0)), |(call, until)| (Some(call), until));
        let Some(frame) = self.tables().frames.get(&caller.frame).filter(|_| searched < at) else { return Ok(found) };
        let is_return_address = |bytes: Vec<u8>| {
            let distance = bytes.try_into().map(|word| u64::from_le_bytes(word).wrapping_sub(frame.pc.0));
            distance.is_ok_and(|distance| (1..=LONGEST_INSTRUCTION).contains(&distance))
        };
        let search = Search { thread: Some(thread), ..Search::default() };
        self.scan(&search, (searched.next(), at), Direction::Backward, progress, |seen| {
            found = Some(match seen {
                Seen::Write(it) if it.stack == caller && it.span.len() == 8 && is_return_address(it.bytes()) => {
                    CallMade { event: it.event, slot: Some(it.span.start) }
                }
                Seen::Incident(it) if it.stack == Some(caller) && matches!(it.kind, IncidentKind::Signal { .. }) => {
                    CallMade { event: it.event, slot: None }
                }
                _ => return ControlFlow::Continue(()),
            });
            ControlFlow::Break(())
        })?;
        let mut known = known();
        if known.len() == MOST_KNOWN {
            known.clear();
        }
        known.extend(found.map(|call| ((thread, caller), (call, at))));
        Ok(found)
    }
}
