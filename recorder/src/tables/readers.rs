//! libc's string and memory routines, and what each must read.
//!
//! They load whole vectors, also beyond a block, and ignore the rest. So their loads are not checked, and their
//! contracts are. A routine that stops early, as `memcmp` at a difference, is held only to what it cannot do without.

/// How much of its first operand a routine reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Nothing,
    /// Up to its limit or its NUL.
    All,
    /// Of both operands, up to their first difference.
    Common,
    /// As many elements as its result says, and the one that stopped it.
    Counted,
    /// Up to the element that it returns; all, if that is null.
    Found,
    /// The same, from the end.
    FoundLast,
}

/// Arguments count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub pointer: u8,
    /// In elements.
    pub limit: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reading {
    pub extent: Extent,
    pub first: Operand,
    /// Unless the extent is `Common`, all of it is read.
    pub second: Option<Operand>,
    /// The operands end at a NUL.
    pub is_text: bool,
    /// The elements are `wchar_t`.
    pub is_wide: bool,
    pub ignores_case: bool,
}

const fn text(extent: Extent, pointer: u8) -> Reading {
    let first = Operand { pointer, limit: None };
    Reading { extent, first, second: None, is_text: true, is_wide: false, ignores_case: false }
}

const fn memory(extent: Extent, pointer: u8, limit: u8) -> Reading {
    Reading { is_text: false, ..text(extent, pointer).at_most(limit) }
}

impl Reading {
    const fn at_most(mut self, limit: u8) -> Reading {
        self.first.limit = Some(limit);
        self
    }

    const fn and(self, pointer: u8, limit: Option<u8>) -> Reading {
        Reading { second: Some(Operand { pointer, limit }), ..self }
    }

    const fn in_any_case(self) -> Reading {
        Reading { ignores_case: true, ..self }
    }
}

/// The narrow routines, their wide twins, and what they read.
#[rustfmt::skip]
const ROWS: &[(&[&str], &[&str], Reading)] = {
    use Extent::*;
    &[
        (&["memcpy", "memmove", "mempcpy"], &["wmemcpy", "wmemmove", "wmempcpy"], memory(All, 1, 2)),
        (&["memcmp", "__memcmpeq"], &["wmemcmp"], memory(Common, 0, 2).and(1, None)),
        (&["memchr"], &["wmemchr"], memory(Found, 0, 2)),
        (&["memrchr"], &[], memory(FoundLast, 0, 2)),
        (&["memmem"], &[], memory(Found, 0, 1).and(2, Some(3))),
        (&["strlen"], &["wcslen"], text(Counted, 0)),
        (&["strnlen"], &["wcsnlen"], text(Counted, 0).at_most(1)),
        (&["strchr", "strchrnul", "rawmemchr"], &["wcschr", "wcschrnul"], text(Found, 0)),
        (&["strrchr"], &["wcsrchr"], text(All, 0)),
        (&["strcpy", "stpcpy"], &["wcscpy", "wcpcpy"], text(All, 1)),
        (&["strncpy", "stpncpy"], &["wcsncpy", "wcpncpy"], text(All, 1).at_most(2)),
        (&["strcat"], &["wcscat"], text(All, 1).and(0, None)),
        (&["strncat"], &["wcsncat"], text(All, 1).at_most(2).and(0, None)),
        (&["strcmp"], &["wcscmp"], text(Common, 0).and(1, None)),
        (&["strncmp"], &["wcsncmp"], text(Common, 0).at_most(2).and(1, None)),
        (&["strcasecmp", "strcasecmp_l"], &[], text(Common, 0).and(1, None).in_any_case()),
        (&["strncasecmp", "strncasecmp_l"], &[], text(Common, 0).at_most(2).and(1, None).in_any_case()),
        (&["strspn", "strcspn"], &["wcsspn", "wcscspn"], text(Counted, 0).and(1, None)),
        (&["strpbrk", "strstr", "strcasestr"], &["wcspbrk", "wcsstr"], text(Found, 0).and(1, None)),
    ]
};

const FAMILIES: [&str; 6] = ["str", "stp", "mem", "wcs", "wcp", "wmem"];

pub fn reading_of(name: &[u8]) -> Option<Reading> {
    let has = |names: &[&str]| names.iter().any(|it| it.as_bytes() == name);
    ROWS.iter().find_map(|&(narrow, wide, reading)| {
        (has(narrow) || has(wide)).then(|| Reading { is_wide: has(wide), ..reading })
    })
}

/// That of a routine which libc has in several variants. A later libc may have more of them, of which nothing is known.
pub fn reading_of_variants(name: &[u8]) -> Option<Reading> {
    let may_read = FAMILIES.iter().any(|family| name.starts_with(family.as_bytes())) && !name.ends_with(b"memset");
    reading_of(name).or(may_read.then_some(text(Extent::Nothing, 0)))
}
