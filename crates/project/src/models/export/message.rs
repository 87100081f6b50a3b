//! Writes one message: as a payload where XML says the same, and otherwise as the project's keys.

use soapstone_arbiter::{Direction, FaultSpec, Literal, Matcher, Spec};
use soapstone_contract::Shape;
use soapstone_soap::{Tree, escaped, ns};
use soapstone_source::cell::{EMPTY, OMITTED};
use soapstone_source::{Limits, Place};
use soapstone_yaml::Entry;

use super::filler::{Filler, Reason, is_marked};
use super::markup::Markup;
use crate::Call;
use crate::models::keys::{entry, list, map, text};

#[derive(Default)]
pub(super) struct Token {
    xml: String,
    attributes: Vec<(&'static str, &'static str)>,
    pub(super) keys: Vec<Entry>,
}

pub(super) fn flag(key: &str, value: bool) -> Entry {
    entry(key, text(&Place::default(), &value.to_string()))
}

/// Whether `exact` must be said of the whole call, since no body can say it.
pub(super) fn is_exact(call: &Call) -> bool {
    let needs = |spec: &Spec| spec.exact && spec.body.is_none() && spec.shapes().next().is_some();
    call.request_slot.is_some() && needs(&call.request) || needs(&call.response)
}

impl Token {
    pub(super) fn payload(&self, element: &str, out: &mut Markup) {
        if !self.xml.is_empty() {
            out.holding(element, &self.attributes, &self.xml);
        }
    }
}

