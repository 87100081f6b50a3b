//! `soapstone lsp`.

use std::io::{self, Write};

use clap::Args;
use soapstone_project::Options;
use soapstone_project::grammar::json_schema;

use crate::exit::{Done, Exit};
use crate::shared::process_variables;

#[derive(Args)]
pub(crate) struct Lsp {
    /// Speak on standard input and output, which it always does
    #[arg(long)]
    stdio: bool,
    /// Print the project file's JSON Schema, and serve nothing
    #[arg(long)]
    schema: bool,
}

impl Lsp {
    pub(crate) fn execute(self) -> Done {
        if self.schema {
            writeln!(crate::output::plain(), "{:#}", json_schema())?;
            return Ok(Exit::Passed);
        }
        let options = Options { process: process_variables(), ..Options::default() };
        let is_orderly =
            soapstone_lsp::serve(io::stdin().lock(), crate::output::strict(), options)?;
        // The protocol asks for 1 if no `shutdown` came first.
        Ok(if is_orderly { Exit::Passed } else { Exit::Failed })
    }
}
