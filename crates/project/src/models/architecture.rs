//! Turns an [`Assembly`] into the project's `components` and `wires`.

use std::collections::HashSet;

use soapstone_source::{Place, Problem, did_you_mean};
use soapstone_yaml::{Entry, Keys, Yaml};

use super::composite::{Assembly, Part, Port};
use super::definition::Definition;
use super::keys::{entry, keys, list, map, merge, plain, text};
use crate::Options;

/// Table 6 of the paper: each category of view has one more of these than the last.
const USUAL: [(&str, &str); 3] =
    [("reset", "resetState"), ("set", "setState"), ("get", "getState")];

pub(super) fn architecture(
    assembly: &Assembly,
    definition: &Definition,
    options: &Options,
    whole: &Place,
) -> Result<Vec<Entry>, Problem> {
    // Every address has a variable, so a composite that holds none can be run as it is.
    let defined = |name: String, place: &Place| {
        let is_given = options.defines.iter().any(|(given, _)| *given == name);
        is_given.then(|| text(place, &format!("${{{name}}}")))
    };
    let mut components = Vec::new();
    for (index, part) in assembly.parts.iter().enumerate() {
        // Nothing calls it: it is a requester that we play, or it takes no part in any test.
        let Some(service) = service(assembly, index)? else { continue };
        let (name, place) = (&part.name, &part.place);
        let mut entries = contract(part, &service)?;
        if part.is_virtual {
            entries.push(entry("virtual", text(place, "true")));
        } else {
            let endpoint = defined(format!("{name}.endpoint"), place).or(service.uri);
            let endpoint = endpoint.ok_or_else(|| {
                place.error(format!("`{name}` has no address, and a WSDL's is never called")).help(
                    format!("give its service's `binding.ws` a `uri`, or run with -D {name}.endpoint=URL"),
                )
            })?;
            entries.push(entry("endpoint", endpoint));
            entries.extend(state(part, definition.category(index))?);
        }
        merge(&mut entries, part.keys.iter().cloned())?;
        let region = part.region.as_ref().filter(|_| Keys(&entries).get("region").is_none());
        entries.extend(region.map(|region| entry("region", plain(place, region))));
        components.push(entry(name, map(place, entries)));
    }
    let is_component = |part: &Part| components.iter().any(|one| *one.key == part.name);
    let (mut wires, mut seen) = (Vec::new(), HashSet::new());
    for link in &assembly.links {
        let ([from, to], place) = (assembly.ends(link).map(|at| &assembly.parts[at]), &link.place);
        let variable = format!("{}.{}.listen", from.name, to.name);
        let listen = defined(variable.clone(), place).or(link.listen.clone());
        if !is_component(from) || from.is_virtual && listen.is_none() {
            continue;
        }
        if to.is_virtual && listen.is_none() {
            let message = format!("`{}` is virtual, so this wire needs an address", to.name);
            let help = format!("give it `stone:listen`, or run with -D {variable}=HOST:PORT");
            return Err(place.error(message).help(help));
        }
        // Two references to one provider are one wire, where they agree on its address.
        let address = listen.as_ref().and_then(|listen| listen.text("").ok()).map(str::to_owned);
        if seen.insert((assembly.ends(link), address)) {
            let ends = [("from", from), ("to", to)];
            let mut entries: Vec<Entry> =
                ends.map(|(key, part)| entry(key, plain(place, &part.name))).into();
            entries.extend(listen.map(|listen| entry("listen", listen)));
            merge(&mut entries, link.keys.iter().cloned())?;
            wires.push(map(place, entries));
        }
    }
    let mut entries = vec![
        entry("vars", map(whole, assembly.variables.clone())),
        entry("components", map(whole, components)),
        entry("wires", list(whole, wires)),
    ];
    merge(&mut entries, assembly.keys.iter().cloned())?;
    Ok(entries)
}

