//! One frame of a call stack, with its names and its source.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use encoding_rs::Encoding;
use hunt_traces::read::Tables;
use hunt_traces::{Address, FrameId, Module, Source};

/// A function's part in a call stack. Whatever is `None` is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StackFrame<'a> {
    /// Demangled.
    pub function: Option<&'a str>,
    /// The source file, as it was when the program ran.
    pub source: Option<&'a Source>,
    /// Counted from 1.
    pub line: Option<u32>,
    /// In bytes, counted from 1.
    pub column: Option<u32>,
    /// The executable or library that holds the instruction.
    pub module: Option<&'a Module>,
    /// The instruction's address in the running program; in a caller's frame, that of the call.
    pub pc: Option<Address>,
    /// The instruction's link-time address in its module, as `addr2line` takes it.
    pub offset: Option<u64>,
    /// The function was inlined into that of the next frame, which has the same instruction.
    pub inlined: bool,
    /// The machine code around the instruction.
    pub code: Option<Code<'a>>,
}

/// Machine code as it was when it ran.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Code<'a> {
    /// The address of the first byte, which starts an instruction. The last instruction may be cut off.
    pub start: Address,
    /// The bytes.
    pub bytes: &'a [u8],
}

impl<'a> StackFrame<'a> {
    /// The frames of one instruction, innermost first. There is at least one.
    pub(crate) fn all_at(tables: &'a Tables, id: FrameId) -> impl Iterator<Item = StackFrame<'a>> {
        let frame = tables.frames.get(&id);
        let in_module = frame.and_then(|frame| frame.module);
        let place = frame.and_then(|frame| tables.places.get(&frame.place));
        let bare = StackFrame {
            code: frame
                .zip(place)
                .map(|(frame, place)| Code { start: frame.pc - place.code_before.into(), bytes: &place.code }),
            module: in_module.and_then(|(module, _)| tables.modules.get(&module)),
            pc: frame.map(|frame| frame.pc),
            offset: in_module.map(|(_, offset)| offset),
            ..StackFrame::default()
        };
        let lines = place.map_or(&[][..], |place| &place.lines);
        let described = lines.iter().enumerate().map(move |(index, line)| StackFrame {
            function: line.function.as_deref(),
            source: line.source.and_then(|source| tables.sources.get(&source)),
            line: line.line,
            column: line.column,
            inlined: index + 1 < lines.len(),
            ..bare
        });
        described.chain(lines.is_empty().then_some(bare))
    }

    /// The path of the source file.
    pub fn file(&self) -> Option<&'a Path> {
        self.source.map(|source| path_of(&source.path))
    }

    /// The path of the module.
    pub fn module_path(&self) -> Option<&'a Path> {
        self.module.map(|module| path_of(&module.path))
    }

    /// The frame's line of source, in the file's own encoding and without its line end.
    pub fn source_line(&self) -> Option<&'a [u8]> {
        source_lines(self.source?).nth(self.line?.checked_sub(1)? as usize)
    }
}

/// The lines of a source without their ends. They stay bytes, since that is what a compiler's columns count.
pub fn source_lines(source: &Source) -> impl Iterator<Item = &[u8]> {
    let text = source.text.as_deref().unwrap_or_default();
    let mark = Encoding::for_bom(text).map_or(0, |(_, len)| len);
    text[mark..].split_inclusive(|&byte| byte == b'\n').map(|line| {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        line.strip_suffix(b"\r").unwrap_or(line)
    })
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
