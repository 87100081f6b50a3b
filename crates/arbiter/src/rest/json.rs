//! [`Member`]: a JSON value as a project has it, which is written out or compared with what was sent.
//!
//! What was sent is read only as deep as an oracle goes, and its numbers keep every digit.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;
use soapstone_contract::{Simple, Slot, without_exponent};
use soapstone_soap::Name;
use soapstone_source::Place;
use soapstone_source::cell::{EMPTY, NIL, OMITTED};
use soapstone_template::Values;

use crate::differ::Differ;
use crate::matcher::shown;
use crate::spec::Visit;
use crate::{Matcher, Test};

#[derive(Debug, Clone)]
pub struct Member {
    /// Its key, or that of its list.
    pub name: Name,
    pub place: Place,
    pub json: Json,
}

#[derive(Debug, Clone)]
pub enum Json {
    Null,
    Value {
        matcher: Matcher,
        kind: Arc<Simple>,
        form: Form,
    },
    List(Vec<Member>),
    Object(Vec<Member>),
    /// How many items a list has, and what some of them hold. Any other value counts as one.
    Occurrences {
        count: Option<Matcher>,
        any: Vec<Member>,
    },
}

/// How a value is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    /// It is a number or a boolean.
    Bare,
    /// No schema says, so it is whatever it looks like.
    Unknown,
}

impl Form {
    pub(crate) fn write(self, text: &str) -> String {
        let is_number = || {
            text.starts_with(|c: char| c == '-' || c.is_ascii_digit())
                && text.trim() == text
                && serde_json::from_str::<&RawValue>(text).is_ok()
        };
        match text {
            NIL => "null".into(),
            EMPTY => "\"\"".into(),
            _ if self != Self::Text && (matches!(text, "true" | "false") || is_number()) => {
                text.into()
            }
            _ => serde_json::Value::from(text).to_string(),
        }
    }
}

pub(super) fn members(value: &RawValue) -> Option<BTreeMap<String, &RawValue>> {
    value.get().starts_with('{').then(|| serde_json::from_str(value.get()).ok())?
}

pub(super) fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    value.get().starts_with('[').then(|| serde_json::from_str(value.get()).ok())?
}

/// The text of a string, a number or a boolean.
pub(super) fn scalar(value: &RawValue) -> Option<Cow<'_, str>> {
    match value.get().as_bytes()[0] {
        b'"' => serde_json::from_str::<String>(value.get()).ok().map(Cow::Owned),
        b'{' | b'[' | b'n' => None,
        _ => Some(value.get().into()),
    }
}

