//! The program's mistakes, and the rules that leave known ones out.

pub mod blame;
pub mod bugs;
pub mod cover;
pub mod finding;
pub mod sanitizer;
pub mod suppress;
pub mod valgrind;
pub mod valgrind_frames;
