//! Builds tiny programs in a scratch folder and opens them.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, thread};

use hunt_symbols::{Image, Location, Resolver};

/// `store` is inlined into `fill`, which is nothing but that store and a return.
pub const INLINED: &str = "\
static inline __attribute__((always_inline)) void store(volatile int *at) {
    *at = 7;
}
__attribute__((noinline)) void fill(int *at) {
    store(at);
}
int main(void) { int cell; fill(&cell); return cell; }
";

/// Whether the shell command `probe` succeeds. If not, the test is to be skipped, which CI does not allow.
pub fn available(probe: &str) -> bool {
    let works = Command::new("sh").args(["-c", probe]).output().is_ok_and(|output| output.status.success());
    if !works {
        assert!(env::var_os("CI").is_none(), "CI needs `{probe}` to succeed");
        // The test harness would swallow `eprintln!`.
        _ = writeln!(io::stderr(), "skipped {}: `{probe}` fails", thread::current().name().unwrap_or("a test"));
    }
    works
}

pub fn installed(tools: &[&str]) -> bool {
    tools.iter().all(|tool| available(&format!("command -v {tool}")))
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    /// A scratch folder that holds one source file.
    pub fn with(name: &str, source: &str) -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        fs::write(folder.path(name), source).unwrap();
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    pub fn run(&self, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "`{script}` failed: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    pub fn image(&self, name: &str) -> Arc<Image> {
        open(&self.path(name))
    }
}

pub fn open(path: &Path) -> Arc<Image> {
    Arc::new(Image::open(File::open(path).unwrap(), path).unwrap())
}

/// The addresses that the symbol `name` covers.
pub fn extent(image: &Image, name: &str) -> std::ops::Range<u64> {
    let mut found = None;
    image.for_each_symbol(|symbol| {
        if symbol.name == name.as_bytes() {
            found = Some(symbol.address..symbol.address + symbol.size);
        }
    });
    found.unwrap_or_else(|| panic!("no symbol {name}"))
}

/// Such as `store app.c:2 < fill app.c:5`.
pub fn summary(locations: &[Location]) -> String {
    let one = |location: &Location| {
        let function = location.function.as_deref().unwrap_or("?");
        match (location.file.as_deref().and_then(Path::file_name), location.line) {
            (Some(file), Some(line)) => format!("{function} {}:{line}", file.display()),
            _ => function.to_owned(),
        }
    };
    locations.iter().map(one).collect::<Vec<_>>().join(" < ")
}

/// Some instruction of `symbol` must resolve to `wanted`. Which one does is the compiler's choice.
#[track_caller]
pub fn assert_resolves(image: &Arc<Image>, symbol: &str, wanted: &str) {
    let mut resolver = Resolver::new(Arc::clone(image));
    let mut seen: Vec<_> = extent(image, symbol).map(|address| summary(&resolver.resolve(address))).collect();
    seen.dedup();
    assert!(seen.iter().any(|summary| summary == wanted), "{symbol} resolves to {seen:?}, never to {wanted:?}");
}
