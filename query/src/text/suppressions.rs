//! Suppression rules for the findings of a recording.

use std::collections::HashSet;
use std::io::{self, Write};

use hunt_replayer::{Recording, Suppressions};

use super::{finding, summary};

/// Writes a rule for each finding, under a comment that says what it is.
pub fn write_suppressions(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let mut written = HashSet::new();
    for it in recording.findings() {
        let rule = Suppressions::rule_for(it, &recording.stack(it.stack));
        if written.insert(rule.clone()) {
            writeln!(out, "# {}{}\n{rule}", finding::title(recording, it), summary::at(recording, it))?;
        }
    }
    Ok(())
}
