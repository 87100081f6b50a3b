//! [`Listing`]: a tenant's stored tasks in order. While it is in use, only the records that have
//! changed are read again.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::rc::Rc;

use soapstone_host::blocking;
use soapstone_protocol::{Outcome, Uuid};
use soapstone_store::Store;
use tokio::sync::Mutex;

use crate::tasks::Record;

/// Newest first.
pub(crate) type List = Rc<VecDeque<Record>>;

#[derive(Default)]
pub(crate) struct Listing {
    list: Mutex<Option<List>>,
    changed: RefCell<HashSet<Uuid>>,
}

fn order(record: &Record) -> Reverse<(std::time::SystemTime, Uuid)> {
    Reverse((record.created, record.id))
}

impl Listing {
    pub(crate) async fn get(&self, store: &Store) -> Outcome<List> {
        let mut kept = self.list.lock().await;
        let mut list = match kept.take() {
            Some(list) => list,
            None => {
                self.changed.take();
                let store = store.clone();
                let loading = blocking(move || {
                    let mut records: Vec<Record> = store.load("task/")?;
                    records.sort_by_key(order);
                    Ok(records)
                });
                Rc::new(loading.await?.into())
            }
        };
        for id in self.changed.take() {
            let Some(record) = store.record(&format!("task/{id}"))? else { continue };
            let list = Rc::make_mut(&mut list);
            match list.binary_search_by_key(&order(&record), order) {
                Ok(at) => list[at] = record,
                Err(at) => list.insert(at, record),
            }
        }
        Ok(kept.insert(list).clone())
    }

    pub(crate) fn note(&self, id: Uuid) {
        self.changed.borrow_mut().insert(id);
    }

    /// Some records may have expired, and no one may want the list again.
    pub(crate) fn forget(&self) {
        if let Ok(mut kept) = self.list.try_lock() {
            drop((kept.take(), self.changed.take()));
        }
    }
}
