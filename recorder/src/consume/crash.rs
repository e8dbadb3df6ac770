//! Signals, and the one among them that kills a process.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Crash, Fact, IncidentKind, RawText, Span, StackId};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

use super::findings::Offence;
use super::flow::RED_ZONE;
use super::sites::DetailId;
use super::stack::Use;
use super::state::Step;
use crate::log::layout::PAGE;
use crate::log::notice::Signal;
use crate::log::site::Site;
use crate::memory::Memory;

pub const FATAL: [i32; 7] = [SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS];
const WIDE_CHARACTER: u64 = 4;
const MOST_STACK_BYTES: u64 = 256 << 10;
/// Only this many of the innermost calls have their variables: some programs take signals all the time.
const MOST_CALLS: usize = 256;
const LONGEST_MESSAGE: usize = 4096;

/// A signal that is the crash if the process dies of it.
pub struct Candidate {
    crash: Crash,
    verdict: Option<Verdict>,
    activation: u64,
    stack_end: Address,
    site: Site,
    callers: Vec<DetailId>,
}

impl Step<'_> {
    pub fn on_signal(&mut self, signal: &Signal) {
        let Signal { number, code, address, registers, .. } = *signal;
        let rsp = registers.rsp();
        self.rise_to(rsp.0);
        let stack = StackId { callers: self.path(), frame: self.space.sites.frame_at(&signal.site, self.ledger) };
        let event = self.ledger.incident(Some(stack), IncidentKind::Signal { number });
        self.thread.interrupted = Some((stack, rsp.0));
        if !FATAL.contains(&number) || self.repeats_candidate(signal) {
            return;
        }
        let call = self.call_in_progress();
        let crash = Crash {
            event,
            thread: self.thread.fact.id,
            signal: number,
            code,
            address,
            message: None,
            stack,
            registers,
            inside: call.map(|(routine, call)| (routine, self.subject_of(call))),
            entered_at: call.map_or(event.previous(), |(_, call)| call.entered_at),
            stack_bytes: Vec::new(),
            stack_start: rsp - RED_ZONE,
            return_slots: self.thread.stack.return_slots().take(MOST_CALLS + 1).collect(),
        };
        let verdict = address.filter(|address| self.can_judge(*address) && !self.thread.stack.is_inside_allocator());
        let verdict = verdict.and_then(|address| self.space.heap.judge_fault(address));
        let verdict = verdict.or_else(|| self.stopped_overflow().filter(|_| number == SIGABRT));
        let stack_end = Address(self.thread.stack.high()).min(rsp + MOST_STACK_BYTES);
        let (site, callers) = (signal.site.clone(), self.thread.stack.call_sites().take(MOST_CALLS).collect());
        let activation = self.activation();
        self.thread.candidate = Some(Box::new(Candidate { crash, verdict, activation, stack_end, site, callers }));
    }

    /// The overflow that `_FORTIFY_SOURCE` aborts for, if the room that it guards ends with a block.
    fn stopped_overflow(&self) -> Option<Verdict> {
        self.fortified_calls().find_map(|(start, room)| {
            // A pointer to the block's very end has no room left.
            let (_, entry) = self.space.heap.at(start - u64::from(room == 0)).filter(|(_, entry)| entry.is_live())?;
            let end = entry.block.span.end;
            let is_its_end = [1, WIDE_CHARACTER].into_iter().any(|unit| end.0.saturating_sub(start.0) / unit == room);
            is_its_end.then(|| Verdict::against(entry, Span::at(entry.extent().end, 1), Blame::Inside))
        })
    }

    /// A handler that prints a backtrace and raises a signal is not where the program went wrong.
    fn repeats_candidate(&self, signal: &Signal) -> bool {
        let Some(Candidate { crash, .. }) = self.thread.candidate.as_deref().filter(|_| signal.code <= 0) else {
            return false;
        };
        let same_place = (crash.registers.rip, crash.registers.rsp()) == (signal.registers.rip, signal.registers.rsp());
        let stack = &self.thread.stack;
        same_place || (stack.used_by == Use::Handler && self.ledger.paths.is(stack.levels[0].path, crash.stack))
    }

    pub fn on_killed(&mut self, signal: i32, memory: &Memory) {
        let Some(candidate) = self.thread.candidate.take().filter(|_| FATAL.contains(&signal)) else { return };
        let Candidate { mut crash, verdict, activation, stack_end, site, callers } = *candidate;
        // A place has one scope. That of a call also holds for a fault on it, and not the other way round.
        for caller in callers {
            self.ledger.want_scope(self.space.sites.detail(caller).site());
        }
        self.ledger.want_scope(&site);
        // After a stack overflow the lowest bytes are not mapped.
        while crash.stack_start < stack_end && memory.word(crash.stack_start).is_none() {
            crash.stack_start = (crash.stack_start + 1).align_up(PAGE as u64);
        }
        crash.stack_bytes =
            memory.bytes(crash.stack_start, Span { start: crash.stack_start, end: stack_end }.len() as usize);
        crash.message = self.abort_message(memory).filter(|_| crash.signal == SIGABRT);
        if let Some(verdict) = verdict {
            let offence = self.offence(verdict, crash.event, crash.stack, verdict.illegal);
            self.ledger.findings.add(&Offence { activation, faulted: true, ..offence });
        }
        self.ledger.findings.troubled.insert(self.space.fact.id);
        self.ledger.note(Fact::Crash(Box::new(crash)));
    }

    /// glibc keeps its last words for debuggers, behind their length.
    fn abort_message(&self, memory: &Memory) -> Option<RawText> {
        let pointers = self
            .space
            .mappings
            .iter()
            .filter_map(|(mapping, module)| Some(Address(module.abort_message?) + mapping.bias));
        let message = pointers.filter_map(|pointer| memory.word(pointer)).find(|message| *message != 0)?;
        Some(memory.string(Address(message) + 4, LONGEST_MESSAGE).trim_ascii_end().to_vec())
            .filter(|text| !text.is_empty())
    }
}
