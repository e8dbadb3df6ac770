//! Looks addresses up in DWARF.
//!
//! A recording touches a few dozen of libc's thousands of compilation units, and the first answer should not wait for
//! the rest. So `.debug_aranges` picks the unit, `.debug_info` is decompressed only up to it, and a unit's lines and
//! functions are parsed when an address first falls in it. The addr2line crate parses every unit's header up front, and
//! turns paths into UTF-8, which is why this is built on gimli directly.

mod entry;
mod functions;
mod lines;
mod pointees;
mod pointers;
mod split;
mod storage;
mod type_names;
mod types;
mod units;
mod variables;

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use hunt_traces::Variable;

use self::entry::Entry;
use self::functions::Functions;
use self::lines::Lines;
pub(crate) use self::pointees::Pointee;
use self::pointees::Stay;
use self::split::SplitFiles;
use self::storage::{Finder, Lists};
pub use self::types::Types;
use self::units::{Unit, Units, live};
use crate::extents::Extents;
use crate::{Image, Location};

/// The DWARF of one image.
pub(crate) struct DebugInfo {
    units: Rc<Units>,
    split_files: SplitFiles,
    lists: Lists,
    /// Code ranges with the offset of their unit.
    coverage: Extents<usize>,
    /// The units that `.debug_aranges` lists, until the others have been added to `coverage` too.
    listed: Option<HashSet<usize>>,
    parsed: HashMap<usize, Option<ParsedUnit>>,
    /// By [`Entry::key`] of a function.
    stays: HashMap<(usize, usize), Vec<Stay>>,
    last_function: Option<Entry>,
}

struct ParsedUnit {
    lines: Lines,
    functions: Functions,
    /// By address.
    globals: OnceCell<Vec<(u64, Entry)>>,
}

impl DebugInfo {
    /// `program` is the path of the binary itself, beside which its split DWARF may lie.
    pub(crate) fn new(image: &Arc<Image>, supplementary: Option<&Arc<Image>>, program: &Path) -> DebugInfo {
        let units = Units::load(image, supplementary.map(|image| Units::load(image, None)));
        let ranges = listed_ranges(&units);
        DebugInfo {
            units,
            split_files: SplitFiles::new(program),
            lists: Lists::new(image),
            listed: Some(ranges.iter().map(|&(_, unit)| unit).collect()),
            coverage: Extents::new(ranges),
            parsed: HashMap::new(),
            stays: HashMap::new(),
            last_function: None,
        }
    }

    pub(crate) fn locations(&mut self, address: u64) -> Vec<Location> {
        self.find(address).map(|(_, locations)| locations).unwrap_or_default()
    }

    /// A list for each of [`DebugInfo::locations`]. `cfa` is the register and the offset whose sum is the CFA.
    pub(crate) fn variables(
        &mut self,
        address: u64,
        cfa: Option<(u8, i64)>,
        types: &mut Types,
    ) -> Option<Vec<Vec<Variable>>> {
        let (unit, _) = self.find(address)?;
        let functions = &self.parsed.get(&unit)?.as_ref()?.functions;
        let entries: Vec<_> =
            functions.around(address).iter().map(|scope| functions.entry(scope)).collect::<Option<_>>()?;
        let finder = Finder::new(&self.lists, entries.first()?, address, cfa);
        Some(entries.into_iter().rev().map(|entry| variables::in_scope(entry, address, &finder, types)).collect())
    }

    /// The globals of the unit that holds an address, by their own addresses.
    fn globals(&mut self, address: u64) -> &[(u64, Entry)] {
        let Some(unit) = self.find(address).and_then(|(unit, _)| self.parsed.get(&unit)?.as_ref()) else { return &[] };
        unit.globals
            .get_or_init(|| unit.functions.root().map(|it| variables::globals(&it, &self.lists)).unwrap_or_default())
    }

    pub(crate) fn named_globals(
        &mut self,
        address: u64,
        is_wanted: &dyn Fn(&str) -> bool,
        types: &mut Types,
    ) -> Vec<Variable> {
        self.globals(address)
            .iter()
            .filter_map(|(start, entry)| variables::global(entry, *start, is_wanted, types))
            .collect()
    }

    /// The offset of the unit that holds `address`, and what it says.
    fn find(&mut self, address: u64) -> Option<(usize, Vec<Location>)> {
        if let Some(found) = self.search(address) {
            return Some(found);
        }
        // clang and Go write no `.debug_aranges`, and their objects can be linked with ones that do.
        let listed = self.listed.take()?;
        self.coverage.add(unlisted_ranges(&self.units, &listed));
        self.search(address)
    }

    fn search(&mut self, address: u64) -> Option<(usize, Vec<Location>)> {
        self.coverage.around(address).find_map(|&offset| {
            let parsed = self.parsed.entry(offset).or_insert_with(|| {
                let unit = self.units.unit_at(offset)?;
                let lines = Lines::parse(&unit);
                Some(ParsedUnit {
                    lines,
                    globals: OnceCell::new(),
                    functions: Functions::parse(self.split_files.full_unit(&unit).unwrap_or(unit)),
                })
            });
            Some((offset, parsed.as_ref()?.locations(address)?))
        })
    }
}

impl ParsedUnit {
    fn locations(&self, address: u64) -> Option<Vec<Location>> {
        let mut position = self.lines.find(address);
        let scopes = self.functions.around(address);
        if scopes.is_empty() {
            return Some(vec![self.lines.location(position?)]);
        }
        // The line table places the innermost function; each one further out is where it made the inlined call.
        let locations = scopes.into_iter().rev().map(|scope| {
            let place = position.map(|position| self.lines.location(position)).unwrap_or_default();
            position = scope.call;
            Location { function: self.functions.name(scope), ..place }
        });
        Some(locations.collect())
    }
}

fn listed_ranges(units: &Units) -> Vec<(Range<u64>, usize)> {
    let mut ranges = Vec::new();
    let mut headers = units.dwarf.debug_aranges.headers();
    while let Ok(Some(header)) = headers.next() {
        let mut entries = header.entries();
        // One entry may overflow while the rest are sound; after any worse error the iterator ends by itself.
        while let Some(entry) = entries.next().transpose() {
            let range = entry.ok().and_then(|entry| live(entry.range()));
            ranges.extend(range.map(|range| (range, header.debug_info_offset().0)));
        }
    }
    ranges
}

fn unlisted_ranges(units: &Rc<Units>, listed: &HashSet<usize>) -> Vec<(Range<u64>, usize)> {
    let mut ranges = Vec::new();
    for offset in units.offsets().into_iter().filter(|offset| !listed.contains(offset)) {
        let declared = units.uncached_unit_at(offset).map(|unit| declared_ranges(&unit)).unwrap_or_default();
        ranges.extend(declared.into_iter().map(|range| (range, offset)));
    }
    ranges
}

fn declared_ranges(unit: &Unit) -> Vec<Range<u64>> {
    let mut ranges = Vec::new();
    if let Ok(mut declared) = unit.get().unit_ranges() {
        while let Ok(Some(range)) = declared.next() {
            ranges.extend(live(range));
        }
    }
    // Type units and partial ones borrow the line table of another unit, whose code is not theirs.
    let root = unit.parsed.entry(unit.parsed.header.root_offset()).map(|root| root.tag());
    let has_code = matches!(root, Ok(gimli::DW_TAG_compile_unit | gimli::DW_TAG_skeleton_unit));
    if ranges.is_empty() && has_code { Lines::parse(unit).ranges().collect() } else { ranges }
}
