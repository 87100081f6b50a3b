//! The methods, properties and operators of Groovy, Java and SoapUI that have a counterpart.

use soapstone_author::Yaml;
use soapstone_source::Place;
use soapstone_template::Scope;

use super::Condition;
use super::Value::{self, *};
use crate::Importer;
use crate::config::Config;
use crate::properties::Holder as Owner;
use crate::xpath::quoted;

const JAVA_DATE: &str = "EEE MMM dd HH:mm:ss z yyyy";
/// A UUID of version 4, as [`Digits`].
const UUID: &str = "########-####-4###-8###-############";

/// A package, a class or an object that scripts may name.
pub(super) fn class(name: &str) -> Option<Value> {
    const KNOWN: &str = "java util lang time format com eviware soapui SoapUI testRunner runner UUID Math System \
        Thread Integer Long String Calendar LocalDate LocalDateTime Instant ZonedDateTime OffsetDateTime \
        DateTimeFormatter TimeZone org apache commons lang3 RandomStringUtils";
    KNOWN.split_whitespace().any(|known| known == name).then(|| Named(name.into()))
}

/// The template for a date, if the format is one that we have.
pub(super) fn date(offset: &str, format: &str) -> Option<String> {
    let needs_offset = format.starts_with(|c: char| !c.is_alphabetic() && c != '\'');
    let offset = if offset.is_empty() && needs_offset { "+0d" } else { offset };
    let template =
        format!("${{now({offset}{}{format})}}", if offset.is_empty() { "" } else { ", " });
    (!format.contains('}') && Scope::default().compile(&template, &Place::default()).is_ok())
        .then_some(template)
}

fn shifted(offset: &str, count: i64, unit: &str, format: &'static str) -> Value {
    Date(format!("{offset}{count:+}{unit}"), format)
}

fn path(at: usize, test: String) -> Value {
    Test(vec![Condition::Path(at, test)])
}

/// Conditions as one XPath, if all are about one message.
fn joined(all: &[Condition]) -> Option<(usize, String)> {
    let Condition::Path(first, _) = all.first()? else { return None };
    let paths = all.iter().map(|one| match one {
        Condition::Path(at, path) if at == first => Some(&**path),
        _ => None,
    });
    Some((*first, paths.collect::<Option<Vec<_>>>()?.join(" and ")))
}

