//! Asks the replayer where a motion leads. That can take long, so it runs as a task.

use hunt_replayer::{Arrival, Motion, Progress, Stopped, Traveller};

use super::state::{Moment, Place, State};
use crate::format::travel::{dead_end, remark};

pub struct Outcome<'a> {
    pub place: Option<Place<'a>>,
    pub message: Option<String>,
}

pub fn traveller<'a>(state: &State<'a>) -> Traveller<'a> {
    let State { recording, cursor, filter, watch, is_pinned, is_opening, .. } = *state;
    Traveller { recording, now: state.now.event.clone(), cursor, filter, watch, is_pinned, is_opening }
}

pub fn go<'a>(traveller: &Traveller<'a>, motion: Motion, progress: Progress) -> Result<Outcome<'a>, Stopped> {
    Ok(match traveller.go(motion, progress)? {
        Ok(Arrival { event, cursor, remark: said }) => {
            Outcome { place: Some((Moment::of(traveller.recording, event), cursor)), message: said.map(remark) }
        }
        Err(why) => Outcome { place: None, message: Some(dead_end(why, motion, &traveller.filter)) },
    })
}
