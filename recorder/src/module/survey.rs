//! Finds the allocators in a module by their symbols, and hooks their routines.
//!
//! No table knows every way into an allocator. So the functions that are an allocator's by their name, and those that
//! its listed routines call, are hooked too: the consumer then learns when a block came by a way that it does not know.

use std::path::Path;
use std::sync::Arc;

use hunt_heap::Family;
use hunt_symbols::{Image, Resolver, Symbol};
use hunt_traces::{Allocator, Pool};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{code, doors};
use crate::tables::allocators::{
    self, BRANDS, Brand, CXX_RUNTIMES, JEMALLOC_ROUTINE, LIBC_PREFIX, LIBCS, NEW_HANDLER, RUST_ENTRIES,
};
use crate::tables::hooks::{Contract, Hook, Padding, Role};
use crate::tables::row::Row;
use crate::tables::{cuda, fortified};

/// How many calls deep the functions under a listed routine are hooked.
const INNER_DEPTH: usize = 2;

/// The rows of all tables, by symbol.
pub struct Catalogue(FxHashMap<&'static [u8], &'static Row>);

/// The allocators of one module.
#[derive(Default)]
pub struct Survey {
    /// By link-time address.
    pub hooks: FxHashMap<u64, Hook>,
    /// The one behind its `malloc`, or else the first that has routines of its own.
    pub allocator: Option<Allocator>,
    /// The module holds an allocator and nothing else.
    pub is_dedicated: bool,
    /// Some of the module's code is an allocator's, and nothing tells which.
    pub has_unnamed_code: bool,
    /// It holds a libc, whose functions serve the allocator and the program alike.
    pub has_libc: bool,
    /// It has C++ operators of its own, which may be inlined into callers; `new` then seems to meet `free`.
    pub replaces_operators: bool,
    /// The link-time address of glibc's pointer to its last fatal message.
    pub abort_message: Option<u64>,
}

/// A function that has a row.
struct Listed {
    address: u64,
    symbol: String,
    row: &'static Row,
    /// What the names of its allocator's routines start with; nothing for `malloc` and its kin.
    prefix: String,
}

/// What one pass over a module's symbols finds.
#[derive(Default)]
struct Symbols {
    listed: Vec<Listed>,
    /// Functions without a row that may be an allocator's.
    unlisted: Vec<(u64, String)>,
    functions: FxHashSet<u64>,
    /// It exports a function whose name has nothing to do with memory.
    exports_more: bool,
    /// An index into [`LIBCS`].
    libc: Option<usize>,
    /// It has a libc's start-up code, whatever became of that libc's allocator.
    starts_programs: bool,
    rust_entries: Vec<(u64, &'static str)>,
    new_handler: Option<u64>,
    abort_message: Option<u64>,
}

fn starts_with_any(name: &[u8], starts: &[&str]) -> bool {
    starts.iter().any(|start| name.starts_with(start.as_bytes()))
}

fn brand_of(prefix: &str) -> Allocator {
    BRANDS.iter().find(|brand| brand.prefixes.contains(&prefix)).map_or(Allocator::Jemalloc, |brand| brand.allocator)
}

impl Catalogue {
    pub fn new() -> Catalogue {
        let rows = [allocators::ROWS, fortified::ROWS, cuda::ROWS].into_iter().flatten();
        Catalogue(rows.flat_map(|row| row.symbols.iter().map(move |symbol| (symbol.as_bytes(), row))).collect())
    }

    /// The row of a function, with the one of `prefixes` that it has.
    fn find<'a>(&self, name: &[u8], prefixes: &'a [String]) -> Option<(&'static Row, &'a str)> {
        let prefix = prefixes.iter().find(|prefix| name.starts_with(prefix.as_bytes())).map_or("", String::as_str);
        let bare = name.strip_prefix(LIBC_PREFIX.as_bytes()).unwrap_or(&name[prefix.len()..]);
        let unsuffixed = || cuda::SUFFIXES.iter().find_map(|suffix| self.0.get(name.strip_suffix(suffix.as_bytes())?));
        Some((self.0.get(name).or_else(|| self.0.get(bare)).or_else(unsuffixed)?, prefix))
    }

