//! Real memory, set aside to check a trace against. It is no part of the trace.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};

use crate::{EventId, SpaceId, Span};

/// Some of a process's memory, as it was just after an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub space: SpaceId,
    pub at: EventId,
    /// Sorted, and apart.
    pub spans: Vec<Span>,
    /// The bytes of the spans, one after another.
    #[serde(skip)]
    pub bytes: Vec<u8>,
}

impl Snapshot {
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        for part in [&postcard::to_stdvec(self).map_err(io::Error::other)?, &self.bytes] {
            let packed = zstd::encode_all(part.as_slice(), 1)?;
            out.write_all(&packed.len().to_le_bytes())?;
            out.write_all(&packed)?;
        }
        Ok(())
    }

    pub fn read_from(input: &mut impl Read) -> io::Result<Snapshot> {
        let mut part = || {
            let mut len = [0; 8];
            input.read_exact(&mut len)?;
            zstd::decode_all(input.by_ref().take(u64::from_le_bytes(len)))
        };
        let head: Snapshot = postcard::from_bytes(&part()?).map_err(io::Error::other)?;
        Ok(Snapshot { bytes: part()?, ..head })
    }
}
