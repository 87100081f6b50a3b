//! [`Watcher`]: sees every message of each sample, also of those that pass and keep none.

use std::rc::Rc;

use soapstone_arbiter::Direction;

use crate::board::Board;
use crate::sample::Run;

/// A message to or from a provider, unpacked. Its secrets are not masked.
pub struct Seen<'a> {
    /// Its position among the project's components.
    pub provider: usize,
    pub operation: &'a str,
    pub is_request: bool,
    pub text: String,
}

/// It is called as each sample ends, with the sample's id.
pub type Watcher = Rc<dyn Fn(&str, &mut dyn Iterator<Item = Seen<'_>>)>;

impl Run {
    pub(crate) fn show(&self, id: &str, board: &Board) {
        let Some(watcher) = &*self.stage.watcher.borrow() else { return };
        let mut messages = board.messages.iter().map(|(frame, direction, packet)| Seen {
            provider: board.frames[*frame].provider,
            operation: &board.frames[*frame].operation,
            is_request: *direction == Direction::Request,
            text: packet.text(self.project().limits),
        });
        watcher(id, &mut messages);
    }
}
