//! The routines that `_FORTIFY_SOURCE` calls with a destination and the room there.

use super::hooks::Role;
use super::row::{Row, row};

/// Where all of them end when the room is too small.
pub const FAILURE: &str = "__chk_fail";

const fn fortified(symbols: &'static [&'static str], pointer: u8, room: u8) -> Row {
    row(Role::Fortified, symbols).given(pointer).sized(room)
}

#[rustfmt::skip]
pub const ROWS: &[Row] = &[
    // glibc's `memcpy` and its kin have no symbols of their own, and jump to `__chk_fail` with their arguments intact.
    fortified(&[
        FAILURE, "__strncpy_chk", "__stpncpy_chk", "__strncat_chk", "__strlcpy_chk", "__strlcat_chk", "__snprintf_chk",
        "__vsnprintf_chk", "__swprintf_chk", "__vswprintf_chk", "__mbstowcs_chk", "__wcstombs_chk", "__wcsncpy_chk",
        "__wcpncpy_chk", "__wcsncat_chk", "__wcslcpy_chk", "__wcslcat_chk", "__wmemcpy_chk", "__wmempcpy_chk",
        "__wmemmove_chk", "__wmemset_chk", "__wcrtomb_chk", "__memset_explicit_chk", "__poll_chk",
    ], 0, 3),
    fortified(&[
        "__strcpy_chk", "__stpcpy_chk", "__strcat_chk", "__wcscpy_chk", "__wcpcpy_chk", "__wcscat_chk", "__wctomb_chk",
        "__explicit_bzero_chk", "__sprintf_chk", "__vsprintf_chk", "__getcwd_chk", "__gethostname_chk",
        "__getdomainname_chk", "__getlogin_r_chk",
    ], 0, 2),
    fortified(&[
        "__fread_chk", "__fread_unlocked_chk", "__fgets_chk", "__fgets_unlocked_chk", "__fgetws_chk",
        "__fgetws_unlocked_chk", "__gets_chk", "__getwd_chk",
    ], 0, 1),
    fortified(&["__mbsrtowcs_chk", "__wcsrtombs_chk", "__ppoll_chk"], 0, 4),
    fortified(&["__mbsnrtowcs_chk", "__wcsnrtombs_chk"], 0, 5),
    fortified(&[
        "__read_chk", "__recv_chk", "__recvfrom_chk", "__readlink_chk", "__confstr_chk", "__ttyname_r_chk", "__ptsname_r_chk",
    ], 1, 3),
    fortified(&["__pread_chk", "__pread64_chk"], 1, 4),
    fortified(&["__realpath_chk", "__getgroups_chk"], 1, 2),
    fortified(&["__inet_pton_chk"], 2, 3),
    fortified(&["__readlinkat_chk", "__inet_ntop_chk"], 2, 4),
];
