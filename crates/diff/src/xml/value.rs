//! Whether one simple type allows each text that another does, and a text that it does not.

use std::cmp::Ordering;
use std::collections::HashSet;

use bigdecimal::{BigDecimal, RoundingMode};
use fastrand::Rng;
use soapstone_contract::{Bound, Family, Simple, Variety};

use crate::language::{Inclusion, UNBOUNDED};
use crate::pattern::{includes, of_length};
use crate::words::{facet, quoted, values};

const MOST_TRIES: usize = 4;
/// An integer type with no more values than this is compared with an enumeration one by one.
const MOST_COUNTED: i64 = 1000;

/// The built-in type that one restricts, where that gives it nothing but a narrower spelling.
fn parent(builtin: &str) -> Option<&'static str> {
    Some(match builtin {
        "ID" | "IDREF" | "ENTITY" | "language" => "NCName",
        "NCName" => "Name",
        "Name" => "NMTOKEN",
        "dateTimeStamp" => "dateTime",
        "dayTimeDuration" | "yearMonthDuration" => "duration",
        _ => return None,
    })
}

fn is_text(kind: &Simple) -> bool {
    matches!((&kind.variety, kind.family()), (Variety::Atomic, Family::Text | Family::Token))
}

/// Whether its built-in type allows any text.
fn is_free(kind: &Simple) -> bool {
    is_text(kind) && (kind.family() == Family::Text || kind.base() == "token")
}

fn has_bounds(kind: &Simple) -> bool {
    kind.min.is_some() || kind.max.is_some()
}

fn has_facets(kind: &Simple) -> bool {
    let has_length = kind.min_length > 0 || kind.max_length < UNBOUNDED;
    has_length || has_bounds(kind) || !kind.enumeration.is_empty() || !kind.patterns.is_empty()
}

/// How much white space is dropped before its facets apply.
fn blanking(kind: &Simple) -> &'static str {
    match (kind.collapses || !matches!(kind.variety, Variety::Atomic), kind.replaces) {
        (true, _) => "collapse",
        (false, true) => "replace",
        (false, false) => "preserve",
    }
}

/// Its enumeration, with each prefix as the namespace that it stands for.
fn listed(kind: &Simple) -> Vec<String> {
    let expanded = |text: &String| {
        let (prefix, local) = text.split_once(':')?;
        Some(format!("{{{}}}{local}", kind.prefixes.get(prefix)?))
    };
    kind.enumeration.iter().map(|text| expanded(text).unwrap_or_else(|| text.clone())).collect()
}

/// What one lists and the other does not.
fn unlisted(one: &Simple, other: &Simple) -> Vec<String> {
    let known: HashSet<String> = listed(other).into_iter().collect();
    let is_spelt_freely = other.family() != Family::QName && blanking(other) != "preserve";
    let is_known = |text: &String| {
        known.contains(text) || is_spelt_freely && known.iter().any(|own| other.equal(own, text))
    };
    listed(one).into_iter().filter(|text| !is_known(text)).collect()
}

/// The facets that differ, in words. With none, the two are the same.
pub(super) fn differences(kinds @ [old, new]: [&Simple; 2]) -> Vec<String> {
    let bound = |bound: &Option<Bound>| {
        let Bound { value, inclusive } = bound.as_ref()?;
        Some(format!("{value}{}", if *inclusive { "" } else { " (exclusive)" }))
    };
    let patterns = |kind: &Simple| Some(kind.patterns.join(" and ")).filter(|all| !all.is_empty());
    let has_changed_patterns = old.patterns != new.patterns;
    let said = [
        facet("its type", kinds.map(|kind| Some(kind.base()))),
        facet("minimum", kinds.map(|kind| bound(&kind.min))),
        facet("maximum", kinds.map(|kind| bound(&kind.max))),
        facet("minLength", kinds.map(|kind| Some(kind.min_length).filter(|&n| n > 0))),
        facet("maxLength", kinds.map(|kind| Some(kind.max_length).filter(|&n| n < UNBOUNDED))),
        facet("totalDigits", kinds.map(|kind| kind.total_digits)),
        facet("fractionDigits", kinds.map(|kind| kind.fraction_digits)),
        facet("pattern", kinds.map(|kind| patterns(kind).map(quoted)))
            .or(has_changed_patterns.then(|| "its pattern is another".into())),
        facet("whiteSpace", kinds.map(|kind| Some(blanking(kind))))
            .filter(|_| old.base() == new.base()),
    ];
    let mut said: Vec<String> = said.into_iter().flatten().collect();
    if old.enumeration != new.enumeration || old.prefixes != new.prefixes {
        let counts = kinds.map(|kind| kind.enumeration.len());
        said.extend(values(counts, &unlisted(old, new), &unlisted(new, old)));
    }
    let inner = |of: &str, old: &Simple, new: &Simple| -> Vec<String> {
        differences([old, new]).iter().map(|one| format!("in {of}, {one}")).collect()
    };
    match (&old.variety, &new.variety) {
        (Variety::List(old), Variety::List(new)) => said.extend(inner("each item", old, new)),
        (Variety::Union(old), Variety::Union(new)) if old.len() == new.len() => {
            said.extend(old.iter().zip(new).flat_map(|(old, new)| inner("a member", old, new)));
        }
        (Variety::Union(old), Variety::Union(new)) => {
            said.extend(facet(
                "the number of its member types",
                [Some(old.len()), Some(new.len())],
            ));
        }
        _ => {}
    }
    said
}

