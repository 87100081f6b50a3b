//! [`Coverage`]: which operations, faults, fields and enumeration values of the deployed components'
//! contracts a session has tested. Only a message that was judged counts.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use soapstone_arbiter::{Direction, Literal, Matcher, Spec, Test};
use soapstone_contract::{Contract, Shape, Simple, Type};
use soapstone_protocol::{Covered, SampleVerdicts, Share, Verdict};
use soapstone_soap::{Element, Name, Tree};
use soapstone_source::cell::{NIL, OMITTED};
use soapstone_template::{Slot, Table, Text, Values};

use crate::{Call, Component, Project, Sample};

/// How many of each kind that a component misses are named.
const NAMED: usize = 1000;
/// How far into a message its fields are counted.
const DEPTH: usize = 12;
/// Stands in literal XML for a variable, before its number.
const HOLE: char = '\u{E000}';

#[derive(Debug, Clone, Copy)]
enum Kind {
    Operation,
    Fault,
    Field,
    Value,
}

#[derive(Debug, Clone)]
struct Target {
    component: usize,
    kind: Kind,
    name: String,
    is_covered: bool,
}

/// A field's position among the targets. Its enumeration values come right after it.
type Leaf = (usize, Arc<Simple>);

/// What one call tests.
#[derive(Debug, Clone, Default)]
struct Use {
    slots: [Option<usize>; 2],
    /// Whichever row it has.
    always: Vec<usize>,
    by_row: Vec<(Leaf, Text)>,
}

#[derive(Debug, Clone)]
pub struct Coverage {
    components: Vec<Arc<str>>,
    targets: Vec<Target>,
    scenarios: Vec<(Arc<Table>, Vec<Use>)>,
    samples: Vec<Sample>,
}

/// A type, as one component takes it or gives it.
type Holder = (usize, bool, *const Type);

/// Lists the targets, and finds those that each call tests.
#[derive(Default)]
struct Survey {
    targets: Vec<Target>,
    named: HashMap<(usize, String), usize>,
    /// The types that have been gone through. Holding them keeps their addresses apart.
    holders: HashMap<Holder, Arc<Type>>,
    leaves: HashMap<(Holder, bool, Name), Leaf>,
}

/// One message of one call.
struct Walk<'a> {
    survey: &'a mut Survey,
    contract: &'a Contract,
    component: usize,
    is_request: bool,
    found: &'a mut Use,
}

impl Survey {
    fn add(&mut self, component: usize, kind: Kind, name: String) -> usize {
        self.targets.push(Target { component, kind, name, is_covered: false });
        self.targets.len() - 1
    }

    fn add_once(&mut self, component: usize, kind: Kind, name: String) {
        if !self.named.contains_key(&(component, name.clone())) {
            let at = self.add(component, kind, name.clone());
            self.named.insert((component, name), at);
        }
    }

    fn offered(&mut self, at: usize, component: &Component) {
        let reset = component.reset.iter().map(|call| &call.request.operation);
        let helpers: Vec<_> = component.state.iter().flatten().chain(reset).collect();
        for operation in &component.operations {
            let is_tested = helpers.iter().all(|helper| helper.name != operation.name);
            let Some(messages) = operation.messages.as_ref().ok().filter(|_| is_tested) else {
                continue;
            };
            self.add_once(at, Kind::Operation, operation.name.to_string());
            for fault in &messages.faults {
                self.add_once(at, Kind::Fault, format!("{}: {}", operation.name, fault.name));
            }
        }
        let routes = component.routes().into_iter().flat_map(|routes| &routes.all);
        for route in routes.filter(|route| route.is_described) {
            self.add_once(at, Kind::Operation, route.name.to_string());
            for (status, _) in route.responses.iter().filter(|r| r.0.starts_with(['4', '5'])) {
                self.add_once(at, Kind::Fault, format!("{}: {status}", route.name));
            }
        }
    }

