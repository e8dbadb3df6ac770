//! The crashes as JSON, each with its story.

use hunt_replayer::{Field, Hit, Lead, Pointer, Reason, Recording, Rival, Step, Story, Target};
use serde::Serializer;
use serde_json::{Value, json};

use super::variables::variables;
use super::{block, process, stack, text};
use crate::words::{self, signal};

/// One at a time: a suite of processes can have very many.
pub(super) fn crashes<S: Serializer>(recording: &&Recording, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(recording.stories().iter().map(|it| crash(recording, it)))
}

pub(super) fn crash(recording: &Recording, story: &Story) -> Value {
    let crash = &story.crash;
    json!({
        "signal": signal::name(crash.signal),
        "message": crash.message.as_deref().map(text),
        "event": crash.event.0,
        "process": process(recording, crash.thread),
        "thread": crash.thread.0,
        "address": crash.address.map(|address| address.to_string()),
        "inside": crash.inside.and_then(|(routine, _)| recording.routine_name(routine)),
        "stack": stack(recording, crash.stack),
        "variables": variables(recording, (crash.event, crash.thread, crash.stack)),
        "cause": story.cause.as_ref().map(|cause| cause.finding),
        "cause_suppressed": story.suppressed_cause.is_some(),
        "certain": story.is_certain,
        "consequences": story.consequences,
        "evidence": words::evidence(recording, story),
        "damage": damage(recording, story),
        "rival": story.rival.map(|rival| json!({
            "what": words::rival(recording, story),
            "finding": if let Rival::Finding(index) = rival { Some(index) } else { None },
            "block": if let Rival::Stale(it) = rival { Some(block(recording, it)) } else { None },
        })),
        "leads": Vec::from_iter(story.leads.iter().map(|it| lead(recording, it))),
        "chain": Vec::from_iter(story.chain.iter().map(|it| step(recording, story, it))),
        "stack_overflow": story.is_stack_overflow,
        "cut_short": story.is_cut_short,
    })
}

fn step(recording: &Recording, story: &Story, step: &Step) -> Value {
    json!({
        "kind": words::step_kind(step),
        "event": step.event.0,
        "thread": step.thread.0,
        "what": words::step(recording, story, step),
        "address": step.address.map(|address| address.to_string()),
        "block": recording.block_of_step(step).map(|id| id.0),
        "stack": stack(recording, step.stack),
    })
}

pub(super) fn lead(recording: &Recording, lead: &Lead) -> Value {
    let pointer = if let Reason::Stale { kept, .. } = lead.reason { kept } else { None };
    json!({
        "kind": words::lead_kind(lead),
        "event": lead.event.0,
        "why": words::lead(recording, lead),
        "address": lead.address().map(|address| address.to_string()),
        "stack": stack(recording, lead.stack),
        "block": lead.block().map(|it| block(recording, it)),
        "kept": pointer.map(|it| kept(recording, it)),
    })
}

pub(super) fn kept(recording: &Recording, pointer: Pointer) -> Value {
    json!({
        "event": pointer.event.0,
        "address": pointer.address.to_string(),
        "stack": stack(recording, pointer.stack),
        "holder": pointer.holder.and_then(|it| recording.life_of(it)).map(|life| block(recording, life.block)),
    })
}

fn damage(recording: &Recording, story: &Story) -> Option<Vec<Value>> {
    let cause = story.cause.as_ref()?;
    let finding = recording.findings().get(cause.finding)?;
    let hit = |hit: &Hit| {
        let (target, block) = match hit.target {
            Target::Padding => ("padding", None),
            Target::Field(Field::Size, block) => ("size-field", block),
            Target::Field(_, block) => ("link", block),
            Target::TopSize => ("top-size", None),
            Target::Block(block) => ("block", Some(block)),
            Target::Freed(block) => ("freed", Some(block)),
            _ if !recording.knows_all_blocks(finding.thread, hit.event) => ("unknown", None),
            _ => ("unused", None),
        };
        json!({
            "address": hit.span.start.to_string(),
            "size": hit.span.len(),
            "event": hit.event.0,
            "target": target,
            "block": block.map(|block| block.id.0),
            "field": block.and_then(|it| recording.part_at(&it, hit.span.start.0.checked_sub(it.span.start.0)?, hit.span.len())).map(|it| it.field()),
            "old": hit.word.map(|(old, _)| format!("{old:#x}")),
            "new": hit.word.map(|(_, new)| format!("{new:#x}")),
            "fatal": cause.hit.as_ref().is_some_and(|fatal| fatal.span.overlaps(hit.span)),
        })
    };
    Some(recording.damage(finding).hits.iter().map(hit).collect())
}
