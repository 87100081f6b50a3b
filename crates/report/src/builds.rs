//! The builds that a session tested, as far as the project and the services tell.

use crate::Summary;

pub(crate) const PARTS: [&str; 4] = ["Build", "Endpoint", "Server header", "Contract"];
/// How much of a hash is shown.
pub(crate) const HASH: usize = 12;

/// Each of the [`PARTS`] that is known.
pub(crate) type Build<'s> = [Option<&'s str>; 4];

impl Summary {
    pub(crate) fn builds(&self) -> Vec<(&str, Build<'_>)> {
        let builds = self.architecture.components.iter().map(|one| {
            let build = [
                one.build.as_deref().filter(|_| one.endpoint.is_some()),
                one.endpoint.as_deref().or(Some("virtual")),
                self.servers.get(&*one.name).map(String::as_str),
                one.contract.as_deref().and_then(|hash| hash.get(..HASH)),
            ];
            (&*one.name, build)
        });
        builds.collect()
    }
}
