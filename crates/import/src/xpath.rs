//! SoapUI's XPath as ours, and XPath over the XML that a project holds.

use std::ops::Range;

use soapstone_contract::{Prefixes, XPath};
use soapstone_soap::{Element, Envelope, Tree, ns};

use crate::config::{DEPTH, pattern};
use crate::properties::{pieces, rewritten};
use crate::{Converted, Importer};

/// A template as an XPath string.
pub(crate) fn quoted(template: &str) -> String {
    format!("'{}'", rewritten(template, |text| text.replace('\'', "''")))
}

/// An expression in which `*` stands for any text. Both our regular expressions and XPath's read it.
pub(crate) fn wildcard(template: &str) -> String {
    let text =
        |text: &str| pattern!(r"[\\.+?^$|(){}\[\]]").replace_all(text, r"\$0").replace('*', ".*");
    format!("^{}$", rewritten(template, text))
}

/// A test that the context item is this element. Prefixes and white space around text do not count.
pub(crate) fn same_as(element: Element<'_>, has_wildcards: bool) -> String {
    let text = |of: &str, text: &str| match has_wildcards && text.contains('*') {
        true => format!("matches(normalize-space({of}), {})", quoted(&wildcard(text))),
        false => format!("normalize-space({of}) = normalize-space({})", quoted(text)),
    };
    let (attributes, children): (_, Vec<_>) = (element.attributes(), element.children().collect());
    let mut tests = vec![
        format!("local-name() = '{}'", element.local()),
        format!("namespace-uri() = {}", quoted(element.namespace())),
        format!("count(@*) = {}", attributes.len()),
        format!("count(*) = {}", children.len()),
    ];
    for one in attributes {
        tests.push(format!(
            "@*[local-name() = '{}' and {}]",
            one.local,
            text("string()", one.value)
        ));
    }
    if children.is_empty() {
        let own = element.text();
        if has_wildcards && own.trim() == "*" {
            tests.remove(3);
        } else {
            tests.push(text("string()", own.trim()));
        }
    }
    tests.extend(
        children
            .into_iter()
            .zip(1..)
            .map(|(child, at)| format!("*[{at}][{}]", same_as(child, has_wildcards))),
    );
    tests.join(" and ")
}

