//! Writes the architecture: one composite for the whole, and an atomic participant for each part.
//!
//! Addresses are taken as the project file writes them, so that their variables still work.

use std::collections::BTreeSet;

use soapstone_source::Problems;
use soapstone_template::mentions;
use soapstone_yaml::{Entry, Keys, Yaml};

use super::class::Names;
use super::markup::Markup;
use crate::Options;
use crate::models::keys::{entry, map, plain};
use crate::models::{OURS, SCA};

pub(super) const SAUT: &str = "saut.composite";
const PARTICIPANTS: &str = "urn:soapstone:export";
const WSDL_INSTANCE: &str = "http://www.w3.org/ns/wsdl-instance";

pub(super) struct Composites<'a> {
    pub(super) names: &'a Names<'a>,
    /// The project file's own keys.
    pub(super) file: Keys<'a>,
    pub(super) options: &'a Options,
    /// Where each component's contract is, from the composites.
    pub(super) contracts: &'a [String],
    /// The environments that change only the architecture.
    pub(super) environments: &'a [&'a Entry],
}

pub(super) fn entries<'y>(keys: Keys<'y>, key: &str) -> &'y [Entry] {
    keys.map(key, &mut Problems::default())
}

fn of(yaml: &Yaml) -> Keys<'_> {
    Keys(yaml.map("").unwrap_or_default())
}

pub(super) fn written<'y>(keys: Keys<'y>, key: &str) -> Option<&'y str> {
    keys.get(key)?.text().ok()
}

/// Refuses an architecture that the models would say only in part: without its certificates, say,
/// a suite would get sound services accused.
pub(super) fn can_say(file: Keys<'_>) -> Result<(), Problems> {
    const SAID: &[&str] = &[
        "wsdl",
        "endpoint",
        "virtual",
        "port",
        "binding",
        "soap",
        "httpHeaders",
        "state",
        "region",
        "build",
        "description",
        "from",
        "to",
        "listen",
        "correlate",
    ];
    let (components, mut problems) = (entries(file, "components"), Problems::default());
    let parts = components.iter().map(|one| &one.value).chain(file.list("wires", &mut problems));
    for one in parts.flat_map(|part| of(part).0) {
        if !SAID.contains(&&*one.key) && !one.key.starts_with("x-") {
            problems.push(one.place.error(format!("the XML models cannot say {}", one.what())));
        }
    }
    for one in components.iter().filter(|one| of(&one.value).get("wsdl").is_none()) {
        problems.push(one.place.error(format!("the XML models need a `wsdl` for {}", one.what())));
    }
    if problems.errors() == 0 { Ok(()) } else { Err(problems) }
}

