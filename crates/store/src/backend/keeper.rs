//! [`Keeper`]: the one writer of a session's shared journal.
//!
//! Each piece names the one before it, and the back end takes it only if that is still the last. A
//! new keeper begins with an empty piece, after which the old one can never write again.

use std::time::Instant;

use bytes::Bytes;
use soapstone_protocol::{Outcome, Trouble, Uuid};
use tokio::sync::Mutex;

use super::local::token;
use super::{Backend, Piece, patiently};
use crate::Run;

/// Readers ask for a journal's last piece to learn whether it has grown.
const PIECE: usize = 128 << 10;

pub struct Keeper {
    backend: Backend,
    run: Run,
    token: String,
    state: Mutex<State>,
}

struct State {
    /// Of the last piece.
    sequence: u64,
    /// When that was sent.
    confirmed: Instant,
    /// How many bytes are safe.
    size: u64,
    /// What comes next. It stays as it is until it is safe, so that an attempt can be repeated.
    pending: Option<Bytes>,
}

impl Backend {
    /// Brings the store's copy of a journal up to date.
    pub async fn fetch_journal(&self, session: Uuid) -> Outcome<()> {
        match self.is_shared() {
            true => self.pull(&self.store.run(session)).await.map(drop),
            false => Ok(()),
        }
    }

    /// Like [`fetch_journal`](Self::fetch_journal), with the blobs that it names, for a store that
    /// may hold lines of its own which never became safe.
    pub async fn fetch_afresh(&self, session: Uuid) -> Outcome<()> {
        if self.is_shared() {
            let run = self.store.run(session);
            let (_, bytes) = self.backing.journal(&self.name_of(&run), 0).await?;
            run.replace_journal(&bytes)?;
            self.fetch_named(&run, 0).await?;
        }
        Ok(())
    }

    /// Gives the sequence number of the last piece.
    async fn pull(&self, run: &Run) -> Outcome<u64> {
        let from = run.journal_size();
        let (sequence, bytes) = self.backing.journal(&self.name_of(run), from).await?;
        run.extend_journal(from, &bytes)?;
        Ok(sequence)
    }

    /// Adds an empty piece, and gives its sequence number.
    async fn fence(&self, run: &Run, token: &str) -> Outcome<u64> {
        loop {
            let (after, start) = (self.pull(run).await?, run.journal_size());
            let fence =
                Piece { id: &format!("{token}-{after}"), after, start, bytes: Bytes::new() };
            if let Some(sequence) = self.backing.extend(&self.name_of(run), fence).await? {
                return Ok(sequence);
            }
        }
    }

    /// Stops whoever writes a session's shared journal, and so from sending another batch.
    pub async fn shut_out(&self, session: Uuid) -> Outcome<()> {
        self.fence(&self.store.run(session), &token()).await.map(drop)
    }

    /// Takes a session's journal over from whoever wrote it. The store then has all of it.
    pub async fn keep(&self, session: Uuid) -> Outcome<Keeper> {
        let (run, token, confirmed) = (self.store.run(session), token(), Instant::now());
        let mut sequence = 0;
        if self.is_shared() {
            run.replace_journal(b"")?;
            sequence = self.fence(&run, &token).await?;
            self.fetch_named(&run, 0).await?;
        }
        let state = State { sequence, confirmed, size: run.journal_size(), pending: None }.into();
        Ok(Keeper { backend: self.clone(), run, token, state })
    }
}

impl Keeper {
    /// Waits until all that has been flushed to the store's journal is safe, with the blobs that it
    /// names. The error is `Stale` if another keeper has taken over.
    pub async fn secure(&self) -> Outcome<()> {
        if !self.backend.is_shared() {
            return Ok(());
        }
        let mut state = self.state.lock().await;
        // After a silence, only a write can tell whether the journal is still ours.
        if !self.backend.backing.is_present_since(state.confirmed) {
            state.pending.get_or_insert_default();
        }
        while patiently(async || self.advance(&mut state).await).await? {}
        Ok(())
    }

    /// Writes one piece. Gives `false` if there is none.
    async fn advance(&self, state: &mut State) -> Outcome<bool> {
        if state.pending.is_none() {
            let lines = self.run.journal_lines(state.size, PIECE as u64);
            self.backend.share_named(&self.run, &lines).await?;
            state.pending = Some(lines.into()).filter(|lines: &Bytes| !lines.is_empty());
        }
        let Some(mut rest) = state.pending.clone() else { return Ok(false) };
        let (bytes, sent) = (rest.split_to(rest.len().min(PIECE)), Instant::now());
        let (id, length) = (format!("{}-{}", self.token, state.sequence), bytes.len() as u64);
        let piece = Piece { id: &id, after: state.sequence, start: state.size, bytes };
        let written = self.backend.backing.extend(&self.backend.name_of(&self.run), piece).await?;
        *state = State {
            sequence: written
                .ok_or_else(|| Trouble::Stale.because("another Runner has taken the task over"))?,
            confirmed: sent,
            size: state.size + length,
            pending: Some(rest).filter(|rest| !rest.is_empty()),
        };
        Ok(true)
    }
}