    fn call(&mut self, call: &Call) -> Option<Use> {
        let (component, response) = (call.provider, &call.response);
        let operation = &response.operation.name;
        let own = *self.named.get(&(component, operation.to_string()))?;
        let expected = response.fault.iter().flat_map(|fault| {
            let fields = fault.detail.iter().flat_map(|detail| &detail.fields);
            fault.entry.iter().chain(fields.map(|field| &field.name))
        });
        let declared = expected.filter_map(|name| {
            response.messages.faults.iter().find(|fault| fault.element.as_ref() == Some(name))
        });
        let status = response.status.iter().filter_map(|status| status.value()?.literal());
        let faults = declared.map(|fault| fault.name.clone()).chain(
            status.flat_map(|code| [code.to_owned(), format!("{}XX", code.get(..1).unwrap_or(""))]),
        );
        let faults =
            faults.filter_map(|f| self.named.get(&(component, format!("{operation}: {f}"))));
        let mut found = Use {
            slots: [call.request_slot, call.response_slot],
            always: faults.copied().chain([own]).collect(),
            by_row: Vec::new(),
        };
        for spec in [&call.request, response].into_iter().filter(|spec| spec.rest.is_none()) {
            let (contract, is_request) = (&*spec.contract, spec.direction == Direction::Request);
            Walk { survey: self, contract, component, is_request, found: &mut found }.spec(spec);
        }
        Some(found)
    }
}

impl Walk<'_> {
    fn holder(&self, kind: &Arc<Type>) -> Holder {
        (self.component, self.is_request, Arc::as_ptr(kind))
    }

    /// Lists the fields under a type. One that several paths lead to is named by the shortest.
    fn list(&mut self, kind: &Arc<Type>, path: &str) {
        let mut pending = VecDeque::from([(kind.clone(), path.to_owned(), 0)]);
        while let Some((kind, path, depth)) = pending.pop_front() {
            let holder = self.holder(&kind);
            if depth > DEPTH || self.survey.holders.insert(holder, kind.clone()).is_some() {
                continue;
            }
            let elements = kind.elements.iter().map(|member| (member, false));
            for (member, is_attribute) in elements.chain(kind.attributes.iter().map(|m| (m, true)))
            {
                let Some(inner) = self.contract.type_of(member) else { continue };
                let at = if is_attribute { "@" } else { "" };
                let path = format!("{path}/{at}{}", member.name().local);
                if let Some(simple) = inner.text.clone().filter(|_| inner.elements.is_empty()) {
                    let field = self.survey.add(self.component, Kind::Field, path.clone());
                    for value in &simple.enumeration {
                        self.survey.add(self.component, Kind::Value, format!("{path} = {value}"));
                    }
                    let key = (holder, is_attribute, member.name().clone());
                    self.survey.leaves.insert(key, (field, simple));
                }
                if !inner.elements.is_empty() || !inner.attributes.is_empty() {
                    pending.push_back((inner, path, depth + 1));
                }
            }
        }
    }

    fn spec(&mut self, spec: &Spec) {
        let Some(message) = spec.message() else { return };
        [&message.body, &message.header].into_iter().for_each(|kind| self.list(kind, ""));
        if !self.is_request {
            self.list(&spec.messages.detail, "");
        }
        spec.shapes().for_each(|shape| self.shape(shape, ""));
        let Some(Literal::Envelope(text) | Literal::Content(text, _)) = &spec.literal else {
            return;
        };
        let (written, holes) = text.split();
        let numbered = written.iter().enumerate().map(|(at, piece)| match at < holes.len() {
            true => format!("{piece}{HOLE}{at}"),
            false => piece.clone(),
        });
        let mut xml: String = numbered.collect();
        if let Some(Literal::Content(_, prefixes)) = &spec.literal {
            xml = format!("<Envelope{prefixes}><Body>{xml}</Body></Envelope>");
        }
        let Ok(tree) = Tree::parse(&xml, soapstone_source::Limits::default().depth) else { return };
        for part in tree.root().children() {
            let kind = if part.local() == "Header" { &message.header } else { &message.body };
            self.element(part, kind, &holes);
        }
    }

    fn shape(&mut self, shape: &Shape<Matcher>, path: &str) {
        self.list(&shape.kind, path);
        let holder = self.holder(&shape.kind);
        for attribute in &shape.attributes {
            attribute
                .value
                .iter()
                .for_each(|v| self.matcher((holder, true, attribute.name.clone()), v));
        }
        for field in &shape.fields {
            for item in field.items.iter().flatten().chain(&field.any) {
                item.text.iter().for_each(|v| self.matcher((holder, false, field.name.clone()), v));
                if !item.fields.is_empty() || !item.attributes.is_empty() {
                    self.shape(item, &format!("{path}/{}", field.name.local));
                }
            }
        }
    }

    fn element(&mut self, element: Element<'_>, kind: &Arc<Type>, holes: &[Text]) {
        let holder = self.holder(kind);
        let text = |written: &str| {
            let hole =
                written.strip_prefix(HOLE).and_then(|at| holes.get(at.parse::<usize>().ok()?));
            hole.cloned().unwrap_or_else(|| Text::plain(written))
        };
        for name in kind.attributes.iter().map(|member| member.name()) {
            let value = element.attribute_in(&name.namespace, &name.local);
            value
                .into_iter()
                .for_each(|value| self.value((holder, true, name.clone()), &text(value)));
        }
        for child in element.children().filter(|child| !child.is_nil()) {
            let Some(member) = kind.member_of(child) else { continue };
            self.value((holder, false, member.name().clone()), &text(child.text().trim()));
            self.contract
                .type_of(member)
                .iter()
                .for_each(|inner| self.element(child, inner, holes));
        }
    }

    fn matcher(&mut self, key: (Holder, bool, Name), matcher: &Matcher) {
        match matcher.value() {
            Some(text) => self.value(key, text),
            None if matcher.0.iter().all(|test| matches!(test, Test::Capture(_))) => {}
            None => self.found.always.extend(self.survey.leaves.get(&key).map(|leaf| leaf.0)),
        }
    }

    fn value(&mut self, key: (Holder, bool, Name), text: &Text) {
        let Some(leaf) = self.survey.leaves.get(&key) else { return };
        if text.slots().any(|slot| !matches!(slot, Slot::Column(_))) {
            self.found.always.push(leaf.0);
        } else {
            self.found.by_row.push((leaf.clone(), text.clone()));
        }
    }
}

