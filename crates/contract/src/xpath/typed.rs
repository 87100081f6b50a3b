//! Makes an expression compare and reckon by the schema's types.
//!
//! Nodes stay untyped for the engine, so that `contains(amount, '.')` and `paid = 'true'` work as
//! they do in other tools. Only the operands of comparisons and of arithmetic are given their types.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use xsd_schema::types::sequence::SequenceType;
use xsd_schema::types::value::XmlValue;
use xsd_schema::xpath::ast::{BinaryOpKind as Op, FunctionCallNode, NodeTest, ValueNode};
use xsd_schema::xpath::cast::cast_to;
use xsd_schema::xpath::functions::{DynamicFunctionSignature, FN_NAMESPACE, FunctionSet};
use xsd_schema::xpath::operators::{value_eq, value_ge, value_gt, value_le, value_lt};
use xsd_schema::xpath::{AstArena, AstNode, AstNodeId, SourceSpan, XPathError, XPathValue};
use xsd_schema::{DomNavigator, XmlItem, XmlTypeCode};

use super::navigator::Navigator;
use super::source::hole;
use crate::Family;

const TYPED: &str = "soapstone-typed";
const COMPARE: &str = "soapstone-compare";
const RANGE: &str = "soapstone-range";
/// How many numbers the ranges of one evaluation may hold. The engine makes each of them at once.
const MOST_NUMBERS: usize = 1_000_000;
const RECKONING: &[&str] = &[
    "sum",
    "avg",
    "min",
    "max",
    "abs",
    "round",
    "floor",
    "ceiling",
    "round-half-to-even",
    "distinct-values",
];

type Sequence<'t> = XPathValue<Navigator<'t>>;

pub(super) fn comparison(operator: Op) -> Option<&'static str> {
    match operator {
        Op::GeneralEq | Op::ValueEq => Some("="),
        Op::GeneralNe | Op::ValueNe => Some("!="),
        Op::GeneralLt | Op::ValueLt => Some("<"),
        Op::GeneralLe | Op::ValueLe => Some("<="),
        Op::GeneralGt | Op::ValueGt => Some(">"),
        Op::GeneralGe | Op::ValueGe => Some(">="),
        _ => None,
    }
}

/// An expression without the brackets around it.
pub(super) fn bare(arena: &AstArena, id: AstNodeId) -> AstNodeId {
    match arena.get(id) {
        AstNode::Expr(list) if list.items.len() == 1 => bare(arena, list.items[0]),
        AstNode::FilterExpr(filter) if filter.predicates.is_empty() => bare(arena, filter.base),
        AstNode::PathExpr(path) if !path.is_absolute && path.steps.len() == 1 => {
            bare(arena, path.steps[0])
        }
        _ => id,
    }
}

/// Puts our own functions in, and makes each name without a prefix match in any namespace.
/// `quoted` says for each of the project's values whether it stands inside a string.
pub(super) fn rewrite(arena: &mut AstArena, quoted: &[bool]) {
    let call = |name: &str, arguments: Vec<AstNodeId>| {
        AstNode::FunctionCall(FunctionCallNode::new(
            String::new(),
            name.into(),
            arguments,
            SourceSpan::at(0),
        ))
    };
    let (mut reckoned, mut compared, mut holes) = (Vec::new(), HashSet::new(), Vec::new());
    for id in arena.iter().map(|(id, _)| id).collect::<Vec<_>>() {
        match arena.get_mut(id) {
            AstNode::PathStep(step) => {
                if let NodeTest::Name(name) = &mut step.test {
                    name.prefix.take_if(|prefix| prefix.is_empty());
                }
            }
            AstNode::BinaryOp(binary) => {
                let (left, right) = (binary.left, binary.right);
                if let Some(sign) = comparison(binary.kind) {
                    let sign = arena.add(AstNode::Value(ValueNode::String(sign.into())));
                    *arena.get_mut(id) = call(COMPARE, vec![left, right, sign]);
                    compared.extend([left, right].map(|operand| bare(arena, operand)));
                } else if matches!(
                    binary.kind,
                    Op::Add | Op::Sub | Op::Mul | Op::Div | Op::IDiv | Op::Mod
                ) {
                    reckoned.extend([left, right]);
                }
            }
            AstNode::Range(range) => {
                let bounds = vec![range.start, range.end];
                reckoned.extend(&bounds);
                *arena.get_mut(id) = call(RANGE, bounds);
            }
            AstNode::UnaryOp(unary) => reckoned.push(unary.operand),
            AstNode::FunctionCall(function) if RECKONING.contains(&&*function.local_name) => {
                reckoned.extend(function.args.first());
            }
            AstNode::VarRef(variable) => {
                holes.extend(
                    hole(&variable.local_name)
                        .filter(|&at| quoted.get(at) == Some(&false))
                        .map(|_| id),
                );
            }
            _ => {}
        }
    }
    // A bare value takes the type of what it is compared with. Elsewhere, a number is a number.
    for id in reckoned.into_iter().chain(holes.into_iter().filter(|id| !compared.contains(id))) {
        let inner = std::mem::replace(arena.get_mut(id), AstNode::Value(ValueNode::Empty));
        let inner = arena.add(inner);
        *arena.get_mut(id) = call(TYPED, vec![inner]);
    }
}

