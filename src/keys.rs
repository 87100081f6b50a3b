//! `soapstone keys`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use soapstone_host::{Holder, Quota};
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_store::Draft;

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
        let out = match &self.action {
            Action::List => {
                let keys = soapstone_host::Keys::read(&self.keys).map_err(Trouble::Usage)?;
                crate::output::plain().write_all(list(&keys).as_bytes())?;
                return Ok(Exit::Passed);
            }
            Action::Add { out, .. } => out.clone(),
            _ => None,
        };
        let made = soapstone_host::Keys::change(&self.keys, |keys| self.action.apply(keys))?;
        let Some(key) = made else { return Ok(Exit::Passed) };
        hand_over(&key, out.as_deref()).inspect_err(|_| {
            // No one would ever have it.
            let withdraw = |keys: &mut soapstone_host::Keys| {
                keys.withdraw(&key);
                Ok(())
            };
            soapstone_host::Keys::change(&self.keys, withdraw).ok();
        })?;
        Ok(Exit::Passed)
    }
}

fn hand_over(key: &str, out: Option<&Path>) -> Result<(), Trouble> {
    let line = format!("{key}\n").into_bytes();
    match out {
        Some(out) => Ok(Draft::with_mode(out, 0o600)?.synced().holding(&line)?.place_new()?),
        None => Ok(crate::output::strict().write_all(&line)?),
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
    /// Gives the key, if one was made.
    fn apply(self, keys: &mut soapstone_host::Keys) -> Outcome<Option<String>> {
        match self {
            Self::Add { tenant, out, .. } => {
                let holder = tenant.map_or(Holder::Service, Holder::Tenant);
                let held = out.and_then(|out| fs::read_to_string(out).ok());
                if held.is_none_or(|key| keys.holder(&key) != Some(&holder)) {
                    return keys.add(holder).map(Some).map_err(ServiceError::input);
                }
            }
            Self::Quota { tenant, tasks, samples, storage } => {
                let is_known =
                    keys.list().any(|(_, holder)| *holder == Holder::Tenant(tenant.clone()));
                is_known.then_some(()).ok_or_else(|| {
                    ServiceError::input(format!("no key is held by a tenant `{tenant}`"))
                })?;
                keys.quotas.insert(tenant, Quota { tasks, samples, bytes: storage });
            }
            Self::Remove { id } => keys.remove(&id).map_err(ServiceError::input)?,
            Self::List => {}
        }
        Ok(None)
    }
}
