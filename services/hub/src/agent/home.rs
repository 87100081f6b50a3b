//! [`Home`]: the folder where one process builds, and keeps what it has built or fetched.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use soapstone_builds::running::{Backend, Folders, Site};
use soapstone_protocol::{Locator, Outcome, ServiceError};
use soapstone_store::{Claim, Snapshots, Store};

use super::apart;
use super::kept::Builds;
use crate::Client;
use crate::messages::Environment;

pub struct Home {
    pub(crate) site: Site,
    pub(super) builds: Arc<Builds>,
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
        let site = Site { home, folder: folder.into(), executable };
        let builds = Builds::open(&site).map_err(ServiceError::of)?.into();
        Ok(Self { site, builds, _claim: claim })
    }

    pub(crate) fn snapshots(&self) -> Snapshots {
        Folders::new(&self.site).inbox()
    }

    /// Notes that an environment was used, and lets the oldest go. That only saves room, so it
    /// cannot fail.
    pub(crate) async fn remember(&self, id: &Locator) {
        let (folders, builds, id) = (Folders::new(&self.site), self.builds.clone(), id.clone());
        let sweep = move |_: &_| {
            let kept = folders.unpack(&id, Vec::new());
            kept.and_then(|kept| builds.0.put(&id.0, kept)).map_err(ServiceError::of)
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
