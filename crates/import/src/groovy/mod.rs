//! Converts Groovy by following it with values that stand for what a run will know. No script is
//! run, and one is converted whole or not at all.

mod members;
mod parse;

use std::collections::BTreeMap;

use soapstone_author::Yaml;

use crate::case::Case;
use crate::config::pattern;
use crate::properties::Holder;
use crate::{Converted, Importer};
use parse::{Expression, Kind, Statement, parse, refusal};

/// How many ways a dispatch may have, and how long a value may grow.
const MOST: (usize, usize) = (200, 1 << 20);

/// What a message must be.
#[derive(Debug, Clone)]
pub(crate) enum Condition {
    /// XPath over the message of a call.
    Path(usize, String),
    /// An HTTP header of a mock's request, and its matcher.
    Header(String, Yaml),
    Assertion(Yaml),
    /// An answer must come within so many milliseconds.
    Within(usize, u64),
    /// The text of an answer must hold this template.
    Contains(usize, String),
}

#[derive(Debug, Clone)]
pub(crate) enum Value {
    Null,
    /// A template.
    Text(String),
    Number(i64),
    /// XPath that gives a string, or a number, in the message of a call.
    Found(usize, String),
    Amount(usize, String),
    /// All of these hold.
    Test(Vec<Condition>),
    Holder(Holder),
    /// The map of a holder's properties, and one of them.
    Properties(Holder),
    Property(Holder, String),
    /// A text with a random digit for each `#`.
    Digits(String),
    /// The call's message as text, in an `XmlHolder`, or a path into what `XmlSlurper` makes of it.
    Message(usize),
    Xml(usize),
    Slurped(usize, String),
    /// A `messageExchange` or a `mockRequest`, and parts of it.
    Exchange(usize),
    TimeTaken(usize),
    Header(String),
    /// The present with an offset, and the format of its `toString`.
    Date(String, &'static str),
    Format(String),
    /// A whole number from the first to the second.
    Between(i64, i64),
    /// A fraction from the first up to the second.
    Fraction(i64, i64),
    /// A class or an object that is known by its name.
    Named(String),
}

impl Value {
    /// About how many bytes it has. A line that uses a variable twice can double them.
    fn size(&self) -> usize {
        let size = |condition: &Condition| match condition {
            Condition::Path(_, text) | Condition::Contains(_, text) => 100 + text.len(),
            _ => 100,
        };
        match self {
            Self::Text(text) | Self::Found(_, text) | Self::Amount(_, text) => text.len(),
            Self::Test(all) => all.iter().map(size).sum(),
            _ => 0,
        }
    }
}

#[derive(Clone, Default)]
struct Frame {
    locals: BTreeMap<String, Value>,
    /// The call whose message the script is about.
    call: Option<usize>,
}

/// What a request must be, the state then, and the name of the response.
type Way<'t> = (Vec<Condition>, Case<'t>, String);

/// Whether leaving an expression out changes nothing.
fn is_idle(expression: &Expression) -> bool {
    let acts = |name: &str| {
        [
            "set", "run", "goto", "fail", "cancel", "add", "remove", "put", "write", "append",
            "delete", "exec", "sleep", "clear",
        ]
        .iter()
        .any(|verb| name.starts_with(verb))
    };
    match expression {
        Expression::Joined(parts) => parts.iter().all(is_idle),
        Expression::Member(of, name, arguments) => {
            !acts(name) && is_idle(of) && arguments.iter().all(is_idle)
        }
        Expression::Call(..) => false,
        _ => true,
    }
}

impl<'t> Importer<'t> {
    /// Gives the script's result. `call` is the one whose message an assertion or a mock's script reads.
    pub(crate) fn script(&mut self, script: &str, call: Option<usize>) -> Converted<Option<Value>> {
        let (mut frame, mut result) = (Frame { call, ..Frame::default() }, None);
        for (line, kind) in parse(script, 0).or_else(|line| refusal(script, line))? {
            result = self
                .statement(&kind, &mut frame)
                .map_or_else(|| refusal(script, line), Ok)
                .map(Some)?;
            if let Kind::Return(_) = kind {
                break;
            }
        }
        Ok(result)
    }

    /// The template for a `${= ...}`.
    pub(crate) fn evaluate(&mut self, script: &str) -> Converted<String> {
        let call = self.case.steps.len().checked_sub(1).filter(|_| self.case.is_mock);
        let result = self.script(script, call)?.unwrap_or(Value::Null);
        self.text_of(result)
    }

    pub(crate) fn text_of(&mut self, value: Value) -> Converted<String> {
        self.text(value).ok_or("a Groovy script's result has no counterpart".into())
    }

