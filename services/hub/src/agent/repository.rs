//! Watches a repository that the hub cannot or may not read, with the team's own Git.

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use soapstone_builds::running::{Cancel, Site};
use soapstone_host::encode;
use soapstone_protocol::{Outcome, ServiceError};
use soapstone_source::{Document, Documents, Location};
use soapstone_store::content_key;

use super::{Agent, apart, run};
use crate::contracts::wrong;
use crate::messages::{ComponentQuery, Contract, Publication, Published, Versions};
use crate::tags::{self, Tag};
use crate::team_file::Repository;

const FETCHING: Duration = Duration::from_secs(1800);

/// A bare copy of a repository's tags.
#[derive(Clone)]
struct Mirror {
    site: Site,
    folder: PathBuf,
}

/// The files of one commit.
struct Tree<'a>(&'a Mirror, &'a str);

impl Mirror {
    fn git(&self, words: &[&str]) -> Command {
        let mut git = self.site.command(Command::new("git"));
        git.env("GIT_DIR", &self.folder)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env_remove("GIT_WORK_TREE");
        git.args(words).stdin(Stdio::null());
        git
    }

    fn output(&self, words: &[&str]) -> Result<Vec<u8>, String> {
        let done =
            self.git(words).output().map_err(|error| format!("git cannot be run: {error}"))?;
        let said = || String::from_utf8_lossy(&done.stderr).trim().to_owned();
        if done.status.success() { Ok(done.stdout) } else { Err(said()) }
    }

    fn tags(&self, repository: &Repository, cancel: &Cancel) -> Outcome<Vec<Tag>> {
        self.output(&["init", "--quiet", "--bare"]).map_err(ServiceError::of)?;
        let fetch =
            ["fetch", "--quiet", "--prune", "--", &repository.git, "+refs/tags/*:refs/tags/*"];
        run(self.git(&fetch), FETCHING, cancel)?;
        // With no tag at all, this command fails.
        let listing = self.output(&["show-ref", "--tags", "--dereference"]).unwrap_or_default();
        Ok(tags::read(&listing, repository.tags.as_deref()).unwrap_or_default())
    }

    /// `latest` is the hub's latest version, if that is one of the tags.
    fn publication(
        &self,
        repository: Repository,
        tag: Tag,
        latest: Option<Tag>,
    ) -> Outcome<Publication> {
        let gather =
            |path: String| Contract::gather(&Location::parse(&path), &Tree(self, &tag.commit));
        let contract = repository.contract.map(gather).transpose().map_err(wrong)?;
        let diff = |latest: &Tag| {
            let plainly = [
                "--no-color",
                "--no-ext-diff",
                "--no-textconv",
                "--src-prefix=a/",
                "--dst-prefix=b/",
            ];
            self.output(&[&["diff"], &plainly[..], &[&latest.commit, &tag.commit, "--"]].concat())
        };
        let diff = latest
            .as_ref()
            .filter(|_| repository.diff)
            .map(diff)
            .transpose()
            .map_err(ServiceError::of)?;
        Ok(Publication {
            component: repository.component,
            version: Some(tag.version),
            contract: contract.map(|(contract, _)| contract),
            source: Some(tag.commit),
            diff: diff.filter(|diff| !diff.is_empty()).map(|diff| encode(&diff)),
            since: latest.map(|latest| latest.version),
            ignore: repository.ignore,
        })
    }
}

impl Documents for Tree<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        if let Location::Url(_) = location {
            return soapstone_transport::Reader::default().read(location, limit);
        }
        let bytes =
            self.0.output(&["cat-file", "blob", &format!("{}:{}", self.1, location.key())])?;
        match bytes.len() <= limit {
            true => Ok(Document { location: location.clone(), bytes, content_type: None }),
            false => Err(format!("it is past the limit of {limit} bytes")),
        }
    }

    fn find(&self, _: &Location, _: &str) -> Result<Vec<Location>, String> {
        Err("a commit cannot be searched".into())
    }
}

impl Agent {
    pub(super) async fn keep_looking(&self, repository: &Repository) {
        let mut last = Ok(());
        loop {
            let looked = self.look(repository).await;
            if let Some(error) = looked.as_ref().err().filter(|_| looked != last) {
                (self.say)(&error.message);
            }
            last = looked;
            tokio::time::sleep(repository.every).await;
        }
    }

    /// Publishes the new tags.
    pub(super) async fn look(&self, repository: &Repository) -> Outcome<()> {
        self.publish_tags(repository).await.map_err(|error| {
            error.trouble.because(format!("the watch of {}: {error}", repository.component))
        })
    }

    async fn publish_tags(&self, repository: &Repository) -> Outcome<()> {
        let site = self.home.site.clone();
        let name = content_key(&(&repository.component, &repository.git));
        let mirror = Mirror { folder: site.home.join(format!("{name}.git")), site };
        let (own, watched) = (mirror.clone(), repository.clone());
        let all = apart(move |cancel| own.tags(&watched, cancel)).await?;
        let query = ComponentQuery { component: repository.component.clone() };
        let Versions { version: versions } = self.call("getVersions", &query).await?;
        let known: HashSet<&str> = versions.iter().map(|known| &*known.name).collect();
        let latest =
            versions.last().and_then(|latest| all.iter().find(|tag| tag.version == latest.name));
        let mut latest = latest.cloned();
        let new = tags::unpublished(&all, |version| known.contains(version));
        for (at, tag) in new.iter().enumerate() {
            let (own, watched, one, since) =
                (mirror.clone(), repository.clone(), tag.clone(), latest.clone());
            let publication = match apart(move |_| own.publication(watched, one, since)).await {
                Err(error) if at + 1 < new.len() => {
                    (self.say)(&format!("Passed over the tag {}: {error}", tag.name));
                    continue;
                }
                made => made?,
            };
            let Published { version, .. } = self.call("publishRelease", &publication).await?;
            (self.say)(&format!(
                "Published {} {version}, from the tag {}.",
                repository.component, tag.name
            ));
            latest = Some(tag.clone());
        }
        Ok(())
    }
}