    fn symbols(&self, image: &Image, prefixes: &[String], is_library: bool) -> Symbols {
        let mut found = Symbols::default();
        let namespaces: Vec<&str> = BRANDS.iter().flat_map(|brand| brand.namespaces).copied().collect();
        image.for_each_symbol(|Symbol { name, address, is_function, is_global, .. }| {
            found.abort_message = found.abort_message.or((name == b"__abort_msg").then_some(address));
            found.new_handler = found.new_handler.or((name == NEW_HANDLER.as_bytes()).then_some(address));
            found.libc = LIBCS.iter().position(|it| it.0.as_bytes() == name).into_iter().chain(found.libc).min();
            // A function's cold part is jumped to, and has no return address on top of the stack.
            if !is_function || memchr::memmem::find(name, b".cold").is_some() {
                return;
            }
            found.functions.insert(address);
            found.starts_programs |= name == b"__libc_start_main";
            let rust_entry = RUST_ENTRIES.into_iter().find(|entry| name.ends_with(entry.as_bytes()));
            found.rust_entries.extend(rust_entry.map(|entry| (address, entry)));
            let symbol = || String::from_utf8_lossy(name).into_owned();
            if let Some((row, prefix)) = self.find(name, prefixes) {
                return found.listed.push(Listed { address, symbol: symbol(), row, prefix: prefix.to_owned() });
            }
            let is_about = |word: &str| memchr::memmem::find(name, word.as_bytes()).is_some();
            found.exports_more =
                found.exports_more || (is_global && !["alloc", "free", "_init", "_fini"].into_iter().any(is_about));
            let has_prefix = prefixes.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
            if has_prefix || starts_with_any(name, &namespaces) || cuda::is_routine(name) || (is_global && is_library) {
                found.unlisted.push((address, symbol()));
            }
        });
        // Of several names for one routine, the plainest is kept.
        found.listed.sort_by_key(|it| (it.row.operator.is_some(), it.symbol != it.row.symbols[0], it.symbol.len()));
        found
    }

    pub fn survey(&self, image: &Arc<Image>, file_name: &str) -> Survey {
        let mut prefixes: Vec<String> = BRANDS.iter().flat_map(|it| it.prefixes).map(|it| (*it).to_owned()).collect();
        let mut has_malloc = false;
        image.for_each_symbol(|symbol| {
            has_malloc |= symbol.name == b"malloc";
            let prefix = symbol.name.strip_suffix(JEMALLOC_ROUTINE.as_bytes()).filter(|prefix| prefix.ends_with(b"_"));
            prefixes.extend(prefix.map(|prefix| String::from_utf8_lossy(prefix).into_owned()));
        });
        prefixes.sort_by_key(|prefix| std::cmp::Reverse(prefix.len()));
        let is_branded = BRANDS.iter().any(|brand| file_name.starts_with(brand.library));
        let symbols = self.symbols(image, &prefixes, is_branded || (has_malloc && file_name.contains(".so")));
        Surveyor::new(image, file_name, &symbols).finish()
    }
}

/// Decides what a module's symbols mean.
struct Surveyor<'a> {
    image: &'a Arc<Image>,
    file_name: &'a str,
    symbols: &'a Symbols,
    /// The prefixes of the allocators that it has.
    present: Vec<&'a str>,
    /// The allocator behind the names without a prefix.
    plain: Option<Allocator>,
    is_dedicated: bool,
}

