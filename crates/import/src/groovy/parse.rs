//! Parses the little of Groovy that can be converted: expressions, assignments, `if`, `assert` and `return`.

use crate::Converted;
use crate::config::pattern;

/// How deep expressions may nest, and how many tokens a statement may have.
const MOST: (usize, usize) = (30, 200);
const OPERATORS: [&[&str]; 5] =
    [&["||"], &["&&"], &["==", "!=", "<", "<=", ">", ">="], &["+", "-"], &["*", "%"]];

#[derive(Debug, Clone)]
pub(super) enum Expression {
    Name(String),
    Number(i64),
    Text(String),
    /// The parts of a string with `$`.
    Joined(Vec<Expression>),
    /// A property has no arguments. Indexing is `getAt`, a cast is `as`, and an operator has its own name.
    Member(Box<Expression>, String, Vec<Expression>),
    /// A function, or a constructor by its class.
    Call(String, Vec<Expression>),
}

#[derive(Debug, Clone)]
pub(super) enum Kind {
    Evaluate(Expression),
    Assign(Expression, Expression),
    Assert(Expression),
    Return(Expression),
    If(Expression, Vec<Statement>, Vec<Statement>),
}

/// With its line.
pub(super) type Statement = (usize, Kind);

struct Parser<'s> {
    /// Each with its line.
    tokens: Vec<(&'s str, usize)>,
    at: usize,
    start: usize,
    depth: usize,
}

fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

/// The error is the line of what is not understood.
pub(super) fn parse(script: &str, depth: usize) -> Result<Vec<Statement>, usize> {
    let token = pattern!(
        r#"(?s)//[^\n]*|/\*.*?\*/|'''.*?'''|""".*?"""|'(?:[^'\\\n]|\\.)*'|"(?:\$\{[^}\n]*\}|[^"\\\n]|\\.)*"|\w+|\|\||&&|[=!<>]=|\?\.|\+\+|--|\S"#
    );
    let (mut tokens, mut line, mut counted) = (Vec::new(), 1, 0);
    for found in token
        .find_iter(script)
        .filter(|one| !one.as_str().starts_with("//") && !one.as_str().starts_with("/*"))
    {
        line += script[counted..found.start()].matches('\n').count();
        counted = found.start();
        tokens.push((found.as_str(), line));
    }
    let mut parser = Parser { tokens, at: 0, start: 0, depth };
    let all = parser.statements("");
    all.ok_or_else(|| parser.line(parser.start))
}

/// Why a script is not converted.
pub(super) fn refusal<T>(script: &str, line: usize) -> Converted<T> {
    let text = script.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
    Err(format!(
        "line {line} of its Groovy script has no counterpart: {}",
        soapstone_source::excerpt(text, 80)
    ))
}

