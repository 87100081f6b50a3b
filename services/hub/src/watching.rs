//! Notices releases: new tags of a Git repository, and changes of the contract at an address.
//!
//! The hub never runs Git. It asks for a repository's references over HTTP, under the operator's
//! rules, so that no address can name a transport, an option or a file of this machine.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use soapstone_diff::compare;
use soapstone_project::Projects;
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::{Documents, Location, endpoint};
use soapstone_transport::Reader;

use crate::chores::{Chore, Record};
use crate::contracts::wrong;
use crate::ledger::refused;
use crate::messages::{Component, Contract, Publication, Watch};
use crate::tags::{self, Tag};
use crate::{MOST_CHORES, Served};

/// Bytes in a repository's list of references.
const LONGEST_LISTING: usize = 64 << 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Watching {
    component: String,
    watch: Watch,
    /// What the address last meant. A release by command may be ahead of it, and must stay the latest.
    seen: Option<Contract>,
}

impl Record for Watching {
    const KIND: &'static str = "watch";

    fn name(&self) -> String {
        self.component.clone()
    }

    fn subject(&self) -> String {
        format!("the watch of {}", self.component)
    }
}

/// What is not an http address is refused here, and so is never read as a file.
fn address(text: &str) -> Outcome<Location> {
    endpoint(text).map_err(ServiceError::input)?;
    let location = Some(Location::parse(text.trim())).filter(|it| matches!(it, Location::Url(_)));
    location.ok_or_else(|| ServiceError::input("it is not a URL"))
}

fn filled(template: &str, Tag { name, version, commit }: &Tag) -> String {
    let encoded =
        |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let values = [("{tag}", name), ("{version}", version), ("{commit}", commit)];
    values.into_iter().fold(template.into(), |text: String, (mark, value)| {
        text.replace(mark, &encoded(value).replace("%2F", "/"))
    })
}

impl Served {
    pub(crate) fn check_watch(&self, component: &str, watch: &Watch) -> Outcome<()> {
        let about = |trouble: Trouble, cause: &dyn std::fmt::Display| {
            trouble.because(format!("{component} cannot be watched: {cause}"))
        };
        let is_of_git = watch.git.is_some() || watch.tags.is_some() || watch.contract.is_some();
        if watch.wsdl.is_some() == is_of_git || is_of_git && watch.git.is_none() {
            let cause = "give either `wsdl`, or `git` with its `tags` and `contract`";
            return Err(about(Trouble::Input, &cause));
        }
        let any = Tag { name: "1".into(), version: "1".into(), commit: "1".into() };
        for given in [&watch.git, &watch.wsdl, &watch.contract].into_iter().flatten() {
            let uri = endpoint(&filled(given, &any)).map_err(|cause| {
                about(Trouble::Input, &format!("the hub reads only web addresses, and {cause}"))
            })?;
            let guard = &self.station.host.settings.guard;
            guard.may_reach(&uri).map_err(|cause| about(Trouble::Forbidden, &cause))?;
        }
        Ok(())
    }

    /// Each of these components has the watch that it names, or none.
    pub(crate) async fn set_watches(
        self: &Rc<Self>,
        team: &str,
        all: Vec<Component>,
    ) -> Outcome<()> {
        let by_name = |chore: Rc<Chore<Watching>>| (chore.record.borrow().name(), chore.clone());
        let mut known: HashMap<_, _> = self.watches.of(team).into_iter().map(by_name).collect();
        let mut count = known.len();
        for Component { name: component, watch, .. } in all {
            match (known.remove(&component), watch) {
                (Some(old), None) => self.watches.end(&old)?,
                (None, None) => {}
                (None, Some(_)) if count >= MOST_CHORES => {
                    return Err(Trouble::TooLarge.because(format!(
                        "{component} is not watched: a team may have {MOST_CHORES} watches"
                    )));
                }
                (old, Some(watch)) => {
                    count += usize::from(old.is_none());
                    let old = old.map(|old| old.record.borrow().clone());
                    let seen =
                        old.filter(|old| old.watch.wsdl == watch.wsdl).and_then(|old| old.seen);
                    let record = Watching { component, watch, seen };
                    self.keep_watching(self.watches.add(&self.station, team, record)?);
                }
            }
        }
        Ok(self.station.store(team)?.flush().await?)
    }

