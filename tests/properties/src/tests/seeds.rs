//! The inputs that mutation starts from: the files in `seeds/`, and what Soapstone writes from them.

use std::fs;
use std::path::Path;

use soapstone_arbiter::{Dialect, Direction, Packet, Sending};
use soapstone_inference::{Builder, Draft, Interaction, Network};
use soapstone_project::{Options, SUITE, export};
use soapstone_protocol::{ImageForm, NetworkKind, Sender, wire};
use soapstone_scheduler::Dialogue;

use crate::files::Files;
use crate::image::STORED;
use crate::service::{PROJECT, dialect, now, specs};

type Seeds = Vec<(String, Vec<u8>)>;

/// A line `<< PATH` stands for a file of the repository, and `<<< PATH` for the same as XML's text.
fn filled(seed: &str) -> String {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let read = |path: &str| fs::read_to_string(root.join(path.trim())).expect(path);
    let line = |line: &str| match line.split_once(' ') {
        Some(("<<", path)) => read(path),
        Some(("<<<", path)) => read(path).replace('&', "&amp;").replace('<', "&lt;"),
        _ => line.into(),
    };
    seed.split_inclusive('\n').map(line).collect()
}

pub(super) fn of(target: &str) -> Seeds {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
    let read = |file: fs::DirEntry| {
        let text = fs::read_to_string(file.path()).unwrap().replace("\r\n", "\n");
        (file.file_name().into_string().unwrap(), filled(&text).into())
    };
    let mut all: Seeds = fs::read_dir(folder).unwrap().map(Result::unwrap).map(read).collect();
    all.sort();
    let made: Seeds = match target {
        "project" => all.iter().filter_map(as_models).collect(),
        "envelope" => messages(),
        "multipart" => all.iter().map(with_returns).chain(packed()).collect(),
        "image" => all.iter().flat_map(exported).chain(stored()).collect(),
        _ => Vec::new(),
    };
    [all, made].concat()
}

fn joined(files: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
    let file = |(name, bytes)| [format!("==> {name} <==\n").into(), bytes].concat();
    files.into_iter().map(file).collect::<Vec<Vec<u8>>>().join(&b'\n')
}

fn as_models((name, seed): &(String, Vec<u8>)) -> Option<(String, Vec<u8>)> {
    let files = Files::of(seed).filter(|_| name.starts_with("plain"))?;
    let written = export(&files.first.location, &files.documents(), &Options::default());
    let mut written = written.unwrap_or_else(|problems| panic!("{problems}")).files;
    let suite = written.remove_entry(SUITE);
    Some((format!("{name}-in-xml"), joined(suite.into_iter().chain(written))))
}

fn with_returns((name, seed): &(String, Vec<u8>)) -> (String, Vec<u8>) {
    let text = str::from_utf8(seed).unwrap();
    let (head, body) = text.split_once("\n\n").unwrap();
    (format!("{name}-crlf"), format!("{head}\n\n{}", body.replace('\n', "\r\n")).into())
}

fn written(to: &str, is_request: bool, packet: &Packet) -> Vec<u8> {
    let line = packet.line.as_ref().map(|(method, target)| format!("{method} {target}"));
    let line = if is_request { line.unwrap_or("POST /".into()) } else { "200".into() };
    let header =
        |(name, value): (_, &http::HeaderValue)| format!("{name}: {}\n", value.to_str().unwrap());
    let headers: String = packet.headers.iter().map(header).collect();
    [format!("{line}\nto: {to}\n{headers}\n").as_bytes(), &packet.body].concat()
}

/// The project's requests, each packed in the way that `dialect` gives for its provider.
fn requests(name: &str, dialect: impl Fn(&str) -> std::sync::Arc<Dialect>) -> Seeds {
    let values = PROJECT.values(PROJECT.samples[0]);
    let sending =
        Sending { now: now(), id: "7", to: "http://a.invalid/", reply_to: None, request: None };
    let all = specs().filter(|(_, spec)| spec.direction == Direction::Request).enumerate();
    let seeds = all.map(|(at, (to, spec))| {
        let packet = spec.pack(&dialect(to), spec.messages.version, &values, &sending).unwrap();
        // What the vault is sent is what its answers must be like.
        (format!("{name}-{at}"), written(to, to != "vault" && at % 2 == 1, &packet))
    });
    seeds.collect()
}

fn messages() -> Seeds {
    let charset = || "UTF-16".parse().ok();
    let wide = requests("wide", |_| Dialect { charset: charset(), ..Dialect::default() }.into());
    requests("written", dialect).into_iter().chain(wide.into_iter().take(1)).collect()
}

fn packed() -> Seeds {
    let all =
        |name, gzip| requests(name, |_| Dialect { mtom: true, gzip, ..Dialect::default() }.into());
    [&all("mtom", false)[1..3], &all("gzip", true)[1..2]].concat()
}

fn exported((name, seed): &(String, Vec<u8>)) -> Seeds {
    let files = Files::of(seed).unwrap();
    let mut dialogue = Dialogue::open(files.first, wire::Strategy::default()).unwrap();
    dialogue.answer(files.all["requests"].split(|&byte| byte == b'\n').next().unwrap());
    let seeds = [("json", ImageForm::Json), ("xml", ImageForm::Xml)].map(|(end, form)| {
        let mut image = Vec::new();
        dialogue.export(form, &mut image).unwrap();
        let requests = ("requests".into(), files.all["requests"].clone());
        (format!("{name}-as-{end}"), joined([("image".into(), image), requests]))
    });
    seeds.into()
}

fn stored() -> Seeds {
    let mut builder = Builder::default();
    for (id, currency) in [("a/1", "EUR"), ("a/2", "JPY"), ("b/1", "EUR"), ("b/2", ""), ("c/1", "")]
    {
        let interaction = |component: &str, next: Vec<usize>| Interaction {
            id: String::new(),
            sender: Sender { component: component.into(), port: "p".into(), kind: "k".into() },
            prior: (id == "a/2").then_some(0.1),
            observable: next.is_empty(),
            next,
        };
        let interactions =
            vec![interaction("rates", vec![1]), interaction(&id[..1], Vec::new())].into();
        let values = vec![("currency", currency), ("row", &id[2..])];
        builder
            .add(&Draft { id, scenario: &id[..1], values, interactions, ..Draft::default() })
            .unwrap();
    }
    builder.chain("c", "b");
    let mut model = builder.finish().unwrap();
    model.regions.insert("back".into(), vec!["rates".into()]);
    let seeds = [NetworkKind::Or, NetworkKind::Causal].map(|kind| {
        let content = postcard::to_stdvec(&(&model, Network::compile(&model, kind))).unwrap();
        (format!("stored-{kind}"), [STORED, &content].concat())
    });
    seeds.into()
}
