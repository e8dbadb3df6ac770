//! The files behind the program's executable mappings.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hunt_traces::Span;

use super::descriptor::Descriptor;
use super::tree::Tree;
use crate::maps::Line;
use crate::module::{Module, Modules};
use crate::procfs;

/// Undoes the one escape in the kernel's list of mappings.
fn with_newlines(mut listed: &[u8]) -> Vec<u8> {
    let mut name = Vec::new();
    while let [byte, rest @ ..] = listed {
        let after_newline = listed.strip_prefix(br"\012");
        name.push(if after_newline.is_some() { b'\n' } else { *byte });
        listed = after_newline.unwrap_or(rest);
    }
    name
}

/// The mapping's path, and its file if that can be reached.
fn file_of(line: &Line, tid: i32) -> Option<(PathBuf, Option<File>)> {
    let is_memory = [&b"/memfd:"[..], b"/dev/", b"/SYSV"].iter().any(|prefix| line.name.starts_with(prefix));
    let deleted = line.name.strip_suffix(b" (deleted)");
    let name = with_newlines(deleted.unwrap_or(line.name));
    let path = Path::new(OsStr::from_bytes(&name));
    if !path.is_absolute() || (is_memory && line.permissions[3] == b's') {
        return None;
    }
    let Span { start, end } = line.span;
    let in_root = Path::new(&format!("/proc/{tid}/root")).join(path.strip_prefix("/").ok()?);
    let ways = [
        path.into(),
        in_root,
        format!("/proc/{tid}/exe").into(),
        format!("/proc/{tid}/map_files/{:x}-{:x}", start.0, end.0).into(),
    ];
    let is_file = |way: &&PathBuf| way.metadata().is_ok_and(|status| status.is_file());
    let mut files = ways.iter().filter(is_file).filter_map(|way| File::open(way).ok());
    let same = files.find(|file| file.metadata().is_ok_and(|status| status.ino() == line.inode));
    // Some file systems show another inode in the map than to `stat`.
    let file = same.or_else(|| File::open(Some(&ways[1]).filter(|way| deleted.is_none() && is_file(way))?).ok());
    Some((path.into(), file))
}

pub fn module_of(line: &Line, tid: i32, modules: &Modules) -> Option<(Arc<Module>, u64)> {
    if line.name == b"[vdso]" {
        return Some((modules.get(Path::new("[vdso]"), None), line.span.start.0));
    }
    let (path, file) = file_of(line, tid)?;
    let module = modules.get(&path, file);
    let linked = module.image.as_ref().and_then(|image| image.address_of_offset(line.offset)).unwrap_or(line.offset);
    Some((module, line.span.start.0.wrapping_sub(linked)))
}

/// Whether a mapping of a module holds that file's bytes, and the file is older than the recording. Asking is much
/// quicker than reading them.
pub fn is_pristine(span: Span, module: &Module, tid: i32, tree: &Tree) -> bool {
    let is_old = |status: Metadata| Some(status.ino()) == module.inode && !tree.may_have_made(&status);
    module.path.metadata().is_ok_and(is_old) && procfs::has_only_file_pages(tid, span)
}

/// Whether the mapping's file can be written to without being opened again. A private mapping shows such writes.
pub fn is_open_for_writing(line: &Line, tid: i32, tree: &Tree) -> bool {
    let is_writer = |it: Descriptor| it.status.ino() == line.inode && it.flags() & libc::O_ACCMODE != libc::O_RDONLY;
    let has_descriptor = || Descriptor::all_of(tid).any(is_writer);
    let was_opened = line.inode != 0 && tree.note_run(line.inode);
    // It is made open, and the kernel does not count that as a writer.
    if line.name.starts_with(b"/memfd:") {
        return has_descriptor();
    }
    let Some((_, file)) = file_of(line, tid) else { return was_opened && has_descriptor() };
    // The making of a file is not reported, so any that is new may still be open.
    let is_new = || file.as_ref().and_then(|it| it.metadata().ok()).is_none_or(|it| tree.may_have_made(&it));
    (was_opened || is_new()) && file.as_ref().and_then(has_writer).unwrap_or_else(has_descriptor)
}

/// The kernel grants no lease while any descriptor or shared mapping can write to the file. Closing it ends the lease.
fn has_writer(file: &File) -> Option<bool> {
    // SAFETY: the request touches no memory.
    match unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) } {
        0 => Some(false),
        _ => (io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock).then_some(true),
    }
}
