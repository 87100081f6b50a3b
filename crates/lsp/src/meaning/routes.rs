//! [`Json`]: a place in a REST message, and the members and values that OpenAPI allows there.

use serde_json::Value;
use soapstone_openapi::{Api, Body, Part, Route, Schema};
use soapstone_project::Secrets;
use soapstone_project::grammar::Content;

use super::item::{Item, Kind, Target};

const FACETS: &[&str] = &[
    "format",
    "pattern",
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "nullable",
    "readOnly",
    "writeOnly",
    "default",
];

#[derive(Clone)]
pub(crate) struct Json<'a> {
    api: &'a Api,
    route: &'a Route,
    /// `None` for the route's parameters.
    part: Option<Part<'a>>,
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

fn listed(part: &Part<'_>) -> Vec<String> {
    let all =
        part.keyword("enum").filter_map(Value::as_array).flatten().chain(part.keyword("const"));
    all.filter(|value| !value.is_null()).map(plain).collect()
}

/// The route of an `operationId`, or of a method and a path.
pub(crate) fn find<'a>(api: &'a Api, name: &str) -> Option<&'a Route> {
    let by_path = || {
        let (method, rest) = name.trim().split_once(" /")?;
        let method: http::Method = method.trim().to_ascii_uppercase().parse().ok()?;
        Route::find(&api.routes, &method, &format!("/{rest}"))
    };
    api.routes.iter().find(|route| *route.name == *name).or_else(by_path).map(|route| &**route)
}

pub(crate) fn item<'a>(api: &'a Api, route: &'a Route, label: String) -> Item<'a> {
    Item::new(label, Kind::Operation)
        .detail(format!("{} {}", route.method, route.path))
        .at(Target::Trail(Box::new(|| api.trail_of_route(route))))
        .quoting(route.documentation.as_ref())
        .listing("Parameters", route.parameters.iter().map(|parameter| &parameter.name))
        .listing("Statuses", route.responses.iter().map(|(status, _)| status))
}

/// Each route by its `operationId`, and then by its method and path.
pub(crate) fn items(api: &Api) -> Vec<Item<'_>> {
    let named = api.routes.iter().filter(|route| !route.name.contains(" /"));
    let named = named.map(|route| item(api, route, route.name.to_string()));
    let path = |route: &Route| format!("{} {}", route.method, route.path.replace('{', "${"));
    named.chain(api.routes.iter().map(|route| item(api, route, path(route)))).collect()
}

impl<'a> Json<'a> {
    pub(crate) fn of(
        api: &'a Api,
        route: &'a Route,
        content: Content,
        status: Option<u16>,
    ) -> Option<Self> {
        let part = |body: Option<&'a Body>| body?.schema.as_ref().map(Schema::part);
        let part = match content {
            Content::Parameters => None,
            Content::Request
                if route.request.is_none()
                    && (route.method.is_safe() || route.method == "DELETE") =>
            {
                None
            }
            Content::Request => Some(part(route.request.as_ref())?),
            Content::Response => Some(part(route.response(status.unwrap_or(route.success()))?)?),
            _ => return None,
        };
        Some(Self { api, route, part })
    }

    pub(crate) fn child(&self, key: &str) -> Option<Self> {
        let part = match &self.part {
            Some(part) => part.property(key)?,
            None => self.route.parameter(key)?.schema.as_ref()?.part(),
        };
        Some(Self { part: Some(part), ..*self })
    }

    /// One of a list's items. Anything else stays as it is.
    pub(crate) fn item(self) -> Self {
        match &self.part {
            Some(part) if part.keyword("items").next().is_some() => {
                Self { part: Some(part.item()), ..self }
            }
            _ => self,
        }
    }

    pub(crate) fn has_text(&self) -> bool {
        self.part.as_ref().is_some_and(|part| part.names().next().is_none())
    }

    fn field(name: &str, part: &Part<'_>, is_required: bool) -> Item<'a> {
        let mut types: Vec<&str> = part.types().collect();
        types.dedup();
        let types = if types.is_empty() { "any type".into() } else { types.join(" or ") };
        let facet = |key: &&str| Some(format!("{key} {}", plain(part.keyword(key).next()?)));
        let facets =
            FACETS.iter().filter(|key| **key != "default" || !Secrets::is_secret_name(name));
        Item::new(name, Kind::Field)
            .detail(format!("{types}, {}", if is_required { "required" } else { "optional" }))
            .quoting(part.keyword("description").find_map(Value::as_str))
            .listing("Held to", facets.filter_map(facet))
            .listing("Values", listed(part))
    }

    pub(crate) fn keys(&self) -> Vec<Item<'a>> {
        let Self { api, route, .. } = *self;
        let Some(part) = &self.part else {
            let all = route.parameters.iter().map(|one| {
                let part = one.schema.as_ref().map(Schema::part).unwrap_or_default();
                let is_told = part.keyword("description").next().is_some();
                Self::field(&one.name, &part, one.is_required)
                    .quoting(one.documentation.as_ref().filter(|_| !is_told))
                    .at(Target::Trail(Box::new(move || api.trail_of_parameter(route, &one.name))))
            });
            return all.collect();
        };
        let required: Vec<&Value> =
            part.keyword("required").filter_map(Value::as_array).flatten().collect();
        let member = |name: &str| {
            let own = part.property(name)?;
            let item = Self::field(name, &own, required.iter().any(|one| *one == name));
            Some(item.at(Target::Trail(Box::new(move || api.trail_of_field(route, &own)))))
        };
        part.names().filter_map(member).collect()
    }

    pub(crate) fn values(&self) -> Vec<Item<'a>> {
        let Some(part) = &self.part else { return Vec::new() };
        let flags =
            ["true", "false"].into_iter().filter(|_| part.types().any(|kind| kind == "boolean"));
        let all = listed(part).into_iter().chain(flags.map(Into::into));
        all.map(|value| Item::new(value, Kind::Listed)).collect()
    }
}
