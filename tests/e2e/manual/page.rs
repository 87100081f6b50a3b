//! [`Page`]: a file of Markdown, as its examples, links, headings and names.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub(super) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each part, link and span has its line.
#[derive(Default)]
pub(super) struct Page {
    /// Its path from the top of the repository.
    pub(super) name: String,
    pub(super) text: String,
    pub(super) parts: Vec<(usize, Part)>,
    pub(super) links: Vec<(usize, String)>,
    /// What is in code font.
    pub(super) spans: Vec<(usize, String)>,
    pub(super) anchors: Vec<String>,
}

pub(super) enum Part {
    Block(Block),
    /// `<!-- $ COMMAND -->` makes what the page takes for granted.
    Unseen(String),
    /// `<!-- needs PROGRAM -->`
    Needs,
}

pub(super) struct Block {
    pub(super) language: String,
    /// The words after the language, as `name` or `name=value`.
    pub(super) marks: BTreeMap<String, String>,
    pub(super) text: String,
}

impl Page {
    pub(super) fn all() -> Vec<Self> {
        let files = fs::read_dir(root().join("docs")).unwrap();
        let names = files.map(|file| format!("docs/{}", file.unwrap().file_name().display()));
        let others = ["README.md", "editors/vscode/README.md"].map(String::from);
        let mut names: Vec<String> = names.filter(|name| name.ends_with(".md")).collect();
        names.sort();
        others.iter().chain(&names).map(|name| Self::read(name)).collect()
    }

    pub(super) fn read(name: &str) -> Self {
        Self::parse(name, &fs::read_to_string(root().join(name)).unwrap())
    }

    pub(super) fn parse(name: &str, text: &str) -> Self {
        let mut page = Self { name: name.into(), text: text.into(), ..Self::default() };
        // The line where the last block or heading began, and the text since.
        let (mut start, mut info, mut words) = (0, String::new(), String::new());
        let ends: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        for (event, range) in Parser::new_ext(text, Options::ENABLE_TABLES).into_offset_iter() {
            let line = 1 + ends.partition_point(|&end| end < range.start);
            match event {
                Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(given))) => {
                    (start, info, words) = (line, given.into_string(), String::new());
                }
                Event::Start(Tag::CodeBlock(_) | Tag::Heading { .. }) => {
                    (start, info, words) = (line, String::new(), String::new());
                }
                Event::End(TagEnd::CodeBlock) => {
                    page.parts.push((start, Part::Block(Block::new(&info, &words))));
                }
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&words),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push((line, dest_url.into_string()));
                }
                Event::Text(more) => words += &more,
                Event::Code(code) => {
                    words += &code;
                    page.spans.push((line, code.into_string()));
                }
                Event::Html(html) => page.parts.extend(comment(&html).map(|part| (line, part))),
                _ => {}
            }
        }
        page
    }

    /// As GitHub makes it.
    fn add_anchor(&mut self, heading: &str) {
        let is_kept = |sign: &char| sign.is_alphanumeric() || "-_".contains(*sign);
        let plain: String =
            heading.to_lowercase().replace(' ', "-").chars().filter(is_kept).collect();
        let numbered = (1..).map(|number| format!("{plain}-{number}"));
        let free = [plain.clone()].into_iter().chain(numbered).find(|a| !self.anchors.contains(a));
        self.anchors.extend(free);
    }
}

fn comment(html: &str) -> Option<Part> {
    let inside = html.trim().strip_prefix("<!-- ")?.strip_suffix(" -->")?;
    match inside.split_once(' ')? {
        ("$", command) => Some(Part::Unseen(command.into())),
        ("needs", _) => Some(Part::Needs),
        _ => None,
    }
}

impl Block {
    fn new(info: &str, text: &str) -> Self {
        let mut words = shlex::split(info).expect(info).into_iter();
        let language = words.next().unwrap_or_default();
        let mark = |word: String| match word.split_once('=') {
            Some((name, value)) => (name.to_owned(), value.to_owned()),
            None => (word, String::new()),
        };
        Self { language, marks: words.map(mark).collect(), text: text.into() }
    }

    pub(super) fn mark(&self, name: &str) -> Option<&str> {
        self.marks.get(name).map(String::as_str)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.marks.contains_key(name)
    }

    /// Each command of a `sh` or a `console` block, with the output that is shown below it.
    pub(super) fn commands(&self) -> Vec<(String, String)> {
        let mut all: Vec<(String, String)> = Vec::new();
        for line in self.text.lines() {
            let typed = if self.language == "sh" { Some(line) } else { line.strip_prefix("$ ") };
            match (all.last_mut(), typed) {
                (Some((command, _)), _) if command.ends_with('\\') => {
                    *command += &format!("\n{line}");
                }
                (_, Some("")) => {}
                (Some((_, shown)), None) => *shown += &format!("{line}\n"),
                _ => all.push((typed.unwrap_or(line).into(), String::new())),
            }
        }
        all
    }
}
