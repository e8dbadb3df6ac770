//! Finds the files that hold an image's debug information. A file from another build would give wrong lines, so each
//! candidate has to prove that it belongs.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::Reader as _;

use crate::Image;

/// Where the system keeps debug files.
pub(crate) const ROOT: &str = "/usr/lib/debug";
/// A debug file is checksummed in pieces of this size.
const PIECE: u64 = 1 << 20;

/// Gives the file that has a build id.
pub(crate) type Find<'a> = &'a dyn Fn(&[u8]) -> Option<Arc<Image>>;

impl Image {
    /// The file that this one's symbols and debug information were moved to. Checking it can mean reading all of it.
    pub(crate) fn debug_file(&self) -> Option<&Arc<Image>> {
        self.debug_file.get_or_init(|| separate(self, Path::new(ROOT))).as_ref()
    }
}

pub(crate) fn open(path: &Path) -> Option<Arc<Image>> {
    Image::open_debug_file(path).map(Arc::new)
}

pub(crate) fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn has_dwarf(image: &Image) -> bool {
    image.section(".debug_info").or_else(|| image.section(".zdebug_info")).is_some()
}

/// The file that `image`'s debug information was moved to.
pub(crate) fn separate(image: &Image, root: &Path) -> Option<Arc<Image>> {
    let found = image.build_id().and_then(|id| by_build_id(id, root)).or_else(|| by_debuglink(image, root));
    Some(Arc::new(Arc::into_inner(found?)?.kept()))
}

/// The file into which dwz moved what `image` has in common with others.
pub(crate) fn supplementary(image: &Image, find: Find) -> Option<Arc<Image>> {
    let (name, id) = match image.raw_section(".gnu_debugaltlink") {
        Some(link) => split_name(&link)?,
        None => debug_sup(image)?,
    };
    let own_id = |found: &Image| found.build_id().map(<[u8]>::to_vec).or_else(|| Some(debug_sup(found)?.1));
    let named = open(&real_folder(image)?.join(name)).filter(|found| own_id(found).as_ref() == Some(&id));
    named.or_else(|| find(&id))
}

pub(crate) fn by_build_id(id: &[u8], root: &Path) -> Option<Arc<Image>> {
    let (first, rest) = id.split_first()?;
    open(&root.join(format!(".build-id/{first:02x}/{}.debug", hex(rest)))).filter(|found| found.build_id() == Some(id))
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn by_debuglink(image: &Image, root: &Path) -> Option<Arc<Image>> {
    let (name, rest) = split_name(&image.raw_section(".gnu_debuglink")?)?;
    let checksum = u32::from_le_bytes(*rest.last_chunk()?);
    let folder = real_folder(image)?;
    let below_root = root.join(folder.strip_prefix("/").unwrap_or(&folder));
    let candidates = [folder.join(&name), folder.join(".debug").join(&name), below_root.join(&name)];
    candidates.iter().filter_map(|path| open(path)).find(|found| checksum_of(found) == Some(checksum))
}

fn checksum_of(image: &Image) -> Option<u32> {
    let (contents, mut hasher) = (image.contents(), crc32fast::Hasher::new());
    for offset in (0..contents.len()).step_by(PIECE as usize) {
        hasher.update(&contents.read(offset, PIECE.min(contents.len() - offset))?);
    }
    Some(hasher.finalize())
}

/// The name and checksum in DWARF 5's `.debug_sup`, which follow a version and a flag.
fn debug_sup(image: &Image) -> Option<(PathBuf, Vec<u8>)> {
    let (name, rest) = split_name(image.raw_section(".debug_sup")?.get(3..)?)?;
    let mut rest = gimli::EndianSlice::new(&rest, gimli::LittleEndian);
    let len = usize::try_from(rest.read_uleb128().ok()?).ok()?;
    Some((name, rest.slice().get(..len)?.to_vec()))
}

fn split_name(bytes: &[u8]) -> Option<(PathBuf, Vec<u8>)> {
    let name = CStr::from_bytes_until_nul(bytes).ok()?.to_bytes();
    Some((path_of(name).to_owned(), bytes[name.len() + 1..].to_vec()))
}

/// Links are relative to where the file really is, and entries under `.build-id` are often symbolic links.
fn real_folder(image: &Image) -> Option<PathBuf> {
    let path = image.path().canonicalize().unwrap_or_else(|_| image.path().to_owned());
    path.parent().map(Path::to_owned)
}
