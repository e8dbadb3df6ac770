//! Signals, and the one among them that kills a process.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Crash, CrashCode, EventId, Fact, RawText, Span, StackId};
use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};

use super::crash_code;
use super::model::Check;
use super::reads::Walks;
use crate::allocators::calls::{call_in_progress, fortified_calls};
use crate::exception::Aborted;
use crate::log::layout::PAGE;
use crate::log::notice::Signal;
use crate::log::site::Site;
use crate::memory::Memory;
use crate::output::{Need, Offence};
use crate::threads::{DetailId, RED_ZONE, Use};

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
    vectors: Vec<u64>,
}

impl Candidate {
    pub fn registers(&self) -> [u64; 16] {
        self.crash.registers.general
    }
}

impl Check<'_> {
    /// A signal has arrived at `stack`, as `event`. `candidate` is the thread's.
    pub fn on_signal(
        &self,
        signal: &Signal,
        stack: StackId,
        event: EventId,
        walks: &Walks,
        candidate: &mut Option<Box<Candidate>>,
    ) {
        let Signal { number, code, address, registers, .. } = *signal;
        if !FATAL.contains(&number) || candidate.as_ref().is_some_and(|earlier| self.repeats(&earlier.crash, signal)) {
            return;
        }
        let (rsp, call) = (registers.rsp(), call_in_progress(self.caller));
        let crash = Crash {
            event,
            thread: self.caller.thread,
            signal: number,
            code,
            address,
            message: None,
            stack,
            registers,
            inside: call.map(|(call, subject)| (call.of.routine, subject)),
            entered_at: call.map_or(event.previous(), |(call, _)| call.entered_at),
            stack_bytes: Vec::new(),
            stack_start: rsp - RED_ZONE,
            return_slots: self.caller.stack.return_slots().take(MOST_CALLS + 1).collect(),
        };
        let verdict = address.filter(|address| self.can_judge(*address) && !self.caller.stack.is_inside_allocator());
        let verdict = verdict.and_then(|address| self.judge_fault(signal, address, walks));
        let verdict = verdict.or_else(|| self.stopped_overflow().filter(|_| number == SIGABRT));
        let stack_end = Address(self.caller.stack.high()).min(rsp + MOST_STACK_BYTES);
        let (site, callers) = (signal.site.clone(), self.caller.stack.call_sites().take(MOST_CALLS).collect());
        let activation = self.caller.stack.activation();
        *candidate = Some(Box::new(Candidate {
            crash,
            verdict,
            activation,
            stack_end,
            site,
            callers,
            vectors: signal.vectors.clone(),
        }));
    }

    /// The overflow that `_FORTIFY_SOURCE` aborts for, if the room that it guards ends with a block.
    fn stopped_overflow(&self) -> Option<Verdict> {
        fortified_calls(self.caller).find_map(|(start, room)| {
            // A pointer to the block's very end has no room left.
            let (_, entry) = self.model.heap.at(start - u64::from(room == 0)).filter(|(_, entry)| entry.is_live())?;
            let end = entry.block.span.end;
            let is_its_end = [1, WIDE_CHARACTER].into_iter().any(|unit| end.0.saturating_sub(start.0) / unit == room);
            is_its_end.then(|| Verdict::against(entry, Span::at(entry.extent().end, 1), Blame::Inside))
        })
    }

    /// A handler that prints a backtrace and raises a signal is not where the program went wrong.
    fn repeats(&self, crash: &Crash, signal: &Signal) -> bool {
        let same_place = (crash.registers.rip, crash.registers.rsp()) == (signal.registers.rip, signal.registers.rsp());
        let stack = &self.caller.stack;
        let is_its_handler = stack.used_by == Use::Handler && self.ledger.paths.is(stack.levels[0].path, crash.stack);
        signal.code <= 0 && (same_place || is_its_handler)
    }

    pub fn on_killed(&mut self, candidate: Option<Box<Candidate>>, signal: i32, memory: &Memory) {
        let Some(candidate) = candidate.filter(|_| FATAL.contains(&signal)) else { return };
        let Candidate { mut crash, verdict, activation, stack_end, site, callers, vectors } = *candidate;
        // A place has one scope. That of a call also holds for a fault on it, and not the other way round.
        for caller in &callers {
            self.ledger.want(self.caller.sites.detail(*caller).site(), Need::Scope);
        }
        self.ledger.want(&site, Need::Scope);
        // After a stack overflow the lowest bytes are not mapped.
        while crash.stack_start < stack_end && memory.word(crash.stack_start).is_none() {
            crash.stack_start = (crash.stack_start + 1).align_up(PAGE as u64);
        }
        crash.stack_bytes =
            memory.bytes(crash.stack_start, Span { start: crash.stack_start, end: stack_end }.len() as usize);
        if crash.signal == SIGABRT {
            let calls = callers.iter().map(|caller| self.caller.sites.detail(*caller).site().pc).collect();
            let aborted = Aborted { crash: &crash, calls, modules: &self.model.mappings, memory };
            crash.message = self.abort_message(memory).or_else(|| aborted.uncaught_exception());
        }
        if let Some(verdict) = verdict {
            let offence = self.offence(verdict, crash.event, crash.stack, verdict.illegal);
            self.ledger.findings.add(&Offence { activation, faulted: true, ..offence });
        }
        self.ledger.findings.troubled.insert(self.model.fact.id);
        let sites = [&site].into_iter().chain(callers.iter().map(|caller| self.caller.sites.detail(*caller).site()));
        self.ledger.note(Fact::CrashCode(CrashCode { vectors, ..crash_code::of(crash.event, sites, memory) }));
        self.ledger.note(Fact::Crash(Box::new(crash)));
    }

    /// glibc keeps its last words for debuggers, behind their length.
    fn abort_message(&self, memory: &Memory) -> Option<RawText> {
        let pointers = self
            .model
            .mappings
            .iter()
            .filter_map(|(mapping, module)| Some(Address(module.abort_message?) + mapping.bias));
        let message = pointers.filter_map(|pointer| memory.word(pointer)).find(|message| *message != 0)?;
        Some(memory.string(Address(message) + 4, LONGEST_MESSAGE).trim_ascii_end().to_vec())
            .filter(|text| !text.is_empty())
    }
}
