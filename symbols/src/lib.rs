//! ELF symbols and DWARF lines for x86-64 Linux programs.
//!
//! An [`Image`] is one ELF file, cheap enough to open for each module that a program loads. A [`Resolver`] turns
//! its addresses into functions, files, lines and variables, and reads only the debug information that they need.
//! Every address in this crate is a link-time address: the caller adds and removes the load bias.
//!
//! This crate is a part of hunt, and promises no interface.

#![doc(hidden)]
#![warn(missing_docs)]

mod code;
mod contents;
mod debug_files;
mod describe;
mod dwarf;
mod extents;
mod image;
mod location;
mod names;
mod receipt;
mod resolver;
mod room;
mod sections;
mod source;
mod spool;
mod symbol_index;
mod symbol_table;
pub mod symbolize;
mod unwind;

pub use describe::{Described, Describer};
pub use dwarf::Types;
pub use image::{Error, Image};
pub use location::Location;
pub use names::type_name;
pub use resolver::Resolver;
pub use room::allocation_may_fail;
pub use symbol_table::Symbol;
pub use unwind::{function_around, functions_around};
