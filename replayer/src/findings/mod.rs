//! The program's mistakes, and the rules that leave known ones out.

pub mod bugs;
pub mod finding;
pub mod suppress;
