//! The compilation units of one file, parsed as they are asked for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, Reader as _, Section as _, SectionId, UnitOffset};

use super::type_units::{Elsewhere, TypeUnits};
use crate::Image;
use crate::sections::{Reader, Section, reader_of};

pub(super) struct Units {
    /// Every section that is needed but `.debug_info`.
    pub(super) dwarf: Arc<gimli::Dwarf<Reader>>,
    info: RefCell<Section>,
    /// The offsets of the first units, and last the offset at which the next would start.
    bounds: RefCell<Vec<usize>>,
    parsed: RefCell<HashMap<usize, Option<Rc<gimli::Unit<Reader>>>>>,
    supplementary: Option<Rc<Units>>,
    pub(super) type_units: TypeUnits,
}

/// A unit, with the file that its offsets point into.
#[derive(Clone)]
pub(super) struct Unit {
    pub(super) file: Rc<Units>,
    pub(super) parsed: Rc<gimli::Unit<Reader>>,
}

/// A section, if looking addresses up needs it whole. Location lists alone are a sixth of libc's debug information.
fn load_section(image: &Arc<Image>, id: SectionId) -> Reader {
    use SectionId::*;
    match id {
        DebugAbbrev | DebugAddr | DebugAranges | DebugLine | DebugLineStr | DebugRanges | DebugRngLists | DebugStr
        | DebugStrOffsets => Section::open(image, id.name()).whole(),
        _ => reader_of(Vec::new()),
    }
}

impl Units {
    pub(super) fn load(image: &Arc<Image>, supplementary: Option<Rc<Units>>) -> Rc<Units> {
        let Ok(mut dwarf) = gimli::Dwarf::load(|id| Ok::<_, Infallible>(load_section(image, id)));
        dwarf.sup = supplementary.as_ref().map(|units| Arc::clone(&units.dwarf));
        Units::new(dwarf, Section::open(image, ".debug_info"), supplementary, Elsewhere::InImage(Arc::clone(image)))
    }

    /// The units of a `.dwo` file, or of one slice of a package.
    pub(super) fn split(dwarf: gimli::Dwarf<Reader>, types: Elsewhere) -> Rc<Units> {
        let info = Section::Loaded(dwarf.debug_info.reader().clone());
        Units::new(dwarf, info, None, types)
    }

    #[allow(clippy::arc_with_non_send_sync, reason = "gimli takes a supplementary file as an `Arc`")]
    fn new(
        dwarf: gimli::Dwarf<Reader>,
        info: Section,
        supplementary: Option<Rc<Units>>,
        types: Elsewhere,
    ) -> Rc<Units> {
        Rc::new(Units {
            dwarf: Arc::new(dwarf),
            info: RefCell::new(info),
            bounds: RefCell::new(vec![0]),
            parsed: RefCell::default(),
            supplementary,
            type_units: TypeUnits::new(types),
        })
    }

    /// Where each unit starts.
    pub(super) fn offsets(&self) -> Vec<usize> {
        self.find_bounds_beyond(usize::MAX);
        let mut offsets = self.bounds.borrow().clone();
        offsets.pop();
        offsets
    }

    pub(super) fn unit_at(self: &Rc<Self>, offset: usize) -> Option<Unit> {
        let parsed =
            self.parsed.borrow_mut().entry(offset).or_insert_with(|| self.parse(offset).map(Rc::new)).clone()?;
        Some(Unit { file: Rc::clone(self), parsed })
    }

    /// For a pass over all units, most of which are never wanted again.
    pub(super) fn uncached_unit_at(self: &Rc<Self>, offset: usize) -> Option<Unit> {
        Some(Unit { file: Rc::clone(self), parsed: Rc::new(self.parse(offset)?) })
    }

    /// The unit believes that it starts its section, so offsets into the section go through [`Units::entry_at`].
    pub(super) fn parse(&self, offset: usize) -> Option<gimli::Unit<Reader>> {
        self.dwarf.unit(self.header_at(offset)?).ok()
    }

    pub(super) fn header_at(&self, offset: usize) -> Option<gimli::UnitHeader<Reader>> {
        let end = self.end_of_unit(offset)?;
        let bytes = self.info.borrow_mut().read(offset..end)?;
        gimli::DebugInfo::from(bytes).units().next().ok()?
    }

    fn entry_at(self: &Rc<Self>, offset: usize) -> Option<(Unit, UnitOffset)> {
        self.find_bounds_beyond(offset);
        let start = {
            let bounds = self.bounds.borrow();
            bounds[bounds.partition_point(|&start| start <= offset) - 1]
        };
        Some((self.unit_at(start)?, UnitOffset(offset - start)))
    }

    fn find_bounds_beyond(&self, offset: usize) {
        let mut bounds = self.bounds.borrow_mut();
        while let Some(end) = bounds.last().filter(|&&last| last <= offset).and_then(|&last| self.end_of_unit(last)) {
            bounds.push(end);
        }
    }

    fn end_of_unit(&self, offset: usize) -> Option<usize> {
        /// Enough for the length in its 64-bit form, and no more than the smallest unit.
        const LENGTH_FIELD: usize = 12;
        let mut start = self.info.borrow_mut().read(offset..offset.checked_add(LENGTH_FIELD)?)?;
        let (len, format) = start.read_initial_length().ok()?;
        (offset + usize::from(format.initial_length_size())).checked_add(len)
    }
}

impl Unit {
    pub(super) fn get(&self) -> gimli::UnitRef<'_, Reader> {
        self.parsed.unit_ref(&self.file.dwarf)
    }

    /// The entry that an attribute of this unit refers to.
    pub(super) fn follow(&self, reference: AttributeValue<Reader>) -> Option<(Unit, UnitOffset)> {
        match reference {
            AttributeValue::UnitRef(offset) => Some((self.clone(), offset)),
            AttributeValue::DebugInfoRef(offset) => self.file.entry_at(offset.0),
            AttributeValue::DebugInfoRefSup(offset) => self.file.supplementary.as_ref()?.entry_at(offset.0),
            AttributeValue::DebugTypesRef(signature) => self.file.type_units.find(&self.file, signature),
            _ => None,
        }
    }
}
