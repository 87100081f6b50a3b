//! [`Server`]: accepts connections on the thread that started it.
//!
//! actix-web's own server always has threads to itself. Handing each request from there to the
//! thread that answers it, and the answer back, costs two wake-ups and their system calls.

use std::io::ErrorKind::{ConnectionAborted, ConnectionRefused, ConnectionReset};
use std::sync::Arc;
use std::time::Duration;

use actix_service::{Service, ServiceFactory};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::{JoinSet, yield_now};

/// How long it accepts nothing when the process has run out of files or memory.
const RESPITE: Duration = Duration::from_millis(500);

/// Dropping it closes its listeners and their connections.
pub struct Server {
    accepting: JoinSet<()>,
    /// A permit for each connection that may be open.
    room: Arc<Semaphore>,
}

impl Server {
    pub(crate) fn new(most_connections: usize) -> Self {
        Self { accepting: JoinSet::new(), room: Arc::new(Semaphore::new(most_connections)) }
    }

    pub(crate) fn accept(
        &mut self,
        listener: TcpListener,
        factory: impl ServiceFactory<TcpStream, Config = ()> + 'static,
    ) {
        let room = self.room.clone();
        self.accepting.spawn_local(async move {
            let Ok(service) = factory.new_service(()).await else { return };
            let mut connections = JoinSet::new();
            loop {
                // TLS has only so many handshakes going at once.
                let _ = std::future::poll_fn(|context| service.poll_ready(context)).await;
                let stream = match listener.accept().await {
                    Ok((stream, _)) => stream,
                    Err(error) => {
                        if ![ConnectionAborted, ConnectionRefused, ConnectionReset]
                            .contains(&error.kind())
                        {
                            tokio::time::sleep(RESPITE).await;
                        }
                        continue;
                    }
                };
                let permit = room.clone().acquire_owned().await;
                let serving = service.call(stream);
                while connections.try_join_next().is_some() {}
                connections.spawn_local(async move { drop((serving.await, permit)) });
            }
        });
    }

    /// Lets the answers that have been given leave, and ends when its addresses are free.
    pub async fn stop(mut self) {
        yield_now().await;
        self.accepting.shutdown().await;
        // Its connections are closed by their own tasks.
        yield_now().await;
    }
}
