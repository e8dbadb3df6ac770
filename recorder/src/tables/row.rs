//! A row of the tables of routines, and short ways to write one.

use hunt_heap::Family;
use hunt_traces::Pool;

use super::hooks::{Contract, Further, Role};

/// Routines that have the same contract.
#[derive(Clone, Copy)]
pub struct Row {
    pub symbols: &'static [&'static str],
    /// For a C++ operator, its name in a trace.
    pub operator: Option<&'static str>,
    pub contract: Contract,
}

pub const fn row(role: Role, symbols: &'static [&'static str]) -> Row {
    Row { symbols, operator: None, contract: Contract::of(role) }
}

pub const fn allocate(symbols: &'static [&'static str], size: u8) -> Row {
    row(Role::Allocate, symbols).sized(size)
}

pub const fn resize(symbols: &'static [&'static str], pointer: u8, size: u8) -> Row {
    row(Role::Resize, symbols).given(pointer).sized(size)
}

pub const fn free(symbols: &'static [&'static str]) -> Row {
    row(Role::Free, symbols).given(0)
}

impl Row {
    pub const fn given(mut self, pointer: u8) -> Row {
        self.contract.pointer = Some(pointer);
        self
    }

    pub const fn sized(mut self, size: u8) -> Row {
        self.contract.size = Some(size);
        self
    }

    pub const fn times(mut self, count: u8) -> Row {
        self.contract.count = Some(count);
        self
    }

    pub const fn in_units_of(mut self, bytes: u64) -> Row {
        self.contract.unit = bytes;
        self
    }

    pub const fn rounded_to(mut self, granule: u64) -> Row {
        self.contract.granule = granule;
        self
    }

    pub const fn through(mut self, out: u8) -> Row {
        self.contract.out = Some(out);
        self
    }

    pub const fn with(mut self, further: Further) -> Row {
        self.contract.further = further;
        self
    }

    /// Any routine of the pool may free what any other has allocated.
    pub const fn of(mut self, pool: Pool) -> Row {
        (self.contract.pool, self.contract.family) = (pool, Family::Any);
        self
    }

    pub const fn operator(mut self, name: &'static str, family: Family) -> Row {
        (self.operator, self.contract.family) = (Some(name), family);
        self
    }
}
