//! The command line: its options, the files that it touches, and the release archive.

mod command_line;
mod files;
mod options;
mod release;
