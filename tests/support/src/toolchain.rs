//! What a case needs beyond a C compiler, and whether this machine has it.

use std::io::{self, Write};
use std::process::Command;
use std::{env, thread};

use anyhow::{Context, Result, ensure};

use crate::process::run;

/// A tool, library or piece of hardware.
#[derive(Clone, Copy, Debug)]
pub struct Need {
    /// For software, the Debian package.
    pub name: &'static str,
    /// A shell command that succeeds where it is present. It asks no package manager, so it works on any distribution.
    probe: &'static str,
    /// CI can install software, but has to take the hardware that it is given.
    is_hardware: bool,
}

const fn software(name: &'static str, probe: &'static str) -> Need {
    Need { name, probe, is_hardware: false }
}

const fn hardware(name: &'static str, probe: &'static str) -> Need {
    Need { name, probe, is_hardware: true }
}

/// What a `needs:` directive may name. `.ci/run` installs the packages that the cases name.
const DECLARED: [Need; 27] = [
    software("bzip2", "bzip2 --help"),
    software("clang", "clang --version"),
    software("debuginfod", "command -v debuginfod-find"),
    software("gfortran", "gfortran --version"),
    software("ghc", "ghc --version"),
    software("golang-go", "go version"),
    // The loader only warns of a library that it cannot preload.
    software("libjemalloc2", "LD_PRELOAD=libjemalloc.so.2 grep -q libjemalloc /proc/self/maps"),
    software("libmimalloc2.0", "LD_PRELOAD=libmimalloc.so.2 grep -q libmimalloc /proc/self/maps"),
    software("libtcmalloc-minimal4", "LD_PRELOAD=libtcmalloc_minimal.so.4 grep -q libtcmalloc /proc/self/maps"),
    software("libtbbmalloc2", "LD_PRELOAD=libtbbmalloc_proxy.so.2 grep -q libtbbmalloc /proc/self/maps"),
    software("libjemalloc-dev", "test -f \"$(cc -print-file-name=libjemalloc_pic.a)\""),
    software("libjansson-dev", "echo '#include <jansson.h>' | cc -E - > /dev/null"),
    software("libsqlite3-dev", "echo '#include <sqlite3.h>' | cc -E - > /dev/null"),
    software("libexpat1-dev", "echo '#include <expat.h>' | cc -E - > /dev/null"),
    software("libmujs-dev", "echo '#include <mujs.h>' | cc -E - > /dev/null"),
    software("duktape-dev", "echo '#include <duktape.h>' | cc -E - > /dev/null"),
    software("liblua5.4-dev", "test -f /usr/include/lua5.4/lua.h"),
    software("libxml2-dev", "test -d /usr/include/libxml2"),
    software("libclang-rt-dev", "echo 'int main() {}' | clang++ -fsanitize=scudo -xc++ - -o /dev/null"),
    software("libc++-dev", "echo 'int main() {}' | clang++ -stdlib=libc++ -lc++abi -xc++ - -o /dev/null"),
    software("musl-tools", "musl-gcc --version"),
    software("nodejs", "node --version"),
    software("python3", "/usr/bin/python3 -c 'import ctypes'"),
    software("python3-numpy", "/usr/bin/python3 -c 'import numpy'"),
    software("util-linux", "unshare --version && setpriv --version"),
    software("valgrind", "valgrind --version"),
    hardware("gpu", "nvcc --version && nvidia-smi -L | grep -q GPU"),
];

/// What a word of a `build:` directive implies.
const IMPLIED: [(&str, Need); 6] = [
    ("gcc", software("gcc", "gcc --version")),
    ("g++", software("g++", "g++ --version")),
    ("c++", software("g++", "c++ --version")),
    ("rustc", software("rustc", "rustc --version")),
    ("-static", software("a static libc", "test -f \"$(cc -print-file-name=libc.a)\"")),
    ("-mavx2", hardware("avx2", "grep -qw avx2 /proc/cpuinfo")),
];

/// How a machine refuses a namespace, or a setting in one. Any other failure is a mistake in the test.
const REFUSALS: [&str; 6] = [
    "Operation not permitted",
    "Permission denied",
    "Read-only file system",
    "No space left on device",
    "unshare failed: Invalid argument",
    "setresuid failed: Invalid argument",
];

impl Need {
    /// One of the names that a `needs:` directive may hold.
    fn named(name: &str) -> Result<Need> {
        let need = DECLARED.into_iter().find(|need| need.name == name);
        need.with_context(|| format!("`{name}` has no probe: add one to {}", file!()))
    }

    pub(crate) fn of_case(needs: &str, build: &str) -> Result<Vec<Need>> {
        let declared = needs.split([',', ' ']).filter(|name| !name.is_empty()).map(Need::named);
        let implied = IMPLIED.into_iter().filter(|(word, _)| build.split_whitespace().any(|used| used == *word));
        declared.chain(implied.map(|(_, need)| Ok(need))).collect()
    }
}

/// The reason to skip a test, if there is one. Where `CI` is set, missing software is an error instead.
pub fn first_missing(needs: &[Need]) -> Result<Option<&'static str>> {
    for need in needs {
        if run(Command::new("sh").args(["-c", need.probe]))?.status != 0 {
            ensure!(need.is_hardware || env::var_os("CI").is_none(), "CI needs {}: `{}` fails", need.name, need.probe);
            return Ok(Some(need.name));
        }
    }
    Ok(None)
}

/// Whether to skip what needs this package, which is then said. Where `CI` is set, its absence is an error instead.
pub fn lacks(package: &str) -> Result<bool> {
    let missing = first_missing(&[Need::named(package)?])?;
    Ok(missing.inspect(|name| skip(&format!("{name} is missing"))).is_some())
}

/// Whether `wrapper`, which ends in `unshare`, can run the shell command `setup`. Where the kernel or a container
/// refuses, the test is skipped. Nothing could be installed to change that, so it is no error in CI.
pub fn can_unshare(wrapper: &[&str], setup: &str) -> Result<bool> {
    if lacks("util-linux")? {
        return Ok(false);
    }
    let tried = run(Command::new(wrapper[0]).args(&wrapper[1..]).args(["bash", "-c", setup]).env("LC_ALL", "C"))?;
    if tried.status != 0 {
        let said = tried.stderr_text();
        ensure!(REFUSALS.iter().any(|words| said.contains(words)), "{wrapper:?} cannot run `{setup}`: {said}");
        skip(said.trim_end());
    }
    Ok(tried.status == 0)
}

/// Says that the running test leaves something out, since the harness will list it as passed.
pub fn skip(reason: &str) {
    // The harness would swallow `eprintln!`.
    _ = writeln!(io::stderr(), "skipped {}: {reason}", thread::current().name().unwrap_or("a test"));
}