/// The services of a part that are wired, as one. A component has one contract and one endpoint.
fn service(assembly: &Assembly, part: usize) -> Result<Option<Port>, Problem> {
    let incoming = assembly.links.iter().filter(|link| assembly.ends(link)[1] == part);
    let mut pairs: Vec<[usize; 2]> = incoming.map(|link| link.ports).collect();
    if pairs.is_empty() {
        // One that is only there to be given a state, or to call others.
        let is_bound = |port: &Port| port.part == part && port.is_service && port.wsdl.is_some();
        pairs.extend(assembly.ports.iter().position(is_bound).map(|port| [port, port]));
    }
    let mut services = pairs.into_iter().map(|ports| {
        let [reference, service] = ports.map(|port| &assembly.ports[port]);
        // A reference is bound to the same contract, so it can speak for a service that is silent.
        let bound = if service.wsdl.is_some() { service } else { reference };
        let (wsdl, element, uri) = (bound.wsdl.clone(), bound.element.clone(), service.uri.clone());
        Port { wsdl, element, uri, ..Port::default() }
    });
    let Some(mut first) = services.next() else { return Ok(None) };
    let written = |yaml: &Option<Yaml>| Some(yaml.as_ref()?.text("").ok()?.to_owned());
    let clash = |one: &Option<Yaml>, other: &Option<Yaml>| {
        written(one).zip(written(other)).is_some_and(|(one, other)| one != other)
    };
    for other in services {
        if clash(&first.wsdl, &other.wsdl) || clash(&first.uri, &other.uri) {
            let Part { name, place, .. } = &assembly.parts[part];
            let message = format!("the services of `{name}` differ in their WSDL or their address");
            return Err(place.error(message).help("make each a component of its own"));
        }
        if written(&first.element) != written(&other.element) {
            first.element = None;
        }
        (first.wsdl, first.uri) = (first.wsdl.or(other.wsdl), first.uri.or(other.uri));
    }
    Ok(Some(first))
}

fn contract(part: &Part, service: &Port) -> Result<Vec<Entry>, Problem> {
    let wsdl = service.wsdl.clone().ok_or_else(|| {
        let problem = part.place.error(format!("the service of `{}` names no WSDL", part.name));
        problem.help("give its `binding.ws` a `wsdli:wsdlLocation`")
    })?;
    let mut entries = vec![entry("wsdl", wsdl)];
    if let Some(element) = &service.element {
        let written = element.text("")?;
        let called = written.rsplit_once("#wsdl.").and_then(|(_, rest)| rest.split_once('('));
        match called.and_then(|(kind, name)| Some((kind, name.strip_suffix(')')?))) {
            Some((kind @ ("port" | "binding"), name)) => {
                let name = name.rsplit('/').next().unwrap_or(name);
                entries.push(entry(kind, text(&element.place, name)));
            }
            Some(("service", _)) => {}
            _ => {
                let problem = element.place.error(format!("`{written}` is no `wsdlElement`"));
                return Err(problem.help("write NAMESPACE#wsdl.port(NAME)"));
            }
        }
    }
    Ok(entries)
}

/// `category` is how many of the usual operations the definition's views need.
fn state(part: &Part, category: usize) -> Result<Option<Entry>, Problem> {
    let is_chosen = |name: &str| part.chosen_views.iter().any(|(chosen, _)| chosen == name);
    let view = part.views.iter().find(|view| view.get("name").is_some_and(is_chosen));
    let view = match (view, part.views.first(), part.chosen_views.first()) {
        (Some(view), ..) | (None, Some(view), None) => view,
        (None, Some(_), Some((name, place))) => {
            let help = did_you_mean(name, part.views.iter().filter_map(|view| view.get("name")));
            return Err(place.error(format!("the participant has no view `{name}`")).help(help));
        }
        (None, None, _) => {
            let usual = USUAL[..category].iter();
            let entries = usual.map(|(key, name)| entry(key, text(&part.place, name))).collect();
            return Ok((category > 0).then(|| entry("state", map(&part.place, entries))));
        }
    };
    view.allow(&["name", "reset", "set", "get"], &["key"])?;
    let named = USUAL.iter().filter_map(|(key, _)| Some((key, view.get(key)?)));
    let mut entries = named.map(|(key, name)| entry(key, text(&view.place, name))).collect();
    merge(&mut entries, keys(view)?)?;
    Ok(Some(entry("state", map(&view.place, entries))))
}
