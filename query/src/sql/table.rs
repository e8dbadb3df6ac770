//! What a table is, apart from how SQLite calls it.

use std::ops::RangeInclusive;

use hunt_replayer::{Address, Direction, EventId, Span, StackFrame, Stopped};
use rusqlite::types::{ToSqlOutput, Value, ValueRef};

use super::source::Source;

pub(super) type Cell<'a> = ToSqlOutput<'a>;

pub(super) const NULL: Cell = Cell::Borrowed(ValueRef::Null);

pub(super) struct Table {
    pub name: &'static str,
    /// Each with its type. The hidden ones are the arguments of a table-valued function, whose first is required.
    pub columns: &'static [&'static str],
    /// The columns that tell one row from all others.
    pub key: &'static str,
    /// The columns whose constraints narrow a scan, each with the share of the work that one value of it leaves.
    pub narrowed_by: &'static [(usize, f64)],
    /// The columns by which the rows are strictly ordered, and which can be scanned in either direction.
    pub ordered_by: &'static [usize],
    /// About how many rows a large trace has, for the planner to choose the order of a join.
    pub rows: f64,
    pub open: fn(&'static Source) -> Box<dyn Rows>,
}

impl Table {
    pub fn arguments(&self) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(|column| self.columns[*column].ends_with("HIDDEN"))
    }
}

/// A scan of a table. It may give rows outside its bounds, since SQLite tests each constraint again.
pub(super) trait Rows {
    /// Goes to before the first row.
    fn start(&mut self, bounds: &Bounds, direction: Direction) -> Result<(), Stopped>;
    /// Moves to the next row, and says whether there was one.
    fn advance(&mut self) -> Result<bool, Stopped>;
    /// Computes one column of the row.
    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped>;
}

/// For each column, the least and the greatest value that a query can want.
pub(super) struct Bounds(pub Vec<RangeInclusive<i64>>);

impl Bounds {
    pub const ANY: RangeInclusive<i64> = i64::MIN..=i64::MAX;

    pub fn is_free(&self, column: usize) -> bool {
        self.0[column] == Bounds::ANY
    }

    pub fn only(&self, column: usize) -> Option<i64> {
        Some(*self.0[column].start()).filter(|start| start == self.0[column].end())
    }

    pub fn allows(&self, column: usize, value: u32) -> bool {
        self.0[column].contains(&value.into())
    }

    /// For a column that is never negative.
    pub fn range<T>(&self, column: usize, id: fn(u64) -> T) -> RangeInclusive<T> {
        let bound = |value: &i64| id((*value).max(0) as u64);
        bound(self.0[column].start())..=bound(self.0[column].end())
    }

    pub fn events(&self, column: usize) -> RangeInclusive<EventId> {
        self.range(column, EventId)
    }

    pub fn span(&self, column: usize) -> Span {
        let (start, last) = self.range(column, Address).into_inner();
        if self.is_free(column) { Span::ALL } else { Span { start, end: last + 1 } }
    }
}

/// SQLite's integers are signed, so the upper half of the range comes out negative.
pub(super) fn integer(value: impl Into<u64>) -> Cell<'static> {
    Cell::Borrowed(ValueRef::Integer(value.into() as i64))
}

pub(super) fn optional(value: Option<impl Into<u64>>) -> Cell<'static> {
    value.map_or(NULL, integer)
}

pub(super) fn text(value: &(impl AsRef<[u8]> + ?Sized)) -> Cell<'_> {
    Cell::Borrowed(ValueRef::Text(value.as_ref()))
}

pub(super) fn owned(value: impl Into<Value>) -> Cell<'static> {
    Cell::Owned(value.into())
}

/// One of `function`, `file` and `line`, which every table has in that order.
pub(super) fn place<'a>(frame: &StackFrame<'a>, which: usize) -> Cell<'a> {
    match which {
        0 => frame.function.map_or(NULL, text),
        1 => frame.source.map_or(NULL, |source| text(&source.path)),
        _ => optional(frame.line),
    }
}
