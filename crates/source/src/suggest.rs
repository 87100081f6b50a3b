//! Suggestions for a misspelt name.

/// The known name that `name` most likely misspells.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let allowed = name.chars().count().div_ceil(3);
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= 4 * allowed)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Help for an unknown name: the closest known one, or else a list of them.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 20;
    let mut known: Vec<&str> = known.into_iter().collect();
    known.sort_unstable();
    known.dedup();
    if let Some(close) = closest(name, known.iter().copied()) {
        return format!("did you mean `{close}`?");
    }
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
    }
}
