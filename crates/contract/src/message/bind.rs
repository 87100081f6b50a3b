//! Binds a user's [`Value`] to a type, and reports every name that the type does not have.

use std::sync::Arc;

use soapstone_soap::{Name, Version, is_encoding, ns};
use soapstone_source::{Place, Problem, Problems, did_you_mean};

use super::encoded::{self, is_pairs, is_qualified};
use super::order::{arrange, covers, keep_order};
use super::{Field, Leaf, Node, Property, Role, Shape, Value};
use crate::schema::encoded::{APACHE, Encoding, Form, accessor};
use crate::schema::{Declaration, Kind, Openness, Schemas, TypeRef};
use crate::{Contract, Member, Message, Prefixes, Simple, Type};

impl Contract {
    /// Binds the children of a message's top element. The shape is that of the Body.
    pub fn bind_body<L: Leaf>(
        &self,
        message: &Message,
        node: Node<L>,
        prefixes: &Arc<Prefixes>,
        problems: &mut Problems,
    ) -> Shape<L> {
        let place = node.place.clone();
        let node = match message.top() {
            Some(top) => Node { place, value: Value::Map(vec![(top.local.to_string(), node)]) },
            None => node,
        };
        self.bind("Body", &message.body, node, prefixes, problems)
    }

    /// Binds the children of a Body, a Header or a fault's detail.
    pub fn bind<L: Leaf>(
        &self,
        holder: &str,
        content: &Arc<Type>,
        node: Node<L>,
        prefixes: &Arc<Prefixes>,
        problems: &mut Problems,
    ) -> Shape<L> {
        let declaration = Declaration::local(Name::new("", holder), TypeRef::Made(content.clone()));
        let member = Member { declaration, optional: false, repeats: false };
        Binder { schemas: &self.schemas, prefixes, problems }.element(&member, node)
    }
}

struct Binder<'a> {
    schemas: &'a Schemas,
    prefixes: &'a Arc<Prefixes>,
    problems: &'a mut Problems,
}

/// A key's namespace, if it names one, and its local name.
type Key<'k> = (Option<&'k str>, &'k str);

fn is_subtype_key(key: &str) -> bool {
    key == "@xsi:type"
        || key.strip_prefix("@{").and_then(|k| k.strip_suffix("}type")) == Some(ns::XSI)
}