impl Importer<'_> {
    /// Prefixes go to the project's `namespaces`, under another name where they clash.
    pub(crate) fn xpath(&mut self, written: &str) -> Converted<String> {
        let template = self.expand(written)?;
        // Outside a string, a property is a part of the expression.
        let (mut text, mut quote) = (String::new(), None);
        for (piece, is_hole) in pieces(&template) {
            let fixed = self
                .constant(piece)
                .filter(|value| is_hole && quote.is_none() && value.trim().parse::<f64>().is_err());
            let piece = fixed.as_deref().unwrap_or(piece);
            for mark in
                piece.chars().filter(|c| (!is_hole || fixed.is_some()) && "'\"".contains(*c))
            {
                quote = if quote == Some(mark) { None } else { quote.or(Some(mark)) };
            }
            text += piece;
        }
        let prolog = pattern!(
            r#"declare\s+(?:namespace\s+([^\s=]+)\s*=|default\s+element\s+namespace)\s*["']([^"']*)["']\s*;?"#
        );
        let declared: Prefixes = prolog
            .captures_iter(&text)
            .filter_map(|one| Some((one.get(1)?.as_str().into(), one[2].into())))
            .collect();
        let text = prolog.replace_all(&text, "");
        let token = pattern!(
            r#"(?s)\(:.*?:\)|'[^']*'|"[^"]*"|\$\{[^}]*\}|[\w-][\w.-]*(?::[\w*][\w.-]*)?|\*:[\w.-]+|\s+|//|\.\.|."#
        );
        let tokens: Vec<&str> = token
            .find_iter(text.trim())
            .map(|one| one.as_str())
            .filter(|one| !one.starts_with("(:"))
            .collect();
        let is_envelope =
            |token: &&str| matches!(token.rsplit(':').next(), Some("Envelope" | "Header" | "Body"));
        // Our `/` is the Body unless the envelope is named, and our context is the body's top element.
        let names_envelope = tokens.iter().any(is_envelope);
        let (mut out, mut last) = (String::new(), "");
        for (at, &token) in tokens.iter().enumerate() {
            let starts = [
                "",
                "(",
                ",",
                "[",
                "=",
                "<",
                ">",
                "|",
                "+",
                "-",
                "and",
                "or",
                "in",
                "return",
                "satisfies",
                "then",
                "else",
                "eq",
                "ne",
                "div",
            ]
            .contains(&last);
            let next = tokens.get(at + 1).copied().unwrap_or_default();
            match token
                .split_once(':')
                .filter(|(prefix, _)| prefix.starts_with(|c: char| c.is_alphabetic() || c == '_'))
            {
                _ if token.trim().is_empty() => {
                    out.push(' ');
                    continue;
                }
                _ if token == "." && last.is_empty() && next.starts_with('/') => continue,
                _ if token == "//" && starts && !names_envelope => out += "/Envelope//",
                _ if token == "/" && starts && !names_envelope => out += "/Envelope/../",
                Some(("fn", local)) => out += local,
                Some(("xs" | "xsi" | "xml", _)) | None => out += token,
                Some((prefix, local)) => {
                    let prefix = declared
                        .get(prefix)
                        .map_or("*".into(), |namespace| self.prefix(prefix, namespace));
                    out += &if (&*prefix, local) == ("*", "*") {
                        prefix
                    } else {
                        format!("{prefix}:{local}")
                    };
                }
            }
            if last.is_empty() && token.ends_with("Envelope") && is_envelope(&token) {
                out.insert(0, '/');
            }
            last = token;
        }
        let between: Vec<&str> = pieces(&out)
            .into_iter()
            .filter(|(_, is_hole)| !is_hole)
            .map(|(text, _)| text)
            .collect();
        XPath::parse(&between, &self.namespaces)
            .map_err(|cause| format!("this is not XPath 2.0: {cause}"))?;
        Ok(out.trim().into())
    }

    fn prefix(&mut self, wanted: &str, namespace: &str) -> String {
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let mut names = std::iter::once(wanted.to_owned()).chain(numbered);
        let fits = |name: &String| self.namespaces.get(name).is_none_or(|known| known == namespace);
        let name = names.find(fits).unwrap_or_default();
        self.namespaces.insert(name.clone(), namespace.into());
        name
    }

    /// The items of `around` with the path in place of its `@@`.
    fn items(&mut self, xml: &str, path: &str, around: &str) -> Converted<Vec<String>> {
        let path = self.xpath(path)?;
        let path = self.constant(&path).ok_or("its XPath is known only while the test runs")?;
        let is_envelope = pattern!(r"<([\w.-]+:)?Envelope[\s>]").is_match(xml);
        let (xml, path) = match is_envelope {
            true => (xml.into(), path),
            false => (
                format!(
                    "<e:Envelope xmlns:e='{}'><e:Body>{xml}</e:Body></e:Envelope>",
                    ns::SOAP_11
                ),
                path.replace("/Envelope/..", "").replace("/Envelope", ""),
            ),
        };
        let tree = Tree::parse(&xml, DEPTH)
            .map_err(|error| format!("XPath reads XML that is not well-formed: {error}"))?;
        let envelope =
            Envelope::of(&tree).map_err(|_| "XPath reads a request that is no SOAP envelope")?;
        let contract =
            &self.interfaces.first().ok_or("the project has no SOAP interface")?.contract;
        let outcome = XPath::parse(&[&around.replace("@@", &path)], &self.namespaces)?.evaluate(
            contract,
            None,
            envelope,
            &[],
        )?;
        Ok(outcome.items.into_iter().map(|(text, _)| text).collect())
    }

    /// The text of the first match.
    pub(crate) fn select(&mut self, xml: &str, path: &str) -> Converted<String> {
        Ok(self.items(xml, path, "string((@@)[1])")?.concat())
    }

    /// An envelope with `value` in the first element or attribute that matches, or in all.
    pub(crate) fn replace(
        &mut self,
        xml: &str,
        path: &str,
        value: &str,
        in_all: bool,
    ) -> Converted<Option<String>> {
        let position = "for $n in (@@), $e in $n/ancestor-or-self::*[1] return concat(count($e/preceding::*) + count($e/ancestor::*), ' ', if ($n instance of attribute()) then local-name($n) else '')";
        let mut found = self.items(xml, path, position)?;
        found.truncate(if in_all { usize::MAX } else { 1 });
        let tree = Tree::parse(xml, DEPTH).map_err(|error| error.to_string())?;
        let root = tree.root();
        let elements: Vec<_> = std::iter::once(root)
            .chain(root.descendants().filter(|one| one.range() != root.range()))
            .collect();
        let edit = |found: &String| -> Option<(Range<usize>, String)> {
            let (index, attribute) = found.split_once(' ')?;
            let element = elements.get(index.parse::<usize>().ok()?)?;
            let (start, text) = (element.range().start, &xml[element.range()]);
            let tag = pattern!(r#"^<([^\s/>]+)(?:[^>"']|"[^"]*"|'[^']*')*>"#).captures(text)?;
            let end = start + tag[0].len();
            if !attribute.is_empty() {
                let mut all = pattern!(r#"\s(?:[^\s=:]+:)?([^\s=]+)\s*=\s*("[^"]*"|'[^']*')"#)
                    .captures_iter(&tag[0]);
                let old = all.find(|one| &one[1] == attribute)?.get(2)?;
                return Some((start + old.start()..start + old.end(), format!("\"{value}\"")));
            }
            element.children().next().is_none().then_some(())?;
            Some(match tag[0].ends_with("/>") {
                true => (end - 2..end, format!(">{value}</{}>", &tag[1])),
                false => (end..start + text.rfind("</")?, value.into()),
            })
        };
        let edits: Option<Vec<_>> = found.iter().map(edit).collect();
        let mut edits = edits.ok_or("its target is an element with children")?;
        edits.sort_by_key(|(range, _)| range.start);
        edits.dedup();
        let mut out = xml.to_owned();
        edits.into_iter().rev().for_each(|(range, new)| out.replace_range(range, &new));
        Ok((!found.is_empty()).then_some(out))
    }
}
