//! Answers questions about a recording in [`sql`].

#![deny(unsafe_code)]
#![warn(missing_docs)]

pub mod sql;
