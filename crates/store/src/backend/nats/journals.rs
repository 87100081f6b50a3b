//! Journals: a subject each, in one stream. A piece names the one before it, so a reader walks back
//! from the last, and never searches the stream.

use async_nats::HeaderMap;
use soapstone_protocol::{Outcome, Trouble};

use super::Link;
use super::layout::{Place, escaped};
use super::link::number;
use crate::backend::Piece;

const AFTER: &str = "Soapstone-After";
pub(super) const START: &str = "Soapstone-Start";

impl Link {
    pub(super) async fn extend(&self, journal: &str, piece: Piece<'_>) -> Outcome<Option<u64>> {
        let mut headers = HeaderMap::new();
        headers.insert(AFTER, piece.after.to_string().as_str());
        headers.insert(START, piece.start.to_string().as_str());
        let place = (Place::Journals, &*escaped(journal));
        self.publish(place, (piece.id, piece.after), headers, piece.bytes).await
    }

    /// Only whole lines are given, since a new writer begins after the last of them.
    pub(super) async fn journal(&self, journal: &str, from: u64) -> Outcome<(u64, Vec<u8>)> {
        let Some(mut piece) = self.last(Place::Journals, &escaped(journal)).await? else {
            return Ok(Default::default());
        };
        let (last, mut pieces) = (piece.sequence, Vec::new());
        let first = loop {
            let (start, after) = (number(&piece, START)?, number(&piece, AFTER)?);
            pieces.push((start, piece.payload));
            if start <= from {
                break start;
            }
            let earlier = self.at(Place::Journals, after).await?;
            piece =
                earlier.filter(|earlier| earlier.subject == piece.subject).ok_or_else(|| {
                    Trouble::NotFound.because("the beginning of the task's journal has expired")
                })?;
        };
        let mut bytes = Vec::new();
        while let Some((start, payload)) = pieces.pop() {
            bytes.truncate(start.saturating_sub(first) as usize);
            bytes.extend_from_slice(&payload);
        }
        bytes.truncate(bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
        bytes.drain(..bytes.len().min((from - first) as usize));
        Ok((last, bytes))
    }
}
