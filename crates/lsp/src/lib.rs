//! The language server for project files.
//!
//! Diagnostics are those of `soapstone check`, on a thread of their own. Everything else comes from
//! a forgiving reading of the text, the project file's grammar, and contracts that both threads share.
//! It runs no command and calls no endpoint, and fetches a contract only when a user asks.

mod answers;
mod checker;
mod client;
mod fetch;
mod files;
mod finding;
mod meaning;
mod outline;
mod scene;
mod server;
mod syntax;
mod text;
mod workspace;

use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::sync::Mutex;

use lsp_server::Message;
use soapstone_project::Options;

use client::{Client, guarded};
use server::{Phase, Server};

/// Serves one editor until it says `exit` or goes away. Gives whether it had said `shutdown`.
pub fn serve(
    mut input: impl BufRead,
    output: impl Write + Send + 'static,
    options: Options,
) -> io::Result<bool> {
    let mut server = Server::start(Client(Mutex::new(Box::new(output))), options)?;
    loop {
        match Message::read(&mut input) {
            Ok(Some(Message::Request(request))) => server.request(request),
            Ok(Some(Message::Notification(notice))) if notice.method != "exit" => {
                guarded(|| server.notice(notice));
            }
            Ok(Some(Message::Response(_))) => {}
            Ok(_) => return Ok(server.phase == Phase::ShutDown),
            // The next message may be whole. The error quotes this one, which may hold a secret.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => server.unreadable(),
            Err(error) => return Err(error),
        }
    }
}

/// The bytes of each node that the forgiving reading finds in a text.
pub fn spans(text: &str) -> Vec<Range<usize>> {
    syntax::Tree::parse(text).root.descendants().map(|node| node.span.clone()).collect()
}
