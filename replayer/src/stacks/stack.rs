//! Turns a stack's id into frames, and picks the user's among them.

use std::sync::{Mutex, PoisonError};

use hunt_traces::read::Trace;
use hunt_traces::{MAX_STACK_DEPTH, ModuleId, Owner, PathId, StackId};
use rustc_hash::FxHashSet;

use super::frame::{StackFrame, path_of};
use super::own_code::{OwnCode, has_users_file};
use super::ranking::{HIGHEST_RANK, Ranking};
use crate::history::cache::Cache;

/// Room for eight million paths.
const PATH_CACHE_BYTES: usize = 64 << 20;

/// A brief stack has at least this many of the innermost frames.
pub(crate) const NEAR: usize = 16;

/// A call stack.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stack<'a> {
    /// Innermost first; each inlined call has a frame of its own.
    pub frames: Vec<StackFrame<'a>>,
    /// The callers of the last frame are unknown.
    pub truncated: bool,
    /// The index of the user's frame: the first in the given [`OwnCode`], else the first whose file is outside system
    /// and toolchain folders, else the main executable's innermost.
    pub user: Option<usize>,
}

impl<'a> Stack<'a> {
    /// The frame to show first: the user's, else the innermost.
    pub fn lead(&self) -> Option<&StackFrame<'a>> {
        self.frames.get(self.user.unwrap_or(0))
    }

    /// For a call of the allocator: without a frame of the user's, the caller leads, and not the allocator itself.
    #[must_use]
    pub fn beyond_allocator(self) -> Stack<'a> {
        let module = |frame: &StackFrame| frame.module.map(|module| module.id);
        let outside = self.frames.iter().position(|frame| module(frame) != module(&self.frames[0]));
        let caller = self.frames.iter().position(|frame| !frame.inlined).map(|own| own + 1);
        Stack { user: self.user.or(outside).or(caller.filter(|it| *it < self.frames.len())), ..self }
    }

    /// Whether the innermost instruction belongs to a library function that was called, such as `memcpy`.
    /// Library code that was inlined into the user's function does not count.
    pub fn ends_in_library(&self) -> bool {
        self.user.is_none_or(|user| self.frames.iter().take(user).any(|frame| !frame.inlined))
    }
}

/// What resolving needs beside the trace.
pub(crate) struct Stacks {
    own_code: OwnCode,
    executables: FxHashSet<ModuleId>,
    paths: Cache<usize, Vec<StackId>>,
    users: Mutex<Ranking>,
}

impl Stacks {
    pub fn new(trace: &Trace, own_code: OwnCode) -> Stacks {
        let executables = trace.tables().spaces.values().filter_map(|space| space.executable).collect();
        let paths = Cache::new(PATH_CACHE_BYTES, |paths: &Vec<_>| size_of_val(paths.as_slice()));
        Stacks { own_code, executables, paths, users: Mutex::default() }
    }

    /// The innermost frames, and then the one of the rest that has the best claim to be the user's.
    pub fn abridge<'a>(&self, trace: &'a Trace, id: StackId) -> Stack<'a> {
        let (mut frames, mut is_whole) = (Vec::new(), false);
        for call in self.calls(trace, id) {
            if frames.len() >= NEAR {
                let mut users = self.users.lock().unwrap_or_else(PoisonError::into_inner);
                let best = users.best(trace.tables(), call, |path| self.path(trace, path), |it| self.rank(trace, it));
                frames.extend(best.and_then(|best| best.resolve(trace.tables())));
                break;
            } else if call.frame.0 != 0 {
                frames.extend(StackFrame::all_at(trace.tables(), call.frame).take(MAX_STACK_DEPTH - NEAR));
            }
            is_whole = call.callers == PathId::ROOT;
        }
        Stack { user: self.user_among(trace, &frames), frames, truncated: !is_whole }
    }

    pub fn resolve<'a>(&self, trace: &'a Trace, id: StackId) -> Stack<'a> {
        let (mut frames, mut is_whole) = (Vec::new(), false);
        for StackId { frame, callers } in self.calls(trace, id) {
            // Frame 0 is no frame: the stack of an event that the recorder could not place.
            if frame.0 != 0 {
                frames.extend(StackFrame::all_at(trace.tables(), frame).take(MAX_STACK_DEPTH + 1 - frames.len()));
            }
            if frames.len() > MAX_STACK_DEPTH {
                frames.pop();
                break;
            }
            is_whole = callers == PathId::ROOT;
        }
        Stack { user: self.user_among(trace, &frames), frames, truncated: !is_whole }
    }

    /// A stack and then each of its callers' stacks, up to the limit on depth.
    pub fn calls(&self, trace: &Trace, id: StackId) -> impl Iterator<Item = StackId> {
        std::iter::successors(Some(id), move |stack| self.path(trace, stack.callers)).take(MAX_STACK_DEPTH)
    }

    /// `None` where the callers were not recorded, or their chunk is damaged.
    pub fn path(&self, trace: &Trace, path: PathId) -> Option<StackId> {
        let (number, first) = trace.path_chunk(path).filter(|_| path >= PathId::FIRST)?;
        let chunk = self.paths.get(number, || trace.paths(number).unwrap_or_default());
        chunk.get(path.0.checked_sub(first.0)? as usize).copied()
    }

    pub fn is_foreign(&self, trace: &Trace, frame: &StackFrame) -> bool {
        let is_own = match frame.source {
            Some(_) => has_users_file(frame, path_of(&trace.tables().run.directory)),
            None => !frame.module_path().is_some_and(|path| Owner::of(path) != Owner::User),
        };
        !is_own && !self.own_code.holds(frame)
    }

    fn user_among(&self, trace: &Trace, frames: &[StackFrame]) -> Option<usize> {
        let (mut user, mut best) = (None, 0);
        for (index, frame) in frames.iter().enumerate() {
            match self.rank(trace, frame) {
                HIGHEST_RANK => return Some(index),
                rank if rank > best => (user, best) = (Some(index), rank),
                _ => {}
            }
        }
        user
    }

    /// How strong a frame's claim is to be the user's.
    pub fn rank(&self, trace: &Trace, frame: &StackFrame) -> u8 {
        if self.own_code.holds(frame) {
            HIGHEST_RANK
        } else if has_users_file(frame, path_of(&trace.tables().run.directory)) {
            HIGHEST_RANK - u8::from(self.own_code.is_given())
        } else {
            frame.module.is_some_and(|module| self.executables.contains(&module.id)).into()
        }
    }
}