/// Whether the two give the same texts the same meaning, given that they allow the same.
pub(super) fn read_alike([old, new]: [&Simple; 2]) -> bool {
    let family = |kind: &Simple| {
        Some(kind.family()).filter(|&own| own != Family::Integer).unwrap_or(Family::Decimal)
    };
    family(old) == family(new) && blanking(old) == blanking(new)
}

/// Whether it is proved that `wide` allows each text that `narrow` does.
pub(super) fn is_within(narrow: &Simple, wide: &Simple) -> bool {
    if is_free(wide) && !has_facets(wide) || differences([narrow, wide]).is_empty() {
        return true;
    }
    // The text of such a value can be spelt in only one way.
    if is_text(narrow) && blanking(narrow) == "preserve" && !narrow.enumeration.is_empty() {
        let is_special =
            matches!(wide.base(), "ID" | "IDREF" | "IDREFS" | "ENTITY" | "QName" | "NOTATION");
        return !is_special && wide.translated_patterns().is_some() && admits_all(narrow, wide);
    }
    let shares_facets =
        || meets_lengths(narrow, wide) && meets_patterns(narrow, wide) && meets_list(narrow, wide);
    match (&narrow.variety, &wide.variety) {
        (Variety::Union(own), _) if own.iter().all(|member| is_within(member, wide)) => true,
        (_, Variety::Union(all)) if !has_facets(wide) => {
            all.iter().any(|one| is_within(narrow, one))
        }
        (Variety::Union(own), Variety::Union(all)) => {
            let are_same =
                own.iter().zip(all).all(|(one, other)| differences([one, other]).is_empty());
            own.len() <= all.len() && are_same && shares_facets()
        }
        (Variety::List(own), Variety::List(item)) => is_within(own, item) && shares_facets(),
        (Variety::Atomic, Variety::List(item)) => {
            !has_facets(wide) && is_one_word(narrow) && is_within(narrow, item)
        }
        (Variety::Atomic, Variety::Atomic) => is_atom_within(narrow, wide),
        _ => false,
    }
}

fn admits_all(narrow: &Simple, wide: &Simple) -> bool {
    let (mut own, mut bare) = (narrow.clone(), wide.clone());
    let listed = std::mem::take(&mut own.enumeration);
    // A long list is not searched for each of its values.
    let lost: HashSet<String> = unlisted(narrow, wide).into_iter().collect();
    bare.enumeration.clear();
    listed.iter().all(|text| {
        let judge = if lost.contains(text) { wide } else { &bare };
        judge.check_as_spelt(text).is_ok() || is_text(&own) && own.check_as_spelt(text).is_err()
    })
}

fn is_one_word(kind: &Simple) -> bool {
    matches!(kind.family(), Family::Integer | Family::Decimal | Family::Float | Family::Boolean)
        || meets(kind, r"^[^ \t\r\n]+$") == Inclusion::Yes
}

