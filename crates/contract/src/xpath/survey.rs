//! Follows an expression's paths through the contract's types, before any message has come.

use std::collections::HashSet;
use std::sync::Arc;

use soapstone_source::{closest, did_you_mean};
use xsd_schema::xpath::ast::{Axis, KindTest, NodeTest, PathStepNode, ValueNode};
use xsd_schema::xpath::{AstArena, AstNode, AstNodeId};

use super::source::hole;
use super::typed::{bare, comparison};
use super::{ENVELOPE_NAMES, XPath};
use crate::schema::encoded::Form;
use crate::schema::{Openness, Schemas, TypeRef};
use crate::{Contract, Member, Message, Simple, Type};

/// The names of a fault's parts, which no contract declares.
const FAULT_NAMES: &[&str] = &[
    "Fault",
    "faultcode",
    "faultstring",
    "faultactor",
    "detail",
    "Code",
    "Subcode",
    "Value",
    "Reason",
    "Text",
    "Node",
    "Role",
    "Detail",
    "lang",
    "type",
    "nil",
    "mustUnderstand",
];
/// A path with `//` that could lead to more types than this is not followed.
const MOST_TYPES: usize = 500;

/// What the contract says of an expression.
#[derive(Debug, Clone, Default)]
pub struct Survey {
    /// The type of the values that it gives.
    pub result: Option<Arc<Simple>>,
    /// The project's values that it compares with a field, by position, each with the field's type.
    pub compared: Vec<(usize, Arc<Simple>)>,
    /// The parts that can never match, each with help. They would make `not(...)` or
    /// `count(...) = 0` pass for the wrong reason.
    pub mistakes: Vec<(String, String)>,
}

/// The types that an expression's nodes can have. `None` where that is not known.
type Types = Option<Vec<Arc<Type>>>;

struct Surveyor<'a> {
    schemas: &'a Schemas,
    arena: &'a AstArena,
    root: Types,
    survey: Survey,
}

impl Contract {
    /// `message` is the one that the expression is about, if that must keep to its schema.
    pub fn survey(&self, xpath: &XPath, message: Option<&Message>) -> Survey {
        let mistakes = self.misspelt(xpath);
        let parsed = xsd_schema::xpath::parse(&xpath.program.text).ok();
        let Some((parsed, message)) = parsed.zip(message).filter(|_| mistakes.is_empty()) else {
            return Survey { mistakes, ..Survey::default() };
        };
        let root = (!xpath.names_envelope()).then(|| vec![message.body.clone()]);
        let top = message
            .body
            .elements
            .first()
            .and_then(|top| self.schemas.resolve(&top.declaration.kind).ok());
        let mut surveyor = Surveyor {
            schemas: &self.schemas,
            arena: &parsed.arena,
            root,
            survey: Survey::default(),
        };
        let result = value_type(&surveyor.follow(parsed.root, &top.map(|top| vec![top])));
        Survey { result, ..surveyor.survey }
    }

    /// The names in an expression that no message of this contract can hold, each with help.
    fn misspelt(&self, xpath: &XPath) -> Vec<(String, String)> {
        let survey = self.schemas.survey();
        let messages = self.operations.iter().filter_map(|o| o.messages.as_ref().ok());
        let mut parts: Vec<&Member> = Vec::new();
        for message in messages.flat_map(|m| [Some(&m.input), m.output.as_ref()]).flatten() {
            parts.extend(&message.body.elements);
            if let Some(TypeRef::Made(wrapper)) = message.top_declaration().map(|top| &top.kind) {
                parts.extend(&wrapper.elements);
            }
        }
        let encodes = self.operations.iter().any(|operation| operation.encoded);
        let known = || {
            let standard = FAULT_NAMES.iter().chain(ENVELOPE_NAMES).copied();
            let standard = standard.chain(["item", "key", "value"].into_iter().filter(|_| encodes));
            survey
                .names
                .iter()
                .map(String::as_str)
                .chain(parts.iter().map(|p| &*p.name().local))
                .chain(standard)
        };
        // Header entries and open content may have names that the contract does not know.
        let open = survey.open || encodes || xpath.names.iter().any(|name| name == "Header");
        let unknown = xpath.names.iter().filter(|name| known().all(|known| known != *name));
        let suspect = unknown.filter(|name| !open || closest(name, known()).is_some());
        suspect
            .map(|name| {
                (format!("no message of the contract has `{name}`"), did_you_mean(name, known()))
            })
            .collect()
    }
}

