//! One mapped ELF file.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fmt, io};

use memmap2::Mmap;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64};
use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader, SectionHeader, SectionTable};

pub(crate) type Header = FileHeader64<LE>;

const PAGE_SIZE: u64 = 4096;

/// Why a file cannot be opened as an [`Image`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file cannot be mapped into memory.
    #[error("cannot map the file: {0}")]
    Map(#[from] io::Error),
    /// The file is something else, or is cut short within its header.
    #[error("not a 64-bit little-endian ELF file")]
    NotElf,
}

/// An executable, a shared library or a debug file, mapped read-only.
///
/// Only the ELF header has to be sound. Any other part that is damaged reads as absent.
pub struct Image {
    map: Mmap,
    path: PathBuf,
}

impl Image {
    /// Maps `file`. The `path` serves only to find debug files and is never opened, because a binary may be replaced or
    /// deleted while it runs.
    pub fn open(file: File, path: &Path) -> Result<Image, Error> {
        // SAFETY: the mapping is read-only, and linkers and package managers replace a binary rather than write into
        // it. One that is rewritten in place breaks the program that has it mapped just as it breaks this reader.
        let map = unsafe { Mmap::map(&file) }?;
        let image = Image { map, path: path.to_owned() };
        image.header().ok_or(Error::NotElf)?;
        Ok(image)
    }

    /// The path given to [`Image::open`].
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The GNU build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        fn find(notes: NoteIterator<'_, Header>) -> Option<&[u8]> {
            let mut notes = notes.map_while(Result::ok);
            let note =
                notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?;
            Some(note.desc()).filter(|id| !id.is_empty())
        }
        // Sections come first: a debug file keeps program headers that describe the file it was split from.
        let in_sections = self.sections().iter().find_map(|section| find(section.notes(LE, self.data()).ok()??));
        in_sections.or_else(|| self.segments().iter().find_map(|segment| find(segment.notes(LE, self.data()).ok()??)))
    }

    /// The name that a shared library gives itself, such as `libc.so.6`.
    pub fn soname(&self) -> Option<&[u8]> {
        let offset = usize::try_from(self.dynamic_value(elf::DT_SONAME)?).ok()?;
        let name = self.dynamic_bytes(elf::DT_STRTAB)?.get(offset..)?;
        Some(std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_bytes())
    }

    /// The address that belongs to the page-aligned `file_offset` of an executable mapping.
    pub fn address_of_offset(&self, file_offset: u64) -> Option<u64> {
        let maps_the_page = |segment: &&ProgramHeader64<LE>| {
            let (start, size) = segment.file_range(LE);
            size > 0 && (start & !(PAGE_SIZE - 1)..start.saturating_add(size)).contains(&file_offset)
        };
        // lld packs segments tightly, so one page of the file can be mapped at several addresses.
        let segment = self.loads().filter(maps_the_page).min_by_key(|load| !load.p_flags(LE).contains(elf::PF_X))?;
        Some(segment.p_vaddr(LE).wrapping_sub(segment.p_offset(LE)).wrapping_add(file_offset))
    }

    /// Up to `len` bytes of the file at `address`; fewer where the segment ends.
    pub fn bytes_at(&self, address: u64, len: usize) -> Option<&[u8]> {
        self.loads().find_map(|segment| {
            let (start, size) = segment.file_range(LE);
            let skipped = address.checked_sub(segment.p_vaddr(LE)).filter(|&skipped| skipped < size)?;
            let rest = self.data().get(usize::try_from(start.checked_add(skipped)?).ok()?..)?;
            let len = rest.len().min(len).min(usize::try_from(size - skipped).ok()?);
            Some(&rest[..len])
        })
    }

    pub(crate) fn data(&self) -> &[u8] {
        &self.map
    }

    pub(crate) fn sections(&self) -> SectionTable<'_, Header> {
        self.header().and_then(|header| header.sections(LE, self.data()).ok()).unwrap_or_default()
    }

    /// A section's bytes as they are in the file.
    pub(crate) fn raw_section(&self, name: &str) -> Option<&[u8]> {
        let (_, section) = self.sections().section_by_name(LE, name.as_bytes())?;
        section.data(LE, self.data()).ok().filter(|bytes| !bytes.is_empty())
    }

    /// The rest of the segment, from the address that a dynamic entry holds.
    pub(crate) fn dynamic_bytes(&self, tag: elf::DynamicTag) -> Option<&[u8]> {
        self.bytes_at(self.dynamic_value(tag)?, usize::MAX)
    }

    fn dynamic_value(&self, tag: elf::DynamicTag) -> Option<u64> {
        let entries = self.segments().iter().find_map(|segment| segment.dynamic(LE, self.data()).ok()?)?;
        let mut entries = entries.iter().take_while(|entry| entry.d_tag(LE) != elf::DT_NULL);
        entries.find(|entry| entry.d_tag(LE) == tag).map(|entry| entry.d_val(LE))
    }

    fn header(&self) -> Option<&Header> {
        Header::parse(self.data()).ok().filter(|header| header.is_little_endian())
    }

    fn segments(&self) -> &[ProgramHeader64<LE>] {
        self.header().and_then(|header| header.program_headers(LE, self.data()).ok()).unwrap_or_default()
    }

    fn loads(&self) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.segments().iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Image").field("path", &self.path).finish_non_exhaustive()
    }
}
