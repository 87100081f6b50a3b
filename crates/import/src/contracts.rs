//! Finds each interface's contract, and writes it into the project. Nothing is fetched.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

use soapstone_contract::{Contract, file_name};
use soapstone_soap::{Element, Envelope, Tree, escaped};
use soapstone_source::{Document, Documents, Limits, Location, Memory};

use crate::config::{Config, DEPTH, base_name, message, pattern, slug};
use crate::{Converted, Importer};

#[derive(Clone)]
pub(crate) struct Interface<'t> {
    pub(crate) config: Element<'t>,
    /// The path of its WSDL in the project.
    pub(crate) file: String,
    pub(crate) contract: Arc<Contract>,
    /// Its WSDL is made up from the names of its operations.
    pub(crate) is_outline: bool,
}

impl<'t> Interface<'t> {
    pub(crate) fn binding(&self) -> &'t str {
        binding(self.config).1
    }

    /// What a `call` names an operation by. SoapUI numbers those that are overloaded.
    pub(crate) fn operation(&self, name: &str) -> Converted<String> {
        let config = self.config.all("operation").find(|one| one.title() == name);
        let bound = Some(config.attr("bindingOperationName")).filter(|name| !name.is_empty());
        let bound = bound.filter(|_| !self.is_outline).unwrap_or(name);
        let all = self.contract.operations.iter();
        match all.filter(|one| &*one.name == bound && &*one.binding.local == self.binding()).count()
        {
            0 => Err(format!("the contract has no operation `{name}`")),
            1 => Ok(bound.into()),
            _ => Ok(format!("{bound}:{}", config.attr("inputName"))),
        }
    }
}

/// Its namespace and local name.
fn binding(interface: Element<'_>) -> (&str, &str) {
    let name = interface.attr("bindingName");
    let name = if name.is_empty() { interface.title() } else { name };
    name.trim_start_matches('{').split_once('}').unwrap_or(("urn:unknown", name))
}

/// A URL that SoapUI has stored, perhaps on another system.
fn located(url: &str) -> Location {
    let url = url.trim().replace('\\', "/").replace("%20", " ");
    Location::parse(
        &url.strip_prefix("file:")
            .map_or(url.clone(), |path| format!("/{}", path.trim_start_matches('/'))),
    )
}

/// The documents of a `definitionCache`, or else those beside the project.
struct Cache<'a, 't> {
    parts: Vec<(Location, String)>,
    importer: &'a Importer<'t>,
    missing: RefCell<BTreeSet<String>>,
}

impl Documents for Cache<'_, '_> {
    fn read(&self, location: &Location, _: usize) -> Result<Document, String> {
        let key = location.key();
        let same = self.parts.iter().find(|(own, _)| own.key() == key);
        let alike = || self.parts.iter().find(|(own, _)| base_name(&own.key()) == base_name(&key));
        let (location, bytes) = match same.or_else(alike) {
            Some((location, text)) => (location.clone(), text.clone().into_bytes()),
            None => {
                let beside = self.importer.beside(&key);
                let beside = beside.inspect_err(|_| _ = self.missing.borrow_mut().insert(key));
                (location.clone(), beside?.bytes)
            }
        };
        Ok(Document { location, bytes, content_type: None })
    }

    fn find(&self, _: &Location, _: &str) -> Result<Vec<Location>, String> {
        Ok(Vec::new())
    }
}

impl<'t> Importer<'t> {
    /// A file that the project names, by the longest end of its path that leads to one in the
    /// project's own folder. Nothing outside that folder is read.
    pub(crate) fn beside(&self, path: &str) -> Converted<Document> {
        let steps: Vec<&str> = path.trim().split(['/', '\\']).collect();
        let is_odd = |step: &&str| matches!(*step, "" | "..") || step.contains([':', '}', '?']);
        let first = steps.iter().rposition(is_odd).map_or(0, |at| at + 1);
        let found = (first..steps.len()).find_map(|at| {
            let location = self.location.join(&steps[at..].join("/")).ok()?;
            matches!(location, Location::File(_)).then_some(())?;
            self.documents.read(&location, Limits::default().contract).ok()
        });
        found.ok_or_else(|| format!("`{}` is not in the SoapUI project's folder", base_name(path)))
    }

