//! One ELF file.

use std::ffi::CStr;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use object::elf::{self, Dyn64, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{Dyn, FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, ReadCache};

use crate::contents::{Contents, open_regular};

pub(crate) type Header = FileHeader64<LE>;

const PAGE_SIZE: u64 = 4096;
const LONGEST_SONAME: usize = 4096;

/// Why a file cannot be opened as an [`Image`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read.
    #[error("cannot read the file: {0}")]
    Read(#[from] io::Error),
    /// The file is something else, or is cut short within its header.
    #[error("not a 64-bit little-endian ELF file")]
    NotElf,
}

/// An executable, a shared library or a debug file, as it was when it was opened.
///
/// Only the ELF header has to be sound. Any other part that is damaged reads as absent, and so does what was not yet
/// read of a very large file that has been overwritten.
pub struct Image {
    contents: Contents,
    headers: Headers,
    soname: Option<Vec<u8>>,
    pub(crate) debug_file: OnceLock<Option<Arc<Image>>>,
}

struct Headers {
    segments: Vec<ProgramHeader64<LE>>,
    sections: Vec<SectionHeader64<LE>>,
    section_names: Vec<u8>,
    dynamic: Vec<Dyn64<LE>>,
    build_id: Option<Vec<u8>>,
}

impl Headers {
    fn read(contents: &Contents) -> Option<Headers> {
        let data = &ReadCache::new(contents.stream());
        let header = Header::parse(data).ok().filter(|header| header.is_little_endian())?;
        let segments = header.program_headers(LE, data).unwrap_or_default();
        let sections = header.section_headers(LE, data).unwrap_or_default();
        let names = || sections.get(header.shstrndx(LE, data).ok()? as usize)?.data(LE, data).ok();
        let dynamic = segments.iter().find_map(|segment| segment.dynamic(LE, data).ok()?).unwrap_or_default();
        // Sections come first: a debug file keeps program headers that describe the file it was split from.
        let in_sections = sections.iter().find_map(|section| build_id(section.notes(LE, data).ok()??));
        let in_segments = || segments.iter().find_map(|segment| build_id(segment.notes(LE, data).ok()??));
        Some(Headers {
            segments: segments.to_vec(),
            sections: sections.to_vec(),
            section_names: names().unwrap_or_default().to_vec(),
            dynamic: dynamic.iter().take_while(|entry| entry.d_tag(LE) != elf::DT_NULL).copied().collect(),
            build_id: in_sections.or_else(in_segments),
        })
    }
}

pub(crate) fn is_system_library(path: &Path, soname: Option<&[u8]>) -> bool {
    ["/usr/lib", "/usr/lib64", "/lib", "/lib64"].iter().any(|folder| path.starts_with(folder))
        || soname.is_some_and(|name| name.starts_with(b"libc.so") || name.starts_with(b"ld-linux"))
}

fn build_id(notes: NoteIterator<'_, Header>) -> Option<Vec<u8>> {
    let mut notes = notes.map_while(Result::ok);
    let note = notes.find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)?;
    Some(note.desc().to_vec()).filter(|id| !id.is_empty())
}

impl Image {
    /// Reads from `file`, and not from what is at `path`: a binary may be replaced or deleted while it runs.
    pub fn open(file: File, path: &Path) -> Result<Image, Error> {
        let mut image = Image::of(Contents::of(file, path)?).ok_or(Error::NotElf)?;
        image.contents.keep();
        Ok(image)
    }

    /// Most of a debug file is never read, so it is not copied.
    pub(crate) fn open_debug_file(path: &Path) -> Option<Image> {
        Image::of(Contents::of(open_regular(path)?, path).ok()?)
    }

    /// For a debug file that has proved to belong. A build rewrites its own, but nobody does the system's.
    pub(crate) fn kept(mut self) -> Image {
        if !self.contents.is_the_systems() {
            self.contents.keep();
        }
        self
    }

    fn of(mut contents: Contents) -> Option<Image> {
        let headers = Headers::read(&contents)?;
        headers.build_id.iter().for_each(|id| contents.identify_by(id));
        let mut image = Image { headers, contents, soname: None, debug_file: OnceLock::new() };
        image.soname = image.read_soname();
        Some(image)
    }

