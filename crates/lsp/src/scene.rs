//! [`Scene`]: a project's components and files, as far as its half-typed text tells.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use soapstone_contract::{Contract, Operation, Prefixes, Selector};
use soapstone_openapi::Api;
use soapstone_soap::Version;
use soapstone_source::{Documents, Limits, Location, Place, locked, size};
use soapstone_template::{Definition, Scope};

use crate::files::Files;
use crate::syntax::{Entry, Node};
use crate::text::Source;
use crate::workspace::Workspace;

pub(crate) struct Scene<'s> {
    pub(crate) workspace: &'s Workspace,
    pub(crate) files: &'s Files,
    /// The project's own file.
    pub(crate) path: &'s Path,
    pub(crate) home: Location,
    pub(crate) root: &'s Node,
    /// The environment of the editor's settings, if this project has it.
    pub(crate) environment: Option<String>,
    pub(crate) components: Vec<Component<'s>>,
    scope: Scope,
}

pub(crate) struct Component<'s> {
    pub(crate) entry: &'s Entry,
    service: OnceCell<Option<Service>>,
}

pub(crate) enum Service {
    Soap(Soap),
    Rest(Arc<Api>),
}

pub(crate) struct Soap {
    pub(crate) contract: Arc<Contract>,
    pub(crate) operations: Vec<Arc<Operation>>,
    pub(crate) prefixes: Prefixes,
}

/// The scenarios of a project's own file, or of one that it includes.
pub(crate) fn scenarios(root: &Node, is_included: bool) -> Vec<&Entry> {
    let mut all = match root.get("scenarios") {
        None if is_included => {
            root.entries().into_iter().filter(|e| !e.name().starts_with("x-")).collect()
        }
        _ => root.under("scenarios"),
    };
    all.retain(|entry| entry.has_colon && !entry.name().is_empty());
    all
}

impl<'s> Scene<'s> {
    pub(crate) fn new(
        workspace: &'s Workspace,
        files: &'s Files,
        path: &'s Path,
        source: &'s Source,
    ) -> Self {
        let root = &source.tree().root;
        let wanted = locked(&workspace.environment).clone();
        let chosen = wanted.as_ref().and_then(|name| root.get("environments")?.get(name));
        let layer = |entries: Vec<&Entry>| -> Vec<(String, Definition)> {
            let plain = entries.into_iter().filter(|entry| !entry.value.is_map());
            let text = |entry: &Entry| entry.value.text().unwrap_or_default().into();
            plain
                .map(|e| (e.name().into(), Definition::Template(text(e), Place::default())))
                .collect()
        };
        let scope = Scope::default().with(layer(root.under("vars")));
        let scope = scope.with(layer(chosen.map(Node::entries).unwrap_or_default()));
        let components = root.under("components").into_iter().filter(|entry| entry.has_colon);
        Self {
            workspace,
            files,
            path,
            home: Location::File(path.into()),
            root,
            environment: chosen.and(wanted),
            components: components
                .map(|entry| Component { entry, service: OnceCell::new() })
                .collect(),
            scope,
        }
    }

    /// A text with the project's variables filled in.
    pub(crate) fn filled(&self, text: &str) -> Option<String> {
        self.scope.constant(text, &Place::default()).ok()
    }

    pub(crate) fn setting(&self, map: &Node, key: &str) -> Option<String> {
        self.filled(map.get(key)?.text()?)
    }

    pub(crate) fn includes(&self) -> Vec<String> {
        let patterns = self.root.get("include").map(Node::items).unwrap_or_default();
        patterns.iter().filter_map(|pattern| self.filled(pattern.text()?)).collect()
    }

    /// The project's own file, and then those that it includes.
    pub(crate) fn sources(&self) -> Vec<(PathBuf, Arc<Source>)> {
        let patterns = self.includes();
        let found = patterns.iter().filter_map(|one| self.files.find(&self.home, one).ok());
        let others = found.flatten().filter(|file| *file != self.home);
        let source = |file: Location| match file {
            Location::File(path) => self.workspace.source(self.files, &path).map(|it| (path, it)),
            Location::Url(_) => None,
        };
        std::iter::once(self.home.clone()).chain(others).filter_map(source).collect()
    }

    pub(crate) fn component(&self, name: &str) -> Option<&Component<'s>> {
        self.components.iter().find(|component| component.entry.name() == name)
    }

    /// The component of a `call`, and the rest of its text. A project's only one need not be named.
    pub(crate) fn split<'t>(&self, call: &'t str) -> Option<(&Component<'s>, &'t str)> {
        match (call.split_once('.').filter(|(name, _)| !name.contains(" /")), &self.components[..])
        {
            (Some((name, rest)), _) => Some((self.component(name)?, rest)),
            (None, [only]) => Some((only, call)),
            (None, _) => None,
        }
    }

    pub(crate) fn is_virtual(&self, component: &Component<'_>) -> bool {
        let word = self.setting(&component.entry.value, "virtual").unwrap_or_default();
        matches!(&*word.to_ascii_lowercase(), "true" | "yes" | "on")
    }

    /// `None` if it has no contract that can be read.
    pub(crate) fn service<'c>(&self, component: &'c Component<'_>) -> Option<&'c Service> {
        component.service.get_or_init(|| self.load(&component.entry.value)).as_ref()
    }

    fn load(&self, keys: &Node) -> Option<Service> {
        let limit = |key: &str| size(&self.setting(self.root.get("limits")?, key)?);
        let usual = Limits::default();
        let limits = Limits {
            contract: limit("contract").unwrap_or(usual.contract),
            depth: limit("depth").unwrap_or(usual.depth).min(Limits::DEEPEST),
            ..usual
        };
        let location = |key: &str| self.home.join(&self.setting(keys, key)?).ok();
        let reading = self.files.reading();
        let Some(wsdl) = location("wsdl") else {
            return self
                .workspace
                .api(&location("openapi")?, &reading, limits)
                .ok()
                .map(Service::Rest);
        };
        let contract = self.workspace.contract(&wsdl, &reading, limits).ok()?;
        let selector = Selector {
            port: self.setting(keys, "port"),
            binding: self.setting(keys, "binding"),
            version: self.setting(keys, "soap").and_then(|text| text.parse().ok()),
        };
        let select = |selector: &Selector| contract.select(selector, &Place::default()).ok();
        let operations = select(&selector).or_else(|| select(&Selector::default()))?;
        let mut prefixes = contract.prefixes(selector.version.unwrap_or(Version::Soap11));
        let own = self.root.under("namespaces").into_iter();
        prefixes.extend(own.filter_map(|e| Some((e.name().into(), self.filled(e.value.text()?)?))));
        Some(Service::Soap(Soap { contract, operations, prefixes }))
    }
}
