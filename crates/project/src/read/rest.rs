//! Reads what a step says to a REST service.

use std::sync::Arc;

use http::Method;
use soapstone_arbiter::{Content, Direction, Form, Json, Literal, Matcher, Member, Rest, Spec};
use soapstone_contract::{Contract, Message, Messages, Node, Operation, Simple, Type, Value};
use soapstone_openapi::{Part, Route, Schema, decoded};
use soapstone_soap::{Name, escaped};
use soapstone_source::{Limits, Location, Memory, Place, Problem, Problems, did_you_mean};
use soapstone_template::Text;
use soapstone_yaml::{Data, Entry, Keys, Yaml};

use super::Reader;
use super::spec::Role;
use super::xml::literal_xml;

/// The types of XML Schema that JSON values are compared and respelt in.
const KINDS: [&str; 6] = ["anyType", "boolean", "integer", "decimal", "date", "dateTime"];

/// A contract of one operation that takes anything. It stands in where there is no WSDL.
#[derive(Clone)]
pub(super) struct Shell {
    pub(super) contract: Arc<Contract>,
    pub(super) any: Arc<Type>,
    kinds: Vec<Arc<Type>>,
}

/// A route as one step names it.
pub(super) struct Target {
    route: Arc<Route>,
    shell: Shell,
    /// The parameters that stand in its path and its query.
    given: Vec<Entry>,
}

impl Shell {
    pub(super) fn of(name: &str, place: &Place) -> Result<Self, Problem> {
        let (name, parts) = (
            escaped(name),
            KINDS.map(|kind| format!("<part name='{kind}' type='x:{kind}'/>")).concat(),
        );
        let wsdl = format!(
            "<definitions xmlns='http://schemas.xmlsoap.org/wsdl/' xmlns:s='http://schemas.xmlsoap.org/wsdl/soap/' \
             xmlns:x='http://www.w3.org/2001/XMLSchema' xmlns:t='urn:t' targetNamespace='urn:t'><message name='m'>{parts}</message>\
             <portType name='p'><operation name='{name}'><input message='t:m'/><output message='t:m'/></operation></portType>\
             <binding name='b' type='t:p'><s:binding transport='http://schemas.xmlsoap.org/soap/http'/><operation name='{name}'>\
             <input><s:body use='literal'/></input><output><s:body use='literal'/></output></operation></binding></definitions>"
        );
        let unfit = || place.error(format!("`{name}` cannot be the name of an operation"));
        let contract = Contract::load(
            &Location::parse("-"),
            &Memory::from_iter([("-", wsdl)]),
            Limits::default(),
        )
        .map_err(|_| unfit())?;
        let (node, mut problems) =
            (|value: Value<String>| Node { place: place.clone(), value }, Problems::default());
        let all = node(Value::Map(KINDS.map(|kind| (kind.to_owned(), node(Value::Nil))).into()));
        let shape = contract.bind(
            "Body",
            &contract.operations.first().ok_or_else(unfit)?.usable(place)?.input.body,
            all,
            &Arc::default(),
            &mut problems,
        );
        let kinds: Vec<Arc<Type>> = shape
            .fields
            .iter()
            .flat_map(|field| field.items.iter().flatten())
            .map(|item| item.kind.clone())
            .collect();
        Ok(Self { contract: contract.into(), any: kinds.first().ok_or_else(unfit)?.clone(), kinds })
    }

    fn kind(&self, name: &str) -> Arc<Simple> {
        let found = KINDS.iter().zip(&self.kinds).skip(1).find(|(known, _)| **known == name);
        found.and_then(|(_, kind)| kind.text.clone()).unwrap_or_else(|| Simple::untyped().into())
    }

    /// Finds each name that the schema lacks, unless the message is not held to that.
    fn bind(
        &self,
        name: &str,
        Node { place, value }: Node<Matcher>,
        part: &Part<'_>,
        problems: &mut Option<&mut Problems>,
    ) -> Member {
        let mut items = |nodes: Vec<Node<Matcher>>, part: &Part<'_>| {
            nodes.into_iter().map(|node| self.bind(name, node, part, problems)).collect()
        };
        let json = match value {
            Value::Nil | Value::Order(_) => Json::Null,
            Value::List(nodes) => Json::List(items(nodes, &part.item())),
            Value::Occurrences { count, any } => Json::Occurrences {
                count,
                any: items(
                    any,
                    &if part.types().any(|kind| kind == "array") {
                        part.item()
                    } else {
                        part.clone()
                    },
                ),
            },
            Value::Text(matcher) => {
                let mut types: Vec<&str> = part.types().collect();
                types.dedup();
                let (kind, form) = match (&types[..], part.format()) {
                    (["string"], Some("date")) => ("date", Form::Text),
                    (["string"], Some("date-time")) => ("dateTime", Form::Text),
                    (["string"], _) => ("", Form::Text),
                    (["number"], _) => ("decimal", Form::Bare),
                    (&[kind @ ("integer" | "boolean")], _) => (kind, Form::Bare),
                    _ => ("", Form::Unknown),
                };
                Json::Value { matcher, kind: self.kind(kind), form }
            }
            Value::Map(entries) => {
                let member = |(key, node): (String, Node<Matcher>)| {
                    let own = part.property(&key);
                    if let Some(problems) = problems.as_mut().filter(|_| own.is_none()) {
                        problems.push(
                            node.place
                                .error(format!("`{name}` has no field `{key}`"))
                                .help(did_you_mean(&key, part.names())),
                        );
                    }
                    self.bind(&key, node, &own.unwrap_or_default(), problems)
                };
                Json::Object(entries.into_iter().map(member).collect())
            }
        };
        Member { name: Name::new("", name), place, json }
    }
}