impl Coverage {
    pub fn of(project: &Project) -> Self {
        let mut survey = Survey::default();
        for (at, component) in project.components.iter().enumerate() {
            if !component.is_virtual() {
                survey.offered(at, component);
            }
        }
        let scenarios = project.scenarios.iter().map(|scenario| {
            let uses = scenario.calls().into_iter().filter_map(|call| survey.call(call));
            (scenario.table.clone(), uses.collect())
        });
        Self {
            components: project.components.iter().map(|one| one.name.clone()).collect(),
            scenarios: scenarios.collect(),
            targets: survey.targets,
            samples: project.samples.clone(),
        }
    }

    pub fn add(&mut self, verdicts: &SampleVerdicts) {
        let Some(&Sample { scenario, row }) = self.samples.get(verdicts.sample) else { return };
        let (targets, (table, uses)) = (&mut self.targets, &mut self.scenarios[scenario]);
        let values = Values::new(table.clone(), row);
        let was_judged = |slot: &usize| {
            verdicts.passed.contains(slot) || verdicts.failed.iter().any(|f| f.0 == Some(*slot))
        };
        for one in uses {
            if verdicts.verdict != Verdict::Pass && !one.slots.iter().flatten().any(was_judged) {
                continue;
            }
            one.always.drain(..).for_each(|at| targets[at].is_covered = true);
            // What is wholly covered costs no later sample anything.
            one.by_row.retain(|((field, kind), text)| {
                let (value, own) =
                    (text.render(&values), &mut targets[*field..=field + kind.enumeration.len()]);
                if !matches!(&*value, OMITTED | NIL) && (!value.is_empty() || kind.may_be_empty()) {
                    own[0].is_covered = true;
                    let listed =
                        kind.enumeration.iter().position(|known| kind.equal(known, &value));
                    listed.into_iter().for_each(|at| own[at + 1].is_covered = true);
                }
                text.slots().next().is_some() && own.iter().any(|target| !target.is_covered)
            });
        }
    }

    /// One for each deployed component that has a contract.
    pub fn covered(&self) -> Vec<Covered> {
        let mut shares = vec![<[Share; 4]>::default(); self.components.len()];
        for target in &self.targets {
            let share = &mut shares[target.component][target.kind as usize];
            share.total += 1;
            share.covered += usize::from(target.is_covered);
            if !target.is_covered && share.missing.len() < NAMED {
                share.missing.push(target.name.clone());
            }
        }
        let with_contract = self.components.iter().zip(shares).filter(|(_, own)| own[0].total > 0);
        with_contract
            .map(|(component, [operations, faults, fields, values])| Covered {
                component: component.to_string(),
                operations,
                faults,
                fields,
                values,
            })
            .collect()
    }
}
