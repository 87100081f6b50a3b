//! Reads the components and the wires.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Uri};
use soapstone_arbiter::{Dialect, Routes};
use soapstone_contract::{Contract, Operation, Prefixes, Selector, XPath};
use soapstone_openapi::Api;
use soapstone_soap::Version;
use soapstone_source::{Access, Accessed, Location, Place, Problem, did_you_mean, endpoint};
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use super::Reader;
use super::rest::{Shell, Target};
use super::setting::{header_name, plain_name};
use crate::grammar::components::{COMPONENT, RESET, STATE, WIRE};
use crate::{Component, Secrets, Wire};

pub(super) struct Extras {
    /// The contract's own prefixes, and over them the project's.
    pub(super) prefixes: Arc<Prefixes>,
    dialect: Option<Dialect>,
    named: BTreeMap<Arc<str>, Vec<Arc<Operation>>>,
    /// A REST service has these, and steps may add to them.
    pub(super) routes: Option<Routes>,
    pub(super) targets: Vec<Target>,
    /// It has the key `virtual`, so another environment may make it so.
    pub(super) may_be_virtual: bool,
}

impl Reader<'_> {
    pub(super) fn architecture(&mut self, keys: Keys<'_>, base: &Location) {
        for entry in keys.map("components", &mut self.problems) {
            if self.component(entry, base).is_none() {
                self.unreadable.insert(entry.key.to_string());
            }
        }
        for component in &self.components {
            if let Some(region) = component
                .region
                .as_ref()
                .filter(|region| self.components.iter().any(|other| *other.name == ***region))
            {
                self.problems.push(
                    component
                        .place
                        .error(format!("the region `{region}` has the name of a component")),
                );
            }
        }
        for wire in keys.list("wires", &mut self.problems) {
            let wire = self.wire(wire, base);
            self.wires.extend(wire);
        }
    }

    /// The component with this name. One that could not be read gives `None` and no new problem.
    pub(super) fn component_named(&mut self, name: &str, place: &Place) -> Option<usize> {
        let found = self.components.iter().position(|component| *component.name == *name);
        if found.is_none() && !self.unreadable.contains(name) {
            let known = self
                .components
                .iter()
                .map(|c| &*c.name)
                .chain(self.unreadable.iter().map(String::as_str));
            self.problems.push(
                place
                    .error(format!("there is no component `{name}`"))
                    .help(did_you_mean(name, known)),
            );
        }
        found
    }

    fn component(&mut self, entry: &Entry, base: &Location) -> Option<()> {
        let (place, name) = (&entry.place, &entry.key);
        self.problems.keep(plain_name(entry, "a component", &['.', '/']))?;
        let keys = entry.value.keys("a component", &COMPONENT, &mut self.problems);
        let is_virtual = self.optional(keys, "virtual", Self::flag).unwrap_or(false);
        // One that cannot be read stands in as some address, so that the rest is still checked.
        let endpoint = (!is_virtual)
            .then(|| self.optional(keys, "endpoint", Self::endpoint).unwrap_or_default());
        if !is_virtual && keys.lacks("endpoint", &COMPONENT) {
            let problem = place.error(format!("`{name}` needs an `endpoint`, or `virtual: true`"));
            self.problems.push(
                problem.help("the address in a WSDL is never called, since it is often production"),
            );
        }
        let mut http_headers = HeaderMap::new();
        for header in keys.map("httpHeaders", &mut self.problems) {
            let text = header.text().ok().filter(|_| Secrets::is_secret_name(&header.key));
            let text = text.and_then(|text| self.scope.compile(text, &header.place).ok());
            self.secrets.extend(text.into_iter().flat_map(|text| text.split().1));
            http_headers.extend(self.keep(|reader| {
                let value = HeaderValue::from_bytes(reader.setting(header)?.as_bytes());
                let value = value
                    .map_err(|_| header.place.error("an HTTP header cannot hold a line break"))?;
                Ok((header_name(header)?, value))
            }));
        }
        let selector = Selector {
            port: self.optional(keys, "port", Self::setting),
            binding: self.optional(keys, "binding", Self::setting),
            version: self.optional(keys, "soap", |reader, entry| {
                reader.setting(entry)?.parse::<Version>().map_err(|cause| entry.place.error(cause))
            }),
        };
        let access = Arc::new(self.access(keys, base));
        let dialect = self.dialect(keys, base);
        let (contract, operations, api) = match (keys.get("wsdl"), keys.get("openapi")) {
            (Some(wsdl), None) => {
                let contract = self.contract(wsdl, base, &access)?;
                (contract.clone(), self.problems.keep(contract.select(&selector, place))?, None)
            }
            (Some(_), Some(entry)) => self
                .problems
                .keep(Err(entry.place.error("a component has `wsdl` or `openapi`, not both")))?,
            (None, entry) => {
                let soap_only = [
                    "port",
                    "binding",
                    "soap",
                    "security",
                    "addressing",
                    "replyTo",
                    "mtom",
                    "charset",
                ]
                .into_iter()
                .filter_map(|key| keys.get(key));
                self.problems.extend(soap_only.map(|entry| {
                    entry
                        .place
                        .error(format!("`{}` is for SOAP, and `{name}` has no `wsdl`", entry.key))
                }));
                let api = self.keep(|reader| {
                    entry.map_or(Ok(Api::default()), |entry| reader.api(entry, base, &access))
                })?;
                (self.problems.keep(Shell::of(name, place))?.contract, Vec::new(), Some(api))
            }
        };
        let base_path = |listed: String| {
            endpoint
                .as_ref()
                .map_or(listed, |endpoint| endpoint.path().trim_end_matches('/').into())
        };
        let (routes, texts) = api
            .map(|api| (Routes { all: api.routes, base: base_path(api.base) }, api.texts))
            .unzip();
        let texts = texts.unwrap_or_default();
        let usable = operations.iter().find_map(|operation| operation.messages.as_ref().ok());
        let mut prefixes =
            contract.prefixes(usable.map_or(Version::Soap11, |messages| messages.version));
        prefixes.extend(self.namespaces.clone());
        // A component that is virtual in one environment has no state there.
        let state = keys.get("state").filter(|_| !is_virtual);
        let region = self.optional(keys, "region", Self::setting);
        let build = self.optional(keys, "build", Self::setting);
        let machine = self.optional(keys, "machine", |reader, entry| {
            base.join(&reader.setting(entry)?).map_err(|cause| entry.place.error(cause))
        });
        self.extras.push(Extras {
            prefixes: prefixes.into(),
            may_be_virtual: keys.get("virtual").is_some(),
            dialect,
            routes,
            named: Operation::by_name(&operations),
            targets: Vec::new(),
        });
        self.components.push(Component {
            name: (**name).into(),
            place: place.clone(),
            contract,
            operations,
            endpoint,
            access,
            dialect: None,
            texts,
            http_headers,
            stateful: state.is_some(),
            reset: None,
            region,
            build,
            stubs: Vec::new(),
            machine,
            state: [None, None],
        });
        if let Some(entry) = keys.get("replyTo").filter(|_| !is_virtual) {
            let (own, listen) =
                (self.components.len() - 1, self.keep(|reader| reader.listen(entry)));
            self.wires.push(Wire {
                from: own,
                to: own,
                place: entry.place.clone(),
                listen,
                tls: None,
                correlate: None,
            });
        }
        let own = self.components.len() - 1;
        self.components[own].stubs =
            keys.get("stubs").map(|entry| self.stubs(own, entry)).unwrap_or_default();
        state.into_iter().for_each(|state| self.state(self.components.len() - 1, &state.value));
        Some(())
    }

    /// Gives each component its dialect, now that all its routes are known.
    pub(super) fn finish_components(&mut self) {
        for (component, Extras { dialect, routes, .. }) in
            self.components.iter_mut().zip(&mut self.extras)
        {
            let is_plain = dialect.is_none() && routes.is_none();
            component.dialect = (!is_plain).then(|| {
                Dialect { routes: routes.take(), ..dialect.take().unwrap_or_default() }.into()
            });
        }
    }

    /// The operation or the route that an entry names. `name` is its text, after any component.
    pub(super) fn operation(
        &mut self,
        provider: usize,
        name: &str,
        place: &Place,
    ) -> Result<Arc<Operation>, Problem> {
        match self.extras[provider].routes {
            Some(_) if name.contains(" /") => self.route(provider, name, place),
            Some(_) => self.route(provider, &self.scope.constant(name, place)?, place),
            None => {
                let name = self.scope.constant(name, place)?;
                let alike = self.extras[provider].named.get(&*name);
                Operation::find(
                    alike.unwrap_or(&self.components[provider].operations),
                    &name,
                    place,
                )
            }
        }
    }

    fn api(&self, entry: &Entry, base: &Location, access: &Access) -> Result<Api, Problem> {
        let home = base.join(&self.setting(entry)?).map_err(|cause| entry.place.error(cause))?;
        self.keeper
            .api(&home, &Accessed { documents: self.documents, access, home: &home }, self.limits)
            .map_err(|problem| match problem.place.line {
                0 => entry.place.error(format!("{}: {}", problem.place, problem.message)),
                _ => problem,
            })
    }

    fn endpoint(&self, entry: &Entry) -> Result<Uri, Problem> {
        let text = self.setting(entry)?;
        endpoint(&text).map_err(|cause| {
            entry.place.error(format!("`{}` is no endpoint: {cause}", Location::parse(&text)))
        })
    }

    fn contract(
        &mut self,
        entry: &Entry,
        base: &Location,
        access: &Access,
    ) -> Option<Arc<Contract>> {
        let location = self.keep(|reader| {
            let written = reader.setting(entry)?;
            let model = reader.origins.get(&entry.place.file);
            let found = model.map_or_else(|| base.join(&written), |model| model.join_uri(&written));
            found.map_err(|cause| entry.place.error(cause))
        })?;
        if !self.contracts.contains_key(&location) {
            let loaded = self.keeper.contract(
                &location,
                &Accessed { documents: self.documents, access, home: &location },
                self.limits,
            );
            let problems =
                loaded.as_ref().map_or_else(Clone::clone, |contract| contract.warnings.clone());
            // A file that is not there has no line of its own to point at.
            self.problems.extend(problems.into_iter().map(|problem| match problem.place.line {
                0 => entry.place.error(format!("{}: {}", problem.place, problem.message)),
                _ => problem,
            }));
            self.contracts.insert(location.clone(), loaded.ok());
        }
        self.contracts.get(&location)?.clone()
    }

    fn state(&mut self, component: usize, yaml: &Yaml) {
        let keys = yaml.keys("`state`", &STATE, &mut self.problems);
        let operation = |reader: &mut Self, entry: &Entry| {
            reader.operation(component, entry.text()?, &entry.place)
        };
        let [set, get] = ["set", "get"].map(|key| {
            keys.get(key).and_then(|entry| self.keep(|reader| operation(reader, entry)))
        });
        self.components[component].state = [set, get];
        let Some(reset) = keys.get("reset") else { return };
        let (name, request) = match reset.value.data {
            Data::Map(_) => {
                let keys = reset.value.keys("`reset`", &RESET, &mut self.problems);
                (keys.get("call").unwrap_or(reset), keys.get("request"))
            }
            _ => (reset, None),
        };
        if let Some(operation) = self.keep(|reader| operation(reader, name)) {
            let keys = Keys(request.map(std::slice::from_ref).unwrap_or_default());
            self.components[component].reset =
                self.side_call(component, &operation, keys, &reset.place);
        }
    }

    fn wire(&mut self, yaml: &Yaml, base: &Location) -> Option<Wire> {
        let place = yaml.place.clone();
        let keys = yaml.keys("a wire", &WIRE, &mut self.problems);
        let [from, to] = ["from", "to"].map(|key| {
            if keys.lacks(key, &WIRE) {
                self.problems.push(place.error(format!("a wire needs `{key}`")));
            }
            let entry = keys.get(key)?;
            let name = self.keep(|reader| reader.setting(entry))?;
            self.component_named(&name, &entry.place)
        });
        let listen = (!keys.lacks("listen", &WIRE))
            .then(|| self.optional(keys, "listen", Self::listen).unwrap_or_default());
        let (from, to) = (from?, to?);
        let correlate = self.optional(keys, "correlate", |reader, entry| {
            let name = reader.setting(entry)?;
            if !name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
                return Err(entry.place.error("`correlate` is the plain name of one field"));
            }
            let xpath = XPath::parse(&[&name], &Prefixes::new())
                .map_err(|cause| entry.place.error(cause))?;
            match reader.components[to]
                .contract
                .survey(&xpath, None)
                .mistakes
                .pop()
                .filter(|_| reader.extras[to].routes.is_none())
            {
                Some((mistake, help)) => Err(entry.place.error(mistake).help(help)),
                None => Ok(name),
            }
        });
        let tls = keys.get("tls").and_then(|entry| self.wire_tls(entry, base));
        let wire = Wire { from, to, place, listen, tls, correlate };
        self.problems.keep(self.fits(&wire));
        Some(wire)
    }

    /// A host and a port. A port alone is on loopback.
    fn listen(&self, entry: &Entry) -> Result<String, Problem> {
        let text = self.setting(entry)?;
        let address = text
            .trim()
            .trim_start_matches("http://")
            .trim_start_matches("https://")
            .trim_end_matches('/');
        let (host, port) = address.rsplit_once(':').unwrap_or(("", address));
        let host = if host.is_empty() || host == "localhost" { "127.0.0.1" } else { host };
        let port = port.parse::<u16>().ok().filter(|&port| port > 0 && !host.contains('/'));
        port.map(|port| format!("{host}:{port}")).ok_or_else(|| {
            entry
                .place
                .error(format!("`{text}` is not an address to listen on"))
                .help("write a host and a port, such as 127.0.0.1:9102")
        })
    }

    fn fits(&self, wire: &Wire) -> Result<(), Problem> {
        let (from, to) = (&self.components[wire.from], &self.components[wire.to]);
        let listen = wire.listen.as_deref().filter(|listen| !listen.is_empty());
        let is_at = |component: &&Component| {
            let authority = component.endpoint.as_ref().and_then(Uri::authority);
            authority
                .is_some_and(|at| Some(&*at.as_str().replace("localhost", "127.0.0.1")) == listen)
        };
        let twin = self.wires.iter().find(|other| (other.from, other.to) == (wire.from, wire.to));
        let rival = self.wires.iter().find(|other| listen.is_some() && other.listen == wire.listen);
        let (message, help) = match (twin, rival, self.components.iter().find(is_at)) {
            (Some(twin), ..) => (format!("this wire is also at {}", twin.place), ""),
            (_, Some(rival), _) => (
                format!("the wire at {} listens on this address too", rival.place),
                "each wire needs its own, which tells who is calling",
            ),
            (.., Some(component)) => (
                format!("this is the address of `{}` itself", component.name),
                "choose a free port, and point the caller at it",
            ),
            _ if to.is_virtual() && !from.is_virtual() && wire.listen.is_none() => {
                (format!("`{}` is virtual, so this wire needs `listen`", to.name), "")
            }
            _ => return Ok(()),
        };
        Err(wire.place.error(message).help(help))
    }
}
