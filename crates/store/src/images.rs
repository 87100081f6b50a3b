//! Circuit images, in sled, by the content of their models.
//!
//! sled has one owner at a time. A service owns its database, and a local run opens the project's
//! briefly, under a lock. An image can always be compiled again, so a damaged one is replaced, and
//! so is a local run's damaged database. Replicas also give each other their images.
//!
//! Opening sled starts seven threads that spin, which takes longer than all the rest of a short run.
//! So a local run keeps a small image in a file of its own.

use std::fs;
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::records::{pack, unpack};
use crate::{Store, Stored, at, locator_of};

/// Changes whenever an image of the same model would.
const FORMAT: &[u8] = b"soapstone image 1";
/// A local run's database, or its folder of small images, is started afresh when it holds this many.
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

fn read_file<T: DeserializeOwned>(path: &Path) -> Option<T> {
    postcard::from_bytes(unpack(&fs::read(path).ok()?)?.1).ok()
}

impl Store {
    fn small_images(&self) -> PathBuf {
        self.root.join("small-images")
    }

    fn small_image_path(&self, key: &str) -> PathBuf {
        self.small_images().join(locator_of(key.as_bytes()).0)
    }

    /// Like [`image`](Self::image), for one that is not worth opening a database for.
    pub fn small_image<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        compile: impl FnOnce() -> Option<T>,
    ) -> Stored<Option<(T, bool)>> {
        if self.tree().is_some() {
            return self.image(key, compile);
        }
        let (folder, path) = (self.small_images(), self.small_image_path(key));
        if let Some(image) = read_file(&path) {
            return Ok(Some((image, true)));
        }
        let Some(image) = compile() else { return Ok(None) };
        let content = postcard::to_stdvec(&image).map_err(at(&path))?;
        let (lock, lock_path) = self.lock_file("images")?;
        lock.lock().map_err(at(&lock_path))?;
        if fs::read_dir(&folder).is_ok_and(|files| files.count() >= MOST_IMAGES) {
            fs::remove_dir_all(&folder).map_err(at(&folder))?;
        }
        fs::create_dir_all(&folder)
            .and_then(|()| fs::write(&path, pack(None, &content)))
            .map_err(at(&path))?;
        Ok(Some((image, false)))
    }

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
                if let Some(image) = read_file(&self.small_image_path(key)) {
                    return Ok(Some((image, true)));
                }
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

    #[test]
    fn a_small_image_is_reused_and_rebuilt_with_no_database() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path()).unwrap();
        let image = |key: &str, value: u32| store.small_image(key, || Some(value)).unwrap();
        assert_eq!([image("key", 1), image("key", 2)], [Some((1, false)), Some((1, true))]);
        fs::write(store.small_image_path("key"), [7; 50]).unwrap();
        assert_eq!(image("key", 3), Some((3, false)));
        assert_eq!(store.image("key", || None).unwrap(), Some((3_u32, true)));

        (0..2 * MOST_IMAGES).for_each(|key| _ = image(&key.to_string(), 4));
        assert!(fs::read_dir(store.small_images()).unwrap().count() <= MOST_IMAGES);
        assert!(!folder.path().join("images").exists());
    }
}
