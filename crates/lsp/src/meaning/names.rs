//! The things that a project names: components, operations, faults, scenarios and files.

use std::fs;
use std::path::Path;

use soapstone_project::grammar::{FAULT_CODES, Name};
use soapstone_source::{Documents, Location, Place};

use super::context::Called;
use super::item::{Item, Kind, Target};
use super::variables::captured;
use super::{CURSOR, Context, routes};
use crate::scene::{Component, Service, scenarios};
use crate::syntax::{Entry, Node};

const MOST_FILES: usize = 2000;

impl<'a> Context<'a> {
    pub(crate) fn component_item(&self, component: &Component<'_>) -> Item<'a> {
        let keys = &component.entry.value;
        let kind = if keys.get("wsdl").is_some() { "SOAP component" } else { "REST component" };
        let role = if self.scene.is_virtual(component) { "virtual " } else { "" };
        Item::new(component.entry.name(), Kind::Component)
            .detail(format!("{role}{kind}"))
            .at(Target::key(self.scene.path, component.entry))
            .quoting(keys.get("description").and_then(Node::text))
    }

    pub(crate) fn operations(&self, component: &'a Component<'a>) -> Vec<Item<'a>> {
        match self.scene.service(component) {
            Some(Service::Soap(soap)) => soap.items(),
            Some(Service::Rest(api)) => routes::items(api),
            None => Vec::new(),
        }
    }

    pub(crate) fn explained(&self, component: &'a Component<'a>, name: &str) -> Option<Item<'a>> {
        Some(match self.operation(component, name)? {
            Called::Soap(soap, operation) => soap.explained(operation.name.to_string(), &operation),
            Called::Rest(api, route) => routes::item(api, route, route.name.to_string()),
        })
    }

    /// What each scenario of the project gives.
    fn of_scenarios(&self, items: impl Fn(&Path, &Entry) -> Vec<Item<'a>>) -> Vec<Item<'a>> {
        let mut all = Vec::new();
        for (path, source) in self.scene.sources() {
            let own = scenarios(&source.tree().root, path != self.scene.path).into_iter();
            all.extend(
                own.filter(|one| Some(one.name()) != self.scenario)
                    .flat_map(|one| items(&path, one)),
            );
        }
        all
    }

    pub(crate) fn named(&self, name: Name) -> Vec<Item<'a>> {
        let components = || self.scene.components.iter();
        let contract = || match self.scene.service(self.component?)? {
            Service::Soap(soap) => Some(&soap.contract),
            Service::Rest(_) => None,
        };
        match (name, &self.called) {
            (Name::Component, _) => components().map(|one| self.component_item(one)).collect(),
            (Name::Call, _) => {
                let own = components().map(|one| Item { suffix: ".", ..self.component_item(one) });
                let calls = components().flat_map(|one| {
                    let whole = |item: Item<'a>| Item {
                        label: format!("{}.{}", one.entry.name(), item.label),
                        ..item
                    };
                    self.operations(one).into_iter().map(whole)
                });
                own.chain(calls).collect()
            }
            (Name::Operation, _) => {
                self.component.map(|own| self.operations(own)).unwrap_or_default()
            }
            (Name::Port, _) => {
                let ports =
                    contract().into_iter().flat_map(|it| &it.services).flat_map(|it| &it.ports);
                ports
                    .map(|port| {
                        Item::new(&port.name, Kind::Value)
                            .detail(format!("port of the binding {}", port.binding.local))
                    })
                    .collect()
            }
            (Name::Binding, _) => {
                let all = contract()
                    .into_iter()
                    .flat_map(|it| it.operations.chunk_by(|a, b| a.binding == b.binding));
                all.map(|own| Item::new(&*own[0].binding.local, Kind::Value).detail("binding"))
                    .collect()
            }
            (Name::Fault, Some(Called::Soap(soap, operation))) => {
                let declared = operation.messages.iter().flat_map(|messages| soap.faults(messages));
                let codes = FAULT_CODES
                    .iter()
                    .map(|code| Item::new(*code, Kind::Value).detail("standard code"));
                declared.chain(codes).collect()
            }
            (Name::Status, Some(Called::Rest(_, route))) => {
                let listed =
                    route.responses.iter().filter(|(status, _)| status.parse::<u16>().is_ok());
                listed.map(|(status, _)| Item::new(status, Kind::Listed)).collect()
            }
            (Name::Scenario, _) => self.of_scenarios(|path, one| {
                let item = Item::new(one.name(), Kind::Reference)
                    .detail("scenario")
                    .at(Target::key(path, one));
                vec![item.quoting(one.value.get("description").and_then(Node::text))]
            }),
            (Name::Tag, _) => self.of_scenarios(|_, one| {
                let tags = one.value.get("tags").map(Node::items).unwrap_or_default().iter();
                tags.filter_map(Node::text)
                    .map(|tag| Item::new(tag, Kind::Value).detail("tag"))
                    .collect()
            }),
            (Name::Taken, _) => {
                self.of_scenarios(|path, one| captured(&one.value, path, usize::MAX))
            }
            (Name::Variable, _) => {
                let used = self.mentioned().into_iter().map(|name| Item::new(name, Kind::Variable));
                let mut all = self.of_project();
                all.extend(used);
                all.retain(|item| !item.label.contains(CURSOR));
                all
            }
            _ => Vec::new(),
        }
    }

    fn resolved(&self, written: &str) -> Option<Location> {
        let found = Location::File(self.path.into()).join(&self.scene.filled(written)?).ok();
        found.filter(|one| matches!(one, Location::File(path) if self.scene.files.is_near(path)))
    }

    /// What is in a folder, whose name is empty or ends with a slash.
    pub(crate) fn folder(&self, written: &str) -> Vec<Item<'a>> {
        let Some(Location::File(path)) = self.resolved(&format!("{written}any")) else {
            return Vec::new();
        };
        let entries = path.parent().and_then(|folder| fs::read_dir(folder).ok());
        let item = |entry: fs::DirEntry| {
            let name =
                entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
            Some(match entry.path().is_dir() {
                true => Item { suffix: "/", ..Item::new(name, Kind::Folder) },
                false => Item::new(name, Kind::File),
            })
        };
        let mut items: Vec<Item<'a>> =
            entries.into_iter().flatten().flatten().filter_map(item).take(MOST_FILES).collect();
        items.sort_by(|one, next| one.label.cmp(&next.label));
        items
    }

    /// The file that a text names, or those of a pattern.
    pub(crate) fn files(&self, written: &str) -> Vec<Item<'a>> {
        let found = match self.resolved(written) {
            Some(Location::File(path)) if path.is_file() => Some(vec![Location::File(path)]),
            _ => self.scene.filled(written).and_then(|pattern| {
                self.scene.files.find(&Location::File(self.path.into()), &pattern).ok()
            }),
        };
        let item =
            |file: Location| Item::new("", Kind::File).at(Target::Line(Place::new(file.name(), 0)));
        found.into_iter().flatten().take(MOST_FILES).map(item).collect()
    }
}
