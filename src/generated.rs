//! The folder `generated/` of a project: which operations it switches on, and files that stand in for it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use soapstone_author::Files;
use soapstone_contract::Operation;
use soapstone_generate::{Generator, Request, Target};
use soapstone_project::{Component, Options, Project};
use soapstone_source::{Access, Document, Documents, Location, Problem, Problems, matching};
use soapstone_transport::Reader;

pub(crate) const INCLUDE: &str = "include: generated/*.yaml";

/// The first line of an operation's file starts with this, and says how the file was made.
const MARK: &str = "# soapstone generate --operations ";
const VALUE: &str = " --value '";
/// A quote between quotes, as a shell writes it.
const QUOTE: &str = r"'\''";

/// An operation that is switched on, and how its samples are made.
#[derive(Clone)]
pub(crate) struct Switch {
    /// `component.operation`.
    pub(crate) call: String,
    pub(crate) seed: u64,
    pub(crate) samples: usize,
    pub(crate) is_lenient: bool,
    /// The usual request's real values, by the ends of their fields' paths.
    pub(crate) values: BTreeMap<String, String>,
    /// The name of its file, if it has one.
    pub(crate) file: Option<String>,
}

impl Switch {
    pub(crate) fn line(&self) -> String {
        let Self { call, seed, samples, is_lenient, .. } = self;
        let lenient = if *is_lenient { " --lenient" } else { "" };
        let value = |(field, text)| format!("{field}={text}").replace('\'', QUOTE);
        let values: String =
            self.values.iter().map(|one| format!("{VALUE}{}'", value(one))).collect();
        format!("{MARK}{call} --seed {seed} --samples {samples}{lenient}{values}")
    }

    fn read(path: &Path) -> Option<Self> {
        let text = fs::read_to_string(path).ok()?;
        let mut options = text.lines().next()?.strip_prefix(MARK)?.split(VALUE);
        let (call, rest) = options.next()?.split_once(" --seed ")?;
        let value = |option: &str| {
            let (field, text) = option.strip_suffix('\'')?.split_once('=')?;
            Some((field.to_owned(), text.replace(QUOTE, "'")))
        };
        let (seed, rest) = rest.split_once(" --samples ")?;
        Some(Self {
            call: call.into(),
            seed: seed.parse().ok()?,
            samples: rest.split(' ').next()?.parse().ok()?,
            is_lenient: rest.contains("--lenient"),
            values: options.filter_map(value).collect(),
            file: Some(path.file_name()?.to_str()?.into()),
        })
    }

    /// Those that a project's files switch on.
    pub(crate) fn all(folder: &Path) -> Vec<Self> {
        let entries = fs::read_dir(folder.join("generated")).into_iter().flatten().flatten();
        let paths = entries.map(|entry| entry.path());
        let own = paths.filter(|path| path.extension().is_some_and(|end| end == "yaml"));
        let mut all: Vec<Self> = own.filter_map(|path| Self::read(&path)).collect();
        all.sort_by(|one, other| one.file.cmp(&other.file));
        all
    }
}

/// An operation of a deployed component.
pub(crate) struct Offered<'p> {
    /// `component.operation`, with the name of its input if it is overloaded.
    pub(crate) call: String,
    pub(crate) component: &'p Component,
    pub(crate) operation: &'p Arc<Operation>,
}

impl<'p> Offered<'p> {
    /// Each once, with the binding that a step would use.
    pub(crate) fn all(project: &'p Project) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for component in project.components.iter().filter(|component| !component.is_virtual()) {
            let named = Operation::by_name(&component.operations);
            for operation in component.operations.iter().filter(|one| one.messages.is_ok()) {
                let operations = &named[&operation.name];
                let input = operation.input_name.as_deref().unwrap_or_default();
                let mut names =
                    [operation.name.to_string(), format!("{}:{input}", operation.name)].into_iter();
                let found = names.find_map(|name| {
                    Some((Operation::find(operations, &name, &component.place).ok()?, name))
                });
                if let Some((_, name)) = found.filter(|(found, _)| Arc::ptr_eq(found, operation)) {
                    all.push(Self {
                        call: format!("{}.{name}", component.name),
                        component,
                        operation,
                    });
                }
            }
        }
        all
    }

    pub(crate) fn name(&self) -> &str {
        &self.call[self.component.name.len() + 1..]
    }

    /// What the names of its scenarios start with.
    pub(crate) fn stem(&self) -> String {
        self.call.replace(['/', ':', '*'], "-")
    }

    pub(crate) fn request(&self) -> Result<Request, Problem> {
        Ok(Request::new(self.component.contract.clone(), self.operation.messages.clone()?))
    }

    pub(crate) fn generator(&self, switch: &Switch) -> Result<(Generator, Target), Problem> {
        let Switch { seed, values, .. } = switch;
        let mut generator = Generator::new(self.request()?, self.operation, *seed, values.clone())?;
        let target =
            Target { call: self.call.clone(), headers: generator.headers(), tags: Vec::new() };
        Ok((generator, target))
    }
}

/// A project's documents, with some that are not on disk.
pub(crate) struct Overlay<'o> {
    reader: Reader,
    home: Location,
    files: Vec<(Location, &'o [u8])>,
    /// What is on disk under `generated/` is not seen.
    hides: bool,
    /// A pattern of the project's takes in the files under `generated/`.
    pub(crate) is_included: Cell<bool>,
}

pub(crate) fn folder_of(project: &Path) -> PathBuf {
    project.parent().map(Path::to_owned).unwrap_or_default()
}

impl<'o> Overlay<'o> {
    pub(crate) fn new(reader: Reader, home: Location, files: &'o Files, hides: bool) -> Self {
        let placed =
            files.iter().filter_map(|(name, bytes)| Some((home.join(name).ok()?, &bytes[..])));
        Self { reader, files: placed.collect(), home, hides, is_included: Cell::new(false) }
    }

    pub(crate) fn load(&self, options: &Options) -> Result<Project, Problems> {
        soapstone_project::load(&self.home, self, options)
    }

    fn own(&self, location: &Location) -> Option<Document> {
        let (_, bytes) = self.files.iter().find(|(own, _)| own == location)?;
        Some(Document { location: location.clone(), bytes: bytes.to_vec(), content_type: None })
    }
}

impl Documents for Overlay<'_> {
    fn read(&self, location: &Location, limit: usize) -> Result<Document, String> {
        self.own(location).map_or_else(|| self.reader.read(location, limit), Ok)
    }

    fn read_with(
        &self,
        location: &Location,
        limit: usize,
        access: &Access,
        home: &Location,
    ) -> Result<Document, String> {
        self.own(location).map_or_else(|| self.reader.read_with(location, limit, access, home), Ok)
    }

    fn find(&self, base: &Location, pattern: &str) -> Result<Vec<Location>, String> {
        let any = self.home.join("generated/any.yaml")?.key();
        let matches = |key: &str| {
            matching([key].into_iter(), base, pattern).is_ok_and(|found| !found.is_empty())
        };
        self.is_included.set(self.is_included.get() || matches(&any));
        let mut found = self.reader.find(base, pattern)?;
        found.retain(|file| {
            !(self.hides && file.key().starts_with(any.trim_end_matches("any.yaml")))
                && self.own(file).is_none()
        });
        found.extend(
            self.files.iter().map(|(file, _)| file.clone()).filter(|file| matches(&file.key())),
        );
        Ok(found)
    }
}
