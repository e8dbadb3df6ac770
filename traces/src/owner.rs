//! Tells the user's code from that of the system and the toolchain, by its path. The recorder and every view ask here.

use std::path::Path;

/// How the paths of system files start. Distributions build their packages under the `/build` ones.
const SYSTEM_ROOTS: &[&str] = &[
    "/usr/",
    "/lib/",
    "/lib64/",
    "/bin/",
    "/sbin/",
    "/rustc/",
    "/rust/deps/",
    "/cargo/registry/",
    "/nix/store/",
    "/gnu/store/",
    "/snap/",
    "/opt/conda/",
    "/opt/cuda",
    "/opt/nvidia/",
    "/opt/rh/",
    "/opt/ghc/",
    "/opt/hostedtoolcache/",
    "/build/glibc",
    "/build/gcc",
    "/build/musl",
    "/build/reproducible-path/",
    "/builddir/build/",
    "/home/buildozer/aports/",
];

/// Toolchains and their packages, wherever they are installed.
const TOOLCHAIN_FOLDERS: &[&str] = &[
    "/.cargo/registry/",
    "/.cargo/git/",
    "/registry/src/index.crates.io-",
    "/.rustup/",
    "/lib/rustlib/",
    "/go/pkg/mod/",
    "/go/src/runtime/",
    "/go/src/internal/",
    "/sdk/go1",
    "/tmp/go-build",
    "/.ghcup/",
    "/.cabal/",
    "/.stack/",
    "/.conda/",
    "/miniconda3/",
    "/anaconda3/",
    "/miniforge3/",
    "/micromamba/",
    "/conda-bld/",
    "/x86_64-conda-linux-gnu/",
    "/site-packages/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/clang/",
    "/targets/x86_64-linux/include/",
    "/tmpxft_",
];

/// How the relative paths of glibc, musl, libgcc and the Rust, Go and GHC runtimes start, once linked statically.
const RUNTIME_TREES: &[&str] = &[
    "assert/",
    "csu/",
    "debug/",
    "elf/",
    "io/",
    "libio/",
    "malloc/",
    "misc/",
    "nptl/",
    "posix/",
    "signal/",
    "stdio-common/",
    "stdlib/",
    "string/",
    "sysdeps/",
    "wcsmbs/",
    "arch/x86_64/",
    "crt/",
    "src/env/",
    "src/exit/",
    "src/internal/",
    "src/malloc/",
    "src/signal/",
    "src/stdio/",
    "src/stdlib/",
    "src/string/",
    "src/thread/",
    "src/unistd/",
    "src/libgcc/",
    "src/libstdc++-v3/",
    "src/libgfortran/",
    "libgcc/",
    "libstdc++-v3/",
    "library/",
    "runtime/",
    "rts/",
    "libraries/",
    "_cgo_",
    "cgo-",
    "<",
];

/// Container images keep the user's project below these, and distributions their own sources.
const SHARED_ROOTS: &[&str] = &["/usr/src", "/usr/local/src"];

/// Whose a source file or a module is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    User,
    /// A toolchain or a package that the user has installed.
    Toolchain,
    System,
}

impl Owner {
    /// For a module, or a source file with an absolute path.
    pub fn of(path: &Path) -> Owner {
        let path = path.to_string_lossy();
        if SYSTEM_ROOTS.iter().any(|root| path.starts_with(root)) {
            Owner::System
        } else if TOOLCHAIN_FOLDERS.iter().any(|part| path.contains(part)) {
            Owner::Toolchain
        } else {
            Owner::User
        }
    }

    /// For a source file of `module`, in a program that was run in `directory`. With `was_found`, it could be read.
    pub fn of_source(file: &Path, was_found: bool, module: Option<&Path>, directory: &Path) -> Owner {
        if file.is_absolute() {
            let is_project =
                directory.parent().is_some_and(|above| SHARED_ROOTS.iter().any(|root| above.starts_with(root)));
            return if is_project && file.starts_with(directory) { Owner::User } else { Owner::of(file) };
        }
        // Reproducible builds give relative paths to the user's files and the system's alike.
        let name = file.to_string_lossy();
        let name = name.trim_start_matches("../").trim_start_matches("./");
        let is_runtime = !was_found && RUNTIME_TREES.iter().any(|tree| name.starts_with(tree));
        if is_runtime { Owner::Toolchain } else { module.map_or(Owner::User, Owner::of) }
    }
}
