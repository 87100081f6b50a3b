//! Reads the messages of a REST service.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use soapstone_arbiter::Packet;
use soapstone_author::Yaml;
use soapstone_openapi::{Body, decoded};
use soapstone_project::Component;
use soapstone_soap::Tree;
use soapstone_source::Limits;

use crate::exchange::{Effect, Exchange, is_secret};
use crate::form::literal;
use crate::walk::{gone, joined, piece, values};

/// A text as it stands between JSON's quotes.
pub(crate) fn in_quotes(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// One JSON body, both as a map and as its own text in pieces.
#[derive(Default)]
struct Json {
    pieces: Vec<Yaml>,
    /// A map would not be sent as this text, unless a schema types its values.
    needs_types: bool,
    /// Nor would it with one.
    is_lossy: bool,
}

impl Json {
    fn read(&mut self, name: &str, raw: &RawValue, room: usize) -> Option<Yaml> {
        let (text, room) = (raw.get(), room.checked_sub(1)?);
        let mut inside: Vec<(Option<String>, &RawValue)> = match text.as_bytes().first()? {
            b'{' => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
                members.into_iter().map(|(key, value)| (Some(key), value)).collect()
            }
            b'[' => {
                serde_json::from_str::<Vec<_>>(text).ok()?.into_iter().map(|v| (None, v)).collect()
            }
            b'"' => {
                let value: String = serde_json::from_str(text).ok()?;
                self.needs_types |= serde_json::from_str::<&RawValue>(&value).is_ok();
                self.pieces.extend([Yaml::text("\""), piece(name, &value), Yaml::text("\"")]);
                return Some(Yaml::Value(value));
            }
            b'n' => return (self.pieces.push(Yaml::text("null")), Some(Yaml::Null)).1,
            _ => return (self.pieces.push(piece(name, text)), Some(Yaml::Value(text.into()))).1,
        };
        inside.sort_by_key(|(_, value)| value.get().as_ptr());
        self.pieces.push(Yaml::text(&text[..1]));
        let (mut members, mut items) = (Vec::new(), Vec::new());
        for (at, (key, value)) in inside.into_iter().enumerate() {
            let before = key.as_ref().map(|key| format!("\"{}\": ", in_quotes(key)));
            let before = [if at == 0 { "" } else { ", " }, &before.unwrap_or_default()].concat();
            self.pieces.push(Yaml::Text(Yaml::verbatim(&before)));
            let value = self.read(key.as_deref().unwrap_or(name), value, room)?;
            match key {
                // It would be taken for a matcher, or for YAML's merge key.
                Some(key) if key.starts_with(['$', '\0']) || key == "<<" => self.is_lossy = true,
                Some(key) => members.push((key, value)),
                None => items.push(value),
            }
        }
        self.pieces.push(Yaml::text(&text[text.len() - 1..]));
        Some(if text.starts_with('{') { Yaml::Map(members) } else { Yaml::List(items) })
    }
}

/// A body as a stimulus, if it can be one, and as an oracle. `None` if there is none.
fn body(packet: &Packet, described: Option<&Body>, limits: Limits) -> Option<[Yaml; 2]> {
    let text = Some(packet.text(limits)).filter(|text| !text.is_empty())?;
    let (mut json, media) = (Json::default(), packet.header("content-type").unwrap_or_default());
    let raw = serde_json::from_str::<&RawValue>(&text)
        .ok()
        .filter(|raw| raw.get().starts_with(['{', '[']));
    if let Some(map) = raw.and_then(|raw| json.read("item", raw, limits.depth.min(100))) {
        let is_typed = described.is_some_and(|body| body.schema.is_some());
        let is_map = !json.is_lossy && (is_typed || !json.needs_types);
        return Some([if is_map { map.clone() } else { joined(2, json.pieces) }, map]);
    }
    if let Some(tree) = Tree::parse(&text, limits.depth).ok().filter(|_| !media.contains("html")) {
        let xml = literal([tree.root()].into_iter());
        return Some([xml.clone(), xml]);
    }
    let is_text = ["text/plain", "urlencoded"].iter().any(|kind| media.contains(kind))
        && !text.trim_start().starts_with(['<', '{', '['])
        && !text.contains('\u{FFFD}');
    let value = if is_text { Yaml::Value(text) } else { gone() };
    Some([value.clone(), value])
}