impl<'s> Parser<'s> {
    fn peek(&self, ahead: usize) -> &'s str {
        self.tokens.get(self.at + ahead).map_or("", |token| token.0)
    }

    fn line(&self, at: usize) -> usize {
        self.tokens.get(at).or(self.tokens.last()).map_or(1, |token| token.1)
    }

    fn is_on_line(&self) -> bool {
        !self.peek(0).is_empty() && self.line(self.at) == self.line(self.at.saturating_sub(1))
    }

    fn next(&mut self) -> &'s str {
        self.at += 1;
        self.tokens.get(self.at - 1).map_or("", |token| token.0)
    }

    fn eat(&mut self, token: &str) -> bool {
        let is_there = self.peek(0) == token;
        self.at += usize::from(is_there);
        is_there
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.eat(token).then_some(())
    }

    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        (self.depth < MOST.0 && self.at - self.start < MOST.1).then_some(())?;
        self.depth += 1;
        let read = read(self);
        self.depth -= 1;
        read
    }

    fn statements(&mut self, end: &str) -> Option<Vec<Statement>> {
        let mut all = Vec::new();
        while !self.eat(end) {
            if self.eat("import") {
                while self.is_on_line() && self.next() != ";" {}
            } else if !self.eat(";") {
                all.push(self.statement()?);
            }
        }
        Some(all)
    }

    fn block(&mut self) -> Option<Vec<Statement>> {
        self.start = self.at;
        self.deeper(|this| {
            if this.eat("{") { this.statements("}") } else { Some(vec![this.statement()?]) }
        })
    }

    fn statement(&mut self) -> Option<Statement> {
        self.start = self.at;
        let (line, null) = (self.line(self.at), || Expression::Name("null".into()));
        if self.eat("if") {
            self.expect("(")?;
            let test = self.expression(0)?;
            self.expect(")")?;
            let then = self.block()?;
            self.eat(";");
            return Some((
                line,
                Kind::If(test, then, if self.eat("else") { self.block()? } else { Vec::new() }),
            ));
        }
        let kind = if self.eat("assert") {
            let test = self.expression(0)?;
            if self.eat(":") || self.eat(",") {
                self.expression(0)?;
            }
            Kind::Assert(test)
        } else if self.eat("return") {
            Kind::Return(if self.is_on_line() && self.peek(0) != ";" {
                self.expression(0)?
            } else {
                null()
            })
        } else {
            // `def`, or a type, before a name.
            while is_name(self.peek(0))
                && is_name(self.peek(1))
                && (self.peek(2) == "=" || ["def", "final"].contains(&self.peek(0)))
            {
                self.next();
            }
            let left = self.expression(0)?;
            match left {
                _ if self.eat("=") => Kind::Assign(left, self.expression(0)?),
                Expression::Name(_) if self.tokens[self.start].0 == "def" => {
                    Kind::Assign(left, null())
                }
                _ if !self.is_on_line() || [";", "}", "else"].contains(&self.peek(0)) => {
                    Kind::Evaluate(left)
                }
                // A call needs no brackets.
                Expression::Name(name) => {
                    Kind::Evaluate(Expression::Call(name, self.arguments(None)?))
                }
                Expression::Member(of, name, _) => {
                    Kind::Evaluate(Expression::Member(of, name, self.arguments(None)?))
                }
                _ => return None,
            }
        };
        (!self.is_on_line() || [";", "}", "else"].contains(&self.peek(0))).then_some((line, kind))
    }

    fn arguments(&mut self, end: Option<&str>) -> Option<Vec<Expression>> {
        let mut all = Vec::new();
        while end.is_none_or(|end| self.peek(0) != end) && (all.is_empty() || self.eat(",")) {
            all.push(self.expression(0)?);
        }
        end.map_or(Some(()), |end| self.expect(end)).map(|()| all)
    }

    fn expression(&mut self, level: usize) -> Option<Expression> {
        let Some(operators) = OPERATORS.get(level) else { return self.deeper(Self::operand) };
        let mut left = self.expression(level + 1)?;
        while operators.contains(&self.peek(0)) {
            let operator = self.next().into();
            left = Expression::Member(left.into(), operator, vec![self.expression(level + 1)?]);
        }
        Some(left)
    }

    fn operand(&mut self) -> Option<Expression> {
        let member = |of: Expression, name: &str, arguments| {
            Expression::Member(of.into(), name.into(), arguments)
        };
        let mut value = match self.next() {
            "!" => return Some(member(self.deeper(Self::operand)?, "!", Vec::new())),
            "-" => {
                return Some(member(Expression::Number(0), "-", vec![self.deeper(Self::operand)?]));
            }
            "(" if ["int", "long", "Integer", "Long"].contains(&self.peek(0))
                && self.peek(1) == ")" =>
            {
                self.at += 2;
                return Some(member(self.deeper(Self::operand)?, "toInteger", Vec::new()));
            }
            "(" => self.arguments(Some(")"))?.pop()?,
            "new" => {
                let mut class = self.next();
                while self.eat(".") {
                    class = self.next();
                }
                self.expect("(")?;
                Expression::Call(class.into(), self.arguments(Some(")"))?)
            }
            "for" | "while" | "try" | "class" | "switch" => return None,
            name if is_name(name) && self.is_on_line() && self.eat("(") => {
                Expression::Call(name.into(), self.arguments(Some(")"))?)
            }
            name if is_name(name) => Expression::Name(name.into()),
            text if text.len() > 1 && text.starts_with(['"', '\'']) => string(text, self.depth)?,
            number => Expression::Number(number.trim_end_matches(['L', 'l']).parse().ok()?),
        };
        while self.at - self.start < MOST.1 {
            value = if self.eat(".") || self.eat("?.") {
                let name = Some(self.next()).filter(|name| is_name(name))?;
                let has_arguments = self.is_on_line() && self.eat("(");
                member(
                    value,
                    name,
                    if has_arguments { self.arguments(Some(")"))? } else { Vec::new() },
                )
            } else if self.is_on_line() && self.eat("[") {
                member(value, "getAt", self.arguments(Some("]"))?)
            } else if self.eat("as") {
                member(
                    value,
                    if self.next() == "String" { "toString" } else { "toInteger" },
                    Vec::new(),
                )
            } else {
                return Some(value);
            };
        }
        None
    }
}

fn string(token: &str, depth: usize) -> Option<Expression> {
    let quotes =
        if token.len() >= 6 && ["'''", "\"\"\""].iter().any(|three| token.starts_with(three)) {
            3
        } else {
            1
        };
    let (inner, mut parts) = (&token[quotes..token.len() - quotes], Vec::new());
    for piece in pattern!(r"(?s)\\.|\$\{[^}]*\}|\$[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*|[^\\$]+|.")
        .find_iter(inner)
    {
        parts.push(match piece.as_str() {
            "\\n" => Expression::Text("\n".into()),
            "\\t" => Expression::Text("\t".into()),
            "\\r" => Expression::Text("\r".into()),
            "\\u" => return None,
            text if text.len() > 1 && text.starts_with('$') && token.starts_with('"') => {
                match &parse(text[1..].trim_start_matches('{').trim_end_matches('}'), depth + 1)
                    .ok()?[..]
                {
                    [(_, Kind::Evaluate(inner))] => inner.clone(),
                    _ => return None,
                }
            }
            text => Expression::Text(text.strip_prefix('\\').unwrap_or(text).into()),
        });
    }
    Some(Expression::Joined(parts))
}
