//! The entry points of allocators, and what their arguments mean.

use hunt_heap::Family;
use hunt_traces::{Allocator, Pool};

/// What a routine does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Allocate,
    /// It allocates as much as it then writes: an allocator's own `strdup`.
    Duplicate,
    Resize,
    Free,
    /// Its result is a block's usable size, which the program may then fill.
    Measure,
    /// It frees all objects of its pool.
    #[expect(dead_code, reason = "no built-in allocator has one")]
    Reset,
    /// It may write to the allocator's structures, and does other things too.
    Housekeeping,
    /// It stands in for a system call, so what it maps is its caller's.
    Forward,
}

/// An allocator's entry point. Arguments count from 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    pub name: String,
    pub role: Role,
    pub pool: Pool,
    pub family: Family,
    pub pointer: Option<u8>,
    /// The size is this argument, times `count`, or else `fixed_size`.
    pub size: Option<u8>,
    pub count: Option<u8>,
    pub fixed_size: u64,
    /// The size is rounded up to a multiple of this.
    pub granule: u64,
    /// The block's address is stored through this argument, and the result is 0 or an error code.
    pub out: Option<u8>,
    /// A C++ operator on top of `malloc`: it names the blocks of the calls inside it, and owns none.
    pub labels_only: bool,
    pub allocator: Allocator,
}

#[derive(Clone, Copy)]
pub struct Row {
    /// The first is the routine's name in a trace, unless `shown` has one.
    pub symbols: &'static [&'static str],
    shown: Option<&'static str>,
    role: Role,
    pool: Pool,
    family: Family,
    pointer: Option<u8>,
    size: Option<u8>,
    count: Option<u8>,
    out: Option<u8>,
    granule: u64,
}

const fn row(role: Role, symbols: &'static [&'static str]) -> Row {
    Row {
        symbols,
        shown: None,
        role,
        pool: Pool::Malloc,
        family: Family::Malloc,
        pointer: None,
        size: None,
        count: None,
        out: None,
        granule: 1,
    }
}

const fn allocate(symbols: &'static [&'static str], size: u8) -> Row {
    row(Role::Allocate, symbols).sized(size)
}

const fn resize(symbols: &'static [&'static str], pointer: u8, size: u8) -> Row {
    Row { pointer: Some(pointer), ..row(Role::Resize, symbols).sized(size) }
}

const fn free(symbols: &'static [&'static str]) -> Row {
    Row { pointer: Some(0), ..row(Role::Free, symbols) }
}

impl Row {
    const fn sized(self, size: u8) -> Row {
        Row { size: Some(size), ..self }
    }

    const fn times(self, count: u8) -> Row {
        Row { count: Some(count), ..self }
    }

    const fn through(self, out: u8) -> Row {
        Row { out: Some(out), ..self }
    }

    const fn of(self, pool: Pool) -> Row {
        Row { pool, family: Family::Any, ..self }
    }

    const fn operator(self, shown: &'static str, family: Family) -> Row {
        Row { shown: Some(shown), family, ..self }
    }

    pub fn is_operator(&self) -> bool {
        self.shown.is_some()
    }

    pub fn is_malloc(&self) -> bool {
        self.symbols[0] == "malloc"
    }

    /// Whether the row means anything in a module that has no `malloc`.
    pub fn stands_alone(&self) -> bool {
        self.is_operator() || self.pool != Pool::Malloc
    }

    pub fn hook(&self, symbol: &str, allocator: Allocator) -> Hook {
        let Row { role, pool, family, pointer, size, count, out, granule, .. } = *self;
        let owns_operators = matches!(allocator, Allocator::Jemalloc | Allocator::Tcmalloc | Allocator::Mimalloc);
        let name = self.shown.unwrap_or(if symbol.starts_with('_') { self.symbols[0] } else { symbol }).to_owned();
        let labels_only = (self.is_operator() && !owns_operators) || role == Role::Forward;
        Hook { name, role, pool, family, pointer, size, count, fixed_size: 0, granule, out, labels_only, allocator }
    }
}

/// Builds of allocators put one of these before their routines' names.
pub const PREFIXES: [&str; 5] = ["je_", "_rjem_", "tc_", "mi_", "__libc_"];

/// A symbol that gives away which allocator a module holds; earlier ones win.
pub const SIGNATURES: [(&str, Allocator); 9] = [
    ("mi_malloc", Allocator::Mimalloc),
    ("tc_malloc", Allocator::Tcmalloc),
    ("mallocx", Allocator::Jemalloc),
    ("je_mallocx", Allocator::Jemalloc),
    ("_rjem_mallocx", Allocator::Jemalloc),
    ("__libc_malloc_impl", Allocator::Musl),
    ("_dlstart", Allocator::Musl),
    ("_int_malloc", Allocator::Glibc),
    ("gnu_get_libc_version", Allocator::Glibc),
];

