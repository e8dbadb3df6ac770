//! The program's mistakes, and the rules that leave known ones out.

pub mod blame;
pub mod bugs;
pub mod cover;
pub mod finding;
pub mod suppress;
