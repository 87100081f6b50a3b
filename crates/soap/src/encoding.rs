//! SOAP encoding: values that are written once and referred to (SOAP 1.1 section 5.4.1, and
//! SOAP 1.2 part 2 section 3.1.5).

use std::collections::{HashMap, HashSet};
use std::iter;

use crate::{Attribute, Element, Envelope, Version, escape_into, ns};

const ENCODING_11: &str = "http://schemas.xmlsoap.org/soap/encoding/";
const ENCODING_12: &str = "http://www.w3.org/2003/05/soap-encoding";

/// References may make a message this many times larger, or else as large as `MODEST`.
const GROWTH: usize = 64;
const MODEST: usize = 8 << 20;
/// How deep values may nest, and how many references may lead to one before it is written.
const DEEPEST: usize = 1000;
const LONGEST_CHAIN: usize = 32;

impl Version {
    /// The namespace of this version's encoding.
    pub fn encoding(self) -> &'static str {
        match self {
            Self::Soap11 => ENCODING_11,
            Self::Soap12 => ENCODING_12,
        }
    }
}

/// Whether this is the namespace of SOAP encoding, in either version.
pub fn is_encoding(namespace: &str) -> bool {
    [crate::Version::Soap11, crate::Version::Soap12].iter().any(|one| one.encoding() == namespace)
}

/// The envelope's text with each reference replaced by its value, or `None` if it has none. The error
/// is a reference that leads nowhere or in a circle, or a result of over `limit` bytes.
pub fn inline_references(
    envelope: Envelope<'_>,
    text: &str,
    limit: usize,
) -> Result<Option<String>, String> {
    if !text.contains("/soap/encoding") && !text.contains(ENCODING_12) || !text.contains("ref") {
        return Ok(None);
    }
    let all = || envelope.root.descendants();
    let mut values = HashMap::new();
    for (id, element) in all().filter_map(|element| Some((id(element)?, element))) {
        values.entry(id).and_modify(|known| *known = None).or_insert(Some(element));
    }
    let mut targets = HashMap::new();
    for (element, id) in all().filter_map(|element| Some((element, reference(element)?))) {
        let target = values.get(id).copied();
        let is_meant = element.attribute_in(ENCODING_12, "ref").is_some()
            || is_encoded(element)
            || target.flatten().is_some_and(|t| t.local() == "multiRef" || is_encoded(t));
        let (name, target) = (
            element.local(),
            match target {
                _ if !is_meant => continue,
                Some(Some(target)) => Ok(target),
                Some(None) => Err("several elements have"),
                None => Err("no element has"),
            },
        );
        let target = target.map_err(|who| format!("`{name}` refers to the id `{id}`, which {who}"));
        targets.insert(element.node().index(), target?);
    }
    if targets.is_empty() {
        return Ok(None);
    }
    let mut inliner = Inliner {
        referred: targets.values().map(|target| target.node().index()).collect(),
        targets,
        open: Vec::new(),
        most: limit.min(text.len().saturating_mul(GROWTH).max(MODEST)),
        out: String::with_capacity(text.len()),
    };
    inliner.element(envelope.root, "")?;
    Ok(Some(inliner.out))
}

fn id(element: Element<'_>) -> Option<&str> {
    element.attribute_in(ENCODING_12, "id").or(element.attribute("id")).map(str::trim)
}

/// The id that an element refers to, if it is spelt like a reference and holds nothing else.
fn reference(element: Element<'_>) -> Option<&str> {
    let local = |name: &str| element.attribute(name)?.trim().strip_prefix('#');
    let own = element.attribute_in(ENCODING_12, "ref").map(|id| id.trim().trim_start_matches('#'));
    let id = own.or_else(|| local("href")).or_else(|| local("ref"))?;
    let is_own = |a: &Attribute<'_>| !a.namespace.is_empty() || is_plumbing(a);
    let is_empty = element.children().next().is_none() && element.text().trim().is_empty();
    (is_empty && element.attributes().iter().all(is_own)).then_some(id)
}

/// Whether the nearest `encodingStyle` names SOAP's encoding, or the element says what a root is.
fn is_encoded(element: Element<'_>) -> bool {
    let style = iter::successors(Some(element), |e| e.parent()).find_map(|e| {
        [ns::SOAP_11, ns::SOAP_12].into_iter().find_map(|ns| e.attribute_in(ns, "encodingStyle"))
    });
    style.is_some_and(|style| style.contains("/soap/encoding") || style.contains(ENCODING_12))
        || element.attribute_in(ENCODING_11, "root").is_some()
}

/// Whether an attribute only ties a value to its references.
fn is_plumbing(attribute: &Attribute<'_>) -> bool {
    matches!(
        (attribute.namespace, attribute.local),
        ("", "id" | "href" | "ref") | (ENCODING_12, "id" | "ref") | (ENCODING_11, "root")
    )
}

