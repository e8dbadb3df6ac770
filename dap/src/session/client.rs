//! What the editor has said of itself.

use serde::Deserialize;

use crate::protocol::request::{Refusal, Request};

#[derive(Clone, Copy, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Client {
    lines_start_at1: bool,
    columns_start_at1: bool,
    pub supports_progress_reporting: bool,
}

impl Default for Client {
    fn default() -> Client {
        Client { lines_start_at1: true, columns_start_at1: true, supports_progress_reporting: false }
    }
}

impl Client {
    pub fn of(request: &Request) -> Result<Client, Refusal> {
        match request.arguments["pathFormat"].as_str() {
            None | Some("path") => request.arguments(),
            Some(_) => Err("hunt names files by their paths: `pathFormat` must be `path`".into()),
        }
    }

    pub fn line_out(self, line: u32) -> u32 {
        line.saturating_sub((!self.lines_start_at1).into())
    }

    pub fn line_in(self, line: u32) -> u32 {
        line.saturating_add((!self.lines_start_at1).into())
    }

    /// For the column that has this many UTF-16 units before it.
    pub fn column_out(self, before: usize) -> usize {
        before + usize::from(self.columns_start_at1)
    }
}
