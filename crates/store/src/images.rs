//! Circuit images, in sled, by the content of their models.
//!
//! sled has one owner at a time, so it is opened briefly, under a lock. An image can always be
//! compiled again, so a damaged one, or a damaged database, is replaced.

use std::fs;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Store, Stored, at};

/// Changes whenever an image of the same model would.
const FORMAT: &[u8] = b"soapstone image 1";
/// The database is started afresh when it holds this many.
const MOST_IMAGES: usize = 64;

/// The hash of a value's content.
pub fn content_key(value: &impl Serialize) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(FORMAT).update(&postcard::to_stdvec(value).unwrap_or_default());
    hasher.finalize().to_hex().to_string()
}

fn open(path: &Path) -> sled::Result<sled::Db> {
    let config = sled::Config::new().path(path).cache_capacity(1 << 20).flush_every_ms(None);
    // The last owner's threads may hold sled's own lock for a moment after it has let go of ours.
    let is_held = |error: &sled::Error| error.to_string().contains("could not acquire lock");
    for _ in 0..200 {
        match config.open() {
            Err(error) if is_held(&error) => std::thread::sleep(Duration::from_millis(5)),
            opened => return opened,
        }
    }
    config.open()
}

fn unpack<T: DeserializeOwned>(stored: &[u8]) -> Option<T> {
    let (checksum, bytes) = stored.split_at_checked(blake3::OUT_LEN)?;
    (blake3::hash(bytes) == *checksum).then(|| postcard::from_bytes(bytes).ok())?
}

impl Store {
    /// The image under a key, and whether it was there. If not, it is compiled and stored.
    pub fn image<T: Serialize + DeserializeOwned>(
        &self,
        key: &str,
        compile: impl FnOnce() -> Option<T>,
    ) -> Stored<Option<(T, bool)>> {
        let (lock, lock_path) = self.lock_file("images")?;
        lock.lock().map_err(at(&lock_path))?;
        let path = self.root.join("images");
        let database = match open(&path) {
            Ok(database) => {
                if let Some(image) =
                    database.get(key).ok().flatten().and_then(|stored| unpack(&stored))
                {
                    return Ok(Some((image, true)));
                }
                (database.iter().keys().take(MOST_IMAGES).count() < MOST_IMAGES).then_some(database)
            }
            Err(_) => None,
        };
        let database = match database {
            Some(database) => database,
            None => {
                fs::remove_dir_all(&path).map_err(at(&path))?;
                open(&path).map_err(at(&path))?
            }
        };
        let Some(image) = compile() else { return Ok(None) };
        let bytes = postcard::to_stdvec(&image).map_err(at(&path))?;
        database
            .insert(key, [blake3::hash(&bytes).as_bytes(), &bytes[..]].concat())
            .map_err(at(&path))?;
        database.flush().map_err(at(&path))?;
        Ok(Some((image, false)))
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

        let database = open(&folder.path().join("images")).unwrap();
        database.insert("key", vec![7; 40]).unwrap();
        database.flush().unwrap();
        drop(database);
        assert_eq!([image(3), image(4)], [(3, false), (3, true)]);

        fs::write(folder.path().join("images/conf"), "not sled").unwrap();
        fs::write(folder.path().join("images/db"), "not sled").unwrap();
        assert_eq!([image(5), image(6)], [(5, false), (5, true)]);
    }
}