    /// The ways through a mock's script. Of those whose conditions hold, the first is taken.
    pub(crate) fn dispatch(&mut self, script: &str) -> Converted<Vec<Way<'t>>> {
        let (all, mut ways) = (parse(script, 0).or_else(|line| refusal(script, line))?, Vec::new());
        let frame = Frame { call: Some(0), ..Frame::default() };
        self.follow(all.iter().rev().collect(), frame, Vec::new(), &mut ways)
            .or_else(|line| refusal(script, line))?;
        Ok(ways)
    }

    /// `pending` has the next statement last.
    fn follow(
        &mut self,
        mut pending: Vec<&Statement>,
        mut frame: Frame,
        conditions: Vec<Condition>,
        ways: &mut Vec<Way<'t>>,
    ) -> Result<(), usize> {
        let (mut result, mut last) = (Value::Null, 1);
        while let Some((line, kind)) = pending.pop() {
            last = *line;
            if let Kind::If(test, then, otherwise) = kind {
                let Some(Value::Test(own)) = self
                    .value(test, &mut frame)
                    .filter(|_| ways.len() < MOST.0 && conditions.len() < MOST.0)
                else {
                    return Err(last);
                };
                let (before, inside) =
                    (self.case.clone(), pending.iter().copied().chain(then.iter().rev()).collect());
                self.follow(inside, frame.clone(), [conditions.clone(), own].concat(), ways)?;
                self.case = before;
                pending.extend(otherwise.iter().rev());
                result = Value::Null;
                continue;
            }
            result = self.statement(kind, &mut frame).ok_or(last)?;
            if let Kind::Return(_) = kind {
                break;
            }
        }
        let name = self.text(result).and_then(|name| self.constant(&name)).ok_or(last)?;
        ways.push((conditions, self.case.clone(), name));
        Ok(())
    }

    fn statement(&mut self, kind: &Kind, frame: &mut Frame) -> Option<Value> {
        match kind {
            Kind::If(..) => None,
            Kind::Evaluate(expression) | Kind::Return(expression) => self.value(expression, frame),
            Kind::Assign(Expression::Name(name), expression) => {
                let mut value = self.value(expression, frame)?;
                // Each use of a function gives a new value, and a variable has only one.
                if matches!(&value, Value::Text(text) if text.contains(")}"))
                    || matches!(value, Value::Between(..) | Value::Fraction(..) | Value::Digits(_))
                {
                    value = self.pinned(name, value)?;
                }
                frame.locals.insert(name.clone(), value.clone());
                Some(value)
            }
            Kind::Assign(Expression::Member(of, name, arguments), expression) => {
                let key = match &arguments[..] {
                    [key] if name == "getAt" => key.clone(),
                    [] => Expression::Text(name.clone()),
                    _ => return None,
                };
                self.value(
                    &Expression::Member(
                        of.clone(),
                        "setProperty".into(),
                        vec![key, expression.clone()],
                    ),
                    frame,
                )
            }
            Kind::Assign(..) => None,
            Kind::Assert(test) => {
                let Value::Test(all) = self.value(test, frame).filter(|_| !self.case.is_mock)?
                else {
                    return None;
                };
                for condition in all {
                    match condition {
                        Condition::Path(at, path) => {
                            self.call(at, &path).ok()?.assertions.push(Yaml::text(&path))
                        }
                        Condition::Within(at, millis) => self.within(at, millis).ok()?,
                        Condition::Contains(at, text) => {
                            let test = Yaml::map([("$contains", Yaml::text(&text))]);
                            self.call(at, &text).ok()?.text.push(test)
                        }
                        _ => return None,
                    }
                }
                Some(Value::Null)
            }
        }
    }

    /// Keeps a value as it is now, in a variable of its own.
    fn pinned(&mut self, local: &str, value: Value) -> Option<Value> {
        let (text, name) = (self.text(value)?, self.variables.fresh(&format!("script.{local}")));
        Some(Value::Text(self.set(&name, text)))
    }

    fn text(&mut self, value: Value) -> Option<String> {
        let text = match value {
            Value::Null => String::new(),
            Value::Text(text) => text,
            Value::Number(number) => number.to_string(),
            Value::Found(at, path) | Value::Amount(at, path) => self.capture(at, &path).ok()?,
            Value::Date(offset, format) if format != "calendar" => members::date(&offset, format)?,
            Value::Between(least, most) if least <= most => format!("${{random({least}, {most})}}"),
            Value::Digits(form) => {
                let digits = |run: &regex::Captures<'_>| {
                    let least = 10_i64.pow(run[0].len() as u32 - 1);
                    format!("${{random({least}, {})}}", least * 10 - 1)
                };
                pattern!("#{1,18}").replace_all(&form, digits).into_owned()
            }
            Value::Fraction(0, 1) => "${random()}".into(),
            Value::Fraction(least @ 0.., most) => {
                format!("${{random({least}, {})}}.${{random(100000, 999999)}}", most - 1)
            }
            _ => return None,
        };
        (text.len() < MOST.1).then_some(text)
    }

    fn value(&mut self, expression: &Expression, frame: &mut Frame) -> Option<Value> {
        let value = match expression {
            Expression::Number(number) => Value::Number(*number),
            Expression::Text(text) => Value::Text(Yaml::verbatim(text)),
            Expression::Joined(parts) => {
                let join = |whole: String, part| {
                    let part = self.value(part, frame).and_then(|value| self.text(value))?;
                    Some(whole + &part).filter(|whole| whole.len() < MOST.1)
                };
                Value::Text(parts.iter().try_fold(String::new(), join)?)
            }
            Expression::Name(name) => match (frame.locals.get(name), &**name) {
                (Some(value), _) => value.clone(),
                (_, "null") => Value::Null,
                (_, "true" | "false") => Value::Text(name.clone()),
                (_, "context" | "requestContext") => Value::Holder(Holder::Context),
                (_, "testCase") => Value::Holder(Holder::Case),
                (_, "testSuite") => Value::Holder(self.suite()),
                (_, "project") => Value::Holder(Holder::Project),
                (_, "messageExchange" | "mockRequest") => Value::Exchange(frame.call?),
                _ => members::class(name)?,
            },
            Expression::Call(name, arguments) if name == "println" => {
                return arguments.iter().all(is_idle).then_some(Value::Null);
            }
            Expression::Member(of, _, arguments)
                if matches!(&**of, Expression::Name(name) if name == "log")
                    && arguments.iter().all(is_idle) =>
            {
                Value::Null
            }
            Expression::Call(name, arguments) => {
                let arguments = arguments
                    .iter()
                    .map(|one| self.value(one, frame))
                    .collect::<Option<Vec<_>>>()?;
                self.function(name, &arguments)?
            }
            Expression::Member(of, name, arguments) => {
                let (receiver, of) = (of, self.value(of, frame)?);
                let arguments = arguments
                    .iter()
                    .map(|one| self.value(one, frame))
                    .collect::<Option<Vec<_>>>()?;
                match (of, &**name, &arguments[..]) {
                    (
                        Value::Holder(holder),
                        "setPropertyValue" | "setProperty" | "put",
                        [key, value],
                    ) => self.assign(&holder, key, value, frame)?,
                    (Value::Property(holder, key), "setValue", [value]) => {
                        self.assign(&holder, &Value::Text(key), value, frame)?
                    }
                    (Value::Property(holder, key), "setProperty", [Value::Text(part), value])
                        if part == "value" =>
                    {
                        self.assign(&holder, &Value::Text(key), value, frame)?
                    }
                    (Value::Named(class), "setProperty", _) if class == "namespaces" => Value::Null,
                    (date @ Value::Date(_, "calendar"), "add", [Value::Text(unit), count]) => {
                        let Expression::Name(local) = &**receiver else { return None };
                        let moved =
                            self.member(date, &format!("plus{unit}"), std::slice::from_ref(count))?;
                        frame.locals.insert(local.clone(), moved);
                        Value::Null
                    }
                    (of, ..) => self.member(of, name, &arguments)?,
                }
            }
        };
        (value.size() < MOST.1).then_some(value)
    }

    fn assign(
        &mut self,
        holder: &Holder,
        key: &Value,
        value: &Value,
        frame: &mut Frame,
    ) -> Option<Value> {
        let (key, mut value) = (self.known(key)?, self.text(value.clone())?);
        if matches!(holder, Holder::Step(name) if self.step_named(name)?.attribute("type") != Some("properties"))
        {
            return None;
        }
        if soapstone_project::Secrets::is_secret_name(&key) && !value.contains("${") {
            value = self.secret(&key, &value).ok()?;
        }
        // A local that was read from this property keeps the old value.
        let hole = format!("${{{}}}", self.variable(holder, &key));
        for (name, local) in &mut frame.locals {
            if matches!(local, Value::Text(text) if text.contains(&hole)) {
                *local = self.pinned(name, local.clone())?;
            }
        }
        self.write(holder, &key, value);
        Some(Value::Null)
    }

    /// The text of a value that is known now.
    fn known(&mut self, value: &Value) -> Option<String> {
        self.text(value.clone()).and_then(|text| self.constant(&text))
    }
}
