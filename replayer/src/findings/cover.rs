//! Holds many findings or leaks against the rules. Each rule looks at a chain of callers once, however many share it.

use hunt_traces::StackId;

use super::suppress::{LEAK, Rule};
use crate::{Finding, Locator, Recording, StackFrame};

struct Test<'a> {
    rule: &'a Rule,
    /// These find a frame that fits the terms about code, and one that fits `from`.
    code: Locator<'a>,
    origin: Locator<'a>,
}

pub(crate) struct Cover<'a> {
    tests: Vec<Test<'a>>,
    leads: Locator<'a>,
}

impl<'a> Cover<'a> {
    pub fn new(recording: &'a Recording) -> Cover<'a> {
        let finder = |rule: &'a Rule, fits: fn(&Rule, &StackFrame) -> bool| recording.finder(move |it| fits(rule, it));
        let test = |rule| Test { rule, code: finder(rule, Rule::fits_frame), origin: finder(rule, Rule::fits_origin) };
        Cover { tests: recording.suppressions.0.iter().map(test).collect(), leads: recording.locator() }
    }

    pub fn has(&mut self, finding: &Finding) -> bool {
        let origin = finding.block.map(|block| block.allocated.stack);
        self.fits(|kind| kind.is_none_or(|kind| kind == finding.kind.name()), finding.stack, origin)
    }

    /// Whether the leaks of this allocation stack are left out.
    pub fn has_leak(&mut self, stack: StackId) -> bool {
        self.fits(|kind| kind == Some(LEAK), stack, Some(stack))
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
