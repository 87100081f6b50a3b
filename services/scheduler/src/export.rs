//! A session as a file: its context, its evidence and a checksum, as JSON or as XML.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::json;
use soapstone_inference::{Hints, Interaction, Risk};
use soapstone_protocol::wire::{SampleVerdict, Strategy};
use soapstone_protocol::{ImageForm, Outcome, SampleVerdicts, ServiceError, Update};
use soapstone_store::{Draft, Store};

use crate::context::{Last, Message, Sample};
use crate::image::Image;
use crate::markup;
use crate::pairs::{Pairs, Scalar};
use crate::session::Session;

pub(crate) const FORMAT: u32 = 1;
/// How each form begins, and how its checksum does.
const OPENINGS: [&str; 2] = [r#"{"image":"#, r#"<acImage xmlns="urn:soapstone:image:1" image=""#];
const CHECKSUMS: [&str; 2] = [r#""checksum":"#, "<checksum "];

/// Hashes all but white space, so that an image survives other line ends and another layout.
struct Summing<W>(blake3::Hasher, W);

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.chunks(1 << 16) {
            self.0.update(
                &piece
                    .iter()
                    .copied()
                    .filter(|byte| !byte.is_ascii_whitespace())
                    .collect::<Vec<u8>>(),
            );
        }
        self.1.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

/// A file that has no checksum is a plain context, which people may write and edit.
pub(crate) fn verify(text: &str) -> Result<(), String> {
    let is_xml = text.trim_start().starts_with('<');
    let mark = CHECKSUMS[usize::from(is_xml)];
    let Some((content, rest)) = text.rsplit_once(mark).filter(|(_, rest)| {
        is_xml || rest.matches('"').count() == 2 && rest.matches('}').count() == 1
    }) else {
        return Ok(());
    };
    let mut summing = Summing(blake3::Hasher::new(), io::sink());
    summing.write_all(content.as_bytes()).ok();
    let is_whole = rest.split('"').nth(1) == Some(&summing.0.finalize().to_hex());
    is_whole.then_some(()).ok_or_else(|| "this image is damaged: its checksum does not fit. If you edited it, remove the checksum".into())
}

/// One member of the file's outermost object.
fn member(
    form: ImageForm,
    key: &str,
    value: &impl Serialize,
    out: &mut dyn Write,
) -> io::Result<()> {
    match form {
        ImageForm::Json => writeln!(out, "\"{key}\":{},", serde_json::to_string(value)?),
        ImageForm::Xml => markup::write(key, &serde_json::to_value(value)?, out),
    }
}

/// A member that is a long list.
fn list<T: Serialize>(
    form: ImageForm,
    key: &str,
    items: impl Iterator<Item = T>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let [start, end] = if form == ImageForm::Json {
        [format!("\"{key}\":["), "],".into()]
    } else {
        [format!("<{key}>"), format!("</{key}>")]
    };
    writeln!(out, "{start}")?;
    for (at, item) in items.enumerate() {
        match form {
            ImageForm::Json => writeln!(
                out,
                "{}{}",
                if at == 0 { "" } else { "," },
                serde_json::to_string(&item)?
            )?,
            ImageForm::Xml => markup::write(
                markup::item_of(key).unwrap_or_default(),
                &serde_json::from_str(&serde_json::to_string(&item)?)?,
                out,
            )?,
        }
    }
    writeln!(out, "{end}")
}

impl Session {
    fn sample(&self, at: usize) -> Sample<'_> {
        let (draft, hints) = (self.schedule.model.draft(at), &self.schedule.hints);
        let (text, owned) =
            (|text| Scalar(Cow::Borrowed(text)), |text: &str| Scalar(Cow::Owned(text.into())));
        let message = |one: &Interaction| Message {
            id: owned(&one.id),
            component: owned(&one.sender.component),
            port: owned(&one.sender.port),
            kind: owned(&one.sender.kind),
            prior: one.prior,
            observable: (!one.observable).then_some(false),
            next: one.next.iter().map(|&next| owned(&draft.interactions[next].id)).collect(),
        };
        Sample {
            id: text(draft.id),
            scenario: text(draft.scenario),
            cost: hints.costs.get(at).copied().flatten(),
            last: match hints.risk(at) {
                Risk::Usual => None,
                Risk::New => Some(Last::New),
                Risk::FailedLast => Some(Last::Fail),
            },
            flaky: hints.flaky.contains(&at),
            must: draft.must,
            after: Vec::new(),
            values: Pairs(
                draft.values.iter().map(|&(name, value)| (text(name), text(value))).collect(),
            ),
            interactions: draft.interactions.iter().map(message).collect(),
        }
    }

    pub(crate) fn export(&self, form: ImageForm, out: impl Write) -> io::Result<()> {
        let (model, hints, Update { verdicts, beliefs, open, .. }) =
            (&self.schedule.model, &self.schedule.hints, self.schedule.evidence());
        let (mut out, senders) =
            (BufWriter::new(Summing(blake3::Hasher::new(), out)), model.components());
        let sending = |names: &mut dyn Iterator<Item = &String>| -> Vec<String> {
            names.filter(|name| senders.contains(name.as_str())).cloned().collect()
        };
        writeln!(out, "{}{FORMAT}{}", OPENINGS[form as usize], [",", "\">"][form as usize])?;
        member(
            form,
            "strategy",
            &Strategy { changed: Vec::new(), ..self.strategy.clone() },
            &mut out,
        )?;
        member(form, "changed", &sending(&mut hints.changed.iter()), &mut out)?;
        member(form, "failed", &hints.failed, &mut out)?;
        member(
            form,
            "regions",
            &model
                .regions
                .iter()
                .map(|(name, members)| (name, sending(&mut members.iter())))
                .collect::<BTreeMap<_, _>>(),
            &mut out,
        )?;
        list(
            form,
            "chains",
            model.chains.iter().map(|chain| {
                json!(chain.iter().map(|&sample| model.id(sample)).collect::<Vec<_>>())
            }),
            &mut out,
        )?;
        list(form, "samples", (0..model.samples()).map(|sample| self.sample(sample)), &mut out)?;
        let named = |verdicts: SampleVerdicts| SampleVerdict {
            sample: model.id(verdicts.sample).into(),
            ..verdicts.into()
        };
        list(form, "verdicts", verdicts.into_iter().map(named), &mut out)?;
        member(form, "beliefs", &Pairs(beliefs), &mut out)?;
        member(form, "open", &open, &mut out)?;
        let Summing(hasher, out) = out.into_inner()?;
        let (checksum, mut out) = (hasher.finalize().to_hex(), BufWriter::new(out));
        match form {
            ImageForm::Json => writeln!(out, "{}\"{checksum}\"}}", CHECKSUMS[0])?,
            ImageForm::Xml => {
                writeln!(out, "{}is=\"{checksum}\"/>", CHECKSUMS[1])?;
                markup::write_circuit(self.schedule.network.gates(), &mut out)?;
                writeln!(out, "</acImage>")?;
            }
        }
        out.flush()
    }
}

/// Where an image is about to be saved. It takes the place of an earlier image, and of no other file.
pub(crate) struct Destination<'a> {
    path: &'a Path,
    draft: Draft,
}

