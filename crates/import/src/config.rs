//! Reads SoapUI's XML, whose elements are in its namespace or in none, and makes names from its names.

use std::collections::BTreeSet;

use soapstone_project::Secrets;
use soapstone_soap::{Element, Tree};

/// A regular expression of our own, compiled once.
macro_rules! pattern {
    ($text:literal) => {{
        static COMPILED: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($text).expect("a valid expression"));
        &*COMPILED
    }};
}
pub(crate) use pattern;

pub(crate) const DEPTH: usize = 256;

pub(crate) trait Config<'t>: Copy {
    fn all(self, local: &'static str) -> impl Iterator<Item = Element<'t>>;
    fn attr(self, name: &str) -> &'t str;

    fn one(self, local: &'static str) -> Option<Element<'t>> {
        self.all(local).next()
    }

    /// The text of a child.
    fn raw(self, local: &'static str) -> String {
        self.one(local).map(|child| child.text().into_owned()).unwrap_or_default()
    }

    fn word(self, local: &'static str) -> String {
        self.raw(local).trim().to_owned()
    }

    /// Whether an attribute or a child says `true`.
    fn says(self, name: &'static str) -> bool {
        self.attr(name) == "true" || self.word(name) == "true"
    }

    fn title(self) -> &'t str {
        self.attr("name")
    }

    /// The setting whose id ends so.
    fn setting(self, ending: &str) -> String {
        let found =
            self.one("settings").all("setting").find(|one| one.attr("id").ends_with(ending));
        found.map(|one| one.text().trim().to_owned()).unwrap_or_default()
    }

    /// SoapUI ignores the case of a property's name.
    fn property(self, name: &str) -> Option<String> {
        let mut all = self.one("properties").all("property");
        all.find(|one| one.word("name").eq_ignore_ascii_case(name)).map(|one| one.raw("value"))
    }
}

impl<'t, E: Copy + Into<Option<Element<'t>>>> Config<'t> for E {
    fn all(self, local: &'static str) -> impl Iterator<Item = Element<'t>> {
        let element: Option<Element<'t>> = self.into();
        element.into_iter().flat_map(Element::children).filter(move |child| child.local() == local)
    }

    fn attr(self, name: &str) -> &'t str {
        self.into().and_then(|element| element.attribute(name)).unwrap_or_default()
    }
}

/// The keys and values of a map that is stored as XML in a text.
pub(crate) fn entries(xml: &str) -> Vec<(String, String)> {
    let Ok(tree) = Tree::parse(xml, DEPTH) else { return Vec::new() };
    let all = std::iter::once(tree.root()).chain(tree.root().children());
    all.filter_map(|one| Some((one.attribute("key")?.into(), one.attr("value").into()))).collect()
}

/// A message as SoapUI stores it, where a carriage return is the two characters `\r`.
pub(crate) fn message(stored: &str) -> String {
    stored.replace("\\r\n", "\n").replace("\r\n", "\n").trim().to_owned()
}

/// The text that this content of an element stands for.
pub(crate) fn unescaped(xml: &str) -> String {
    let element = format!("<a>{xml}</a>");
    Tree::parse(&element, DEPTH).map_or(xml.into(), |tree| tree.root().text().into_owned())
}

/// Whether a name says that its value is a secret, and not just about one, as a `tokenUrl` is.
pub(crate) fn holds_secret(name: &str) -> bool {
    Secrets::is_secret_name(name)
        && !pattern!(r"(?i)(url|uri|endpoint|host|path|type|length|date|count)$").is_match(name)
}

/// A name that needs no quotes in a shell.
pub(crate) fn slug(name: &str) -> String {
    let words =
        name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let slug: String = words.collect::<Vec<_>>().join("-").chars().take(80).collect();
    match &*slug {
        "" => "unnamed".into(),
        // Such a key would be ignored.
        _ if slug.starts_with("x-") => slug.replacen('-', "_", 1),
        _ => slug,
    }
}

/// `name`, or that with a number if it is taken among its `kind`.
pub(crate) fn unique(kind: &str, name: &str, taken: &mut BTreeSet<String>) -> String {
    let mut names = std::iter::once(name.to_owned()).chain((2..).map(|at| format!("{name}-{at}")));
    names.find(|name| taken.insert(format!("{kind}/{}", name.to_lowercase()))).unwrap_or_default()
}

/// The last part of a path or a URL from any system.
pub(crate) fn base_name(path: &str) -> &str {
    path.trim().rsplit(['/', '\\', '}']).next().unwrap_or_default()
}
