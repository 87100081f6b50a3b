//! [`XPath`]: an XPath 2.0 expression over an envelope.
//!
//! A name without a prefix matches in any namespace. The context is the body's top element, and
//! `/` is the Body, unless the expression itself names the Envelope, the Header or the Body.

mod navigator;
mod source;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use soapstone_soap::Envelope;
use soapstone_source::{closest, did_you_mean};
use xsd_schema::namespace::{NameTable, NamespaceContextSnapshot};
use xsd_schema::types::value::XmlValue;
use xsd_schema::xpath::{XPathError, XPathValue};
use xsd_schema::{DomNavigator, XPathContext, XPathExpr, XmlItem};

use crate::schema::TypeRef;
use crate::{Contract, Member, Prefixes};
use navigator::Navigator;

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
const ENVELOPE_NAMES: &[&str] = &["Envelope", "Header", "Body"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Program {
    text: String,
    prefixes: Prefixes,
    variables: usize,
}

#[derive(Debug, Clone)]
pub struct XPath {
    program: Arc<Program>,
    /// The local names that it tests for.
    names: Vec<String>,
    /// For each value, whether it stands inside a string.
    quoted: Vec<bool>,
}

/// What an expression gave.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Outcome {
    /// The text of each item.
    pub items: Vec<String>,
    /// Whether it holds as an assertion: something matched, and it is not false, zero or empty.
    pub holds: bool,
    /// It is a number that the expression worked out, not text from the message.
    pub numeric: bool,
}

/// A compiled expression only works with the name table that it was compiled with.
struct Compiled {
    names: NameTable,
    namespaces: NamespaceContextSnapshot,
    expression: XPathExpr,
}

thread_local!(static COMPILED: RefCell<HashMap<Arc<Program>, Rc<Compiled>>> = RefCell::default());

impl XPath {
    /// Reads an expression. A value goes between each two `pieces` when it is evaluated, as data.
    pub fn parse(pieces: &[&str], prefixes: &Prefixes) -> Result<Self, String> {
        let mut prefixes = prefixes.clone();
        let (text, quoted) = source::join(pieces);
        let text = source::take_prolog(&text, &mut prefixes);
        let (text, names) = source::in_any_namespace(text)?;
        let program = Arc::new(Program { text, prefixes, variables: quoted.len() });
        let xpath = Self { program, names, quoted };
        // The parser goes on to list its whole grammar.
        let brief = |error: XPathError| {
            error.to_string().split(", expected one of").take(1).collect::<String>()
        };
        xpath
            .compiled()
            .map_err(|error| brief(error).replace("Unexpected token Eof", "it ends too soon"))?;
        Ok(xpath)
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
        let variables: Vec<String> = (0..self.program.variables).map(source::variable).collect();
        let variables: Vec<&str> = variables.iter().map(String::as_str).collect();
        let context = XPathContext::new(&names).with_namespaces(namespaces.clone());
        let expression = XPathExpr::compile_with_vars(&self.program.text, &context, &variables)?;
        let compiled = Rc::new(Compiled { names, namespaces, expression });
        COMPILED.with_borrow_mut(|all| {
            if all.len() >= 4096 {
                all.clear();
            }
            all.insert(self.program.clone(), compiled.clone());
        });
        Ok(compiled)
    }

    pub fn evaluate(&self, envelope: Envelope<'_>, values: &[&str]) -> Result<Outcome, String> {
        let whole = self.names.iter().any(|name| ENVELOPE_NAMES.contains(&name.as_str()));
        let root = envelope.root.node().parent().filter(|_| whole).unwrap_or(envelope.body.node());
        let start = Navigator::new(root, envelope.payload().unwrap_or(envelope.body).node());
        let compiled = self.compiled().map_err(|error| error.to_string())?;
        let context =
            XPathContext::new(&compiled.names).with_namespaces(compiled.namespaces.clone());
        let mut bound = Ok(());
        let result =
            compiled.expression.evaluator(&context).run_with_node_and_setup(Some(start), |scope| {
                bound = values.iter().zip(&self.quoted).enumerate().try_for_each(
                    |(index, (text, quoted))| {
                        // A bare number must compare as one: as text, 9 would be greater than 10.
                        let number =
                            text.trim().parse().ok().filter(|_| !quoted).map(XmlValue::decimal);
                        let value = number.unwrap_or_else(|| XmlValue::untyped(*text));
                        scope.set_variable_by_name(
                            &source::variable(index),
                            XPathValue::Item(XmlItem::Atomic(value)),
                        )
                    },
                );
            });
        let items = match bound.and(result).map_err(|error| error.to_string())? {
            XPathValue::Empty => Vec::new(),
            XPathValue::Item(item) => vec![item],
            XPathValue::Sequence(items) => items,
        };
        let text = |item: &XmlItem<Navigator<'_>>| match item {
            XmlItem::Node(node) => node.value(),
            XmlItem::Atomic(value) => value.to_string_value(),
        };
        let holds = |item: &XmlItem<Navigator<'_>>| match item {
            XmlItem::Node(_) => true,
            XmlItem::Atomic(_) => !matches!(&*text(item), "" | "false" | "0" | "NaN"),
        };
        let holds = !items.is_empty() && items.iter().all(holds);
        let numeric =
            matches!(&items[..], [XmlItem::Atomic(value)] if value.type_code.is_numeric());
        Ok(Outcome { items: items.iter().map(text).collect(), holds, numeric })
    }
}

impl Contract {
    /// The names in an expression that no message of this contract can hold, each with help.
    /// Such a name would make `not(...)` or `count(...) = 0` pass for the wrong reason.
    pub fn misspelt(&self, xpath: &XPath) -> Vec<(String, String)> {
        let survey = self.schemas.survey();
        let messages = self.operations.iter().filter_map(|o| o.messages.as_ref().ok());
        let mut parts: Vec<&Member> = Vec::new();
        for message in messages.flat_map(|m| [Some(&m.input), m.output.as_ref()]).flatten() {
            parts.extend(&message.body.elements);
            if let Some(TypeRef::Made(wrapper)) = message.top_declaration().map(|top| &top.kind) {
                parts.extend(&wrapper.elements);
            }
        }
        let known = || {
            let standard = FAULT_NAMES.iter().chain(ENVELOPE_NAMES).copied();
            survey
                .names
                .iter()
                .map(String::as_str)
                .chain(parts.iter().map(|p| &*p.name().local))
                .chain(standard)
        };
        // Header entries and open content may have names that the contract does not know.
        let open = survey.open || xpath.names.iter().any(|name| name == "Header");
        let unknown = xpath.names.iter().filter(|name| known().all(|known| known != *name));
        let suspect = unknown.filter(|name| !open || closest(name, known()).is_some());
        suspect.map(|name| (name.clone(), did_you_mean(name, known()))).collect()
    }
}
