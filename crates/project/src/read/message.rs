//! Reads a message, written as a map or as XML, into values and matchers.

use soapstone_arbiter::{Matcher, Order, Pattern, Test};
use soapstone_contract::{Node, Prefixes, Value};
use soapstone_soap::{Element, Name, Tree, escaped, ns};
use soapstone_source::{Place, Problem, did_you_mean};
use soapstone_template::Text;

use super::Reader;
use super::spec::Role;
use crate::yaml::{Data, Entry, Yaml};

const MATCHERS: &[&str] = &[
    "$eq",
    "$ne",
    "$gt",
    "$gte",
    "$lt",
    "$lte",
    "$regex",
    "$contains",
    "$in",
    "$capture",
    "$absent",
    "$count",
    "$any",
];
/// The matchers that speak of all the occurrences of an element, not of one value.
const OF_OCCURRENCES: &[&str] = &["$absent", "$count", "$any"];

/// The text of a message that the file itself writes as XML, without its XML declaration.
pub(super) fn literal_xml(yaml: &Yaml) -> Option<&str> {
    let text = yaml.text("").ok().map(str::trim).filter(|text| text.starts_with('<'))?;
    let declared = text.strip_prefix("<?xml ").and_then(|rest| rest.split_once("?>"));
    Some(declared.map_or(text, |(_, rest)| rest.trim_start()))
}

/// Whether XML, which need not be well-formed, is meant as a whole envelope.
pub(super) fn is_envelope(xml: &str) -> bool {
    let first_tag = xml.split('<').skip(1).find(|tag| !tag.starts_with(['!', '?']));
    let name = first_tag
        .and_then(|tag| tag.split(|c: char| c.is_whitespace() || c == '>' || c == '/').next());
    xml.starts_with("<!DOCTYPE")
        || name.is_some_and(|name| name.rsplit(':').next() == Some("Envelope"))
}

