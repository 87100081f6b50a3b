//! [`Docker`]: a prefix is a container, and a finished one is its image.
//!
//! A worker's images are all tags of one repository that is its own, and it removes no other.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use serde::Deserialize;
use soapstone_process::Group;
use soapstone_protocol::{Locator, Uuid};
use soapstone_source::locked;
use soapstone_store::Snapshots;

use crate::backend::{Backend, Bench, Kept, empty, remove, script};
use crate::protocol::Variables;
use crate::step::Site;

const LABEL: &str = "soapstone.matrix";
const PREFIX: &str = "/opt/prefix";
/// These two are volumes, so that no image holds them.
const SOURCE: &str = "/soapstone/source";
const SCRATCH: &str = "/soapstone/scratch";
const ARCHIVE: &str = "image.tar";

pub(crate) struct Docker {
    site: Site,
    /// Where commands start, in a container.
    folder: String,
    repository: String,
    /// The id of the base image.
    ground: [String; 1],
    base_size: u64,
    /// The image that was packed last, and its snapshot.
    packed: Mutex<Option<(String, Locator)>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Image {
    id: String,
    #[serde(default)]
    parent: String,
    size: u64,
    repo_tags: Option<Vec<String>>,
    config: serde_json::Value,
}

/// The terminal's Ctrl-C does not reach it, so it leaves nothing half made.
fn docker<W: AsRef<OsStr>>(words: impl IntoIterator<Item = W>) -> Command {
    let mut docker = Command::new("docker");
    Group::prepare(&mut docker).args(words).stdin(Stdio::null());
    docker
}

fn output(command: &mut Command) -> io::Result<String> {
    let done = command
        .output()
        .map_err(|error| io::Error::other(format!("docker cannot be run: {error}")))?;
    match done.status.success() {
        true => Ok(String::from_utf8_lossy(&done.stdout).trim().to_owned()),
        false => Err(refused(&done.stderr)),
    }
}

fn refused(printed: &[u8]) -> io::Error {
    io::Error::other(format!("docker: {}", String::from_utf8_lossy(printed).trim()))
}

fn inspect(image: &str) -> io::Result<Image> {
    let found = output(&mut docker(["image", "inspect", "--format", "{{json .}}", "--", image]))?;
    Ok(serde_json::from_str(&found)?)
}

impl Docker {
    /// `folder` is the matrix file's, among the sources.
    pub(crate) fn new(site: &Site, image: &str, folder: &str) -> io::Result<Self> {
        let base = inspect(image).map_err(|error| {
            io::Error::other(format!(
                "the base image `{image}` cannot be used: {error}\n  \
                 help: each worker needs a running Docker engine that has pulled or built it"
            ))
        })?;
        let file = site.home.join("repository");
        let known = fs::read_to_string(&file).ok().and_then(|text| Uuid::parse_str(&text).ok());
        let own = known.unwrap_or_else(Uuid::new_v4).simple().to_string();
        soapstone_store::write_whole(&file, own.as_bytes())?;
        Ok(Self {
            site: site.clone(),
            folder: format!("{SOURCE}/{folder}"),
            repository: format!("soapstone-prefix-{own}"),
            ground: [base.id],
            base_size: base.size,
            packed: Mutex::default(),
        })
    }

    fn transit(&self, name: &str) -> PathBuf {
        self.site.home.join("transit").join(name)
    }

    fn new_tag(&self) -> String {
        format!("{}:{}", self.repository, Uuid::new_v4().simple())
    }

    fn kept(&self, tag: String) -> io::Result<Kept> {
        let size = inspect(&tag)?.size.saturating_sub(self.base_size);
        Ok(Kept { handle: tag, size, ties: self.ground.to_vec() })
    }

    /// Docker's own pruning of parents would also take a base image that has no tag.
    fn remove_image(&self, tag: &str) -> io::Result<()> {
        let (mut name, mut image) = (tag.to_owned(), inspect(tag)?);
        while output(&mut docker(["rmi", "--no-prune", &name])).is_ok() && !image.parent.is_empty()
        {
            image = inspect(&image.parent)?;
            let is_tagged = image.repo_tags.as_ref().is_some_and(|tags| !tags.is_empty());
            if is_tagged || image.config["Labels"][LABEL].is_null() || image.id == self.ground[0] {
                break;
            }
            name.clone_from(&image.id);
        }
        Ok(())
    }
}

impl Backend for Docker {
    fn ground(&self) -> &[String] {
        &self.ground
    }