impl<'a> Destination<'a> {
    pub(crate) fn open(path: &'a Path) -> Outcome<Self> {
        let mut start = String::new();
        File::open(path)
            .and_then(|file| file.take(OPENINGS[0].len() as u64).read_to_string(&mut start))
            .ok();
        let is_free = path.metadata().ok().is_none_or(|found| found.is_file() && found.len() == 0);
        if !is_free
            && (start.is_empty() || OPENINGS.iter().all(|opening| !opening.starts_with(&start)))
        {
            return Err(ServiceError::input(format!(
                "{} is there already, and is no image",
                path.display()
            )));
        }
        if path.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.exists()) {
            let path = path.display();
            return Err(ServiceError::input(format!(
                "cannot write {path}: there is no such folder"
            )));
        }
        Ok(Self { path, draft: Draft::with_mode(path, 0o600)?.synced() })
    }

    /// A name that ends in `.xml` gets the XML form.
    pub(crate) fn save(self, session: &Session) -> Outcome<()> {
        let is_xml =
            self.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("xml"));
        let form = if is_xml { ImageForm::Xml } else { ImageForm::Json };
        Ok(self.draft.fill(|out| session.export(form, out))?.place()?)
    }
}

/// The error says why no image could be saved there.
pub fn check_image_path(path: &Path) -> Outcome<()> {
    Destination::open(path).map(drop)
}

/// Saves an image of the store, with the verdicts of a session on it.
pub fn save_image(
    store: &Store,
    id: &str,
    mut verdicts: Vec<SampleVerdicts>,
    path: &Path,
) -> Outcome<()> {
    let (destination, image) = (Destination::open(path)?, Image::stored(id, store)?);
    // What exploring found is not in the image.
    verdicts.retain(|one| one.sample < image.model.samples());
    let mut costs = vec![None; image.model.samples()];
    for (sample, micros) in
        verdicts.iter().map(|one| (one.sample, one.micros)).filter(|one| one.1 > 0)
    {
        costs[sample] = Some(micros as f32 / 1e6);
    }
    let mut session =
        Session::new(image, Hints { costs, ..Hints::default() }, Strategy::default())?;
    session.schedule.update(&Update { verdicts, ..Update::default() }).map_err(ServiceError::of)?;
    destination.save(&session)
}
