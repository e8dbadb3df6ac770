//! The row of call frame information that holds at an instruction.

use gimli::{BaseAddresses, CfaRule, LittleEndian, RegisterRule, UnwindContext, UnwindSection, UnwindTableRow};
use hunt_traces::SavedRegister;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use crate::Image;

/// A trace's number for each of DWARF's general registers.
const REGISTERS: [u8; 16] = [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15];

pub(crate) fn general_register(register: gimli::Register) -> Option<u8> {
    REGISTERS.get(usize::from(register.0)).copied()
}

pub(crate) struct Row {
    /// The register and the offset whose sum is the CFA, unless it takes an expression.
    pub cfa: Option<(u8, i64)>,
    pub saved: Vec<SavedRegister>,
}

impl Row {
    pub(crate) fn at(image: &Image, address: u64) -> Option<Row> {
        Row::in_eh_frame(image, address).or_else(|| Row::in_debug_frame(image, address))
    }

    fn in_eh_frame(image: &Image, address: u64) -> Option<Row> {
        let start = |name: &str| image.sections().section_by_name(LE, name.as_bytes()).map_or(0, |it| it.1.sh_addr(LE));
        let bases = BaseAddresses::default().set_eh_frame(start(".eh_frame")).set_eh_frame_hdr(start(".eh_frame_hdr"));
        let frames = gimli::EhFrame::new(image.raw_section(".eh_frame")?, LittleEndian);
        let header = image.raw_section(".eh_frame_hdr");
        let header = header.and_then(|bytes| gimli::EhFrameHdr::new(bytes, LittleEndian).parse(&bases, 8).ok());
        let entry = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => table.fde_for_address(&frames, &bases, address, gimli::EhFrame::cie_from_offset),
            None => frames.fde_for_address(&bases, address, gimli::EhFrame::cie_from_offset),
        };
        entry.ok()?.unwind_info_for_address(&frames, &bases, &mut UnwindContext::new(), address).ok().map(Row::of)
    }

    fn in_debug_frame(image: &Image, address: u64) -> Option<Row> {
        let frames = gimli::DebugFrame::new(image.raw_section(".debug_frame")?, LittleEndian);
        let (bases, mut context) = (BaseAddresses::default(), UnwindContext::new());
        frames
            .unwind_info_for_address(&bases, &mut context, address, gimli::DebugFrame::cie_from_offset)
            .ok()
            .map(Row::of)
    }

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
        Row { cfa, saved: saved.collect() }
    }
}
