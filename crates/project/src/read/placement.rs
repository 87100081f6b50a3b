//! Reads where a server runs a project: its `pool` and its `executor`.

use soapstone_protocol::wire::is_pool_name;
use soapstone_source::Problems;
use soapstone_yaml::Keys;

use super::Reader;

impl Reader<'_> {
    /// Needs all the files to have been read. An empty value names none.
    pub(super) fn placement(&mut self, keys: Keys<'_>) -> (Option<String>, Option<String>) {
        self.scope = self.overridden(&self.variables);
        let environments = Keys(keys.map("environments", &mut Problems::default()));
        let own = self.options.environment.as_ref().and_then(|name| environments.get(name));
        let own = Keys(own.and_then(|entry| entry.map().ok()).unwrap_or_default());
        let mut read = |key: &str, check: fn(&str) -> Result<(), String>| {
            // An environment's entry is a plain variable if the project uses one of that name.
            let entry = own.get(key).filter(|_| !self.mentioned.contains(key)).or(keys.get(key))?;
            let name = self.keep(|reader| reader.setting(entry)).filter(|name| !name.is_empty())?;
            let checked = check(&name)
                .map_err(|help| entry.place.error(format!("`{name}` is no {key}")).help(help));
            self.problems.keep(checked).map(|()| name)
        };
        (read("pool", is_pool_name), read("executor", is_host))
    }
}

fn is_host(name: &str) -> Result<(), String> {
    let help = "write the host of an Executor's address, with or without its port, or `any`";
    name.parse::<http::uri::Authority>().map(drop).map_err(|_| help.into())
}
