//! [`Local`]: what either back end keeps in its own process.

use std::cell::RefCell;
use std::fs;
use std::rc::Rc;
use std::time::Duration;

use soapstone_protocol::{Outcome, ServiceError, Uuid};
use tokio::sync::Notify;

use super::Member;
use super::holds::Holdings;
use crate::{Store, write_whole};

/// A record of a tenant has been written or removed.
#[derive(Debug, Clone, Copy)]
pub struct Change<'a> {
    pub tenant: &'a str,
    pub key: &'a str,
    /// The store did not have it before.
    pub is_new: bool,
}

type Listener = Rc<dyn Fn(Change<'_>)>;

pub(crate) struct Local {
    pub(super) store: Store,
    pub(super) lease: Duration,
    pub(super) id: String,
    pub(super) life: String,
    /// This process, as each of its groups knows it.
    pub(super) groups: RefCell<Vec<Member>>,
    pub(super) joined: Notify,
    pub(super) followed: Notify,
    pub(super) changed: Notify,
    pub(super) holdings: Holdings,
    listener: RefCell<Option<Listener>>,
}

pub(super) fn token() -> String {
    Uuid::new_v4().simple().to_string()
}

impl Local {
    pub(super) fn new(store: Store, lease: Duration) -> Outcome<Self> {
        let path = store.root().join("id");
        let id = match fs::read_to_string(&path).ok().and_then(|id| id.parse::<Uuid>().ok()) {
            Some(id) => id.simple().to_string(),
            None => {
                let id = token();
                write_whole(&path, id.as_bytes()).map_err(ServiceError::of)?;
                id
            }
        };
        Ok(Self {
            store,
            lease,
            id,
            life: token(),
            groups: RefCell::default(),
            joined: Notify::new(),
            followed: Notify::new(),
            changed: Notify::new(),
            holdings: Holdings::default(),
            listener: RefCell::default(),
        })
    }

    fn member(&self, group: &str, url: Option<String>) -> Member {
        Member { id: self.id.clone(), url, group: group.into(), life: self.life.clone() }
    }

    pub(super) fn join(&self, group: &str, url: Option<String>) {
        self.groups.borrow_mut().push(self.member(group, url));
        self.joined.notify_one();
    }

    /// This process in its first group, by which its holds are known to be alive.
    pub(super) fn me(&self) -> Member {
        if self.groups.borrow().is_empty() {
            self.join("others", None);
        }
        self.groups.borrow()[0].clone()
    }

    pub(super) fn follow(&self, listener: Listener) {
        self.listener.replace(Some(listener));
        self.followed.notify_one();
    }

    pub(super) fn is_followed(&self) -> bool {
        self.listener.borrow().is_some()
    }

    /// Says that a record in the store has changed.
    pub(super) fn announce(&self, key: &str, is_new: bool) {
        let (listener, parts) = (self.listener.borrow().clone(), key.split_once('/'));
        if let Some((listener, (tenant, key))) =
            listener.zip(parts.filter(|_| !key.starts_with('.')))
        {
            listener(Change { tenant, key, is_new });
        }
        self.changed.notify_waiters();
    }
}
