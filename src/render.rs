//! `soapstone render`.

use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use soapstone_report::printable;
use soapstone_source::{Documents, Location, Place, Problems, did_you_mean};
use soapstone_template::{Configuration, Dictionary, Target, Template};

use crate::dict::{Configurations, DictArgs, FILES, Manner, within};
use crate::exit::{Done, Exit, say};
use crate::shared::assignment;
use crate::signals::Signals;
use crate::staging::{Refusal, Staging};

const LARGEST: usize = 1 << 30;
/// The extensions that only say that a file is a template.
const SUFFIXES: [&str; 4] = [".template", ".tmpl", ".tpl", ".in"];

#[derive(Args)]
pub(crate) struct Render {
    /// Any text file with ${variables}
    template: PathBuf,
    #[command(flatten)]
    dict: DictArgs,
    /// Set a variable
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = assignment)]
    defines: Vec<(String, String)>,
    /// Write a file for each configuration here [default: the current folder for blocks and lists,
    /// and else standard output]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Escape values for xml, json, yaml or none [default: by the file's extension]
    #[arg(long, value_name = "TARGET")]
    escape: Option<Target>,
    /// The encoding of a template that is not UTF-8
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Leave unknown variables for a later pass
    #[arg(long)]
    keep_unknown: bool,
    /// Write the configurations that have no mistake, even if others have
    #[arg(long)]
    keep_going: bool,
    /// Only print the configurations' names; no command is run
    #[arg(long, conflicts_with = "out")]
    list: bool,
    /// The seed of uuid() and random() [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

impl Render {
    pub(crate) async fn execute(self) -> Done {
        let location = Location::File(self.template.clone());
        let whole = Place::new(location.name(), 0);
        let document = FILES.read(&location, LARGEST);
        let document =
            document.map_err(|cause| whole.error(format!("cannot read `{location}`: {cause}")))?;
        let (template, dictionary) =
            (Template::read(&document, self.encoding.as_deref())?, self.dict.read()?);
        drop(document);
        let known = || template.mentions().chain(dictionary.names()).chain(dictionary.mentions());
        if let Some((name, _)) =
            self.defines.iter().find(|(name, _)| known().all(|known| known != name))
        {
            let problem = whole.error(format!("-D sets `{name}`, which nothing uses"));
            return Err(problem.help(did_you_mean(name, known())).into());
        }
        match dictionary.misspelt(template.mentions()) {
            problems if problems.errors() > 0 => return Err(problems.into()),
            warnings => say(&warnings.to_string()),
        }
        let file = self.template.file_name().unwrap_or_default().to_string_lossy();
        let bare = SUFFIXES.iter().find_map(|suffix| file.strip_suffix(suffix));
        let unnamed = bare.filter(|name| !name.is_empty()).unwrap_or(&file);
        let manner = Manner {
            defines: &self.defines,
            unnamed,
            runs_commands: !self.list,
            keeps_unknown: self.keep_unknown,
            heeds_signals: true,
            seed: self.seed,
        };
        let target =
            self.escape.or(Target::of(unnamed)).or(template.is_xml().then_some(Target::Xml));
        let render = |one: &mut Configuration<'_>| {
            template.render(one, target.or(Target::of(&one.name)).unwrap_or(Target::None))
        };
        let take = async |all: Configurations<'_, '_>, is_batch: bool| {
            if !self.list && (is_batch || self.out.is_some()) {
                return self.write(all, is_batch, &dictionary, &render).await;
            }
            let mut out = io::BufWriter::new(crate::output::plain());
            for one in all {
                match self.list {
                    true => writeln!(out, "{}", printable(&one?.name))?,
                    false => out.write_all(&render(&mut one?)?)?,
                }
            }
            out.flush()?;
            Ok(Exit::Passed)
        };
        self.dict.expand(&dictionary, manner, take).await
    }

    async fn write(
        &self,
        all: Configurations<'_, '_>,
        is_batch: bool,
        dictionary: &Dictionary,
        render: &dyn Fn(&mut Configuration<'_>) -> Result<Vec<u8>, Problems>,
    ) -> Done {
        let (out, mut signals) =
            (self.out.clone().unwrap_or_else(|| ".".into()), Signals::listen()?);
        let mut staging = Staging::new(&out, &self.template, &dictionary.files)?;
        let whole = Place::new(self.template.to_string_lossy().into(), 0);
        let (mut written, mut left_out) = (0_u64, 0_u64);
        for one in all {
            let (name, staged) = match one {
                Err(problem) => (None, Err(problem.into())),
                Ok(mut one) => {
                    let place = if is_batch { one.place() } else { &whole }.clone();
                    let staged = match render(&mut one)
                        .map(|bytes| staging.add(&one.name, &bytes, one.has_given_secret))
                    {
                        Ok(Ok(())) => Ok(()),
                        Ok(Err(Refusal::Name(cause))) => Err(place.error(cause).into()),
                        Ok(Err(Refusal::Disk(error))) => return Err(error.into()),
                        Err(problems) => Err(problems),
                    };
                    (Some(one.name).filter(|_| is_batch), staged)
                }
            };
            if signals.came().await {
                say("Interrupted: nothing was written.");
                return Ok(Exit::Undecided);
            }
            let Err(problems) = staged else {
                written += 1;
                continue;
            };
            problems
                .into_iter()
                .for_each(|problem| say(&within(problem, name.as_slice()).to_string()));
            left_out += 1;
            if !self.keep_going {
                break;
            }
        }
        if left_out > 0 && (written == 0 || !self.keep_going) {
            let hint =
                if is_batch && !self.keep_going { "; --keep-going writes the others" } else { "" };
            say(&format!("Nothing was written{hint}."));
            return Ok(Exit::BadInput);
        }
        staging.commit()?;
        let files = if written == 1 { "file" } else { "files" };
        let rest = if left_out > 0 {
            format!(", and left out {left_out} with mistakes")
        } else {
            String::new()
        };
        writeln!(crate::output::plain(), "Wrote {written} {files} to {}{rest}.", out.display())?;
        Ok(if left_out > 0 { Exit::Undecided } else { Exit::Passed })
    }
}
