//! [`Files`]: an input that stands for several files, each after a line `==> name <==`.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};

use memchr::memmem;
use soapstone_source::{Document, Location, Memory, Problem};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

pub(crate) struct Files {
    pub(crate) first: Document,
    pub(crate) all: BTreeMap<String, Vec<u8>>,
}

impl Files {
    /// The files below a name such as `rows.xlsx/` become an archive, with the right checksums.
    pub(crate) fn of(input: &[u8]) -> Option<Self> {
        let (mut rest, mut first, mut all) = (input.strip_prefix(b"==> ")?, None, BTreeMap::new());
        let mut archives: BTreeMap<String, Vec<(String, &[u8])>> = BTreeMap::new();
        while let Some(end) = memmem::find(rest, b" <==\n") {
            let location = Location::parse(&String::from_utf8_lossy(&rest[..end]));
            let (name, after) = (location.key(), &rest[end + 5..]);
            let (bytes, next) =
                after.split_at(memmem::find(after, b"\n==> ").unwrap_or(after.len()));
            match name.split_once(".xlsx/") {
                Some((stem, part)) => {
                    archives.entry(format!("{stem}.xlsx")).or_default().push((part.into(), bytes))
                }
                None => _ = all.entry(name).or_insert(bytes.to_vec()),
            }
            first.get_or_insert(Document { location, bytes: bytes.into(), content_type: None });
            rest = next.get(5..).unwrap_or_default();
        }
        all.extend(archives.into_iter().filter_map(|(name, parts)| Some((name, zipped(parts)?))));
        Some(Self { first: first?, all })
    }

    pub(crate) fn documents(&self) -> Memory {
        self.all.clone().into_iter().collect()
    }

    pub(crate) fn name(&self) -> String {
        self.first.location.key()
    }

    /// Each says something, about a line that its file has.
    pub(crate) fn hold<'p>(&self, problems: impl IntoIterator<Item = &'p Problem>) {
        for problem in problems {
            assert!(!problem.message.is_empty(), "{problem}");
            // In a workbook, a line is a row.
            let text = self.all.get(&*problem.place.file).filter(|text| !text.starts_with(b"PK"));
            let ends = text.map(|text| text.iter().filter(|byte| b"\r\n".contains(byte)).count());
            assert!(
                ends.is_none_or(|ends| problem.place.line <= ends + 1),
                "past the end: {problem}"
            );
        }
    }
}

fn zipped(parts: Vec<(String, &[u8])>) -> Option<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    for (name, bytes) in parts {
        zip.start_file(name, options).ok()?;
        zip.write_all(bytes).ok()?;
    }
    Some(zip.finish().ok()?.into_inner())
}
