//! The routines of a program's own allocators, as the user describes them.

use std::str::FromStr;

use hunt_heap::Family;
use hunt_traces::{Allocator, Pool};

use super::hooks::{Contract, Further, Hook, Role};

/// Further arguments are on the stack, where a hook does not look.
const MOST_ARGUMENTS: u8 = 6;

/// One routine of a pool or arena: `ROLE:FUNCTION[,KEY=VALUE]...`, as in `alloc:pool_get,size=2`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routine {
    pub(crate) entry: Entry,
    /// Routines with the same one belong together. `malloc` is the program's main allocator.
    pool: String,
    name: String,
    contract: Contract,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Named(String),
    /// A link-time address in the module with this file name, or else in the program itself.
    At(Option<String>, u64),
}

/// What is wrong with the description of a [`Routine`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRoutine(String);

impl Entry {
    fn parse(text: &str) -> Result<Entry, String> {
        let (module, address) =
            text.rsplit_once('+').map_or((None, text), |(module, address)| (Some(module.to_owned()), address));
        match address.strip_prefix("0x").map(|digits| u64::from_str_radix(digits, 16)) {
            Some(Ok(address)) => Ok(Entry::At(module, address)),
            Some(Err(_)) => Err(format!("`{address}` is no hexadecimal address")),
            None if text.is_empty() || text.contains('=') => {
                Err("the function's name or address is missing".to_owned())
            }
            None => Ok(Entry::Named(text.to_owned())),
        }
    }
}

impl FromStr for Routine {
    type Err = BadRoutine;

    fn from_str(text: &str) -> Result<Routine, BadRoutine> {
        Routine::parse(text).map_err(BadRoutine)
    }
}

impl Routine {
    fn parse(text: &str) -> Result<Routine, String> {
        let (role_name, rest) = text.split_once(':').unwrap_or((text, ""));
        let (role, keys): (_, &[&str]) = match role_name.trim() {
            "alloc" => (Role::Allocate, &["size", "count", "bytes", "out", "arena", "pool"]),
            "realloc" => (Role::Resize, &["pointer", "size", "count", "pool"]),
            "free" => (Role::Free, &["pointer", "pool"]),
            "reset" => (Role::Reset, &["arena", "pool"]),
            _ => {
                return Err(
                    "it must start with alloc:, realloc:, free: or reset:, as in alloc:pool_get,size=2".to_owned()
                );
            }
        };
        let mut terms = rest.split(',').map(str::trim);
        let name = terms.next().unwrap_or_default();
        let (entry, mut pool) = (Entry::parse(name)?, "own");
        let mut contract = Contract { family: Family::Any, ..Contract::of(role) };
        for term in terms {
            let (key, value) = term.split_once('=').map_or((term, ""), |(key, value)| (key.trim(), value.trim()));
            let number = value.parse().ok().filter(|number| (1..=MOST_ARGUMENTS).contains(number));
            let argument = || {
                number
                    .map(|it| Some(it - 1))
                    .ok_or_else(|| format!("{key}= takes an argument's number, from 1 to {MOST_ARGUMENTS}"))
            };
            match key {
                _ if !keys.contains(&key) => {
                    return Err(format!("{role_name} takes {}, and not `{key}`", keys.join(", ")));
                }
                "size" => contract.size = argument()?,
                "count" => contract.count = argument()?,
                "out" => contract.out = argument()?,
                "arena" if role == Role::Allocate => {
                    contract.further = argument()?.map_or(Further::Nothing, Further::Arena)
                }
                "pointer" | "arena" => contract.pointer = argument()?,
                "bytes" => {
                    contract.fixed_size =
                        value.parse().ok().filter(|bytes| *bytes > 0).ok_or("bytes= takes the size of an object")?
                }
                _ => pool = value,
            }
        }
        match role {
            Role::Allocate | Role::Resize if contract.size.is_some() == (contract.fixed_size > 0) => Err(format!(
                "{role_name} needs size=N, the argument that gives the size{}",
                if role == Role::Allocate { ", or else bytes=N" } else { "" }
            )),
            Role::Resize | Role::Free if contract.pointer.is_none() => {
                Err(format!("{role_name} needs pointer=N, the argument that gives the object"))
            }
            _ => Ok(Routine { entry, pool: pool.to_owned(), name: name.to_owned(), contract }),
        }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    /// Its hook, among all the routines that were described.
    pub(crate) fn hook(&self, all: &[Routine]) -> Hook {
        let first_of_pool = all.iter().position(|other| other.pool == self.pool).unwrap_or(0);
        let pool = if self.pool == "malloc" { Pool::Malloc } else { Pool::Own(first_of_pool as u8) };
        let can_be_reset = all.iter().any(|other| other.pool == self.pool && other.contract.role == Role::Reset);
        Hook { can_be_reset, ..Hook::new(&self.name, Contract { pool, ..self.contract }, Allocator::Other) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_count_from_one_and_pools_go_by_name() {
        let texts = ["alloc:Arena::get, size=2, arena=1", "free:libx.so+0x1a0,pointer=2,pool=b", "reset:0x40"];
        let all = texts.map(|text| text.parse::<Routine>().unwrap());
        let [get, put, reset] = all.each_ref().map(|routine| routine.hook(&all));
        assert!(get.can_be_reset && !put.can_be_reset);
        let [get, put, reset] = [get, put, reset].map(|hook| hook.contract);
        assert_eq!((get.size, get.further, put.pointer), (Some(1), Further::Arena(0), Some(1)));
        assert_eq!([get.pool, put.pool, reset.pool], [Pool::Own(0), Pool::Own(1), Pool::Own(0)]);
        let entries =
            [Entry::Named("Arena::get".into()), Entry::At(Some("libx.so".into()), 0x1a0), Entry::At(None, 0x40)];
        assert_eq!(all.map(|routine| routine.entry), entries);
    }

    #[test]
    fn a_bad_description_says_what_it_needs() {
        for (text, wanted) in [
            ("pool_get", "must start with alloc:"),
            ("alloc:size=1", "name or address is missing"),
            ("alloc:get", "needs size=N"),
            ("alloc:get,size=0", "from 1 to 6"),
            ("free:put", "needs pointer=N"),
            ("free:put,size=1", "free takes pointer, pool, and not `size`"),
            ("free:0xzz,pointer=1", "no hexadecimal address"),
        ] {
            let error = text.parse::<Routine>().unwrap_err().to_string();
            assert!(error.contains(wanted), "{text}: {error}");
        }
    }
}
