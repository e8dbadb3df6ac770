//! A module's machine code and call frame information: from its file, or as far as a trace has kept them.

use std::collections::BTreeMap;
use std::sync::Arc;

use hunt_traces::{FrameRow, FunctionCode, PlaceId};

use crate::Image;
use crate::unwind::{CallFrames, Row};

/// An interpreter's loop has some tens of kilobytes.
const LONGEST_KEPT: u64 = 128 << 10;

pub(crate) enum Code {
    InFile(Arc<Image>, CallFrames),
    /// By start.
    Kept(BTreeMap<u64, FunctionCode>),
}

/// The function that has this address, and the offset there.
fn kept_around(functions: &BTreeMap<u64, FunctionCode>, address: u64) -> Option<(&FunctionCode, usize)> {
    let (start, function) = functions.range(..=address).next_back()?;
    Some((function, (address - start) as usize)).filter(|it| it.1 < function.bytes.len())
}

impl Code {
    pub fn of(image: &Arc<Image>) -> Code {
        Code::InFile(image.clone(), CallFrames::new(image))
    }

    /// Up to `len` bytes.
    pub fn bytes_at(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        match self {
            Code::InFile(image, _) => image.bytes_at(address, len),
            Code::Kept(all) => {
                kept_around(all, address).map(|(it, at)| it.bytes[at..].iter().take(len).copied().collect())
            }
        }
    }

    pub fn row_at(&self, address: u64) -> Option<Row> {
        match self {
            Code::InFile(_, frames) => frames.row_at(address),
            Code::Kept(all) => {
                let (function, offset) = kept_around(all, address)?;
                let row = function.rows.get(function.rows.partition_point(|row| row.end as usize <= offset))?;
                let code = address..function.start.saturating_add(row.end.into());
                Some(Row { code, cfa: row.cfa, saved: row.saved.clone() })
            }
        }
    }

    pub fn is_same_function(&self, address: u64, other: u64) -> bool {
        match self {
            Code::InFile(_, frames) => frames.function_at(address).is_some_and(|it| it.contains(&other)),
            Code::Kept(all) => {
                let [own, other] = [address, other].map(|it| kept_around(all, it).map(|it| it.0.start));
                own.is_some() && own == other
            }
        }
    }

    /// The function around an address, if `is_new` takes its start. Its place is left open.
    pub fn to_keep(&self, address: u64, is_new: impl FnOnce(u64) -> bool) -> Option<FunctionCode> {
        let Code::InFile(image, frames) = self else { return None };
        let extent = frames.function_at(address).filter(|it| is_new(it.start))?;
        let len = extent.end.checked_sub(extent.start).filter(|len| *len <= LONGEST_KEPT)?;
        let to_kept =
            |Row { code, cfa, saved }| FrameRow { end: code.end.wrapping_sub(extent.start) as u32, cfa, saved };
        let rows = frames.rows_of(address).into_iter().map(to_kept).collect();
        let bytes = image.bytes_at(extent.start, len as usize)?;
        Some(FunctionCode { place: PlaceId::default(), start: extent.start, bytes, rows })
    }
}
