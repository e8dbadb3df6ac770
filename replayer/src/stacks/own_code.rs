//! Tells which frames are the user's: by [`Owner`], and by what the user says.

use std::path::{Path, PathBuf};

use hunt_traces::Owner;

use super::frame::StackFrame;

/// Where the user says that their code is. Stacks with no frame there, and all stacks by default, follow the rule of
/// [`Stack::user`](crate::Stack::user).
#[derive(Clone, Debug, Default)]
pub struct OwnCode {
    paths: Vec<PathBuf>,
}

impl OwnCode {
    /// Each path is a source file, a module or a folder of either. A relative one is taken from the current folder,
    /// and also matches anywhere inside a recorded path, since the trace may come from another machine.
    pub fn under(paths: impl IntoIterator<Item = PathBuf>) -> OwnCode {
        let spellings =
            |path: PathBuf| [path.canonicalize().ok(), Some(path.strip_prefix(".").unwrap_or(&path).into())];
        let paths = paths.into_iter().flat_map(spellings).flatten();
        OwnCode { paths: paths.filter(|path| !path.as_os_str().is_empty()).collect() }
    }

    pub(crate) fn is_given(&self) -> bool {
        !self.paths.is_empty()
    }

    pub(crate) fn holds(&self, frame: &StackFrame) -> bool {
        let recorded = frame.file().into_iter().chain(frame.module_path());
        recorded.flat_map(Path::ancestors).any(|folder| self.paths.iter().any(|own| folder.ends_with(own)))
    }
}

/// Whether the frame's file is outside system and toolchain folders. The program was run in `directory`.
pub(crate) fn has_users_file(frame: &StackFrame, directory: &Path) -> bool {
    let (Some(source), Some(file)) = (frame.source, frame.file()) else { return false };
    Owner::of_source(file, source.text.is_some(), frame.module_path(), directory) == Owner::User
}

#[cfg(test)]
mod tests {
    use hunt_traces::{Module, ModuleId, Source, SourceId};

    use super::*;

    fn with_frame(file: &str, module: &str, ask: impl Fn(&StackFrame) -> bool) -> bool {
        let source = Source { id: SourceId(1), path: file.into(), text: None, newer_than_module: false };
        let module = Module { id: ModuleId(1), path: module.into(), build_id: Vec::new() };
        ask(&StackFrame { source: Some(&source), module: Some(&module), ..StackFrame::default() })
    }

    #[test]
    fn system_and_toolchain_files_are_not_the_users() {
        for (file, module, wanted) in [
            ("/home/ann/app.c", "/home/ann/app", true),
            ("/home/ann/lib.c", "/usr/local/lib/libann.so", true),
            ("/usrdata/app.c", "/usrdata/app", true),
            ("/usr/src/app/main.c", "/usr/src/app/app", true),
            ("src/main.c", "/home/ann/app", true),
            ("/usr/src/glibc-2.39/malloc/malloc.c", "/lib/libc.so.6", false),
            ("/usr/include/c++/12/bits/stl_vector.h", "/home/ann/app", false),
            ("/rustc/5980761/library/core/src/ptr/mod.rs", "/home/ann/app", false),
            ("/home/ann/.cargo/registry/src/x/smallvec/lib.rs", "/home/ann/app", false),
            ("inflate.c", "/lib/x86_64-linux-gnu/libz.so.1", false),
            ("../sysdeps/x86_64/memset.S", "/home/ann/static", false),
            ("src/string/memcpy.c", "/home/ann/static", false),
            ("../../../src/libgcc/unwind.inc", "/home/ann/static", false),
        ] {
            assert_eq!(with_frame(file, module, |it| has_users_file(it, Path::new("/usr/src/app"))), wanted, "{file}");
        }
    }

    #[test]
    fn a_given_path_matches_whole_names() {
        for (own, wanted) in [
            ("/a/vendor", true),
            ("./vendor/z", true),
            ("libz.so", true),
            ("/vendor", false),
            ("vend", false),
            (".", false),
        ] {
            let own_code = OwnCode::under([own.into()]);
            assert_eq!(with_frame("/a/vendor/z/inflate.c", "/b/libz.so", |it| own_code.holds(it)), wanted, "{own}");
        }
    }
}