impl Exchange {
    fn learn_fields(&mut self, message: &Yaml) {
        values(message, "", &mut |name, value| {
            self.secrets.extend(is_secret(name, value).then(|| value.to_owned()))
        });
    }

    pub(crate) fn rest_request(&mut self, provider: &Component, packet: &Packet, limits: Limits) {
        let Some((routes, (method, target))) = provider.routes().zip(packet.line.as_ref()) else {
            return;
        };
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let route = routes.of(packet).filter(|route| route.is_described);
        let mut params = Vec::<(String, Vec<Yaml>)>::new();
        let mut add = |name: String, value: String| match params.iter_mut().find(|p| p.0 == name) {
            Some((_, all)) => all.push(Yaml::Value(value)),
            None => params.push((name, vec![Yaml::Value(value)])),
        };
        let name = match route {
            Some(route) => {
                let found = route.read(method, path).into_iter().flatten();
                found.for_each(|(name, value)| add(name.into(), decoded(value)));
                route.name.to_string()
            }
            None if routes.all.iter().any(|route| route.is_described) => {
                return self.spoil(format!("its contract has no route for a {method}"), false);
            }
            None => {
                // With no contract, a step of the path is a value if it looks like no word.
                let mut names = (1..).map(|n| if n == 1 { "id".into() } else { format!("id{n}") });
                let step = |step: &str| {
                    let word = step
                        .strip_prefix('v')
                        .map_or(step, |rest| rest.trim_start_matches(char::is_numeric));
                    match word.len() < 24
                        && word.chars().all(|c| c.is_ascii_alphabetic() || "-_.".contains(c))
                    {
                        true => step.to_owned(),
                        false => {
                            let name: String = names.next().unwrap_or_default();
                            add(name.clone(), decoded(step));
                            format!("{{{name}}}")
                        }
                    }
                };
                format!("{method} {}", path.split('/').map(step).collect::<Vec<_>>().join("/"))
            }
        };
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let [name, value] = [name, value].map(|text| decoded(&text.replace('+', " ")));
            let separator = route.and_then(|route| route.parameter(&name)?.separator);
            value.split(|c| Some(c) == separator).for_each(|one| add(name.clone(), one.into()));
        }
        let one_or_many = |(name, mut all): (String, Vec<Yaml>)| {
            (name, if all.len() == 1 { all.remove(0) } else { Yaml::List(all) })
        };
        let params = (!params.is_empty())
            .then(|| ("params", Yaml::map(params.into_iter().map(one_or_many))));
        let described = route.and_then(|route| route.request.as_ref());
        let [sent, expected] =
            body(packet, described, limits).map_or([None, None], |both| both.map(Some));
        let keys = |body: Option<Yaml>| {
            Yaml::map(params.clone().into_iter().chain(body.map(|body| ("request", body))))
        };
        let (is_whole, sent) = (sent != Some(gone()), keys(sent));
        self.learn_fields(&sent);
        (self.stimulus, self.oracle) = (is_whole.then_some(sent), Some(keys(expected)));
        self.label = format!("{}.{name}", provider.name);
        self.effect = if method.is_safe() { Effect::Reads } else { Effect::Unknown };
        self.route = route.cloned();
    }

    pub(crate) fn rest_response(&mut self, provider: &Component, packet: &Packet, limits: Limits) {
        let Some(status) = packet.status.filter(|_| provider.routes().is_some()) else { return };
        let described = self.route.as_ref().and_then(|route| route.response(status.as_u16())?);
        let found = body(packet, described, limits).map(|[sent, expected]| {
            ("response", if provider.is_virtual() { sent } else { expected })
        });
        let answer = Yaml::map([("status", Yaml::text(status.as_str()))].into_iter().chain(found));
        self.learn_fields(&answer);
        self.answer = Some(answer);
    }
}
