//! A table whose rows are all made at once. It looks a value up, so that no join costs the product of its sides.

use std::sync::{Arc, OnceLock};

use hunt_replayer::{Direction, Stopped};
use rusqlite::types::ValueRef;
use rustc_hash::FxHashMap;

use crate::sql::table::{Bounds, Cell, NULL, Rows, Table};

pub(super) type Row = Vec<Cell<'static>>;

/// What such tables have in common.
pub(super) const LIST: Table = Table {
    name: "",
    columns: &[],
    key: "id",
    narrowed_by: &[],
    ordered_by: &[],
    rows: 20.0,
    open: |_| list([].into_iter()),
};

pub(in crate::sql) struct Listed {
    rows: Vec<Row>,
    /// For each column, the rows by their integers.
    by_value: Vec<OnceLock<FxHashMap<i64, Arc<[usize]>>>>,
}

impl Listed {
    pub(super) fn new(rows: impl Iterator<Item = Row>) -> Arc<Listed> {
        let rows = Vec::from_iter(rows);
        Arc::new(Listed { by_value: vec![OnceLock::new(); rows.first().map_or(0, Vec::len)], rows })
    }

    pub(super) fn open(self: Arc<Listed>) -> Box<dyn Rows> {
        Box::new(List { listed: self, chosen: None, next: 0, row: None })
    }

    fn with(&self, column: usize, value: i64) -> Arc<[usize]> {
        let index = || {
            let mut by_value = FxHashMap::<_, Vec<_>>::default();
            for (number, row) in self.rows.iter().enumerate() {
                if let Cell::Borrowed(ValueRef::Integer(value)) = row[column] {
                    by_value.entry(value).or_default().push(number);
                }
            }
            by_value.into_iter().map(|(value, rows)| (value, rows.into())).collect()
        };
        self.by_value[column].get_or_init(index).get(&value).cloned().unwrap_or_default()
    }
}

struct List {
    listed: Arc<Listed>,
    /// The rows that can match, or all.
    chosen: Option<Arc<[usize]>>,
    next: usize,
    row: Option<usize>,
}

pub(super) fn list(rows: impl Iterator<Item = Row>) -> Box<dyn Rows> {
    Listed::new(rows).open()
}

impl Rows for List {
    fn start(&mut self, bounds: &Bounds, _: Direction) -> Result<(), Stopped> {
        let matches = (0..self.listed.by_value.len()).filter_map(|it| Some(self.listed.with(it, bounds.only(it)?)));
        (self.chosen, self.next) = (matches.min_by_key(|rows| rows.len()), 0);
        Ok(())
    }

    fn advance(&mut self) -> Result<bool, Stopped> {
        self.row = match &self.chosen {
            Some(chosen) => chosen.get(self.next).copied(),
            None => Some(self.next).filter(|row| *row < self.listed.rows.len()),
        };
        self.next += 1;
        Ok(self.row.is_some())
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped> {
        Ok(self.row.map_or(NULL, |row| self.listed.rows[row][column].clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sql::table::integer;

    #[test]
    fn a_scan_for_one_value_gives_only_its_rows() {
        let mut rows = list((0..1000u64).map(|number| vec![integer(number), integer(number / 4), NULL]));
        let mut count = |bounds: [Option<i64>; 3]| {
            let bounds = Bounds(bounds.map(|it| it.map_or(Bounds::ANY, |value| value..=value)).to_vec());
            rows.start(&bounds, Direction::Forward).unwrap();
            std::iter::from_fn(|| rows.advance().unwrap().then_some(())).count()
        };
        let asked = [[None; 3], [None, Some(7), None], [Some(29), Some(7), None], [None, None, Some(0)]];
        assert_eq!(asked.map(&mut count), [1000, 4, 1, 0]);
    }
}
