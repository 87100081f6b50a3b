//! [`Package`]: the zip archive that a workbook is, and the XML parts in it (ECMA-376, part 2).

use std::collections::HashMap;
use std::io::{BufReader, Cursor, Read};

use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use zip::ZipArchive;

const ZIP: &[u8] = b"PK\x03\x04";
/// The container of `.xls` files, and of encrypted workbooks.
const COMPOUND: &[u8] = b"\xD0\xCF\x11\xE0";
const MOST_UNPACKED: u64 = 512 << 20;
/// Real sheets shrink to a tenth or a twentieth. A small one may shrink as it likes.
const MOST_RATIO: u64 = 100;
const SMALL: u64 = 16 << 20;
/// The bytes of one tag or text. A cell holds at most 32,767 characters.
const LONGEST: u64 = 1 << 20;
const MOST_RELATIONS: usize = 100_000;
const DEEPEST: usize = 64;

/// Why a workbook cannot be read, and help.
pub(super) type Refusal = (String, &'static str);

pub(super) fn damaged(cause: impl std::fmt::Display) -> Refusal {
    (format!("this workbook is damaged: {cause}"), "open it in a spreadsheet, and save it again")
}

fn other_format(what: &str) -> Refusal {
    (format!("this is {what}, which is not read"), "save it as .xlsx or as CSV")
}

/// Whether a file starts as a workbook does, of any kind.
pub fn is_workbook(bytes: &[u8]) -> bool {
    bytes.starts_with(ZIP) || bytes.starts_with(COMPOUND)
}

/// A piece of a part. Elements go by their local names, which Strict and Transitional share.
pub(super) enum Item<'a> {
    Open(&'a [u8], Tag<'a>),
    Text(&'a str),
    Close(&'a [u8]),
}

pub(super) struct Tag<'a>(&'a BytesStart<'a>);

impl Tag<'_> {
    pub(super) fn get(&self, name: &str) -> Option<String> {
        let mut all = self.0.attributes();
        let mut all = all.with_checks(false).map_while(Result::ok);
        let found = all.find(|one| one.key.local_name().as_ref() == name.as_bytes())?;
        found.normalized_value(XmlVersion::Implicit1_0).ok().map(String::from)
    }

    pub(super) fn number(&self, name: &str) -> Option<u32> {
        self.get(name)?.trim().parse().ok()
    }

    pub(super) fn flag(&self, name: &str) -> bool {
        matches!(self.get(name).as_deref(), Some("1" | "true"))
    }
}

/// What one part refers to.
pub(super) struct Relation {
    pub(super) id: String,
    /// The last word of its type, such as `worksheet`.
    pub(super) kind: String,
    pub(super) part: String,
}

pub(super) struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// By name, in lower case.
    parts: HashMap<String, usize>,
}

impl<'a> Package<'a> {
    pub(super) fn open(bytes: &'a [u8]) -> Result<Self, Refusal> {
        if bytes.starts_with(COMPOUND) {
            let name: Vec<u8> = "EncryptedPackage".bytes().flat_map(|byte| [byte, 0]).collect();
            return Err(match bytes.windows(name.len()).any(|window| window == name) {
                true => ("this workbook is encrypted".into(), "save a copy without a password"),
                false => other_format("an .xls workbook from Excel 2003 or before"),
            });
        }
        if !bytes.starts_with(ZIP) {
            let message = "this file is not a workbook, though its name says so";
            return Err((message.into(), "save it as .xlsx, or name it .csv if it is text"));
        }
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let (mut parts, mut unpacked) = (HashMap::new(), 0_u64);
        for index in 0..archive.len() {
            let name = archive.name_for_index(index).and_then(Result::ok).unwrap_or_default();
            parts.insert(name.replace('\\', "/").trim_start_matches('/').to_lowercase(), index);
            unpacked =
                unpacked.saturating_add(archive.by_index_raw(index).map_err(damaged)?.size());
        }
        let most = (bytes.len() as u64 * MOST_RATIO).clamp(SMALL, MOST_UNPACKED);
        if unpacked > most {
            let (unpacked, most) = (unpacked.div_ceil(1 << 20), most >> 20);
            let message = format!(
                "this workbook unpacks to {unpacked} MiB, and the limit for a file of its size is {most} MiB"
            );
            return Err((message, "if it is no decompression bomb, save the sheet as CSV"));
        }
        match ["content.xml", "xl/workbook.bin", "_rels/.rels"].map(|name| parts.contains_key(name))
        {
            [true, ..] => Err(other_format("an OpenDocument file")),
            [_, true, _] => Err(other_format("a binary .xlsb workbook")),
            [.., false] => Err(other_format("a zip archive with no workbook in it")),
            _ => Ok(Self { archive, parts }),
        }
    }