impl Filler<'_> {
    /// `call_is_exact` is what [`is_exact`] gives.
    pub(super) fn token(
        &mut self,
        spec: &Spec,
        is_stimulus: bool,
        call_is_exact: bool,
    ) -> Result<Token, Reason> {
        let nowhere = Place::default();
        let [body, headers, http] = match spec.direction {
            Direction::Request => ["request", "headers", "httpHeaders"],
            Direction::Response => ["response", "responseHeaders", "responseHttpHeaders"],
        };
        let mut token = Token::default();
        self.is_stimulus = is_stimulus;
        // An oracle that fixes every field leaves nothing that `exact` could forbid.
        let is_complete = |shape: &Shape<Matcher>| shape.complete && spec.header.is_none();
        let is_total = is_stimulus || spec.exact || spec.body.as_ref().is_some_and(is_complete);
        if let Some(Literal::Envelope(xml) | Literal::Content(xml, _)) = &spec.literal {
            let filled = xml.render_escaped(&self.values, escaped);
            let is_plain = !filled.contains("<!") && !filled.contains("<?");
            if is_plain && Tree::parse(&filled, Limits::default().depth).is_ok() {
                token.xml = filled;
                token.attributes.push(("stone:asWritten", "true"));
            } else if !filled.is_empty() {
                token.keys.push(entry(body, self.template(xml)));
            }
        } else if let Some(fault) = &spec.fault {
            self.fault(fault, is_stimulus, is_total, &mut token)?;
        } else if let Some(shape) = &spec.body {
            if is_stimulus || (is_total || !call_is_exact) && self.is_plain(shape, is_total) {
                token.xml = self.children(shape);
            } else {
                let top = shape.fields.first().and_then(|field| field.items.as_ref()?.first());
                let top = match spec.message().and_then(|message| message.top()) {
                    Some(_) => top.ok_or_else(|| format!("the body at {} is empty", spec.place))?,
                    None => shape,
                };
                let mut fields = self.fields(top)?;
                fields.extend((spec.exact != call_is_exact).then(|| flag("exact", spec.exact)));
                token.keys.push(entry(body, map(&nowhere, fields)));
            }
        }
        token
            .attributes
            .extend((!is_total && !token.xml.is_empty()).then_some(("stone:partial", "true")));
        if let Some(header) = &spec.header {
            token.keys.push(entry(headers, map(&nowhere, self.fields(header)?)));
        }
        if !spec.http_headers.is_empty() {
            let all = spec.http_headers.iter();
            let all = all.map(|(name, matcher)| entry(name.as_str(), self.matcher(matcher)));
            token.keys.push(entry(http, map(&nowhere, all.collect())));
        }
        token.keys.extend(spec.status.iter().map(|status| entry("status", self.matcher(status))));
        self.assertions(spec, &mut token)?;
        if is_marked(&token.xml) {
            let hidden = || format!("a `$` stands right before a variable at {}", spec.place);
            token.xml = self.unmarked(&token.xml).ok_or_else(hidden)?;
            token.attributes.push(("stone:variables", "true"));
        }
        Ok(token)
    }

    /// Whether an oracle, written as XML and read again, would check the same.
    fn is_plain(&self, shape: &Shape<Matcher>, is_total: bool) -> bool {
        // XML leaves a blank field out, and only a total oracle then forbids it.
        let is_value = |matcher: &Matcher, may_be_blank: bool| {
            self.value(matcher).is_some_and(|value| match &*value {
                OMITTED => is_total,
                EMPTY => !may_be_blank,
                value => is_total || !(may_be_blank && value.is_empty()),
            })
        };
        let repeated = shape.fields.iter().filter(|field| {
            shape.kind.elements.iter().any(|member| member.repeats && *member.name() == field.name)
        });
        // XML has an order, where a map lets repeated elements mix.
        (repeated.count() < 2 || !shape.mixed.is_empty())
            && shape.text.as_ref().map_or(shape.nil || shape.kind.text.is_none(), |text| {
                is_value(text, shape.is_blank(""))
            })
            && shape.attributes.iter().all(|attribute| {
                attribute.value.as_ref().is_some_and(|one| is_value(one, attribute.is_blank("")))
            })
            && shape.fields.iter().all(|field| {
                let items = field.items.as_deref().unwrap_or_default();
                !field.loose
                    && !items.is_empty()
                    && items.iter().all(|item| self.is_plain(item, is_total))
            })
    }

    fn fault(
        &mut self,
        fault: &FaultSpec,
        is_stimulus: bool,
        is_total: bool,
        token: &mut Token,
    ) -> Result<(), Reason> {
        let [code, reason] =
            [&fault.code, &fault.reason].map(|part| part.as_ref().map(|part| self.value(part)));
        let is_soaps = |code: &str| !code.contains(':') && !is_marked(code);
        if fault.entry.is_none()
            && code.as_ref().is_none_or(|code| code.as_deref().is_some_and(is_soaps))
            && reason.as_ref().is_none_or(Option::is_some)
            && fault.detail.iter().all(|detail| is_stimulus || self.is_plain(detail, is_total))
        {
            let parts = [
                code.flatten()
                    .map(|code| format!("<faultcode>soap:{}</faultcode>", escaped(&code))),
                reason
                    .flatten()
                    .map(|text| format!("<faultstring>{}</faultstring>", escaped(&text))),
                fault.detail.as_ref().map(|one| format!("<detail>{}</detail>", self.children(one))),
            ];
            let parts: String = parts.into_iter().flatten().collect();
            token.xml = format!("<soap:Fault xmlns:soap=\"{}\">{parts}</soap:Fault>", ns::SOAP_11);
            return Ok(());
        }
        let nowhere = Place::default();
        let name = fault.entry.iter().map(|name| entry("name", text(&nowhere, &name.local)));
        let mut parts: Vec<Entry> = name.collect();
        for (key, part) in [("code", &fault.code), ("reason", &fault.reason)] {
            parts.extend(part.iter().map(|part| entry(key, self.matcher(part))));
        }
        if let Some(detail) = &fault.detail {
            parts.push(entry("detail", map(&nowhere, self.fields(detail)?)));
        }
        token.keys.push(entry("fault", map(&nowhere, parts)));
        Ok(())
    }

    /// They are fragments, unless one needs a variable or a matcher.
    fn assertions(&mut self, spec: &Spec, token: &mut Token) -> Result<(), Reason> {
        let fragments = spec.assertions.iter().map(|assertion| {
            let value = match &assertion.matcher {
                Some(matcher) => {
                    format!("<wsf:Value>{}</wsf:Value>", escaped(&self.value(matcher)?))
                }
                None => String::new(),
            };
            let path = escaped(Some(&assertion.written).filter(|path| !path.contains("${"))?);
            Some(format!(
                "<wsf:Fragment><wsf:Expression>{path}</wsf:Expression>{value}</wsf:Fragment>"
            ))
        });
        // A payload on a fault's token stands for the fault, which a key may give already.
        let has_room = token.keys.iter().all(|key| !matches!(&*key.key, "fault" | "request"));
        match fragments.collect::<Option<String>>().filter(|xml| has_room || xml.is_empty()) {
            Some(fragments) => token.xml.push_str(&fragments),
            None => {
                let all = spec.assertions.iter().map(|assertion| self.assertion(assertion));
                let all = all.collect::<Result<_, _>>()?;
                token.keys.push(entry("assert", list(&Place::default(), all)));
            }
        }
        Ok(())
    }
}