impl Member {
    pub(crate) fn leaves<'s>(&'s self, visit: &mut Visit<'_, 's>) {
        let slot = |may_be_blank: bool| Slot { name: &self.name, place: &self.place, may_be_blank };
        match &self.json {
            Json::Null => {}
            Json::Value { matcher, kind, .. } => {
                visit(matcher, Some(kind), slot(!kind.may_be_empty()))
            }
            Json::List(all) | Json::Object(all) => all.iter().for_each(|one| one.leaves(visit)),
            Json::Occurrences { count, any } => {
                count.iter().for_each(|count| visit(count, None, slot(false)));
                any.iter().for_each(|one| one.leaves(visit));
            }
        }
    }

    /// A cell says so, or is empty where the type has no empty value.
    pub(super) fn is_omitted(&self, values: &Values) -> bool {
        let Json::Value { matcher, kind, .. } = &self.json else { return false };
        matcher
            .render(values)
            .is_some_and(|text| text == OMITTED || text.is_empty() && !kind.may_be_empty())
    }

    pub(super) fn write(&self, values: &Values) -> String {
        let each = |all: &[Self], write: &dyn Fn(&Self) -> String| {
            all.iter()
                .filter(|one| !one.is_omitted(values))
                .map(write)
                .collect::<Vec<_>>()
                .join(",")
        };
        match &self.json {
            Json::Null | Json::Occurrences { .. } => "null".into(),
            Json::Value { matcher, form, .. } => {
                form.write(&matcher.render(values).unwrap_or_default())
            }
            Json::List(items) => format!("[{}]", each(items, &|item| item.write(values))),
            Json::Object(members) => format!(
                "{{{}}}",
                each(members, &|one| format!(
                    "{}:{}",
                    Form::Text.write(&one.name.local),
                    one.write(values)
                ))
            ),
        }
    }

    /// `path` is a JSON pointer. With `exact`, an object may have no other members.
    pub(super) fn compare(
        &self,
        actual: Option<&RawValue>,
        path: &str,
        exact: bool,
        differ: &mut Differ<'_, '_>,
    ) {
        let (values, at) =
            (differ.values, || if path.is_empty() { "/".to_owned() } else { path.to_owned() });
        let wrong = |differ: &mut Differ<'_, '_>, expected: String| {
            differ.note(&self.place, |_| {
                [at(), expected, actual.map_or("(absent)".into(), |actual| shown(actual.get()))]
            })
        };
        let is = |text: &str| actual.is_some_and(|actual| actual.get() == text);
        match &self.json {
            _ if self.is_omitted(values) => {
                actual.into_iter().for_each(|_| wrong(differ, "(absent)".into()))
            }
            Json::Null if is("null") => {}
            Json::Null => wrong(differ, "null".into()),
            Json::Value { matcher, kind, form } => match (
                matcher.render(values).filter(|text| [NIL, EMPTY].contains(&&**text)),
                actual.and_then(scalar),
            ) {
                (Some(marker), _) if is(&form.write(&marker)) => {}
                (Some(marker), _) => wrong(differ, form.write(&marker)),
                (None, Some(text)) => {
                    // We would send `007` as a string, so it is not the number 7.
                    let is_number = *form == Form::Unknown
                        && matcher
                            .render(values)
                            .is_none_or(|own| !form.write(&own).starts_with('"'))
                        && actual.is_some_and(|actual| !actual.get().starts_with(['"', 't', 'f']));
                    let number = is_number.then(Simple::number);
                    let plain =
                        without_exponent(&text).filter(|_| is_number || *form == Form::Bare);
                    differ.value(
                        (matcher, number.as_ref().unwrap_or(kind), &self.place),
                        Some(plain.as_deref().unwrap_or(&text)),
                        |_| at(),
                    );
                }
                (None, None) if is("null") && matcher.is_negative() => {}
                // A list or an object can be captured whole, as its JSON.
                (None, None)
                    if !is("null")
                        && actual.is_some()
                        && matcher.0.iter().all(|test| matches!(test, Test::Capture(_))) =>
                {
                    differ.value((matcher, kind, &self.place), actual.map(RawValue::get), |_| at());
                }
                (None, None) => wrong(differ, matcher.describe(values)),
            },
            Json::List(expected) => {
                let expected: Vec<&Self> =
                    expected.iter().filter(|item| !item.is_omitted(values)).collect();
                let Some(found) = actual.and_then(items) else {
                    return wrong(differ, "a list".into());
                };
                if found.len() != expected.len() {
                    differ.note(&self.place, |_| {
                        [
                            at(),
                            format!("a list of {}", expected.len()),
                            format!("a list of {}", found.len()),
                        ]
                    });
                }
                expected.iter().zip(found).enumerate().for_each(|(at, (item, found))| {
                    item.compare(Some(found), &format!("{path}/{at}"), exact, differ)
                });
            }
            Json::Object(expected) => {
                let Some(mut found) = actual.and_then(members) else {
                    return wrong(differ, "an object".into());
                };
                let below =
                    |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
                expected.iter().for_each(|one| {
                    one.compare(
                        found.remove(&*one.name.local),
                        &below(&one.name.local),
                        exact,
                        differ,
                    )
                });
                found.iter().filter(|_| exact).for_each(|(key, value)| {
                    differ
                        .note(&self.place, |_| [below(key), "(absent)".into(), shown(value.get())])
                });
            }
            Json::Occurrences { count, any } => {
                let found = actual.and_then(items).unwrap_or_else(|| actual.into_iter().collect());
                count.iter().for_each(|count| {
                    differ.value(
                        (count, &Simple::number(), &self.place),
                        Some(&found.len().to_string()),
                        |_| format!("count({})", at()),
                    )
                });
                for wanted in any {
                    let trial = |item: &&RawValue| {
                        let mut trial = Differ::new(values, exact);
                        wanted.compare(Some(item), "", exact, &mut trial);
                        (!trial.differs).then_some(trial.captures)
                    };
                    match found.iter().find_map(trial) {
                        Some(captures) => differ.captures.extend(captures),
                        None => differ.note(&wanted.place, |_| {
                            [
                                at(),
                                "an item that fits".into(),
                                format!("none among {}", found.len()),
                            ]
                        }),
                    }
                }
            }
        }
    }
}
