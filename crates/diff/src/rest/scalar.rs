//! Compares what two views say of a value itself, apart from its members and items.

use serde_json::Value;

use super::view::{TYPES, View, number, translated, type_of};
use super::{Finding, Risk};
use crate::graph::risks;
use crate::language::{Inclusion, UNBOUNDED};
use crate::pattern::includes;
use crate::words::{facet, values};

const SIZES: [(&str, &str); 3] =
    [("string", "Length"), ("array", "Items"), ("object", "Properties")];

fn differences(views @ [old, new]: [&View<'_>; 2]) -> Vec<String> {
    let joined = |all: Vec<String>, by: &str| (!all.is_empty()).then(|| all.join(by));
    let types = views.map(|view| {
        let all = TYPES
            .into_iter()
            .filter(|name| view.allows(name) && (*name != "integer" || !view.allows("number")));
        let all: Vec<String> = all.map(String::from).collect();
        if all.len() == 5 { Some("any".into()) } else { joined(all, " or ") }
    });
    let mut said = vec![facet("its type", types)];
    for (at, name, sign) in [(0, "minimum", -1.0), (1, "maximum", 1.0)] {
        let ends = views.map(|view| Some(view.ends()[at]).filter(|end| end.0.is_finite()));
        let spelt = |(value, inclusive): (f64, bool)| {
            format!("{}{}", number(value * sign), if inclusive { "" } else { " (exclusive)" })
        };
        said.push(facet(name, ends.map(|end| end.map(spelt))));
    }
    for (_, of) in SIZES {
        let sizes = views.map(|view| view.sizes(of));
        said.push(facet(&format!("min{of}"), sizes.map(|own| Some(own.0).filter(|&min| min > 0))));
        said.push(facet(
            &format!("max{of}"),
            sizes.map(|own| Some(own.1).filter(|&max| max < UNBOUNDED)),
        ));
    }
    for key in ["format", "pattern", "multipleOf", "uniqueItems"] {
        let spelt = |own: &Value| {
            format!("`{}`", own.as_str().map_or_else(|| own.to_string(), String::from))
        };
        said.push(facet(
            key,
            views.map(|view| {
                joined(view.keyword(key).filter(|own| **own != false).map(spelt).collect(), " and ")
            }),
        ));
    }
    let lists = [old, new].map(|view| view.values().unwrap_or_default());
    let lacking = |side: usize| -> Vec<String> {
        let own = lists[side].iter().filter(|one| !lists[1 - side].contains(one));
        own.map(|one| one.as_str().map_or_else(|| one.to_string(), String::from)).collect()
    };
    said.into_iter()
        .flatten()
        .chain(values(lists.each_ref().map(Vec::len), &lacking(0), &lacking(1)))
        .collect()
}

/// Whether one listed value of the sender's meets the other view.
fn admits(view: &View<'_>, value: &Value) -> bool {
    let is_within = |(min, max): (usize, usize), size: usize| (min..=max).contains(&size);
    let is_kept = match value {
        Value::String(text) => {
            let only = format!("^{}$", regex_syntax::escape(text));
            let is_matched = |own: &&str| includes(&[&only], &translated(own)) == Inclusion::Yes;
            is_within(view.sizes("Length"), text.chars().count())
                && view.texts("pattern").iter().all(is_matched)
        }
        Value::Number(own) => own.as_f64().is_some_and(|own| {
            let ([low, high], mut steps) =
                (view.ends(), view.keyword("multipleOf").filter_map(Value::as_f64));
            (-own, true) <= low
                && (own, true) <= high
                && steps.all(|step| (own / step).fract() == 0.0)
        }),
        Value::Array(all) => {
            is_within(view.sizes("Items"), all.len())
                && view.keyword("uniqueItems").all(|own| *own == false)
        }
        Value::Object(all) => is_within(view.sizes("Properties"), all.len()),
        _ => true,
    };
    is_kept && view.allows(type_of(value)) && view.values().is_none_or(|all| all.contains(&value))
}

/// A value of one type that a list lacks, unless it is proved to lack none.
fn unlisted(view: &View<'_>, name: &str, all: &[&Value]) -> Option<Option<Value>> {
    let is_lacking = |value: &Value| !all.contains(&value);
    match name {
        "boolean" => [true, false].map(Value::from).into_iter().find(is_lacking).map(Some),
        "string" => {
            let texts: Vec<String> =
                all.iter().filter_map(|own| own.as_str()).map(regex_syntax::escape).collect();
            let own = view.patterns();
            match includes(
                &Vec::from_iter(own.iter().map(String::as_str)),
                &format!("^(?:{})$", texts.join("|")),
            ) {
                Inclusion::Yes if !texts.is_empty() => None,
                Inclusion::No(text) => Some(Some(text.into())),
                _ => Some(view.least(name, 0)),
            }
        }
        _ => {
            let least = view.least(name, 0);
            let start = least.as_ref().and_then(Value::as_f64);
            let mut later = (0..=all.len()).filter_map(|more| Some(number(start? + more as f64)));
            Some(later.find(is_lacking).or(least))
        }
    }
}

/// One entry for each rule of `wide` that `narrow` may break, with a value that does if one is known.
fn breaches(narrow: &View<'_>, wide: &View<'_>) -> Vec<Option<Value>> {
    let has = |name: &str| narrow.allows(name) && wide.allows(name);
    let formats = narrow.texts("format");
    let keeps = |format: &&str| {
        let narrower =
            [("int32", "int64"), ("float", "double")].into_iter().find(|pair| pair.1 == *format);
        *format == "password"
            || formats.contains(format)
            || narrower.is_some_and(|pair| formats.contains(pair.0))
    };
    let mut found = Vec::new();
    if !wide.texts("format").iter().all(keeps) {
        found.push(narrow.types().find_map(|name| narrow.least(name, 0)));
    }
    if let Some(all) = narrow.values() {
        found.extend(all.into_iter().filter(|one| !admits(wide, one)).map(|one| Some(one.clone())));
        return found;
    }
    found
        .extend(narrow.types().filter(|name| !wide.allows(name)).map(|name| narrow.least(name, 0)));
    if let Some(all) = wide.values() {
        found.extend(narrow.types().flat_map(|name| unlisted(narrow, name, &all)));
    }
    if has("integer") {
        for ((own, bound), sign) in narrow
            .ends()
            .into_iter()
            .zip(wide.ends())
            .zip([-1.0, 1.0])
            .filter(|((own, bound), _)| own > bound)
        {
            let past = [bound.0, bound.0.floor() + 1.0, own.0, (own.0 + bound.0) / 2.0];
            found.extend(past.map(|value| value.is_finite().then(|| number(value * sign))));
        }
        let steps = |view: &View<'_>| {
            view.keyword("multipleOf").filter_map(Value::as_f64).collect::<Vec<_>>()
        };
        let own =
            [steps(narrow), Vec::from_iter((!narrow.allows("number")).then_some(1.0))].concat();
        if !steps(wide).iter().all(|step| own.iter().any(|own| (own / step).fract() == 0.0)) {
            found.extend(["integer", "number"].map(|name| narrow.least(name, 0)));
        }
    }
    if has("string") {
        let own = narrow.patterns();
        let known: Vec<&str> = own.iter().map(String::as_str).collect();
        for wanted in wide.patterns().iter().filter(|wanted| !own.contains(wanted)) {
            match includes(&known, wanted) {
                Inclusion::Yes => {}
                Inclusion::No(text) => found.push(Some(text.into())),
                Inclusion::Unknown => found.push(None),
            }
        }
    }
    for (name, of) in SIZES.into_iter().skip(1).filter(|(name, _)| has(name)) {
        let ((least, most), (min, max)) = (narrow.sizes(of), wide.sizes(of));
        found.extend((least < min).then(|| narrow.least(name, 0)));
        found.extend((most > max).then(|| narrow.list(max + 1, 0)));
    }
    let is_unique = |view: &View<'_>| view.keyword("uniqueItems").any(|own| *own == true);
    if has("array") && is_unique(wide) && !is_unique(narrow) && narrow.sizes("Items").1 > 1 {
        found.push(narrow.list(narrow.sizes("Items").0.max(2), 0));
    }
    found
}

pub(super) fn compare(views: [&View<'_>; 2]) -> Option<Finding> {
    let differences = differences(views);
    if differences.is_empty() {
        return None;
    }
    let risks = risks(|sender, receiver| {
        let found = breaches(views[sender], views[receiver]);
        if found.is_empty() { None } else { Risk::shown_by(found.into_iter().flatten().take(12)) }
    });
    Some(Finding::new(differences.join("; "), risks))
}
