//! Turns what the replayer gives into text. Nothing here knows the state or the screen.

pub mod describe;
pub mod disassemble;
pub mod explain;
pub mod highlight;
pub mod list;
pub mod names;
pub mod registers;
pub mod survey;
pub mod totals;
pub mod travel;
pub mod value;
pub mod width;