struct Inliner<'t> {
    /// By the index of the element that refers to it.
    targets: HashMap<usize, Element<'t>>,
    referred: HashSet<usize>,
    /// The values around the one that is being written.
    open: Vec<usize>,
    most: usize,
    out: String,
}

impl<'t> Inliner<'t> {
    /// `default` is a default namespace that the element has, but its written parent lacks.
    fn element(&mut self, element: Element<'t>, default: &str) -> Result<(), String> {
        let next = |e: &Element<'t>| self.targets.get(&e.node().index()).copied();
        let chain = iter::successors(Some(element), next).take(LONGEST_CHAIN);
        let value = chain.last().unwrap_or(element);
        let index = value.node().index();
        if next(&value).is_some() || self.referred.contains(&index) && self.open.contains(&index) {
            let id = id(value).unwrap_or_default();
            return Err(format!("the value with the id `{id}` contains itself"));
        }
        if self.out.len() > self.most || self.open.len() > DEEPEST {
            return Err(format!("they expand to over {} bytes or {DEEPEST} levels", self.most));
        }
        let (tag, inner) = match index == element.node().index() {
            true => (self.copy(element, default), ""),
            false => (self.merge(element, value), value.resolve("_").map_or("", |name| name.0)),
        };
        self.open.push(index);
        let has_children = value.children().next().is_some();
        for node in value.nodes() {
            match (node.element(), node.text()) {
                (Some(child), _) if self.is_independent(child) => {}
                (Some(child), _) => self.element(child, inner)?,
                (_, Some(text)) if has_children && text.trim().is_empty() => {}
                (_, text) => escape_into(&mut self.out, text.unwrap_or_default()),
            }
        }
        self.open.pop();
        self.out.extend(["</", &tag, ">"]);
        Ok(())
    }

    /// Whether it stands in the Body or the Header only to be referred to.
    fn is_independent(&self, element: Element<'_>) -> bool {
        self.open.len() == 2
            && match element.attribute_in(ENCODING_11, "root").map(str::trim) {
                Some(root) => matches!(root, "0" | "false"),
                None => self.referred.contains(&element.node().index()),
            }
    }

    /// Writes a start tag as it is, and gives its name.
    fn copy(&mut self, element: Element<'t>, default: &str) -> String {
        let mut tag = Tag::default();
        let own = element.declarations();
        let inherits = !default.is_empty() && own.iter().all(|(prefix, _)| !prefix.is_empty());
        own.into_iter().chain(inherits.then_some(("", default))).for_each(|b| tag.declare(b));
        let is_referred = self.referred.contains(&element.node().index());
        for found in element.attributes().iter().filter(|a| !(is_referred && is_plumbing(a))) {
            tag.attribute(&qualified(found.prefix, found.local), found.value);
        }
        let name = qualified(element.prefix(), element.local());
        self.out.extend(["<", &name, &tag.text, ">"]);
        name
    }

    /// Writes a start tag with the accessor's name, and the value's prefixes and attributes. It has
    /// no default namespace, since the two may disagree on that.
    fn merge(&mut self, accessor: Element<'t>, value: Element<'t>) -> String {
        let mut tag = Tag::default();
        let outer = accessor.parent().map(Element::scope).unwrap_or_default();
        if outer.iter().any(|(prefix, namespace)| prefix.is_empty() && !namespace.is_empty()) {
            tag.declare(("", ""));
        }
        for binding in value.scope().into_iter().filter(|(prefix, _)| !prefix.is_empty()) {
            if !outer.contains(&binding) {
                tag.declare(binding);
            }
            tag.scope.push((binding.0.into(), binding.1.into()));
        }
        let mut written = Vec::new();
        for holder in [value, accessor] {
            for found in holder.attributes() {
                let name = (found.namespace, found.local);
                if is_plumbing(&found) || found.local == "encodingStyle" || written.contains(&name)
                {
                    continue;
                }
                written.push(name);
                let is_name = found.namespace == ns::XSI && found.local == "type"
                    || matches!(found.local, "arrayType" | "itemType");
                let text = match holder.resolve(found.value).filter(|_| is_name) {
                    Some(name) => tag.name(name),
                    None => found.value.to_owned(),
                };
                let name = tag.name(name);
                tag.attribute(&name, &text);
            }
        }
        // An independent element is named after its type.
        let is_named = !value.namespace().is_empty() && value.local() != "multiRef";
        let is_top = iter::successors(Some(value), |e| e.parent()).count() == 3;
        if is_named && is_top && !written.contains(&(ns::XSI, "type")) {
            let [name, kind] =
                [(ns::XSI, "type"), (value.namespace(), value.local())].map(|name| tag.name(name));
            tag.attribute(&name, &kind);
        }
        let name = tag.name((accessor.namespace(), accessor.local()));
        self.out.extend(["<", &name, &tag.text, ">"]);
        name
    }
}

