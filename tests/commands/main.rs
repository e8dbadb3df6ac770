//! The command line: its options, the files that it touches, and the release archive.

mod command_line;
mod files;
mod live;
mod options;
mod release;
mod suppressions;
mod symbolize;
