//! [`Assembly`]: an SCA4SAUT composite, flattened through promotion to its atomic participants.

use std::collections::HashMap;
use std::ops::Range;

use soapstone_source::{Location, Place, Problem, Problems, did_you_mean};
use soapstone_yaml::{Entry, Yaml};

use super::keys::{entry, keys, merge, text};
use super::node::Node;
use super::{Files, SCA};

const SCA_OASIS: &str = "http://docs.oasis-open.org/ns/opencsa/sca/200912";
const DEEPEST: usize = 32;
/// A few small files that use each other twice would otherwise stand for millions.
const MOST_COMPONENTS: usize = 10_000;
/// The properties that the notation gives a meaning. Any other is a variable.
const MARKS: &[&str] = &["saut", "virtual", "init", "stateViews"];

/// An atomic participant, where the architecture uses it.
pub(super) struct Part {
    pub(super) name: String,
    pub(super) place: Place,
    pub(super) is_virtual: bool,
    pub(super) is_initiator: bool,
    /// The outermost compound component that it is in.
    pub(super) region: Option<String>,
    /// The state views that its participant defines, and the names of those that it uses.
    pub(super) views: Vec<Node>,
    pub(super) chosen_views: Vec<(String, Place)>,
    pub(super) keys: Vec<Entry>,
}

/// A service or a reference of a part.
#[derive(Default)]
pub(super) struct Port {
    pub(super) part: usize,
    pub(super) is_service: bool,
    pub(super) interface: Option<String>,
    pub(super) wsdl: Option<Yaml>,
    /// The `wsdlElement` of its binding.
    pub(super) element: Option<Yaml>,
    pub(super) uri: Option<Yaml>,
}

/// From a reference to a service.
pub(super) struct Link {
    pub(super) place: Place,
    pub(super) ports: [usize; 2],
    pub(super) listen: Option<Yaml>,
    pub(super) keys: Vec<Entry>,
}

#[derive(Default)]
pub(super) struct Assembly {
    pub(super) parts: Vec<Part>,
    pub(super) ports: Vec<Port>,
    pub(super) links: Vec<Link>,
    pub(super) variables: Vec<Entry>,
    pub(super) keys: Vec<Entry>,
    /// The ports that `component/port` stands for, also as `compound/component/port`.
    by_path: HashMap<String, Vec<usize>>,
    components: HashMap<String, Range<usize>>,
}

/// A composite's or a component's services and references, by name.
type Offered = Vec<(String, Vec<usize>)>;

struct Flattener<'a, 'd> {
    assembly: Assembly,
    files: &'a mut Files<'d>,
    warnings: &'a mut Problems,
    /// The composites that are being read, outermost first.
    open: Vec<(Place, String)>,
}

/// Where a composite stands.
#[derive(Clone, Copy)]
struct Site<'a> {
    file: &'a Location,
    root: &'a Node,
    /// The components above it, each with a `/` after it.
    path: &'a str,
}

impl Assembly {
    pub(super) fn read(
        file: &Location,
        from: &Place,
        files: &mut Files<'_>,
        warnings: &mut Problems,
    ) -> Result<Self, Problem> {
        let root = files.model(file, from, "composite")?;
        let mut flattener =
            Flattener { assembly: Self::default(), files, warnings, open: Vec::new() };
        flattener.assembly.keys = keys(&root)?;
        flattener.composite(&root, Site { file, root: &root, path: "" }, None)?;
        Ok(flattener.assembly)
    }

    pub(super) fn ports_at(&self, path: &str, place: &Place) -> Result<&[usize], Problem> {
        self.by_path.get(path.trim()).map(Vec::as_slice).ok_or_else(|| {
            let help = did_you_mean(path, self.by_path.keys().map(String::as_str));
            place.error(format!("there is no service or reference `{path}`")).help(help)
        })
    }

    pub(super) fn part_at(&self, path: &str, place: &Place) -> Result<usize, Problem> {
        let help = || did_you_mean(path, self.components.keys().map(String::as_str));
        match self.components.get(path.trim()) {
            Some(parts) if parts.len() == 1 => Ok(parts.start),
            Some(_) => Err(place
                .error(format!("`{path}` is a compound participant"))
                .help(format!("name a component inside it, as `{path}/component`"))),
            None => Err(place.error(format!("there is no component `{path}`")).help(help())),
        }
    }

    pub(super) fn ends(&self, link: &Link) -> [usize; 2] {
        link.ports.map(|port| self.ports[port].part)
    }
}

/// A path as a name of the project, in which `.` and `/` mean something else.
fn flat(path: &str) -> String {
    path.trim_end_matches('/').replace(['/', '.'], "-")
}

