//! The machine's state in each call of a stack: its CFA, its registers and its memory, as far as the trace knows them.

use std::ops::ControlFlow;

use hunt_traces::*;

use super::operands;
use crate::history::progress::{Progress, Stopped};
use crate::model::known_calls::CallMade;
use crate::{Action, Direction, Placement, Recording, Search, StackFrame, Subject};

const RSP: u8 = 4;

/// A stack just before an event. A *depth* counts calls from the innermost; inlined frames share theirs.
pub(crate) struct Frames<'a, 'p> {
    recording: &'a Recording,
    thread: ThreadId,
    space: SpaceId,
    /// The last event that has happened.
    now: EventId,
    crash: Option<&'a Crash>,
    /// By depth.
    stacks: Vec<StackId>,
    /// Away from a crash: the registers that the event itself shows.
    operands: Vec<(u8, u64)>,
    progress: Progress<'p>,
}

impl<'a, 'p> Frames<'a, 'p> {
    pub fn of(
        recording: &'a Recording,
        at: EventId,
        thread: ThreadId,
        stack: StackId,
        progress: Progress<'p>,
    ) -> Option<Self> {
        let crash = recording.tables().crashes.iter().find(|crash| (crash.event, crash.stack) == (at, stack));
        let has_scope = recording
            .tables()
            .frames
            .get(&stack.frame)
            .is_some_and(|it| recording.tables().scopes.contains_key(&it.place));
        if crash.is_none() && !recording.tables().run.all_writes && !has_scope {
            return None;
        }
        let access = || {
            let (event, frame) = (recording.event(at)?, StackFrame::all_at(recording.tables(), stack.frame).next()?);
            match &event.action {
                Action::Write { span, bytes, origin: Origin::Program } => {
                    Some(operands::known(&frame, *span, Some(bytes)))
                }
                _ => event.read().map(|read| operands::known(&frame, read.span, None)),
            }
        };
        let operands = (crash.is_none() && has_scope).then(access).flatten().unwrap_or_default();
        let stacks = recording.stacks.calls(&recording.history.trace, stack).collect();
        Some(Frames {
            recording,
            thread,
            space: recording.space_of(thread)?,
            now: at.previous(),
            crash,
            stacks,
            operands,
            progress,
        })
    }

    /// For an index into [`Stack::frames`](crate::Stack): the depth, the number among that depth's frames, and the frame.
    pub fn find(&self, index: usize) -> Option<(usize, usize, StackFrame<'a>)> {
        let placed = self.stacks.iter().enumerate().filter(|(_, stack)| stack.frame.0 != 0);
        let mut all = placed.flat_map(|(depth, stack)| {
            let frames = StackFrame::all_at(self.recording.tables(), stack.frame);
            frames.enumerate().map(move |(inlined, frame)| (depth, inlined, frame))
        });
        all.nth(index)
    }

