//! Split DWARF: the binary keeps a skeleton of each unit and its lines, and the functions are in a `.dwo` file, or in
//! the `.dwp` package that was made from those.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{DwarfPackage, DwoId, SectionId};

use super::units::{Elsewhere, Package};
use super::units::{Unit, Units};
use crate::Image;
use crate::debug_files::{open, path_of};
use crate::sections::{Reader, Section, reader_of};

pub(super) struct SplitFiles {
    program: PathBuf,
    package: OnceCell<Option<Rc<Package>>>,
}

impl SplitFiles {
    pub(super) fn new(program: &Path) -> SplitFiles {
        SplitFiles { program: program.to_owned(), package: OnceCell::new() }
    }

    /// The unit that `skeleton` stands for, if it is a skeleton and the unit can be found.
    pub(super) fn full_unit(&self, skeleton: &Unit) -> Option<Unit> {
        let id = skeleton.parsed.dwo_id?;
        self.in_package(skeleton, id).or_else(|| self.in_own_file(skeleton))
    }

    fn in_package(&self, skeleton: &Unit, id: DwoId) -> Option<Unit> {
        let package = self.package.get_or_init(|| {
            let mut path = self.program.clone().into_os_string();
            path.push(".dwp");
            let image = open(Path::new(&path))?;
            let sections = DwarfPackage::load(|id| load_split_section(&image, id), reader_of(Vec::new())).ok()?;
            Some(Package::new(sections, &skeleton.file))
        });
        let package = package.as_ref()?;
        let dwarf = package.sections.find_cu(id, &skeleton.file.dwarf).ok()??;
        matching_unit(Units::split(dwarf, Elsewhere::InPackage(Rc::downgrade(package))), skeleton)
    }

    fn in_own_file(&self, skeleton: &Unit) -> Option<Unit> {
        let name = skeleton.get().attr_string(skeleton.parsed.dwo_name().ok()??).ok()?;
        let name = path_of(&name);
        let as_built = path_of(skeleton.parsed.comp_dir.as_deref().unwrap_or_default()).join(name);
        let beside_program = self.program.with_file_name(name.file_name()?);
        [as_built, beside_program].iter().find_map(|path| {
            let image = open(path)?;
            let mut dwarf = gimli::Dwarf::load(|id| load_split_section(&image, id)).ok()?;
            dwarf.make_dwo(&skeleton.file.dwarf);
            matching_unit(Units::split(dwarf, Elsewhere::Loaded), skeleton)
        })
    }
}

/// No section is left out here: a package's index is checked against the length of each one that it mentions.
fn load_split_section(image: &Arc<Image>, id: SectionId) -> gimli::Result<Reader> {
    Ok(id.dwo_name().map_or_else(|| reader_of(Vec::new()), |name| Section::joined(image, name)))
}

/// A `.dwo` file left by another build has another id.
fn matching_unit(file: Rc<Units>, skeleton: &Unit) -> Option<Unit> {
    let mut units = file.offsets().into_iter().filter_map(|offset| file.parse(offset));
    let mut unit = units.find(|unit| unit.dwo_id == skeleton.parsed.dwo_id)?;
    unit.copy_relocated_attributes(&skeleton.parsed);
    Some(Unit { file, parsed: Rc::new(unit) })
}
