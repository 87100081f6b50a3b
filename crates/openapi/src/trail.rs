//! [`Trail`]: where a route, a parameter or a field is written in a contract.

use serde_json::Value;
use soapstone_source::Location;

use crate::{Api, Part, Route};

/// A document, and the keys and positions that lead from its root to a value.
pub type Trail<'a> = (&'a Location, Vec<String>);

/// The way to the first value that fits, from its end to its start.
fn search(node: &Value, fits: &dyn Fn(&Value) -> bool) -> Option<Vec<String>> {
    let below = |step: &dyn ToString, child: &Value| {
        search(child, fits).map(|steps| [steps, vec![step.to_string()]].concat())
    };
    match node {
        _ if fits(node) => Some(Vec::new()),
        Value::Array(items) => items.iter().enumerate().find_map(|(at, item)| below(&at, item)),
        Value::Object(members) => members.iter().find_map(|(key, value)| below(key, value)),
        _ => None,
    }
}

impl Api {
    pub fn trail_of_route(&self, route: &Route) -> Option<Trail<'_>> {
        let steps = ["paths".into(), route.path.clone(), route.method.as_str().to_lowercase()];
        Some((self.files.first()?, steps.into()))
    }

    pub fn trail_of_parameter(&self, route: &Route, name: &str) -> Option<Trail<'_>> {
        self.nearest(route, &|node| node["name"] == name && node["in"].is_string())
    }

    pub fn trail_of_field(&self, route: &Route, field: &Part<'_>) -> Option<Trail<'_>> {
        let schema = *field.schemas.first()?;
        // A schema that a route holds in place is a copy, and is found by what it says.
        self.anywhere(&|node| std::ptr::eq(node, schema))
            .or_else(|| self.nearest(route, &|node| node == schema))
    }

    /// Looks in the route, then in its path, and then everywhere.
    fn nearest(&self, route: &Route, fits: &dyn Fn(&Value) -> bool) -> Option<Trail<'_>> {
        let (file, own) = self.trail_of_route(route)?;
        let within = |steps: &[String]| {
            let holder = steps.iter().fold(&self.document[0], |node, step| &node[step]);
            let below = search(holder, fits)?.into_iter().rev();
            Some((file, steps.iter().cloned().chain(below).collect()))
        };
        within(&own).or_else(|| within(&own[..2])).or_else(|| self.anywhere(fits))
    }

    fn anywhere(&self, fits: &dyn Fn(&Value) -> bool) -> Option<Trail<'_>> {
        let mut documents = self.files.iter().zip(self.document.as_array()?);
        documents
            .find_map(|(file, root)| Some((file, search(root, fits)?.into_iter().rev().collect())))
    }
}
