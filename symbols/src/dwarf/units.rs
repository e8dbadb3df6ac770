//! The compilation units and type units of one file, parsed as they are asked for.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use gimli::{
    AttributeValue, DebugTypeSignature, DwarfPackage, Reader as _, Section as _, SectionId, UnitHeader, UnitOffset,
    UnitType,
};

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

/// Where a file has the type units that are not in its `.debug_info`, as those of DWARF 5 are.
pub(super) enum Elsewhere {
    /// In the image's `.debug_types`, which is read only when a signature is met.
    InImage(Arc<Image>),
    /// In the `.debug_types` that was loaded with the other sections.
    Loaded,
    InPackage(Weak<Package>),
}

/// The type units of one file, each parsed when it is first asked for. With `-fdebug-types-section` a type has a unit
/// of its own, and is referred to by a signature.
pub(super) struct TypeUnits {
    elsewhere: Elsewhere,
    by_signature: RefCell<Option<HashMap<DebugTypeSignature, TypeUnit>>>,
}

struct TypeUnit {
    header: UnitHeader<Reader>,
    type_offset: UnitOffset,
    parsed: Option<Rc<gimli::Unit<Reader>>>,
}

impl TypeUnits {
    pub(super) fn new(elsewhere: Elsewhere) -> TypeUnits {
        TypeUnits { elsewhere, by_signature: RefCell::default() }
    }

    /// The type that a unit of `file` means by a signature.
    pub(super) fn find(&self, file: &Rc<Units>, signature: DebugTypeSignature) -> Option<(Unit, UnitOffset)> {
        let Elsewhere::InPackage(package) = &self.elsewhere else { return self.find_own(file, signature) };
        let holder = package.upgrade()?.holder_of(signature)?;
        holder.type_units.find_own(&holder, signature)
    }

    fn find_own(&self, file: &Rc<Units>, signature: DebugTypeSignature) -> Option<(Unit, UnitOffset)> {
        let mut by_signature = self.by_signature.borrow_mut();
        let found = by_signature.get_or_insert_with(|| self.list(file)).get_mut(&signature)?;
        if found.parsed.is_none() {
            found.parsed = file.dwarf.unit(found.header.clone()).ok().map(Rc::new);
        }
        Some((Unit { file: Rc::clone(file), parsed: found.parsed.clone()? }, found.type_offset))
    }

    fn list(&self, file: &Units) -> HashMap<DebugTypeSignature, TypeUnit> {
        let mut older = match &self.elsewhere {
            Elsewhere::InImage(image) => gimli::DebugTypes::from(Section::open(image, ".debug_types").whole()).units(),
            Elsewhere::Loaded | Elsewhere::InPackage(_) => file.dwarf.type_units(),
        };
        let newer = file.offsets().into_iter().filter_map(|offset| file.header_at(offset));
        let headers = newer.chain(std::iter::from_fn(|| older.next().ok()?));
        let signed = headers.filter_map(|header| match header.type_() {
            UnitType::Type { type_signature, type_offset } | UnitType::SplitType { type_signature, type_offset } => {
                Some((type_signature, TypeUnit { header, type_offset, parsed: None }))
            }
            _ => None,
        });
        signed.collect()
    }
}

/// A `.dwp` file, in which each unit has its own slice of every section.
pub(super) struct Package {
    pub(super) sections: DwarfPackage<Reader>,
    /// The file with the skeletons.
    parent: Rc<Units>,
    holders: RefCell<HashMap<DebugTypeSignature, Option<Rc<Units>>>>,
}

impl Package {
    pub(super) fn new(sections: DwarfPackage<Reader>, parent: &Rc<Units>) -> Rc<Package> {
        Rc::new(Package { sections, parent: Rc::clone(parent), holders: RefCell::default() })
    }

    fn holder_of(self: &Rc<Self>, signature: DebugTypeSignature) -> Option<Rc<Units>> {
        let slice = || {
            let dwarf = self.sections.find_tu(signature, &self.parent.dwarf).ok()??;
            Some(Units::split(dwarf, Elsewhere::InPackage(Rc::downgrade(self))))
        };
        self.holders.borrow_mut().entry(signature).or_insert_with(slice).clone()
    }
}

/// The range, unless it is empty or belongs to code that the linker dropped and so left at address zero.
pub(super) fn live(range: gimli::Range) -> Option<Range<u64>> {
    (range.begin != 0 && range.begin < range.end).then_some(range.begin..range.end)
}
