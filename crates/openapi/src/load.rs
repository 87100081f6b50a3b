//! [`Api`]: an OpenAPI document and the files that it refers to, read into routes.

use std::sync::{Arc, OnceLock};

use serde_json::Value;
use soapstone_source::{Documents, Limits, Location, Place, Problem};

use crate::schema::target;
use crate::{Body, Parameter, Route, Schema, is_json, is_xml};

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];
const MOST_FILES: usize = 10_000;

#[derive(Debug, Clone, Default)]
pub struct Api {
    pub routes: Vec<Arc<Route>>,
    /// The path of its first server, which callers put before each route's.
    pub base: String,
    /// The text of each of its documents.
    pub texts: Vec<String>,
    pub(crate) files: Vec<Location>,
    /// A list with the root of each file.
    pub(crate) document: Arc<Value>,
}

/// Points each reference into the list of all the files, which grows by those that are new.
fn link(node: &mut Value, from: &Location, files: &mut Vec<Location>) -> Result<(), String> {
    match node {
        Value::Array(items) => items.iter_mut().try_for_each(|item| link(item, from, files)),
        Value::Object(members) => members.iter_mut().try_for_each(|(key, value)| {
            let Some(reference) = value.as_str().filter(|_| key == "$ref") else {
                return if key == "example" { Ok(()) } else { link(value, from, files) };
            };
            let (file, pointer) = reference.split_once('#').unwrap_or((reference, ""));
            let file = if file.is_empty() { from.clone() } else { from.join_uri(file)? };
            let at = files
                .iter()
                .position(|known| *known == file)
                .unwrap_or_else(|| (files.len(), files.push(file)).0);
            *value = format!("#/{at}{pointer}").into();
            Ok(())
        }),
        _ => Ok(()),
    }
}

/// OpenAPI is YAML 1.2, in which `NO` is a country. A code such as `007` keeps its zeros, and one
/// anchor may serve any number of routes.
fn yaml() -> serde_saphyr::Options {
    serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        allow_numeric_underscores: false,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    }
}

struct Reader {
    document: Arc<Value>,
}

impl Reader {
    fn resolved<'v>(&'v self, node: &'v Value) -> &'v Value {
        std::iter::successors(Some(node), |node| target(&self.document, node))
            .take(32)
            .last()
            .unwrap_or(node)
    }

    fn schema(&self, own: Option<&Value>, is_request: bool) -> Option<Schema> {
        Some(Schema {
            document: self.document.clone(),
            own: own?.clone(),
            is_request,
            validator: OnceLock::new(),
        })
    }

    /// `listed` are the media types of Swagger 2.0, whose bodies hold their schema themselves.
    fn body(&self, node: &Value, listed: &Value, is_request: bool) -> Option<Body> {
        let (node, old) = (
            self.resolved(node),
            listed.as_array().into_iter().flatten().filter_map(Value::as_str),
        );
        let mut media: Vec<(&str, &Value)> = match node["content"].as_object() {
            Some(content) => content.iter().map(|(kind, own)| (kind.as_str(), own)).collect(),
            None => node.get("schema").map(|_| {
                old.chain(listed.is_null().then_some("application/json"))
                    .map(|kind| (kind, node))
                    .collect()
            })?,
        };
        media.sort_by_key(|(kind, _)| (!is_json(kind), !is_xml(kind)));
        let (kind, first) = *media.first()?;
        let schema = first.get("schema").filter(|_| is_json(kind) || kind == "*/*");
        let named = first["examples"]
            .as_object()
            .and_then(|all| all.values().next())
            .map(|one| self.resolved(one))
            .map(|one| one.get("value").unwrap_or(one));
        Some(Body {
            media: media.iter().map(|(kind, _)| (*kind).to_owned()).collect(),
            example: first
                .get("example")
                .or(named)
                .or_else(|| self.resolved(schema?).get("example"))
                .cloned(),
            schema: self.schema(schema, is_request),
            layouts: media
                .iter()
                .filter_map(|(kind, own)| {
                    Some(((*kind).to_owned(), self.schema(own.get("schema"), is_request)?))
                })
                .collect(),
            is_required: node["required"] == true,
        })
    }

    fn parameter(&self, name: &str, own: &Value) -> Parameter {
        let schema = own.get("schema").or(own.get("type").and(Some(own)));
        // Only the style `form` repeats the name unless it is told otherwise.
        let style = own["style"].as_str().or(own["collectionFormat"].as_str());
        let separator = match style {
            Some("spaceDelimited" | "ssv") => ' ',
            Some("pipeDelimited" | "pipes") => '|',
            Some("tsv") => '\t',
            _ => ',',
        };
        let is_joined = own["explode"].as_bool().map_or(
            separator != ',' || own["type"] == "array" && style != Some("multi"),
            |explode| !explode,
        );
        Parameter {
            name: name.into(),
            documentation: own["description"].as_str().map(Into::into),
            is_required: own["required"] == true,
            schema: self.schema(schema, true),
            separator: is_joined.then_some(separator),
        }
    }

