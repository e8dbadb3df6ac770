//! The framing of a trace file, and its limits.

use crate::varint::take_array;

/// The format version that this build writes.
pub const VERSION: u32 = 2;

/// As in PNG, the odd bytes show at once when a transfer has treated the file as text.
pub(crate) const MAGIC: [u8; 8] = *b"\x89HUNT\r\n\x1a";
pub(crate) const FILE_HEADER_LEN: usize = 16;
pub(crate) const CHUNK_MAGIC: [u8; 4] = *b"\xc4HNK";

/// Small enough to decode in a few milliseconds, large enough for the predictors to warm up.
pub const MAX_CHUNK_EVENTS: usize = 1 << 18;
/// Frames beyond this many are cut off.
pub const MAX_STACK_DEPTH: usize = 1 << 16;
/// An address space inherits from at most this many generations of forks.
pub const MAX_FORK_DEPTH: usize = 1 << 12;
/// A reader refuses a section that is longer than this when unpacked.
pub(crate) const MAX_SECTION_LEN: usize = 64 << 20;
pub(crate) const MAX_SECTIONS: usize = 15;
/// What a reader keeps in memory unpacks to at most this many times its stored length, so that a small file cannot
/// take much. The writer pads what compresses better.
const MAX_RATIO: usize = 64;
/// A section up to this length may compress as well as it likes.
const UNPADDED_LEN: usize = 4096;
/// No column of a chunk's writes takes more bytes for each write: a second word, with its control byte.
const MAX_COLUMN_WIDTH: usize = 9;
/// No single write is longer; the recorder splits them.
pub(crate) const MAX_WRITE_LEN: u64 = 1 << 20;
/// Ids stay far below the point at which sums of them would overflow.
const MAX_ID: u64 = 1 << 60;

/// Whether a file that starts with these bytes is a trace.
pub fn has_magic(start: &[u8]) -> bool {
    start.starts_with(&MAGIC)
}

pub(crate) fn file_header() -> [u8; FILE_HEADER_LEN] {
    let mut header = [0; FILE_HEADER_LEN];
    header[..8].copy_from_slice(&MAGIC);
    header[8..12].copy_from_slice(&VERSION.to_le_bytes());
    let checksum = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&checksum.to_le_bytes());
    header
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ChunkKind {
    Facts = 1,
    Paths = 2,
    Events = 3,
    /// A piece of the list of blocks that are live just after the event `first`. `count` is the piece's number.
    Checkpoint = 4,
    /// `first` unused bytes, counting its own header.
    Padding = 5,
    /// Events up to `first` may have been dropped. It is the first chunk, and is rewritten in place.
    Horizon = 6,
    /// Of the `count` chunks that have the events from `first` to `first_block`.
    Summary = 7,
}

impl ChunkKind {
    /// The fewest bytes in which a section of `len` bytes may be stored.
    pub fn least_stored_len(self, section: usize, len: usize) -> usize {
        // The columns of a loop's writes shrink to almost nothing, and are held only a chunk at a time.
        let is_of_writes = self == ChunkKind::Events && section >= Section::Tokens as usize;
        if is_of_writes || len <= UNPADDED_LEN { 0 } else { len.div_ceil(MAX_RATIO) }
    }
}

/// The sections of an events chunk, in order. A question about blocks or addresses unpacks only the first few.
#[derive(Clone, Copy)]
pub(crate) enum Section {
    WriteFootprint,
    BlockFootprint,
    Threads,
    Ties,
    Incidents,
    Blocks,
    BlockNumbers,
    /// The first of the writes' columns: tokens, callers, controls, addresses, values, second words and long data.
    Tokens,
    LongData = MAX_SECTIONS as isize - 2,
    /// The long data that comes in whole words. Version 1 has it with the rest.
    LongWords,
}

/// The first byte of a section that is no zstd frame.
pub(crate) mod packing {
    pub const NONE: u8 = 0;
    pub const STRIDES: u8 = 1;
}

/// In a write's token: the callers differ from the previous write's.
pub(crate) const NEW_CALLERS: u16 = 0x8000;
/// In a write's token: the site is too large, and follows in the callers' section.
pub(crate) const LONG_SITE: u16 = 0x7fff;

/// In the place of a token: the next writes repeat those of one round before, each a step further.
pub(crate) const LOOP: u16 = 0;
/// A round has at most this many writes.
pub(crate) const LONGEST_ROUND: usize = 8;

/// What follows the token of a loop, in the callers' section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Loop {
    pub writes: u16,
    pub round: u8,
    pub step: u64,
    /// Without one, the values are with the long data.
    pub value_step: Option<u64>,
}

impl Loop {
    pub fn to_words(self) -> [(u64, usize); 3] {
        let head = u64::from(self.writes) | u64::from(self.round) << 16 | u64::from(self.value_step.is_some()) << 24;
        [(head, 4), (self.step, 8), self.value_step.map_or((0, 0), |step| (step, 8))]
    }

