//! The wording that all kinds of contract share.

use std::fmt::Display;

use soapstone_source::excerpt;
pub(crate) use soapstone_source::some_of;

use crate::language::UNBOUNDED;

pub(crate) fn quoted(text: impl AsRef<str>) -> String {
    format!("`{}`", excerpt(text.as_ref(), 80))
}

/// What became of something that may have a value, unless it stays as it was.
pub(crate) fn facet<T: Display + PartialEq>(name: &str, values: [Option<T>; 2]) -> Option<String> {
    match values {
        [Some(old), Some(new)] if old != new => Some(format!("{name} was {old}, and is now {new}")),
        [Some(old), None] => Some(format!("{name} {old} is removed")),
        [None, Some(new)] => Some(format!("{name} {new} is added")),
        _ => None,
    }
}

/// What an enumeration lost and gained. One that is empty allows any value.
pub(crate) fn values(counts: [usize; 2], lost: &[String], gained: &[String]) -> Vec<String> {
    let said = [
        (lost, if counts[1] == 0 { "is no longer limited to" } else { "no longer allows" }),
        (gained, if counts[0] == 0 { "is now limited to" } else { "now allows" }),
    ];
    let said = said.into_iter().filter(|(values, _)| !values.is_empty());
    said.map(|(values, verb)| format!("{verb} {}", some_of(values.iter().map(quoted), 8))).collect()
}

pub(crate) fn range((min, max): (usize, usize)) -> String {
    match max {
        UNBOUNDED => format!("{min}..*"),
        _ if min == max => min.to_string(),
        _ => format!("{min}..{max}"),
    }
}

/// What became of a field that must and may come so often, before and after.
pub(crate) fn occurrence(counts: [(usize, usize); 2]) -> String {
    let need = |min: usize| if min == 0 { "optional" } else { "required" };
    match counts {
        [(_, 0), (min, _)] => format!("is added, and is {}", need(min)),
        [(min, _), (_, 0)] => format!("is removed, and was {}", need(min)),
        [(0..=1, before), (min @ 0..=1, max)] if before == max => format!("is now {}", need(min)),
        [old, new] => format!("came {} times, and now comes {} times", range(old), range(new)),
    }
}
