//! [`Backend`]: where prefixes are built and kept. It is folders, or Docker images.

use std::io;
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};
use soapstone_protocol::Locator;
use soapstone_store::Snapshots;

use crate::protocol::Variables;

/// A finished prefix.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    /// What its back end knows it by.
    pub handle: String,
    /// Its bytes, if it shared none with another.
    pub size: u64,
    /// What must be the same wherever it is used, such as a path that it has recorded.
    pub ties: Vec<String>,
}

/// All calls block.
pub trait Backend: Send + Sync {
    /// All that a prefix may be tied to here.
    fn ground(&self) -> &[String];

    /// Sets up a copy of a prefix, or an empty one. `serves` if services will be started in it.
    fn open(&self, from: Option<&Kept>, serves: bool) -> io::Result<Box<dyn Bench + '_>>;

    /// Removes all its other prefixes, and gives the bytes that these take.
    fn keep_only(&self, kept: &[&Kept]) -> io::Result<u64>;

    /// A prefix as a snapshot for another worker, and where that is.
    fn pack(&self, kept: &Kept) -> io::Result<(Locator, Snapshots)>;

    /// Where another worker's snapshot is received.
    fn inbox(&self) -> Snapshots;

    /// Makes a prefix of a snapshot that has been received.
    fn unpack(&self, snapshot: &Locator, ties: Vec<String>) -> io::Result<Kept>;

    /// Removes all that is no finished prefix.
    fn tidy(&self) -> io::Result<()>;
}

/// A prefix in the making. What is not saved is gone after this.
pub trait Bench {
    /// The values of `SOAPSTONE`, `SOAPSTONE_PREFIX` and `SOAPSTONE_SCRATCH` in it.
    fn places(&self) -> [String; 3];

    fn command(&self, line: &str, variables: &Variables) -> Command;

    fn save(&self) -> io::Result<Kept>;

    /// Whether commands can still run at all, without which a failure means nothing.
    fn is_sound(&self) -> bool;
}

/// The arguments of `sh` for a user's line. Its first failing command ends it.
pub fn script(line: &str) -> [String; 2] {
    let first = "component=$SOAPSTONE_COMPONENT version=$SOAPSTONE_VERSION prefix=$SOAPSTONE_PREFIX; \
        export PATH=\"$prefix/bin:$PATH\"";
    ["-ec".into(), format!("{first}; {line}")]
}

/// Leaves an empty folder, also where a build has made folders that cannot be written.
pub fn empty(folder: &Path) -> io::Result<()> {
    remove(folder)?;
    std::fs::create_dir_all(folder).map_err(about(folder))
}

pub fn remove(folder: &Path) -> io::Result<()> {
    match std::fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            let inside = walkdir::WalkDir::new(folder).into_iter().flatten();
            for entry in inside.filter(|entry| entry.file_type().is_dir()) {
                allow(entry.path(), 0o700).ok();
            }
            std::fs::remove_dir_all(folder).map_err(about(folder))
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(about(folder)(error)),
        _ => Ok(()),
    }
}

#[cfg(unix)]
pub(crate) fn allow(path: &Path, mode: u32) -> io::Result<()> {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode))
}

#[cfg(not(unix))]
pub(crate) fn allow(_: &Path, _: u32) -> io::Result<()> {
    Ok(())
}

/// Says which file an error is about.
pub(crate) fn about<E: std::fmt::Display>(path: &Path) -> impl FnOnce(E) -> io::Error {
    move |error| io::Error::other(format!("{}: {error}", path.display()))
}