impl Reader<'_> {
    pub(super) fn node(&mut self, yaml: &Yaml, role: Role) -> Node<Matcher> {
        let value = match &yaml.data {
            Data::Null => Value::Nil,
            Data::List(items) => {
                Value::List(items.iter().map(|item| self.node(item, role)).collect())
            }
            Data::Map(entries)
                if entries.iter().any(|e| OF_OCCURRENCES.contains(&&*e.key))
                    && role == Role::Oracle =>
            {
                self.occurrences(entries)
            }
            Data::Map(entries) if entries.iter().all(|entry| !entry.key.starts_with('$')) => {
                let field = |entry: &Entry| {
                    (
                        entry.key.to_string(),
                        Node { place: entry.place.clone(), ..self.node(&entry.value, role) },
                    )
                };
                Value::Map(entries.iter().map(field).collect())
            }
            // What cannot be read stands in as a test that anything passes, which binds anywhere.
            _ => Value::Text(
                self.keep(|reader| reader.matcher(yaml, role)).unwrap_or(Matcher(Vec::new())),
            ),
        };
        Node { place: yaml.place.clone(), value }
    }

    fn occurrences(&mut self, entries: &[Entry]) -> Value<Matcher> {
        let (mut tests, mut any) = (Vec::new(), Vec::new());
        for entry in entries {
            let counted = self.keep(|reader| match &*entry.key {
                "$absent" if reader.flag(entry)? => Ok(vec![Test::Is(Text::plain("0"))]),
                "$absent" => Ok(vec![Test::Order(Order::AtLeast, Text::plain("1"))]),
                "$count" => Ok(reader.matcher(&entry.value, Role::Oracle)?.0),
                "$any" => {
                    any.extend(
                        entry
                            .value
                            .one_or_many()
                            .iter()
                            .map(|item| reader.node(item, Role::Oracle)),
                    );
                    Ok(Vec::new())
                }
                key => Err(entry
                    .place
                    .error(format!("`{key}` cannot stand beside $absent, $count or $any"))),
            });
            tests.extend(counted.unwrap_or_default());
        }
        Value::Occurrences { count: (!tests.is_empty()).then_some(Matcher(tests)), any }
    }

    /// One value, or for an oracle a map of matchers.
    pub(super) fn matcher(&mut self, yaml: &Yaml, role: Role) -> Result<Matcher, Problem> {
        match &yaml.data {
            Data::Map(entries)
                if entries.first().is_some_and(|entry| entry.key.starts_with('$'))
                    && role == Role::Stimulus =>
            {
                Err(yaml
                    .place
                    .error("we send this message, so it needs a value here and not a matcher"))
            }
            Data::Map(entries) if !entries.is_empty() => {
                entries.iter().map(|entry| self.test(entry)).collect::<Result<_, _>>().map(Matcher)
            }
            _ => self.template(yaml).map(Matcher::is),
        }
    }

    fn template(&self, yaml: &Yaml) -> Result<Text, Problem> {
        self.scope.compile(yaml.text("this")?, &yaml.place)
    }

    fn test(&mut self, entry: &Entry) -> Result<Test, Problem> {
        let text = || self.scope.compile(entry.text()?, &entry.place);
        Ok(match &*entry.key {
            "$eq" => Test::Is(text()?),
            "$ne" => Test::IsNot(text()?),
            "$gt" => Test::Order(Order::Greater, text()?),
            "$gte" => Test::Order(Order::AtLeast, text()?),
            "$lt" => Test::Order(Order::Less, text()?),
            "$lte" => Test::Order(Order::AtMost, text()?),
            "$contains" => Test::Contains(text()?),
            "$regex" => Test::Matches(Pattern::new(text()?).map_err(|error| {
                let cause = error.to_string();
                let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
                entry.place.error(format!("this is not a valid regular expression: {cause}"))
            })?),
            "$in" => Test::OneOf(
                entry
                    .value
                    .list("`$in`")?
                    .iter()
                    .map(|item| self.template(item))
                    .collect::<Result<_, _>>()?,
            ),
            "$capture" => Test::Capture(self.capture(entry.text()?)),
            key if OF_OCCURRENCES.contains(&key) => {
                return Err(entry
                    .place
                    .error(format!("`{key}` is only for elements and attributes")));
            }
            key if key.starts_with('$') => {
                let help = did_you_mean(key, MATCHERS.iter().copied());
                return Err(entry.place.error(format!("there is no matcher `{key}`")).help(help));
            }
            key => {
                return Err(entry
                    .place
                    .error(format!("`{key}` stands where a value or a matcher belongs"))
                    .help("beside attributes, put matchers under \"#text\""));
            }
        })
    }

    /// The elements of some XML, or of its Body if it is an envelope, as the map that says the same.
    pub(super) fn xml_node(
        &self,
        xml: &str,
        place: &Place,
        prefixes: &Prefixes,
    ) -> Result<Node<Matcher>, Problem> {
        let declarations: String =
            prefixes.iter().map(|(p, uri)| format!(" xmlns:{p}=\"{}\"", escaped(uri))).collect();
        let wrapped = format!("<xml{declarations}>{xml}</xml>");
        let tree = Tree::parse(&wrapped, self.limits.depth)
            .map_err(|error| place.error(format!("this XML is not well-formed, at its {error}")))?;
        let is_body = |element: &Element<'_>| {
            [ns::SOAP_11, ns::SOAP_12].iter().any(|soap| element.is(soap, "Body"))
        };
        let body = tree.root().children().flat_map(Element::children).find(is_body);
        let entries = self.xml_children(body.unwrap_or(tree.root()), place)?;
        Ok(Node { place: place.clone(), value: Value::Map(entries) })
    }

    fn xml_children(
        &self,
        parent: Element<'_>,
        place: &Place,
    ) -> Result<Vec<(String, Node<Matcher>)>, Problem> {
        let mut named: Vec<(Name, Vec<Node<Matcher>>)> = Vec::new();
        for child in parent.children() {
            let node = self.xml_element(child, place)?;
            match named.iter_mut().find(|(name, _)| child.has_name(name)) {
                Some((_, items)) => items.push(node),
                None => named.push((child.name(), vec![node])),
            }
        }
        let entry = |(name, items): (Name, _)| {
            (
                clark(&name.namespace, &name.local),
                Node { place: place.clone(), value: Value::List(items) },
            )
        };
        Ok(named.into_iter().map(entry).collect())
    }

    fn xml_element(&self, element: Element<'_>, place: &Place) -> Result<Node<Matcher>, Problem> {
        let node = |value: Value<Matcher>| Node { place: place.clone(), value };
        let leaf =
            |text: &str| Ok(node(Value::Text(Matcher::is(self.scope.compile(text, place)?))));
        let mut entries = self.xml_children(element, place)?;
        let text = element.text();
        if element.is_nil() {
            entries.push(("#text".into(), node(Value::Nil)));
        } else if entries.is_empty() || !text.trim().is_empty() {
            entries.push(("#text".into(), leaf(&text)?));
        }
        for attribute in element.attributes() {
            let value =
                match (attribute.namespace, attribute.local, element.resolve(attribute.value)) {
                    (ns::XSI, "type", Some((namespace, local))) => leaf(&clark(namespace, local))?,
                    (ns::XSI, ..) => continue,
                    _ => leaf(attribute.value)?,
                };
            entries.push((format!("@{}", clark(attribute.namespace, attribute.local)), value));
        }
        Ok(node(Value::Map(entries)))
    }
}

/// A key that names its namespace, the empty one too.
fn clark(namespace: &str, local: &str) -> String {
    format!("{{{namespace}}}{local}")
}
