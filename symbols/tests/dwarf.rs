//! The forms that debug information takes, and the places where it is kept.

mod support;

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use hunt_symbols::{Image, Resolver};
use support::{Folder, INLINED, assert_resolves, available, extent, installed, summary};

const FULL: &str = "store app.c:2 < fill app.c:5";

#[track_caller]
fn check(script: &str, wanted: &str) {
    let folder = Folder::with("app.c", INLINED);
    folder.run(script);
    assert_resolves(&folder.image("app"), "fill", wanted);
}

#[test]
fn each_compiler_and_version() {
    for compiler in ["gcc", "clang"].into_iter().filter(|compiler| installed(&[compiler])) {
        for flags in ["-gdwarf-4", "-gdwarf-5", "-g -gdwarf64", "-g -no-pie", "-g -gsplit-dwarf"] {
            check(&format!("{compiler} -O1 {flags} -c app.c; {compiler} {flags} app.o -o app"), FULL);
        }
    }
}

#[test]
fn link_time_optimisation_refers_across_units() {
    check("cc -g -O1 -flto -rdynamic app.c -o app", FULL);
}

#[test]
fn units_with_and_without_aranges_mix() {
    if installed(&["clang"]) {
        check("clang -g -O1 -c app.c; echo 'void other(void) {}' > other.c; cc -g other.c app.o -o app", FULL);
    }
}

#[test]
fn compressed_sections() {
    for kind in ["zlib", "zlib-gnu", "zstd"] {
        if available(&format!("objcopy --help | grep -q 'compress-debug-sections.*{kind}'")) {
            check(&format!("cc -g -O1 app.c -o app; objcopy --compress-debug-sections={kind} app"), FULL);
        }
    }
}

#[test]
fn a_debuglink_is_followed_only_to_the_right_file() {
    let split = "cc -g -O1 app.c -o app; objcopy --only-keep-debug app app.debug
                 objcopy --strip-debug --add-gnu-debuglink=app.debug app";
    check(split, FULL);
    check(&format!("{split}; mkdir .debug; mv app.debug .debug"), FULL);
    check(&format!("{split}; echo >> app.debug"), "fill");
    check(&format!("{split}; rm app.debug; mkfifo app.debug"), "fill");
}

#[test]
fn a_build_id_finds_lines_and_symbols() {
    let folder = Folder::with("app.c", INLINED);
    folder.run(
        "cc -g -O1 app.c -o app -Wl,--build-id=0xabcd1234; mkdir -p root/.build-id/ab
         objcopy --only-keep-debug app root/.build-id/ab/cd1234.debug; strip app -o stripped",
    );
    let mut resolver = Resolver::with_debug_root(folder.image("stripped"), &folder.path("root"));
    let mut resolve = |name| summary(&resolver.resolve(extent(&folder.image("app"), name).start));
    assert!(resolve("fill").contains("fill app.c:"));
    assert!(resolve("_start").starts_with("_start"));
}

#[test]
fn dwz_moves_names_to_a_common_file() {
    if installed(&["dwz"]) {
        for flags in ["", "--dwarf-5"] {
            check(&format!("gcc -g -O1 app.c -o app; cp app twin; dwz {flags} -m common.debug app twin"), FULL);
        }
    }
}

#[test]
fn split_dwarf() {
    let build = |version| format!("cc -gdwarf-{version} -gsplit-dwarf -O1 -c app.c; cc app.o -o app");
    check(&build(4), FULL);
    check(&format!("{}; rm app.dwo", build(5)), "fill app.c:2");
    if installed(&["clang", "llvm-dwp"]) {
        for version in [4, 5] {
            check(
                &format!("{}; llvm-dwp app.dwo -o app.dwp; rm app.dwo", build(version).replace("cc ", "clang ")),
                FULL,
            );
        }
    }
}

#[test]
fn paths_are_absolute_folded_and_kept_as_bytes() {
    let folder = Folder::with("app.c", INLINED);
    let source = folder.path(OsStr::from_bytes(b"caf\xe9.c"));
    fs::rename(folder.path("app.c"), &source).unwrap();
    folder.run("mkdir build; cd build; cc -g -O1 ./../caf*.c -o ../app");
    let image = folder.image("app");
    let locations = Resolver::new(Arc::clone(&image)).resolve(extent(&image, "fill").start);
    assert_eq!(locations[0].file.as_ref().unwrap().as_os_str(), source);
}

#[test]
fn code_that_the_linker_dropped_claims_no_address() {
    let dropped = format!("void dropped(volatile int *at) {{ {} }}\nint main(void) {{}}", "*at = 1;".repeat(1000));
    let folder = Folder::with("app.c", &dropped);
    folder.run("cc -g -pie -fPIE -ffunction-sections -Wl,--gc-sections app.c -o app");
    let mut resolver = Resolver::new(folder.image("app"));
    assert!((0..0x2000).all(|address| !summary(&resolver.resolve(address)).contains("dropped")));
}

#[test]
fn no_damage_causes_a_panic() {
    for flags in ["", "-gz"] {
        let folder = Folder::with("app.c", INLINED);
        folder.run(&format!("cc -g -O1 -shared -fPIC -nostdlib -Wl,-z,noseparate-code {flags} app.c -o app"));
        let address = extent(&folder.image("app"), "fill").start;
        let sound = fs::read(folder.path("app")).unwrap();
        let path = folder.path("damaged");
        let exercise = |bytes: &[u8]| {
            fs::write(&path, bytes).unwrap();
            let Ok(image) = Image::open(fs::File::open(&path).unwrap(), &path) else { return };
            _ = (image.soname(), image.build_id(), image.address_of_offset(0), image.bytes_at(address, 16));
            image.for_each_symbol(|_| {});
            let mut resolver = Resolver::new(Arc::new(image));
            _ = (resolver.resolve(address), resolver.resolve(u64::MAX));
        };
        for at in 0..sound.len() {
            for run in [&[0][..], &[sound[at] ^ 0x81], &[0xff; 8]] {
                let mut bytes = sound.clone();
                bytes[at..].iter_mut().zip(run).for_each(|(byte, new)| *byte = *new);
                exercise(&bytes);
            }
            if at % 16 == 0 {
                exercise(&sound[..at]);
            }
        }
    }
}
