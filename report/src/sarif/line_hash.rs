//! `primaryLocationLineHash`, the only fingerprint that GitHub reads.
//!
//! Its upload action works the hash out too, and warns where it gets another, so this has to be its very function: a
//! polynomial over the first characters from the line's start, then the count of lines so far that have that hash.

use std::collections::HashMap;
use std::iter;

use hunt_replayer::{SourceId, StackFrame};

const CHARACTERS: usize = 100;
const BASE: u64 = 37;
const END_OF_FILE: u16 = u16::MAX;

/// The hashes of all lines, for each source that was asked about.
#[derive(Default)]
pub(super) struct LineHashes(HashMap<SourceId, Vec<u64>>);

impl LineHashes {
    /// `None` where the trace lacks the frame's line.
    pub(super) fn of(&mut self, frame: &StackFrame) -> Option<String> {
        let (source, line) = (frame.source?, frame.line?);
        let text = source.text.as_deref()?;
        label(self.0.entry(source.id).or_insert_with(|| hashes(text)), line as usize)
    }
}

fn label(hashes: &[u64], line: usize) -> Option<String> {
    let so_far = hashes.get(..line)?;
    let own = so_far.last()?;
    Some(format!("{own:x}:{}", so_far.iter().filter(|hash| *hash == own).count()))
}

fn hashes(text: &[u8]) -> Vec<u64> {
    let text = String::from_utf8_lossy(text).replace("\r\n", "\n").replace('\r', "\n").replace([' ', '\t'], "");
    let units = Vec::from_iter(text.encode_utf16().chain([END_OF_FILE]));
    let starts = (0..units.len()).filter(|&at| at == 0 || units[at - 1] == u16::from(b'\n'));
    let hash = |start: usize| {
        let window = units[start..].iter().copied().chain(iter::repeat(0)).take(CHARACTERS);
        window.fold(0u64, |hash, unit| hash.wrapping_mul(BASE).wrapping_add(unit.into()))
    };
    starts.map(hash).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hashes_are_those_of_githubs_upload_action() {
        assert_eq!(label(&hashes(b""), 1).unwrap(), "c129715d7a2bc9a3:1");
        for text in [" a\nb\n  \t\tc\n d", "a\r\nb\rc\nd"] {
            let labels = [1, 2, 4].map(|line| label(&hashes(text.as_bytes()), line).unwrap());
            assert_eq!(labels, ["271789c17abda88f:1", "54703d4cd895b18:1", "a23a3dc5e078b07b:1"]);
        }
        assert!(label(&hashes(&b"same\n".repeat(100)), 3).unwrap().ends_with(":3"));
    }
}
