//! The values of a frame's arguments and local variables.

mod calls;
mod declared;
mod frames;
mod value;

use hunt_traces::{Address, EventId, Span, StackId, Storage, ThreadId, Type};

pub(crate) use self::frames::Frames;
pub use self::value::Value;
use self::value::{Decoder, MOST_BYTES};
use crate::Recording;
use crate::history::progress::{Progress, Stopped};

/// An argument or a local variable, with its value at some event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Variable<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type, as the source writes it.
    pub type_name: &'a str,
    /// Whether the caller passed it.
    pub is_argument: bool,
    /// Where it lies, if that is in memory.
    pub address: Option<Address>,
    /// What it holds.
    pub value: Value<'a>,
}

impl Recording {
    /// The variables of frame number `frame` of `stack`, just before `thread` made the event `at` with that stack.
    ///
    /// There are none without debug information, and none but at a crash unless the trace has all writes.
    pub fn variables(
        &self,
        (at, thread, stack): (EventId, ThreadId, StackId),
        frame: usize,
        progress: Progress,
    ) -> Result<Vec<Variable<'_>>, Stopped> {
        let Some(frames) = Frames::of(self, at, thread, stack, progress) else { return Ok(Vec::new()) };
        let Some((depth, inlined, position)) = frames.find(frame) else { return Ok(Vec::new()) };
        let all = frames.scope(depth).and_then(|scope| scope.variables.get(inlined)).map_or(&[][..], Vec::as_slice);
        let mut variables = Vec::new();
        for variable in declared::visible(all, &position) {
            let Some(its_type) = self.tables().types.get(&variable.type_id) else { continue };
            let (address, value) = self.evaluate(&frames, depth, &variable.storage, its_type)?;
            let (name, type_name) = (&variable.name, &its_type.name);
            variables.push(Variable { name, type_name, is_argument: variable.is_argument, address, value });
        }
        Ok(variables)
    }

    /// As [`Recording::variables`], for the user's frame.
    pub fn users_variables(
        &self,
        moment: (EventId, ThreadId, StackId),
        progress: Progress,
    ) -> Result<Vec<Variable<'_>>, Stopped> {
        self.variables(moment, self.stack(moment.2).user.unwrap_or(0), progress)
    }

    fn evaluate<'a>(
        &'a self,
        frames: &Frames,
        depth: usize,
        storage: &Storage,
        its_type: &'a Type,
    ) -> Result<(Option<Address>, Value<'a>), Stopped> {
        let (address, bytes) = match *storage {
            Storage::OptimisedOut => return Ok((None, Value::OptimisedOut)),
            Storage::Elsewhere => return Ok((None, Value::NotRecorded)),
            Storage::Constant(ref bytes) => (None, bytes.iter().copied().map(Some).collect()),
            Storage::Value(base, offset) => match frames.sum(depth, base, offset)? {
                Some(word) => (None, word.to_le_bytes().map(Some).to_vec()),
                None => return Ok((None, Value::NotRecorded)),
            },
            Storage::Memory(base, offset) => match frames.sum(depth, base, offset)?.map(Address) {
                Some(address) if frames.is_unset(depth, base, Span::at(address, its_type.size))? => {
                    return Ok((Some(address), Value::Unset));
                }
                Some(address) => (Some(address), frames.read(Span::at(address, its_type.size.min(MOST_BYTES)))?),
                None => return Ok((None, Value::NotRecorded)),
            },
        };
        Ok((address, Decoder::new(self, frames).decode(its_type, &bytes, 0)?))
    }
}
