//! Suppression rules for the findings of a recording.

use std::collections::HashSet;
use std::io::{self, Write};

use hunt_replayer::{Recording, Suppressions};

use crate::words::escape::is_hazard;
use crate::words::{leaks, names, titles};

/// Writes a rule for each finding and direct leak, under a comment that says what it is.
pub fn write_suppressions(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let mut written = HashSet::new();
    for it in recording.findings() {
        // An escape would not match the name, and a star does.
        let origin = it.block.map(|block| recording.allocation_site(block.allocated.stack));
        let rule =
            Suppressions::rule_for(it, &recording.brief_stack(it.stack), origin.as_ref()).replace(is_hazard, "*");
        if written.insert(rule.clone()) {
            // The empty line also ends the last one of a file that this is appended to.
            writeln!(out, "\n# {}{}\n{rule}", titles::finding(recording, it), names::at(recording, it.stack))?;
        }
    }
    for leak in recording.leaks().iter().filter(|leak| leak.is_direct()) {
        let rule = Suppressions::rule_for_leak(&recording.brief_allocation_stack(leak.stack)).replace(is_hazard, "*");
        if written.insert(rule.clone()) {
            writeln!(out, "\n# {}\n{rule}", leaks::title(recording, leak))?;
        }
    }
    Ok(())
}