impl<'a> Binder<'a> {
    fn key<'k>(&self, text: &'k str, place: &Place) -> Result<Key<'k>, Problem>
    where
        'a: 'k,
    {
        if let Some((namespace, local)) = text.strip_prefix('{').and_then(|t| t.rsplit_once('}')) {
            return Ok((Some(namespace), local));
        }
        let Some((prefix, local)) = text.split_once(':') else { return Ok((None, text)) };
        let standard = [("xml", ns::XML), ("xs", ns::XSD), ("xsd", ns::XSD)];
        let standard = standard.into_iter().find(|known| known.0 == prefix).map(|known| known.1);
        match self.prefixes.get(prefix).map(String::as_str).or(standard) {
            Some(namespace) => Ok((Some(namespace), local)),
            None => Err(place
                .error(format!("the prefix `{prefix}` is not declared"))
                .help(format!("add it under `namespaces:`, or write `{{namespace}}{local}`"))),
        }
    }

    fn element<L: Leaf>(&mut self, member: &Member, node: Node<L>) -> Shape<L> {
        let (Node { place, value }, name) = (node, member.name());
        let declared = self.problems.keep(self.schemas.resolve(&member.declaration.kind));
        let kind = declared.unwrap_or_else(Type::any);
        let mut shape = Shape::empty(name.clone(), place.clone(), kind, self.prefixes.clone());
        (shape.optional, shape.nillable) = (member.optional, member.declaration.nillable);
        shape.default = member.declaration.default.clone();
        if let (Value::List(_), Some(Encoding { version, form: Form::Any })) =
            (&value, &shape.kind.encoding)
        {
            shape.kind = Type::list(*version).into();
        }
        let mut entries = match value {
            Value::List(_) if shape.kind.is_array() => {
                vec![(
                    shape.kind.elements[0].name().local.to_string(),
                    Node { place: place.clone(), value },
                )]
            }
            Value::Map(entries) => entries,
            Value::Text(_) | Value::Nil => {
                vec![("#text".into(), Node { place: place.clone(), value })]
            }
            Value::List(_) | Value::Order(_) | Value::Occurrences { .. } => {
                self.problems
                    .push(place.error(format!("one `{}` belongs here, not a list", name.local)));
                return shape;
            }
        };
        if let Some(at) = entries.iter().position(|(key, _)| is_subtype_key(key)) {
            let subtype = self.subtype(&shape.kind, &entries.remove(at).1);
            let kind = self.problems.keep(subtype).unwrap_or_else(Type::any);
            // Encoded values are written with their types anyway, and need not be read with them.
            let is_implied = kind.is_encoded() && (kind.name == shape.kind.name || kind.is_array());
            shape.subtype = kind.name.clone().filter(|_| !is_implied);
            shape.kind = kind;
        }
        if shape.kind.is_encoded() {
            let plain = encoded::entries(self.schemas, &mut shape, entries);
            entries = self.problems.keep(plain).unwrap_or_default();
        }
        let mut written = Vec::new();
        for (key, node) in entries {
            let bound = match key.strip_prefix('@') {
                _ if let Value::Order(keys) = &node.value => {
                    written.clone_from(keys);
                    continue;
                }
                Some("xsi:nil") => nil(&mut shape, node),
                _ if key == "#text" => text(&mut shape, node),
                Some(key) => self.attribute(&mut shape, key, node),
                None => self.field(&mut shape, &key, node),
            };
            self.problems.keep(bound);
        }
        (shape.order, shape.crowded) = arrange(&shape.kind, &shape.fields);
        keep_order(&mut shape, &written);
        shape.complete = is_complete(&shape);
        shape
    }

    fn subtype<L: Leaf>(&self, declared: &Arc<Type>, node: &Node<L>) -> Result<Arc<Type>, Problem> {
        let written = if let Value::Text(text) = &node.value { text.literal() } else { None };
        let written = written
            .ok_or_else(|| node.place.error("`@xsi:type` takes the plain name of a type"))?;
        let (namespace, local) = self.key(written, &node.place)?;
        let is_open = declared.site.is_none() || matches!(declared.form(), Some(Form::Any));
        let sites = match declared.site.filter(|_| !is_open) {
            Some(site) => self.schemas.subtypes(site),
            None => self.schemas.named(Kind::Type, local).collect(),
        };
        let names: Vec<Name> = sites.iter().map(|&site| self.schemas.at(site).name()).collect();
        let fits =
            |name: &Name| *name.local == *local && namespace.is_none_or(|n| *name.namespace == *n);
        let builtin = || match &declared.encoding {
            Some(Encoding { version, form: Form::Any }) => TypeRef::generic(*version, local),
            Some(_) => {
                let is_generic =
                    namespace.is_none_or(|n| is_encoding(n) || matches!(n, ns::XSD | APACHE));
                let is_known = TypeRef::generic(Version::Soap11, local).is_some();
                (is_generic && is_known).then(|| TypeRef::Made(declared.clone()))
            }
            None => TypeRef::builtin(local).filter(|_| is_open),
        };
        let found = names.iter().position(fits).map(|at| TypeRef::Defined(sites[at]));
        let found = found.or_else(builtin).ok_or_else(|| {
            let help = did_you_mean(local, names.iter().map(|name| &*name.local));
            node.place.error(format!("`{written}` is not a type that may stand here")).help(help)
        })?;
        self.schemas.resolve(&declared.alike(found))
    }

    fn attribute<L: Leaf>(
        &mut self,
        shape: &mut Shape<L>,
        text: &str,
        node: Node<L>,
    ) -> Result<(), Problem> {
        let Node { place, value } = node;
        let key = self.key(text, &place)?;
        let (name, kind, optional, default) = match pick(&shape.kind.attributes, key, &place)? {
            Some(member) => {
                let kind = self.schemas.resolve(&member.declaration.kind)?.text.clone();
                (member.name().clone(), kind, member.optional, member.declaration.default.clone())
            }
            None if shape.kind.any_attribute.is_some()
                || matches!(key.0, Some(ns::SOAP_11 | ns::SOAP_12)) =>
            {
                (undeclared(key, &place)?, None, true, None)
            }
            None => return Err(self.unknown(shape, &format!("@{}", key.1), &place)),
        };
        let (value, count) = match value {
            Value::Text(text) => (Some(text), None),
            Value::Occurrences { count, any } if any.is_empty() => (None, count),
            _ => return Err(place.error(format!("the attribute `{text}` takes one value"))),
        };
        let kind = kind.unwrap_or_else(|| Simple::untyped().into());
        shape.attributes.push(Property { name, place, kind, optional, default, value, count });
        Ok(())
    }

    fn field<L: Leaf>(
        &mut self,
        shape: &mut Shape<L>,
        text: &str,
        node: Node<L>,
    ) -> Result<(), Problem> {
        let place = node.place.clone();
        let (form, openness) = (shape.kind.form(), shape.kind.openness);
        let is_entry = matches!(form, Some(Form::Map)) && !is_pairs(text, &node);
        let key = match form {
            _ if is_entry => (None, text),
            Some(Form::Detail(_)) | None => self.key(text, &place)?,
            Some(_) => (None, self.key(text, &place)?.1),
        };
        let untyped = |name: &str| {
            let declaration = accessor(name, shape.kind.alike(TypeRef::Any));
            Member { declaration, optional: true, repeats: is_qualified(text) }
        };
        let (member, loose) = match pick(&shape.kind.elements, key, &place)? {
            _ if is_entry => (untyped(text), false),
            Some(member) => (member.clone(), false),
            None if matches!(form, Some(Form::Any)) => {
                (untyped(&undeclared(key, &place)?.local), true)
            }
            None => {
                let globals = self.schemas.named(Kind::Element, key.1);
                let member = |declaration| Member { declaration, optional: true, repeats: true };
                let globals: Vec<Member> =
                    globals.map(|s| member(self.schemas.at(s).declaration())).collect();
                match (openness, pick(&globals, key, &place)?, key.0) {
                    (Openness::Closed, ..) | (Openness::Globals, None, None) => {
                        return Err(self.unknown(shape, key.1, &place));
                    }
                    (_, Some(global), _) => (global.clone(), false),
                    (_, None, namespace) => {
                        let name = undeclared(key, &place)?;
                        (member(Declaration::local(name, TypeRef::Any)), namespace.is_none())
                    }
                }
            }
        };
        let name = member.name().clone();
        if shape.fields.iter().any(|field| field.name == name) {
            return Err(place.error(format!("`{}` is given twice", name.local)));
        }
        let own = matches!(member.declaration.kind, TypeRef::Encoded(..) | TypeRef::Made(_))
            && !member.repeats;
        let own = own.then(|| self.schemas.resolve(&member.declaration.kind).ok()).flatten();
        let (role, counted) = match own.as_ref().and_then(|own| Some((own.form()?, own))) {
            _ if is_entry => (Role::Entry, member.clone()),
            Some((Form::Array { .. }, array)) => (Role::Array, array.elements[0].clone()),
            Some((Form::Any, _)) => (Role::Untyped, member.clone()),
            _ => (Role::Element, member.clone()),
        };
        let (items, count, any) = match node.value {
            Value::List(_) if role != Role::Element && !is_qualified(text) => {
                (Some(vec![node]), None, Vec::new())
            }
            Value::List(items) if items.len() > 1 && !member.repeats => {
                return Err(
                    place.error(format!("`{}` does not repeat, so it takes no list", name.local))
                );
            }
            Value::List(items) => (Some(items), None, Vec::new()),
            Value::Occurrences { count, any } => (None, count, any),
            _ => (Some(vec![node]), None, Vec::new()),
        };
        let mut bind = |member: &Member, nodes: Vec<Node<L>>| {
            nodes.into_iter().map(|node| self.element(member, node)).collect()
        };
        let (items, any) = (items.map(|items| bind(&member, items)), bind(&counted, any));
        shape.fields.push(Field { name, place, loose, items, count, any, role });
        Ok(())
    }

    /// The error for a name that a type lacks, with the likeliest reason.
    fn unknown<L>(&self, shape: &Shape<L>, key: &str, place: &Place) -> Problem {
        let keys = |kind: &Type| -> Vec<String> {
            let elements = kind.elements.iter().map(|member| member.name().local.to_string());
            elements.chain(kind.attributes.iter().map(|m| format!("@{}", m.name().local))).collect()
        };
        let has = |kind: &TypeRef| {
            self.schemas.resolve(kind).is_ok_and(|k| keys(&k).iter().any(|k| k == key))
        };
        let known = keys(&shape.kind);
        let subtypes = shape.kind.site.map(|site| self.schemas.subtypes(site)).unwrap_or_default();
        let subtype = subtypes.into_iter().skip(1).find(|&site| has(&TypeRef::Defined(site)));
        let inside = shape.kind.elements.iter().find(|member| has(&member.declaration.kind));
        let twin = shape.kind.elements.iter().find(|member| *member.name().local == *key);
        let help = match (twin, subtype, inside) {
            (Some(twin), ..) => format!("the contract has it as {}", twin.name()),
            _ if key == &*shape.name.local => {
                format!("leave `{key}` out, and name only its children")
            }
            _ if known.contains(&format!("@{key}")) => {
                format!("it is an attribute: write `\"@{key}\"`")
            }
            (_, Some(site), _) => {
                format!(
                    "a subtype has it: add `\"@xsi:type\": {}`",
                    self.schemas.at(site).name().local
                )
            }
            (_, _, Some(member)) => format!("it belongs inside `{}`", member.name().local),
            _ => did_you_mean(key, known.iter().map(String::as_str)),
        };
        place.error(format!("`{}` has no field `{key}`", shape.name.local)).help(help)
    }
}