/// All code in a library with one of these names is the allocator's.
pub const DEDICATED_LIBRARIES: [&str; 3] = ["libjemalloc", "libtcmalloc", "libmimalloc"];

/// A module with this symbol is a C++ runtime, whose operators are never inlined into their callers.
pub const CXX_RUNTIME: &str = "__cxa_allocate_exception";

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    allocate(&["malloc", "__libc_malloc_impl", "valloc", "mallocx", "malloc_skip_new_handler"], 0),
    Row { granule: 4096, ..allocate(&["pvalloc"], 0) },
    allocate(&["calloc"], 1).times(0),
    allocate(&["aligned_alloc", "memalign"], 1),
    allocate(&["posix_memalign"], 2).through(0),
    resize(&["realloc", "rallocx", "reallocf"], 0, 1),
    resize(&["reallocarray"], 0, 2).times(1),
    free(&["free", "cfree", "dallocx"]),
    free(&["free_sized", "sdallocx", "free_size", "free_size_aligned"]).sized(1),
    free(&["free_aligned_sized"]).sized(2),
    Row { pointer: Some(0), ..row(Role::Measure, &["malloc_usable_size", "malloc_size", "sallocx", "xallocx", "mi_usable_size"]) },
    row(Role::Housekeeping, &[
        "fork", "malloc_trim", "mallopt", "mallinfo", "mallinfo2", "malloc_stats", "malloc_info", "mallctl", "mallctlbymib",
        "__malloc_arena_thread_freeres", "tcache_thread_shutdown", "tsd_cleanup", "background_thread_entry",
        "mi_collect", "mi_thread_done", "_mi_thread_done", "mi_process_done", "mi_heap_delete", "mi_heap_collect",
        "_ZN8tcmalloc11ThreadCache18DestroyThreadCacheEPv",
    ]),

    row(Role::Forward, &["mmap", "mmap64", "mremap", "sbrk"]),

    allocate(&[
        "mi_zalloc", "mi_malloc_small", "mi_zalloc_small", "mi_malloc_aligned", "mi_zalloc_aligned", "mi_malloc_aligned_at",
        "mi_zalloc_aligned_at", "mi_new", "mi_new_aligned", "mi_new_nothrow", "mi_new_aligned_nothrow",
    ], 0).of(Pool::Malloc),
    allocate(&["mi_mallocn", "mi_calloc_aligned", "mi_calloc_aligned_at", "mi_new_n"], 1).times(0).of(Pool::Malloc),
    allocate(&["mi_heap_malloc", "mi_heap_zalloc", "mi_heap_malloc_small", "mi_heap_malloc_aligned", "mi_heap_zalloc_aligned"], 1),
    allocate(&["mi_heap_calloc", "mi_heap_mallocn", "mi_heap_calloc_aligned"], 2).times(1),
    resize(&["mi_rezalloc", "mi_realloc_aligned", "mi_rezalloc_aligned", "mi_new_realloc"], 0, 1),
    resize(&["mi_reallocn", "mi_recalloc", "mi_new_reallocn"], 0, 2).times(1),
    resize(&["mi_heap_realloc", "mi_heap_rezalloc", "mi_heap_realloc_aligned"], 1, 2),
    free(&["mi_free_aligned"]),
    row(Role::Duplicate, &["mi_strdup", "mi_strndup", "mi_heap_strdup", "mi_heap_strndup", "mi_realpath"]),

    allocate(&["_Znwm", "_ZnwmRKSt9nothrow_t", "_ZnwmSt11align_val_t", "_ZnwmSt11align_val_tRKSt9nothrow_t"], 0)
        .operator("new", Family::New),
    allocate(&["_Znam", "_ZnamRKSt9nothrow_t", "_ZnamSt11align_val_t", "_ZnamSt11align_val_tRKSt9nothrow_t"], 0)
        .operator("new[]", Family::NewArray),
    free(&["_ZdlPv", "_ZdlPvRKSt9nothrow_t", "_ZdlPvSt11align_val_t", "_ZdlPvSt11align_val_tRKSt9nothrow_t"])
        .operator("delete", Family::New),
    free(&["_ZdlPvm", "_ZdlPvmSt11align_val_t"]).sized(1).operator("delete", Family::New),
    free(&["_ZdaPv", "_ZdaPvRKSt9nothrow_t", "_ZdaPvSt11align_val_t", "_ZdaPvSt11align_val_tRKSt9nothrow_t"])
        .operator("delete[]", Family::NewArray),
    free(&["_ZdaPvm", "_ZdaPvmSt11align_val_t"]).sized(1).operator("delete[]", Family::NewArray),
];
