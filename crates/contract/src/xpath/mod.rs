//! [`XPath`]: an XPath 2.0 expression over an envelope.
//!
//! A name without a prefix matches in any namespace. The context is the body's top element, and
//! `/` is the Body, unless the expression itself names the Envelope, the Header or the Body.

mod navigator;
mod source;
mod survey;
mod typed;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use soapstone_soap::Envelope;
use xsd_schema::namespace::qname::QualifiedName;
use xsd_schema::namespace::{NameTable, NamespaceContextSnapshot};
use xsd_schema::types::value::XmlValue;
use xsd_schema::xpath::ast::NodeTest;
use xsd_schema::xpath::{
    AstNode, DynamicContext, NameBinder, ParsedXPath, XPathError, XPathValue, bind_node, eval_node,
    parse,
};
use xsd_schema::{DomNavigator, XPathContext, XmlItem};

use crate::contain::contained;
use crate::{Contract, Family, Message, Prefixes, Simple};
use navigator::{Navigator, Typing};
pub use survey::Survey;

const ENVELOPE_NAMES: &[&str] = &["Envelope", "Header", "Body"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Program {
    text: String,
    prefixes: Prefixes,
    /// For each value, whether it stands inside a string.
    quoted: Vec<bool>,
}

#[derive(Debug, Clone)]
pub struct XPath {
    program: Arc<Program>,
    /// The local names that it tests for.
    names: Vec<String>,
}

/// What an expression gave.
#[derive(Debug, Clone)]
pub struct Outcome {
    /// The text of each item, and its type.
    pub items: Vec<(String, Arc<Simple>)>,
    /// Whether it holds as an assertion: something matched, and it is not false, zero or empty.
    pub holds: bool,
}

/// A compiled expression only works with the name table that it was compiled with.
struct Compiled {
    names: NameTable,
    namespaces: NamespaceContextSnapshot,
    expression: ParsedXPath,
    slots: usize,
}

thread_local!(static COMPILED: RefCell<HashMap<Arc<Program>, Rc<Compiled>>> = RefCell::default());

impl XPath {
    /// Reads an expression. A value goes between each two `pieces` when it is evaluated, as data.
    pub fn parse(pieces: &[&str], prefixes: &Prefixes) -> Result<Self, String> {
        let mut prefixes = prefixes.clone();
        let (text, quoted) = source::join(pieces);
        let text = source::take_prolog(&text, &mut prefixes).to_owned();
        // The parser goes on to list its whole grammar.
        let brief = |error: XPathError| {
            let cause = error.to_string().split(", expected one of").take(1).collect::<String>();
            cause.replace("Unexpected token Eof", "it ends too soon")
        };
        let parsed = contained(|| parse(&text))?.map_err(|error| brief(error.into()))?;
        let names = parsed.arena.iter().filter_map(|(_, node)| match node {
            AstNode::PathStep(step) if let NodeTest::Name(name) = &step.test => {
                name.local_name.clone()
            }
            _ => None,
        });
        let xpath =
            Self { names: names.collect(), program: Arc::new(Program { text, prefixes, quoted }) };
        contained(|| xpath.compiled())?.map_err(brief)?;
        Ok(xpath)
    }

    /// The local names that it tests for, but for those of the envelope.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str).filter(|name| !ENVELOPE_NAMES.contains(name))
    }

    fn names_envelope(&self) -> bool {
        self.names.iter().any(|name| ENVELOPE_NAMES.contains(&name.as_str()))
    }

    fn compiled(&self) -> Result<Rc<Compiled>, XPathError> {
        if let Some(known) = COMPILED.with_borrow(|all| all.get(&self.program).cloned()) {
            return Ok(known);
        }
        let names = NameTable::new();
        let standard = [("xs", soapstone_soap::ns::XSD), ("xsi", soapstone_soap::ns::XSI)];
        let standard =
            standard.into_iter().filter(|(p, _)| !self.program.prefixes.contains_key(*p));
        let own = self.program.prefixes.iter().map(|(prefix, uri)| (prefix.as_str(), uri.as_str()));
        let bindings = own.chain(standard).map(|(prefix, uri)| (names.add(prefix), names.add(uri)));
        let namespaces =
            NamespaceContextSnapshot { default_ns: None, bindings: bindings.collect() };
        let (mut expression, mut binder) = (parse(&self.program.text)?, NameBinder::new());
        typed::rewrite(&mut expression.arena, &self.program.quoted);
        for index in 0..self.program.quoted.len() {
            binder.push_var(QualifiedName::local(names.add(&source::variable(index))));
        }
        binder.mark_external_boundary();
        let functions = typed::functions();
        let context = XPathContext::new(&names)
            .with_namespaces(namespaces.clone())
            .with_function_catalog(&functions);
        bind_node(&mut expression.arena, expression.root, &context, &mut binder)?;
        let compiled = Rc::new(Compiled { names, namespaces, expression, slots: binder.len() });
        COMPILED.with_borrow_mut(|all| {
            if all.len() >= 4096 {
                all.clear();
            }
            all.insert(self.program.clone(), compiled.clone());
        });
        Ok(compiled)
    }

    /// `message` is the one that the envelope should be.
    pub fn evaluate(
        &self,
        contract: &Contract,
        message: Option<&Message>,
        envelope: Envelope<'_>,
        values: &[&str],
    ) -> Result<Outcome, String> {
        let root = envelope
            .root
            .node()
            .parent()
            .filter(|_| self.names_envelope())
            .unwrap_or(envelope.body.node());
        let typing =
            Typing { schemas: &contract.schemas, body: envelope.body.node().index(), message };
        let start =
            Navigator::new(&typing, root, envelope.payload().unwrap_or(envelope.body).node());
        let (compiled, functions) =
            (self.compiled().map_err(|error| error.to_string())?, typed::functions());
        let context = XPathContext::new(&compiled.names)
            .with_namespaces(compiled.namespaces.clone())
            .with_function_catalog(&functions);
        let mut scope = DynamicContext::new(&context, compiled.slots)
            .with_context_node(start)
            .with_function_evaluator(&functions);
        for (slot, text) in (0..).zip(values) {
            scope.set_variable(slot, XPathValue::Item(XmlItem::Atomic(XmlValue::untyped(*text))));
        }
        let ParsedXPath { arena, root, .. } = &compiled.expression;
        let result = contained(|| eval_node(arena, *root, &mut scope))?;
        let (mut items, mut holds) = (Vec::new(), true);
        for item in result.map_err(|error| error.to_string())?.into_vec() {
            let (text, kind) = match &item {
                XmlItem::Node(node) => (node.value(), node.kind()),
                XmlItem::Atomic(value) => {
                    (value.to_string_value(), Simple::of_result(value.type_code).map(Arc::new))
                }
            };
            let is_untyped = kind.is_none();
            let kind = kind.unwrap_or_else(|| Simple::untyped().into());
            holds &= match item {
                XmlItem::Node(_) if is_untyped => text.trim() != "false",
                XmlItem::Node(_) => kind.family() != Family::Boolean || kind.equal(&text, "true"),
                XmlItem::Atomic(_) => !matches!(&*text, "" | "false" | "0" | "NaN"),
            };
            items.push((text, kind));
        }
        Ok(Outcome { holds: holds && !items.is_empty(), items })
    }
}
