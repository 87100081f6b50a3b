//! Reads a `payload`: a message, a fault, or fragments of one. Its texts are templates by now.

use std::rc::Rc;

use soapstone_soap::{escape_into, ns};
use soapstone_source::{Place, Problem};
use soapstone_yaml::{Data, Entry, Payload, Yaml};

use super::keys::{entry, list, map, text, verbatim};
use super::node::{Content, Node, Scope, local};
use super::{FRAGMENT, OURS};

/// Which of a call's keys a payload gives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Request,
    Response,
    Fault,
}

fn is_soap(node: &Node, name: &str) -> bool {
    node.is(ns::SOAP_11, name) || node.is(ns::SOAP_12, name)
}

pub(super) fn payload(node: &Node, side: Side, is_stimulus: bool) -> Result<Vec<Entry>, Problem> {
    let place = &node.place;
    Node { content: Vec::new(), ..node.clone() }
        .allow(&["partial", "asWritten", "variables"], &[])?;
    node.flag("variables")?;
    if !node.text().trim().is_empty() {
        return Err(place.error("a payload holds XML elements, not text"));
    }
    let (found, mut elements): (Vec<&Node>, Vec<&Node>) =
        node.children().partition(|child| *child.namespace == *FRAGMENT);
    if let Some(first) = found.first().filter(|_| is_stimulus) {
        return Err(first.place.error("we send this message, so it cannot be a fragment"));
    }
    if let [body] = elements[..]
        && is_soap(body, "Body")
    {
        elements = body.children().collect();
    }
    let mut fragments = Vec::new();
    found.into_iter().try_for_each(|one| fragment(one, &mut fragments))?;
    let (exact, checked) = (!is_stimulus && !node.flag("partial")?, !node.flag("asWritten")?);
    let message = |elements: &[&Node], fragments: Vec<Yaml>| {
        let payload = Payload { xml: written(elements), exact, checked, fragments };
        Yaml { place: place.clone(), data: Data::Payload(Rc::new(payload)) }
    };
    if side == Side::Request {
        let says_something = !elements.is_empty() || !fragments.is_empty();
        return Ok(Vec::from_iter(
            says_something.then(|| entry("request", message(&elements, fragments))),
        ));
    }
    let mut entries = Vec::new();
    entries.extend((!fragments.is_empty()).then(|| entry("assert", list(place, fragments))));
    if side == Side::Response {
        entries
            .extend((!elements.is_empty()).then(|| entry("response", message(&elements, vec![]))));
        return Ok(entries);
    }
    if let [envelope] = elements[..]
        && is_soap(envelope, "Envelope")
    {
        let [header, body] = ["Header", "Body"]
            .map(|part| envelope.named(part).flat_map(Node::children).collect::<Vec<_>>());
        entries.extend(
            (!header.is_empty()).then(|| entry("responseHeaders", message(&header, vec![]))),
        );
        elements = body;
    }
    let mut parts = Vec::new();
    if let [fault] = elements[..]
        && is_soap(fault, "Fault")
    {
        elements.clear();
        for part in fault.children() {
            match part.local() {
                "faultcode" | "Code" => parts.push(entry("code", text(&part.place, &code(part)))),
                "faultstring" | "Reason" => {
                    let reason = part.children().next().unwrap_or(part).text();
                    parts.push(entry("reason", text(&part.place, &reason)));
                }
                "detail" | "Detail" => elements.extend(part.children()),
                other => {
                    let problem = part.place.error(format!("a fault's `{other}` is not supported"));
                    return Err(problem.help("check it with a fragment"));
                }
            }
        }
    }
    parts.extend((!elements.is_empty()).then(|| entry("detail", message(&elements, vec![]))));
    entries.push(entry("fault", map(place, parts)));
    Ok(entries)
}

/// A code as the project writes it: SOAP's own have no prefix, and refinements follow a dot.
fn code(node: &Node) -> String {
    let holder = node.named("Value").next().unwrap_or(node);
    let written = holder.text();
    let prefix = written.trim().split_once(':').map(|(prefix, _)| prefix);
    let is_soaps = holder.scope.iter().any(|(known, namespace)| {
        Some(known.as_str()) == prefix && [ns::SOAP_11, ns::SOAP_12].contains(&&**namespace)
    });
    let own = if is_soaps { local(written.trim()) } else { written.trim() };
    match node.named("Subcode").next() {
        Some(inner) => format!("{own}.{}", local(&code(inner))),
        None => own.to_owned(),
    }
}