pub(super) fn functions<'t>() -> FunctionSet<Navigator<'t>> {
    let signature = |name: &str, arity: usize| {
        DynamicFunctionSignature::new(
            FN_NAMESPACE,
            name,
            vec![SequenceType::any(); arity],
            SequenceType::any(),
        )
    };
    let sequence = |values: Vec<XmlValue>| {
        XPathValue::from_sequence(values.into_iter().map(XmlItem::Atomic).collect())
    };
    let mut set = FunctionSet::<Navigator<'t>>::with_builtins();
    set.register(signature(TYPED, 1), move |_, mut arguments| {
        let values = arguments.remove(0).into_vec().into_iter().map(|item| {
            let has_type = matches!(&item, XmlItem::Node(node) if node.kind().is_some());
            match typed(item) {
                value if value.is_untyped() && !has_type => {
                    cast_to(&value, XmlTypeCode::Decimal).unwrap_or(value)
                }
                value => value,
            }
        });
        Ok(sequence(values.collect()))
    });
    set.register(signature(COMPARE, 3), |_, arguments| {
        let [left, right, sign] = std::array::from_fn({
            let mut arguments = arguments.into_iter();
            move |_| arguments.next().map(values).unwrap_or_default()
        });
        let sign = sign.first().map(XmlValue::to_string_value).unwrap_or_default();
        let mut pairs = left.iter().flat_map(|one| right.iter().map(move |other| (one, other)));
        let found = pairs
            .find_map(|pair| compare(pair, &sign).map(|holds| holds.then_some(())).transpose());
        Ok(XPathValue::Item(XmlItem::Atomic(XmlValue::boolean(found.transpose()?.is_some()))))
    });
    let made = AtomicUsize::new(0);
    set.register(signature(RANGE, 2), move |_, arguments| {
        let bound = |given| match &values(given)[..] {
            [] => Ok(None),
            [only] if let Ok(whole) = only.to_string_value().parse::<i64>() => Ok(Some(whole)),
            _ => Err(XPathError::internal("each end of a range must be one whole number")),
        };
        let bounds = arguments.into_iter().map(bound).collect::<Result<Vec<_>, _>>()?;
        let [Some(first), Some(last)] = bounds[..] else { return Ok(sequence(Vec::new())) };
        let number = |number: i64| match made.fetch_add(1, Ordering::Relaxed) {
            ..MOST_NUMBERS => Ok(XmlValue::integer(number.into())),
            _ => Err(XPathError::internal(format!("its ranges hold over {MOST_NUMBERS} numbers"))),
        };
        (first..=last).map(number).collect::<Result<_, _>>().map(sequence)
    });
    // The engine's own takes quadratic time.
    set.register(signature("distinct-values", 1), move |_, mut arguments| {
        let (mut all, mut seen) = (values(arguments.remove(0)), HashSet::new());
        all.retain(|value| seen.insert(identity(value)));
        Ok(sequence(all))
    });
    set
}

fn values(sequence: Sequence<'_>) -> Vec<XmlValue> {
    sequence.into_vec().into_iter().map(typed).collect()
}

/// What equal values share.
fn identity(value: &XmlValue) -> String {
    let start = cast_to(&XmlValue::untyped("2000-01-01T00:00:00Z"), XmlTypeCode::DateTime).ok();
    let since = start
        .filter(|_| value.type_code == XmlTypeCode::DateTime)
        .and_then(|start| xsd_schema::xpath::operators::eval_binary(Op::Sub, value, &start).ok());
    since.as_ref().unwrap_or(value).to_string_value()
}

/// A node's value in the type that its schema gives it. One that is not of that type stays untyped.
fn typed(item: XmlItem<Navigator<'_>>) -> XmlValue {
    let node = match item {
        XmlItem::Atomic(value) => return value,
        XmlItem::Node(node) => node,
    };
    let (text, kind) = (XmlValue::untyped(node.value()), node.kind());
    let code = kind.and_then(|kind| match kind.family() {
        Family::Text | Family::QName | Family::Binary => None,
        Family::Token => Some(XmlTypeCode::Token),
        Family::Integer | Family::Decimal => Some(XmlTypeCode::Decimal),
        _ => XmlTypeCode::from_local_name(kind.base()),
    });
    match code.and_then(|code| cast_to(&text, code).ok()) {
        Some(token) if token.type_code == XmlTypeCode::Token => {
            XmlValue::untyped(token.to_string_value())
        }
        value => value.unwrap_or(text),
    }
}

/// Text takes the type of the other side. Two texts are ordered as numbers if both are numbers.
fn compare((left, right): (&XmlValue, &XmlValue), sign: &str) -> Result<bool, XPathError> {
    let is_text = |value: &XmlValue| value.is_untyped() || value.type_code == XmlTypeCode::String;
    let like = |text: &XmlValue, other: &XmlValue| match other.type_code.is_numeric() {
        true => cast_to(text, XmlTypeCode::Decimal).or_else(|_| cast_to(text, XmlTypeCode::Double)),
        false => cast_to(text, other.type_code),
    };
    let as_both = |code: XmlTypeCode| Ok((cast_to(left, code)?, cast_to(right, code)?));
    let is_equality = matches!(sign, "=" | "!=");
    let pair = match (is_text(left), is_text(right)) {
        (true, true) if is_equality => as_both(XmlTypeCode::String),
        (true, true) => {
            as_both(XmlTypeCode::Decimal).or_else(|_: XPathError| as_both(XmlTypeCode::String))
        }
        (true, false) => like(left, right).map(|left| (left, right.clone())),
        (false, true) => like(right, left).map(|right| (left.clone(), right)),
        (false, false) => Ok((left.clone(), right.clone())),
    };
    let (left, right) = match pair {
        Err(_) if is_equality => return Ok(sign == "!="),
        pair => pair?,
    };
    match sign {
        "<" => value_lt(&left, &right),
        "<=" => value_le(&left, &right),
        ">" => value_gt(&left, &right),
        ">=" => value_ge(&left, &right),
        _ => value_eq(&left, &right).map(|equal| equal == (sign == "=")),
    }
}