    pub fn take(input: &mut &[u8]) -> Option<Loop> {
        let [low, high, round, has_value_step] = take_array(input)?;
        let mut word = || take_array(input).map(u64::from_le_bytes);
        let (writes, step) = (u16::from_le_bytes([low, high]), word()?);
        let value_step = if has_value_step == 0 { None } else { Some(word()?) };
        (writes > 0 && (1..=LONGEST_ROUND).contains(&round.into())).then_some(Loop { writes, round, step, value_step })
    }
}

/// The first byte of a block event.
pub(crate) mod block_tag {
    pub const ALLOCATED: u8 = 0;
    pub const RESIZED: u8 = 1;
    pub const FREED: u8 = 2;
    pub const WIDENED: u8 = 3;
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SectionEntry {
    pub unpacked_len: u32,
    pub stored_len: u32,
    pub checksum: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct ChunkHeader {
    pub kind: ChunkKind,
    /// The first event or path; for facts, the chunk's number among those of its kind.
    pub first: u64,
    pub count: u32,
    /// The id that the chunk's first allocation has, or would have.
    pub first_block: u64,
    pub sections: Vec<SectionEntry>,
}

impl ChunkHeader {
    const FIXED_LEN: usize = 26;
    pub const MAX_LEN: usize = Self::len_with(MAX_SECTIONS);
    pub const BARE_LEN: usize = Self::len_with(0);

    /// The header of a chunk without sections.
    pub fn bare(kind: ChunkKind, first: u64) -> ChunkHeader {
        ChunkHeader { kind, first, count: 0, first_block: 0, sections: Vec::new() }
    }

    /// Whether a piece of a checkpoint is its last.
    pub fn ends_checkpoint(&self) -> bool {
        self.first_block == 1
    }

    const fn len_with(sections: usize) -> usize {
        Self::FIXED_LEN + 12 * sections + 4
    }

    pub fn len(&self) -> usize {
        Self::len_with(self.sections.len())
    }

    /// Where section `index` starts, from the start of the chunk; one past the last gives the chunk's length.
    pub fn offset_of(&self, index: usize) -> u64 {
        self.len() as u64 + self.sections[..index].iter().map(|entry| u64::from(entry.stored_len)).sum::<u64>()
    }

    pub fn chunk_len(&self) -> u64 {
        self.offset_of(self.sections.len()).max(if self.kind == ChunkKind::Padding { self.first } else { 0 })
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = CHUNK_MAGIC.to_vec();
        bytes.extend([self.kind as u8, self.sections.len() as u8]);
        bytes.extend(self.count.to_le_bytes());
        bytes.extend(self.first.to_le_bytes());
        bytes.extend(self.first_block.to_le_bytes());
        for entry in &self.sections {
            bytes.extend([entry.unpacked_len, entry.stored_len, entry.checksum].map(u32::to_le_bytes).as_flattened());
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// `None` unless `bytes` start with a whole header that is intact. It may still be beyond the limits.
    pub fn parse(bytes: &[u8]) -> Option<ChunkHeader> {
        let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let long = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let (kind, section_count) = match *bytes.strip_prefix(&CHUNK_MAGIC)?.first_chunk()? {
            [1, 1] => (ChunkKind::Facts, 1),
            [2, 1] => (ChunkKind::Paths, 1),
            [3, count] if (MAX_SECTIONS - 1..=MAX_SECTIONS).contains(&count.into()) => {
                (ChunkKind::Events, count.into())
            }
            [4, 1] => (ChunkKind::Checkpoint, 1),
            [5, 0] => (ChunkKind::Padding, 0),
            [6, 0] => (ChunkKind::Horizon, 0),
            [7, 5] => (ChunkKind::Summary, 5),
            _ => return None,
        };
        let checked_len = Self::len_with(section_count) - 4;
        if word(checked_len)? != crc32fast::hash(&bytes[..checked_len]) {
            return None;
        }
        let entry =
            |at| Some(SectionEntry { unpacked_len: word(at)?, stored_len: word(at + 4)?, checksum: word(at + 8)? });
        let sections = (0..section_count).map(|index| entry(Self::FIXED_LEN + 12 * index)).collect::<Option<_>>()?;
        Some(ChunkHeader { kind, count: word(6)?, first: long(10)?, first_block: long(18)?, sections })
    }

    pub fn is_within_limits(&self) -> bool {
        let fits = |(index, entry): (usize, &SectionEntry)| {
            let (len, stored_len) = (entry.unpacked_len as usize, entry.stored_len as usize);
            let is_column = (Section::Tokens as usize..Section::LongData as usize).contains(&index);
            len <= if is_column { MAX_COLUMN_WIDTH * self.count as usize } else { MAX_SECTION_LEN }
                && (self.kind.least_stored_len(index, len)..=MAX_SECTION_LEN).contains(&stored_len)
        };
        self.count as usize <= MAX_CHUNK_EVENTS
            && self.first.max(self.first_block) < MAX_ID
            && self.sections.iter().enumerate().all(fits)
    }
}
