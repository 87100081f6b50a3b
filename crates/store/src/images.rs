//! Circuit images, in sled, by the content of their models.
//!
//! sled has one owner at a time. A service owns its database, and a local run opens the project's
//! briefly, under a lock. An image can always be compiled again, so a damaged one is replaced, and
//! so is a local run's damaged database. Replicas also give each other their images.

use std::fs;
use std::io::BufWriter;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::records::{pack, unpack};
use crate::{Store, Stored, at};

/// Changes whenever an image of the same model would.
const FORMAT: &[u8] = b"soapstone image 1";
/// A local run's database is started afresh when it holds this many.
const MOST_IMAGES: usize = 64;

/// The way from any thread to the images of the other replicas.
#[derive(Debug, Clone)]
pub(crate) struct SharedImages(pub(crate) mpsc::UnboundedSender<(String, Wish)>);

pub(crate) enum Wish {
    Get(oneshot::Sender<Option<Vec<u8>>>),
    Put(Vec<u8>),
}

impl SharedImages {
    /// The runtime's thread is the one that answers, so only a worker's may wait.
    fn get(&self, key: &str) -> Option<Vec<u8>> {
        let (reply, answer) = Handle::try_current().is_err().then(oneshot::channel)?;
        self.0.send((key.into(), Wish::Get(reply))).ok()?;
        answer.blocking_recv().ok()?
    }
}

/// The hash of a value's content.
pub fn content_key(value: &impl Serialize) -> String {
    let mut hasher = blake3::Hasher::new();
    postcard::to_io(value, BufWriter::new(hasher.update(FORMAT))).ok();
    hasher.finalize().to_hex().to_string()
}

pub(crate) fn is_held(error: &sled::Error) -> bool {
    error.to_string().contains("could not acquire lock")
}

pub(crate) fn open(path: &Path) -> sled::Result<sled::Db> {
    let config = sled::Config::new().path(path).cache_capacity(8 << 20).flush_every_ms(None);
    // The last owner's threads may hold sled's own lock for a moment after it has let go of ours.
    for _ in 0..200 {
        match config.open() {
            Err(error) if is_held(&error) => std::thread::sleep(Duration::from_millis(5)),
            opened => return opened,
        }
    }
    config.open()
}

impl Store {
    /// The image under a key, and whether it was there. If not, it is compiled and stored.
    pub fn image<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        compile: impl FnOnce() -> Option<T>,
    ) -> Stored<Option<(T, bool)>> {
        let path = self.root.join("images");
        let (mut lock, mut own) = (None, None);
        let (database, prefix) = match self.tree() {
            Some(tree) => tree,
            None => {
                let (file, lock_path) = self.lock_file("images")?;
                lock.insert(file).lock().map_err(at(&lock_path))?;
                (&*own.insert(borrow(&path, key)?), "")
            }
        };
        let key = format!("{prefix}image/{key}");
        let record = database.get(&key).ok().flatten();
        let record = record.or_else(|| Some(self.shared_images.as_ref()?.get(&key)?.into()));
        let content = record.as_ref().and_then(|record| unpack(record)).map(|(_, content)| content);
        if let Some((image, content)) =
            content.and_then(|content| Some((postcard::from_bytes(content).ok()?, content)))
        {
            // On a server, an image that is in use must not expire.
            self.tree()
                .map(|_| database.insert(&key, pack(None, content)))
                .transpose()
                .map_err(at(&path))?;
            return Ok(Some((image, true)));
        }
        let Some(image) = compile() else { return Ok(None) };
        let content = postcard::to_stdvec(&image).map_err(at(&path))?;
        if let Some(SharedImages(others)) = &self.shared_images {
            others.send((key.clone(), Wish::Put(pack(None, &content)))).ok();
        }
        database
            .insert(key, pack(None, &content))
            .and_then(|_| database.flush())
            .map_err(at(&path))?;
        Ok(Some((image, false)))
    }
}

/// Opens a local run's database, which has the image under `key` or room for it.
fn borrow(path: &Path, key: &str) -> Stored<sled::Db> {
    let has_room = |database: &sled::Db| {
        database.contains_key(format!("image/{key}")) == Ok(true)
            || database.iter().keys().take(MOST_IMAGES).count() < MOST_IMAGES
    };
    if let Some(database) = open(path).ok().filter(has_room) {
        return Ok(database);
    }
    fs::remove_dir_all(path).map_err(at(path))?;
    open(path).map_err(at(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_reused_and_a_damaged_one_is_rebuilt() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path()).unwrap();
        let image = |value: u32| store.image("key", || Some(value)).unwrap().unwrap();
        assert_eq!([image(1), image(2)], [(1, false), (1, true)]);

        let database = open(&folder.path().join("images")).unwrap();
        database.insert("image/key", vec![7; 50]).unwrap();
        database.flush().unwrap();
        drop(database);
        assert_eq!([image(3), image(4)], [(3, false), (3, true)]);

        fs::write(folder.path().join("images/conf"), "not sled").unwrap();
        fs::write(folder.path().join("images/db"), "not sled").unwrap();
        assert_eq!([image(5), image(6)], [(5, false), (5, true)]);
    }
}
