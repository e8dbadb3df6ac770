//! The row of call frame information that holds at an instruction.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use gimli::{BaseAddresses, CfaRule, LittleEndian, RegisterRule, UnwindContext, UnwindSection, UnwindTableRow};
use hunt_traces::SavedRegister;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use crate::Image;
use crate::sections::{Reader, Section};

/// A trace's number for each of DWARF's general registers.
const REGISTERS: [u8; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];

pub(crate) fn general_register(register: gimli::Register) -> Option<u8> {
    REGISTERS.get(usize::from(register.0)).copied()
}

type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::FrameDescriptionEntry<Slice<'a>>;

/// The function that has this address. It needs no symbols.
pub fn function_around(image: &Arc<Image>, address: u64) -> Option<Range<u64>> {
    functions_around(image, [address].into_iter()).pop()
}

/// The same for several addresses, of which those in no function are left out.
pub fn functions_around(image: &Arc<Image>, addresses: impl Iterator<Item = u64>) -> Vec<Range<u64>> {
    let frames = CallFrames::new(image);
    addresses.filter_map(|it| frames.function_at(it)).collect()
}

pub(crate) struct Row {
    pub code: Range<u64>,
    /// The register and the offset whose sum is the CFA, unless it takes an expression.
    pub cfa: Option<(u8, i64)>,
    pub saved: Vec<SavedRegister>,
}

/// An image's call frame information, which is read when it is first needed.
pub(crate) struct CallFrames {
    image: Arc<Image>,
    /// `.eh_frame` and its index.
    eh_frame: OnceCell<[Reader; 2]>,
    debug_frame: OnceCell<Reader>,
}

impl CallFrames {
    pub(crate) fn new(image: &Arc<Image>) -> CallFrames {
        CallFrames { image: Arc::clone(image), eh_frame: OnceCell::new(), debug_frame: OnceCell::new() }
    }

    pub(crate) fn row_at(&self, address: u64) -> Option<Row> {
        self.in_eh_frame(address).or_else(|| self.in_debug_frame(address))
    }

    pub(crate) fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.entry_at(address).map(|(.., entry)| entry.initial_address()..entry.end_address())
    }

    /// All rows of the function that has this address.
    pub(crate) fn rows_of(&self, address: u64) -> Vec<Row> {
        let (Some((frames, bases, entry)), mut context) = (self.entry_at(address), UnwindContext::new()) else {
            return Vec::new();
        };
        let Ok(mut table) = entry.rows(&frames, &bases, &mut context) else { return Vec::new() };
        std::iter::from_fn(|| table.next_row().ok()?.map(Row::of)).collect()
    }

    fn load(&self, name: &str) -> Reader {
        Section::open(&self.image, name).whole()
    }

    fn in_eh_frame(&self, address: u64) -> Option<Row> {
        let (frames, bases, entry) = self.entry_at(address)?;
        entry.unwind_info_for_address(&frames, &bases, &mut UnwindContext::new(), address).ok().map(Row::of)
    }

    fn entry_at(&self, address: u64) -> Option<(gimli::EhFrame<Slice<'_>>, BaseAddresses, Entry<'_>)> {
        let start = |name| self.image.section(name).map_or(0, |section| section.sh_addr(LE));
        let bases = BaseAddresses::default().set_eh_frame(start(".eh_frame")).set_eh_frame_hdr(start(".eh_frame_hdr"));
        let [frames, index] = self.eh_frame.get_or_init(|| [".eh_frame", ".eh_frame_hdr"].map(|name| self.load(name)));
        let frames = gimli::EhFrame::new(frames, LittleEndian);
        let index = gimli::EhFrameHdr::new(index, LittleEndian).parse(&bases, 8).ok();
        let entry = match index.as_ref().and_then(|index| index.table()) {
            Some(table) => table.fde_for_address(&frames, &bases, address, gimli::EhFrame::cie_from_offset),
            None => frames.fde_for_address(&bases, address, gimli::EhFrame::cie_from_offset),
        };
        Some((frames, bases, entry.ok()?))
    }

    fn in_debug_frame(&self, address: u64) -> Option<Row> {
        let frames = gimli::DebugFrame::new(self.debug_frame.get_or_init(|| self.load(".debug_frame")), LittleEndian);
        let (bases, mut context) = (BaseAddresses::default(), UnwindContext::new());
        let row = frames.unwind_info_for_address(&bases, &mut context, address, gimli::DebugFrame::cie_from_offset);
        row.ok().map(Row::of)
    }
}

impl Row {
    fn of(row: &UnwindTableRow<usize>) -> Row {
        let cfa = match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => general_register(register).zip(Some(offset)),
            CfaRule::Expression(_) => None,
        };
        let saved = row.registers().filter_map(|(register, rule)| {
            let register = general_register(*register).filter(|it| SavedRegister::ALL.contains(it))?;
            match *rule {
                RegisterRule::SameValue => None,
                RegisterRule::Offset(offset) => Some(SavedRegister { register, offset: Some(offset) }),
                _ => Some(SavedRegister { register, offset: None }),
            }
        });
        Row { code: row.start_address()..row.end_address(), cfa, saved: saved.collect() }
    }
}
