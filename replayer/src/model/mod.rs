//! The plain values that a recording works out once and keeps.

pub mod account;
pub mod birth;
pub mod blames;
pub mod boxes;
pub mod dropped;
pub mod evidence;
pub mod field;
pub mod index;
pub mod known_calls;
pub mod leak;
pub mod outlook;
pub mod pointer;
pub mod story;
pub mod wrappers;
