//! What is said of the event at which the person stands.

use hunt_replayer::{
    Action, Block, Call, Finding, IncidentKind, Placement, Progress, Span, Step, StepKind, Stopped, Story,
};
use hunt_report::words::{self, Detail};
use hunt_report::{Palette, verdict_lines};
use serde_json::json;

use super::state::Session;
use crate::protocol::outbox::Outbox;
use crate::protocol::request::Reply;

impl Session {
    pub(super) fn crash(&self) -> Option<&'static Story> {
        self.recording.stories().iter().find(|story| story.crash.event == self.here.event.id)
    }

    /// The steps of a chain that are at this event.
    fn steps(&self) -> impl Iterator<Item = (&'static Story, &'static Step)> + use<> {
        let now = self.here.event.id;
        let all = self.recording.stories().iter().flat_map(|story| story.chain.iter().map(move |step| (story, step)));
        all.filter(move |(_, step)| step.event == now)
    }

    fn finding(&self) -> Option<&'static Finding> {
        let findings = self.recording.findings();
        let begins_here = || findings.iter().find(|finding| finding.event == self.here.event.id);
        self.recording.finding_of(&self.here.event).and_then(|index| findings.get(index)).or_else(begins_here)
    }

    /// Its name and its explanation, if the event is a crash or a part of a finding.
    pub(super) fn exception(&self) -> Option<(String, String)> {
        let recording = self.recording;
        if let Some(story) = self.crash() {
            let lead =
                || Some(format!("Its cause is not known. A lead: {}.", words::lead(recording, story.leads.first()?)));
            let why = words::headline(recording, story).or_else(lead).unwrap_or("Its cause is not known.".to_owned());
            let is_main = recording.crash().is_some_and(|crash| crash.event == story.crash.event);
            let lines = [is_main.then(|| words::ending(recording)), Some(why), words::rival(recording, story)];
            return Some((
                words::crash_title(recording, &story.crash),
                Vec::from_iter(lines.into_iter().flatten()).join("\n"),
            ));
        }
        let finding = self.finding()?;
        let (title, extent) = (words::finding_title(recording, finding), words::finding_extent(recording, finding));
        Some((finding.kind.name().to_owned(), format!("{title}\n{extent}")))
    }

    /// The event in one line: as a step of a story, else as itself.
    pub(super) fn sentence(&self) -> String {
        let (recording, event) = (self.recording, &self.here.event);
        let step = self.steps().next().filter(|it| !matches!(it.1.kind, StepKind::Crashed { .. }));
        let lead = || recording.stories().iter().flat_map(|it| it.leads.first()).find(|lead| lead.event == event.id);
        let told = step
            .map(|(story, step)| words::step(recording, story, step))
            .or_else(|| Some(words::lead(recording, lead()?)));
        told.or_else(|| self.finding().filter(|_| self.crash().is_none()).map(|it| words::finding_title(recording, it)))
            .unwrap_or_else(|| words::event(recording, event, Detail::Full))
    }

    /// The block that the event is about.
    pub(super) fn block(&self, progress: Progress) -> Result<Option<Placement>, Stopped> {
        let (recording, event) = (self.recording, &self.here.event);
        let blamed = self.crash().and_then(|story| {
            let cause = story.cause.as_ref().and_then(|it| recording.findings().get(it.finding)?.block);
            story.stale_lead().and_then(|it| it.block()).or(cause).or_else(|| story.leads.first()?.block())
        });
        let named = blamed.or_else(|| self.finding()?.block).map(|block| block.id);
        let id = named.or_else(|| self.steps().find_map(|(_, step)| recording.block_of_step(step)));
        let address = match (id, &event.action) {
            (Some(id), _) | (None, &Action::Block { block: id, .. }) => return recording.placement(id, progress),
            (None, Action::Write { span, .. } | Action::Incident(IncidentKind::BadRead { span, .. })) => span.start,
            _ => return Ok(None),
        };
        Ok(recording.live_in(self.space(), event.id, Span::at(address, 1), progress)?.pop())
    }

    /// The calls that have freed and allocated that block by now, each with a label. This event is left out.
    pub(super) fn past_calls(&self, progress: Progress) -> Result<Vec<(String, Call)>, Stopped> {
        let found = self.block(progress)?.and_then(|it| self.recording.life_of(it)).map(|life| life.block);
        // The history may have been dropped.
        let Some(Block { id, allocated, freed, .. }) = found.or_else(|| self.finding()?.block) else {
            return Ok(Vec::new());
        };
        let calls = [("freed", freed), ("allocated", Some(allocated))].into_iter();
        let past = calls.filter_map(|(verb, call)| Some((verb, call.filter(|it| it.event < self.here.event.id)?)));
        Ok(past.map(|(verb, call)| (format!("block {id} was {verb} at event {}", call.event), call)).collect())
    }

    /// `hits` are the ids of the breakpoints that are the reason.
    pub(super) fn announce(&self, outbox: &Outbox, reason: &str, hits: &[usize]) {
        let text = self.exception().filter(|_| reason == "exception").map(|(name, why)| format!("{name}: {why}"));
        let body = json!({
            "reason": reason,
            "description": format!("event {}: {}", self.here.event.id, self.sentence()),
            "text": text,
            "threadId": self.here.event.thread.0,
            "allThreadsStopped": true,
            "hitBreakpointIds": (!hits.is_empty()).then_some(hits),
        });
        outbox.event("stopped", body);
    }

    /// The first stop. VS Code may ask for no `exceptionInfo` there, so the verdict is in the console too.
    pub fn greet(&self, outbox: &Outbox) {
        outbox.say(&verdict_lines(self.recording, Palette::Plain).join("\n"));
        let hint = if self.crash().is_some() { "Reverse Continue goes back toward the cause. " } else { "" };
        outbox.say(&format!("{hint}This console takes SQL, `report`, `go to event N` and `help`."));
        self.announce(outbox, if self.exception().is_some() { "exception" } else { "entry" }, &[]);
    }

    pub fn exception_info(&self) -> Reply {
        let (name, why) = self.exception().ok_or("this event is no crash, and no part of a finding")?;
        let mode = if self.crash().is_some() { "unhandled" } else { "always" };
        Ok(json!({"exceptionId": name, "description": why, "breakMode": mode}))
    }
}
