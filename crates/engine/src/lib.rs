//! The engine that runs samples: it plays the requesters and the virtual components, and
//! intercepts every wire that the project listens on.
//!
//! An [`Engine`] lives on one thread, inside a `LocalSet`. Only large messages are judged
//! elsewhere.

mod board;
mod candidates;
mod chain;
mod clock;
mod command;
mod doubts;
mod engine;
mod evidence;
mod exchange;
mod finish;
mod intercept;
mod late;
mod mask;
mod poll;
mod relay;
mod replies;
pub mod route;
mod sample;
pub mod server;
mod timed;
mod timing;
mod trace;
mod turns;
mod watch;

pub use command::output;
pub use engine::{Engine, Exchanged, Ran};
pub use exchange::packed;
pub use mask::Mask;
pub use replies::{acknowledgement, deliver};
pub use server::Inbound;
pub use timed::{Timed, Timings};
pub use trace::Trace;
pub use turns::Turn;
pub use watch::{Seen, Watcher};
