//! The bytes of debug sections, decompressed no further than they are read.

use std::io::{self, Cursor, Read};
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::Arc;

use object::read::elf::{CompressionHeader, SectionHeader};
use object::{LittleEndian as LE, elf, pod};

use crate::Image;

/// zlib can do no better, so a header that claims more is damaged.
const BEST_RATIO: u64 = 1032;
/// Debug information seldom shrinks more than this.
const USUAL_RATIO: u64 = 16;

/// A slice that keeps its bytes alive, so that parsed DWARF borrows from nothing.
pub(crate) type Reader = gimli::EndianReader<gimli::LittleEndian, Bytes>;

/// Unlike an `Rc<[u8]>`, this is made from a `Vec` without a copy.
#[derive(Clone, Debug)]
pub(crate) struct Bytes(Rc<Vec<u8>>);

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

// SAFETY: the bytes lie behind an `Rc` that is never borrowed mutably, so moving a `Bytes` does not move them.
unsafe impl gimli::StableDeref for Bytes {}
// SAFETY: a clone shares the same `Rc`, and so the same bytes.
unsafe impl gimli::CloneStableDeref for Bytes {}

pub(crate) fn reader_of(bytes: Vec<u8>) -> Reader {
    Reader::new(Bytes(Rc::new(bytes)), gimli::LittleEndian)
}

/// One section of an image. A section that is absent is empty, and one that is damaged ends early.
pub(crate) enum Section {
    InFile { image: Arc<Image>, offset: u64, len: u64 },
    Loaded(Reader),
    Compressed { stream: io::Take<Box<dyn Read>>, so_far: Vec<u8> },
}

impl Section {
    pub(crate) fn open(image: &Arc<Image>, name: &str) -> Section {
        let standard = image.section(name).and_then(|header| Section::standard(image, header));
        let section = standard.or_else(|| Section::legacy(image, name));
        section.unwrap_or_else(|| Section::Loaded(reader_of(Vec::new())))
    }

    /// All sections of this name, end to end. In a `.dwo` file gcc gives each type unit its own.
    pub(crate) fn joined(image: &Arc<Image>, name: &str) -> Reader {
        if image.sections_named(name).nth(1).is_none() {
            return Section::open(image, name).whole();
        }
        // Headers that all name the same bytes must not multiply them.
        let mut room = image.contents().len();
        let fits =
            |header: &&elf::SectionHeader64<LE>| room.checked_sub(header.sh_size(LE)).map(|it| room = it).is_some();
        let pieces = image.sections_named(name).take_while(fits).filter_map(|header| Section::standard(image, header));
        reader_of(pieces.flat_map(|piece| piece.whole().to_vec()).collect())
    }

    fn standard(image: &Arc<Image>, header: &elf::SectionHeader64<LE>) -> Option<Section> {
        if !header.sh_flags(LE).contains(elf::SHF_COMPRESSED) {
            let (offset, len) = header.file_range(LE)?;
            return Some(Section::InFile { image: Arc::clone(image), offset, len });
        }
        let bytes = reader_of(image.bytes_of(header)?);
        let (compression, _) = pod::from_bytes::<elf::CompressionHeader64<LE>>(&bytes).ok()?;
        let input = bytes.range_from(size_of_val(compression)..);
        let stream: Box<dyn Read> = match compression.ch_type(LE) {
            elf::ELFCOMPRESS_ZLIB => Box::new(Zlib::new(input)),
            elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(Cursor::new(Input(input))).ok()?),
            _ => return None,
        };
        Some(Section::compressed(stream, bytes.len() as u64, compression.ch_size(LE)))
    }

    /// Older toolchains rename the section to `.zdebug_*`, and start it with `ZLIB` and a big-endian size.
    fn legacy(image: &Arc<Image>, name: &str) -> Option<Section> {
        let bytes = reader_of(image.raw_section(&name.replacen('.', ".z", 1))?);
        let (size, input) = bytes.strip_prefix(b"ZLIB")?.split_first_chunk()?;
        let input = bytes.range_from(bytes.len() - input.len()..);
        Some(Section::compressed(Box::new(Zlib::new(input)), bytes.len() as u64, u64::from_be_bytes(*size)))
    }

    fn compressed(stream: Box<dyn Read>, stored: u64, claimed: u64) -> Section {
        // Reserving only saves copies.
        let so_far = crate::room::try_room_for(claimed.min(stored * USUAL_RATIO)).unwrap_or_default();
        Section::Compressed { stream: stream.take(claimed.min(stored * BEST_RATIO)), so_far }
    }

    /// The bytes in `range`, if the section is that long.
    pub(crate) fn read(&mut self, range: Range<usize>) -> Option<Reader> {
        /// Inflate is fast only while it has plenty of room for its output.
        const STEP: usize = 64 << 10;
        match self {
            Section::InFile { image, offset, len } => {
                let start = offset.checked_add(range.start as u64).filter(|_| range.end as u64 <= *len)?;
                image.contents().read(start, range.len() as u64).map(reader_of)
            }
            Section::Loaded(bytes) => bytes.get(range.clone()).map(|_| bytes.range(range)),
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
            Section::InFile { image, offset, len } => reader_of(image.contents().read(offset, len).unwrap_or_default()),
            Section::Loaded(bytes) => bytes,
            Section::Compressed { mut stream, mut so_far } => {
                _ = stream.read_to_end(&mut so_far);
                reader_of(so_far)
            }
        }
    }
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
