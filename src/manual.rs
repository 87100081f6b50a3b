//! `soapstone manual`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::{Args, Command};
use clap_mangen::Man;
use soapstone_source::did_you_mean;

use crate::exit::{self, Done, Exit, Trouble};

#[derive(Args)]
pub(crate) struct Manual {
    /// The command whose page is printed, such as `run` or `matrix plan`
    #[arg(conflicts_with = "out")]
    command: Vec<String>,
    /// Write every page into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Manual {
    pub(crate) fn execute(self, all: Command) -> Done {
        let mut all = all.disable_help_subcommand(true).after_help(None);
        all.build();
        let Some(folder) = self.out else {
            let command = self.command.iter().try_fold(&all, |above, name| find(above, name))?;
            crate::output::plain().write_all(&page(command)?)?;
            return Ok(Exit::Passed);
        };
        let mut waiting = vec![&all];
        while let Some(command) = waiting.pop() {
            let (path, page) = (folder.join(format!("{}.1", title(command))), page(command)?);
            soapstone_store::write_whole(&path, &page)?;
            waiting.extend(shown(command));
        }
        Ok(Exit::Passed)
    }
}

fn shown(command: &Command) -> impl Iterator<Item = &Command> {
    command.get_subcommands().filter(|below| !below.is_hide_set())
}

fn find<'c>(above: &'c Command, name: &str) -> Result<&'c Command, Trouble> {
    above.find_subcommand(name).ok_or_else(|| {
        let help = match above.has_subcommands() {
            true => did_you_mean(name, shown(above).map(Command::get_name)),
            false => format!("`{}` has no commands of its own", above.get_name()),
        };
        Trouble::Usage(format!("there is no command `{name}`\n  help: {help}"))
    })
}

/// Such as `soapstone-matrix-plan`.
fn title(command: &Command) -> &str {
    command.get_display_name().unwrap_or(command.get_name())
}

fn page(command: &Command) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    Man::new(command.clone())
        .title(title(command).to_uppercase())
        // An empty date would be left out, and the next field taken for it.
        .date("\"\"")
        .source(concat!("Soapstone ", env!("CARGO_PKG_VERSION")))
        .manual("Soapstone Manual")
        .render(&mut page)?;
    writeln!(page, ".SH \"EXIT STATUS\"")?;
    for (code, meaning) in exit::HELP.lines().filter_map(|line| line.trim().split_once("  ")) {
        writeln!(page, ".TP\n.B {code}\n{meaning}")?;
    }
    if command.get_display_name().is_some() {
        writeln!(page, ".SH \"SEE ALSO\"\n.BR soapstone (1)")?;
    }
    Ok(page)
}
