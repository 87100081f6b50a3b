//! [`Signals`]: Ctrl-C, and the signals that cancel a CI job and close a terminal.

use std::io;
use std::task::Poll;

#[cfg(unix)]
use tokio::signal::unix::{Signal, SignalKind, signal};
#[cfg(windows)]
use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

use crate::exit::{Exit, say};

/// Makes a write past `ulimit -f` an error like a full disk. Its signal would end the process on the
/// spot, with state left behind. The handler stays when its runtime has gone.
#[cfg(unix)]
pub(crate) fn outlive_file_limit() -> io::Result<()> {
    const SIGXFSZ: i32 = 25;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _inside = runtime.enter();
    signal(SignalKind::from_raw(SIGXFSZ)).map(drop)
}

pub(crate) struct Signals(Vec<Signal>);

#[cfg(windows)]
struct Signal(CtrlC, CtrlBreak, CtrlClose);

#[cfg(windows)]
impl Signal {
    fn poll_recv(&mut self, context: &mut std::task::Context<'_>) -> Poll<()> {
        let came = self.0.poll_recv(context).is_ready()
            || self.1.poll_recv(context).is_ready()
            || self.2.poll_recv(context).is_ready();
        if came { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Signals {
    #[cfg(unix)]
    pub(crate) fn listen() -> io::Result<Self> {
        // Under `nohup` there is no terminal, and a hang-up must stay ignored.
        let hangup = io::IsTerminal::is_terminal(&io::stderr()).then(SignalKind::hangup);
        let kinds = [SignalKind::interrupt(), SignalKind::terminate()].into_iter().chain(hangup);
        kinds.map(signal).collect::<Result<_, _>>().map(Self)
    }

    #[cfg(windows)]
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self(vec![Signal(ctrl_c()?, ctrl_break()?, ctrl_close()?)]))
    }

    /// Ends at the first signal, or with `other`. The signal after that ends the process.
    pub(crate) async fn interrupt(mut self, other: impl Future<Output = ()>) {
        tokio::select! { () = self.next() => {}, () = other => {} }
        say("Interrupted: tearing down and resetting state. Press Ctrl-C again to quit at once.");
        tokio::spawn(async move {
            self.next().await;
            std::process::exit(Exit::Undecided as i32);
        });
    }

    /// Whether one has come, without waiting for it.
    pub(crate) async fn came(&mut self) -> bool {
        tokio::task::yield_now().await;
        tokio::select! { biased; () = self.next() => true, () = std::future::ready(()) => false }
    }

    pub(crate) async fn next(&mut self) {
        std::future::poll_fn(|context| {
            match self.0.iter_mut().any(|s| s.poll_recv(context).is_ready()) {
                true => Poll::Ready(()),
                false => Poll::Pending,
            }
        })
        .await;
    }
}
