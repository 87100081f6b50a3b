//! A run that is coordinated on this machine: where it keeps things, and who takes part in it.

use std::path::PathBuf;
use std::rc::Rc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::{OptionFuture, join_all};
use soapstone_host::{Host, blocking};
use soapstone_protocol::{Outcome, ServiceError};
use tokio::sync::watch;

use crate::backend::about;
use crate::desk::{Desk, Keeper};
use crate::ledger::{Entry, Ledger};
use crate::link::{Door, Link};
use crate::sources::Source;
use crate::worker::Worker;

pub struct Local {
    pub ledger: Ledger,
    /// The folder that the paths of the sources start from.
    pub root: PathBuf,
    pub say: fn(&str),
    /// Whether it is news when workers come and go.
    pub is_listening: bool,
}

#[async_trait(?Send)]
impl Keeper for Local {
    async fn source(&self, source: &Source) -> Outcome<Vec<u8>> {
        let path = self.root.join(&source.path);
        blocking(move || std::fs::read(&path).map_err(about(&path)).map_err(ServiceError::of)).await
    }

    async fn log(&self, name: &str, text: Bytes) -> Outcome<String> {
        Ok(self.ledger.log(name, &text).map_err(ServiceError::of)?.display().to_string())
    }

    async fn keep(&self, entry: &Entry) -> Outcome<()> {
        self.ledger.append(entry).map_err(ServiceError::of)?;
        (self.say)(&entry.to_string());
        Ok(())
    }

    fn note(&self, text: &str) {
        if self.is_listening {
            (self.say)(text);
        }
    }
}

/// Carries a run to its end or to `interrupt`, with these workers and any that come to the host.
/// When it returns, no command of theirs is running.
pub async fn coordinate(
    desk: &Rc<Desk>,
    workers: &[Worker],
    host: Option<Rc<Host>>,
    interrupt: impl Future<Output = ()>,
    say: &dyn Fn(&str),
) -> Outcome<()> {
    let (link, (ended, has_ended)) = (Link::Local(desk.clone()), watch::channel(false));
    let door = host.as_ref().map(|host| Door::open(host, desk.clone())).transpose()?;
    let running = async {
        let ending = tokio::select! { ending = desk.run() => ending, () = interrupt => Ok(()) };
        desk.end(Ok(()));
        desk.farewell().await;
        ended.send_replace(true);
        ending
    };
    let working = async {
        let all = join_all(workers.iter().map(|worker| worker.work(&link, has_ended.clone(), say)));
        // With a host, the desk has said what is wrong, and other workers may still come.
        if let Some(error) = all.await.into_iter().find_map(Result::err).filter(|_| host.is_none())
        {
            desk.end(Err(error));
        }
    };
    let serving = OptionFuture::from(host.as_ref().zip(door).map(async |(host, door)| {
        let mut has_ended = has_ended.clone();
        let stop = async { drop(has_ended.wait_for(|has_ended| *has_ended).await) };
        if let Err(error) = host.serve(vec![door], stop).await {
            desk.end(Err(error));
        }
    }));
    tokio::join!(running, working, serving).0
}
