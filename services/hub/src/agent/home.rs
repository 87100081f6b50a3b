//! [`Home`]: the folder where one process builds, and keeps the environments that it has used.

use std::fs;
use std::path::{Path, PathBuf};

use soapstone_builds::running::{Backend, Folders, Site};
use soapstone_protocol::{Locator, Outcome, ServiceError};
use soapstone_store::{Claim, Snapshots, Store};

use super::apart;
use crate::Client;
use crate::messages::Environment;

/// The chunks of so many environments stay, so that the next one is only a difference.
const KEPT: usize = 8;

pub struct Home {
    pub(crate) site: Site,
    _claim: Claim,
}

impl Home {
    /// The first one below `state` that no other process has. Commands start in `folder`.
    pub fn claim(state: &Path, folder: &Path) -> Outcome<Self> {
        let store = Store::create(std::path::absolute(state).map_err(ServiceError::of)?)?;
        let mut claims = (1..).map(|number| format!("hub/{number}")).filter_map(|name| {
            store.claim(&name).map(|claim| Some((store.root().join(&name), claim?))).transpose()
        });
        let (home, claim): (PathBuf, _) =
            claims.next().ok_or_else(|| ServiceError::of("every folder is taken"))??;
        fs::create_dir_all(&home).map_err(ServiceError::of)?;
        let executable = std::env::current_exe().map_err(ServiceError::of)?;
        Ok(Self { site: Site { home, folder: folder.into(), executable }, _claim: claim })
    }

    pub(crate) fn snapshots(&self) -> Snapshots {
        Folders::new(&self.site).inbox()
    }

    /// Notes that an environment was used, and lets the oldest go. That only saves room, so it
    /// cannot fail.
    pub(crate) async fn remember(&self, id: &Locator) {
        let (file, snapshots, id) =
            (self.site.home.join("environments"), self.snapshots(), id.clone());
        let sweep = move |_: &_| {
            let known = fs::read_to_string(&file).unwrap_or_default();
            let others = known.lines().filter(|other| *other != id.0);
            let kept: Vec<&str> = [&*id.0].into_iter().chain(others).take(KEPT).collect();
            fs::write(&file, kept.join("\n")).map_err(ServiceError::of)?;
            Ok(snapshots
                .keep_only(&kept.into_iter().map(|id| Locator(id.into())).collect::<Vec<_>>())?)
        };
        apart(sweep).await.ok();
    }

    /// Gives the bytes that travelled.
    pub(crate) async fn fetch(&self, client: &Client, id: &Locator) -> Outcome<usize> {
        let bytes = client.download(&self.snapshots(), id).await?;
        self.remember(id).await;
        Ok(bytes)
    }

    /// Fills an empty folder with an environment, and gives the bytes that travelled.
    pub async fn restore(&self, client: &Client, id: &str, folder: &Path) -> Outcome<usize> {
        let id = Locator(id.into());
        let bytes = self.fetch(client, &id).await?;
        let folder = std::path::absolute(folder).map_err(ServiceError::of)?;
        self.snapshots().restore(&id, &folder).map_err(ServiceError::input)?;
        Ok(bytes)
    }

    /// Uploads a folder that was built by hand, and gives the bytes that travelled. It is tied only
    /// to this kind of machine.
    pub async fn save(&self, client: &Client, folder: &Path) -> Outcome<(Environment, usize)> {
        let id = self.snapshots().capture(folder).map_err(ServiceError::input)?;
        self.remember(&id).await;
        let bytes = client.upload(&self.snapshots(), &id).await?;
        let tie = Folders::new(&self.site).ground().iter().take(1).cloned().collect();
        Ok((Environment { id: id.0, tie }, bytes))
    }
}
