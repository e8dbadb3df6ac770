//! `hunt dap`, as an editor sees it.

mod launching;
mod moving;
mod protocol;
mod showing;