fn nil<L: Leaf>(shape: &mut Shape<L>, node: Node<L>) -> Result<(), Problem> {
    match &node.value {
        Value::Text(flag) if matches!(flag.literal(), Some("true" | "1")) => shape.nil = true,
        _ => return Err(node.place.error("`@xsi:nil` can only be `true`")),
    }
    Ok(())
}

fn text<L: Leaf>(shape: &mut Shape<L>, node: Node<L>) -> Result<(), Problem> {
    let name = &shape.name.local;
    match node.value {
        Value::Nil => shape.nil = true,
        Value::Text(text) if shape.kind.text.is_some() => shape.text = Some(text),
        Value::Text(text) if text.literal().is_some_and(|text| text.trim().is_empty()) => {}
        Value::Text(_) => {
            let help = did_you_mean("", shape.kind.elements.iter().map(|m| &*m.name().local));
            return Err(node.place.error(format!("`{name}` holds fields, not a value")).help(help));
        }
        _ => return Err(node.place.error(format!("the text of `{name}` is one value"))),
    }
    Ok(())
}

/// The one member that a key names.
fn pick<'m>(
    members: &'m [Member],
    key: Key<'_>,
    place: &Place,
) -> Result<Option<&'m Member>, Problem> {
    let fits =
        |m: &&Member| *m.name().local == *key.1 && key.0.is_none_or(|n| *m.name().namespace == *n);
    let mut fitting = members.iter().filter(fits);
    match (fitting.next(), fitting.next()) {
        (Some(first), Some(second)) => {
            let clark = |member: &Member| format!("`{{{}}}{}`", member.name().namespace, key.1);
            Err(place
                .error(format!("`{}` is in more than one namespace here", key.1))
                .help(format!("give it a prefix, or write {} or {}", clark(first), clark(second))))
        }
        (first, _) => Ok(first),
    }
}

/// A name that no schema vouches for, and that will be written into a tag.
fn undeclared((namespace, local): Key<'_>, place: &Place) -> Result<Name, Problem> {
    match xsd_schema::namespace::is_ncname(local) {
        true => Ok(Name::new(namespace.unwrap_or_default(), local)),
        false => Err(place.error(format!("`{local}` is not an XML name"))),
    }
}

fn is_complete<L: Leaf>(shape: &Shape<L>) -> bool {
    let given = |member: &Member| {
        let mut attributes = shape.attributes.iter();
        attributes.any(|a| a.name == *member.name() && a.value.as_ref().is_none_or(Leaf::is_value))
    };
    let settled = |field: &Field<L>| match &field.items {
        Some(items) => items.iter().all(|item| item.complete),
        None => field.any.is_empty() && field.count.as_ref().and_then(Leaf::literal) == Some("0"),
    };
    let content = match &shape.text {
        Some(text) => text.is_value(),
        None => !shape.kind.is_simple() && covers(&shape.kind.particle, &shape.fields),
    };
    shape.kind.attributes.iter().all(given)
        && (shape.nil || content && shape.fields.iter().all(settled))
}
