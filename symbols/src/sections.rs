//! The bytes of debug sections, decompressed no further than they are read.

use std::io::{self, Cursor, Read};
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::Arc;

use object::read::elf::{CompressionHeader, SectionHeader};
use object::{LittleEndian as LE, elf};

use crate::Image;

/// A slice that keeps its bytes alive, so that parsed DWARF borrows from nothing.
pub(crate) type Reader = gimli::EndianReader<gimli::LittleEndian, Bytes>;

#[derive(Clone, Debug)]
pub(crate) enum Bytes {
    /// The parser clones readers all the time; the `Rc` spares it an atomic operation for each.
    #[allow(clippy::redundant_allocation)]
    Mapped(Rc<Arc<Image>>),
    Owned(Rc<Vec<u8>>),
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Bytes::Mapped(image) => image.data(),
            Bytes::Owned(bytes) => bytes,
        }
    }
}

// SAFETY: the bytes lie behind an `Rc` that is never borrowed mutably, so moving a `Bytes` does not move them.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the same `Rc`, and so the same bytes.
unsafe impl gimli::CloneStableDeref for Bytes {}

pub(crate) fn reader_of(bytes: Vec<u8>) -> Reader {
    Reader::new(Bytes::Owned(Rc::new(bytes)), gimli::LittleEndian)
}

/// One section of an image. A section that is absent is empty, and one that is damaged ends early.
pub(crate) enum Section {
    Plain(Reader),
    Compressed { stream: io::Take<Box<dyn Read>>, so_far: Vec<u8> },
}

impl Section {
    pub(crate) fn open(image: &Arc<Image>, name: &str) -> Section {
        let section = Section::standard(image, name).or_else(|| Section::legacy(image, name));
        section.unwrap_or_else(|| Section::Plain(reader_of(Vec::new())))
    }

    fn standard(image: &Arc<Image>, name: &str) -> Option<Section> {
        let (_, header) = image.sections().section_by_name(LE, name.as_bytes())?;
        let Some((compression, offset, len)) = header.compression(LE, image.data()).ok()? else {
            let (offset, len) = header.file_range(LE)?;
            return Some(Section::Plain(mapped(image, offset, len)?));
        };
        let input = mapped(image, offset, len)?;
        let stream: Box<dyn Read> = match compression.ch_type(LE) {
            elf::ELFCOMPRESS_ZLIB => Box::new(Zlib::new(input)),
            elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(Cursor::new(Input(input))).ok()?),
            _ => return None,
        };
        Some(Section::compressed(stream, compression.ch_size(LE)))
    }

    /// Older toolchains rename the section to `.zdebug_*`, and start it with `ZLIB` and a big-endian size.
    fn legacy(image: &Arc<Image>, name: &str) -> Option<Section> {
        let (_, header) = image.sections().section_by_name(LE, name.replacen('.', ".z", 1).as_bytes())?;
        let (offset, len) = header.file_range(LE)?;
        let bytes = mapped(image, offset, len)?;
        let (size, input) = bytes.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        let input = bytes.range_from(bytes.len() - input.len()..);
        Some(Section::compressed(Box::new(Zlib::new(input)), u64::from_be_bytes(*size)))
    }

    fn compressed(stream: Box<dyn Read>, size: u64) -> Section {
        // Reserving saves copies, but a damaged header can claim any size: on failure the buffer just grows as needed.
        let mut so_far = Vec::new();
        _ = so_far.try_reserve_exact(usize::try_from(size).unwrap_or(0));
        Section::Compressed { stream: stream.take(size), so_far }
    }

    /// The bytes in `range`, if the section is that long.
    pub(crate) fn read(&mut self, range: Range<usize>) -> Option<Reader> {
        /// Inflate is fast only while it has plenty of room for its output.
        const STEP: usize = 64 << 10;
        match self {
            Section::Plain(bytes) => bytes.get(range.clone()).map(|_| bytes.range(range)),
            Section::Compressed { stream, so_far } => {
                if let Some(missing @ 1..) = range.end.checked_sub(so_far.len()) {
                    _ = stream.take(missing.max(STEP) as u64).read_to_end(so_far);
                }
                Some(reader_of(so_far.get(range)?.to_vec()))
            }
        }
    }

    pub(crate) fn whole(self) -> Reader {
        match self {
            Section::Plain(bytes) => bytes,
            Section::Compressed { mut stream, mut so_far } => {
                _ = stream.read_to_end(&mut so_far);
                reader_of(so_far)
            }
        }
    }
}

fn mapped(image: &Arc<Image>, offset: u64, len: u64) -> Option<Reader> {
    let range = usize::try_from(offset).ok()?..usize::try_from(offset.checked_add(len)?).ok()?;
    image.data().get(range.clone())?;
    Some(Reader::new(Bytes::Mapped(Rc::new(Arc::clone(image))), gimli::LittleEndian).range(range))
}

struct Input(Reader);

impl AsRef<[u8]> for Input {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

struct Zlib {
    input: Reader,
    state: zlib_rs::Inflate,
}

impl Zlib {
    fn new(input: Reader) -> Zlib {
        const LARGEST_WINDOW_BITS: u8 = 15;
        Zlib { input, state: zlib_rs::Inflate::new(true, LARGEST_WINDOW_BITS) }
    }
}

impl Read for Zlib {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let before = self.state.total_out();
        let rest = self.input.get(self.state.total_in() as usize..).unwrap_or_default();
        let status = self.state.decompress(rest, output, zlib_rs::InflateFlush::NoFlush);
        status.map_err(|error| io::Error::other(error.as_str()))?;
        Ok((self.state.total_out() - before) as usize)
    }
}
