//! Type units: with `-fdebug-types-section` a type has a unit of its own, and is referred to by a signature.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use gimli::{DebugTypeSignature, DwarfPackage, UnitHeader, UnitOffset, UnitType};

use super::units::{Unit, Units};
use crate::Image;
use crate::sections::{Reader, Section};

/// Where a file has the type units that are not in its `.debug_info`, as those of DWARF 5 are.
pub(super) enum Elsewhere {
    /// In the image's `.debug_types`, which is read only when a signature is met.
    InImage(Arc<Image>),
    /// In the `.debug_types` that was loaded with the other sections.
    Loaded,
    InPackage(Weak<Package>),
}

/// The type units of one file, each parsed when it is first asked for.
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