fn ports(node: &Node) -> impl Iterator<Item = &Node> {
    node.children().filter(|child| matches!(child.local(), "service" | "reference"))
}

/// The properties that are variables, each with its name.
fn settings(node: &Node) -> impl Iterator<Item = (&str, &Node)> {
    let named = node.named("property").filter_map(|one| Some((one.get("name")?, one)));
    named.filter(|(name, _)| !MARKS.contains(name))
}

fn setting(property: &Node) -> Yaml {
    let own = || property.named("value").next().unwrap_or(property).text();
    text(&property.place, property.get("value").map_or_else(own, str::to_owned).trim())
}

impl Flattener<'_, '_> {
    /// `user` is the component whose structure it gives.
    fn composite(
        &mut self,
        node: &Node,
        site: Site<'_>,
        user: Option<&Node>,
    ) -> Result<Offered, Problem> {
        if ![SCA, SCA_OASIS].contains(&&*node.namespace) {
            return Err(node.place.error(format!("a composite is in the namespace {SCA}")));
        }
        node.allow(
            &["name", "targetNamespace", "local", "autowire", "requires", "policySets"],
            &[
                "property",
                "component",
                "service",
                "reference",
                "wire",
                "composite",
                "stateView",
                "key",
            ],
        )?;
        self.open.push((node.place.clone(), node.need(&["name"])?.to_owned()));
        let node = &self.with_variables(node, site.path, user)?;
        let first = self.assembly.parts.len();
        let is_atomic = user.is_some()
            && node.named("component").count() == 1
            && node
                .named("component")
                .all(|one| one.named("implementation.composite").count() == 0);
        let mut inside: Vec<(&str, Offered)> = Vec::new();
        for component in node.named("component") {
            let name = component.need(&["name"])?;
            if inside.iter().any(|(other, _)| *other == name) {
                return Err(component.place.error(format!("there are two components `{name}`")));
            }
            let path = if is_atomic { site.path.into() } else { format!("{}{name}/", site.path) };
            inside.push((name, self.component(component, Site { path: &path, ..site })?));
        }
        if let Some(user) = user {
            if is_atomic {
                self.assembly.parts[first].place = user.place.clone();
            }
            self.describe(node, first)?;
        }
        self.wires(node, &inside)?;
        let mut offered = Offered::new();
        for port in ports(node) {
            let mut promoted = Vec::new();
            let (paths, is_service) = (port.need(&["promote"])?, port.local() == "service");
            for path in several(paths) {
                promoted.extend(self.find(&inside, path, is_service, &port.place)?);
            }
            self.bind(port, &promoted)?;
            offered.push((port.need(&["name"])?.to_owned(), promoted));
        }
        self.open.pop();
        Ok(offered)
    }

    /// Makes the properties variables. Those of a participant are each user's own, so they get
    /// its name in front.
    fn with_variables(
        &mut self,
        node: &Node,
        path: &str,
        user: Option<&Node>,
    ) -> Result<Node, Problem> {
        let own = |name: &str| match user {
            Some(_) => format!("{}.{name}", flat(path)),
            None => name.to_owned(),
        };
        let mut renamed = node.clone();
        for (name, _) in settings(node).filter(|_| user.is_some()) {
            let (old, new) = (format!("${{{name}}}"), format!("${{{}}}", own(name)));
            renamed.rewrite(&|text| *text = text.replace(&old, &new));
        }
        let given = || user.into_iter().flat_map(settings);
        for (name, default) in settings(&renamed) {
            let property = given().find(|one| one.0 == name).map_or(default, |one| one.1);
            merge(&mut self.assembly.variables, [entry(&own(name), setting(property))])?;
        }
        for (name, property) in given().filter(|one| settings(node).all(|own| own.0 != one.0)) {
            let known = settings(node).map(|own| own.0).chain(MARKS.iter().copied());
            let problem = property.place.error(format!("the participant has no property `{name}`"));
            self.warnings.push(problem.help(did_you_mean(name, known)));
        }
        Ok(renamed)
    }

