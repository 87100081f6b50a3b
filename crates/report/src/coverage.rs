//! How much of each contract a session has tested, as a table.

use std::io::{self, Write};

use soapstone_protocol::{Covered, Share};

use crate::printable;
use crate::terminal::{BOLD, DIM, GROUPS, some_of};

pub(crate) fn shares(covered: &Covered) -> [(&'static str, &Share); 4] {
    let Covered { operations, faults, fields, values, .. } = covered;
    [("operations", operations), ("faults", faults), ("fields", fields), ("values", values)]
}

/// Under each component's counts stands the first kind of thing that it misses.
pub(crate) fn write(coverage: &[Covered], out: &mut dyn Write) -> io::Result<()> {
    let shown = &coverage[..coverage.len().min(GROUPS)];
    let Some(width) = shown.iter().map(|one| one.component.chars().count()).max() else {
        return Ok(());
    };
    writeln!(out, "\n{BOLD}Coverage{BOLD:#}")?;
    for one in shown {
        let counts = shares(one).into_iter().filter(|(_, share)| share.total > 0);
        let counts: Vec<String> = counts
            .map(|(what, share)| format!("{what} {}/{}", share.covered, share.total))
            .collect();
        writeln!(out, "  {:<width$}  {}", printable(&one.component), counts.join(", "))?;
        if let Some((_, share)) = shares(one).into_iter().find(|(_, s)| s.covered < s.total) {
            let missing = some_of(&share.missing, share.total - share.covered);
            writeln!(out, "  {:<width$}  {DIM}not tested: {missing}{DIM:#}", "")?;
        }
    }
    Ok(())
}
