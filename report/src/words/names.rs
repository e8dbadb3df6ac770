//! How frames, processes and routines are named. Whatever leaves this module is escaped.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use hunt_replayer::{Block, Pool, Process, Recording, RoutineId, Stack, StackFrame, StackId, ThreadId};

use super::escape::printable;
use super::grammar::{block_of, brief};
use super::types;

/// `file:line`, else `module+0x1a2b`, else the address. Files below the program's folder are named from there.
pub fn place(recording: &Recording, frame: &StackFrame) -> String {
    if let (Some(file), Some(line)) = (frame.file(), frame.line) {
        let directory = recording.directory();
        let near = file.strip_prefix(directory).ok().filter(|_| directory.parent().is_some());
        // The Rust library is said to be in a folder that is named after a commit and exists nowhere.
        let in_rust = || Some(file.strip_prefix("/rustc").ok()?.iter().skip(1).collect::<PathBuf>());
        let shown = near.map(PathBuf::from).or_else(in_rust).unwrap_or_else(|| file.into());
        return format!("{}:{line}", printable(shown.as_os_str().as_bytes()));
    }
    match (module(frame), frame.offset, frame.pc) {
        (Some(module), Some(offset), _) => format!("{module}+{offset:#x}"),
        (.., Some(pc)) => pc.to_string(),
        _ => "an unknown place".to_owned(),
    }
}

/// `file:line in function`, or as much of it as is known.
pub fn place_and_function(recording: &Recording, frame: &StackFrame) -> String {
    let place = place(recording, frame);
    function(frame).map_or(place.clone(), |function| format!("{place} in {function}"))
}

/// ` at file:line in function`, or nothing where the stack is unknown.
pub(crate) fn at(recording: &Recording, stack: StackId) -> String {
    let stack = recording.brief_stack(stack);
    stack.lead().map(|frame| format!(" at {}", place_and_function(recording, frame))).unwrap_or_default()
}

/// The function, as short as it must be.
pub fn function(frame: &StackFrame) -> Option<String> {
    Some(brief(without_variant(frame.function?)))
}

/// glibc has a copy of each string function for each kind of processor, such as `__memcpy_avx_unaligned_erms`.
fn without_variant(name: &str) -> &str {
    let split = name.strip_prefix("__").and_then(|name| name.split_once('_'));
    let is_variant = |rest: &str| ["sse", "ssse", "avx", "evex", "erms"].iter().any(|set| rest.starts_with(set));
    split.filter(|(_, rest)| is_variant(rest)).map_or(name, |(function, _)| function)
}

/// The file name of the executable or library.
pub fn module(frame: &StackFrame) -> Option<String> {
    frame.module_path().map(file_name)
}

fn file_name(path: &Path) -> String {
    printable(path.file_name().unwrap_or(path.as_os_str()).as_bytes())
}

/// The function that the user's line called, which made the write or led to it.
pub(crate) fn library_call(stack: &Stack) -> Option<String> {
    let called = stack.frames.get(..stack.user?)?.last()?;
    let module = module(called).filter(|_| !called.inlined);
    match (function(called), module) {
        (Some(function), Some(module)) => Some(format!("{function} ({module})")),
        (function, module) => function.or(module),
    }
}

/// Whether the user's line called the allocator's routine itself.
pub(crate) fn is_called_directly(recording: &Recording, stack: &Stack, routine: RoutineId) -> bool {
    let called = stack.user.and_then(|user| stack.frames.get(user.checked_sub(1)?));
    let name = called.and_then(|frame| frame.function).map(|name| name.trim_start_matches("operator "));
    called.is_none_or(|frame| frame.inlined || frame.pc == stack.frames[0].pc)
        || name == recording.routine_name(routine)
        || name == Some("free")
}

/// The name of the last program that the process ran.
pub fn program(recording: &Recording, process: Option<&Process>) -> String {
    let word = process.and_then(|process| process.command.first()).or(recording.tables().run.command.first());
    word.map_or("the program".to_owned(), |word| file_name(std::ffi::OsStr::from_bytes(word).as_ref()))
}

/// `a 400-byte block`, with its pool where that is not `malloc`'s.
pub(crate) fn block(recording: &Recording, block: &Block) -> String {
    let it = block_of(block.span.len())
        + &types::of_block(recording, block).map(|it| format!(" ({it})")).unwrap_or_default();
    match recording.tables().routines.get(&block.allocated.routine).map(|routine| routine.pool) {
        None | Some(Pool::Malloc) => it,
        Some(Pool::Own(_)) => format!("{it} from {}", routine(recording, Some(block.allocated.routine))),
        Some(pool) => format!("{it} of {} memory", pool.name()),
    }
}

/// The name of an entry point of the allocator.
pub fn routine(recording: &Recording, routine: Option<RoutineId>) -> String {
    printable(routine.and_then(|routine| recording.routine_name(routine)).unwrap_or("the allocator"))
}

/// The event, with its thread and process where the recording has several.
pub(crate) fn moment(recording: &Recording, event: impl std::fmt::Display, thread: ThreadId) -> String {
    let mut shown = format!("event {event}");
    let tables = recording.tables();
    let space = tables.threads.get(&thread).map(|thread| thread.space);
    if tables.threads.values().any(|other| Some(other.space) == space && other.id != thread) {
        shown += &format!(", thread {thread}");
    }
    if let Some(process) = recording.process_of(thread).filter(|_| tables.processes.len() > 1) {
        shown += &format!(", process {} ({}, pid {})", process.id, program(recording, Some(process)), process.pid);
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_function_has_the_name_that_the_user_wrote() {
        let names = ["__memcpy_avx512_unaligned_erms", "__strcpy_evex", "__assert_fail", "blur_avx2"];
        assert_eq!(names.map(without_variant), ["memcpy", "strcpy", "__assert_fail", "blur_avx2"]);
    }
}
