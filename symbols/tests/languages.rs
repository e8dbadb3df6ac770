//! Names and lines from the compilers of each language, and from the system's own libc.

mod support;

use std::path::Path;
use std::sync::Arc;

use hunt_symbols::Resolver;
use support::{Folder, assert_resolves, extent, installed, open};

#[test]
fn cpp() {
    let source = "\
namespace shapes { struct Grid { int cell; template <class T> T set(T value); }; }
template <class T> T shapes::Grid::set(T value) { return cell = value; }
static int helper(int value) { return value + 1; }
void *operator new[](unsigned long) { static long pool[4]; return pool; }
int main() { return shapes::Grid().set(helper(1)); }
";
    if installed(&["c++"]) {
        let folder = Folder::with("app.cc", source);
        folder.run("c++ -g app.cc -o app");
        let image = folder.image("app");
        assert_resolves(&image, "_ZN6shapes4Grid3setIiEET_S2_", "shapes::Grid::set<int> app.cc:2");
        assert_resolves(&image, "_ZL6helperi", "helper app.cc:3");
        assert_resolves(&image, "_Znam", "operator new[] app.cc:4");
    }
}

#[test]
fn rust() {
    let source = "\
#[inline(always)] fn store(at: &mut i32) { *at = 7 }
#[no_mangle] pub fn fill(at: &mut i32) { store(at) }
";
    if installed(&["rustc"]) {
        let folder = Folder::with("app.rs", source);
        folder.run("rustc -g --crate-type cdylib app.rs -o app");
        assert_resolves(&folder.image("app"), "fill", "app::store app.rs:1 < fill app.rs:2");
    }
}

#[test]
fn go() {
    let source = "\
package main
func store(at *int) { *at = *at * 7 + 1 }
//go:noinline
func fill(at *int) { store(at) }
func main() { fill(new(int)) }
";
    if installed(&["go"]) {
        let folder = Folder::with("app.go", source);
        folder.run("go build -o app app.go");
        assert_resolves(&folder.image("app"), "main.fill", "main.store app.go:2 < main.fill app.go:4");
    }
}

#[test]
fn fortran() {
    let source = "\
module grid
contains
  subroutine fill(cell)
    cell = 7
  end subroutine
end module
";
    if installed(&["gfortran"]) {
        let folder = Folder::with("app.f90", source);
        folder.run("gfortran -g -shared -fPIC app.f90 -o app");
        assert_resolves(&folder.image("app"), "__grid_MOD_fill", "fill app.f90:4");
    }
}

#[test]
fn haskell() {
    let source = "\
import Foreign
{-# NOINLINE fill #-}
fill :: Ptr Int -> IO ()
fill at = poke at 7
main = malloc >>= fill
";
    if installed(&["ghc"]) {
        let folder = Folder::with("app.hs", source);
        folder.run("ghc -v0 -g -O app.hs -o app");
        let image = folder.image("app");
        let mut code = Vec::new();
        image.for_each_symbol(|symbol| {
            let name = String::from_utf8_lossy(symbol.name);
            if name.starts_with("Main_") && name.contains("fill") && name.ends_with("_info") {
                code.push(name.into_owned());
            }
        });
        assert_resolves(&image, &code[0], "fill app.hs:4");
    }
}

/// These hold with and without the distribution's debug files.
#[test]
fn libc_goes_by_its_public_names() {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let libc = open(Path::new(maps.split_whitespace().find(|word| word.contains("/libc.so")).unwrap()));
    let mut resolver = Resolver::new(Arc::clone(&libc));
    for name in ["malloc", "free", "realloc", "abort", "raise", "puts", "__libc_start_main"] {
        let locations = resolver.resolve(extent(&libc, name).start);
        assert_eq!(locations.last().unwrap().function.as_deref(), Some(name));
    }
}
