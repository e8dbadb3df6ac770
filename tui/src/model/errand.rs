//! What a command asks of the replayer. That can take long, so it runs as a task.

use hunt_replayer::{Arrival, DeadEnd, Motion, Progress, Stopped, Traveller};

use super::command::Topic;
use super::state::{Moment, State};
use crate::format::list::List;
use crate::format::travel::{dead_end, remark};
use crate::format::value::Format;
use crate::format::{explain, registers, survey, totals};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    Go(Motion),
    List(Topic),
}

#[allow(clippy::large_enum_variant, reason = "there is one at a time")]
pub enum Outcome<'a> {
    /// With what there is to say of it.
    Arrived(Motion, Moment<'a>, Arrival, Option<String>),
    Listed(Topic, List),
    Failed(String),
}

pub fn traveller<'a>(state: &State<'a>) -> Traveller<'a> {
    let State { recording, cursor, filter, watch, is_pinned, is_opening, step, .. } = *state;
    let text = state.output_text.clone().unwrap_or_default();
    Traveller { recording, now: state.now.event.clone(), cursor, filter, watch, text, is_pinned, is_opening, step }
}

/// The work, with all that it needs of the state.
pub fn work<'a>(errand: Errand, state: &State<'a>) -> impl FnOnce(Progress) -> Result<Outcome<'a>, Stopped> + use<'a> {
    let (traveller, story, format) = (traveller(state), state.story, state.format);
    move |progress| match errand {
        Errand::Go(motion) => go(&traveller, motion, progress),
        Errand::List(topic) => Ok(match list(&traveller, topic, story, format, progress)? {
            Ok(list) => Outcome::Listed(topic, list),
            Err(why) => Outcome::Failed(dead_end(&traveller, why)),
        }),
    }
}

pub fn go<'a>(traveller: &Traveller<'a>, motion: Motion, progress: Progress) -> Result<Outcome<'a>, Stopped> {
    Ok(match traveller.go(motion, progress)? {
        Ok(arrival) => {
            let moment = Moment::of(traveller.recording, arrival.event.clone()).judged(traveller.recording);
            let message = arrival.remark.map(remark);
            Outcome::Arrived(motion, moment, arrival, message)
        }
        Err(why) => Outcome::Failed(dead_end(traveller, why)),
    })
}

fn list(
    traveller: &Traveller,
    topic: Topic,
    story: Option<usize>,
    format: Format,
    progress: Progress,
) -> Result<Result<List, DeadEnd>, Stopped> {
    let (recording, now) = (traveller.recording, traveller.now.id);
    Ok(match topic {
        Topic::Explanation => Ok(explain::list(recording, story, traveller.step, now)),
        Topic::Pointers => traveller.referrers(progress)?.map(|all| survey::referrers(recording, &all, now)),
        Topic::Writes => {
            let size = Some(format.size()).filter(|size| *size > 1);
            traveller.word_history(size, progress)?.map(|history| survey::history(recording, &history, format, now))
        }
        Topic::Types => {
            let space = recording.space_of(traveller.now.thread).unwrap_or_default();
            Ok(totals::list(recording, space, now, progress)?)
        }
        Topic::Registers => match story.and_then(|index| recording.stories().get(index)) {
            Some(story) => Ok(registers::list(recording, &story.crash, progress)?),
            None => Err(DeadEnd::NoCrash),
        },
    })
}