fn is_atom_within(narrow: &Simple, wide: &Simple) -> bool {
    use Family::{Decimal, Float, Integer, QName};
    let is_same_base =
        std::iter::successors(Some(narrow.base()), |own| parent(own)).any(|own| own == wide.base());
    let is_list = |kind: &Simple| matches!(kind.base(), "NMTOKENS" | "IDREFS" | "ENTITIES");
    let is_spelt_well = match (narrow.family(), wide.family()) {
        _ if is_same_base => true,
        (Integer, Integer) | (Integer | Decimal, Decimal) => true,
        (Integer | Decimal | Float, Float) => {
            !has_facets(wide) && (narrow.base(), wide.base()) != ("double", "float")
        }
        _ if !is_text(narrow) || is_list(narrow) => false,
        _ if matches!(wide.base(), "Name" | "NCName" | "NMTOKEN") => {
            !narrow.enumeration.is_empty()
                || meets(narrow, "^[A-Za-z_][A-Za-z0-9_.-]*$") == Inclusion::Yes
        }
        _ => is_free(wide),
    };
    let is_blanked_well = match (blanking(narrow), blanking(wide)) {
        (own, other) if own == other => true,
        ("collapse", _) => false,
        _ if is_one_word(narrow) => true,
        (_, other) => {
            wide.patterns.is_empty()
                && wide.enumeration.is_empty()
                && (wide.min_length == 0 || other != "collapse")
        }
    };
    if !is_spelt_well || !is_blanked_well {
        return false;
    }
    if !narrow.enumeration.is_empty() && narrow.family() != QName {
        let is_matched = if is_text(narrow) {
            wide.translated_patterns().is_some()
        } else {
            meets_patterns(narrow, wide)
        };
        return is_matched && admits_all(narrow, wide);
    }
    let is_in_range = match wide.family() {
        Integer | Decimal => meets_numbers(narrow, wide),
        _ => {
            [(&narrow.min, &wide.min, Ordering::Greater), (&narrow.max, &wide.max, Ordering::Less)]
                .into_iter()
                .all(|(own, bound, inward)| is_inside(own.as_ref(), bound.as_ref(), inward, wide))
        }
    };
    is_in_range
        && meets_lengths(narrow, wide)
        && meets_patterns(narrow, wide)
        && meets_list(narrow, wide)
}

fn is_inside(own: Option<&Bound>, bound: Option<&Bound>, inward: Ordering, kind: &Simple) -> bool {
    let Some(bound) = bound else { return true };
    own.is_some_and(|own| match kind.order(&own.value, &bound.value) {
        Some(order) if order == inward => true,
        order => {
            (order == Some(Ordering::Equal) || own.value == bound.value)
                && (bound.inclusive || !own.inclusive)
        }
    })
}

/// An end of a range of numbers, turned so that the lesser is the tighter: its value, and whether
/// that is itself allowed.
type End = (BigDecimal, bool);

/// Its lower end, negated, and its upper end. `None` if a bound is no number.
fn ends(kind: &Simple, with_digits: bool) -> Option<[Option<End>; 2]> {
    let end = |bound: &Option<Bound>, builtin: Option<i128>, sign: i32| {
        let mut all: Vec<End> =
            Vec::from_iter(builtin.map(|end| (BigDecimal::from(end) * sign, true)));
        if let Some(bound) = bound {
            all.push((bound.value.parse::<BigDecimal>().ok()? * sign, bound.inclusive));
        }
        all.extend(
            kind.total_digits
                .filter(|&n| with_digits && n < 1000)
                .map(|n| (power(n as i64), false)),
        );
        let whole = |(value, inclusive): End| match inclusive {
            _ if kind.family() != Family::Integer => (value, inclusive),
            true => (value.with_scale_round(0, RoundingMode::Floor), true),
            false => (value.with_scale_round(0, RoundingMode::Ceiling) - 1, true),
        };
        Some(all.into_iter().map(whole).min())
    };
    let [low, high] = kind.builtin_range();
    Some([end(&kind.min, low, -1)?, end(&kind.max, high, 1)?])
}

fn power(exponent: i64) -> BigDecimal {
    BigDecimal::new(1.into(), -exponent)
}

fn meets_numbers(narrow: &Simple, wide: &Simple) -> bool {
    let (Some(own), Some(bounds)) = (ends(narrow, true), ends(wide, false)) else { return false };
    let is_inside = |own: &Option<End>, bound: &End| own.as_ref().is_some_and(|own| own <= bound);
    let places = [narrow.fraction_digits, narrow.total_digits.and_then(|n| n.try_into().ok())];
    let places = if narrow.family() == Family::Integer {
        Some(0)
    } else {
        places.into_iter().flatten().min()
    };
    let has_few_digits = |most: u64| {
        let room = places
            .filter(|_| most < 1000)
            .map(|places| most as i64 - places)
            .filter(|&room| room >= 0);
        narrow.total_digits.is_some_and(|own| own <= most)
            || room.is_some_and(|room| own.iter().all(|end| is_inside(end, &(power(room), false))))
    };
    own.iter()
        .zip(&bounds)
        .all(|(own, bound)| bound.as_ref().is_none_or(|bound| is_inside(own, bound)))
        && wide.fraction_digits.is_none_or(|most| places.is_some_and(|places| places <= most))
        && wide.total_digits.is_none_or(has_few_digits)
}