impl<'a> Surveyor<'a> {
    fn new(image: &'a Arc<Image>, file_name: &'a str, symbols: &'a Symbols) -> Surveyor<'a> {
        let has = |prefix: &str, role: Role| {
            let of_malloc =
                symbols.listed.iter().filter(|it| it.row.operator.is_none() && !it.row.contract.pool.is_cuda());
            of_malloc.clone().any(|it| it.prefix == prefix && it.row.contract.role == role)
        };
        let malloc_of =
            |prefix: &str| symbols.listed.iter().find(|it| it.prefix == prefix && it.row.symbols[0] == "malloc");
        // A linker drops the routines that nobody calls, which may be `malloc` itself.
        let is_present = |prefix: &&str| {
            malloc_of(prefix).is_some()
                || (!prefix.is_empty() && has(prefix, Role::Allocate) && has(prefix, Role::Free))
        };
        let mut present: Vec<&str> = symbols.listed.iter().map(|it| it.prefix.as_str()).collect();
        present.sort_unstable();
        present.dedup();
        present.retain(is_present);

        let libc = symbols.libc.map(|index| LIBCS[index]);
        let is_here = |brand: &&Brand| {
            file_name.starts_with(brand.library)
                || brand.namespaces.iter().any(|it| it.starts_with("_ZN") && symbols.has_unlisted(&[it]))
        };
        let has_plain_jemalloc = symbols.listed.iter().any(|it| it.symbol == JEMALLOC_ROUTINE);
        let plain = present.contains(&"").then(|| {
            None.or(libc.filter(|libc| libc.2).map(|libc| libc.1))
                .or(has_plain_jemalloc.then_some(Allocator::Jemalloc))
                .or(present.iter().find(|prefix| !prefix.is_empty()).map(|prefix| brand_of(prefix)))
                .or(BRANDS.iter().find(is_here).map(|brand| brand.allocator))
                .or(libc.map(|libc| libc.1))
                .unwrap_or(Allocator::Other)
        });
        let is_branded = BRANDS.iter().any(|brand| file_name.starts_with(brand.library));
        let is_dedicated = !present.is_empty() && (is_branded || (file_name.contains(".so") && !symbols.exports_more));
        Surveyor { image, file_name, symbols, present, plain, is_dedicated }
    }

    fn allocators(&self) -> impl Iterator<Item = Allocator> {
        self.plain.into_iter().chain(self.present.iter().filter(|it| !it.is_empty()).map(|prefix| brand_of(prefix)))
    }

    fn allocator_of(&self, routine: &Listed) -> Allocator {
        if routine.prefix.is_empty() { self.plain.unwrap_or(Allocator::Other) } else { brand_of(&routine.prefix) }
    }

    fn finish(self) -> Survey {
        let mut hooks = FxHashMap::default();
        let has_operators = self.symbols.listed.iter().any(|it| it.row.operator.is_some());
        let has_own_operators = has_operators && !self.is_dedicated && !self.has_runtimes_operators();
        for routine in self.symbols.listed.iter().filter(|it| self.is_meant(it)) {
            let hook = self.hook(routine, has_own_operators);
            // musl's own callers skip the public name, which only jumps to the real routine.
            if hook.allocator == Allocator::Musl
                && let Some(body) = code::jump_target(self.image, routine.address)
            {
                add_hook(&mut hooks, body, hook.clone());
            }
            add_hook(&mut hooks, routine.address, hook);
        }
        self.add_rust_labels(&mut hooks);
        let replaces_operators = hooks.values().any(|hook| hook.is_replacement);
        let is_named = self.add_unlisted(&mut hooks) || self.is_dedicated;
        let is_foreign = self.allocators().any(|allocator| !allocator.is_libc());
        if !self.is_dedicated && (is_foreign || replaces_operators) {
            self.add_inner(&mut hooks);
            self.add_doors(&mut hooks, is_named);
        }
        Survey {
            hooks,
            allocator: self.allocators().next(),
            is_dedicated: self.is_dedicated,
            has_unnamed_code: (is_foreign && !is_named) || replaces_operators,
            has_libc: self.symbols.libc.is_some() || self.symbols.starts_programs,
            replaces_operators,
            abort_message: self.symbols.abort_message,
        }
    }

    /// Whether a function is the routine that it is named as. Any program may have a `resize` or an `mi_new`.
    fn is_meant(&self, routine: &Listed) -> bool {
        match routine.row.contract.role {
            _ if routine.row.operator.is_some() || routine.row.contract.pool.is_cuda() => true,
            Role::Forward => self.is_dedicated,
            Role::Housekeeping if routine.prefix.is_empty() => !self.present.is_empty(),
            _ => self.present.contains(&routine.prefix.as_str()),
        }
    }

    fn hook(&self, routine: &Listed, has_own_operators: bool) -> Hook {
        let Listed { symbol, row, .. } = routine;
        let (allocator, contract) = (self.allocator_of(routine), row.contract);
        let name = if symbol.starts_with('_') && contract.role != Role::Fortified { row.symbols[0] } else { symbol };
        let name = cuda::SUFFIXES.iter().chain(&["_v2"]).fold(name, |name, suffix| name.trim_end_matches(suffix));
        let hook = Hook::new(row.operator.unwrap_or(name), contract, allocator);
        let is_allocators_own = self.is_dedicated || !(allocator.is_libc() || allocator == Allocator::Other);
        let is_label = row.operator.is_some() && !is_allocators_own;
        // mimalloc has a header that defines the operators in the program's own source.
        let may_be_inlined = is_label || (row.operator.is_some() && allocator == Allocator::Mimalloc);
        Hook {
            labels_only: hook.labels_only || is_label,
            is_replacement: may_be_inlined && has_own_operators,
            can_be_reset: allocator == Allocator::Mimalloc,
            padding: self.padding(routine),
            ..hook
        }
    }

    fn padding(&self, routine: &Listed) -> Padding {
        let contract = routine.row.contract;
        if contract.role != Role::Free {
            return if routine.symbol.ends_with("_small") { Padding::Leave } else { Padding::Add };
        }
        if contract.size.is_some() && code::forwards(self.image, routine.address) {
            return Padding::Leave;
        }
        let is_twin = |other: &&Listed| {
            let Contract { role, family, size, .. } = other.row.contract;
            let takes_pointer_alone = other.row.operator.is_some() || other.symbol.ends_with("free");
            (role, family, size) == (Role::Free, contract.family, None)
                && (other.prefix == routine.prefix && takes_pointer_alone)
                && other.address != routine.address
        };
        let twin = self.symbols.listed.iter().find(is_twin).filter(|_| contract.size.is_some());
        twin.map_or(Padding::Add, |twin| Padding::RunTwin(twin.address.wrapping_sub(routine.address) as i64))
    }

    /// Whether the module's C++ operators are those of the runtime, which was compiled apart from any caller.
    fn has_runtimes_operators(&self) -> bool {
        if CXX_RUNTIMES.iter().any(|library| self.file_name.starts_with(library)) {
            return true;
        }
        let operators = || self.symbols.listed.iter().filter(|it| it.row.operator.is_some());
        let is_function = |address| self.symbols.functions.contains(&address);
        let asks_for_handler = |new: &Listed| {
            let callees = code::callees(self.image, new.address, &is_function);
            // In a library that exports it, the call goes through a stub.
            self.symbols.new_handler.is_some_and(|it| callees.contains(&it) || self.file_name.contains(".so"))
        };
        // A replacement can ask for the handler too, and its source then tells.
        let is_in_own_source = || {
            let mut resolver = Resolver::new(self.image.clone());
            let is_runtimes =
                |file: &Path| file.iter().any(|part| ["libsupc++", "libcxx", "libcxxabi"].iter().any(|it| part == *it));
            operators().filter_map(|it| resolver.resolve(it.address).pop()?.file).any(|file| !is_runtimes(&file))
        };
        // Code that only throws exceptions has a `delete` and no `new`.
        operators().filter(|it| it.symbol == "_Znwm").all(asks_for_handler) && !is_in_own_source()
    }

    /// A routine that counts in words is not told how many bytes were wanted, and Rust's way to it is.
    fn add_rust_labels(&self, hooks: &mut FxHashMap<u64, Hook>) {
        let counts_words = |hook: &&Hook| hook.contract.role == Role::Allocate && hook.contract.unit > 1;
        if let Some(allocator) = hooks.values().find(counts_words).map(|hook| hook.allocator) {
            let contract = Contract { size: Some(0), family: Family::Any, ..Contract::of(Role::Allocate) };
            for &(address, name) in &self.symbols.rust_entries {
                hooks.entry(address).or_insert(Hook { labels_only: true, ..Hook::new(name, contract, allocator) });
            }
        }
    }

    /// Hooks the functions that are an allocator's and have no row. Says whether its private ones have names.
    fn add_unlisted(&self, hooks: &mut FxHashMap<u64, Hook>) -> bool {
        let has_cuda = hooks.values().any(|hook| hook.contract.pool.is_cuda());
        let brands: Vec<_> = BRANDS.iter().filter(|brand| self.allocators().any(|it| it == brand.allocator)).collect();
        let custom: Vec<&str> =
            self.present.iter().copied().filter(|it| !it.is_empty() && brand_of(it) == Allocator::Jemalloc).collect();
        let mut is_named = false;
        for (address, symbol) in &self.symbols.unlisted {
            let name = symbol.as_bytes();
            let brand = brands.iter().find(|brand| starts_with_any(name, brand.namespaces)).map(|it| it.allocator);
            let brand = brand.or(starts_with_any(name, &custom).then_some(Allocator::Jemalloc));
            is_named |= brand.is_some();
            let (pool, allocator) = match brand.or(self.allocators().next().filter(|_| self.is_dedicated)) {
                Some(allocator) => (Pool::Malloc, allocator),
                None if has_cuda && cuda::is_routine(name) => (Pool::Device, Allocator::Other),
                None => continue,
            };
            let contract = Contract { pool, pointer: Some(0), size: Some(1), ..Contract::of(Role::Unlisted) };
            hooks.entry(*address).or_insert_with(|| Hook::new(symbol, contract, allocator));
        }
        is_named
    }

    /// Hooks what the allocating routines of an allocator other than libc's call.
    fn add_inner(&self, hooks: &mut FxHashMap<u64, Hook>) {
        let is_function = |address| self.symbols.functions.contains(&address);
        let is_root = |hook: &Hook| {
            let is_foreign = hook.is_replacement || (!hook.labels_only && !hook.allocator.is_libc());
            is_foreign && (hook.contract.role, hook.contract.pool) == (Role::Allocate, Pool::Malloc)
        };
        let mut callers: Vec<_> = hooks.iter().filter(|it| is_root(it.1)).map(|(at, it)| (*at, it.allocator)).collect();
        for _ in 0..INNER_DEPTH {
            for (caller, allocator) in std::mem::take(&mut callers) {
                for callee in code::callees(self.image, caller, &is_function) {
                    let contract = Contract { pointer: Some(0), ..Contract::of(Role::Inner) };
                    hooks.entry(callee).or_insert_with(|| {
                        callers.push((callee, allocator));
                        Hook::new("a function under its allocating routines", contract, allocator)
                    });
                }
            }
        }
    }

    /// Hooks the places where other functions do what the program's own allocating routines do.
    fn add_doors(&self, hooks: &mut FxHashMap<u64, Hook>, is_named: bool) {
        let is_function = |address| self.symbols.functions.contains(&address);
        let has_role = |address: &u64, role| hooks.get(address).is_some_and(|hook| hook.contract.role == role);
        let is_own = |hook: &Hook| hook.is_replacement || !(hook.labels_only || hook.allocator.is_libc() || is_named);
        let (mut state, mut calls_out) = (doors::State::default(), false);
        for (&entry, _) in hooks.iter().filter(|it| is_own(it.1) && has_role(it.0, Role::Allocate)) {
            let mut reached = vec![entry];
            for _ in 0..INNER_DEPTH {
                let callees = reached.iter().flat_map(|it| code::callees(self.image, *it, &is_function));
                reached = callees.chain([entry]).collect::<FxHashSet<_>>().into_iter().collect();
            }
            // What a wrapper changes is a counter.
            if !reached.iter().any(|it| *it != entry && has_role(it, Role::Allocate)) {
                for body in reached.iter().map(|it| code::body(self.image, *it, &is_function)) {
                    state.learn(&body);
                    calls_out |= body.iter().any(|it| code::leads_out(self.image, it));
                }
            }
        }
        let mut doors: FxHashSet<u64> = state.uses(self.image).into_iter().collect();
        for &entry in hooks.keys() {
            if !doors.is_empty() {
                code::body(self.image, entry, &is_function).iter().for_each(|it| _ = doors.remove(&it.ip()));
            }
        }
        let door = Hook::new("an inlined copy", Contract::of(Role::Door { calls_out }), Allocator::Other);
        hooks.extend(doors.into_iter().map(|address| (address, Hook { labels_only: true, ..door.clone() })));
    }
}

impl Symbols {
    fn has_unlisted(&self, starts: &[&str]) -> bool {
        self.unlisted.iter().any(|(_, name)| starts_with_any(name.as_bytes(), starts))
    }
}

/// Routines of two families that share their code cannot be told apart.
fn add_hook(hooks: &mut FxHashMap<u64, Hook>, address: u64, hook: Hook) {
    let family = hook.contract.family;
    let kept = &mut hooks.entry(address).or_insert(hook).contract;
    if kept.family != family && kept.role != Role::Housekeeping {
        kept.family = Family::Any;
    }
}
