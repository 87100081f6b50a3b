//! [`Rendered`]: the views of ended sessions that were shown last. Each costs a whole journal to
//! draw, and never changes.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use soapstone_protocol::Uuid;
use soapstone_report::html::Html;

/// How many views are kept, how many bytes they may take, and for how long if no one asks.
const MOST: usize = 256;
const BYTES: usize = 16 << 20;
const IDLE: Duration = Duration::from_secs(600);

/// A tenant, and the sessions that are shown. One that expires may be invoked again under its id,
/// so each is also known by when it began.
pub(super) type Key = (Arc<str>, Vec<(Uuid, std::time::SystemTime)>);

/// The one that was shown last comes last.
#[derive(Default)]
pub(crate) struct Rendered(RefCell<VecDeque<(Key, String, Instant)>>);

impl Rendered {
    pub(super) fn get(&self, key: &Key) -> Option<Html> {
        let mut all = self.0.borrow_mut();
        let at = all.iter().rposition(|(known, ..)| known == key)?;
        let (key, view, _) = all.remove(at)?;
        all.push_back((key, view.clone(), Instant::now()));
        Some(Html::trusted(view))
    }

    pub(super) fn keep(&self, key: Key, view: &Html) {
        let (mut all, view) = (self.0.borrow_mut(), String::from(view.clone()));
        all.retain(|(known, ..)| *known != key);
        all.extend((view.len() <= BYTES).then(|| (key, view, Instant::now())));
        while all.len() > MOST || all.iter().map(|(_, view, _)| view.len()).sum::<usize>() > BYTES {
            all.pop_front();
        }
    }

    pub(crate) fn tidy(&self) {
        self.0.borrow_mut().retain(|(.., shown)| shown.elapsed() < IDLE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_view_that_was_shown_longest_ago_makes_room() {
        let (rendered, key) = (Rendered::default(), |name: &str| (name.into(), Vec::new()));
        let keep = |name, size| rendered.keep(key(name), &Html::trusted("x".repeat(size)));
        keep("a", BYTES / 2);
        keep("b", BYTES / 2);
        rendered.get(&key("a"));
        keep("c", 1);
        keep("d", BYTES + 1);
        let kept = ["a", "b", "c", "d"].map(|name| rendered.get(&key(name)).is_some());
        assert_eq!(kept, [true, false, true, false]);
    }
}
