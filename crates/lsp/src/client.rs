//! [`Client`]: the way to the editor, which every thread may write to.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::{io, thread};

use lsp_server::{Message, Notification};
use serde_json::Value;
use soapstone_source::{Limits, locked};

pub(crate) struct Client(pub(crate) Mutex<Box<dyn Write + Send>>);

impl Client {
    /// If the editor is gone, its input ends too, and that ends the server.
    pub(crate) fn send(&self, message: impl Into<Message>) {
        message.into().write(&mut *locked(&self.0)).ok();
    }

    pub(crate) fn notify(&self, method: &str, params: Value) {
        self.send(Notification { method: method.into(), params });
    }
}

/// A bug must cost one answer, and not the server. It is told on standard error, which editors log.
pub(crate) fn guarded<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

pub(crate) fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().stack_size(Limits::STACK).spawn(work).map(drop)
}
