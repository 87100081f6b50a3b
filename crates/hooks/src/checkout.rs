//! [`Checkout`]: where the stages run. It is kept, with what they built, for the next commit.
//!
//! It is a repository of its own that borrows the user's objects. A stage may run any Git command in
//! it, and reaches none of the user's branches or files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::git::{Git, Repository};
use crate::{Hooks, Result, at};

/// The settings of the user's own working tree that must not shape this one.
const WHOLE: &str = "-c core.sparseCheckout=false -c index.sparse=false -c core.splitIndex=false \
                     -c core.untrackedCache=false -c core.ignoreStat=false -c core.bare=false";

pub(crate) struct Checkout {
    pub(crate) folder: PathBuf,
    _lock: File,
}

impl Checkout {
    /// Waits for its turn, and brings the files to this commit. Those that stay the same are not
    /// touched. `is_fresh` removes all that stages have left.
    pub(crate) fn of(hooks: &Hooks, commit: &str, is_fresh: bool) -> Result<Self> {
        let home = hooks.repository.own.join("soapstone");
        let lock = hooks.lock(&home.join("checkout.lock"))?;
        let (folder, whole) = (home.join("checkout"), home.join("checkout.whole"));
        // An update that was cut short may have left files that the index does not know.
        let was_whole = fs::remove_file(&whole).is_ok();
        if (is_fresh || !was_whole) && folder.exists() {
            fs::remove_dir_all(&folder).map_err(at(&folder))?;
        }
        update(hooks, &hooks.repository, &folder, commit)?;
        fs::write(&whole, "").map_err(at(&whole))?;
        Ok(Self { folder, _lock: lock })
    }

    /// A file of ours that lasts as long as what the stages have built.
    pub(crate) fn own_file(&self, name: &str) -> PathBuf {
        self.folder.join(".git").join(format!("soapstone-{name}"))
    }
}

fn update(hooks: &Hooks, source: &Repository, folder: &Path, commit: &str) -> Result<()> {
    let own = folder.join(".git");
    if !own.join("objects/info").is_dir() {
        let format = if commit.len() == 64 { "sha256" } else { "sha1" };
        let init = Git::new(&format!("init --quiet --template= --object-format={format}"));
        init.env("GIT_DEFAULT_REF_FORMAT", "files").arg(folder).run()?;
    }
    let write = |name: &str, content: &[u8]| fs::write(own.join(name), content).map_err(at(&own));
    write("objects/info/alternates", source.common.join("objects").as_os_str().as_encoded_bytes())?;
    write("HEAD", format!("{commit}\n").as_bytes())?;
    // Builds ask `git describe` for their version.
    let tags = source.git("for-each-ref").args(["--format=%(objectname) %(refname)", "refs/tags"]);
    write("packed-refs", &tags.bytes()?)?;
    match fs::read(source.common.join("shallow")) {
        Ok(boundary) => write("shallow", &boundary)?,
        Err(_) => drop(fs::remove_file(own.join("shallow"))),
    }
    // Only a stage that was killed can have left this.
    fs::remove_file(own.join("index.lock")).ok();
    // The user's repository writes the files, so that its filters and line ends apply.
    let read = source.unhooked(&format!("{WHOLE} read-tree --reset -u --no-recurse-submodules"));
    let read = read.env("GIT_WORK_TREE", folder).env("GIT_INDEX_FILE", own.join("index"));
    read.inside(folder).arg(commit).run()?;
    if !folder.join(".gitmodules").exists() {
        return Ok(());
    }
    for entry in source.entries(commit)?.into_iter().filter(|entry| entry.is_submodule) {
        let inner = source.top.as_ref().and_then(|top| Repository::exactly(&top.join(&entry.path)));
        let place = folder.join(&entry.path);
        match inner.filter(|inner| inner.commit(&entry.hash).is_some()) {
            Some(inner) => update(hooks, &inner, &place, &entry.hash)?,
            None => {
                // An earlier commit's files must not stand in for it.
                fs::remove_dir_all(&place).and_then(|()| fs::create_dir(&place)).ok();
                let path = entry.path.display();
                hooks.note(&format!("the submodule {path} is not here, so it stays empty"));
            }
        }
    }
    Ok(())
}
