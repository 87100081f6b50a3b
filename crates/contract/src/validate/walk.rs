//! Feeds an element to the validator, and gives each of its complaints a path and a value.

use std::borrow::Cow;
use std::collections::HashSet;

use soapstone_soap::{Element, Name, NodeKind, ns};
use soapstone_source::excerpt;
use xsd_schema::namespace::NamespaceContextSnapshot;
use xsd_schema::validation::{
    ValidationError, ValidationRoot, ValidationRuntime, ValidationSink, ValidationWarning,
};
use xsd_schema::{NameId, SchemaSet};

use super::compiled::Compiled;
use super::known::{Lesson, is_validated};
use super::{MOST_VIOLATIONS, Violation};
use crate::schema::{Declaration, Schemas, TypeRef};

#[derive(Default)]
struct Complaints(Vec<ValidationError>);

impl ValidationSink for Complaints {
    fn on_error(&mut self, error: ValidationError) {
        self.0.push(error);
    }

    fn on_warning(&mut self, _: ValidationWarning) {}
}

struct Walk<'a, 't> {
    set: &'a SchemaSet,
    runtime: ValidationRuntime<'a, Complaints>,
    top: Element<'t>,
    found: &'a mut Vec<Violation>,
    /// Asks at each step what may come next, to say so if something else does. That is slow, so
    /// it is only done on a second walk, over a message that the first did not accept.
    explains: bool,
    lesson: Option<Lesson>,
    wrapped: &'a mut Wrapped,
}

/// The values of `base64Binary` that have spaces or line ends, by their element's place and their
/// attribute. XML Schema allows those and the validator does not, so a second walk leaves them out.
type Wrapped = HashSet<(usize, String)>;

/// The error says why the validator gave up, which says nothing of the element.
pub(super) fn validate(
    compiled: &Compiled,
    schemas: &Schemas,
    declaration: &Declaration,
    element: Element<'_>,
    top: Element<'_>,
    found: &mut Vec<Violation>,
) -> Result<(), String> {
    let before = found.len();
    compiled.with_dependent(|set, (validator, known)| {
        let named = |namespace: &str, local: &str| (id(set, namespace), set.name_table.add(local));
        let kind = match declaration.kind {
            _ if declaration.global.is_some() => None,
            TypeRef::Defined(site) => {
                let name = schemas.at(site).name();
                let (namespace, local) = named(&name.namespace, &name.local);
                set.lookup_type(namespace, local)
            }
            ref other => {
                let name =
                    if let TypeRef::Builtin(builtin) = other { builtin.name } else { "anyType" };
                let (namespace, local) = named(ns::XSD, name);
                set.get_built_in_type_by_qname(namespace, local)
            }
        };
        let mut known = known.borrow_mut();
        if known.accepts(set, kind, element) {
            return Ok(());
        }
        let wrapped = &mut Wrapped::new();
        for explains in [false, true] {
            found.truncate(before);
            let mut runtime = validator.start_run(Complaints::default());
            runtime.set_validation_root(
                kind.map_or(ValidationRoot::Declaration, ValidationRoot::Type),
            );
            // A complaint may be dropped as the twin of an earlier one, or past the most.
            let wants_lesson = !explains && before == 0 && known.wants_lesson(set, element);
            let lesson = wants_lesson.then(Lesson::new);
            let mut walk = Walk { set, runtime, top, found, explains, lesson, wrapped };
            walk.element(element, None, true);
            if let Some(failure) = walk.runtime.operational_failure() {
                return Err(format!("the validator gave up: {}", failure.message));
            }
            if walk.found.len() < MOST_VIOLATIONS {
                let ended = walk.runtime.end_validation();
                walk.runtime.sink.0.extend(ended.err());
                walk.report(element, "", || None);
            }
            if walk.found.len() == before && (explains || walk.wrapped.is_empty()) {
                walk.lesson.iter().for_each(|lesson| known.learn(set, kind, element, lesson));
                break;
            }
        }
        Ok(())
    })
}

fn id(set: &SchemaSet, namespace: &str) -> Option<NameId> {
    (!namespace.is_empty()).then(|| set.name_table.add(namespace))
}

