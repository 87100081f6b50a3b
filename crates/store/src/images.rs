//! Circuit images, in sled, by the content of their models.
//!
//! sled has one owner at a time. A service owns its database, and a local run opens the project's
//! briefly, under a lock. An image can always be compiled again, so a damaged one is replaced, and
//! so is a local run's damaged database. Replicas also give each other their images.

use std::fs;
use std::io::BufWriter;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};

use crate::database::{Database, Worth};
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

fn key_in(prefix: &str, key: &str) -> String {
    format!("{prefix}image/{key}")
}

/// An image with its bytes, if the record is whole.
fn read<T: DeserializeOwned>(record: &[u8]) -> Option<(T, &[u8])> {
    let (_, content) = unpack(record)?;
    Some((postcard::from_bytes(content).ok()?, content))
}

impl Store {
    fn lock_images(&self) -> Stored<fs::File> {
        let (file, path) = self.lock_file("images")?;
        file.lock().map_err(at(&path)).map(|()| file)
    }

    /// The image under a key, and whether it was there. If not, it is compiled and stored.
    pub fn image<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        compile: impl FnOnce() -> Option<T>,
    ) -> Stored<Option<(T, bool)>> {
        let Some(database) = self.database() else { return self.local_image(key, compile) };
        let key = key_in(&self.prefix, key);
        let record = database.get(key.as_bytes()).ok().flatten();
        let record = record.or_else(|| Some(self.shared_images.as_ref()?.get(&key)?.into()));
        if let Some((image, content)) = record.as_deref().and_then(read) {
            // An image that is in use must not expire.
            database.set(key.as_bytes(), Some(pack(None, content)))?;
            return Ok(Some((image, true)));
        }
        let Some(image) = compile() else { return Ok(None) };
        let record = pack(None, &postcard::to_stdvec(&image).map_err(at(&self.root))?);
        if let Some(SharedImages(others)) = &self.shared_images {
            others.send((key.clone(), Wish::Put(record.clone()))).ok();
        }
        // The session that asked for it flushes.
        database.set(key.as_bytes(), Some(record))?;
        Ok(Some((image, false)))
    }

    /// A local run goes on even if it cannot keep its image.
    fn local_image<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        compile: impl FnOnce() -> Option<T>,
    ) -> Stored<Option<(T, bool)>> {
        let (_lock, key) = (self.lock_images()?, key_in("", key));
        let database = match self.borrow(&key) {
            Ok((_, Some(image))) => return Ok(Some((image, true))),
            lacking => lacking.map(|(database, _)| database),
        };
        let Some(image) = compile() else { return database.map(|_| None) };
        let record = pack(None, &postcard::to_stdvec(&image).map_err(at(&self.root))?);
        let kept = database.and_then(|database| {
            database.set(key.as_bytes(), Some(record)).and_then(|_| database.flush_now()).map(drop)
        });
        self.do_without("the image", kept);
        Ok(Some((image, false)))
    }

    /// Opens a local run's database, which has the image under `key` or room for it.
    fn borrow<T: DeserializeOwned>(&self, key: &str) -> Stored<(Database, Option<T>)> {
        let path = self.root.join("images");
        let database = Database::open(&path, Worth::Cache, self.warn)?;
        let found = database.get(key.as_bytes()).and_then(|record| match record {
            Some(record) => {
                let (image, _) =
                    read(&record).ok_or_else(|| at(&path)("a checksum does not fit"))?;
                Ok((Some(image), 0))
            }
            None => database
                .scan("")
                .take(MOST_IMAGES)
                .try_fold((None, 0), |(_, count), record| record.map(|_| (None, count + 1))),
        });
        if let Ok((image, ..MOST_IMAGES)) = found {
            return Ok((database, image));
        }
        drop(database);
        match found {
            Ok(_) => Database::remove(&path)?,
            Err(error) => Database::set_aside(&path, &error.cause, self.warn)?,
        }
        Ok((Database::open(&path, Worth::Cache, self.warn)?, None))
    }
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

        let database = Database::open(&folder.path().join("images"), Worth::Cache, |_| {}).unwrap();
        database.set(b"image/key", Some(vec![7; 50])).and_then(|_| database.flush_now()).unwrap();
        drop(database);
        assert_eq!([image(3), image(4)], [(3, false), (3, true)]);

        fs::write(folder.path().join("images/conf"), "not sled").unwrap();
        fs::write(folder.path().join("images/db"), "not sled").unwrap();
        assert_eq!([image(5), image(6)], [(5, false), (5, true)]);
    }
}
