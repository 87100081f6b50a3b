//! [`Room`]: reads the bodies of requests, within limits on their size, their pace and their sum.

use std::cell::Cell;
use std::fmt;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{FutureExt, Stream, StreamExt};
use tokio::time::{Instant, timeout_at};

use crate::Terms;

/// The bytes a second that a body must keep up.
const SLOWEST: u32 = 1024;
/// A body up to this size is always read, so large ones cannot crowd out the ordinary.
const SMALL: usize = 1 << 20;
/// The larger ones that are still arriving may take so many times the limit, or else so many bytes.
const TOGETHER: (usize, usize) = (4, 256 << 20);

/// Why a request's body was not read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Unread {
    /// With the limit.
    TooLarge(usize),
    /// With the pause that was allowed.
    TooSlow(Duration),
    Crowded,
    Broken(String),
}

impl fmt::Display for Unread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooLarge(limit) => write!(out, "the request is past the limit of {limit} bytes"),
            Self::TooSlow(pause) => write!(
                out,
                "the request came too slowly: it may pause for {}, and must keep up {SLOWEST} bytes a second",
                humantime::format_duration(*pause)
            ),
            Self::Crowded => write!(out, "too many large requests are arriving; try again later"),
            Self::Broken(cause) => write!(out, "the request was cut short: {cause}"),
        }
    }
}

pub(crate) struct Room {
    terms: Terms,
    free: Cell<usize>,
}

/// What one body has taken of the room.
struct Share<'r>(&'r Room, usize);

impl Share<'_> {
    fn grow_to(&mut self, size: usize) -> Result<(), Unread> {
        let Self(room, taken) = self;
        if size > room.terms.limit {
            return Err(Unread::TooLarge(room.terms.limit));
        }
        if size > SMALL {
            room.free.set((room.free.get() + *taken).checked_sub(size).ok_or(Unread::Crowded)?);
            *taken = size;
        }
        Ok(())
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.0.free.update(|free| free + self.1);
    }
}

impl Room {
    pub(crate) fn new(terms: Terms) -> Self {
        Self { terms, free: terms.limit.saturating_mul(TOGETHER.0).max(TOGETHER.1).into() }
    }

    /// Each piece earns time at the slowest pace, but never more than one pause ahead.
    pub(crate) async fn read<E: fmt::Display>(
        &self,
        pieces: &mut (impl Stream<Item = Result<Bytes, E>> + Unpin),
        promised: Option<usize>,
    ) -> Result<Bytes, Unread> {
        let Terms { limit, pause, .. } = self.terms;
        if promised.is_some_and(|length| length > limit) {
            return Err(Unread::TooLarge(limit));
        }
        let (mut body, mut share, mut due) = (BytesMut::new(), Share(self, 0), None);
        body.reserve(promised.unwrap_or(0).min(SMALL / 16));
        loop {
            // Most bodies are here already, and need no clock.
            let piece = match pieces.next().now_or_never() {
                Some(piece) => piece,
                None => {
                    let latest = Instant::now() + pause;
                    let due = due.insert(due.unwrap_or(latest).min(latest));
                    timeout_at(*due, pieces.next()).await.map_err(|_| Unread::TooSlow(pause))?
                }
            };
            let Some(piece) = piece else { return Ok(body.freeze()) };
            let piece = piece.map_err(|error| Unread::Broken(error.to_string()))?;
            share.grow_to(body.len() + piece.len())?;
            due = due.map(|due| due + Duration::from_secs(piece.len() as u64) / SLOWEST);
            body.extend_from_slice(&piece);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::pin::pin;

    use futures_util::stream::{iter, pending};

    use super::*;

    fn sent(size: usize) -> impl Stream<Item = Result<Bytes, Infallible>> + Unpin {
        iter([Ok(vec![0; size].into())])
    }

    fn room(pause: Duration) -> Room {
        Room {
            terms: Terms { limit: 3 * SMALL, pause, keeps_idle: false },
            free: (4 * SMALL).into(),
        }
    }

    #[tokio::test]
    async fn large_bodies_share_the_room_and_small_ones_need_none() {
        let room = room(Duration::from_secs(3600));
        let read = async |size| room.read(&mut sent(size), None).await.map(|body| body.len());
        {
            let mut stalled = sent(3 * SMALL).chain(pending());
            let mut stalled = pin!(room.read(&mut stalled, None));
            assert!(stalled.as_mut().now_or_never().is_none());
            assert_eq!(
                [read(2 * SMALL).await, read(SMALL).await],
                [Err(Unread::Crowded), Ok(SMALL)]
            );
        }
        assert_eq!(read(3 * SMALL).await, Ok(3 * SMALL));
        assert_eq!(read(3 * SMALL + 1).await, Err(Unread::TooLarge(3 * SMALL)));
        assert_eq!(room.free.get(), 4 * SMALL);
    }

    #[tokio::test]
    async fn a_quick_start_earns_no_long_pause() {
        let pause = Duration::from_millis(5);
        let mut pieces = sent(3 * SMALL).chain(pending());
        assert_eq!(room(pause).read(&mut pieces, None).await, Err(Unread::TooSlow(pause)));
    }
}
