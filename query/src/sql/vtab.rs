//! Presents a [`Table`] to SQLite as a virtual table that cannot be written to.

#![allow(unsafe_code, reason = "rusqlite's traits for virtual tables are unsafe to implement")]

use std::ffi::c_int;

use hunt_replayer::Direction;
use rusqlite::vtab::{
    Context, Filters, IndexInfo, VTab, VTabConnection, VTabCursor, eponymous_only_module, sqlite3_vtab,
    sqlite3_vtab_cursor,
};
use rusqlite::{Connection, Error, Result};

use super::plan;
use super::source::{Source, interrupted};
use super::table::{Rows, Table};

pub(super) fn register(connection: &Connection, table: &'static Table, source: &'static Source) -> Result<()> {
    connection.create_module(table.name, eponymous_only_module::<Virtual>(), Some((table, source)))
}

#[repr(C)]
struct Virtual {
    base: sqlite3_vtab,
    table: &'static Table,
    source: &'static Source,
}

#[repr(C)]
struct Cursor {
    base: sqlite3_vtab_cursor,
    table: &'static Table,
    rows: Box<dyn Rows>,
    has_row: bool,
}

// SAFETY: the struct is `repr(C)` and starts with a `sqlite3_vtab`, which is all that the trait asks.
unsafe impl VTab<'_> for Virtual {
    type Aux = (&'static Table, &'static Source);
    type Cursor = Cursor;

    fn connect(_: &mut VTabConnection, aux: Option<&Self::Aux>, _: &[&[u8]]) -> Result<(String, Virtual)> {
        let &(table, source) = aux.ok_or(Error::InvalidQuery)?;
        let schema = format!("CREATE TABLE x({}, PRIMARY KEY({})) WITHOUT ROWID", table.columns.join(", "), table.key);
        Ok((schema, Virtual { base: sqlite3_vtab::default(), table, source }))
    }

    fn best_index(&self, info: &mut IndexInfo) -> Result<()> {
        plan::choose(self.table, self.source.push_down, info)
    }

    fn open(&mut self) -> Result<Cursor> {
        let rows = (self.table.open)(self.source);
        Ok(Cursor { base: sqlite3_vtab_cursor::default(), table: self.table, rows, has_row: false })
    }
}

// SAFETY: the struct is `repr(C)` and starts with a `sqlite3_vtab_cursor`, which is all that the trait asks.
unsafe impl VTabCursor for Cursor {
    fn filter(&mut self, number: c_int, plan: Option<&str>, values: &Filters<'_>) -> Result<()> {
        self.has_row = false;
        let Some(bounds) = plan::bounds(self.table, plan.unwrap_or_default(), values.iter())? else { return Ok(()) };
        let direction = if number == plan::BACKWARD { Direction::Backward } else { Direction::Forward };
        self.rows.start(&bounds, direction).map_err(interrupted)?;
        self.next()
    }

    fn next(&mut self) -> Result<()> {
        self.has_row = self.rows.advance().map_err(interrupted)?;
        Ok(())
    }

    fn eof(&self) -> bool {
        !self.has_row
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        context.set_result(&self.rows.cell(column as usize).map_err(interrupted)?)
    }

    fn rowid(&self) -> Result<i64> {
        Err(Error::ModuleError(format!("{} has no rowid", self.table.name)))
    }
}
