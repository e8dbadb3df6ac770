//! The scalar functions. Each gives null for a null argument.

use std::ops::RangeInclusive;
use std::panic::AssertUnwindSafe;

use hunt_replayer::{Address, EventId, ProcessId, SpaceId, Span, StackFrame, StackId};
use rusqlite::functions::{Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result};

use super::source::{Source, interrupted};
use super::table::{Cell, NULL, integer, optional, owned, place};

/// Rebuilding memory takes three bytes for each.
const MOST_BYTES: i64 = 64 << 20;

type Body = fn(&Call) -> Result<Cell<'static>>;

/// Name, number of arguments, and what it does.
const FUNCTIONS: [(&str, RangeInclusive<i32>, Body); 15] = [
    ("bytes_at", 3..=4, bytes_at),
    ("block_at", 2..=3, block_at),
    ("last_event", 0..=0, |call| Ok(integer(call.source.recording.last_event().0))),
    ("as_int", 1..=3, |call| as_integer(call, true)),
    ("as_uint", 1..=3, |call| as_integer(call, false)),
    ("as_float", 1..=3, as_float),
    ("as_text", 1..=3, as_text),
    ("hex_address", 1..=1, |call| Ok(owned(format!("{:#x}", call.integer(0)?)))),
    ("stack_text", 1..=1, stack_text),
    ("stack_function", 1..=1, |call| Ok(place(&call.source.lead(call.stack()?), 0))),
    ("stack_file", 1..=1, |call| Ok(place(&call.source.lead(call.stack()?), 1))),
    ("stack_line", 1..=1, |call| Ok(place(&call.source.lead(call.stack()?), 2))),
    ("site_function", 1..=1, |call| Ok(place(&call.source.site(call.stack()?), 0))),
    ("site_file", 1..=1, |call| Ok(place(&call.source.site(call.stack()?), 1))),
    ("site_line", 1..=1, |call| Ok(place(&call.source.site(call.stack()?), 2))),
];

pub(super) fn register(connection: &Connection, source: &'static Source) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    for (name, counts, body) in FUNCTIONS {
        for count in counts {
            let source = AssertUnwindSafe(source);
            connection.create_scalar_function(name, count, flags, move |context| {
                let has_null = (0..context.len()).any(|index| context.get_raw(index) == ValueRef::Null);
                if has_null { Ok(NULL) } else { body(&Call { name, source: *source, context }) }
            })?;
        }
    }
    Ok(())
}

struct Call<'a> {
    name: &'static str,
    source: &'static Source,
    context: &'a Context<'a>,
}

impl Call<'_> {
    fn wrong(&self, index: usize, wanted: &str) -> Error {
        Error::UserFunctionError(format!("argument {} of {} must be {wanted}", index + 1, self.name).into())
    }

    fn integer(&self, index: usize) -> Result<i64> {
        self.context.get_raw(index).as_i64().map_err(|_| self.wrong(index, "an integer"))
    }

    fn optional(&self, index: usize) -> Result<Option<usize>> {
        let count = || self.integer(index)?.try_into().map_err(|_| self.wrong(index, "0 or more"));
        (index < self.context.len()).then(count).transpose()
    }

    fn stack(&self) -> Result<StackId> {
        Ok(StackId::from_bits(self.integer(0)? as u64))
    }

    /// The event of the first argument, and the address space of the process at `index`.
    fn moment(&self, index: usize) -> Result<Option<(EventId, SpaceId)>> {
        let event = EventId(self.integer(0)? as u64);
        let process = self.optional(index)?.map(|id| ProcessId(id.try_into().unwrap_or(0)));
        Ok(self.source.recording.space_meant(event, process).map(|space| (event, space)))
    }

    /// The part of a blob that `(blob [, offset [, size]])` names, if it has that part.
    fn field(&self) -> Result<Option<&[u8]>> {
        let blob = self.context.get_raw(0).as_blob().map_err(|_| self.wrong(0, "a blob"))?;
        let (rest, size) = (blob.get(self.optional(1)?.unwrap_or(0)..), self.optional(2)?);
        Ok(rest.and_then(|rest| rest.get(..size.unwrap_or(rest.len()))))
    }
}

fn bytes_at(call: &Call) -> Result<Cell<'static>> {
    let (Source { recording, progress, .. }, length) = (call.source, call.integer(2)?);
    if !(0..=MOST_BYTES).contains(&length) {
        return Err(call.wrong(2, &format!("from 0 to {MOST_BYTES}")));
    }
    let span = Span::at(Address(call.integer(1)? as u64), length as u64);
    let Some((event, space)) = call.moment(3)?.filter(|_| span.len() == length as u64) else { return Ok(NULL) };
    let bytes = recording.memory(space, event, span, progress).map_err(interrupted)?;
    Ok(owned(bytes.into_iter().collect::<Option<Vec<u8>>>()))
}

fn block_at(call: &Call) -> Result<Cell<'static>> {
    let (Source { blocks, progress, .. }, address) = (call.source, Address(call.integer(1)? as u64));
    let Some((event, space)) = call.moment(2)? else { return Ok(NULL) };
    Ok(optional(blocks.block_at((space, event), address, progress).map_err(interrupted)?.map(|block| block.id.0)))
}

fn as_integer(call: &Call, is_signed: bool) -> Result<Cell<'static>> {
    if call.optional(2)?.is_some_and(|size| !(1..=8).contains(&size)) {
        return Err(call.wrong(2, "from 1 to 8"));
    }
    let Some(bytes) = call.field()?.filter(|bytes| !bytes.is_empty()) else { return Ok(NULL) };
    let size = bytes.len().min(8);
    let mut word = [if is_signed && bytes[size - 1] >= 0x80 { 0xff } else { 0 }; 8];
    word[..size].copy_from_slice(&bytes[..size]);
    Ok(owned(i64::from_le_bytes(word)))
}

fn as_float(call: &Call) -> Result<Cell<'static>> {
    if call.optional(2)?.is_some_and(|size| size != 4 && size != 8) {
        return Err(call.wrong(2, "4 or 8"));
    }
    let bytes = call.field()?.unwrap_or_default();
    let single = || bytes.try_into().ok().map(|bytes| f64::from(f32::from_le_bytes(bytes)));
    Ok(owned(bytes.try_into().ok().map(f64::from_le_bytes).or_else(single)))
}

fn as_text(call: &Call) -> Result<Cell<'static>> {
    let string = call.field()?.and_then(|bytes| bytes.split(|byte| *byte == 0).next());
    Ok(owned(string.map(|bytes| String::from_utf8_lossy(bytes).into_owned())))
}

fn stack_text(call: &Call) -> Result<Cell<'static>> {
    let frames: Vec<_> = call.source.recording.stack(call.stack()?).frames.iter().map(frame_text).collect();
    Ok(owned(frames.join(" < ")))
}

fn frame_text(frame: &StackFrame) -> String {
    let file = frame.file().and_then(|path| path.file_name()).zip(frame.line);
    let module = frame.module_path().and_then(|path| path.file_name()).zip(frame.offset);
    let place = match (file, module) {
        (Some((file, line)), _) => format!("{}:{line}", file.display()),
        (None, Some((module, offset))) => format!("{}+{offset:#x}", module.display()),
        (None, None) => frame.pc.map_or("?".to_owned(), |pc| format!("{:#x}", pc.0)),
    };
    frame.function.map_or_else(|| place.clone(), |function| format!("{function} ({place})"))
}
