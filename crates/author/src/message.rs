//! A message that is still [`Yaml`], as a contract binds it.

use soapstone_contract::{Node, Value};
use soapstone_source::Place;

use crate::Yaml;

impl Yaml {
    /// `leaf` makes each of its values.
    pub fn node<L>(&self, place: &Place, leaf: &impl Fn(&str) -> L) -> Node<L> {
        let node = |part: &Self| part.node(place, leaf);
        let value = match self {
            Self::Null => Value::Nil,
            Self::Text(text) | Self::Value(text) => Value::Text(leaf(text)),
            Self::List(items) => Value::List(items.iter().map(node).collect()),
            Self::Map(all) => {
                Value::Map(all.iter().map(|(key, own)| (key.clone(), node(own))).collect())
            }
        };
        Node { place: place.clone(), value }
    }
}
