//! Writing XML text.

use crate::{Element, NodeKind, Tree};

/// Appends text so that a parser reads the same text back, in content or in an attribute.
pub fn escape_into(out: &mut String, text: &str) {
    let mut rest = text;
    while let Some(at) = rest.find(['&', '<', '>', '"', '\'', '\r', '\n', '\t']) {
        out.push_str(&rest[..at]);
        out.push_str(match rest.as_bytes()[at] {
            b'&' => "&amp;",
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'"' => "&quot;",
            b'\'' => "&apos;",
            b'\r' => "&#13;",
            b'\n' => "&#10;",
            _ => "&#9;",
        });
        rest = &rest[at + 1..];
    }
    out.push_str(rest);
}

pub fn escaped(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    escape_into(&mut out, text);
    out
}

/// The first character that XML 1.0 cannot carry, even escaped.
pub fn forbidden_character(text: &str) -> Option<char> {
    text.chars().find(
        |c| matches!(c, '\0'..='\x08' | '\x0B' | '\x0C' | '\x0E'..='\x1F' | '\u{FFFE}' | '\u{FFFF}'),
    )
}

/// An element's text, with the namespaces that it has from those around it.
pub fn standalone(element: Element<'_>, source: &str) -> String {
    let (text, own) = (&source[element.range()], element.declarations());
    let inherited = element
        .scope()
        .into_iter()
        .filter(|(prefix, _)| *prefix != "xml" && own.iter().all(|(known, _)| known != prefix));
    let declared: String = inherited
        .map(|(prefix, namespace)| {
            format!(
                " xmlns{}{prefix}=\"{}\"",
                if prefix.is_empty() { "" } else { ":" },
                escaped(namespace)
            )
        })
        .collect();
    let (name, rest) = text
        .split_at(text.find(|c: char| c.is_ascii_whitespace() || "/>".contains(c)).unwrap_or(0));
    format!("{name}{declared}{rest}")
}

/// The document laid out for reading. Only the space between elements changes.
pub fn indented(tree: &Tree<'_>) -> String {
    let mut out = String::new();
    indent(tree.text(), tree.root(), 0, &mut out);
    out
}

fn indent(source: &str, element: Element<'_>, level: usize, out: &mut String) {
    let range = element.range();
    let only_elements = element.nodes().all(|node| {
        node.kind() == NodeKind::Element || node.text().is_some_and(|text| text.trim().is_empty())
    });
    let line = |text: Option<&str>, out: &mut String| {
        out.extend([&"  ".repeat(level), text.unwrap_or_default().trim(), "\n"]);
    };
    match (element.children().next(), element.children().last()) {
        (Some(first), Some(last)) if only_elements => {
            line(source.get(range.start..first.range().start), out);
            element.children().for_each(|child| indent(source, child, level + 1, out));
            line(source.get(last.range().end..range.end), out);
        }
        _ => line(source.get(range), out),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_text_reads_back_the_same() {
        let text = "a\r\n\t<b c='1' d=\"2\">&amp;]]>";
        let xml = format!("<a v='{0}'>{0}</a>", escaped(text));
        let tree = Tree::parse(&xml, 9).unwrap();
        assert_eq!((&*tree.root().text(), tree.root().attribute("v")), (text, Some(text)));
    }

    #[test]
    fn a_name_may_hold_what_only_unicode_calls_a_space() {
        let tree = Tree::parse("<a xmlns='urn:a'><b\u{1680}c/></a>", 9).unwrap();
        let inner = tree.root().children().next().unwrap();
        assert_eq!(standalone(inner, tree.text()), "<b\u{1680}c xmlns=\"urn:a\"/>");
    }

    #[test]
    fn indenting_leaves_values_alone() {
        let tree = Tree::parse("<a x='1'><b> 1 </b><c>t<d/></c><e/></a>", 9).unwrap();
        assert_eq!(indented(&tree), "<a x='1'>\n  <b> 1 </b>\n  <c>t<d/></c>\n  <e/>\n</a>\n");
    }
}