    fn component(&mut self, node: &Node, site: Site<'_>) -> Result<Offered, Problem> {
        node.allow(
            &["name", "autowire", "requires", "policySets"],
            &["property", "implementation.composite", "service", "reference", "stateView", "key"],
        )?;
        if self.assembly.components.len() >= MOST_COMPONENTS {
            return Err(node.place.error(format!("there are over {MOST_COMPONENTS} components")));
        }
        let first = self.assembly.parts.len();
        let offered = match node.only("implementation.composite")? {
            Some(implementation) => self.implemented(node, implementation, site)?,
            None => self.atomic(node, site.path)?,
        };
        for port in ports(node) {
            let name = port.need(&["name"])?;
            match offered.iter().find(|(known, _)| known == name) {
                Some((_, ports)) => self.bind(port, ports)?,
                // Alone it changes nothing, and a wire that names it is refused.
                None => {
                    let message = format!("the participant promotes no {} `{name}`", port.local());
                    let help = did_you_mean(name, offered.iter().map(|(name, _)| name.as_str()));
                    if port.children().next().is_some() {
                        return Err(port.place.error(message).help(help));
                    }
                    self.warnings.push(port.place.warning(message).help(help));
                }
            }
        }
        self.describe(node, first)?;
        let path = site.path;
        let paths = offered.iter().map(|(name, ports)| (format!("{path}{name}"), ports.clone()));
        self.assembly.by_path.extend(paths);
        let parts = first..self.assembly.parts.len();
        if parts.len() > 1 {
            self.assembly.parts[first..].iter_mut().for_each(|part| part.region = Some(flat(path)));
        }
        self.assembly.components.insert(path.trim_end_matches('/').to_owned(), parts);
        Ok(offered)
    }

    fn atomic(&mut self, node: &Node, path: &str) -> Result<Offered, Problem> {
        let (name, part) = (flat(path), self.assembly.parts.len());
        if let Some(twin) = self.assembly.parts.iter().find(|other| other.name == name) {
            let message = format!("the component at {} is called `{name}` too", twin.place);
            return Err(node.place.error(message));
        }
        self.assembly.parts.push(Part {
            name,
            place: node.place.clone(),
            is_virtual: false,
            is_initiator: false,
            region: None,
            views: Vec::new(),
            chosen_views: Vec::new(),
            keys: Vec::new(),
        });
        let mut offered = Offered::new();
        for port in ports(node) {
            let name = port.need(&["name"])?;
            if offered.iter().any(|(other, _)| other == name) {
                return Err(port.place.error(format!("the component has `{name}` twice")));
            }
            offered.push((name.to_owned(), vec![self.assembly.ports.len()]));
            let is_service = port.local() == "service";
            self.assembly.ports.push(Port { part, is_service, ..Port::default() });
        }
        Ok(offered)
    }

    /// The participant is a composite inside the same file, or else the file with its name.
    fn implemented(
        &mut self,
        user: &Node,
        implementation: &Node,
        site: Site<'_>,
    ) -> Result<Offered, Problem> {
        implementation.allow(&["name", "location"], &[])?;
        let place = &implementation.place;
        let name = super::node::local(implementation.need(&["name"])?);
        let stem = name.strip_suffix(".composite").unwrap_or(name);
        let is_it = |one: &&Node| one.get("name").is_some_and(|own| own == name || own == stem);
        let (file, root);
        let (node, site) = match site.root.named("composite").find(is_it) {
            Some(node) => (node, site),
            None => {
                let usual = format!("{stem}.composite");
                let found = site.file.join_uri(implementation.get("location").unwrap_or(&usual));
                file = found.map_err(|cause| place.error(cause))?;
                root = self.files.model(&file, place, "composite")?;
                (&*root, Site { file: &file, root: &root, ..site })
            }
        };
        let own = node.need(&["name"])?;
        if let Some(at) = self.open.iter().position(|one| one.0 == node.place && one.1 == own) {
            let names: Vec<&str> = self.open[at..].iter().map(|(_, name)| name.as_str()).collect();
            let cycle = names.join(" -> ");
            return Err(place.error(format!("`{own}` is made of itself: {cycle} -> {own}")));
        }
        if self.open.len() > DEEPEST {
            return Err(place.error(format!("participants nest deeper than {DEEPEST} levels")));
        }
        self.composite(node, site, Some(user))
    }

