//! Chooses which of a query's constraints a table takes on, and turns their values into bounds.
//!
//! A plan travels through SQLite as text: for each value, a letter for its column and a sign for its comparison.

use rusqlite::types::ValueRef;
use rusqlite::vtab::{IndexConstraintOp, IndexInfo};
use rusqlite::{Error, Result, ffi};

use super::table::{Bounds, Table};

/// The plan's number for a scan against the table's order.
pub(super) const BACKWARD: i32 = 1;

/// The share of the rows that one end of a range is taken to leave.
const HALF_OPEN: f64 = 0.2;

fn sign(operator: IndexConstraintOp) -> Option<char> {
    Some(match operator {
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ => '=',
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_GT => '>',
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_GE => ']',
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_LT => '<',
        IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_LE => '[',
        _ => return None,
    })
}

pub(super) fn choose(table: &Table, push_down: bool, info: &mut IndexInfo) -> Result<()> {
    let (mut plan, mut rows) = (String::new(), table.rows);
    let (mut given, mut awaited) = (Vec::new(), Vec::new());
    for (constraint, mut usage) in info.constraints_and_usages() {
        let (Ok(column), Some(sign)) = (usize::try_from(constraint.column()), sign(constraint.operator())) else {
            continue;
        };
        let is_argument = sign == '=' && table.arguments().any(|it| it == column);
        let narrowing = table.narrowed_by.iter().find(|it| push_down && it.0 == column);
        if is_argument {
            if constraint.is_usable() { &mut given } else { &mut awaited }.push(column);
        }
        if constraint.is_usable() && (is_argument || narrowing.is_some()) {
            plan.extend([char::from(b'a' + column as u8), sign]);
            usage.set_argv_index(plan.len() as i32 / 2);
            rows *= narrowing.map_or(1.0, |&(_, share)| if sign == '=' { share } else { HALF_OPEN });
        }
    }
    if awaited.iter().any(|column| !given.contains(column)) {
        // This makes SQLite try another order of the join, in which the argument is known.
        return Err(Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CONSTRAINT), None));
    }
    let first = info.order_bys().next().map(|order| (order.column() as usize, order.is_order_by_desc()));
    if let Some((_, is_descending)) = first.filter(|(column, _)| push_down && table.ordered_by.contains(column)) {
        info.set_order_by_consumed(true);
        info.set_idx_num(if is_descending { BACKWARD } else { 0 });
    }
    info.set_idx_str(&plan);
    info.set_estimated_rows(rows.ceil() as i64);
    info.set_estimated_cost(rows + 1.0);
    Ok(())
}

/// `None` where no row can match.
pub(super) fn bounds<'a>(
    table: &Table,
    plan: &str,
    values: impl Iterator<Item = ValueRef<'a>>,
) -> Result<Option<Bounds>> {
    let mut bounds = Bounds(vec![Bounds::ANY; table.columns.len()]);
    for (&[letter, sign], value) in plan.as_bytes().as_chunks().0.iter().zip(values) {
        let column = usize::from(letter - b'a');
        let value = match value {
            ValueRef::Integer(value) => value,
            ValueRef::Null => return Ok(None),
            _ if table.arguments().any(|it| it == column) => {
                return Err(Error::ModuleError(format!("the arguments of {} must be integers", table.name)));
            }
            // SQLite has rules of its own for comparing other types, and applies them to each row.
            _ => continue,
        };
        let (least, greatest) = match sign {
            b'=' => (value, value),
            b'>' => (value.saturating_add(1), i64::MAX),
            b']' => (value, i64::MAX),
            b'<' => (i64::MIN, value.saturating_sub(1)),
            _ => (i64::MIN, value),
        };
        let range = &mut bounds.0[column];
        *range = least.max(*range.start())..=greatest.min(*range.end());
    }
    if table.arguments().next().is_some_and(|first| bounds.is_free(first)) {
        let (what, example) =
            if table.name == "pointers_to" { ("a block", "3, 100") } else { ("an address", "0x5000, 8") };
        return Err(Error::ModuleError(format!("{0} needs {what}, as in {0}({example})", table.name)));
    }
    Ok(bounds.0.iter().all(|range| !range.is_empty()).then_some(bounds))
}
