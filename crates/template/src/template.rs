//! [`Template`]: any text file with variables. It is read once, and filled in for each configuration.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use soapstone_source::{Document, Place, Problem, Problems};

use crate::batch::{KEPT, MOST_BYTES, too_large};
use crate::escape::{Style, Writer};
use crate::scope::{Token, lines, tokens, unclosed};
use crate::spots::{HOLE, Spots};
use crate::{Configuration, Target, decode};

/// How many mistakes of one configuration are listed.
const MISTAKES: usize = 50;

struct Hole {
    /// All that stands between its braces.
    written: Box<str>,
    line: usize,
}

type Layout = Result<Vec<(Range<usize>, Style)>, Problem>;

pub struct Template {
    file: Arc<str>,
    /// The text, with a [`HOLE`] for each variable.
    skeleton: String,
    holes: Vec<Hole>,
    /// For each target.
    layouts: [OnceCell<Layout>; 4],
    line_end: &'static str,
    encoding: &'static Encoding,
    has_mark: bool,
    /// It is not Unicode.
    is_narrow: bool,
    /// Its bytes are only passed on, since nothing tells what those past ASCII mean.
    is_opaque: bool,
}

impl Hole {
    /// The variable of a `${raw(name)}`.
    fn raw(&self) -> Option<&str> {
        Some(self.written.strip_prefix("raw(")?.strip_suffix(')')?.trim())
    }
}

fn declares_other_encoding(text: &str) -> bool {
    let declaration = text.strip_prefix("<?xml").and_then(|rest| rest.split("?>").next());
    let label = declaration.and_then(|all| all.split_once("encoding")?.1.split(['"', '\'']).nth(1));
    label.is_some_and(|label| !label.to_ascii_lowercase().starts_with("utf"))
}

