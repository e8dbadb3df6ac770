//! `tally(key [, amount])`: sums by key in one pass. `GROUP BY` sorts all of its rows first, and a trace has too many.

use rusqlite::functions::{Aggregate, Context, FunctionFlags};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result};
use rustc_hash::FxHashMap;

pub(super) fn register(connection: &Connection) -> Result<()> {
    (1..=2)
        .try_for_each(|count| connection.create_aggregate_function("tally", count, FunctionFlags::SQLITE_UTF8, Tally))
}

struct Tally;

#[derive(Default)]
struct Sums {
    by_integer: FxHashMap<i64, i64>,
    by_text: FxHashMap<Vec<u8>, i64>,
}

impl Aggregate<Sums, String> for Tally {
    fn init(&self, _: &mut Context<'_>) -> Result<Sums> {
        Ok(Sums::default())
    }

    fn step(&self, context: &mut Context<'_>, sums: &mut Sums) -> Result<()> {
        let wrong = |what: &str| Error::UserFunctionError(format!("tally: {what}").into());
        let amount = if context.len() == 2 { context.get_raw(1).as_i64_or_null() } else { Ok(Some(1)) };
        let amount = amount.map_err(|_| wrong("the amount must be an integer"))?.unwrap_or(0);
        let sum = match context.get_raw(0) {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(key) => sums.by_integer.entry(key).or_default(),
            ValueRef::Text(key) => match sums.by_text.get_mut(key) {
                Some(sum) => sum,
                None => sums.by_text.entry(key.to_vec()).or_default(),
            },
            ValueRef::Real(_) | ValueRef::Blob(_) => return Err(wrong("the key must be an integer or text")),
        };
        *sum = sum.checked_add(amount).ok_or_else(|| wrong("integer overflow"))?;
        Ok(())
    }

    fn finalize(&self, _: &mut Context<'_>, sums: Option<Sums>) -> Result<String> {
        let Sums { by_integer, by_text } = sums.unwrap_or_default();
        let integers = by_integer.into_iter().map(|(key, sum)| (key.to_string(), sum));
        let texts = by_text.into_iter().map(|(key, sum)| (String::from_utf8_lossy(&key).into_owned(), sum));
        let mut all: Vec<_> = integers.chain(texts).collect();
        all.sort_unstable_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        Ok(all.into_iter().collect::<serde_json::Value>().to_string())
    }
}