/// Whether each of its values matches an expression, as far as its patterns and lengths say.
fn meets(kind: &Simple, wanted: &str) -> Inclusion<String> {
    let (length, mut own) = (
        of_length(kind.min_length, kind.max_length),
        kind.translated_patterns().unwrap_or_default(),
    );
    match (kind.family(), kind.base()) {
        (_, "NMTOKENS" | "IDREFS" | "ENTITIES" | "list" | "union") => {}
        (Family::Integer, _) => own.push("^[+-]?[0-9]+$"),
        (_, "language" | "Name" | "NCName" | "NMTOKEN" | "ID" | "IDREF") => {
            own.extend([&*length, r"^[^ \t\r\n]+$"])
        }
        _ if is_text(kind) => own.push(&length),
        _ => {}
    }
    includes(&own, wanted)
}

/// What becomes of each pattern that only `wide` has.
fn by_patterns(narrow: &Simple, wide: &Simple) -> Vec<Inclusion<String>> {
    let added =
        (0..wide.patterns.len()).filter(|&at| !narrow.patterns.contains(&wide.patterns[at]));
    added
        .map(|at| {
            wide.translated_patterns().map_or(Inclusion::Unknown, |all| meets(narrow, all[at]))
        })
        .collect()
}

fn meets_patterns(narrow: &Simple, wide: &Simple) -> bool {
    by_patterns(narrow, wide).iter().all(|one| *one == Inclusion::Yes)
}

fn meets_lengths(narrow: &Simple, wide: &Simple) -> bool {
    wide.min_length <= narrow.min_length && narrow.max_length <= wide.max_length
        || is_text(narrow)
            && !matches!(wide.base(), "NMTOKENS" | "IDREFS" | "ENTITIES")
            && meets(narrow, &of_length(wide.min_length, wide.max_length)) == Inclusion::Yes
}

fn meets_list(narrow: &Simple, wide: &Simple) -> bool {
    if wide.enumeration.is_empty() || !narrow.enumeration.is_empty() {
        return wide.enumeration.is_empty() || unlisted(narrow, wide).is_empty();
    }
    match ends(narrow, true) {
        Some([Some((low, _)), Some((high, _))])
            if narrow.family() == Family::Integer && &low + &high < MOST_COUNTED =>
        {
            let all = std::iter::successors(Some(-low), |number| Some(number + 1));
            all.take_while(|number| *number <= high)
                .all(|number| wide.check(&number.to_plain_string()).is_ok())
        }
        _ => false,
    }
}

/// Its valid values that are worth a try, the plainest first.
pub(super) fn valid(kind: &Simple) -> impl Iterator<Item = String> {
    let probes = kind.probes(&mut Rng::with_seed(1)).into_iter().filter(|one| one.breaks.is_none());
    kind.plain_value(&mut 0, 0).into_iter().chain(probes.map(|one| one.text))
}

/// Texts that `narrow` allows, and `wide` seems not to.
pub(super) fn outside(narrow: &Simple, wide: &Simple) -> Vec<String> {
    let lost = if wide.enumeration.is_empty() {
        narrow.enumeration.clone()
    } else {
        unlisted(narrow, wide)
    };
    if narrow.family() == Family::QName && !lost.is_empty() {
        let spelt = narrow.enumeration.iter().zip(listed(narrow));
        return spelt
            .filter(|(_, own)| lost.contains(own))
            .map(|(text, _)| text.clone())
            .take(MOST_TRIES)
            .collect();
    }
    let refused =
        || wide.probes(&mut Rng::with_seed(1)).into_iter().filter(|one| one.breaks.is_some());
    let unmatched = || {
        let by_length =
            is_text(wide).then(|| meets(narrow, &of_length(wide.min_length, wide.max_length)));
        let all = by_patterns(narrow, wide).into_iter().chain(by_length);
        all.filter_map(|one| if let Inclusion::No(text) = one { Some(text) } else { None })
    };
    let respelt = |text: String| {
        let inner: String =
            text.chars().take(1).chain([' '; 2]).chain(text.chars().skip(1)).collect();
        [format!(" {text} "), format!("0{text}"), format!("{text}.0"), format!("{text}\t"), inner]
    };
    let later = std::iter::once(()).flat_map(|()| {
        let plain = refused().map(|one| one.text).chain(valid(narrow)).chain(unmatched());
        plain.chain(valid(narrow).take(8).flat_map(respelt))
    });
    let is_outside =
        |text: &String| wide.check_as_spelt(text).is_err() && narrow.check_as_spelt(text).is_ok();
    let mut found: Vec<String> =
        lost.into_iter().chain(later).filter(is_outside).take(MOST_TRIES).collect();
    if found.is_empty() {
        // The validator knows more than the model does.
        found.extend(valid(narrow).take(MOST_TRIES));
    }
    found
}