impl Composites<'_> {
    fn component(&self, at: usize) -> Keys<'_> {
        of(&entries(self.file, "components")[at].value)
    }

    /// The project's wires, and those that virtual callers do without.
    fn wires(&self) -> BTreeSet<(Option<usize>, usize)> {
        let project = self.names.project;
        let calls = project.scenarios.iter().flat_map(|scenario| scenario.calls());
        let calls = calls.filter(|call| {
            call.request_slot.or(call.response_slot).is_some() || call.caller.is_some()
        });
        let used = calls.map(|call| (call.caller, call.provider));
        used.chain(project.wires.iter().map(|wire| (Some(wire.from), wire.to))).collect()
    }

    pub(super) fn files(&self) -> Vec<(String, String)> {
        let (names, wires) = (self.names, self.wires());
        let (mut files, mut body) = (Vec::<(String, String)>::new(), Markup::at(1));
        for at in [None].into_iter().chain((0..names.project.components.len()).map(Some)) {
            let is_kept = |c: &char| c.is_ascii_alphanumeric() || "-_".contains(*c);
            let mut stem: String = names.of(at).chars().filter(is_kept).collect();
            // A file's name is also an XML name, and some systems do not tell its cases apart.
            while !stem.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                || files
                    .iter()
                    .map(|file| &*file.0)
                    .chain([SAUT])
                    .any(|name| name.eq_ignore_ascii_case(&format!("{stem}.composite")))
            {
                stem.insert(0, '_');
            }
            let providers = wires.iter().filter(|(from, _)| *from == at).map(|(_, to)| *to);
            let providers: Vec<usize> = providers.collect();
            self.usage(at, &stem, &providers, &mut body);
            files.push((format!("{stem}.composite"), self.participant(at, &stem, &providers)));
        }
        let listed = self.file.list("wires", &mut Problems::default());
        for &(from, to) in &wires {
            let own = from.and_then(|from| names.project.wire(from, to));
            let (own, [source, target]) =
                (own.map_or(Keys(&[]), |at| of(&listed[at])), names.ends(from, to));
            let mut attributes = vec![("source", &*source), ("target", &target)];
            attributes.extend(written(own, "listen").map(|listen| ("stone:listen", listen)));
            body.element("sca:wire", &attributes, |out| out.keys(own.get("correlate")));
        }
        body.keys(
            ["namespaces", "timeout", "settle", "limits"]
                .iter()
                .filter_map(|key| self.file.get(key)),
        );
        let texts = files.iter().map(|file| &file.1).chain([&body.text]);
        let (variables, environments) =
            self.variables(texts.flat_map(|text| mentions(text)).collect());
        body.keys(&environments);
        let mut out = Markup::document();
        let root = [
            ("xmlns:sca", SCA),
            ("xmlns:stone", OURS),
            ("xmlns:p", PARTICIPANTS),
            ("name", "saut"),
            ("targetNamespace", PARTICIPANTS),
        ];
        out.element("sca:composite", &root, |out| {
            out.empty("sca:property", &[("name", "saut")]);
            for one in &variables {
                out.leaf("sca:property", &[("name", &one.key)], one.text().unwrap_or_default());
            }
            out.text.push_str(&body.text);
        });
        files.push((SAUT.into(), out.text));
        files
    }

    /// The definitions that these names need, and `environments` for them. A secret gets none.
    fn variables(&self, mut pending: Vec<&str>) -> (Vec<Entry>, Option<Entry>) {
        let nowhere = &self.names.project.components[0].place;
        let given = self.options.defines.iter().rev();
        let given: Vec<Entry> =
            given.map(|(name, value)| entry(name, plain(nowhere, value))).collect();
        let chosen = self.options.environment.as_ref();
        let chosen =
            chosen.map_or(&[][..], |name| entries(Keys(entries(self.file, "environments")), name));
        let layers = [&given[..], chosen, entries(self.file, "vars")];
        let (mut variables, mut used) = (Vec::new(), BTreeSet::new());
        let mut pending: Vec<String> = pending.drain(..).map(str::to_owned).collect();
        while let Some(name) = pending.pop() {
            if self.names.secrets.contains(&name) || !used.insert(name.clone()) {
                continue;
            }
            let own = layers.iter().find_map(|layer| Keys(layer).get(&name));
            let others = self.environments.iter().filter_map(|one| of(&one.value).get(&name));
            let texts = own.into_iter().chain(others).filter_map(|one| one.text().ok());
            pending.extend(texts.flat_map(mentions).map(str::to_owned));
            variables.extend(own.cloned());
        }
        variables.sort_by(|one, other| one.key.cmp(&other.key));
        let environment = |one: &&Entry| {
            let is_kept =
                |set: &&Entry| used.contains(&*set.key) && Keys(&given).get(&set.key).is_none();
            entry(
                &one.key,
                map(nowhere, of(&one.value).0.iter().filter(is_kept).cloned().collect()),
            )
        };
        let all: Vec<Entry> = self.environments.iter().map(environment).collect();
        (variables, (!all.is_empty()).then(|| entry("environments", map(nowhere, all))))
    }

    /// The component of the whole, which holds what belongs to one deployment.
    fn usage(&self, at: Option<usize>, stem: &str, providers: &[usize], out: &mut Markup) {
        let (names, component) = (self.names, at.map(|at| &self.names.project.components[at]));
        out.element("sca:component", &[("name", names.of(at))], |out| {
            out.empty("sca:implementation.composite", &[("name", &format!("p:{stem}.composite"))]);
            let is_virtual = component.is_none_or(|component| component.is_virtual());
            if let Some(at) = at {
                out.element("sca:service", &[("name", &names.service(at))], |out| {
                    let endpoint = written(self.component(at), "endpoint").filter(|_| !is_virtual);
                    endpoint
                        .into_iter()
                        .for_each(|uri| out.empty("sca:binding.ws", &[("uri", uri)]));
                });
            }
            for &provider in providers {
                out.empty("sca:reference", &[("name", &names.reference(provider))]);
            }
            for (mark, _) in
                [("virtual", is_virtual), ("init", at.is_none())].iter().filter(|one| one.1)
            {
                out.empty("sca:property", &[("name", mark)]);
            }
            let Some((at, component)) = at.zip(component) else { return };
            if component.stateful {
                out.element("sca:property", &[("name", "stateViews")], |out| {
                    out.empty("sca:value", &[("name", &names.view(at))]);
                });
            }
            out.keys(
                ["binding", "soap", "httpHeaders", "build"]
                    .iter()
                    .filter_map(|key| self.component(at).get(key)),
            );
        });
    }

    fn participant(&self, at: Option<usize>, stem: &str, providers: &[usize]) -> String {
        let names = self.names;
        let service = at.map(|at| ("sca:service", names.service(at), at));
        let references = providers.iter().map(|&to| ("sca:reference", names.reference(to), to));
        let ports: Vec<_> = service.into_iter().chain(references).collect();
        let (inner, mut out) = (format!("{stem}.component"), Markup::document());
        let root = [
            ("xmlns:sca", SCA),
            ("xmlns:wsdli", WSDL_INSTANCE),
            ("xmlns:stone", OURS),
            ("name", stem),
            ("targetNamespace", PARTICIPANTS),
        ];
        out.element("sca:composite", &root, |out| {
            out.element("sca:component", &[("name", &inner)], |out| {
                for (kind, name, provider) in &ports {
                    out.element(kind, &[("name", name)], |out| self.binding(*provider, out));
                }
            });
            for (kind, name, _) in &ports {
                out.empty(kind, &[("name", name), ("promote", &format!("{inner}/{name}"))]);
            }
            if let Some(at) = at.filter(|&at| names.project.components[at].stateful) {
                let (state, view) = (entries(self.component(at), "state"), names.view(at));
                let state = state.iter().filter(|one| !one.key.starts_with("x-"));
                let mut attributes = vec![("name", &*view)];
                attributes
                    .extend(state.clone().filter_map(|one| Some((&*one.key, one.text().ok()?))));
                out.element("stone:stateView", &attributes, |out| {
                    out.keys(state.filter(|one| one.text().is_err()));
                });
            }
        });
        out.text
    }

    fn binding(&self, provider: usize, out: &mut Markup) {
        let operations = &self.names.project.components[provider].operations;
        let namespace = operations.first().map_or("", |operation| &operation.binding.namespace);
        let location = format!("{} {}", namespace.replace(' ', "%20"), self.contracts[provider]);
        let port = written(self.component(provider), "port");
        let element = port.map(|port| format!("{namespace}#wsdl.port({port})"));
        let mut attributes = vec![("wsdli:wsdlLocation", location.trim())];
        attributes.extend(element.as_deref().map(|element| ("wsdlElement", element)));
        out.empty("sca:binding.ws", &attributes);
    }

    /// The category of Table 6 that a component's operations allow.
    pub(super) fn category(file: Keys<'_>, at: usize) -> usize {
        let state = Keys(entries(of(&entries(file, "components")[at].value), "state"));
        ["set", "get"].iter().rposition(|key| state.get(key).is_some()).map_or(1, |at| at + 2)
    }
}
