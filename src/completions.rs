//! `soapstone completions`.

use std::io::Write;

use clap::{Arg, Args, Command, ValueHint};
use clap_complete::Shell;

use crate::exit::{Done, Exit};

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell that will read the script
    shell: Shell,
}

impl Completions {
    pub(crate) fn execute(self, mut all: Command) -> Done {
        all.build();
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut hinted(all), "soapstone", &mut script);
        crate::output::plain().write_all(&script)?;
        Ok(Exit::Passed)
    }
}

/// Hints are added here, and not where each option is declared, so no other command builds them.
fn hinted(command: Command) -> Command {
    let add = |argument: Arg| match hint(&argument) {
        Some(hint) => argument.value_hint(hint),
        None => argument,
    };
    command.mut_args(add).mut_subcommands(hinted)
}

/// What a shell should offer, by what the help calls the value.
fn hint(argument: &Arg) -> Option<ValueHint> {
    let name = argument.get_value_names()?.first()?.as_str();
    Some(match name {
        _ if !argument.get_action().takes_values() => return None,
        "DIR" => ValueHint::DirPath,
        "OLD" | "NEW" | "TEMPLATE" | "CONTEXT" => ValueHint::FilePath,
        _ if name.ends_with("FILE") || name.ends_with("CONTRACT") => ValueHint::FilePath,
        _ if argument.get_value_hint() == ValueHint::AnyPath => ValueHint::AnyPath,
        "HOST" => ValueHint::Hostname,
        // Where there is nothing to offer for a word, zsh would not complete an option either.
        _ if argument.is_positional() => return None,
        _ => ValueHint::Other,
    })
}
