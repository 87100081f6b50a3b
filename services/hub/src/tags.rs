//! [`Tag`]s of a Git repository, and which of them are new releases.

use std::collections::BTreeMap;

use soapstone_matrix::Age;

/// One look publishes no more than this.
const MOST: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Tag {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) commit: String,
}

/// Like the schema's type `VersionName`.
pub(crate) fn is_version(name: &str) -> bool {
    name.len() <= 100
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
}

/// With no pattern, a tag is a release if it starts with a digit, or with `v` and one.
fn version<'t>(tag: &'t str, pattern: Option<&str>) -> Option<&'t str> {
    let version = match pattern.and_then(|pattern| pattern.split_once('*')) {
        Some((before, after)) => tag.strip_prefix(before)?.strip_suffix(after)?,
        None => Some(tag.strip_prefix(['v', 'V']).unwrap_or(tag))
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))?,
    };
    is_version(version).then_some(version)
}

/// The lines of Git's smart HTTP answer, each of which starts with its length.
fn packets(mut rest: &[u8]) -> Option<Vec<&[u8]>> {
    let mut lines = Vec::new();
    while !rest.is_empty() {
        let length = usize::from_str_radix(str::from_utf8(rest.get(..4)?).ok()?, 16).ok()?.max(4);
        lines.extend(Some(rest.get(4..length)?).filter(|line| !line.is_empty()));
        rest = &rest[length..];
    }
    Some(lines.split_off(1))
}

/// Reads `info/refs` in either protocol, or what `git show-ref` prints. Oldest version first.
/// `None` if it is no list of references.
pub(crate) fn read(listing: &[u8], pattern: Option<&str>) -> Option<Vec<Tag>> {
    let lines = match listing.get(4..).is_some_and(|rest| rest.starts_with(b"# service=")) {
        true => packets(listing)?,
        false => listing.split(|&byte| byte == b'\n').filter(|line| !line.is_empty()).collect(),
    };
    let mut tags = BTreeMap::new();
    for line in lines {
        let line = String::from_utf8_lossy(line.split(|&byte| byte == 0).next()?);
        let (commit, reference) = line.trim_end().split_once([' ', '\t'])?;
        let is_hash = commit.len() >= 40 && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_hash.then_some(())?;
        // An annotated tag is followed by the commit that it names, which then takes its place.
        let name = reference.strip_prefix("refs/tags/").map(|name| name.trim_end_matches("^{}"));
        if let Some((name, version)) = name.and_then(|name| Some((name, version(name, pattern)?))) {
            let tag = Tag { name: name.into(), version: version.into(), commit: commit.into() };
            tags.insert(tag.version.clone(), tag);
        }
    }
    let mut tags: Vec<Tag> = tags.into_values().collect();
    tags.sort_by(|one, other| Age::of(&one.version).cmp(&Age::of(&other.version)));
    Some(tags)
}

/// Those after the highest that is published, so that a fix to an old line does not become the
/// latest. If none is published, a repository's past is not replayed.
pub(crate) fn unpublished(tags: &[Tag], is_published: impl Fn(&str) -> bool) -> &[Tag] {
    let highest = tags.iter().rposition(|tag| is_published(&tag.version));
    let later = &tags[highest.map_or(tags.len().saturating_sub(1), |at| at + 1)..];
    &later[..later.len().min(MOST)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn versions(tags: &[Tag]) -> Vec<&str> {
        tags.iter().map(|tag| &*tag.version).collect()
    }

    #[test]
    fn new_tags_come_in_the_order_of_their_versions() {
        let names = ["v1.10", "v1.9", "v2.0", "v2.0-rc1", "nightly", "v1.9.1", "v3$(x)"];
        let listing = names.map(|name| format!("{}\trefs/tags/{name}\n", "a".repeat(40))).concat();
        let tags = read(listing.as_bytes(), None).unwrap();
        assert_eq!(versions(&tags), ["1.9", "1.9.1", "1.10", "2.0-rc1", "2.0"]);
        assert_eq!(versions(unpublished(&tags, |known| known == "1.10")), ["2.0-rc1", "2.0"]);
        assert_eq!(versions(unpublished(&tags, |_| false)), ["2.0"]);
        assert_eq!(versions(&read(listing.as_bytes(), Some("v1.*")).unwrap()), ["9", "9.1", "10"]);
    }

    #[test]
    fn a_page_is_no_list_of_references() {
        assert_eq!(read(b"<html>Sign in</html>", None), None);
        assert_eq!(read(b"001e# service=git-upload-pack\n0000ffff", None), None);
        assert_eq!(read(b"", None), Some(Vec::new()));
    }
}
