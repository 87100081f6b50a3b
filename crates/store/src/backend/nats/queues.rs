//! Work queues: one stream, and a durable consumer for each queue in it.

use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use futures_util::StreamExt;
use soapstone_protocol::Outcome;

use super::layout::Place;
use super::link::Attempt;
use super::{Link, Nats};
use crate::backend::local::token;
use crate::backend::{Lease, Reply};
use crate::locator_of;

/// A consumer that is not used for so long is removed. Its queue stays, and it is made again.
const UNUSED: Duration = Duration::from_secs(86_400);

fn hashed(text: &str) -> String {
    locator_of(text.as_bytes()).0
}

impl Link {
    pub(super) async fn enqueue(&self, queue: &str, name: &str) -> Outcome<()> {
        let tokens = format!("{}.{}", hashed(queue), hashed(name));
        if self.last(Place::Queue, &tokens).await?.is_none() {
            let name = name.to_owned().into();
            self.publish((Place::Queue, &tokens), (&token(), 0), HeaderMap::new(), name).await?;
        }
        Ok(())
    }

    async fn consumer(&self, queue: &str) -> Attempt<PullConsumer> {
        let (name, stream) = (hashed(queue), self.stream(Place::Queue));
        let known: Option<PullConsumer> =
            self.jetstream.get_consumer_from_stream(&name, &stream).await.ok();
        if let Some(known) = known.filter(|one| one.cached_info().config.ack_wait == self.lease()) {
            return Ok(known);
        }
        let config = pull::Config {
            description: Some(queue.into()),
            filter_subject: self.subject(Place::Queue, &format!("{name}.*")),
            durable_name: Some(name),
            ack_policy: AckPolicy::Explicit,
            ack_wait: self.lease(),
            max_ack_pending: -1,
            inactive_threshold: UNUSED,
            ..pull::Config::default()
        };
        Ok(self.jetstream.create_consumer_on_stream(config, stream).await?)
    }

    pub(super) async fn acknowledge(&self, lease: &Lease, reply: Reply) -> Outcome<()> {
        let word = match reply {
            Reply::Renew => "+WPI",
            Reply::Settle => "+ACK",
            Reply::GiveBack => "-NAK",
        };
        let send = async || Ok(self.client.request(lease.receipt.clone(), word.into()).await?);
        self.retrying(send).await.map(drop)
    }
}

impl Nats {
    /// It is tried once, so that a queue without a leader does not hold up the others.
    pub(super) async fn next_of(&self, queue: &str) -> Outcome<Option<Lease>> {
        let taking = async {
            let known = self.consumers.borrow_mut().remove(queue);
            let consumer = match known {
                Some(known) => known,
                None => self.link.consumer(queue).await?,
            };
            let message = consumer.fetch().max_messages(1).messages().await?.next().await;
            let lease = message.transpose()?.map(|taken| Lease {
                name: String::from_utf8_lossy(&taken.payload).into_owned(),
                receipt: taken.reply.as_deref().unwrap_or_default().to_owned(),
            });
            self.consumers.borrow_mut().insert(queue.into(), consumer);
            Ok(lease)
        };
        self.link.once(taking).await
    }
}
