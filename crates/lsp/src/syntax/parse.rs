//! Reads a [`Tree`]. Indentation is trusted over punctuation, so that a brace or a quote which is
//! still open spoils only its own value.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Data, Entry, Node, Scalar, Style, Tree};
use crate::text::BOM;

const DEEPEST: usize = 200;

struct Parser<'t> {
    text: &'t str,
    at: usize,
    /// Where the line of `at` starts.
    line: usize,
    /// Where the first token of that line does.
    first: usize,
    depth: usize,
    named: HashMap<&'t str, Arc<Node>>,
    anchors: Vec<(String, Range<usize>)>,
}

/// The least column of what belongs to the block that is being read.
type Margin = usize;

impl Tree {
    pub(crate) fn parse(text: &str) -> Self {
        let at = text.len() - text.trim_start_matches(BOM).len();
        let (named, anchors) = Default::default();
        let mut parser = Parser { text, at, line: at, first: at, depth: 0, named, anchors };
        let root = parser.block(0, false);
        Self { root, anchors: parser.anchors }
    }
}

fn is_blank(byte: Option<u8>) -> bool {
    matches!(byte, None | Some(b' ' | b'\t' | b'\r' | b'\n'))
}

fn is_punctuation(byte: Option<u8>) -> bool {
    matches!(byte, Some(b',' | b'[' | b']' | b'{' | b'}'))
}

fn unquoted(inner: &str, quote: u8) -> String {
    match quote {
        b'\'' => inner.replace("''", "'"),
        _ if !inner.contains('\\') => inner.into(),
        _ => serde_json::from_str(&format!("\"{inner}\"")).unwrap_or_else(|_| inner.into()),
    }
}

impl<'t> Parser<'t> {
    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    fn peek(&self) -> Option<u8> {
        self.byte(self.at)
    }

    fn column(&self) -> usize {
        self.at - self.line
    }

    fn is_first(&self) -> bool {
        self.at == self.first
    }

    fn is_dash(&self) -> bool {
        self.peek() == Some(b'-') && is_blank(self.byte(self.at + 1))
    }

    fn line_end(&self, from: usize) -> usize {
        self.text[from..].find(['\r', '\n']).map_or(self.text.len(), |length| from + length)
    }

    /// Goes to the next token, and gives whether there is one.
    fn skip(&mut self) -> bool {
        while let Some(byte) = self.peek() {
            let is_marker = || {
                let rest = &self.text[self.at..];
                rest.starts_with("---") && is_blank(self.byte(self.at + 3)) || byte == b'%'
            };
            let was_first = self.is_first();
            match byte {
                b'\r' | b'\n' => (self.at, self.line) = (self.at + 1, self.at + 1),
                b' ' | b'\t' => self.at += 1,
                b'#' => self.at = self.line_end(self.at),
                _ if self.column() == 0 && is_marker() => self.at = self.line_end(self.at),
                _ => return true,
            }
            if was_first || self.column() == 0 {
                self.first = self.at;
            }
        }
        false
    }

    /// Goes to the next token, and gives whether it is within a margin.
    fn continues(&mut self, margin: Margin) -> bool {
        self.skip() && (!self.is_first() || self.column() >= margin)
    }