    /// What one way to log in needs, by what each scheme is and not by its name.
    fn needs(&self, way: &Value) -> Vec<String> {
        let (root, mut needs) = (&self.document[0], Vec::new());
        let schemes = root.get("securityDefinitions");
        let schemes = schemes.unwrap_or(&root["components"]["securitySchemes"]);
        for (name, scopes) in way.as_object().into_iter().flatten() {
            let scheme = self.resolved(&schemes[name]);
            let words =
                ["type", "scheme", "in", "name"].iter().filter_map(|key| scheme[key].as_str());
            let words = words.collect::<Vec<_>>().join(" ").to_lowercase();
            needs.push(if words.is_empty() { name.clone() } else { words });
            let scopes = scopes.as_array().into_iter().flatten().filter_map(Value::as_str);
            needs.extend(scopes.map(|scope| format!("scope {scope}")));
        }
        needs
    }

    fn route(&self, path: &str, item: &Value, method: &str) -> Option<Route> {
        let (own, plain) = (
            item.get(method)?,
            Route::undescribed(method.to_ascii_uppercase().parse().ok()?, path.into()),
        );
        let given = [own, item]
            .into_iter()
            .filter_map(|holder| holder["parameters"].as_array())
            .flatten()
            .map(|one| self.resolved(one));
        let mut parameters: Vec<Parameter> = Vec::new();
        for one in given.clone().filter(|one| one["in"] == "path" || one["in"] == "query") {
            let name = one["name"]
                .as_str()
                .filter(|name| parameters.iter().all(|known| known.name != *name));
            parameters.extend(name.map(|name| self.parameter(name, one)));
        }
        let others = given.clone().filter_map(|one| {
            let place =
                one["in"].as_str().filter(|at| !matches!(*at, "path" | "query" | "body"))?;
            Some((place.to_owned(), self.parameter(one["name"].as_str()?, one)))
        });
        let listed = |key: &str| own.get(key).unwrap_or(&self.document[0][key]);
        let request = own.get("requestBody").or(given.clone().find(|one| one["in"] == "body"));
        let ways = listed("security").as_array().into_iter().flatten();
        let responses = own["responses"].as_object().into_iter().flatten();
        let headers = responses.clone().flat_map(|(status, one)| {
            let all = self.resolved(one)["headers"].as_object().into_iter().flatten();
            all.filter(|(name, _)| !name.eq_ignore_ascii_case("content-type"))
                .map(|(name, header)| (status.clone(), self.parameter(name, self.resolved(header))))
        });
        Some(Route {
            name: own["operationId"].as_str().map_or(plain.name.clone(), Into::into),
            is_described: true,
            documentation: own["summary"].as_str().or(own["description"].as_str()).map(Into::into),
            parameters,
            others: others.collect(),
            response_headers: headers.collect(),
            security: ways.map(|way| self.needs(way)).collect(),
            request: request.and_then(|request| self.body(request, listed("consumes"), true)),
            responses: responses
                .map(|(status, one)| (status.clone(), self.body(one, listed("produces"), false)))
                .collect(),
            ..plain
        })
    }
}

impl Api {
    pub fn load(
        location: &Location,
        documents: &dyn Documents,
        limits: Limits,
    ) -> Result<Self, Problem> {
        let (mut files, mut roots, mut texts) =
            (vec![location.clone()], Vec::new(), Vec::<String>::new());
        while let Some(file) = files.get(roots.len()).cloned() {
            let at = |line: usize| Place::new(file.name(), line);
            let left = limits.contract.saturating_sub(texts.iter().map(String::len).sum());
            let document = documents
                .read(&file, left)
                .map_err(|cause| at(0).error(format!("cannot be read: {cause}")))?;
            let text = document.text()?.into_owned();
            let mut root: Value = match text.trim_start().starts_with('{') {
                true => serde_json::from_str(&text).map_err(|error| {
                    at(error.line()).error(format!("this is not valid JSON: {error}"))
                })?,
                false => serde_saphyr::from_str_with_options(&text, yaml()).map_err(|error| {
                    let line = error.location().map_or(0, |found| found.line() as usize);
                    at(line).error(format!(
                        "this is not valid YAML: {}",
                        error.to_string().lines().next().unwrap_or_default()
                    ))
                })?,
            };
            link(&mut root, &file, &mut files).map_err(|cause| at(0).error(cause))?;
            if files.len() > MOST_FILES {
                return Err(at(0).error(format!("the contract has over {MOST_FILES} files")));
            }
            roots.push(root);
            texts.push(text);
        }
        let reader = Reader { document: Arc::new(roots.into()) };
        let root = &reader.document[0];
        let paths = root["paths"]
            .as_object()
            .filter(|_| root.get("openapi").or(root.get("swagger")).is_some());
        let paths = paths.ok_or_else(|| {
            Place::new(location.name(), 0)
                .error("this is no OpenAPI document: it needs `openapi` and `paths`")
        })?;
        let routes = paths.iter().flat_map(|(path, item)| {
            METHODS.map(|method| reader.route(path, reader.resolved(item), method))
        });
        let server =
            root["servers"][0]["url"].as_str().or(root["basePath"].as_str()).unwrap_or_default();
        let base = server
            .split_once("//")
            .map_or(server, |(_, rest)| rest.find('/').map_or("", |at| &rest[at..]));
        Ok(Self {
            routes: routes.flatten().map(Arc::new).collect(),
            base: base.trim_end_matches('/').into(),
            texts,
            files,
            document: reader.document.clone(),
        })
    }
}