impl Template {
    /// `label` names its encoding, where no byte-order mark does.
    pub fn read(document: &Document, label: Option<&str>) -> Result<Self, Problem> {
        let (file, bytes) = (document.location.name(), &document.bytes);
        let (whole, marked) = (Place::new(file.clone(), 0), Encoding::for_bom(bytes));
        let named = label.and_then(|label| Encoding::for_label(label.as_bytes()));
        let told = marked.map(|(encoding, _)| encoding).or(named);
        let encoding =
            told.unwrap_or(if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 });
        let text = decode(document, Some((label.unwrap_or(encoding.name()), &whole)))?;
        if text.contains([HOLE, KEPT]) {
            let problem = whole.error("this file is not text");
            return Err(
                problem.help("if it is UTF-16 with no byte-order mark, give --encoding utf-16le")
            );
        }
        let (mut skeleton, mut holes, mut line) = (String::new(), Vec::new(), 1);
        for token in tokens(&text) {
            match token {
                Token::Written(text) => {
                    line += lines(text).count() - 1;
                    skeleton.push_str(text);
                }
                Token::Name(name) if !name.contains(['\n', '\r']) => {
                    holes.push(Hole { written: name.into(), line });
                    skeleton.push(HOLE);
                }
                _ => return Err(unclosed(&Place::new(file, line))),
            }
        }
        let first_end = text.find(['\r', '\n']).map_or("", |at| &text[at..]);
        let is_narrow = ![UTF_8, UTF_16LE, UTF_16BE].contains(&encoding)
            || told.is_none() && declares_other_encoding(&text);
        Ok(Self {
            file,
            skeleton,
            holes,
            layouts: Default::default(),
            line_end: ["\r\n", "\r"]
                .into_iter()
                .find(|end| first_end.starts_with(end))
                .unwrap_or("\n"),
            encoding,
            has_mark: marked.is_some(),
            is_narrow,
            is_opaque: is_narrow && told.is_none(),
        })
    }

    /// The variables and functions that it names.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        self.holes.iter().map(|hole| hole.raw().unwrap_or(&hole.written))
    }

    pub fn is_xml(&self) -> bool {
        self.skeleton.trim_start().starts_with("<?xml")
    }

    fn place(&self, hole: &Hole) -> Place {
        Place::new(self.file.clone(), hole.line)
    }

    fn layout(&self, target: Target) -> Layout {
        let mut spots = Spots::new(&self.skeleton);
        match target {
            Target::Xml => spots.xml(),
            Target::Json => spots.json(),
            Target::Yaml if !self.holes.is_empty() => {
                spots.yaml(&self.as_yaml()).map_err(|error| {
                    Place::new(
                        self.file.clone(),
                        error.marker().line().min(lines(&self.skeleton).count()),
                    )
                    .error(format!("this is not valid YAML: {}", error.info()))
                    .help("`--escape none` fills it in as plain text")
                })?
            }
            _ => spots.text(),
        }
        Ok(spots.found)
    }

    /// The skeleton for a parser. A raw value that has a line to itself may be any part of YAML.
    fn as_yaml(&self) -> String {
        let mut holes = self.holes.iter();
        let filled = |line: &str| {
            let raw =
                holes.by_ref().take(line.matches(HOLE).count()).filter(|hole| hole.raw().is_some());
            let filler = if raw.count() == 1 && line.trim().len() == 1 { ' ' } else { 'x' };
            let ascii =
                |byte: u8| if byte.is_ascii() && byte != HOLE as u8 { byte.into() } else { filler };
            line.bytes().map(ascii).collect::<String>()
        };
        self.skeleton.split_inclusive(['\n', '\r']).map(filled).collect()
    }

    fn values(&self, configuration: &mut Configuration<'_>) -> Result<Vec<Rc<str>>, Problems> {
        let (mut problems, mut values) =
            (Problems::default(), Vec::with_capacity(self.holes.len()));
        for hole in &self.holes {
            let name =
                hole.raw().filter(|name| !configuration.keeps(name)).unwrap_or(&hole.written);
            values.extend(
                problems.keep(configuration.value(name, &self.place(hole))).map(|known| known.text),
            );
            if problems.errors() == MISTAKES {
                break;
            }
        }
        if problems.errors() > 0 { Err(problems) } else { Ok(values) }
    }

    /// The file for one configuration, with the template's own line ends and encoding.
    pub fn render(
        &self,
        configuration: &mut Configuration<'_>,
        target: Target,
    ) -> Result<Vec<u8>, Problems> {
        let layout = self.layouts[target as usize].get_or_init(|| self.layout(target));
        let (spots, values) =
            (layout.as_ref().map_err(Problem::clone)?, self.values(configuration)?);
        let fillings =
            values.iter().zip(&self.holes).map(|(value, hole)| (&**value, hole.raw().is_some()));
        let fillings: Vec<_> = fillings.collect();
        let size: usize = values.iter().map(|value| value.len()).sum();
        // A large template may be large by having many variables.
        if size > MOST_BYTES.max(64 * self.skeleton.len()) {
            return Err(too_large(&Place::new(self.file.clone(), 0)).into());
        }
        let out = String::with_capacity(self.skeleton.len() + size);
        let mut writer = Writer { out, line_end: self.line_end, is_narrow: self.is_narrow };
        for (&(value, is_raw), hole) in fillings.iter().zip(&self.holes) {
            if self.is_narrow && (is_raw || target != Target::Xml) && !self.can_hold(value) {
                let problem = self.place(hole).error(format!(
                    "`{}` has a character that this file's encoding may not have",
                    hole.written
                ));
                return Err(problem
                    .help("save the file as UTF-8, or name its encoding with --encoding")
                    .into());
            }
        }
        let (mut done, mut first) = (0, 0);
        for (range, style) in spots {
            let part = &self.skeleton[range.clone()];
            let own = first..first + part.matches(HOLE).count();
            writer.out.push_str(&self.skeleton[done..range.start]);
            writer.spot(*style, part, &fillings[own.clone()]).map_err(|(at, cause)| {
                let hole = &self.holes[first + at];
                self.place(hole).error(format!("`{}` {cause}", hole.written))
            })?;
            (done, first) = (range.end, own.end);
        }
        writer.out.push_str(&self.skeleton[done..]);
        let text = match configuration.keeps_unknown() {
            true => self.for_later(&writer.out, &configuration.kept)?,
            false => writer.out,
        };
        Ok(self.encoded(text)?)
    }

    fn can_hold(&self, value: &str) -> bool {
        value
            .split(KEPT)
            .all(|part| part.is_ascii() || !self.is_opaque && !self.encoding.encode(part).2)
    }

    /// A template again, whose only variables are those that were kept.
    fn for_later(&self, text: &str, kept: &[String]) -> Result<String, Problem> {
        let mut out = String::with_capacity(text.len());
        for (at, part) in text.split(KEPT).enumerate() {
            match part.parse().ok().filter(|_| at % 2 == 1).and_then(|at: usize| kept.get(at)) {
                Some(name) if out.ends_with('$') => {
                    let message =
                        format!("a value ends with `$`, which would hide `{name}` after it");
                    return Err(Place::new(self.file.clone(), lines(&out).count()).error(message));
                }
                Some(name) => out.extend(["${", name, "}"]),
                None => out += &part.replace("${", "$${"),
            }
        }
        Ok(out)
    }

    fn encoded(&self, mut text: String) -> Result<Vec<u8>, Problem> {
        if self.has_mark {
            text.insert(0, '\u{FEFF}');
        }
        Ok(match self.encoding {
            encoding if encoding == UTF_8 => text.into_bytes(),
            encoding if encoding == UTF_16LE => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            encoding if encoding == UTF_16BE => {
                text.encode_utf16().flat_map(u16::to_be_bytes).collect()
            }
            encoding => match encoding.encode(&text) {
                (bytes, _, false) => bytes.into_owned(),
                _ => {
                    let message = format!("a name has a character that {} lacks", encoding.name());
                    return Err(Place::new(self.file.clone(), 0).error(message));
                }
            },
        })
    }
}