fn entry(key: &str, text: &str, place: &Place) -> Entry {
    Entry {
        key: key.into(),
        place: place.clone(),
        value: Yaml { place: place.clone(), data: Data::Text(decoded(text).into()) },
    }
}

impl Reader<'_> {
    /// `name` is an `operationId`, or a method and a path, whose variables are not filled in yet.
    pub(super) fn route(
        &mut self,
        provider: usize,
        name: &str,
        place: &Place,
    ) -> Result<Arc<Operation>, Problem> {
        let Some(routes) = &mut self.extras[provider].routes else {
            return Err(place.error("this is no REST service"));
        };
        let is_described = routes.all.iter().any(|route| route.is_described);
        let unknown = |routes: &[Arc<Route>]| {
            place
                .error(format!("the contract has no operation `{name}`"))
                .help(did_you_mean(name, routes.iter().map(|route| &*route.name)))
        };
        let (route, given) = match name.trim().split_once(" /") {
            None if is_described => (routes.all.iter().find(|route| *route.name == *name).ok_or_else(|| unknown(&routes.all))?.clone(), Vec::new()),
            None => return Err(place.error(format!("`{name}` is no route")).help("give the component a `wsdl`, or write a method and a path, such as GET /orders/${id}")),
            Some((method, rest)) => {
                let method: Method = method.trim().to_ascii_uppercase().parse().map_err(|_| place.error(format!("`{method}` is no HTTP method")))?;
                let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
                let path = format!("/{path}");
                let template = path.replace("${", "{");
                if !is_described && routes.all.iter().all(|route| (&route.method, &route.path) != (&method, &template)) {
                    template.replace(['{', '}'], "").parse::<http::uri::PathAndQuery>().map_err(|_| place.error(format!("`{path}` is no path: write a space as %20")))?;
                    routes.all.push(Route::undescribed(method.clone(), template.clone()).into());
                }
                let same = routes.all.iter().find(|route| (&route.method, &route.path) == (&method, &template));
                let route = same.or_else(|| Route::find(&routes.all, &method, &path)).ok_or_else(|| unknown(&routes.all))?;
                let in_path = route.read(&method, &path).into_iter().flatten().filter(|(_, text)| !text.starts_with('{'));
                let pairs = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('=').unwrap_or((pair, "")));
                (route.clone(), in_path.chain(pairs).map(|(name, text)| entry(&decoded(name), text, place)).collect())
            }
        };
        let shell = Shell::of(&route.name, place)?;
        let operation = shell.contract.operations[0].clone();
        self.extras[provider].targets.push(Target { route, shell, given });
        Ok(operation)
    }

    /// Fills in a spec, if its operation is a route's. Gives whether it is.
    pub(super) fn rest(
        &mut self,
        provider: usize,
        spec: &mut Spec,
        role: Role,
        keys: Keys<'_>,
    ) -> bool {
        let is_it =
            |target: &&Target| Arc::ptr_eq(&target.shell.contract.operations[0], &spec.operation);
        let Some(Target { route, shell, given }) =
            self.extras[provider].targets.iter().rfind(is_it)
        else {
            self.problems.extend(
                keys.get("params")
                    .map(|entry| entry.place.error("only a REST service takes `params`")),
            );
            return false;
        };
        let (route, shell, mut given) = (route.clone(), shell.clone(), given.clone());
        for key in ["fault", "headers", "responseHeaders", "attachments", "responseAttachments"] {
            self.problems.extend(keys.get(key).map(|entry| {
                entry
                    .place
                    .error(format!("a REST service has no `{key}`"))
                    .help("use `status` and `httpHeaders`")
            }));
        }
        let message = Message {
            header: shell.any.clone(),
            body: shell.any.clone(),
            ..spec.messages.input.clone()
        };
        (spec.contract, spec.messages) = (
            shell.contract.clone(),
            Messages { input: message.clone(), output: Some(message), ..spec.messages.clone() },
        );
        let status =
            keys.get("status").and_then(|entry| self.setting(entry).ok()?.parse::<u16>().ok());
        let is_request = spec.direction == Direction::Request;
        // A request that is meant to be refused may well be invalid.
        spec.validate &= !(is_request
            && role == Role::Stimulus
            && keys.get("validate").is_none()
            && status.is_some_and(|status| (400..500).contains(&status)));
        let mut body = keys.get(if is_request { "request" } else { "response" });
        let mut rest = Rest {
            route: route.clone(),
            parameters: Vec::new(),
            content: Content::Unsaid,
            limits: self.limits,
        };
        if is_request {
            let has_no_body = route.request.is_none()
                && matches!(route.method, Method::GET | Method::HEAD | Method::DELETE);
            let more = [keys.get("params"), body.take_if(|_| has_no_body)].into_iter().flatten();
            given.extend(
                more.flat_map(|entry| self.problems.keep(entry.map()).unwrap_or_default()).cloned(),
            );
            rest.parameters = given
                .iter()
                .filter_map(|entry| self.parameter(&route, &shell, entry, role, spec.validate))
                .collect();
        }
        let described = rest.described((!is_request).then(|| status.unwrap_or(route.success())));
        let (first, part) = (
            described.map_or("", |body| &body.media[0]),
            described.and_then(|body| body.schema.as_ref()).map(Schema::part).unwrap_or_default(),
        );
        let named = keys
            .map(
                if is_request { "httpHeaders" } else { "responseHttpHeaders" },
                &mut Problems::default(),
            )
            .iter()
            .find(|entry| entry.key.eq_ignore_ascii_case("content-type"));
        let media = named.and_then(|entry| entry.text().ok()).unwrap_or(first);
        let (prefixes, text) =
            (self.extras[provider].prefixes.clone(), body.and_then(|entry| entry.text().ok()));
        let content = match body {
            None => described
                .and_then(|body| body.example.as_ref())
                .filter(|_| role == Role::Stimulus && !is_request)
                .map_or(Content::Unsaid, |example| {
                    Content::Literal(Text::plain(example.to_string()))
                }),
            Some(entry)
                if role == Role::Stimulus
                    && text.is_some_and(|text| text.trim_start().starts_with(['{', '[', '<'])) =>
            {
                let written = self
                    .keep(|reader| reader.scope.compile(text.unwrap_or_default(), &entry.place))
                    .unwrap_or_default();
                match literal_xml(&entry.value) {
                    Some(_) => (spec.literal = Some(Literal::Envelope(written)), Content::Xml).1,
                    None => Content::Literal(written),
                }
            }
            Some(entry)
                if literal_xml(&entry.value).is_some() || soapstone_openapi::is_xml(media) =>
            {
                let xml = literal_xml(&entry.value)
                    .and_then(|xml| self.keep(|reader| reader.xml(xml, &entry.place, &prefixes)));
                let (node, prefixes) = xml.map_or_else(
                    || (self.node(&entry.value, role), prefixes),
                    |xml| (xml.body, xml.prefixes),
                );
                spec.body = Some(shell.contract.bind(
                    "Body",
                    &shell.any,
                    node,
                    &prefixes,
                    &mut self.problems,
                ));
                Content::Xml
            }
            Some(entry) => {
                let node = self.node(&entry.value, role);
                let is_text =
                    matches!(node.value, Value::Text(_)) && !soapstone_openapi::is_json(media);
                let member = shell.bind(
                    &entry.key,
                    node,
                    &part,
                    &mut spec.validate.then_some(&mut self.problems),
                );
                if is_text { Content::Text(member) } else { Content::Json(member) }
            }
        };
        spec.rest = Some(Rest { content, ..rest });
        true
    }

    fn parameter(
        &mut self,
        route: &Route,
        shell: &Shell,
        entry: &Entry,
        role: Role,
        is_strict: bool,
    ) -> Option<Member> {
        let described = route.parameter(&entry.key);
        if described.is_none()
            && route.is_described
            && is_strict
            && route.pieces().all(|piece| piece.1 != Some(&entry.key))
        {
            let help =
                did_you_mean(&entry.key, route.parameters.iter().map(|parameter| &*parameter.name));
            self.problems.push(
                entry
                    .place
                    .error(format!("`{}` has no parameter `{}`", route.name, entry.key))
                    .help(help),
            );
            return None;
        }
        let part = described
            .and_then(|parameter| parameter.schema.as_ref())
            .map(Schema::part)
            .unwrap_or_default();
        Some(shell.bind(&entry.key, self.node(&entry.value, role), &part, &mut None))
    }
}
