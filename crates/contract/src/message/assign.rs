//! Builds a [`Node`] from `path=value` assignments, as typed on a command line.

use soapstone_source::{Place, Problem};

use super::{Node, Value};

impl<L> Node<L> {
    pub fn empty(place: Place) -> Self {
        Self { place, value: Value::Map(Vec::new()) }
    }

    /// Sets the value at a path such as `order.item[2].@id`. Items count from 1, and a path that
    /// is given again without a number adds an item.
    pub fn assign(&mut self, path: &str, leaf: L) -> Result<(), Problem> {
        let place = self.place.clone();
        let wrong = |cause: &str| place.error(format!("`{path}` {cause}"));
        let mut steps = path
            .split(if path.contains('/') { '/' } else { '.' })
            .filter(|s| !s.is_empty())
            .peekable();
        let mut node = self;
        while let Some(step) = steps.next() {
            let numbered = step.strip_suffix(']').and_then(|step| step.split_once('['));
            let name = numbered.map_or(step, |(name, _)| name);
            let entries = node.entries();
            let at = entries.iter().position(|(key, _)| key == name).unwrap_or_else(|| {
                entries.push((name.to_owned(), Self::empty(place.clone())));
                entries.len() - 1
            });
            let entry = &mut entries[at].1;
            if name.starts_with(['@', '#']) && steps.peek().is_none() {
                entry.value = Value::Text(leaf);
                return Ok(());
            }
            let has_text = |item: &Self| matches!(&item.value, Value::Map(e) if e.iter().any(|(key, _)| key == "#text"));
            // A field is a list only once it is numbered or repeated, which an encoded value shows.
            if let Value::Map(given) = &entry.value {
                if numbered.is_none() && !(steps.peek().is_none() && has_text(entry)) {
                    node = entry;
                    continue;
                }
                let first = (!given.is_empty())
                    .then(|| std::mem::replace(entry, Self::empty(place.clone())));
                entry.value = Value::List(first.into_iter().collect());
            }
            let Value::List(items) = &mut entry.value else {
                return Err(wrong("goes on below an attribute"));
            };
            let number = match numbered {
                Some((_, number)) => {
                    number.parse().map_err(|_| wrong("has no number in its brackets"))?
                }
                None if steps.peek().is_none() && items.last().is_some_and(has_text) => {
                    items.len() + 1
                }
                None => items.len().max(1),
            };
            if number == items.len() + 1 {
                items.push(Self::empty(place.clone()));
            }
            node = items
                .get_mut(number.wrapping_sub(1))
                .ok_or_else(|| wrong("skips an item; they count from 1"))?;
        }
        node.assign("#text", leaf)
    }

    fn entries(&mut self) -> &mut Vec<(String, Self)> {
        match self.value {
            Value::Map(ref mut entries) => entries,
            _ => {
                self.value = Value::Map(Vec::new());
                self.entries()
            }
        }
    }
}
