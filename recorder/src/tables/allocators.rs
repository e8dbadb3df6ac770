//! The allocators that hunt knows by name, and their routines.

use hunt_heap::Family;
use hunt_traces::{Allocator, Pool};

use super::hooks::{ArenaRole, Further, Role};
use super::row::{Row, allocate, free, resize, row};

/// How an allocator other than a libc's shows in a module.
pub struct Brand {
    pub allocator: Allocator,
    /// One of these stands before the name of a routine of [`ROWS`], or begins it.
    pub prefixes: &'static [&'static str],
    /// A function whose name starts so is the allocator's.
    pub namespaces: &'static [&'static str],
    /// All code is the allocator's in a library whose name starts so.
    pub library: &'static str,
    /// A part of its messages, which stay when its symbols are stripped.
    pub mark: &'static str,
}

pub const BRANDS: [Brand; 5] = [
    Brand {
        allocator: Allocator::Mimalloc,
        prefixes: &["mi_"],
        namespaces: &["mi_", "_mi_"],
        library: "libmimalloc",
        mark: "mimalloc: ",
    },
    Brand {
        allocator: Allocator::Tcmalloc,
        prefixes: &["tc_"],
        namespaces: &["_ZN8tcmalloc"],
        library: "libtcmalloc",
        mark: "TCMALLOC_",
    },
    Brand {
        allocator: Allocator::Jemalloc,
        prefixes: &["je_", "_rjem_"],
        namespaces: &["je_", "_rjem_"],
        library: "libjemalloc",
        mark: "<jemalloc>: ",
    },
    Brand {
        allocator: Allocator::Tbb,
        prefixes: &["scalable_"],
        namespaces: &["scalable_", "_ZN3rml8internal"],
        library: "libtbbmalloc",
        mark: "TBB_MALLOC_USE",
    },
    Brand {
        allocator: Allocator::Scudo,
        prefixes: &["scudo_"],
        namespaces: &["_ZN5scudo", "_ZN7__scudo"],
        library: "libclang_rt.scudo",
        mark: "Scudo ERROR",
    },
];

/// A build of jemalloc can have any prefix, and shows it by this routine.
pub const JEMALLOC_ROUTINE: &str = "mallocx";

/// libc's second name for each of its routines starts so.
pub const LIBC_PREFIX: &str = "__libc_";

/// Symbols of a libc, and whether they are part of its `malloc`, which a static program can leave out.
pub const LIBCS: [(&str, Allocator, bool); 4] = [
    ("__libc_malloc_impl", Allocator::Musl, true),
    ("_int_malloc", Allocator::Glibc, true),
    ("_dlstart", Allocator::Musl, false),
    ("gnu_get_libc_version", Allocator::Glibc, false),
];

/// The operators in these libraries are never inlined into their callers.
pub const CXX_RUNTIMES: [&str; 4] = ["libstdc++.so", "libstdc++-", "libc++.so", "libc++abi.so"];

/// `std::get_new_handler`, which the runtime's own `new` calls.
pub const NEW_HANDLER: &str = "_ZSt15get_new_handlerv";

