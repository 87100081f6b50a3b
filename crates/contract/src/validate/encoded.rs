//! Validates a value in SOAP encoding. Its schema describes the data and not the XML, so no schema
//! validator can judge it.

use soapstone_soap::{Element, is_encoding, ns};
use soapstone_source::{Problem, did_you_mean, excerpt};

use super::{MOST_VIOLATIONS, Violation};
use crate::schema::encoded::Form;
use crate::schema::{Declaration, Family, Openness, Particle, Schemas, Term, TypeRef};
use crate::{Simple, Type};

pub(super) struct Check<'a, 't> {
    pub(super) schemas: &'a Schemas,
    pub(super) top: Element<'t>,
    pub(super) found: &'a mut Vec<Violation>,
}

impl<'t> Check<'_, 't> {
    fn report(&mut self, element: Element<'t>, cause: String) {
        if self.found.len() < MOST_VIOLATIONS {
            self.found.push(Violation::at(element, self.top, cause));
        }
    }

    fn value(
        &mut self,
        element: Element<'t>,
        attribute: &str,
        text: &str,
        kind: &Simple,
        fixed: Option<&String>,
    ) {
        let cause = match (kind.admits(text), fixed) {
            (Err(cause), _) => cause,
            (_, Some(fixed)) if !kind.equal(fixed, text) => format!("it is fixed as `{fixed}`"),
            _ => return,
        };
        if self.found.len() < MOST_VIOLATIONS {
            let mut violation = Violation::at(element, self.top, cause);
            violation.path.extend((!attribute.is_empty()).then(|| format!("/@{attribute}")));
            self.found.push(Violation { value: Some(excerpt(text, 200)), ..violation });
        }
    }

    pub(super) fn element(
        &mut self,
        declaration: &Declaration,
        element: Element<'t>,
    ) -> Result<(), Problem> {
        let declared = self.schemas.resolve(&declaration.kind)?;
        if let Some(href) = element.attribute("href").filter(|_| element.nodes().next().is_none()) {
            // Any other value is elsewhere, such as in an attachment.
            if href.starts_with('#') {
                self.report(element, format!("`{href}` refers to no encoded value"));
            }
            return Ok(());
        }
        if element.is_nil() {
            // Every stack sends a null object or string, whatever the schema says.
            let is_primitive = declared.is_simple()
                && declared.text.as_ref().is_some_and(|text| text.family() != Family::Text)
                && !declared.name.as_ref().is_some_and(|name| is_encoding(&name.namespace));
            if is_primitive && !declaration.nillable {
                self.report(element, "it is nil, but not nillable".into());
            } else if element.children().next().is_some() || !element.text().trim().is_empty() {
                self.report(element, "it is nil, but not empty".into());
            }
            return Ok(());
        }
        if element.attribute_in(ns::XSI, "type").is_some_and(|name| element.resolve(name).is_none())
        {
            self.report(element, "the prefix of its xsi:type is not declared".into());
        }
        let kind = match self.schemas.encoded_as(declared.clone(), element)? {
            Ok(kind) => kind,
            Err(other) => {
                let wanted =
                    declared.name.as_ref().map_or("the declared one".into(), ToString::to_string);
                self.report(element, format!("its type {other} does not derive from {wanted}"));
                return Ok(());
            }
        };
        if kind.is_abstract {
            self.report(
                element,
                "its type is abstract, so it needs the xsi:type of a subtype".into(),
            );
        }
        for member in &kind.attributes {
            let (name, own) = (member.name(), self.schemas.resolve(&member.declaration.kind)?);
            match (element.attribute_in(&name.namespace, &name.local), &own.text) {
                (Some(text), Some(own)) => {
                    self.value(element, &name.local, text, own, member.declaration.fixed.as_ref())
                }
                (None, _) if !member.optional => {
                    self.report(element, format!("the attribute `{}` is missing", name.local))
                }
                _ => {}
            }
        }
        let text = element.text();
        match &kind.text {
            Some(simple) if kind.is_simple() && element.children().next().is_none() => {
                let text =
                    declaration.default.as_deref().filter(|_| text.is_empty()).unwrap_or(&text);
                self.value(element, "", text, simple, declaration.fixed.as_ref());
            }
            None if !text.trim().is_empty() => {
                self.report(element, "text is not allowed here".into())
            }
            _ => {}
        }
        self.members(&kind, element)
    }

    fn members(&mut self, kind: &Type, element: Element<'t>) -> Result<(), Problem> {
        let mut counts = vec![0; kind.elements.len()];
        for child in element.children().filter(|child| !kind.ignores(*child)) {
            match kind.member_of(child) {
                _ if self.found.len() >= MOST_VIOLATIONS => return Ok(()),
                Some(member) => {
                    let at = kind.elements.iter().position(|other| std::ptr::eq(other, member));
                    at.into_iter().for_each(|at| counts[at] += 1);
                    self.element(&member.declaration, child)?;
                }
                None if kind.openness == Openness::Closed => {
                    let help =
                        did_you_mean(child.local(), kind.elements.iter().map(|m| &*m.name().local));
                    let cause = format!("`{}` is not allowed here; {help}", child.local());
                    self.report(child, cause.trim_end_matches("; ").into());
                }
                None => {
                    let open = Declaration::local(child.name(), kind.alike(TypeRef::Any));
                    self.element(&Declaration { nillable: true, ..open }, child)?;
                }
            }
        }
        let count = |declaration: &Declaration| {
            let at = kind.elements.iter().position(|member| *member.name() == declaration.name);
            at.map_or(0, |at| counts[at])
        };
        let mut causes = Vec::new();
        occurrences(&kind.particle, kind.site.is_some(), false, &count, &mut causes);
        let twice =
            kind.elements.iter().zip(&counts).filter(|(m, count)| !m.repeats && **count > 1);
        causes.extend(
            twice.map(|(member, count)| format!("`{}` comes {count} times", member.name().local)),
        );
        if matches!(kind.form(), Some(Form::Array { .. })) {
            causes.extend(size(element, counts[0]));
        }
        causes.into_iter().for_each(|cause| self.report(element, cause));
        Ok(())
    }
}

