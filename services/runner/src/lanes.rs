//! [`Lanes`]: the Executors of one session. Each lane has one batch in flight at most.

use soapstone_protocol::{
    Event, Executor, InitTestExec, Outcome, RequestTestExec, TestExecOutcome, Uuid,
};

/// How a lane's Executor stands between two batches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Footing {
    Firm,
    /// It has just failed to answer, so a batch that is given to it may well be lost.
    Shaky,
    /// It is about to stop.
    Leaving,
}

/// [`Trouble::Uninitialised`](soapstone_protocol::Trouble) says that a lane must be placed and
/// opened again, and `Busy` that another session has something that it needs.
pub trait Lanes {
    fn count(&self) -> usize {
        1
    }

    /// A lost Executor is replaced by another, which knows nothing of the batch in flight.
    fn may_move(&self) -> bool {
        false
    }

    /// Two lanes reach the same service.
    fn share_services(&self) -> bool {
        false
    }

    /// The error says that some lane will never have an Executor.
    fn vet(&self) -> impl Future<Output = Outcome<()>> {
        async { Ok(()) }
    }

    /// Finds a lane its Executor, and gives the event for one that is new. A lane that `is_attached`
    /// has a batch in flight or a chain half done, and so is slow to leave the one that it had.
    fn place(
        &self,
        _lane: usize,
        _cycle: u64,
        _is_attached: bool,
    ) -> impl Future<Output = Outcome<Option<Event>>> {
        async { Ok(None) }
    }

    fn open(&self, lane: usize, request: InitTestExec) -> impl Future<Output = Outcome<()>>;

    fn footing(&self, _lane: usize) -> Footing {
        Footing::Firm
    }

    fn execute(
        &self,
        lane: usize,
        request: RequestTestExec,
    ) -> impl Future<Output = Outcome<TestExecOutcome>>;

    fn cut_short(&self, lane: usize, session: Uuid) -> impl Future<Output = Outcome<()>>;

    /// Lets other sessions have what the lane had.
    fn vacate(&self, _lane: usize) -> impl Future<Output = ()> {
        async {}
    }
}

impl<E: Executor> Lanes for E {
    async fn open(&self, _: usize, request: InitTestExec) -> Outcome<()> {
        self.init(request).await
    }

    async fn execute(&self, _: usize, request: RequestTestExec) -> Outcome<TestExecOutcome> {
        self.request(request).await
    }

    async fn cut_short(&self, _: usize, session: Uuid) -> Outcome<()> {
        self.abort(session).await
    }
}
