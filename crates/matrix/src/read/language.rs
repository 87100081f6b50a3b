//! The grammar of constraints. docs/matrix.md describes it for users.

use soapstone_source::{Problem, did_you_mean, excerpt};
use soapstone_yaml::Yaml;

use super::terms::{Scope, Term, Truth};
use super::tokens::{self, Token};
use crate::constraint::{Constraint, Relation};
use crate::graph::Graph;

const DEEPEST: usize = 50;
/// `same` and `atMostOne` grow with the square of this.
const MOST_ARGUMENTS: usize = 200;
const FUNCTIONS: [&str; 2] = ["same", "atMostOne"];

pub(super) fn read(item: &Yaml, graph: &Graph) -> Result<Constraint, Problem> {
    let help =
        "write it as one text, such as `if app >= 2 then db >= 16`, in quotes if YAML needs them";
    let text = item.text("a constraint").map_err(|problem| problem.help(help))?;
    let (text, place) = (text.trim().replace('\n', " "), &item.place);
    let tokens = tokens::split(&text).map_err(|cause| place.error(cause))?;
    let mut parser = Parser { scope: Scope { graph, place }, rest: &tokens, depth: 0 };
    let broken = parser.rule()?.fails;
    if !parser.rest.is_empty() {
        return Err(parser.expected("`and`, `or`, a comparison or the end"));
    }
    Ok(Constraint { place: place.clone(), text, broken })
}

struct Parser<'a> {
    scope: Scope<'a>,
    rest: &'a [Token<'a>],
    depth: usize,
}

type Parsed = Result<Truth, Problem>;

impl<'a> Parser<'a> {
    fn expected(&self, what: &str) -> Problem {
        let found = self.rest.first().map(|token| format!("`{}`", excerpt(token.text(), 40)));
        let found = found.unwrap_or_else(|| "its end".into());
        self.scope.place.error(format!("this constraint has {found} where {what} should be"))
    }

    /// Takes the next token if it is one of these signs or keywords.
    fn takes(&mut self, words: &[&str]) -> bool {
        let [Token::Sign(next) | Token::Word(next), rest @ ..] = self.rest else { return false };
        let is_one = words.iter().any(|word| word.eq_ignore_ascii_case(next));
        if is_one {
            self.rest = rest;
        }
        is_one
    }

    fn expect(&mut self, word: &str) -> Result<(), Problem> {
        if self.takes(&[word]) {
            return Ok(());
        }
        let help = "a comma ends a constraint that stands in `[...]`, unless it is in quotes";
        let may_be_cut = self.rest.is_empty() && word == ")";
        Err(self.expected(&format!("`{word}`")).help(if may_be_cut { help } else { "" }))
    }

