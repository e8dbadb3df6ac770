//! One unit's line table.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use super::units::{Unit, live};
use crate::Location;
use crate::debug_files::path_of;
use crate::sections::Reader;

/// A place in one of the unit's files. Zero stands for an unknown line or column.
#[derive(Clone, Copy)]
pub(super) struct Position {
    file: u32,
    line: u32,
    column: u32,
}

impl Position {
    pub(super) fn new(file: u64, line: u64, column: u64) -> Position {
        Position {
            file: file.try_into().unwrap_or(u32::MAX),
            line: line.try_into().unwrap_or(0),
            column: column.try_into().unwrap_or(0),
        }
    }
}

/// A run of contiguous code.
struct Sequence {
    code: Range<u64>,
    rows: Vec<(u64, Position)>,
}

#[derive(Default)]
pub(super) struct Lines {
    /// As the compiler wrote each, and folded: that asks the file system, and most files are never wanted.
    files: Vec<Option<(PathBuf, OnceCell<PathBuf>)>>,
    /// By start.
    sequences: Vec<Sequence>,
}

impl Lines {
    /// A damaged table yields the sequences before the damage.
    pub(super) fn parse(unit: &Unit) -> Lines {
        let Some(program) = unit.parsed.line_program.clone() else { return Lines::default() };
        let mut program = program.rows();
        let mut sequences = Vec::new();
        let mut rows: Vec<(u64, Position)> = Vec::new();
        while let Ok(Some((_, row))) = program.next_row() {
            if row.end_sequence() {
                let rows = std::mem::take(&mut rows);
                let code = rows.first().and_then(|&(begin, _)| live(gimli::Range { begin, end: row.address() }));
                sequences.extend(code.map(|code| Sequence { code, rows }));
                continue;
            }
            let column = match row.column() {
                gimli::ColumnType::LeftEdge => 0,
                gimli::ColumnType::Column(column) => column.get(),
            };
            // Of several rows for one address, only the last describes an instruction.
            rows.pop_if(|(address, _)| *address == row.address());
            rows.push((row.address(), Position::new(row.file_index(), row.line().map_or(0, u64::from), column)));
        }
        sequences.sort_by_key(|sequence| sequence.code.start);

        // Files count from 1 before DWARF 5 and from 0 since, so the index goes one past their number.
        let header = program.header();
        let files = (0..=header.file_names().len() as u64).map(|index| file_path(unit, header, index));
        Lines { files: files.map(|path| Some((path?, OnceCell::new()))).collect(), sequences }
    }

    pub(super) fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.sequences.iter().map(|sequence| sequence.code.clone())
    }

    pub(super) fn find(&self, address: u64) -> Option<Position> {
        let before = &self.sequences[..self.sequences.partition_point(|sequence| sequence.code.start <= address)];
        let rows = &before.last().filter(|sequence| sequence.code.contains(&address))?.rows;
        rows[..rows.partition_point(|&(start, _)| start <= address)].last().map(|&(_, position)| position)
    }

    pub(super) fn location(&self, position: Position) -> Location {
        let line = Some(position.line).filter(|&line| line != 0);
        let file = self.files.get(position.file as usize).and_then(Option::as_ref);
        Location {
            function: None,
            file: file.map(|(path, folded)| folded.get_or_init(|| fold_dots(path)).clone()),
            line,
            column: line.and(Some(position.column)).filter(|&column| column != 0),
        }
    }
}

fn file_path(unit: &Unit, header: &gimli::LineProgramHeader<Reader>, index: u64) -> Option<PathBuf> {
    let file = header.file(index)?;
    let text = |value| unit.get().attr_string(value).ok();
    // Directory 0 is the working folder itself: were it joined to that, a relative one would appear twice.
    let working_folder = unit.parsed.comp_dir.clone().or_else(|| text(header.directory(0)?));
    let directory = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
    let parts = [working_folder, directory, Some(text(file.path_name())?)];
    Some(parts.iter().flatten().map(|part| path_of(part)).collect())
}

/// Folds `.` and `..`, also where the sources are not on this machine. Behind a symbolic link, `..` leads to the parent
/// of its target, as it did for the compiler.
fn fold_dots(path: &Path) -> PathBuf {
    let mut folded = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir && folded.is_absolute() && folded.is_symlink() {
            folded = folded.canonicalize().unwrap_or(folded);
        }
        match (component, folded.components().next_back()) {
            (Component::ParentDir, Some(Component::Normal(_))) => _ = folded.pop(),
            (Component::ParentDir, Some(Component::RootDir)) | (Component::CurDir, _) => {}
            _ => folded.push(component),
        }
    }
    folded
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_fold() {
        for (path, wanted) in [
            ("/a/./b//../c.c", "/a/c.c"),
            ("/../a.c", "/a.c"),
            ("./malloc/./malloc.c", "malloc/malloc.c"),
            ("./string/../sysdeps/a.S", "sysdeps/a.S"),
            ("../../a.c", "../../a.c"),
        ] {
            assert_eq!(fold_dots(Path::new(path)).as_os_str(), wanted);
        }
    }
}
