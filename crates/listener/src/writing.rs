//! [`Connection`]: closes on a client that has stopped reading its answers.
//!
//! actix-web has no deadline for a write. But it asks for the next piece of an answer only once the
//! last has left, so an answer that is not asked for shows that its client has stopped.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::net::{Shutdown, TcpStream};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use actix_tls::accept::rustls_0_23::TlsStream;
use actix_web::body::{BodySize, BoxBody, MessageBody};
use actix_web::rt::net::TcpStream as Accepted;
use actix_web::web::Payload;
use bytes::Bytes;
use socket2::SockRef;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{Instant, sleep_until};

const PIECE: usize = 256 << 10;

/// When the next piece of an answer must be asked for. `None` while it is we who have none.
type Due = Cell<Option<Instant>>;

pub(crate) struct Connection {
    pub(crate) socket: TcpStream,
    /// A refused body that is kept ends its connection. One that is dropped is drained without end.
    pub(crate) unread: Cell<Option<Payload>>,
    /// That of the answer which is leaving.
    due: RefCell<Weak<Due>>,
    watching: JoinHandle<()>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.watching.abort();
    }
}

impl Connection {
    pub(crate) fn watch(stream: &dyn Any, pause: Duration) -> Option<Rc<Self>> {
        let secured = || Some(stream.downcast_ref::<TlsStream<Accepted>>()?.get_ref().0);
        let socket = SockRef::from(stream.downcast_ref().or_else(secured)?).try_clone().ok()?;
        // An idle client whose machine has gone never says so.
        socket.set_keepalive(true).ok();
        // The end of an answer may still be in actix's buffer, where only the system sees it stall.
        #[cfg(target_os = "linux")]
        socket.set_tcp_user_timeout(Some(pause)).ok();
        Some(Rc::new_cyclic(|own| Self {
            socket: socket.into(),
            unread: Cell::default(),
            due: RefCell::default(),
            watching: spawn_local(close_when_stalled(own.clone(), pause)),
        }))
    }

    fn due(&self) -> Option<Instant> {
        self.due.borrow().upgrade()?.get()
    }
}

async fn close_when_stalled(connection: Weak<Connection>, pause: Duration) {
    let mut next = Instant::now() + pause;
    loop {
        sleep_until(next).await;
        let (Some(connection), now) = (connection.upgrade(), Instant::now()) else { return };
        next = connection.due().unwrap_or(now + pause);
        if next <= now {
            return drop(connection.socket.shutdown(Shutdown::Both));
        }
    }
}

/// An answer's body, in pieces.
pub(crate) struct Watched {
    body: BoxBody,
    rest: Bytes,
    due: Rc<Due>,
    pause: Duration,
}

pub(crate) fn watched(body: BoxBody, on: Option<Rc<Connection>>, pause: Duration) -> Watched {
    let due = Rc::new(Due::new(Some(Instant::now() + pause)));
    if let Some(connection) = on {
        connection.due.replace(Rc::downgrade(&due));
    }
    Watched { body, rest: Bytes::new(), due, pause }
}

impl MessageBody for Watched {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        let Self { body, rest, due, pause } = self.get_mut();
        due.set(None);
        if rest.is_empty() {
            match ready!(Pin::new(body).poll_next(context)) {
                Some(Ok(more)) => *rest = more,
                end => return Poll::Ready(end),
            }
        }
        due.set(Some(Instant::now() + *pause));
        Poll::Ready(Some(Ok(rest.split_to(rest.len().min(PIECE)))))
    }
}