    /// Applies what a component or a participant says to the parts that it is made of.
    fn describe(&mut self, node: &Node, first: usize) -> Result<(), Problem> {
        let (parts, own) = (&mut self.assembly.parts[first..], keys(node)?);
        if parts.len() != 1
            && let Some(one) = node.named("stateView").chain(node.named("key")).next()
        {
            return Err(one.place.error(format!("`{}` is for an atomic participant", one.local())));
        }
        for part in parts {
            merge(&mut part.keys, own.iter().cloned())?;
            part.views.extend(node.named("stateView").cloned());
            for property in node.named("property") {
                let is_set = !matches!(setting(property).text(""), Ok("false" | "0"));
                match property.need(&["name"])? {
                    "virtual" => part.is_virtual = is_set,
                    "init" => part.is_initiator = is_set,
                    "stateViews" => part.chosen_views.extend(property.named("value").map(|one| {
                        let name = one.get("name").map_or_else(|| one.text(), str::to_owned);
                        (name.trim().to_owned(), one.place.clone())
                    })),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Applies a port's interface and binding. What an outer level says comes later, and wins.
    fn bind(&mut self, node: &Node, ports: &[usize]) -> Result<(), Problem> {
        node.allow(
            &["name", "promote", "target", "multiplicity", "listen", "requires", "policySets"],
            &["interface.wsdl", "binding.ws"],
        )?;
        let (interface, binding) = (node.only("interface.wsdl")?, node.only("binding.ws")?);
        let value = |of: Option<&Node>, name: &str| Some(text(&of?.place, of?.get(name)?.trim()));
        // `wsdlLocation` is a namespace and then a location.
        let wsdl = binding.into_iter().chain(interface).find_map(|of| {
            let location = of.get("wsdlLocation")?.split_whitespace().take(2).last()?;
            Some(text(&of.place, location))
        });
        for &port in ports {
            let port = &mut self.assembly.ports[port];
            let named = interface.and_then(|interface| interface.get("interface"));
            port.interface = named.map(str::to_owned).or(port.interface.take());
            port.wsdl = wsdl.clone().or(port.wsdl.take());
            port.element = value(binding, "wsdlElement").or(port.element.take());
            port.uri = value(binding, "uri").or(port.uri.take());
        }
        Ok(())
    }

    /// The ports that `component/port` names. A component with one of the kind needs no `/port`.
    fn find(
        &self,
        inside: &[(&str, Offered)],
        path: &str,
        is_service: bool,
        place: &Place,
    ) -> Result<Vec<usize>, Problem> {
        let (component, name) = path.split_once('/').unwrap_or((path, ""));
        let Some((_, offered)) = inside.iter().find(|(known, _)| *known == component) else {
            let help = did_you_mean(component, inside.iter().map(|(known, _)| *known));
            return Err(place.error(format!("there is no component `{component}`")).help(help));
        };
        let fits = |port: &usize| self.assembly.ports[*port].is_service == is_service;
        let all: Vec<_> = offered.iter().filter(|(_, ports)| ports.iter().all(fits)).collect();
        let found =
            all.iter().find(|(known, _)| known == name || name.is_empty() && all.len() == 1);
        found.map(|(_, ports)| ports.clone()).ok_or_else(|| {
            let kind = if is_service { "service" } else { "reference" };
            let help = did_you_mean(name, all.iter().map(|(known, _)| known.as_str()));
            place.error(format!("`{component}` has no {kind} `{name}`")).help(help)
        })
    }

    /// Reads each `wire`, and each reference that has a `target`.
    fn wires(&mut self, node: &Node, inside: &[(&str, Offered)]) -> Result<(), Problem> {
        for wire in node.named("wire") {
            wire.allow(&["source", "target", "listen"], &["key"])?;
            self.link(wire, wire.need(&["source"])?, wire.need(&["target"])?, inside)?;
        }
        for (component, (name, _)) in node.named("component").zip(inside) {
            for reference in component.named("reference") {
                let source = format!("{name}/{}", reference.need(&["name"])?);
                for target in reference.get("target").into_iter().flat_map(several) {
                    self.link(reference, &source, target, inside)?;
                }
            }
        }
        Ok(())
    }

    fn link(
        &mut self,
        node: &Node,
        source: &str,
        target: &str,
        inside: &[(&str, Offered)],
    ) -> Result<(), Problem> {
        let place = &node.place;
        let services = self.find(inside, target.trim(), true, place)?;
        let [to] = services[..] else {
            return Err(place.error(format!("`{target}` promotes several services")));
        };
        for from in self.find(inside, source.trim(), false, place)? {
            let listen = node.get("listen").map(|listen| text(place, listen));
            let [reference, service] = [from, to].map(|port| &self.assembly.ports[port]);
            if reference.part == service.part && listen.is_none() {
                return Err(place.error("this wire leads from a component to itself"));
            }
            if let (Some(wanted), Some(given)) = (&reference.interface, &service.interface)
                && wanted != given
            {
                let message = format!("`{source}` needs {wanted}, but `{target}` offers {given}");
                return Err(place.error(message));
            }
            let link = Link { place: place.clone(), ports: [from, to], listen, keys: keys(node)? };
            self.assembly.links.push(link);
        }
        Ok(())
    }
}

/// A list of `component/port`. With one `/` it is one name, even if that holds a space.
fn several(paths: &str) -> Vec<&str> {
    match paths.matches('/').count() {
        0 | 1 => vec![paths.trim()],
        _ => paths.split_whitespace().collect(),
    }
}