/// What the names of Rust's calls of its global allocator end with.
pub const RUST_ENTRIES: [&str; 2] = ["__rust_alloc", "__rust_alloc_zeroed"];

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    allocate(&["malloc", "__libc_malloc_impl", "valloc", "mallocx", "malloc_skip_new_handler", "scalable_aligned_malloc"], 0),
    allocate(&["pvalloc"], 0).rounded_to(4096),
    allocate(&["calloc"], 1).times(0),
    allocate(&["aligned_alloc", "memalign"], 1),
    allocate(&["posix_memalign"], 2).through(0),
    resize(&["realloc", "rallocx", "reallocf", "scalable_aligned_realloc"], 0, 1),
    resize(&["reallocarray"], 0, 2).times(1),
    free(&["free", "cfree", "dallocx", "scalable_aligned_free"]),
    free(&["free_sized", "sdallocx", "free_size", "free_size_aligned", "free_sized_aligned"]).sized(1),
    free(&["free_aligned_sized"]).sized(2),
    row(Role::Measure, &[
        "malloc_usable_size", "malloc_size", "sallocx", "xallocx", "mi_usable_size", "mi_allocated_size", "scalable_msize",
        "MallocExtension_GetAllocatedSize",
    ]).given(0),
    row(Role::Estimate, &["nallocx", "malloc_good_size", "mi_good_size", "MallocExtension_GetEstimatedAllocatedSize"]).sized(0),
    // The virtual functions behind tcmalloc's `MallocExtension::instance()`.
    row(Role::Measure, &["_ZN22TCMallocImplementation16GetAllocatedSizeEPKv"]).given(1),
    row(Role::Estimate, &["_ZN22TCMallocImplementation25GetEstimatedAllocatedSizeEm"]).sized(1),
    row(Role::Housekeeping, &[
        "fork", "malloc_trim", "mallopt", "mallinfo", "mallinfo2", "malloc_stats", "malloc_info", "mallctl", "mallctlbymib",
        "__malloc_arena_thread_freeres", "tcache_thread_shutdown", "tsd_cleanup", "background_thread_entry",
    ]),
    row(Role::Forward, &["mmap", "mmap64", "mremap", "sbrk"]),

    allocate(&[
        "mi_zalloc", "mi_malloc_small", "mi_zalloc_small", "mi_malloc_aligned", "mi_zalloc_aligned", "mi_malloc_aligned_at",
        "mi_zalloc_aligned_at", "mi_new", "mi_new_aligned", "mi_new_nothrow", "mi_new_aligned_nothrow", "mi_malloc_reserve",
        "mi_zalloc_reserve",
    ], 0).of(Pool::Malloc),
    allocate(&["mi_wmalloc_small", "mi_wzalloc_small"], 0).in_units_of(8).of(Pool::Malloc),
    allocate(&["mi_mallocn", "mi_calloc_aligned", "mi_calloc_aligned_at", "mi_new_n"], 1).times(0).of(Pool::Malloc),
    allocate(&["mi_umalloc", "mi_uzalloc", "mi_umalloc_small", "mi_uzalloc_small"], 0).with(Further::Usable(1)).of(Pool::Malloc),
    allocate(&["mi_umalloc_aligned", "mi_uzalloc_aligned"], 0).with(Further::Usable(2)).of(Pool::Malloc),
    allocate(&["mi_ucalloc"], 1).times(0).with(Further::Usable(2)).of(Pool::Malloc),
    allocate(&[
        "mi_heap_malloc", "mi_heap_zalloc", "mi_heap_malloc_small", "mi_heap_zalloc_small", "mi_heap_malloc_aligned",
        "mi_heap_zalloc_aligned", "mi_heap_malloc_aligned_at", "mi_heap_zalloc_aligned_at", "mi_heap_alloc_new",
        "mi_heap_malloc_reserve", "mi_heap_zalloc_reserve", "mi_theap_malloc", "mi_theap_zalloc", "mi_theap_malloc_small",
        "mi_theap_zalloc_small", "mi_theap_malloc_aligned", "mi_theap_zalloc_aligned", "mi_theap_alloc_new",
        "mi_theap_alloc_new_nothrow",
    ], 1).with(Further::Arena(0)).of(Pool::Malloc),
    allocate(&["mi_theap_wmalloc_small", "mi_theap_wzalloc_small"], 1).in_units_of(8).with(Further::Arena(0)).of(Pool::Malloc),
    allocate(&[
        "mi_heap_calloc", "mi_heap_mallocn", "mi_heap_calloc_aligned", "mi_heap_calloc_aligned_at", "mi_heap_alloc_new_n",
        "mi_theap_calloc", "mi_theap_alloc_new_n",
    ], 2).times(1).with(Further::Arena(0)).of(Pool::Malloc),
    resize(&[
        "mi_rezalloc", "mi_realloc_aligned", "mi_rezalloc_aligned", "mi_realloc_aligned_at", "mi_rezalloc_aligned_at",
        "mi_new_realloc", "mi_expand", "mi__expand",
    ], 0, 1).of(Pool::Malloc),
    resize(&["mi_urealloc"], 0, 1).with(Further::Usable(3)).of(Pool::Malloc),
    resize(&["mi_urealloc_aligned"], 0, 1).with(Further::Usable(4)).of(Pool::Malloc),
    resize(&["mi_rezalloc_sized", "mi_rezalloc_aligned_sized", "mi_rezalloc_aligned_at_sized"], 0, 2).of(Pool::Malloc),
    resize(&[
        "mi_reallocn", "mi_recalloc", "mi_recalloc_aligned", "mi_recalloc_aligned_at", "mi_aligned_recalloc",
        "mi_aligned_offset_recalloc", "mi_new_reallocn",
    ], 0, 2).times(1).of(Pool::Malloc),
    resize(&["mi_recalloc_sized", "mi_recalloc_aligned_sized", "mi_recalloc_aligned_at_sized"], 0, 3).times(2).of(Pool::Malloc),
    resize(&[
        "mi_heap_realloc", "mi_heap_reallocf", "mi_heap_rezalloc", "mi_heap_realloc_aligned", "mi_heap_rezalloc_aligned",
        "mi_heap_realloc_aligned_at", "mi_heap_rezalloc_aligned_at", "mi_theap_realloc", "mi_theap_rezalloc",
        "mi_theap_realloc_aligned", "mi_theap_rezalloc_aligned",
    ], 1, 2).with(Further::Arena(0)).of(Pool::Malloc),
    resize(&[
        "mi_heap_rezalloc_sized", "mi_heap_rezalloc_aligned_sized", "mi_heap_rezalloc_aligned_at_sized",
        "mi_theap_rezalloc_sized", "mi_theap_rezalloc_aligned_sized",
    ], 1, 3).with(Further::Arena(0)).of(Pool::Malloc),
    resize(&["mi_heap_reallocn", "mi_heap_recalloc", "mi_heap_recalloc_aligned", "mi_heap_recalloc_aligned_at"], 1, 3)
        .times(2).with(Further::Arena(0)).of(Pool::Malloc),
    resize(&["mi_heap_recalloc_sized", "mi_heap_recalloc_aligned_sized", "mi_heap_recalloc_aligned_at_sized"], 1, 4)
        .times(3).with(Further::Arena(0)).of(Pool::Malloc),
    free(&[
        "mi_free_aligned", "mi_ufree", "mi_free_small", "mi_free_small_nonnull", "mi_free_small_local",
        "mi_free_small_local_nonnull",
    ]).of(Pool::Malloc),
    row(Role::Duplicate, &["mi_strdup", "mi_strndup", "mi_realpath", "mi_mbsdup", "mi_wcsdup"]),
    row(Role::Duplicate, &["mi_heap_strdup", "mi_heap_strndup", "mi_heap_realpath"]).with(Further::Arena(0)),
    row(Role::Reset, &["mi_heap_destroy"]).given(0),
    row(Role::Arena(ArenaRole::Open), &["mi_heap_new"]),
    row(Role::Arena(ArenaRole::OpenLasting), &["mi_heap_new_ex", "mi_heap_new_in_arena"]),
    row(Role::Arena(ArenaRole::Disband), &["mi_heap_delete"]).given(0),
    row(Role::Arena(ArenaRole::Alias), &["mi_heap_theap", "mi_heap_get_theap"]).given(0),
    row(Role::Arena(ArenaRole::Select), &["mi_heap_set_default", "mi_theap_set_default"]).given(0),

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