/// Notes what is missing or too much, whatever the order. In a struct, to leave a member out is one
/// way to say that it is nil.
fn occurrences(
    particle: &Particle,
    is_struct: bool,
    repeated: bool,
    count: &dyn Fn(&Declaration) -> usize,
    causes: &mut Vec<String>,
) {
    if particle.min == 0 && first_present(particle, count).is_none() {
        return;
    }
    let repeats = repeated || particle.max > 1;
    match &particle.term {
        Term::Element(declaration) => match (count(declaration), &declaration.name.local) {
            (0, _) if is_struct && declaration.nillable => {}
            (0, name) => causes.push(format!("the element `{name}` is missing")),
            (found, name)
                if found < particle.min
                    || !repeated && particle.max > 1 && found > particle.max =>
            {
                causes.push(format!("the contract does not allow `{name}` {found} times"));
            }
            _ => {}
        },
        Term::Any { .. } => {}
        Term::Sequence(parts) => {
            parts.iter().for_each(|part| occurrences(part, is_struct, repeats, count, causes));
        }
        Term::Choice(parts) => {
            let mut present: Vec<&str> =
                parts.iter().filter_map(|part| first_present(part, count)).collect();
            present.dedup();
            if present.len() > 1 && !repeats {
                return causes.push(format!("only one of `{}` may come", present.join("`, `")));
            }
            let chosen = parts
                .iter()
                .filter(|part| present.is_empty() || first_present(part, count).is_some());
            let attempts = chosen.map(|part| {
                let mut causes = Vec::new();
                occurrences(part, is_struct, repeats, count, &mut causes);
                causes
            });
            causes.extend(attempts.min_by_key(Vec::len).unwrap_or_default());
        }
    }
}

fn first_present<'p>(
    particle: &'p Particle,
    count: &dyn Fn(&Declaration) -> usize,
) -> Option<&'p str> {
    match &particle.term {
        Term::Element(declaration) => (count(declaration) > 0).then_some(&declaration.name.local),
        Term::Any { .. } => None,
        Term::Sequence(parts) | Term::Choice(parts) => {
            parts.iter().find_map(|part| first_present(part, count))
        }
    }
}

/// What is wrong with the size that an array claims. A partial or sparse one may hold fewer items.
fn size(array: Element<'_>, items: usize) -> Option<String> {
    let own = |element: Element<'_>, local: &str| {
        let mut attributes = element.attributes().into_iter();
        attributes
            .find(|a| a.local == local && is_encoding(a.namespace))
            .map(|a| a.value.to_owned())
    };
    let written = own(array, "arrayType").or_else(|| own(array, "arraySize"))?;
    let sizes = written.rsplit('[').next()?.trim_end_matches(']').split([',', ' ']);
    let mut sizes = sizes.filter(|size| !size.is_empty()).peekable();
    sizes.peek()?;
    let size = sizes
        .try_fold(1_usize, |product, size| Some(product.saturating_mul(size.parse().ok()?)))?;
    let is_partial = own(array, "offset").is_some()
        || array.children().any(|item| own(item, "position").is_some());
    (items > size || items < size && !is_partial)
        .then(|| format!("the array says that it has {size} items, but it has {items}"))
}
