//! Publishing: a release's contract is kept, and compared with the one before it.

use soapstone_diff::{Side, compare};
use soapstone_host::{Call, decode};
use soapstone_project::Projects;
use soapstone_protocol::wire::carriable;
use soapstone_protocol::{Locator, Outcome, ServiceError, Trouble};
use soapstone_store::locator_of;
use soapstone_teams::{Changes, Command, Patch, Release, Version};

use crate::Served;
use crate::ledger::{now, refused};
use crate::messages::{Artifact, Change, Contract, Publication, Published};
use crate::operations::plain_text;
use crate::views::time;

/// So many changes are listed in the answer, the worst first. All of them count.
const LISTED: usize = 200;

/// Today's date, and a number that no version of today has yet.
fn next_name(versions: &[Version]) -> String {
    let today = time(now())[..10].replace('-', ".");
    let mut names = (1..).map(|number| format!("{today}.{number}"));
    names.find(|name| versions.iter().all(|known| known.version != *name)).unwrap_or(today.clone())
}

fn patch(input: &Publication, latest: Option<&str>) -> Outcome<Option<Patch>> {
    let Some(diff) = &input.diff else { return Ok(None) };
    let mut patch =
        Patch::parse(&plain_text(decode(diff)?), "the diff").map_err(ServiceError::input)?;
    patch.ignore(&input.ignore).map_err(ServiceError::input)?;
    Ok(input.since.as_deref().is_none_or(|since| Some(since) == latest).then_some(patch))
}

impl Served {
    pub(crate) async fn contract(
        &self,
        Artifact { id }: Artifact,
        call: &Call,
    ) -> Outcome<Contract> {
        Contract::from_stored(&self.artifact(&call.caller.tenant, "contract", &id).await?)
    }

    pub(crate) async fn publish(&self, input: Publication, call: &Call) -> Outcome<Published> {
        self.release(&call.caller.tenant, input).await
    }

    /// A contract that can no longer be read is not compared with, so everything is tested.
    async fn earlier(&self, team: &str, id: Option<&Locator>) -> Option<Contract> {
        Contract::from_stored(&self.shelf(team).ok()?.read("contract", id?).await.ok()?).ok()
    }

    pub(crate) async fn release(&self, team: &str, input: Publication) -> Outcome<Published> {
        let shelf = self.shelf(team)?;
        // A team's releases take turns, so that each is compared with the one before it.
        let mut turn = shelf.turn().await?;
        let versions = self.ledger.state().await?.hub.versions(team, &input.component);
        let versions = versions.map_err(refused)?;
        let latest = versions.last();
        let old = self.earlier(team, latest.and_then(|latest| latest.contract.as_ref())).await;
        let (component, version, source) =
            (input.component.clone(), input.version.clone(), input.source.clone());
        if let Some(since) = input
            .since
            .as_ref()
            .filter(|since| versions.iter().all(|known| known.version != **since))
        {
            return Err(Trouble::NotFound.because(format!("`{component}` has no version {since}")));
        }
        let since = latest.map(|latest| latest.version.clone());
        let from = since.clone();
        let study = move || {
            let new = input.contract.as_ref().map(Contract::checked).transpose()?;
            let old: Option<Side> = old.and_then(|old| old.side().ok());
            let diff = old.zip(new.as_ref()).map(|(old, (_, new))| compare(&old, new));
            let stored = new.map(|(contract, _)| contract.stored()).transpose()?;
            Ok((stored, diff.map(|diff| diff.changes), patch(&input, from.as_deref())?))
        };
        let (stored, changed, patch) = self.station.library(team)?.work(study).await?;
        let id = stored.as_deref().map(locator_of);
        let same = match &version {
            Some(name) => versions.iter().find(|known| {
                (&known.version, &known.contract, &known.source) == (name, &id, &source)
            }),
            None if id.is_none() => {
                return Err(ServiceError::input("a release needs a version, or else a contract"));
            }
            None => latest.filter(|_| changed.as_ref().is_some_and(Vec::is_empty)),
        };
        let is_owner = self.ledger.state().await?.hub.owner(&component) == Some(team);
        if let Some(same) = same.filter(|_| is_owner) {
            // This mends a contract that has been damaged.
            turn.offer(stored.filter(|_| same.contract == id), "this contract")?;
            turn.keep().await?;
            return Ok(Published { version: same.version.clone(), ..Published::default() });
        }
        let listed = changed.iter().flatten().take(LISTED).map(|change| Change {
            text: carriable(&change.to_string()),
            breaking: change.breaks(),
        });
        let published = Published {
            version: version.unwrap_or_else(|| next_name(&versions)),
            fresh: true,
            since: since.clone().filter(|_| changed.is_some()),
            change: listed.collect(),
        };
        let is_known = changed.is_some() || patch.is_some();
        let release = Release {
            component,
            version: published.version.clone(),
            contract: turn.offer(stored, "this contract")?,
            source,
            changes: since.filter(|_| is_known).map(|since| Changes {
                since,
                contract: changed,
                source: patch,
            }),
        };
        self.ledger
            .handle_with(team, Command::Release(release), async || turn.keep().await)
            .await?;
        Ok(published)
    }
}
