//! `soapstone keys`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use soapstone_host::{Holder, Quota};

use crate::exit::{Done, Exit, Trouble};
use crate::shared::size;

// The key that a client or a service shows. It is never an argument, which others could see.
#[derive(Args)]
pub(crate) struct KeyArgs {
    /// The file with the API key to show; or put the key in SOAPSTONE_KEY
    #[arg(long, value_name = "FILE", env = "SOAPSTONE_KEY_FILE")]
    pub(crate) key_file: Option<PathBuf>,
}

impl KeyArgs {
    pub(crate) fn read(&self) -> Result<Option<String>, Trouble> {
        let read = |file: &Path| {
            fs::read_to_string(file)
                .map_err(|error| Trouble::Usage(format!("cannot read {}: {error}", file.display())))
        };
        Ok(self.key_file.as_deref().map(read).transpose()?.or(std::env::var("SOAPSTONE_KEY").ok()))
    }
}

#[derive(Args)]
pub(crate) struct Keys {
    /// The file that `serve --keys` reads. It holds only hashes, and changes count at once
    #[arg(
        long,
        value_name = "FILE",
        default_value = "keys.json",
        env = "SOAPSTONE_KEYS",
        global = true
    )]
    keys: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a key and print it, this once
    Add {
        #[arg(required_unless_present = "service")]
        tenant: Option<String>,
        /// Make the key by which the services know each other
        #[arg(long, conflicts_with = "tenant")]
        service: bool,
        /// Write it to this file. If that holds such a key already, nothing is done
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Set a tenant's limits; one that is not given is lifted
    Quota {
        tenant: String,
        /// Tasks that are queued or running at once
        #[arg(long, value_name = "N")]
        tasks: Option<u64>,
        /// Samples in a month
        #[arg(long, value_name = "N")]
        samples: Option<u64>,
        /// Uploaded files
        #[arg(long, value_name = "SIZE", value_parser = size::<u64>)]
        storage: Option<u64>,
    },
    /// List each key's id and holder
    List,
    /// Take a key away
    Remove { id: String },
}

impl Keys {
    pub(crate) fn execute(self) -> Done {
        let printed = match self.action {
            Action::List => soapstone_host::Keys::read(&self.keys).map(|keys| list(&keys)),
            action => soapstone_host::Keys::change(&self.keys, |keys| action.apply(keys)),
        };
        std::io::stdout().write_all(printed.map_err(Trouble::Usage)?.as_bytes())?;
        Ok(Exit::Passed)
    }
}

fn list(keys: &soapstone_host::Keys) -> String {
    let line = |(id, holder): (&str, &Holder)| match holder {
        Holder::Service => format!("{id}  (the services)\n"),
        Holder::Tenant(name) => {
            let Quota { tasks, samples, bytes } =
                keys.quotas.get(name).copied().unwrap_or_default();
            let limits = [("tasks", tasks), ("samples", samples), ("bytes", bytes)].into_iter();
            format!(
                "{id}  {name}{}\n",
                limits
                    .filter_map(|(what, most)| Some(format!("  {} {what}", most?)))
                    .collect::<String>()
            )
        }
    };
    keys.list().map(line).collect()
}

impl Action {
    /// Gives what is to be printed.
    fn apply(self, keys: &mut soapstone_host::Keys) -> Result<String, String> {
        match self {
            Self::Add { tenant, out, .. } => {
                let holder = tenant.map_or(Holder::Service, Holder::Tenant);
                let Some(out) = out else { return keys.add(holder).map(|key| key + "\n") };
                if fs::read_to_string(&out)
                    .ok()
                    .is_none_or(|key| keys.holder(&key) != Some(&holder))
                {
                    // A temporary file can be read by its owner alone.
                    let (key, folder) = (keys.add(holder)?, out.parent().unwrap_or(Path::new("")));
                    let file = tempfile::NamedTempFile::new_in(folder.join("."));
                    let written = file.and_then(|mut file| {
                        writeln!(file, "{key}").and_then(|()| Ok(file.persist_noclobber(&out)?))
                    });
                    written.map_err(|error| format!("cannot write {}: {error}", out.display()))?;
                }
            }
            Self::Quota { tenant, tasks, samples, storage } => {
                let is_known =
                    keys.list().any(|(_, holder)| *holder == Holder::Tenant(tenant.clone()));
                is_known
                    .then_some(())
                    .ok_or_else(|| format!("no key is held by a tenant `{tenant}`"))?;
                keys.quotas.insert(tenant, Quota { tasks, samples, bytes: storage });
            }
            Self::Remove { id } => keys.remove(&id)?,
            Self::List => {}
        }
        Ok(String::new())
    }
}
