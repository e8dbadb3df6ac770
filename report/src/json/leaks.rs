//! The leaks as JSON.

use hunt_replayer::{Leak, Loss, Recording};
use serde::Serializer;
use serde_json::{Value, json};

use super::{site, stack};

/// One at a time: a suite of processes can have very many.
pub(super) fn leaks<S: Serializer>(recording: &&Recording, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(recording.leaks().iter().zip(recording.losses()).map(|(it, loss)| leak(recording, it, loss)))
}

fn leak(recording: &Recording, leak: &Leak, loss: &Loss) -> Value {
    let lost = loss.last_pointer().map(|last| {
        json!({
            "event": last.event.0,
            "by": if last.was_freed { "free" } else { "write" },
            "address": last.address.to_string(),
            "block": last.block.id.0,
            "stack": stack(recording, last.stack),
        })
    });
    json!({
        "process": leak.process.0,
        "blocks": leak.blocks,
        "bytes": leak.bytes,
        "direct": leak.is_direct(),
        "direct_blocks": leak.direct_blocks,
        "direct_bytes": leak.direct_bytes,
        "block": leak.sample.id.0,
        "type": recording.layout(&leak.sample).map(|layout| layout.bare_name().to_owned()),
        "allocator": recording.routine_name(leak.sample.allocated.routine),
        "allocated": stack(recording, leak.stack),
        "site": site(recording, leak.stack),
        "lost": lost,
        "searched": *loss != Loss::NotSearched,
    })
}
