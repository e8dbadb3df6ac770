//! A process's list of its mappings.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use hunt_traces::{Address, Span};

/// Opened early, since a process that changes its user or its root takes the name with it.
pub struct Maps(File);

/// One line of `/proc/PID/maps`.
pub struct Line<'a> {
    pub span: Span,
    pub permissions: &'a [u8],
    pub offset: u64,
    pub inode: u64,
    pub name: &'a [u8],
}

impl Maps {
    pub fn open(pid: i32) -> io::Result<Maps> {
        File::open(format!("/proc/{pid}/maps")).map(Maps)
    }

    /// The list as it is now. Once the first thread has ended, only another's file has it.
    pub fn read(&self, tid: i32) -> Vec<u8> {
        let read = |file: &File| {
            let (mut text, mut piece) = (Vec::new(), [0; 1 << 14]);
            while let Ok(len @ 1..) = file.read_at(&mut piece, text.len() as u64) {
                text.extend_from_slice(&piece[..len]);
            }
            Some(text).filter(|text| !text.is_empty())
        };
        let of_thread = || read(&File::open(format!("/proc/{tid}/maps")).ok()?);
        read(&self.0).or_else(of_thread).unwrap_or_default()
    }
}

pub fn lines(maps: &[u8]) -> impl Iterator<Item = Line<'_>> {
    maps.split(|byte| *byte == b'\n').filter_map(|line| {
        let number = |digits: &[u8], radix| u64::from_str_radix(std::str::from_utf8(digits).ok()?, radix).ok();
        let mut fields = line.splitn(6, |byte| *byte == b' ');
        let mut range = fields.next()?.split(|byte| *byte == b'-');
        let span = Span { start: Address(number(range.next()?, 16)?), end: Address(number(range.next()?, 16)?) };
        let permissions = fields.next().filter(|permissions| permissions.len() == 4)?;
        let (offset, inode) = (number(fields.next()?, 16)?, number(fields.nth(1)?, 10)?);
        Some(Line { span, permissions, offset, inode, name: fields.next().unwrap_or_default().trim_ascii_start() })
    })
}
