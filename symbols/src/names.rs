//! Turns linker names into the names that a programmer wrote.

use std::fmt;

use cpp_demangle::DemangleOptions;

/// What compilers append to the name of a function's clone or outlying part.
const CLONE_SUFFIXES: [&str; 6] = [".cold", ".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".part."];

/// A mangled name can refer to its own parts, and so double in length with every few bytes.
const LONGEST_NAME: usize = 64 << 10;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_NAME { Err(fmt::Error) } else { Ok(()) }
    }
}

/// The qualified name, without parameters or a hash, if `name` is mangled as in C++ or Rust.
pub(crate) fn demangle(name: &[u8]) -> Option<String> {
    let name = str::from_utf8(name).ok().filter(|name| name.starts_with("_Z") || name.starts_with("_R"))?;
    // Rust goes first: its legacy scheme is valid C++ too, which would keep the hash.
    if let Ok(rust) = rustc_demangle::try_demangle(name) {
        return Some(format!("{rust:#}"));
    }
    let without_clone_suffix = name.split('.').next()?;
    let options = DemangleOptions::new().no_params().no_return_type();
    let mut demangled = Bounded(String::new());
    cpp_demangle::Symbol::new(without_clone_suffix).ok()?.structured_demangle(&mut demangled, &options).ok()?;
    Some(demangled.0)
}

/// A C++ type as it is written, from the name in its `type_info`.
pub fn type_name(mangled: &[u8]) -> String {
    let mut name = Bounded(String::new());
    let symbol = cpp_demangle::Symbol::new(mangled).ok();
    let demangled = symbol.and_then(|it| it.structured_demangle(&mut name, &DemangleOptions::new()).ok());
    demangled.map_or_else(|| String::from_utf8_lossy(mangled).into_owned(), |()| name.0)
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
    fn a_name_that_would_explode_stays_mangled() {
        // Each template argument is a pair of the one before.
        let pairs =
            |count| "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().take(count).map(|it| format!("S0_IS{it}_S{it}_E"));
        let name = |count| format!("_Z1fI1PIiiE{}Evv", String::from_iter(pairs(count)));
        assert!(of_symbol(name(1).as_bytes()).starts_with("f<P<int, int>, P<P<int, int>, P<int, int>"));
        assert_eq!(of_symbol(name(35).as_bytes()), name(35));
    }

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
