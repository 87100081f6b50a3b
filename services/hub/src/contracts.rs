//! A contract as the hub keeps it: files with plain relative names that refer only to each other.
//!
//! Other teams' agents write these files and load them. So no import in them may lead anywhere else.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use soapstone_contract::file_name;
use soapstone_diff::Side;
use soapstone_host::{decode, encode};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::{
    Document, Documents, Limits, Location, Memory, Place, Problems, stays_inside, suits_windows,
};

use crate::messages::{Contract, File};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    contract: Contract,
}

/// Keeps what is read through it, in order.
struct Recorder<'d>(&'d dyn Documents, RefCell<Vec<(String, Vec<u8>)>>);

impl Documents for Recorder<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        let (document, mut read) = (self.0.read(location, limit)?, self.1.borrow_mut());
        if read.iter().all(|(key, _)| *key != location.key()) {
            read.push((location.key(), document.bytes.clone()));
        }
        Ok(document)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        self.0.find(base, pattern)
    }
}

/// Other teams may write it on any system.
fn is_plain(path: &str) -> bool {
    stays_inside(path) && path.split('/').all(suits_windows)
}

/// An OpenAPI document's files keep their places below the folder that they all share.
fn rebased(mut files: Vec<(String, Vec<u8>)>) -> Vec<(String, Vec<u8>)> {
    if let [(path, _)] = &mut files[..] {
        let name =
            path.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
        let extension = if extension == "json" { "json" } else { "yaml" };
        *path = file_name(stem, extension, &mut BTreeSet::new());
    } else if let Some((first, _)) = files.first() {
        let mut folders = first.rmatch_indices('/').map(|(at, _)| &first[..=at]);
        let shared = folders.find(|folder| files.iter().all(|(path, _)| path.starts_with(folder)));
        let length = shared.map_or(0, str::len);
        files.iter_mut().for_each(|(path, _)| path.replace_range(..length, ""));
    }
    files
}

impl Contract {
    /// Reads a contract with all that it imports. What it gives is the contract as it is kept.
    pub fn gather(entry: &Location, documents: &dyn Documents) -> Result<(Self, Side), Problems> {
        let recorder = Recorder(documents, RefCell::default());
        let files = match Side::load(entry, &recorder, Limits::default())? {
            Side::Xml(contract) => {
                contract.saved().into_iter().map(|(name, text)| (name, text.into())).collect()
            }
            Side::Rest(_) => rebased(recorder.1.take()),
        };
        if let Some((path, _)) = files.iter().find(|(path, _)| !is_plain(path)) {
            let problem = Place::new(entry.name(), 0).error(format!("it refers to {path}"));
            return Err(problem.help("keep its files together, with relative references").into());
        }
        let file =
            |(path, bytes): &(String, Vec<u8>)| File { path: path.clone(), content: encode(bytes) };
        let contract = Self { file: files.iter().map(file).collect() };
        let (entry, documents) = among(files);
        Ok((contract, Side::load(&entry, &documents, Limits::default())?))
    }

    fn decoded(&self) -> Outcome<Vec<(String, Vec<u8>)>> {
        self.file.iter().map(|file| Ok((file.path.clone(), decode(&file.content)?))).collect()
    }

    /// Like [`gather`](Self::gather), from these files and nothing else.
    pub(crate) fn checked(&self) -> Outcome<(Self, Side)> {
        let (entry, documents) = among(self.decoded()?);
        Self::gather(&entry, &documents).map_err(wrong)
    }

    /// One that has been gathered.
    pub(crate) fn side(&self) -> Outcome<Side> {
        let (entry, documents) = among(self.decoded()?);
        Side::load(&entry, &documents, Limits::default()).map_err(wrong)
    }

    pub(crate) fn stored(&self) -> Outcome<Vec<u8>> {
        serde_json::to_vec(&Stored { format: FORMAT, contract: self.clone() })
            .map_err(ServiceError::of)
    }

    pub(crate) fn from_stored(bytes: &[u8]) -> Outcome<Self> {
        match serde_json::from_slice(bytes) {
            Ok(Stored { format: FORMAT, contract }) => Ok(contract),
            Ok(_) => Err(ServiceError::of("this contract's format needs a newer Soapstone")),
            Err(_) => Err(Trouble::NotFound.because("this artifact is no contract")),
        }
    }

    /// Writes its files, over none that is there, and gives the path of the first.
    pub fn write(&self, folder: &Path) -> Outcome<PathBuf> {
        let (files, mut new) = (self.decoded()?, Vec::new());
        for (name, bytes) in &files {
            let path = Some(folder.join(name)).filter(|_| is_plain(name));
            let path =
                path.ok_or_else(|| ServiceError::of(format!("`{name}` is no name for a file")))?;
            new.push((path, bytes));
        }
        soapstone_store::write_new(new)?;
        Ok(folder.join(files.first().map_or("", |(name, _)| name)))
    }
}

fn among(files: Vec<(String, Vec<u8>)>) -> (Location, Memory) {
    let entry = Location::parse(files.first().map_or("", |(path, _)| path));
    let files = files.into_iter().map(|(path, bytes)| (Location::parse(&path).key(), bytes));
    (entry, files.collect())
}

pub(crate) fn wrong(problems: Problems) -> ServiceError {
    ServiceError::input(problems.to_string().trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gathered(files: &[(&str, &str)]) -> Result<Vec<String>, String> {
        let (entry, documents) = among(
            files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().into())).collect(),
        );
        let found =
            Contract::gather(&entry, &documents).map_err(|problems| problems.to_string())?;
        Ok(found.0.file.into_iter().map(|file| file.path).collect())
    }

    fn api(reference: &str) -> String {
        let response = format!(
            "{{description: d, content: {{application/json: {{schema: {{$ref: '{reference}'}}}}}}}}"
        );
        format!(
            "openapi: 3.0.0\ninfo: {{title: t, version: '1'}}\npaths: {{/a: {{get: {{responses: {{'200': {response}}}}}}}}}"
        )
    }

    #[test]
    fn files_get_plain_names_and_may_lead_nowhere_else() {
        let schema = |inside: &str| {
            format!(r#"<schema xmlns="http://www.w3.org/2001/XMLSchema">{inside}</schema>"#)
        };
        let top = schema(r#"<include schemaLocation="../../t.xsd"/>"#);
        assert_eq!(
            gathered(&[("/a/b/s.xsd", &top), ("/t.xsd", &schema(""))]).unwrap(),
            ["s.xsd", "t.xsd"]
        );

        let part = ("/home/x/types/t.yaml", "type: string");
        let kept = gathered(&[("/home/x/api/a.yaml", &api("../types/t.yaml")), part]);
        assert_eq!(kept.unwrap(), ["api/a.yaml", "types/t.yaml"]);
        assert!(gathered(&[("/home/x/api/a.yaml", &api(part.0)), part]).is_err());
        let refused = gathered(&[("a.yaml", &api("../t.yaml")), ("../t.yaml", part.1)]);
        assert!(refused.unwrap_err().contains("it refers to ../t.yaml"));
    }
}
