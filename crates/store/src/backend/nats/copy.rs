//! All that NATS keeps for good, out to a backup and back. Queues, holds and members are left out:
//! the services make them again.

use std::collections::HashMap;

use soapstone_protocol::{Outcome, ServiceError};

use super::Link;
use super::journals::START;
use super::layout::{Place, unescaped};
use super::link::number;
use super::objects::HEADS;
use super::records::SPILLED;
use crate::backend::local::token;
use crate::backend::{Piece, Shelf};
use crate::backup::Item;

impl Link {
    /// What names something comes before it, so a backup of services that are running lacks nothing.
    pub(crate) async fn copy_out(&self, write: &mut dyn FnMut(Item) -> Outcome<()>) -> Outcome<()> {
        for shelf in [Shelf::Expiring, Shelf::Lasting] {
            let mut sequence = 0;
            while let Some(message) = self.next(shelf.places().0, ">", sequence).await? {
                if let Some(value) = self.entry(shelf, &message).await?.and_then(|one| one.value) {
                    let (key, value) = (unescaped(&message.subject), value.into());
                    write(Item::Record { shelf, key, value })?;
                }
                sequence = message.sequence;
            }
        }
        let mut sequence = 0;
        while let Some(message) = self.next(Place::Journals, ">", sequence).await? {
            let (name, start) = (unescaped(&message.subject), number(&message, START)?);
            write(Item::Piece { name, start, bytes: message.payload.into() })?;
            sequence = message.sequence;
        }
        let mut sequence = 0;
        while let Some(message) = self.next(Place::Objects, HEADS, sequence).await? {
            let name = unescaped(&message.subject);
            if !name.starts_with(SPILLED)
                && let Some(content) = self.object(Place::Objects, &name).await?
            {
                write(Item::Object { name, content })?;
            }
            sequence = message.sequence;
        }
        Ok(())
    }

    pub(crate) async fn is_empty(&self) -> Outcome<bool> {
        for place in [Place::Records, Place::Ledger, Place::Journals, Place::Objects] {
            if self.next(place, ">", 0).await?.is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(crate) async fn is_in_use(&self) -> Outcome<bool> {
        let mut sequence = 0;
        while let Some(message) = self.next(Place::Members, ">", sequence).await? {
            if !message.payload.is_empty() {
                return Ok(true);
            }
            sequence = message.sequence;
        }
        Ok(false)
    }

    pub(crate) async fn copy_in(&self, items: impl Iterator<Item = Outcome<Item>>) -> Outcome<()> {
        let raced = || ServiceError::of("something else wrote to NATS during the restore");
        // The number of each journal's last piece.
        let mut journals: HashMap<String, u64> = HashMap::new();
        for item in items {
            match item? {
                Item::Record { shelf, key, value } => {
                    let old = self.record(shelf, &key).await?;
                    self.swap(shelf, &key, &old, Some(value.into())).await?.ok_or_else(raced)?;
                }
                // The beginning of a journal may have expired before the rest.
                Item::Piece { name, start, .. } if start > 0 && !journals.contains_key(&name) => {}
                Item::Piece { name, start, bytes } => {
                    let after = journals.get(&name).copied().unwrap_or(0);
                    let piece = Piece { id: &token(), after, start, bytes: bytes.into() };
                    let written = self.extend(&name, piece).await?.ok_or_else(raced)?;
                    journals.insert(name, written);
                }
                Item::Object { name, content } => {
                    self.put_object(Place::Objects, &name, content.into()).await?;
                }
                _ => return Err(ServiceError::input("this is no backup of NATS")),
            }
        }
        Ok(())
    }
}