    fn word(&mut self, what: &str) -> Result<Token<'a>, Problem> {
        let [next @ (Token::Word(_) | Token::Quoted(_)), rest @ ..] = self.rest else {
            return Err(self.expected(what));
        };
        self.rest = rest;
        Ok(*next)
    }

    fn nested(&mut self, part: fn(&mut Self) -> Parsed) -> Parsed {
        if self.depth == DEEPEST {
            let message = format!("this constraint nests deeper than {DEEPEST} levels");
            return Err(self.scope.place.error(message));
        }
        self.depth += 1;
        let truth = part(self);
        self.depth -= 1;
        truth
    }

    fn rule(&mut self) -> Parsed {
        let has_if = self.takes(&["if"]);
        let first = self.either()?;
        if has_if {
            self.takes(&[","]);
            self.expect("then")?;
        }
        if has_if || self.takes(&["->", "=>", "implies", "requires"]) {
            Ok(Truth::any(vec![!first, self.nested(Self::rule)?]))
        } else if self.takes(&["excludes"]) {
            Ok(!Truth::all(vec![first, self.either()?]))
        } else {
            Ok(first)
        }
    }

    /// One or more, with one of `between` between them.
    fn several<T>(
        &mut self,
        between: &[&str],
        mut part: impl FnMut(&mut Self) -> Result<T, Problem>,
    ) -> Result<Vec<T>, Problem> {
        let mut parts = vec![part(self)?];
        while self.takes(between) {
            parts.push(part(self)?);
        }
        Ok(parts)
    }

    fn either(&mut self) -> Parsed {
        let both = |parser: &mut Self| parser.several(&["and", "&&"], Self::single).map(Truth::all);
        self.several(&["or", "||"], both).map(Truth::any)
    }

    fn single(&mut self) -> Parsed {
        if self.takes(&["not", "!"]) {
            return Ok(!self.nested(Self::single)?);
        } else if self.takes(&["("]) {
            let truth = self.nested(Self::rule)?;
            return self.expect(")").map(|()| truth);
        }
        let name = self.word("a component")?.text();
        if self.takes(&["("]) {
            return self.function(name);
        } else if self.takes(&["uses"]) {
            let used = self.word("a component")?.text();
            return self.scope.uses(name, used);
        }
        if let Some(relation) = self.relation() {
            let (term, value) = (self.scope.term(name)?, self.word("a version or a value")?);
            return self.scope.compare(&term, relation, value);
        }
        let is_negated = self.takes(&["not"]);
        if is_negated {
            self.expect("in")?;
        }
        if is_negated || self.takes(&["in"]) {
            let within = self.set(&self.scope.term(name)?)?;
            return Ok(if is_negated { !within } else { within });
        }
        match self.scope.graph.named(name, self.scope.place) {
            Err(_) if self.scope.term(name).is_ok() => Err(self.expected("a comparison")),
            named => named.map(Truth::present),
        }
    }

    fn relation(&mut self) -> Option<Relation> {
        let signs = ["==", "=", "!=", "<", "<=", ">", ">="];
        let sign = signs.into_iter().find(|sign| self.takes(&[sign]))?;
        Some(relation(sign))
    }

    /// A range, or a list of values and ranges.
    fn set(&mut self, term: &Term<'_>) -> Parsed {
        let member = |parser: &mut Self| {
            let first = parser.word("a version or a value")?;
            if !parser.takes(&[".."]) {
                return parser.scope.compare(term, Relation::EQUAL, first);
            }
            let last = parser.word("the end of the range")?;
            let ends = [(">=", first), ("<=", last)];
            let ends = ends.map(|(sign, end)| parser.scope.compare(term, relation(sign), end));
            ends.into_iter().collect::<Result<_, _>>().map(Truth::all)
        };
        let Some((_, close)) =
            [("[", "]"), ("(", ")")].into_iter().find(|pair| self.takes(&[pair.0]))
        else {
            return member(self);
        };
        let members = self.several(&[","], member)?;
        self.expect(close).map(|()| Truth::any(members))
    }

    fn function(&mut self, name: &str) -> Parsed {
        let Scope { graph, place } = self.scope;
        let Some(function) = FUNCTIONS.into_iter().find(|one| one.eq_ignore_ascii_case(name))
        else {
            let help = did_you_mean(name, FUNCTIONS);
            return Err(place.error(format!("there is no function `{name}`")).help(help));
        };
        let names = self.several(&[","], |parser| parser.word("a component").map(Token::text))?;
        self.expect(")")?;
        let check = |count: usize| match count {
            2..=MOST_ARGUMENTS => Ok(()),
            _ => Err(place
                .error(format!("`{function}` takes 2 to {MOST_ARGUMENTS} values, not {count}"))),
        };
        if function == "same" {
            let terms = names.iter().map(|name| self.scope.terms(name));
            let terms: Vec<Term<'_>> = terms.collect::<Result<Vec<_>, _>>()?.concat();
            return check(terms.len()).map(|()| Truth::same(&terms));
        }
        let ids = names.iter().map(|name| graph.named(name, place));
        let ids = ids.collect::<Result<Vec<_>, _>>()?;
        check(ids.len()).map(|()| Truth::at_most_one(&ids))
    }
}

fn relation(sign: &str) -> Relation {
    match sign {
        "!=" => Relation::EQUAL.opposite(),
        _ => Relation {
            less: sign.contains('<'),
            equal: sign.contains('='),
            greater: sign.contains('>'),
        },
    }
}
