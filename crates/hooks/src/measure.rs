//! Runs a performance stage on a commit, here or as a SLURM job, and records what it measured.

use std::fs;
use std::process::Command;
use std::time::SystemTime;

use soapstone_template::HOST;
use soapstone_trend::{FORMAT, Measurement, Recording, measurements};
use url::Url;

use crate::git::{leave_hook, output};
use crate::settings::wrong;
use crate::stage::{Bench, Ran};
use crate::{Error, Hooks, Result, Stage, at, short, word};

/// A commit to run stages on.
#[derive(Default)]
pub struct Job {
    pub commit: String,
    /// What its changes are counted from, if not from its parent.
    pub since: Option<String>,
    pub branch: Option<String>,
    /// Whose results these are, if not this machine's.
    pub host: Option<String>,
    /// It came to a server, which takes no command from it.
    pub is_pushed: bool,
    pub skips_build: bool,
}

impl Hooks {
    pub(crate) fn commit_named(&self, name: &str) -> Result<String> {
        let commit = self.repository.commit(name);
        commit.ok_or_else(|| Error::Input(format!("there is no commit `{name}`")))
    }

    pub(crate) fn host(&self) -> Result<String> {
        let set = self.settings.get("host").map(str::to_owned);
        let host = set.or_else(|| self.variables.get(HOST).cloned());
        host.ok_or_else(|| Error::Input("this machine has no name; set soapstone.host".into()))
    }

    /// Measures at once, or hands the large stage to SLURM. Gives whether the stage has a command.
    pub(crate) fn start(&self, stage: Stage, job: Job) -> Result<bool> {
        if stage != Stage::Parallel || !self.settings.is_on("slurm")? {
            return self.measure(stage, job);
        }
        let entries = self.repository.entries(&job.commit)?;
        let project = self.project_among(entries.into_iter().map(|entry| entry.path));
        let is_set = self.action(stage, project.as_deref(), job.is_pushed).is_some();
        if is_set {
            self.submit(&job)?;
            // A worker often cannot reach the remote, so earlier jobs' results go from here.
            self.push_if_set()?;
        }
        Ok(is_set)
    }

    /// Builds the commit if it has to, runs the stage and records. Gives whether the stage has a
    /// command.
    pub fn measure(&self, stage: Stage, mut job: Job) -> Result<bool> {
        job.commit = self.commit_named(&job.commit)?;
        let since = job.since.as_deref().and_then(|name| self.repository.commit(name));
        job.since = since.or(self.repository.parents(&job.commit)?.into_iter().next());
        let Some(bench) = Bench::new(self, &job, &[stage], false)? else { return Ok(false) };
        if !job.skips_build && !bench.is_built()? {
            bench.build()?;
        }
        let Some(ran) = bench.run(stage)? else { return Ok(false) };
        let written = fs::read(bench.results()).ok().filter(|bytes| !bytes.trim_ascii().is_empty());
        // Code 1 with results is a threshold that was passed: just what a trend has to show.
        if ran.status.code() != Some(1) || written.is_none() {
            ran.passed()?;
        }
        if !bench.is_built()? {
            self.note("this commit was not built, so nothing is recorded for it");
            return ran.passed().map(|()| true);
        }
        drop(bench);
        let measured = measured(stage, &ran, written.as_deref())?;
        self.record(&Recording { measurements: measured, ..self.recording(stage, job)? })?;
        self.push_if_set()?;
        ran.passed().map(|()| true)
    }

    fn recording(&self, stage: Stage, job: Job) -> Result<Recording> {
        let (repository, commit) = (&self.repository, job.commit);
        let position = repository.git("rev-list --count").args([&commit, "--"]).text()?;
        // A shallow clone cannot count the commits that it does not have.
        let is_shallow = repository.common.join("shallow").exists();
        let link = match self.settings.get("link") {
            Some(link) => public(&link.replace("{commit}", &commit)).map(String::from),
            None => self.settings.of_git("remote.origin.url").and_then(|url| page(url, &commit)),
        };
        Ok(Recording {
            format: FORMAT,
            subject: repository.show(&commit, "%s")?,
            position: position.parse().ok().filter(|_| !is_shallow),
            committed: repository.show(&commit, "%ct")?.parse().ok(),
            branch: job.branch,
            link,
            host: job.host.map_or_else(|| self.host(), Ok)?,
            stage: stage.name().into(),
            time: SystemTime::UNIX_EPOCH.elapsed().ok().map(|time| time.as_secs()),
            commit,
            ..Recording::default()
        })
    }