/// The attributes of a start tag, and the prefixes that they may use.
#[derive(Default)]
struct Tag {
    text: String,
    scope: Vec<(String, String)>,
}

impl Tag {
    fn attribute(&mut self, name: &str, value: &str) {
        self.text.extend([" ", name, "=\""]);
        escape_into(&mut self.text, value);
        self.text.push('"');
    }

    fn declare(&mut self, (prefix, namespace): (&str, &str)) {
        let name = if prefix.is_empty() { "xmlns".into() } else { qualified("xmlns", prefix) };
        self.attribute(&name, namespace);
    }

    /// A name with a prefix, which is declared if there is none for its namespace.
    fn name(&mut self, (namespace, local): (&str, &str)) -> String {
        match (namespace, self.scope.iter().find(|(_, known)| known == namespace)) {
            ("", _) => local.to_owned(),
            (ns::XML, _) => qualified("xml", local),
            (_, Some((prefix, _))) => qualified(prefix, local),
            (_, None) => {
                let mut fresh = format!("r{}", self.scope.len());
                while self.scope.iter().any(|(prefix, _)| *prefix == fresh) {
                    fresh.push('_');
                }
                self.declare((&fresh, namespace));
                self.scope.push((fresh.clone(), namespace.into()));
                qualified(&fresh, local)
            }
        }
    }
}

fn qualified(prefix: &str, local: &str) -> String {
    if prefix.is_empty() { local.to_owned() } else { format!("{prefix}:{local}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tree;

    fn inline(style: &str, body: &str) -> Result<Option<String>, String> {
        let (soap, xsi) = (ns::SOAP_11, ns::XSI);
        let text = format!(
            "<s:Envelope xmlns:s='{soap}' xmlns:i='{xsi}' xmlns:c='{ENCODING_11}' {style}><s:Body>{body}</s:Body></s:Envelope>"
        );
        let tree = Tree::parse(&text, 99).unwrap();
        inline_references(Envelope::of(&tree).unwrap(), &text, 256 << 20)
    }

    fn encoded(body: &str) -> Result<Option<String>, String> {
        inline(&format!("s:encodingStyle='{ENCODING_11}'"), body)
    }

    #[test]
    fn a_value_keeps_its_namespaces_and_the_accessor_its_name() {
        let text = encoded(
            "<m id='v' xmlns='urn:d' xmlns:p='urn:2' i:type='T'><x/><p:y href='#w'/></m>\
             <p:top xmlns:p='urn:1'><p:a href='#v'/><b href='#v'/></p:top><c:int id='w'>&lt;</c:int>",
        );
        let text = text.unwrap().unwrap();
        let tree = Tree::parse(&text, 99).unwrap();
        let body = Envelope::of(&tree).unwrap().body;
        let line = |e: Element<'_>| {
            let kind = e.attribute_in(ns::XSI, "type").and_then(|kind| e.resolve(kind));
            let (namespace, local) = kind.unwrap_or_default();
            format!("{} {namespace} {local} {}", e.name(), e.text()).trim().to_owned()
        };
        let inner = format!("{{urn:2}}y {ENCODING_11} int <");
        assert_eq!(
            body.descendants().skip(1).map(line).collect::<Vec<_>>(),
            ["{urn:1}top", "{urn:1}a urn:d T", "{urn:d}x", &inner, "b urn:d T", "{urn:d}x", &inner]
        );
    }

    #[test]
    fn links_that_are_no_references_stay() {
        assert_eq!(inline("", "<a><link href='#p'/><part id='p'>1</part></a>"), Ok(None));
        assert_eq!(encoded("<a><f href='cid:1'/><l href='#p' rel='up'/></a>"), Ok(None));
        assert_eq!(encoded("<a s:encodingStyle=''><l href='#p'/></a>"), Ok(None));
    }

    #[test]
    fn cycles_gaps_and_bombs_are_refused() {
        let refusal = |body: &str| encoded(body).unwrap_err();
        assert!(refusal("<a><b href='#v'/></a>").contains("no element has"));
        assert!(refusal("<a><b href='#v'/></a><m id='v'/><m id='v'/>").contains("several"));
        assert!(refusal("<a><b id='v'><c href='#v'/></b></a>").contains("contains itself"));
        assert!(refusal("<a><b href='#v'/></a><m id='v' href='#v'/>").contains("contains itself"));
        let level = |n| format!("<m id='{n}'><a href='#{0}'/><a href='#{0}'/></m>", n + 1);
        let levels: String = (0..60).map(level).collect();
        let bomb = format!("<a><b href='#0'/></a>{levels}<m id='60'>{}</m>", "x".repeat(999));
        assert!(refusal(&bomb).contains("expand to over"));
    }
}
