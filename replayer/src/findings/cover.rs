//! Holds many findings or leaks against the rules. Each rule looks at a chain of callers once, however many share it.

use hunt_traces::{FindingKind, RoutineId, StackId};
use rustc_hash::FxHashMap;

use super::suppress::{LEAK, Rule};
use super::valgrind::Class;
use super::valgrind_frames::Seen;
use crate::{Finding, Locator, Recording, StackFrame};

/// Valgrind itself can be told to keep no more.
const MOST_VALGRIND_FRAMES: usize = 500;
const SYSCALL: [u8; 2] = [0x0f, 0x05];

struct Test<'a> {
    rule: &'a Rule,
    /// These find a frame that fits the terms about code, and one that fits `from`.
    code: Locator<'a>,
    origin: Locator<'a>,
}

pub(crate) struct Cover<'a> {
    tests: Vec<Test<'a>>,
    leads: Locator<'a>,
    recording: &'a Recording,
    /// What Valgrind's rules have said.
    known: FxHashMap<(StackId, Class), bool>,
}

impl<'a> Cover<'a> {
    pub fn new(recording: &'a Recording) -> Cover<'a> {
        let finder = |rule: &'a Rule, fits: fn(&Rule, &StackFrame) -> bool| recording.finder(move |it| fits(rule, it));
        let test = |rule| Test { rule, code: finder(rule, Rule::fits_frame), origin: finder(rule, Rule::fits_origin) };
        let tests = recording.suppressions.rules.iter().map(test).collect();
        Cover { tests, leads: recording.locator(), recording, known: FxHashMap::default() }
    }

    pub fn has(&mut self, finding: &Finding) -> bool {
        let origin = finding.block.map(|block| block.allocated.stack);
        self.fits(|kind| kind.is_none_or(|kind| kind == finding.kind.name()), finding.stack, origin)
            || self.has_every_part(finding)
    }

    /// Valgrind's rules name callers, and one finding may have several. It is left out only if all are named.
    fn has_every_part(&mut self, finding: &Finding) -> bool {
        let recording = self.recording;
        let mut has = |kind: FindingKind, stack: StackId, routine| {
            let frame = StackFrame::all_at(recording.tables(), stack.frame).next().unwrap_or_default();
            let instruction =
                frame.code.zip(frame.pc).and_then(|(it, pc)| it.bytes.get(pc.offset_from(it.start) as usize..));
            let class = match instruction {
                _ if kind.is_free() => Class::Free,
                Some(bytes) if bytes.starts_with(&SYSCALL) => Class::SystemCall,
                _ => Class::Access,
            };
            self.valgrind_has(stack, class, routine)
        };
        !recording.suppressions.valgrinds.is_empty()
            && has(finding.kind, finding.stack, finding.routine)
            && recording.parts_of(finding).all(|part| has(part.kind, part.stack, part.routine))
    }

    fn valgrind_has(&mut self, stack: StackId, class: Class, routine: Option<RoutineId>) -> bool {
        let recording = self.recording;
        let mut rules = recording.suppressions.valgrinds.iter().filter(|rule| rule.classes.contains(&class)).peekable();
        rules.peek().is_some()
            && *self.known.entry((stack, class)).or_insert_with(|| {
                let seen = as_valgrind_sees(recording, stack, class, routine);
                rules.any(|rule| rule.fits(&seen))
            })
    }

    /// Whether the leaks of this allocation stack are left out.
    pub fn has_leak(&mut self, stack: StackId, is_direct: bool) -> bool {
        let class = if is_direct { Class::DirectLeak } else { Class::IndirectLeak };
        self.fits(|kind| kind == Some(LEAK), stack, Some(stack)) || self.valgrind_has(stack, class, None)
    }

    fn fits(&mut self, is_meant: impl Fn(Option<&str>) -> bool, stack: StackId, from: Option<StackId>) -> bool {
        self.tests.iter_mut().filter(|test| is_meant(test.rule.kind)).any(|Test { rule, code, origin }| {
            let fits_code = match rule.is_of_lead {
                _ if rule.fits_frame(&StackFrame::default()) => true,
                true => rule.fits_frame(&self.leads.lead(stack)),
                false => code.has_ranked_frame(stack),
            };
            fits_code && (rule.from.is_none() || from.is_some_and(|from| origin.has_ranked_frame(from)))
        })
    }
}

fn as_valgrind_sees(recording: &Recording, stack: StackId, class: Class, routine: Option<RoutineId>) -> Vec<Seen<'_>> {
    let tables = recording.tables();
    let frames = recording.stacks.calls(&recording.history.trace, stack).flat_map(|call| {
        let symbol = tables.frames.get(&call.frame).and_then(|it| tables.symbols.get(&it.place)).map(|it| &**it);
        StackFrame::all_at(tables, call.frame).map(move |frame| Seen { frame, symbol, stand_in: None })
    });
    let mut seen = Vec::from_iter(frames.take(MOST_VALGRIND_FRAMES));
    let called = routine.and_then(|routine| recording.routine_name(routine));
    let real = seen.iter().position(|it| !it.frame.inlined).filter(|_| class != Class::SystemCall);
    if let Some((at, name)) = real.and_then(|at| Some((at, seen[at].stand_in(class != Class::Access, called)?))) {
        seen[at].stand_in = Some(name);
        seen.drain(..at);
    }
    seen
}