    /// The job builds too, since the checkout may be at another commit by the time that it starts.
    fn submit(&self, job: &Job) -> Result<()> {
        let options = self.settings.get("sbatch").unwrap_or_default();
        let options = shlex::split(options)
            .ok_or_else(|| wrong("sbatch", options, "options with their quotes closed"))?;
        let logs = self.repository.home().join("jobs");
        fs::create_dir_all(&logs).map_err(at(&logs))?;
        // One cluster is one host, whichever of its nodes gets the job.
        let mut words = vec!["--parallel".into(), format!("--host={}", self.host()?)];
        words.extend(job.branch.iter().map(|branch| format!("--branch={branch}")));
        words.extend(job.since.iter().map(|since| format!("--since={since}")));
        words.extend(job.is_pushed.then(|| "--pushed".into()));
        words.extend(job.skips_build.then(|| "--no-build".into()));
        let script = format!(
            "#!/bin/sh\ncd {} || exit\nexec {} hooks measure {} {}\n",
            word(self.repository.top.as_ref().unwrap_or(&self.repository.own)),
            word(&self.program),
            Vec::from_iter(words.iter().map(word)).join(" "),
            job.commit,
        );
        // Jobs of one name take turns in the queue, and not on nodes that wait for the checkout.
        let name = blake3::hash(self.repository.own.as_os_str().as_encoded_bytes()).to_hex();
        let mut sbatch = Command::new("sbatch");
        leave_hook(&mut sbatch)
            .current_dir(&logs)
            .args(["--parsable", "--dependency=singleton"])
            .arg(format!("--output={}/%j.log", logs.to_string_lossy().replace('%', "%%")))
            .arg(format!("--job-name=soapstone-{}", short(&name)))
            .args(options);
        let answer = output(&mut sbatch, script.as_bytes())
            .map_err(|error| Error::Trouble(format!("sbatch could not be started: {error}")))?
            .map_err(|said| Error::Trouble(format!("sbatch refused the job: {said}")))?;
        let answer = String::from_utf8_lossy(&answer);
        let id = answer.trim().split(';').next().unwrap_or_default();
        let (commit, logs) = (short(&job.commit), logs.display());
        self.note(&format!("SLURM job {id} will measure {commit}; logs are in {logs}"));
        Ok(())
    }
}

/// What the stage wrote, or else our own clock.
fn measured(stage: Stage, ran: &Ran, written: Option<&[u8]>) -> Result<Vec<Measurement>> {
    let (name, seconds) = (stage.name(), ran.time.as_secs_f64());
    let mut all = match written {
        Some(bytes) => measurements(name, bytes).map_err(|cause| {
            Error::Input(format!("what the stage wrote to SOAPSTONE_RESULTS is wrong: {cause}"))
        })?,
        None => {
            vec![Measurement { name: name.into(), test_time: Some(seconds), ..Default::default() }]
        }
    };
    let version = blake3::hash(ran.action.to_string().as_bytes()).to_hex();
    for one in &mut all {
        one.version.get_or_insert_with(|| short(&version).into());
        if one.service.is_none() {
            one.total_time.get_or_insert(seconds);
        }
    }
    Ok(all)
}

/// An http or https address, without its credentials.
fn public(address: &str) -> Option<Url> {
    let mut url =
        Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(url)
}

/// A commit's page, where most forges have it.
fn page(remote: &str, commit: &str) -> Option<String> {
    let mut url = match remote.split_once("://") {
        Some(("ssh" | "git", _)) => {
            let url = Url::parse(remote).ok()?;
            public(&format!("https://{}{}", url.host_str()?, url.path()))
        }
        Some(_) => public(remote),
        None => {
            let (host, path) = remote.split_once('@')?.1.split_once(':')?;
            public(&format!("https://{host}/{}", path.trim_start_matches('/')))
        }
    }?;
    let folder = if url.host_str() == Some("bitbucket.org") { "commits" } else { "commit" };
    let path = url.path().trim_end_matches('/').trim_end_matches(".git").to_owned();
    url.set_path(&format!("{path}/{folder}/{commit}"));
    url.set_query(None);
    Some(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_gives_a_page_without_credentials() {
        for remote in [
            "https://me:secret@git.example/bank/core.git?token=secret",
            "git@git.example:bank/core.git",
            "ssh://git@git.example:2222/bank/core/",
        ] {
            assert_eq!(page(remote, "abc").unwrap(), "https://git.example/bank/core/commit/abc");
        }
        assert_eq!((page("/srv/core.git", "abc"), page("file:///srv/core", "abc")), (None, None));
    }
}