/// The one type that all these hold their values in.
fn value_type(types: &Types) -> Option<Arc<Simple>> {
    let (first, others) = types.as_ref()?.split_first()?;
    let same = |text: &Arc<Simple>| {
        others.iter().all(|other| other.text.as_ref().is_some_and(|o| o.base() == text.base()))
    };
    let text = first.text.clone().filter(same)?;
    // Facets may differ, so only one field's are kept.
    Some(if others.is_empty() { text } else { text.unrestricted().into() })
}

impl Surveyor<'_> {
    fn follow(&mut self, id: AstNodeId, context: &Types) -> Types {
        let operands: Vec<AstNodeId> = match self.arena.get(id) {
            AstNode::ContextItem(_) => return context.clone(),
            AstNode::Expr(list) if list.items.len() == 1 => {
                return self.follow(list.items[0], context);
            }
            AstNode::PathExpr(path) => {
                let start = if path.is_absolute { self.root.clone() } else { context.clone() };
                return path.steps.iter().fold(start, |types, &step| self.follow(step, &types));
            }
            AstNode::PathStep(step) => {
                let types = context.as_ref().and_then(|context| self.step(step, context));
                return self.filtered(types, &step.predicates);
            }
            AstNode::FilterExpr(filter) => {
                let types = self.follow(filter.base, context);
                return self.filtered(types, &filter.predicates);
            }
            AstNode::BinaryOp(binary) => {
                let sides =
                    [binary.left, binary.right].map(|side| value_type(&self.follow(side, context)));
                for (kind, other) in sides.into_iter().zip([binary.right, binary.left]) {
                    kind.filter(|_| comparison(binary.kind).is_some())
                        .into_iter()
                        .for_each(|kind| self.compared(kind, other));
                }
                return None;
            }
            AstNode::FunctionCall(call)
                if matches!(&*call.local_name, "sum" | "min" | "max") && call.args.len() == 1 =>
            {
                let kind = value_type(&self.follow(call.args[0], context));
                return kind.map(|kind| vec![Type::simple(kind.unrestricted()).into()]);
            }
            AstNode::FunctionCall(call) => call.args.clone(),
            AstNode::Expr(list) => list.items.clone(),
            AstNode::If(choice) => vec![choice.test, choice.then_branch, choice.else_branch],
            AstNode::For(each) => {
                each.bindings.iter().map(|b| b.in_expr).chain([each.return_expr]).collect()
            }
            AstNode::Quantified(each) => {
                each.bindings.iter().map(|b| b.in_expr).chain([each.satisfies]).collect()
            }
            AstNode::UnaryOp(unary) => vec![unary.operand],
            AstNode::TypeExpr(cast) => vec![cast.operand],
            AstNode::Range(_) | AstNode::Value(_) | AstNode::VarRef(_) => Vec::new(),
        };
        self.filtered(context.clone(), &operands).and(None)
    }

    fn filtered(&mut self, types: Types, predicates: &[AstNodeId]) -> Types {
        predicates.iter().for_each(|&predicate| drop(self.follow(predicate, &types)));
        types
    }

    fn compared(&mut self, kind: Arc<Simple>, other: AstNodeId) {
        let is_empty = |id: &AstNodeId| matches!(self.arena.get(bare(self.arena, *id)), AstNode::Value(ValueNode::String(text)) if text.is_empty());
        match self.arena.get(bare(self.arena, other)) {
            AstNode::VarRef(variable) => {
                self.survey.compared.extend(hole(&variable.local_name).map(|at| (at, kind)))
            }
            AstNode::FunctionCall(call) if call.local_name == "concat" => {
                if let [before, value, after] = &call.args[..]
                    && is_empty(before)
                    && is_empty(after)
                {
                    self.compared(kind, *value);
                }
            }
            AstNode::Value(ValueNode::String(text)) if !text.is_empty() => {
                let cause = kind.unrestricted().check_spelling(text).err();
                self.survey.mistakes.extend(
                    cause.map(|cause| {
                        (format!("the field cannot be compared with `{text}`"), cause)
                    }),
                );
            }
            _ => {}
        }
    }

    fn step(&mut self, step: &PathStepNode, context: &[Arc<Type>]) -> Types {
        let name = match (&step.test, step.axis) {
            (NodeTest::Kind(KindTest::AnyKind), Axis::DescendantOrSelf) => {
                return self.below(context);
            }
            (NodeTest::Name(name), Axis::Child | Axis::Attribute) => name.local_name.as_deref(),
            _ => return None,
        };
        let members = self.members(context, step.axis)?;
        // An encoded array's items, and a return value, may have any name.
        let is_nameless =
            |kind: &&Arc<Type>| matches!(kind.form(), Some(Form::Array { .. } | Form::Result));
        let nameless = context.iter().filter(is_nameless).filter(|_| step.axis == Axis::Child);
        let nameless: Vec<&Member> = nameless.filter_map(|kind| kind.elements.first()).collect();
        let mut named: Vec<&Member> = members
            .iter()
            .filter(|member| name.is_none_or(|name| *member.name().local == *name))
            .collect();
        if named.is_empty()
            && name.is_some_and(|name| {
                closest(name, members.iter().map(|m| &*m.name().local)).is_none()
            })
        {
            named = nameless;
        }
        let named = named.into_iter();
        let types = self.resolved(named)?;
        match name.filter(|name| !FAULT_NAMES.contains(name)) {
            _ if !types.is_empty() => return Some(types),
            None => {}
            Some(name) => {
                let help = did_you_mean(name, members.iter().map(|member| &*member.name().local));
                self.survey
                    .mistakes
                    .push((format!("`{name}` cannot stand at this point of the path"), help));
            }
        }
        None
    }

    /// All that these types and their subtypes declare, unless they allow more.
    fn members(&self, types: &[Arc<Type>], axis: Axis) -> Option<Vec<Member>> {
        let mut members = Vec::new();
        for kind in types {
            let subtypes =
                kind.site.into_iter().flat_map(|site| self.schemas.subtypes(site)).skip(1);
            for kind in subtypes
                .map(|site| self.schemas.resolve(&kind.alike(TypeRef::Defined(site))))
                .chain([Ok(kind.clone())])
            {
                let kind = kind.ok()?;
                let (declared, is_open) = match axis {
                    Axis::Attribute => {
                        (&kind.attributes, kind.any_attribute.is_some() || kind.is_encoded())
                    }
                    _ => (&kind.elements, kind.openness != Openness::Closed),
                };
                members.extend((!is_open).then_some(declared)?.iter().cloned());
            }
        }
        Some(members)
    }

    fn resolved<'m>(&self, members: impl Iterator<Item = &'m Member>) -> Types {
        members.map(|member| self.schemas.resolve(&member.declaration.kind).ok()).collect()
    }

    fn below(&self, context: &[Arc<Type>]) -> Types {
        let (mut all, mut seen, mut next) = (context.to_vec(), HashSet::new(), 0);
        while next < all.len().min(MOST_TYPES) {
            let inner = self.resolved(self.members(&all[next..=next], Axis::Child)?.iter())?;
            all.extend(
                inner
                    .into_iter()
                    .filter(|kind| !kind.is_simple() || !kind.attributes.is_empty())
                    .filter(|kind| seen.insert(Arc::as_ptr(kind))),
            );
            next += 1;
        }
        (next == all.len()).then_some(all)
    }
}