    fn open(&self, from: Option<&Kept>, serves: bool) -> io::Result<Box<dyn Bench + '_>> {
        let name = format!("soapstone-matrix-{}", Uuid::new_v4().simple());
        let mut run = docker(["run", "--rm", "--interactive", "--pull=never", "--name", &name]);
        run.args(["--label", LABEL, "--user", "0:0", "--no-healthcheck", "--workdir", PREFIX]);
        run.args(["--volume", SOURCE, "--volume", SCRATCH]);
        // The services and a suite's wires must reach each other on loopback.
        run.args(serves.then_some("--network=host"));
        // The container ends with its input, and so also when this process is killed.
        run.args(["--entrypoint", "sh", from.map_or(&self.ground[0], |kept| &kept.handle)]);
        run.args(["-c", "echo; read -r never"]);
        let client =
            run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut container = Container { docker: self, name, client };
        let client = &mut container.client;
        if client.stdout.as_mut().is_none_or(|out| out.read_exact(&mut [0]).is_err()) {
            let mut printed = Vec::new();
            client.stderr.as_mut().map(|errors| errors.read_to_end(&mut printed)).transpose()?;
            return Err(refused(&printed));
        }
        let there = format!("{}:{SOURCE}", container.name);
        output(docker(["cp"]).arg(self.site.sources().join(".")).arg(there))?;
        Ok(Box::new(container))
    }

    fn keep_only(&self, kept: &[&Kept]) -> io::Result<u64> {
        let wanted: HashSet<&str> = kept.iter().map(|kept| &*kept.handle).collect();
        let format = "{{.Repository}}:{{.Tag}}";
        let tags = output(&mut docker(["images", "--format", format, &self.repository]))?;
        for tag in tags.lines().filter(|tag| tag.starts_with(&self.repository)) {
            if !wanted.contains(tag) {
                // Another worker of this engine may have removed a parent at the same moment.
                self.remove_image(tag).ok();
            }
        }
        Ok(kept.iter().map(|kept| kept.size).sum())
    }

    fn pack(&self, kept: &Kept) -> io::Result<(Locator, Snapshots)> {
        let (outbox, mut packed) = (Snapshots::at(self.transit("sent")), locked(&self.packed));
        if let Some((_, snapshot)) = packed.as_ref().filter(|(tag, _)| *tag == kept.handle) {
            return Ok((snapshot.clone(), outbox));
        }
        // Saved by its id, it takes none of our tags along.
        let (folder, id) = (self.transit("saving"), inspect(&kept.handle)?.id);
        empty(&folder)?;
        output(docker(["save", "--output"]).arg(folder.join(ARCHIVE)).arg(id))?;
        let snapshot = outbox.capture(&folder).map_err(io::Error::other)?;
        outbox.keep_only(std::slice::from_ref(&snapshot)).map_err(io::Error::other)?;
        *packed = Some((kept.handle.clone(), snapshot.clone()));
        remove(&folder).map(|()| (snapshot, outbox))
    }

    fn inbox(&self) -> Snapshots {
        Snapshots::at(self.transit("received"))
    }

    fn unpack(&self, snapshot: &Locator, _: Vec<String>) -> io::Result<Kept> {
        let (folder, inbox, tag) = (self.transit("loading"), self.inbox(), self.new_tag());
        empty(&folder)?;
        inbox.restore(snapshot, &folder).map_err(io::Error::other)?;
        // The next image has most of its layers, which then need not be sent again.
        inbox.keep_only(std::slice::from_ref(snapshot)).map_err(io::Error::other)?;
        let loaded = output(docker(["load", "--quiet", "--input"]).arg(folder.join(ARCHIVE)))?;
        let id = loaded.split_whitespace().rfind(|word| word.starts_with("sha256:"));
        output(&mut docker(["tag", id.ok_or_else(|| refused(loaded.as_bytes()))?, &tag]))?;
        remove(&folder).and_then(|()| self.kept(tag))
    }

    fn tidy(&self) -> io::Result<()> {
        remove(&self.transit(""))
    }
}

struct Container<'d> {
    docker: &'d Docker,
    name: String,
    client: Child,
}

impl Bench for Container<'_> {
    fn places(&self) -> [String; 3] {
        ["soapstone", PREFIX, SCRATCH].map(String::from)
    }

    fn command(&self, line: &str, variables: &Variables) -> Command {
        let mut exec = docker(["exec", "--workdir", &self.docker.folder]);
        exec.args(variables.iter().map(|(name, value)| format!("--env={name}={value}")));
        exec.args([&self.name, "sh"]).args(script(line));
        exec
    }

    fn save(&self) -> io::Result<Kept> {
        let tag = self.docker.new_tag();
        output(&mut docker(["commit", &self.name, &tag]))?;
        self.docker.kept(tag)
    }

    fn is_sound(&self) -> bool {
        output(&mut docker(["exec", &self.name, "sh", "-c", ":"])).is_ok()
    }
}

impl Drop for Container<'_> {
    fn drop(&mut self) {
        output(&mut docker(["rm", "--force", "--volumes", &self.name])).ok();
        self.client.wait().ok();
    }
}
