//! Functions' names where room is short. What tells two apart is at their end, so that goes last.

use hunt_replayer::{Recording, StackFrame, bare_name};
use hunt_report::{printable, words};
use unicode_width::UnicodeWidthStr;

use super::width::fitted;

/// A name in a line that has several.
const BRIEF: usize = 28;

/// The ways to name a frame's function, from the longest to the shortest.
pub fn choices(frame: &StackFrame) -> Vec<String> {
    let Some((whole, raw)) = words::function(frame).zip(frame.function) else { return vec!["?".to_owned()] };
    let bare = Some(printable(bare_name(raw))).filter(|bare| bare.len() < whole.len() || whole.contains("::"));
    let tails =
        bare.iter().flat_map(|bare| bare.match_indices("::").map(|(index, _)| format!("…{}", &bare[index + 2..])));
    let inlined = frame.inlined.then(|| format!("{whole} (inlined)"));
    let tails = Vec::from_iter(tails);
    inlined.into_iter().chain([whole]).chain(bare).chain(tails).collect()
}

/// The longest of the choices that fits, in exactly `width` columns.
pub fn fitted_name(choices: &[String], width: usize) -> String {
    match choices.iter().find(|name| name.width() <= width) {
        Some(name) => fitted(name, width),
        None => fitted(choices.last().map_or("", |name| name.trim_start_matches('…')), width),
    }
}

/// The function, else the module.
pub fn brief(frame: &StackFrame) -> String {
    let choices = choices(frame);
    match words::module(frame).filter(|_| frame.function.is_none()) {
        Some(module) => module,
        None => {
            fitted_name(&choices[usize::from(frame.inlined && frame.function.is_some())..], BRIEF).trim_end().to_owned()
        }
    }
}

/// The user's callers of frame number `frame`, as `main:27`.
pub fn callers(recording: &Recording, frames: &[StackFrame], frame: usize) -> impl Iterator<Item = String> {
    let callers = frames.iter().skip(frame + 1).take_while(|frame| frame.function != Some("_start"));
    let callers = callers.filter(|frame| !recording.is_foreign(frame));
    callers.map(|it| brief(it) + &it.line.map(|line| format!(":{line}")).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_its_parameters_and_then_its_scopes() {
        let mut frame = StackFrame::default();
        frame.function = Some("shop::cart<int>::refill(long)");
        let names = [29, 18, 13, 7, 4].map(|width| fitted_name(&choices(&frame), width));
        assert_eq!(names, ["shop::cart<int>::refill(long)", "shop::cart::refill", "…cart::refill", "…refill", "ref…"]);
    }
}