    pub(crate) fn interface(&self, name: &str) -> Converted<Interface<'t>> {
        let found = self.interfaces.iter().find(|one| one.config.title() == name);
        found.cloned().ok_or_else(|| format!("the project has no SOAP interface `{name}`"))
    }

    pub(crate) fn read_interfaces(&mut self) {
        let mut all: Vec<_> =
            self.root.all("interface").filter(|one| one.attr("type") != "rest").collect();
        // SoapUI caches a WSDL with several bindings under only one of them.
        all.sort_by_key(|one| one.one("definitionCache").one("part").is_none());
        for config in all {
            let (name, (namespace, local)) = (config.title(), binding(config));
            let binds = |contract: &Contract| {
                contract
                    .operations
                    .iter()
                    .any(|one| one.binding.to_string() == format!("{{{namespace}}}{local}"))
            };
            let is_cached = config.one("definitionCache").one("part").is_some();
            let shared = self.interfaces.iter().find(|other| {
                let is_same = other.config.attr("definition") == config.attr("definition");
                (is_same || !is_cached) && binds(&other.contract)
            });
            if let Some(shared) = shared.filter(|_| !is_cached) {
                self.interfaces.push(Interface { config, ..shared.clone() });
                continue;
            }
            let shared = shared.cloned();
            let loaded = self.load(config).and_then(|(contract, missing)| {
                let has_it = contract.operations.iter().any(|one| &*one.binding.local == local);
                has_it.then_some((contract, missing)).ok_or(format!("it has no binding `{local}`"))
            });
            let is_outline = loaded.is_err();
            let loaded = loaded.or_else(|cause| {
                self.report.notes.push(format!(
                    "the WSDL of `{name}` cannot be read ({cause}), so an outline without types stands in for it"
                ));
                let outline = Memory::from_iter([("outline.wsdl", self.outline(config))]);
                Contract::load(&Location::parse("outline.wsdl"), &outline, Limits::default())
                    .map(|contract| (contract, BTreeSet::new()))
            });
            let Ok((contract, missing)) = loaded else { continue };
            if let Some(shared) =
                shared.filter(|shared| shared.contract.texts().eq(contract.texts()))
            {
                self.interfaces.push(Interface { config, ..shared });
                continue;
            }
            let folder = file_name(&slug(name), "d", &mut self.taken);
            let folder = format!("contracts/{}", folder.trim_end_matches(".d"));
            let saved = contract.saved();
            let file = format!("{folder}/{}", saved[0].0);
            // An import that was not cached must not lead `check` to the network.
            let imports = pattern!(
                r#"(<[\w.:-]*(?:import|include|redefine)\s[^>]*?[lL]ocation\s*=\s*["'])(?:https?|file):[^"']*"#
            );
            for (own, text) in saved {
                let text = if missing.is_empty() {
                    text.as_str().into()
                } else {
                    imports.replace_all(&text, "${1}not-cached.xsd")
                };
                self.files.insert(format!("{folder}/{own}"), text.as_bytes().into());
            }
            self.report.notes.extend(missing.iter().filter(|_| !is_outline).map(|key| {
                format!(
                    "the WSDL of `{name}` imports `{}`, which is not in the project",
                    base_name(key)
                )
            }));
            self.interfaces.push(Interface { config, file, contract: contract.into(), is_outline });
        }
    }

    /// Also gives the documents that it lacks.
    fn load(&self, config: Element<'t>) -> Converted<(Contract, BTreeSet<String>)> {
        let stored = config.one("definitionCache");
        let part = |part: Element<'t>| {
            let content = part.one("content");
            // Old projects hold the document as XML, and new ones as text.
            let text = match content.and_then(|content| content.children().next()) {
                Some(top) => soapstone_soap::standalone(top, self.text),
                None => part.word("content"),
            };
            (
                located(&part.word("url")),
                pattern!(r"^<\?xml [^>]*\?>").replace(&text, "").into_owned(),
            )
        };
        let parts: Vec<_> = stored.all("part").map(part).collect();
        let entry = match (stored.attr("rootPart"), parts.first()) {
            ("", Some((first, _))) => first.clone(),
            (_, None) => located(config.attr("definition")),
            (root, _) => located(root),
        };
        let cache = Cache { parts, importer: self, missing: RefCell::default() };
        let contract = Contract::load(&entry, &cache, Limits::default()).map_err(|problems| {
            match cache.parts.is_empty() && cache.missing.borrow().contains(&entry.key()) {
                true => "the project does not hold it".into(),
                false => {
                    problems.iter().next().map(|first| first.message.clone()).unwrap_or_default()
                }
            }
        })?;
        Ok((contract, cache.missing.take()))
    }

    /// A WSDL with the operations and actions that SoapUI lists, which is enough to send literal XML.
    fn outline(&self, config: Element<'t>) -> String {
        let (namespace, local) = binding(config);
        let soap = if config.attr("soapVersion") == "1_2" { "soap12" } else { "soap" };
        let [mut types, mut messages, mut abstracts, mut bound] = [const { String::new() }; 4];
        for (at, operation) in config.all("operation").enumerate() {
            let (name, action) = (escaped(operation.title()), escaped(operation.attr("action")));
            let steps = self.root.descendants().filter(|one| {
                one.local() == "config"
                    && one.word("interface") == config.title()
                    && one.word("operation") == operation.title()
            });
            let top = steps
                .filter_map(|step| step.one("request"))
                .chain(operation.all("call"))
                .find_map(|request| {
                    let text = message(&request.raw("request"));
                    let tree = Tree::parse(&text, DEPTH).ok()?;
                    Envelope::of(&tree)
                        .ok()?
                        .payload()
                        .map(|top| (escaped(top.namespace()), top.local().to_owned()))
                });
            let (own, top) = top.unwrap_or((escaped(namespace), name.clone()));
            let (mut uses, mut bodies) = (String::new(), String::new());
            let (target, prefix) = match &*own {
                "" => (String::new(), ""),
                _ => (format!(" targetNamespace=\"{own}\""), "e:"),
            };
            let declared =
                if own.is_empty() { String::new() } else { format!(" xmlns:e=\"{own}\"") };
            let directions = [("input", ""), ("output", "Response")];
            for (direction, suffix) in &directions[..if operation.says("isOneWay") { 1 } else { 2 }]
            {
                let schema = format!(
                    "    <xs:schema{target}><xs:element name=\"{top}{suffix}\"/></xs:schema>\n"
                );
                if !types.contains(&schema) {
                    types += &schema;
                }
                messages += &format!(
                    "  <w:message name=\"{direction}{at}\"><w:part name=\"body\"{declared} element=\"{prefix}{top}{suffix}\"/></w:message>\n"
                );
                uses += &format!("<w:{direction} message=\"t:{direction}{at}\"/>");
                bodies += &format!("<w:{direction}><s:body use=\"literal\"/></w:{direction}>");
            }
            abstracts += &format!("    <w:operation name=\"{name}\">{uses}</w:operation>\n");
            bound += &format!(
                "    <w:operation name=\"{name}\"><s:operation soapAction=\"{action}\"/>{bodies}</w:operation>\n"
            );
        }
        let (namespace, local) = (escaped(namespace), escaped(local));
        format!(
            r#"<w:definitions xmlns:w="http://schemas.xmlsoap.org/wsdl/" xmlns:s="http://schemas.xmlsoap.org/wsdl/{soap}/"
    xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:t="{namespace}" targetNamespace="{namespace}">
  <w:types>
{types}  </w:types>
{messages}  <w:portType name="Outline">
{abstracts}  </w:portType>
  <w:binding name="{local}" type="t:Outline">
    <s:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
{bound}  </w:binding>
</w:definitions>"#
        )
    }
}