    /// The name after `&`, `*` or `!`.
    fn word(&mut self) -> &'t str {
        let start = self.at + 1;
        self.at = start;
        while !is_blank(self.peek()) && !is_punctuation(self.peek()) {
            self.at += 1;
        }
        &self.text[start..self.at]
    }

    /// Reads what an anchor or a tag stands before, or an alias, or else calls `read`.
    fn node(
        &mut self,
        again: impl Fn(&mut Self) -> Node,
        read: impl Fn(&mut Self) -> Node,
    ) -> Node {
        let start = self.at;
        self.depth += 1;
        let node = match self.peek() {
            _ if self.depth > DEEPEST => {
                self.at = self.line_end(start);
                Node { span: start..start, data: Data::Empty }
            }
            Some(sign @ (b'&' | b'!')) => {
                let name = self.word();
                let (written, node) = (start..self.at, again(self));
                if sign == b'&' && !matches!(node.data, Data::Alias(_)) {
                    self.anchors.push((name.into(), written));
                    self.named.insert(name, node.clone().into());
                }
                node
            }
            Some(b'*') => {
                let name = self.word();
                Node { span: start..self.at, data: Data::Alias(self.named.get(name).cloned()) }
            }
            _ => read(self),
        };
        self.depth -= 1;
        node
    }

    /// A value in block style. A key's list may be as far left as the key.
    fn block(&mut self, margin: Margin, follows_key: bool) -> Node {
        let start = self.at;
        let is_inside =
            self.continues(margin) || follows_key && self.is_dash() && self.column() + 1 == margin;
        if !is_inside {
            return Node { span: start..start, data: Data::Empty };
        }
        let may_nest = self.is_first() || !follows_key;
        let read = |this: &mut Self| match this.peek() {
            _ if may_nest && this.is_dash() => this.list(),
            Some(b'{' | b'[') => this.collection(margin, true),
            Some(b'|' | b'>') => this.lines(margin),
            _ => {
                let column = this.column();
                let first = this.scalar(margin, false, may_nest);
                // A key that lacks its colon is known by the keys below it.
                let is_key = may_nest
                    && (this.is_colon(false)
                        || this.skip() && this.is_first() && this.column() >= column);
                if is_key { this.map(margin, column, first) } else { first }
            }
        };
        self.node(|this| this.block(margin, follows_key), read)
    }

    fn list(&mut self) -> Node {
        let (start, column, mut items) = (self.at, self.column(), Vec::new());
        loop {
            self.at += 1;
            items.push(self.block(column + 1, false));
            while self.continues(column + 1) {
                self.at = self.line_end(self.at);
            }
            if !self.is_dash() || self.column() != column {
                let end = items.last().map_or(start, |last| last.span.end);
                return Node { span: start..end, data: Data::List(items.into()) };
            }
        }
    }

    fn map(&mut self, margin: Margin, column: usize, mut key: Node) -> Node {
        let (start, mut own, mut entries) = (key.span.start, column, Vec::new());
        loop {
            let has_colon = !self.is_first() && self.is_colon(false)
                || key.span.end == self.at && self.peek() == Some(b':');
            self.at += usize::from(has_colon);
            let value = self.block(own + 1, true);
            entries.push(Entry { key, has_colon, is_astray: own != column, value });
            while self.continues(margin) && (!self.is_first() || self.is_dash()) {
                self.at = self.line_end(self.at);
            }
            if !self.continues(margin) {
                let end = entries.last().map_or(start, |last| last.span().end);
                return Node { span: start..end, data: Data::Map(entries.into()) };
            }
            own = self.column();
            key = self.scalar(own + 1, false, true);
        }
    }

    /// Goes over spaces, and gives whether the colon after a key comes next.
    fn is_colon(&mut self, is_in_flow: bool) -> bool {
        while matches!(self.peek(), Some(b' ' | b'\t')) {
            self.at += 1;
        }
        self.peek() == Some(b':') && (is_in_flow || is_blank(self.byte(self.at + 1)))
    }

    fn flow(&mut self, margin: Margin) -> Node {
        let start = self.at;
        if !self.continues(margin) || matches!(self.peek(), Some(b',' | b']' | b'}')) {
            return Node { span: start..start, data: Data::Empty };
        }
        let read = |this: &mut Self| match this.peek() {
            Some(b'{' | b'[') => this.collection(margin, false),
            _ => this.scalar(margin, true, false),
        };
        self.node(|this| this.flow(margin), read)
    }

    fn collection(&mut self, margin: Margin, is_outermost: bool) -> Node {
        let (start, is_map) = (self.at, self.peek() == Some(b'{'));
        self.at += 1;
        let (mut end, mut entries) = (self.at, Vec::new());
        while self.continues(margin) || matches!(self.peek(), Some(b']' | b'}')) {
            match self.peek() {
                Some(b',') => self.at += 1,
                Some(closer @ (b']' | b'}')) => {
                    // Another kind of closer is likely that of what holds this.
                    if is_outermost || is_map == (closer == b'}') {
                        self.at += 1;
                        end = self.at;
                    }
                    break;
                }
                _ => {
                    let key = self.flow(margin);
                    let has_colon = self.continues(margin) && self.is_colon(true);
                    self.at += usize::from(has_colon);
                    let value = if has_colon { self.flow(margin) } else { Node::default() };
                    end = end.max(key.span.end).max(value.span.end);
                    entries.push(Entry { key, has_colon, is_astray: false, value });
                }
            }
        }
        let item = |entry: Entry| match entry.has_colon {
            true => Node { span: entry.span(), data: Data::Map([entry].into()) },
            false => entry.key,
        };
        let data = match is_map {
            true => Data::Map(entries.into()),
            false => Data::List(entries.into_iter().map(item).collect()),
        };
        Node { span: start..end, data }
    }

    fn lines(&mut self, margin: Margin) -> Node {
        let start = self.line_end(self.at);
        self.at = start;
        while self.at < self.text.len() {
            let end = self.line_end(self.at + 1);
            let line = &self.text[self.at + 1..end];
            if line.find(|c| c != ' ').is_some_and(|indent| indent < margin) {
                break;
            }
            self.at = end;
        }
        let text = self.text[start..self.at].trim().into();
        let scalar = Scalar { text, style: Style::Block, is_in_flow: false, may_be_key: false };
        Node { span: start..self.at, data: Data::Scalar(scalar) }
    }

    fn scalar(&mut self, margin: Margin, is_in_flow: bool, may_be_key: bool) -> Node {
        let (start, quote) = (self.at, self.peek().filter(|byte| matches!(byte, b'"' | b'\'')));
        let (text, style) = match quote.map(|quote| (quote, self.closing(quote, margin))) {
            Some((quote, Some(end))) => {
                self.at = end + 1;
                (unquoted(&self.text[start + 1..end], quote), Style::Quoted)
            }
            _ => {
                self.plain(is_in_flow);
                let text = self.text[start + usize::from(quote.is_some())..self.at].into();
                (text, if quote.is_some() { Style::Unclosed } else { Style::Plain })
            }
        };
        let scalar = Scalar { text: text.into(), style, is_in_flow, may_be_key };
        Node { span: start..self.at, data: Data::Scalar(scalar) }
    }

    /// The quote that ends the text which starts here, unless it looks like the start of another.
    fn closing(&self, quote: u8, margin: Margin) -> Option<usize> {
        let mut at = self.at + 1;
        loop {
            match self.byte(at)? {
                b'\\' if quote == b'"' => at += 1,
                b'\'' if quote == b'\'' && self.byte(at + 1) == Some(quote) => at += 1,
                byte if byte == quote => break,
                b'\r' | b'\n' => {
                    let line = &self.text[at + 1..self.line_end(at + 1)];
                    if line.find(|c| c != ' ').is_some_and(|indent| indent < margin) {
                        return None;
                    }
                }
                _ => {}
            }
            at += 1;
        }
        let next = self.byte(at + 1);
        (is_blank(next) || matches!(next, Some(b':' | b',' | b']' | b'}'))).then_some(at)
    }

    /// Goes to the end of a text without quotes. It is empty only before a colon.
    fn plain(&mut self, is_in_flow: bool) {
        let mut at = self.at;
        while let Some(byte) = self.byte(at) {
            let next = self.byte(at + 1);
            match byte {
                b'\r' | b'\n' => break,
                b':' if is_blank(next) || is_in_flow && is_punctuation(next) => break,
                b' ' | b'\t' if next == Some(b'#') => break,
                // YAML wants quotes around this, and completion adds them.
                b'$' if is_in_flow && next == Some(b'{') => {
                    let rest = &self.text[at + 2..];
                    let is_end = |c: char| c.is_whitespace() || ",[]{}\"".contains(c);
                    let length = rest.find(is_end).unwrap_or(rest.len());
                    at += 1 + length + usize::from(rest[length..].starts_with('}'));
                }
                _ if is_in_flow && is_punctuation(Some(byte)) => break,
                _ => {}
            }
            at += 1;
            if !is_blank(Some(byte)) {
                self.at = at;
            }
        }
    }
}