    pub(crate) fn keep_watching(self: &Rc<Self>, chore: Rc<Chore<Watching>>) {
        let hub = self.clone();
        tokio::task::spawn_local(async move {
            while chore.goes_on() {
                let record = chore.record.borrow().clone();
                let every = Duration::from_secs(record.watch.every.unwrap_or(60).into());
                let looked = match record.watch.git.clone() {
                    Some(git) => hub.look_at_tags(&chore, record, git).await,
                    None => hub.look_at_contract(&chore, record).await,
                };
                chore.note(&hub.station, &looked);
                tokio::time::sleep(every).await;
            }
        });
    }

    /// Slow addresses hold up neither the store nor more than a few of the process's threads.
    async fn fetching<T: Send + 'static>(
        &self,
        team: &str,
        fetch: impl FnOnce(&Reader) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let _turn = self.looking.acquire().await;
        let reader =
            Reader { offline: false, guard: Some(self.station.host.settings.guard.clone()) };
        self.station.library(team)?.work(move || fetch(&reader)).await
    }

    async fn look_at_contract(&self, chore: &Chore<Watching>, record: Watching) -> Outcome<()> {
        let Watching { component, watch, seen } = record;
        let location = address(watch.wsdl.as_deref().unwrap_or_default())?;
        let fetch = move |reader: &Reader| {
            let (contract, side) = Contract::gather(&location, reader).map_err(wrong)?;
            let is_same = seen.is_some_and(|seen| {
                seen == contract
                    || seen.side().is_ok_and(|seen| compare(&seen, &side).changes.is_empty())
            });
            Ok((!is_same).then_some(contract))
        };
        let changed = self.fetching(&chore.team, fetch).await?;
        let Some(contract) = changed.filter(|_| chore.goes_on()) else { return Ok(()) };
        let publication =
            Publication { component, contract: Some(contract.clone()), ..Publication::default() };
        self.release(&chore.team, publication).await?;
        chore.change(|record| record.seen = Some(contract))?;
        Ok(self.station.store(&chore.team)?.flush().await?)
    }

    async fn look_at_tags(
        &self,
        chore: &Chore<Watching>,
        record: Watching,
        git: String,
    ) -> Outcome<()> {
        let (Watching { component, watch, .. }, team) = (record, &chore.team);
        let listing =
            format!("{}/info/refs?service=git-upload-pack", git.trim().trim_end_matches('/'));
        let (location, pattern) = (address(&listing)?, watch.tags);
        let list = move |reader: &Reader| {
            let listing = reader.read(&location, LONGEST_LISTING).map_err(ServiceError::of)?;
            tags::read(&listing.bytes, pattern.as_deref())
                .ok_or_else(|| ServiceError::of("this address is no Git repository"))
        };
        let all = self.fetching(team, list).await?;
        let versions =
            self.ledger.state().await?.hub.versions(team, &component).map_err(refused)?;
        let known: HashSet<String> = versions.into_iter().map(|known| known.version).collect();
        let new = tags::unpublished(&all, |version| known.contains(version));
        for (at, tag) in new.iter().enumerate().take_while(|_| chore.goes_on()) {
            let location =
                watch.contract.as_ref().map(|it| address(&filled(it, tag))).transpose()?;
            let fetch = move |reader: &Reader| {
                let gathered = location.map(|location| Contract::gather(&location, reader));
                Ok(gathered.transpose().map_err(wrong)?.map(|(contract, _)| contract))
            };
            let contract = match self.fetching(team, fetch).await {
                // A tag whose contract is broken for good must not hold up those after it.
                Err(error) if at + 1 < new.len() => {
                    let fields = json!({"tenant": team, "tag": tag.name, "cause": error.message});
                    self.station.log("warn", "passed over a tag", fields);
                    continue;
                }
                fetched => fetched?,
            };
            let publication = Publication {
                component: component.clone(),
                version: Some(tag.version.clone()),
                contract,
                source: Some(tag.commit.clone()),
                ..Publication::default()
            };
            self.release(team, publication).await?;
        }
        Ok(())
    }
}
