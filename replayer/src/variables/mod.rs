//! The values of a frame's arguments and local variables.

mod calls;
mod declared;
mod frames;
mod objects;
mod operands;
mod tree;
mod value;

use hunt_traces::{Address, EventId, Portion, Span, StackId, Storage, ThreadId, Type};

pub(crate) use self::frames::Frames;
pub use self::objects::MemberValue;
pub use self::tree::Object;
pub use self::value::Value;
use self::value::{Decoder, MOST_BYTES};
use crate::Recording;
use crate::history::progress::{Progress, Stopped};

const MOST_PIECES: usize = 64;

/// An argument or a local variable, with its value at some event.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Variable<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type, as the source writes it.
    pub type_name: &'a str,
    /// That type.
    #[doc(hidden)]
    pub of: &'a Type,
    /// Whether the caller passed it.
    pub is_argument: bool,
    /// Where it lies, if that is in memory.
    pub address: Option<Address>,
    /// What it holds.
    pub value: Value<'a>,
    /// For a pointer to a structure in a live block, that structure.
    pub target: Option<Value<'a>>,
}

impl Recording {
    /// The variables of frame number `frame` of `stack`, just before `thread` made the event `at` with that stack.
    ///
    /// There are none without debug information. Unless the trace has all writes, a crash has them all, a bad access
    /// has those that it shows itself, and no other event has any.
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
            let target = self.object_behind(&frames, &value)?;
            let is_argument = variable.is_argument;
            variables.push(Variable { name, type_name, of: its_type, is_argument, address, value, target });
        }
        variables.retain(|it| frames.is_whole() || it.value.is_known());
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
            Storage::Vector(register) => (None, self.piece(frames, depth, Portion::Vector(register), its_type.size)?),
            Storage::Pieces(ref pieces) => {
                let bytes = pieces.iter().take(MOST_PIECES).map(|&(piece, len)| self.piece(frames, depth, piece, len));
                (None, bytes.collect::<Result<Vec<_>, _>>()?.concat())
            }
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
        Ok((address, Decoder::new(self, &|it| frames.block_at(it)).decode(its_type, &bytes, 0)?))
    }

    fn piece(&self, frames: &Frames, depth: usize, piece: Portion, len: u64) -> Result<Vec<Option<u8>>, Stopped> {
        let len = len.min(MOST_BYTES);
        let word = match piece {
            Portion::Memory(base, offset) => match frames.sum(depth, base, offset)? {
                Some(address) => return frames.read(Span::at(Address(address), len)),
                None => None,
            },
            Portion::Value(base, offset) => frames.sum(depth, base, offset)?,
            Portion::Constant(word) => Some(word),
            Portion::Vector(register) => frames.vector(depth, register),
            Portion::Unknown => None,
        };
        Ok((0..len as usize).map(|index| word?.to_le_bytes().get(index).copied()).collect())
    }

    fn object_behind<'a>(&'a self, frames: &Frames, value: &Value) -> Result<Option<Value<'a>>, Stopped> {
        let Value::Pointer(address, Some((block, true))) = value else { return Ok(None) };
        let offset = address.0.wrapping_sub(block.span.start.0);
        let starts_one = |it: &crate::Layout| {
            offset
                .checked_sub(it.offset)
                .is_some_and(|within| within.is_multiple_of(it.of.size) && within / it.of.size < it.count)
        };
        let Some(layout) = self.layout(block).filter(starts_one) else { return Ok(None) };
        let bytes = frames.read(Span::at(*address, layout.of.size.min(MOST_BYTES)).intersect(block.span))?;
        Ok(Some(Decoder::new(self, &|it| frames.block_at(it)).decode(layout.of, &bytes, 0)?).filter(Value::is_known))
    }
}
