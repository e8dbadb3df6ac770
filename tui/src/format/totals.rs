//! The live memory by type.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hunt_replayer::{EventId, Motion, Progress, Recording, SpaceId, Span, Stopped};
use hunt_report::printable;
use hunt_report::words::{counted, grouped};

use super::list::{List, Row};

/// Choosing a row puts the cursor on the type's newest block.
pub fn list(recording: &Recording, space: SpaceId, at: EventId, progress: Progress) -> Result<List, Stopped> {
    let (blocks, mut totals) = (recording.live_in(space, at, Span::ALL, progress)?, BTreeMap::new());
    for (index, block) in blocks.iter().enumerate() {
        progress(index as f32 / blocks.len() as f32).then_some(()).ok_or(Stopped)?;
        let (count, bytes, newest) =
            totals.entry(recording.layout(block).map(|it| &it.of.name)).or_insert((0, 0_u64, block));
        (*count, *bytes) = (*count + 1, bytes.saturating_add(block.span.len()));
        *newest = if block.id > newest.id { block } else { newest };
    }
    let mut totals = Vec::from_iter(totals);
    totals.sort_by_key(|(_, (_, bytes, _))| Reverse(*bytes));
    let row = |(name, (count, bytes, newest)): (Option<&String>, (u64, u64, &hunt_replayer::Placement))| Row {
        label: format!("{:>13} B", grouped(bytes)),
        goal: Some(Motion::Event(at, Some(newest.span.start))),
        ..Row::note(format!("{}, {}", name.map_or("of no known type".to_owned(), printable), counted(count, "block")))
    };
    let mut rows = Vec::from_iter(totals.into_iter().map(row));
    rows.extend(rows.is_empty().then(|| Row::note("No block is live.")));
    Ok(List { title: "live memory by type".to_owned(), rows, first_choice: 0 })
}