    /// The package's own are those of the part with no name.
    pub(super) fn relations(&mut self, part: &str) -> Result<Vec<Relation>, Refusal> {
        let (folder, name) = part.split_at(part.rfind('/').map_or(0, |at| at + 1));
        let mut all = Vec::new();
        self.walk(&format!("{folder}_rels/{name}.rels"), |item| {
            if let Item::Open(b"Relationship", tag) = item {
                let [id, kind, target] =
                    ["Id", "Type", "Target"].map(|name| tag.get(name).unwrap_or_default());
                let mut path = Vec::new();
                let from = if target.starts_with('/') { "" } else { folder };
                for step in from.split('/').chain(target.split(['/', '\\'])) {
                    match step {
                        "" | "." => {}
                        ".." => drop(path.pop()),
                        step => path.push(step),
                    }
                }
                let kind = kind.rsplit('/').next().unwrap_or_default().to_owned();
                all.push(Relation { id, kind, part: path.join("/").to_lowercase() });
            }
            if all.len() > MOST_RELATIONS {
                Err(damaged("it has too many parts"))
            } else {
                Ok(true)
            }
        })?;
        Ok(all)
    }

    /// Streams a part for as long as `visit` gives `true`. Only XML's own entities are known.
    pub(super) fn walk(
        &mut self,
        part: &str,
        mut visit: impl FnMut(Item<'_>) -> Result<bool, Refusal>,
    ) -> Result<(), Refusal> {
        let broken = |cause: &dyn std::fmt::Display| damaged(format!("in {part}, {cause}"));
        let index = *self.parts.get(part).ok_or_else(|| damaged(format!("it has no {part}")))?;
        let file = self.archive.by_index(index).map_err(|error| broken(&error))?;
        // The limits go by the size that the archive states, so no more than that is read. The
        // one byte past it makes the archive compare its checksum.
        let size = file.size();
        let mut reader = Reader::from_reader(BufReader::new(file.take(size + 1)).take(0));
        reader.config_mut().expand_empty_elements = true;
        let (mut buffer, mut depth) = (Vec::new(), 0);
        loop {
            buffer.clear();
            reader.get_mut().set_limit(LONGEST);
            let event = reader.read_event_into(&mut buffer);
            if reader.get_ref().limit() == 0 || depth > DEEPEST {
                return Err(broken(&"a text is over 1 MiB, or elements nest over 64 deep"));
            }
            let text = |bytes| str::from_utf8(bytes).map_err(|error| broken(&error));
            let goes_on = match &event.map_err(|error| broken(&error))? {
                Event::Start(tag) => {
                    depth += 1;
                    visit(Item::Open(tag.local_name().as_ref(), Tag(tag)))?
                }
                Event::End(tag) => {
                    depth -= 1;
                    visit(Item::Close(tag.local_name().as_ref()))?
                }
                Event::Text(own) => visit(Item::Text(&text(own)?.replace("\r\n", "\n")))?,
                Event::CData(own) => visit(Item::Text(text(own)?))?,
                Event::GeneralRef(name) => {
                    let reference = format!("&{};", text(name)?);
                    visit(Item::Text(&unescape(&reference).map_err(|error| broken(&error))?))?
                }
                Event::DocType(_) => return Err(broken(&"there is a DTD, which is never read")),
                Event::Eof if depth > 0 => return Err(broken(&"the XML ends inside an element")),
                Event::Eof => false,
                _ => true,
            };
            if !goes_on {
                return Ok(());
            }
        }
    }
}