impl<'t> Walk<'_, 't> {
    fn scope(
        &self,
        element: Element<'_>,
        outer: Option<&NamespaceContextSnapshot>,
    ) -> NamespaceContextSnapshot {
        let mut snapshot = outer.cloned().unwrap_or_default();
        for (prefix, namespace) in outer.map_or_else(|| element.scope(), |_| element.declarations())
        {
            match (id(self.set, prefix), id(self.set, namespace)) {
                (None, namespace) => snapshot.default_ns = namespace,
                (Some(prefix), namespace) => {
                    snapshot.bindings.retain(|(known, _)| *known != prefix);
                    snapshot.bindings.extend(namespace.map(|n| (prefix, n)))
                }
            }
        }
        snapshot
    }

    /// Gives whether the element may stand where it does. Once one may not, the validator has
    /// lost its place among the siblings, so `in_step` turns its complaints about order off.
    fn element(
        &mut self,
        element: Element<'t>,
        outer: Option<&NamespaceContextSnapshot>,
        in_step: bool,
    ) -> bool {
        let own;
        let scope = match outer.filter(|_| element.declarations().is_empty()) {
            Some(outer) => outer,
            None => {
                own = self.scope(element, outer);
                &own
            }
        };
        let attributes = element.attributes();
        let instance = |local: &str| {
            attributes.iter().find(|a| a.local == local && a.namespace == ns::XSI).map(|a| a.value)
        };
        let (local, namespace) = (element.local(), element.namespace());
        let (kind, nil, mut lesson) = (instance("type"), instance("nil"), self.lesson.take());
        self.explained(Some(element), |runtime| match &mut lesson {
            None => runtime.validate_element_novalue(local, namespace, kind, nil, scope),
            Some(lesson) => {
                lesson.push(runtime.validate_element(local, namespace, kind, nil, scope).into())
            }
        });
        self.lesson = lesson;
        let placed = !self.runtime.sink.0.iter().any(is_about_order);
        self.runtime.sink.0.retain(|error| in_step || !is_about_order(error));
        self.report(element, "", || None);
        for one in attributes.iter().filter(|one| is_validated(one, outer.is_none())) {
            let value = self.unwrapped(element, one.local, one.value);
            let said = self.runtime.validate_attribute(one.local, one.namespace, &value);
            if let Some(lesson) = &mut self.lesson {
                lesson.push(said.into());
            }
            self.report(element, one.local, || Some(one.value.into()));
        }
        self.runtime.validate_end_of_attributes_novalue();
        self.runtime.take_deferred_attribute_results();
        self.report(element, "", || None);

        let (mut children_in_step, mut has_children) = (true, false);
        for node in element.nodes() {
            if self.found.len() >= MOST_VIOLATIONS {
                return placed;
            }
            match (node.kind(), node.element(), node.text()) {
                (_, Some(child), _) => {
                    has_children = true;
                    children_in_step &= self.element(child, Some(scope), children_in_step);
                }
                (NodeKind::Text, _, Some(text)) => {
                    let fed = self.unwrapped(element, "", text);
                    match fed.trim_ascii().is_empty() {
                        true => self.runtime.validate_whitespace(&fed),
                        false => self.runtime.validate_text(&fed),
                    }
                    self.report(element, "", || Some(text.trim().into()));
                }
                _ => {}
            }
        }
        if self.found.len() < MOST_VIOLATIONS {
            self.explained(None, |runtime| {
                runtime.validate_end_element_novalue();
            });
            self.runtime.sink.0.retain(|error| children_in_step || !is_about_order(error));
            let holds_value = !has_children && !self.runtime.sink.0.iter().any(is_about_order);
            self.report(element, "", || holds_value.then(|| element.text().into()));
        }
        placed
    }

    fn unwrapped<'v>(&self, element: Element<'_>, attribute: &str, text: &'v str) -> Cow<'v, str> {
        match self.explains && self.wrapped.contains(&(element.range().start, attribute.into())) {
            true => text.split_ascii_whitespace().collect(),
            false => text.into(),
        }
    }

    /// Takes one step: to the start of an element, or else to the end of the current one.
    fn explained(
        &mut self,
        next: Option<Element<'t>>,
        step: impl FnOnce(&mut ValidationRuntime<'_, Complaints>),
    ) {
        let allowed = if self.explains { self.runtime.get_expected_elements() } else { Vec::new() };
        step(&mut self.runtime);
        let Some(error) = self.runtime.sink.0.iter_mut().find(|error| is_about_order(error)) else {
            return;
        };
        let text = |id: NameId| self.set.name_table.resolve_ref(id);
        let twin = allowed
            .iter()
            .find(|one| next.is_some_and(|next| next.local() == text(one.local_name)));
        let mut names: Vec<&str> = allowed.iter().map(|one| text(one.local_name)).collect();
        names.dedup();
        let names = excerpt(&names.join("`, `"), 300);
        error.message = match (next, twin) {
            (Some(next), Some(twin)) => {
                let wanted = Name::new(twin.namespace.map_or("", text), next.local());
                format!("the element is {}, where {wanted} belongs", next.name())
            }
            (Some(next), _) if names.is_empty() => {
                format!("`{}` is not allowed here", next.local())
            }
            (Some(next), _) => {
                format!("`{}` is not allowed here; what may come is `{names}`", next.local())
            }
            (None, _) if names.is_empty() => "a required element is missing".into(),
            (None, _) => format!("a required element is missing; what may come next is `{names}`"),
        };
    }

    /// Takes the first complaint since the last call. The rest follow from it.
    fn report(
        &mut self,
        element: Element<'t>,
        attribute: &str,
        value: impl FnOnce() -> Option<String>,
    ) {
        let Some(error) = self.runtime.sink.0.drain(..).next() else { return };
        let value = value();
        if !self.explains
            && error.message.contains("Invalid base64Binary")
            && value.as_ref().is_some_and(|value| value.split_ascii_whitespace().nth(1).is_some())
        {
            self.wrapped.insert((element.range().start, attribute.into()));
            return;
        }
        let mut violation = Violation::at(element, self.top, excerpt(&error.message, 600));
        if !attribute.is_empty() {
            violation.path.extend(["/@", attribute]);
        }
        violation.value = value.map(|value| excerpt(&value, 200));
        if self
            .found
            .last()
            .is_none_or(|last| last.path != violation.path || last.value != violation.value)
        {
            self.found.push(violation);
        }
    }
}

fn is_about_order(error: &ValidationError) -> bool {
    error.constraint.starts_with("cvc-complex-type.2.4")
}
