//! Suggestions for a misspelt name.

/// Comparing two texts takes the product of their lengths, and no one misspells a longer one.
const LONGEST: usize = 256;

/// The known name that `name` most likely misspells.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = Some(name).filter(|name| name.len() <= LONGEST)?.to_lowercase();
    let (mut letters, length) = ([0_u32; 128], name.chars().count());
    name.bytes().filter(u8::is_ascii).for_each(|byte| letters[usize::from(byte)] += 1);
    // Each letter that only one of two names has takes an edit, and that is far quicker to count.
    let least_edits = |candidate: &str| {
        let (mut left, mut shared) = (letters, 0);
        for byte in candidate.bytes() {
            let Some(count) = left.get_mut(usize::from(byte.to_ascii_lowercase())) else {
                return 0;
            };
            (shared, *count) = (shared + usize::from(*count > 0), count.saturating_sub(1));
        }
        length.max(candidate.len()) - shared
    };
    let (allowed, mut best) = (length.div_ceil(3), None);
    for candidate in known.into_iter().filter(|one| one.len().abs_diff(name.len()) <= 4 * allowed) {
        let most = best.map_or(allowed, |(edits, _)| edits);
        if least_edits(candidate) <= most {
            let own = (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate);
            best = best.into_iter().chain((own.0 <= most).then_some(own)).min();
        }
    }
    best.map(|(_, candidate)| candidate)
}

/// Help for an unknown name: the closest known one, or else a list of them.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 20;
    let mut known: Vec<&str> = known.into_iter().collect();
    if let Some(close) = closest(name, known.iter().copied()) {
        return format!("did you mean `{close}`?");
    }
    known.sort_unstable();
    known.dedup();
    match known.len() {
        0 => String::new(),
        count @ ..=LISTED => format!("choose from: {}", known[..count].join(", ")),
        count => format!("choose from: {} and {} more", known[..LISTED].join(", "), count - LISTED),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_names_are_suggested_and_far_ones_listed() {
        let known = ["amount", "account"];
        assert_eq!(did_you_mean("amuont", known), "did you mean `amount`?");
        assert_eq!(did_you_mean("ACCOUNT", known), "did you mean `account`?");
        assert_eq!(did_you_mean("iban", known), "choose from: account, amount");
        assert_eq!(closest(&"ab".repeat(500_000), [&*"ba".repeat(500_000)]), None);
    }

    #[test]
    fn counting_letters_first_never_hides_the_closest_name() {
        let longer = |words: Vec<String>, _| {
            let each = |word: &String| ["", "a", "B", "1", "É"].map(|end| format!("{word}{end}"));
            words.iter().flat_map(each).collect()
        };
        let words: Vec<String> = (0..4).fold(vec![String::new()], longer);
        for (at, name) in words.iter().enumerate() {
            let known = || words.iter().skip(at % 13).step_by(29).map(String::as_str);
            let edits = |one: &str| strsim::osa_distance(&name.to_lowercase(), &one.to_lowercase());
            let near = known().filter(|one| edits(one) <= name.chars().count().div_ceil(3));
            assert_eq!(closest(name, known()), near.min_by_key(|one| (edits(one), *one)), "{name}");
        }
    }
}