    fn read_soname(&self) -> Option<Vec<u8>> {
        let address = self.dynamic_value(elf::DT_STRTAB)?.checked_add(self.dynamic_value(elf::DT_SONAME)?)?;
        Some(CStr::from_bytes_until_nul(&self.bytes_at(address, LONGEST_SONAME)?).ok()?.to_bytes().to_vec())
    }

    /// The path given to [`Image::open`].
    pub fn path(&self) -> &Path {
        self.contents.path()
    }

    /// Whether the file has been written to since it was opened, which changes the code of whoever has it mapped.
    pub fn was_overwritten(&self) -> bool {
        self.contents.was_overwritten()
    }

    /// Whether something could not be read, because the file or its debug file has changed since it was opened.
    pub fn has_lost_bytes(&self) -> bool {
        self.contents.has_lost_bytes() || self.debug_file.get().into_iter().flatten().any(|it| it.has_lost_bytes())
    }

    /// Whether it is glibc, or lies in one of the system's folders for libraries.
    pub fn is_system_library(&self) -> bool {
        is_system_library(self.path(), self.soname())
    }

    /// Whether it brings all of its code, a libc's included.
    pub fn is_static_program(&self) -> bool {
        self.dynamic_value(elf::DT_NEEDED).is_none() && self.soname.is_none()
    }

    /// The GNU build id.
    pub fn build_id(&self) -> Option<&[u8]> {
        self.headers.build_id.as_deref()
    }

    /// The name that a shared library gives itself, such as `libc.so.6`.
    pub fn soname(&self) -> Option<&[u8]> {
        self.soname.as_deref()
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
    pub fn bytes_at(&self, address: u64, len: usize) -> Option<Vec<u8>> {
        self.loads().find_map(|segment| {
            let (start, size) = segment.file_range(LE);
            let skipped = address.checked_sub(segment.p_vaddr(LE)).filter(|&skipped| skipped < size)?;
            let offset = start.checked_add(skipped)?;
            self.contents.read(offset, self.contents.len().checked_sub(offset)?.min(len as u64).min(size - skipped))
        })
    }

    /// The address and length of its machine code.
    pub fn code_range(&self) -> Option<(u64, u64)> {
        self.section(".text").map(|text| (text.sh_addr(LE), text.sh_size(LE)))
    }

    /// Its strings and other constants.
    pub fn constants(&self) -> Vec<u8> {
        self.raw_section(".rodata").unwrap_or_default()
    }

    pub(crate) fn contents(&self) -> &Contents {
        &self.contents
    }

    pub(crate) fn sections(&self) -> &[SectionHeader64<LE>] {
        &self.headers.sections
    }

    /// A section that has bytes in the file.
    pub(crate) fn section(&self, name: &str) -> Option<&SectionHeader64<LE>> {
        self.sections_named(name).next()
    }

    /// A file that was never linked can have several.
    pub(crate) fn sections_named(&self, name: &str) -> impl Iterator<Item = &SectionHeader64<LE>> {
        self.sections().iter().filter(|section| section.file_range(LE).is_some_and(|(_, len)| len > 0)).filter(
            move |section| {
                let names = self.headers.section_names.get(section.sh_name(LE) as usize..).unwrap_or_default();
                names.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(&[0]))
            },
        )
    }

    /// A section's bytes as they are in the file.
    pub(crate) fn bytes_of(&self, section: &SectionHeader64<LE>) -> Option<Vec<u8>> {
        let (offset, len) = section.file_range(LE)?;
        self.contents.read(offset, len)
    }

    pub(crate) fn raw_section(&self, name: &str) -> Option<Vec<u8>> {
        self.bytes_of(self.section(name)?)
    }

    /// The rest of the segment, from the address that a dynamic entry holds.
    pub(crate) fn dynamic_bytes(&self, tag: elf::DynamicTag) -> Option<Vec<u8>> {
        self.bytes_at(self.dynamic_value(tag)?, usize::MAX)
    }

    fn dynamic_value(&self, tag: elf::DynamicTag) -> Option<u64> {
        self.headers.dynamic.iter().find(|entry| entry.d_tag(LE) == tag).map(|entry| entry.d_val(LE))
    }

    fn loads(&self) -> impl Iterator<Item = &ProgramHeader64<LE>> {
        self.headers.segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD)
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Image").field("path", &self.path()).finish_non_exhaustive()
    }
}
