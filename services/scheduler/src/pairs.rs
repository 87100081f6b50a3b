//! [`Pairs`]: a JSON object that keeps its order and its repeated keys.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Debug)]
pub(crate) struct Pairs<K, V>(pub(crate) Vec<(K, V)>);

/// A string, a number, a boolean or `null`, as text.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Scalar<'a>(pub(crate) Cow<'a, str>);

impl<K, V> Default for Pairs<K, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<K, V> Pairs<K, V> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Serialize, V: Serialize> Serialize for Pairs<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

struct Reading<T>(PhantomData<T>);

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Visitor<'de> for Reading<Pairs<K, V>> {
    type Value = Pairs<K, V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect::<Result<_, _>>().map(Pairs)
    }
}

impl<'de, K: Deserialize<'de>, V: Deserialize<'de>> Deserialize<'de> for Pairs<K, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Reading::<Self>(PhantomData))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Scalar<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Numbers stay as they are written, so that `1.10` and a long account number survive.
        let written = <&serde_json::value::RawValue>::deserialize(deserializer)?.get();
        Ok(Self(match written.as_bytes()[0] {
            b'"' if written.contains('\\') => {
                serde_json::from_str::<String>(written).map_err(D::Error::custom)?.into()
            }
            b'"' => written[1..written.len() - 1].into(),
            b'n' => "".into(),
            b'[' | b'{' => {
                return Err(D::Error::custom(
                    "expected a text or a number, and not a list or an object",
                ));
            }
            _ => written.into(),
        }))
    }
}

impl std::ops::Deref for Scalar<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