impl Importer<'_> {
    /// A function, or a constructor.
    pub(super) fn function(&mut self, name: &str, arguments: &[Value]) -> Option<Value> {
        Some(match (name, arguments) {
            ("sleep", [time]) if !self.case.is_mock => {
                let millis = self.known(time)?.trim().parse().ok()?;
                self.sleep(millis);
                Null
            }
            ("Date", []) => Date(String::new(), JAVA_DATE),
            ("SimpleDateFormat", [format]) => Format(self.known(format)?),
            ("Random" | "XmlSlurper", []) | ("GroovyUtils", [_]) => Named(name.into()),
            ("XmlHolder", [Message(at)]) => Xml(*at),
            _ => return None,
        })
    }

    pub(super) fn member(
        &mut self,
        of: Value,
        written: &str,
        arguments: &[Value],
    ) -> Option<Value> {
        // `getTestCase()` and `testCase` are the same.
        let name = match written
            .strip_prefix("get")
            .filter(|rest| rest.starts_with(|c: char| c.is_ascii_uppercase()))
        {
            Some(rest) => rest[..1].to_lowercase() + &rest[1..],
            None => written.into(),
        };
        Some(match (of, &*name, arguments) {
            (Named(class), ..) => return self.of_class(&class, &name, arguments),
            (Holder(owner), ..) => return self.of_holder(owner, &name, written, arguments),
            (Properties(owner), "at" | "get", [key]) => Property(owner, self.known(key)?),
            (Property(owner, key), "value", []) => {
                return self.of_holder(owner, "propertyValue", "", &[Text(Yaml::verbatim(&key))]);
            }
            (Message(at), "contains", [Text(text)]) => {
                Test(vec![Condition::Contains(at, text.clone())])
            }
            (
                Text(own),
                "replace" | "replaceAll" | "substring" | "take" | "toUpperCase" | "toLowerCase",
                _,
            ) if own == "${uuid()}" => {
                return self.member(Digits(UUID.into()), written, arguments);
            }
            (own @ Digits(_), "toString" | "toUpperCase" | "toLowerCase", []) => own,
            (Digits(form), "replace" | "replaceAll", [Text(old), Text(new)])
                if old == "-" && new.is_empty() =>
            {
                Digits(form.replace('-', ""))
            }
            (Digits(form), "take", [Number(count @ 0..)]) => {
                Digits(form.chars().take(*count as usize).collect())
            }
            (Digits(form), "substring", [Number(start @ 0..)]) => {
                Digits(form.get(*start as usize..)?.into())
            }
            (Digits(form), "substring", [Number(start @ 0..), Number(end @ 0..)]) => {
                Digits(form.get(*start as usize..*end as usize)?.into())
            }
            (Format(_), "setTimeZone", [Named(zone)]) if zone == "UTC" => Null,
            (Date(offset, format), "next" | "previous", []) => {
                shifted(&offset, if name == "next" { 1 } else { -1 }, "d", format)
            }
            (Date(offset, "calendar"), "get", [Text(unit)]) if unit == "Years" => {
                Text(date(&offset, "yyyy")?)
            }
            (Between(0, most), "%", [Number(by @ 1..)]) => Between(0, most.min(by - 1)),
            (Exchange(at), "responseContent" | "responseContentAsXml", [])
                if !self.case.is_mock =>
            {
                Message(at)
            }
            (Exchange(at), "requestContent", []) if self.case.is_mock => Message(at),
            (Exchange(_), "requestHeaders", []) if self.case.is_mock => Named("headers".into()),
            (Exchange(at), "timeTaken", []) => TimeTaken(at),
            (own @ Exchange(_), "modelItem" | "testStep", []) => own,
            (Exchange(_), "testCase", []) => Holder(Owner::Case),
            (TimeTaken(at), "<" | "<=", [Number(limit)]) => {
                Test(vec![Condition::Within(at, (*limit).try_into().ok()?)])
            }
            (own @ Header(_), "at", [Number(0)]) => own,
            (Header(name), "!=", [Null]) => {
                Test(vec![Condition::Header(name, Yaml::map([("$regex", Yaml::text("^"))]))])
            }
            (Header(header), "contains" | "==", [Text(text)]) => {
                let test =
                    Yaml::map([(if name == "==" { "$eq" } else { "$contains" }, Yaml::text(text))]);
                Test(vec![Condition::Header(header, test)])
            }
            (Xml(at), "at" | "nodeValue", [written]) => {
                let written = self.known(written)?;
                Found(at, format!("string(({})[1])", self.xpath(&written).ok()?))
            }
            // A prefix that is not declared matches any namespace.
            (Xml(_), "declareNamespace", [_, _]) => Null,
            (Xml(_), "namespaces", []) => Named("namespaces".into()),
            (Slurped(at, path), "text" | "toString", []) => {
                Found(at, format!("string-join({path}//text()[normalize-space()], '')"))
            }
            (Slurped(at, path), "size", []) => Amount(at, format!("count({path})")),
            (Slurped(at, path), "at", [Number(index)]) => {
                Slurped(at, format!("({path})[{}]", index.checked_add(1)?))
            }
            (Slurped(at, path), _, [])
                if written.chars().all(char::is_alphanumeric)
                    && !["children", "depthFirst", "parent", "toInteger"].contains(&written) =>
            {
                Slurped(at, format!("{path}/{written}"))
            }
            (Date(offset, _), "format", [Format(format)]) => Text(date(&offset, format)?),
            (Date(offset, _), "format", [format] | [format, Named(_)]) => {
                Text(date(&offset, &self.known(format)?)?)
            }
            (Format(format), "format", [Date(offset, _)]) => Text(date(offset, &format)?),
            (Date(offset, "calendar"), "time", []) => Date(offset, JAVA_DATE),
            (Date(offset, _), "time" | "timeInMillis" | "toEpochMilli", []) => {
                Text(format!("${{millis({offset})}}"))
            }
            (Date(offset, format), _, [Number(count)]) => {
                let (sign, unit) = match &*name {
                    "+" | "-" => (if name == "+" { 1 } else { -1 }, ""),
                    _ => name
                        .strip_prefix("plus")
                        .map(|unit| (1, unit))
                        .or(name.strip_prefix("minus").map(|unit| (-1, unit)))?,
                };
                let units = [
                    ("", "d"),
                    ("Days", "d"),
                    ("Weeks", "w"),
                    ("Months", "mo"),
                    ("Years", "y"),
                    ("Hours", "h"),
                    ("Minutes", "m"),
                    ("Seconds", "s"),
                ];
                shifted(
                    &offset,
                    count.checked_mul(sign)?,
                    units.iter().find(|(known, _)| *known == unit)?.1,
                    format,
                )
            }
            (Fraction(least, most), "*", [Number(by @ 1..)]) => {
                Fraction(least.checked_mul(*by)?, most.checked_mul(*by)?)
            }
            (Fraction(least, most), "+", [Number(by)]) => {
                Fraction(least.checked_add(*by)?, most.checked_add(*by)?)
            }
            (Fraction(least, most), "toInteger" | "intValue" | "toLong", []) => {
                Between(least, most - 1)
            }
            (Between(least, most), "+", [Number(by)]) => {
                Between(least.checked_add(*by)?, most.checked_add(*by)?)
            }
            (own @ Number(_), "+" | "*", [other @ (Between(..) | Fraction(..))]) => {
                self.member(other.clone(), written, &[own])?
            }
            (Number(one), "+", [Number(other)]) => Number(one.checked_add(*other)?),
            (Number(one), "-", [Number(other)]) => Number(one.checked_sub(*other)?),
            (Number(one), "*", [Number(other)]) => Number(one.checked_mul(*other)?),
            (own @ (Number(_) | Between(..) | Amount(..)), "toInteger" | "toLong", []) => own,
            (Found(at, path), "toInteger" | "toLong" | "toBigDecimal" | "toDouble", []) => {
                Amount(at, format!("number({path})"))
            }
            (own @ Text(_), "toInteger" | "toLong", []) => {
                Number(self.known(&own)?.trim().parse().ok()?)
            }
            (Amount(at, path), "+" | "-" | "*", [Number(by)]) => {
                Amount(at, format!("({path} {name} {by})"))
            }
            (own @ (Found(..) | Message(_)), "toString", []) => own,
            (Found(at, path), "trim", []) => {
                Found(at, format!("replace({path}, '^\\s+|\\s+$', '')"))
            }
            (own, "toString", []) => Text(self.text(own)?),
            (own @ (Text(_) | Found(..)), "+", [other]) => {
                Text(self.text(own)? + &self.text(other.clone())?)
            }
            (Test(own), "&&", [Test(other)]) => Test([own, other.clone()].concat()),
            (Test(own), "||", [Test(other)]) => {
                let ((at, own), (same, other)) = (joined(&own)?, joined(other)?);
                (at == same).then(|| path(at, format!("({own} or {other})")))?
            }
            (Test(own), "!", []) => {
                joined(&own).map(|(at, own)| path(at, format!("not({own})")))?
            }
            (Found(at, own), "==" | "!=", [Null]) => {
                path(at, format!("{own} {} ''", name.replace("==", "=")))
            }
            (Found(at, own), "==" | "equals" | "!=", [Text(text)]) => path(
                at,
                format!("{own} {} {}", if name == "!=" { "!=" } else { "=" }, quoted(text)),
            ),
            (Found(at, own), "contains" | "startsWith" | "endsWith", [Text(text)]) => {
                path(at, format!("{}({own}, {})", name.replace("With", "-with"), quoted(text)))
            }
            (Amount(at, own), "==" | "!=" | "<" | "<=" | ">" | ">=", [Number(number)]) => {
                path(at, format!("{own} {} {number}", name.replace("==", "=")))
            }
            (
                own @ (Text(_) | Number(_)),
                "==" | "!=" | "equals",
                [other @ (Found(..) | Amount(..))],
            ) => self.member(other.clone(), written, &[own])?,
            _ => return None,
        })
    }

    fn of_class(&mut self, class: &str, name: &str, arguments: &[Value]) -> Option<Value> {
        let now = |format| Date(String::new(), format);
        Some(match (class, name, arguments) {
            ("testRunner" | "runner", "testCase" | "testSuite", []) => {
                self.of_holder(Owner::Context, name, name, &[])?
            }
            ("SoapUI", "globalProperties", []) => Holder(Owner::Global),
            ("UUID", "randomUUID", []) => Text("${uuid()}".into()),
            ("System", "currentTimeMillis", []) => Text("${millis()}".into()),
            ("Thread", "sleep", _) => self.function(name, arguments)?,
            ("Math", "random", []) | ("Random", "nextDouble", []) => Fraction(0, 1),
            ("Math", "round", [Fraction(least, most)]) => Between(*least, *most),
            ("Math", "abs", [own @ Between(0.., _)]) => own.clone(),
            ("Math", "abs", [Between(least, most)]) if Some(*least) == most.checked_neg() => {
                Between(0, *most)
            }
            ("Random", "nextInt", []) => Between((-i32::MAX).into(), i32::MAX.into()),
            ("RandomStringUtils", "randomAlphanumeric", [Number(count @ 1..100)]) => {
                Digits("#".repeat(*count as usize))
            }
            ("Random", "nextInt", [Number(count @ 1..)]) => Between(0, count - 1),
            ("Integer" | "Long", "parseInt" | "parseLong" | "valueOf", [own]) => {
                self.member(own.clone(), "toInteger", &[])?
            }
            ("String", "valueOf", [own]) => self.member(own.clone(), "toString", &[])?,
            ("RandomStringUtils", "randomNumeric", [Number(count @ 1..100)]) => {
                Text("${random(0, 9)}".repeat(*count as usize))
            }
            ("TimeZone", "timeZone", [zone]) if matches!(&*self.known(zone)?, "UTC" | "GMT") => {
                Named("UTC".into())
            }
            ("Calendar", "instance", []) => now("calendar"),
            ("Calendar", field, []) => Text(
                match field {
                    "DATE" | "DAY_OF_MONTH" | "DAY_OF_YEAR" => "Days",
                    "MONTH" => "Months",
                    "YEAR" => "Years",
                    "HOUR" | "HOUR_OF_DAY" => "Hours",
                    "MINUTE" => "Minutes",
                    "SECOND" => "Seconds",
                    _ => return None,
                }
                .into(),
            ),
            ("LocalDate", "now", []) => now("yyyy-MM-dd"),
            ("LocalDateTime", "now", []) => now("yyyy-MM-dd'T'HH:mm:ss.SSS"),
            ("Instant" | "ZonedDateTime" | "OffsetDateTime", "now", []) => {
                now("yyyy-MM-dd'T'HH:mm:ss.SSSX")
            }
            ("DateTimeFormatter", "ofPattern", [format]) => Format(self.known(format)?),
            ("XmlSlurper", "parseText", [Message(at)]) => Slurped(*at, "/Envelope".into()),
            ("GroovyUtils", "xmlHolder", [Message(at)]) => Xml(*at),
            ("GroovyUtils", "xmlHolder", [reference]) => {
                let reference = self.known(reference)?;
                Xml(*self.case.ran.get(reference.strip_suffix("#Response")?)?)
            }
            ("headers", "get" | "at", [header]) => Header(self.known(header)?.to_lowercase()),
            ("steps", "at", [step]) => {
                self.of_holder(Owner::Case, "testStepByName", "", std::slice::from_ref(step))?
            }
            ("namespaces", "put", [_, _]) => Null,
            (
                "java" | "util" | "lang" | "time" | "format" | "com" | "eviware" | "soapui" | "org"
                | "apache" | "commons" | "lang3",
                _,
                [],
            ) => self::class(name)?,
            _ => return None,
        })
    }

    fn of_holder(
        &mut self,
        owner: Owner,
        name: &str,
        written: &str,
        arguments: &[Value],
    ) -> Option<Value> {
        let first =
            arguments.first().and_then(|first| self.known(first)).filter(|_| arguments.len() == 1);
        let answer = |this: &Self, step: &str| {
            this.case
                .ran
                .get(step)
                .filter(|_| this.step_named(step).attr("type") == "request")
                .map(|at| Message(*at))
        };
        Some(match (&owner, name, first) {
            (Owner::Context, "testRunner", None) => Named(name.into()),
            (Owner::Context | Owner::Step(_), "testCase", None) => Holder(Owner::Case),
            (Owner::Context | Owner::Case, "testSuite" | "mockService", None) => {
                Holder(self.suite())
            }
            (Owner::Case | Owner::Suite(_), "project", None) => Holder(Owner::Project),
            (Owner::Case, "testSteps", None) => Named("steps".into()),
            (Owner::Case, "testStepByName", Some(step)) => {
                self.step_named(&step).map(|_| Holder(Owner::Step(step)))?
            }
            (Owner::Case, "name", None) => Text(Yaml::verbatim(self.case.config.title())),
            (Owner::Suite(name) | Owner::Step(name), "name", None) => Text(Yaml::verbatim(name)),
            (Owner::Context, "expand", Some(text)) => {
                let inner = text
                    .strip_prefix("${")
                    .and_then(|rest| rest.strip_suffix('}'))
                    .unwrap_or_default();
                match inner.splitn(3, '#').collect::<Vec<_>>()[..] {
                    [step, "Response"] => answer(self, step)?,
                    [step, "Response", path] if !path.contains("${") => {
                        let own = self.function("XmlHolder", &[answer(self, step)?])?;
                        self.member(own, "getAt", &[Text(path.into())])?
                    }
                    _ => Text(self.expand(&text).ok()?),
                }
            }
            (Owner::Step(step), "propertyValue", Some(property))
                if property.eq_ignore_ascii_case("response") =>
            {
                answer(self, step)?
            }
            (Owner::Step(step), "propertyValue", Some(property)) => {
                Text(self.of_step(step, &property, "", false).ok()?)
            }
            (Owner::Context, "property" | "at" | "get", Some(property)) => {
                Text(self.search(&property).ok()?)
            }
            (Owner::Context, _, None) if arguments.is_empty() => {
                let variable = self.variable(&owner, written);
                self.case.assigned.contains_key(&variable).then_some(())?;
                Text(self.read(&owner, written).ok()?)
            }
            (_, "properties", None) if arguments.is_empty() => Properties(owner),
            (_, "property", Some(property)) => Property(owner, property),
            (_, "propertyValue", Some(property)) => Text(self.read(&owner, &property).ok()?),
            _ => return None,
        })
    }
}
