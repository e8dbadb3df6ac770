//! Answers questions about a recording in [`sql`].
//!
//! This crate is a part of hunt, and promises no interface.

#![doc(hidden)]
#![deny(unsafe_code)]
#![warn(missing_docs)]

pub mod sql;