/// The prefixes that are not the models' own.
fn foreign(scope: &Scope) -> impl Iterator<Item = &(String, Rc<str>)> {
    scope.iter().filter(|(_, namespace)| ![OURS, FRAGMENT].contains(&&**namespace))
}

/// Adds the assertions that a WS-Fragment `Expression`, with or without a `Value`, stands for.
fn fragment(node: &Node, all: &mut Vec<Yaml>) -> Result<(), Problem> {
    let (expression, value) = match node.local() {
        "Expression" => (node, None),
        "Fragment" => {
            node.allow(&[], &["Expression", "Value"])?;
            let missing = || node.place.error("a fragment needs an `Expression`");
            (node.only("Expression")?.ok_or_else(missing)?, node.only("Value")?)
        }
        other => return Err(node.place.error(format!("`{other}` belongs in a `Fragment`"))),
    };
    let place = &expression.place;
    if let Some(language) = expression.get("Language").filter(|name| !name.contains("XPath")) {
        return Err(place.error(format!("an expression is XPath, not {language}")));
    }
    let written = expression.text();
    let is_used = |prefix: &str| !prefix.is_empty() && written.contains(&format!("{prefix}:"));
    let used = foreign(&expression.scope).filter(|(prefix, _)| is_used(prefix));
    let declared = used.map(|(prefix, name)| format!("declare namespace {prefix}=\"{name}\"; "));
    let path = verbatim(&declared.collect::<String>()) + written.trim();
    let Some(value) = value else {
        all.push(text(place, &path));
        return Ok(());
    };
    match value.children().collect::<Vec<_>>()[..] {
        [] => all.push(equals(place, &path, &value.text())),
        [only] if *only.namespace == *FRAGMENT => all.push(equals(place, &path, &only.text())),
        [only] => subtree(only, &path, all),
        ref several => {
            for (at, one) in several.iter().enumerate() {
                subtree(one, &format!("{path}[{}]", at + 1), all);
            }
        }
    }
    Ok(())
}

fn equals(place: &Place, path: &str, value: &str) -> Yaml {
    map(place, vec![entry(path, text(place, value))])
}

/// A value that is the selected element itself: each text and attribute in it must be there.
fn subtree(node: &Node, path: &str, all: &mut Vec<Yaml>) {
    for one in node.attributes.iter().filter(|one| *one.namespace != *ns::XSI) {
        all.push(equals(&node.place, &format!("{path}/@{}", local(&one.name)), &one.value));
    }
    let mut seen: Vec<&str> = Vec::new();
    for child in node.children() {
        let name = child.local();
        seen.push(name);
        let step = match node.named(name).count() {
            1 => name.to_owned(),
            _ => format!("{name}[{}]", seen.iter().filter(|other| **other == name).count()),
        };
        subtree(child, &format!("{path}/{step}"), all);
    }
    if seen.is_empty() && (node.attributes.is_empty() || !node.text().is_empty()) {
        all.push(equals(&node.place, path, &node.text()));
    }
}

/// XML that stands alone: each element declares the prefixes that the suite gave it.
fn written(elements: &[&Node]) -> String {
    let mut out = String::new();
    elements.iter().for_each(|node| write(node, &Scope::default(), &mut out));
    out
}

fn write(node: &Node, outer: &Scope, out: &mut String) {
    let attribute = |name: &[&str], value: &str, out: &mut String| {
        out.extend([" ", &name.concat(), "=\""]);
        escape_into(out, value);
        out.push('"');
    };
    out.extend(["<", &node.name]);
    for (prefix, namespace) in foreign(&node.scope).filter(|one| !outer.contains(one)) {
        let colon = if prefix.is_empty() { "" } else { ":" };
        attribute(&["xmlns", colon, prefix], &verbatim(namespace), out);
    }
    node.attributes.iter().for_each(|one| attribute(&[&one.name], &one.value, out));
    out.push('>');
    for content in &node.content {
        match content {
            // Layout stays as it is, since a character reference there would look like content.
            Content::Text(text) if text.chars().all(|c| " \t\n".contains(c)) => out.push_str(text),
            Content::Text(text) => escape_into(out, text),
            Content::Element(child) => write(child, &node.scope, out),
        }
    }
    out.extend(["</", &node.name, ">"]);
}