    fn frame(&self, depth: usize) -> Option<&'a Frame> {
        self.recording.tables().frames.get(&self.stacks.get(depth)?.frame)
    }

    pub fn scope(&self, depth: usize) -> Option<&'a Scope> {
        self.recording.tables().scopes.get(&self.frame(depth)?.place)
    }

    pub fn sum(&self, depth: usize, base: Base, offset: i64) -> Result<Option<u64>, Stopped> {
        let base = match base {
            Base::Cfa => self.cfa(depth)?,
            Base::Register(register) => self.register(depth, register)?,
            Base::Module => self.frame(depth).and_then(|frame| Some(frame.pc.0.wrapping_sub(frame.module?.1))),
        };
        Ok(base.map(|base| base.wrapping_add_signed(offset)))
    }

    fn call(&self, depth: usize) -> Result<Option<CallMade>, Stopped> {
        // Coroutines have no known callers, and those that run the same code cannot be told apart by their stacks.
        let is_whole = self.stacks.last().is_some_and(|outermost| outermost.callers != PathId::TRUNCATED);
        match self.stacks.get(depth + 1).filter(|_| is_whole && self.recording.tables().run.all_writes) {
            Some(caller) => self.recording.last_call(self.thread, *caller, self.now, self.progress),
            None => Ok(None),
        }
    }

    fn cfa(&self, depth: usize) -> Result<Option<u64>, Stopped> {
        let slot = match self.crash {
            Some(crash) => crash.return_slots.get(depth).copied(),
            None => self.call(depth)?.and_then(|call| call.slot),
        };
        Ok(slot.map(|slot| slot.0.wrapping_add(8)))
    }

    /// A caller's register is where the nearest callee saved it, or else still in the processor.
    pub fn register(&self, depth: usize, register: u8) -> Result<Option<u64>, Stopped> {
        // Past a crash's last slot, a signal may lie between a frame and its callee.
        if depth > 0 && self.cfa(depth)?.is_none() {
            return Ok(None);
        }
        for callee in (0..depth).rev() {
            let Some(cfa) = self.cfa(callee)? else { return Ok(None) };
            if register == RSP {
                return Ok(Some(cfa));
            }
            let saved = self.scope(callee).and_then(|scope| scope.saved.as_ref());
            let Some(saved) = saved.filter(|_| SavedRegister::ALL.contains(&register)) else { return Ok(None) };
            if let Some(saved) = saved.iter().find(|saved| saved.register == register) {
                let Some(offset) = saved.offset else { return Ok(None) };
                let bytes = self.read(Span::at(Address(cfa.wrapping_add_signed(offset)), 8))?;
                let bytes = bytes.into_iter().collect::<Option<Vec<_>>>();
                return Ok(bytes.and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes));
            }
        }
        let operand = self.operands.iter().find(|it| it.0 == register).map(|it| it.1);
        Ok(self.crash.and_then(|crash| crash.registers.general.get(usize::from(register)).copied()).or(operand))
    }

    /// A call keeps no vector register, so only the innermost frame of a crash has any.
    pub fn vector(&self, depth: usize, register: u8) -> Option<u64> {
        self.crash_code().filter(|_| depth == 0)?.vectors.get(usize::from(register)).copied()
    }

    fn crash_code(&self) -> Option<&'a CrashCode> {
        self.recording.tables().crash_code.get(&self.crash?.event)
    }

    /// Whether the stack is known, and not only a register or two.
    pub fn is_whole(&self) -> bool {
        self.crash.is_some() || self.recording.tables().run.all_writes
    }

    pub fn read(&self, span: Span) -> Result<Vec<Option<u8>>, Stopped> {
        let on_stack = self.crash.and_then(|crash| {
            let skipped = span.start.0.checked_sub(crash.stack_start.0)?;
            crash.stack_bytes.get(skipped as usize..)?.get(..span.len() as usize)
        });
        if let Some(bytes) = on_stack {
            return Ok(bytes.iter().copied().map(Some).collect());
        }
        let mut bytes = self.recording.memory(self.space, self.now, span, self.progress)?;
        let globals = self.crash_code().into_iter().flat_map(|code| &code.globals);
        for &(start, word) in globals.filter(|it| Span::at(it.0, 8).overlaps(span)) {
            for (address, byte) in
                (0..).map(|offset| start + offset).zip(word.to_le_bytes()).filter(|it| span.contains(it.0))
            {
                bytes.get_mut((address.0 - span.start.0) as usize).into_iter().for_each(|it| *it = Some(byte));
            }
        }
        Ok(bytes)
    }

    /// Whether the bytes lie in the frame, and still hold what earlier calls left there.
    pub fn is_unset(&self, depth: usize, base: Base, span: Span) -> Result<bool, Stopped> {
        if base != Base::Cfa || span.is_empty() {
            return Ok(false);
        }
        let Some(call) = self.call(depth)?.filter(|call| call.slot.is_some_and(|slot| span.end <= slot)) else {
            return Ok(false);
        };
        let (search, mut is_set) = (Search::of(Subject::Bytes(self.space, span)), false);
        self.recording.scan(&search, (call.event, self.now), Direction::Backward, self.progress, |_| {
            is_set = true;
            ControlFlow::Break(())
        })?;
        Ok(!is_set)
    }

    /// The block that a pointer points into or just past, and whether it is live.
    pub fn block_at(&self, address: Address) -> Result<Option<(Placement, bool)>, Stopped> {
        let found = self.recording.target_of_pointer((self.space, self.now), address, self.progress)?;
        // A free that dies has not freed its block.
        let at =
            self.crash.filter(|it| it.inside.is_some()).map_or(self.now, |it| it.entered_at.previous().min(self.now));
        Ok(found.map(|(block, is_live)| (block, is_live || block.is_live_at(at))))
    }
}
