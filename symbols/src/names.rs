//! Turns linker names into the names that a programmer wrote.

use cpp_demangle::DemangleOptions;

/// What compilers append to the name of a function's clone or outlying part.
const CLONE_SUFFIXES: [&str; 6] = [".cold", ".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".part."];

/// The qualified name, without parameters or a hash, if `name` is mangled as in C++ or Rust.
pub(crate) fn demangle(name: &[u8]) -> Option<String> {
    let name = str::from_utf8(name).ok().filter(|name| name.starts_with("_Z") || name.starts_with("_R"))?;
    // Rust goes first: its legacy scheme is valid C++ too, which would keep the hash.
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    let without_clone_suffix = name.split('.').next()?;
    let options = DemangleOptions::new().no_params().no_return_type();
    cpp_demangle::Symbol::new(without_clone_suffix).ok()?.demangle_with_options(&options).ok()
}

/// A name that is not mangled, less the prefix of glibc's hidden aliases.
pub(crate) fn plain(name: &[u8]) -> String {
    String::from_utf8_lossy(name.strip_prefix(b"__GI_").unwrap_or(name)).into_owned()
}

/// The function that a symbol stands for.
pub(crate) fn of_symbol(name: &[u8]) -> String {
    demangle(name).unwrap_or_else(|| {
        let mut name = plain(name);
        let suffixes = CLONE_SUFFIXES.iter().filter_map(|suffix| {
            // Go's names hold dots as well, as in `main.coldStart`.
            name.find(suffix).filter(|at| !name[at + suffix.len()..].starts_with(char::is_alphabetic))
        });
        name.truncate(suffixes.min().unwrap_or(name.len()));
        name
    })
}

/// By C's convention, the more underscores a name starts with, the more private it is.
pub(crate) fn leading_underscores(name: &[u8]) -> usize {
    name.iter().take_while(|&&byte| byte == b'_').count()
}

#[cfg(test)]
mod tests {
    use super::of_symbol;

    #[test]
    fn symbols_read_as_in_the_source() {
        for (symbol, wanted) in [
            ("_Znam", "operator new[]"),
            ("_ZdlPvm", "operator delete"),
            ("_ZN4GridclEii", "Grid::operator()"),
            ("_ZNK4Grid4areaEv.cold", "Grid::area"),
            ("_Z5twiceIiET_S0_", "twice<int>"),
            ("_ZN4core3ptr5write17h0123456789abcdefE", "core::ptr::write"),
            ("_RNvCs1234_7mycrate4fill", "mycrate::fill"),
            ("_Znot mangled", "_Znot mangled"),
            ("fill.part.0.cold", "fill"),
            ("main.coldStart", "main.coldStart"),
            ("__GI_abort", "abort"),
        ] {
            assert_eq!(of_symbol(symbol.as_bytes()), wanted);
        }
    }
}
