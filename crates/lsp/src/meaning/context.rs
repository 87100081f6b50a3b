//! [`Context`]: the scenario, the component and the call that a place is inside.

use std::path::Path;
use std::sync::Arc;

use soapstone_contract::Operation;
use soapstone_openapi::{Api, Route};
use soapstone_project::grammar::{Content, Form, Name, Section};
use soapstone_source::Place;

use super::fields::Element;
use super::routes::{self, Json};
use super::spot::{Typed, is_of_request};
use crate::scene::{Component, Scene, Service, Soap};
use crate::syntax::Node;

pub(crate) struct Context<'a> {
    pub(crate) scene: &'a Scene<'a>,
    /// The file that the cursor is in.
    pub(crate) path: &'a Path,
    /// The scenario's name, and the map of the scenario or the stub.
    pub(crate) scenario: Option<&'a str>,
    pub(crate) holder: Option<&'a Node>,
    pub(crate) component: Option<&'a Component<'a>>,
    pub(crate) called: Option<Called<'a>>,
    /// Whether the request is an oracle, and whether the response is.
    oracles: (bool, bool),
    fault: Option<String>,
    status: Option<u16>,
}

pub(crate) enum Called<'a> {
    Soap(&'a Soap, Arc<Operation>),
    Rest(&'a Api, &'a Route),
}

impl<'a> Context<'a> {
    pub(crate) fn new(scene: &'a Scene<'a>, path: &'a Path) -> Self {
        let (scenario, holder, component, called, fault, status) = Default::default();
        Self {
            scene,
            path,
            scenario,
            holder,
            component,
            called,
            oracles: (false, true),
            fault,
            status,
        }
    }

    /// One of a component's operations, with or without the component's name before it.
    pub(crate) fn operation(&self, component: &'a Component<'a>, text: &str) -> Option<Called<'a>> {
        let own = text.strip_prefix(component.entry.name()).and_then(|rest| rest.strip_prefix('.'));
        let name = own.unwrap_or(text);
        let name = if name.contains(" /") { name.into() } else { self.scene.filled(name)? };
        Some(match self.scene.service(component)? {
            Service::Soap(soap) => Called::Soap(
                soap,
                Operation::find(&soap.operations, &name, &Place::default()).ok()?,
            ),
            Service::Rest(api) => Called::Rest(api, routes::find(api, &name)?),
        })
    }

    /// Notes what a map says of all that is in it.
    pub(crate) fn enter(&mut self, section: &Section, map: &'a Node) {
        let is_stub = section.get("answers").is_some();
        if is_stub || section.get("steps").is_some() {
            self.holder = Some(map);
        }
        for key in section.keys() {
            let text = || map.get(key.name).and_then(Node::text);
            match key.form {
                Form::Name(Name::Call) => {
                    let is_deployed = |one: &Component<'_>| !self.scene.is_virtual(one);
                    let has_caller = self.component.is_some_and(is_deployed);
                    let filled = text().map(|text| {
                        self.scene
                            .filled(text)
                            .filter(|_| !text.contains(" /"))
                            .unwrap_or(text.into())
                    });
                    let split = filled.as_deref().and_then(|text| self.scene.split(text));
                    self.called =
                        split.and_then(|(component, name)| self.operation(component, name));
                    self.component = split.map(|(component, _)| component);
                    self.oracles = (has_caller, self.component.is_none_or(is_deployed));
                }
                Form::Name(Name::Operation) if key.is_required => {
                    self.called = self
                        .component
                        .zip(text())
                        .and_then(|(own, text)| self.operation(own, text));
                    self.oracles = (is_stub, !is_stub);
                }
                Form::Name(Name::Fault) => self.fault = self.scene.setting(map, key.name),
                _ if key.name == "status" => {
                    self.status = text().and_then(|text| text.parse().ok())
                }
                _ => {}
            }
        }
    }

    /// Notes a key that the user has chosen.
    pub(crate) fn enter_named(&mut self, name: Name, key: &'a str) {
        match name {
            Name::NewComponent | Name::Component => self.component = self.scene.component(key),
            Name::NewScenario => self.scenario = Some(key),
            _ => {}
        }
    }

    /// Goes on with the operation under this key of the component's `state`.
    pub(crate) fn use_state(&mut self, key: &str) {
        self.called = self
            .component
            .and_then(|own| self.operation(own, own.entry.value.get("state")?.get(key)?.text()?));
        (self.oracles, self.status) = ((false, true), None);
    }

    pub(crate) fn is_oracle(&self, content: Content) -> bool {
        if is_of_request(content) { self.oracles.0 } else { self.oracles.1 }
    }

    pub(crate) fn typed(&self, content: Content) -> Typed<'a> {
        let typed = self.called.as_ref().and_then(|called| match called {
            Called::Soap(soap, operation) => {
                let messages = operation.messages.as_ref().ok()?;
                Element::of(soap, messages, content, self.fault.as_deref()).map(Typed::Xml)
            }
            Called::Rest(api, route) => Json::of(api, route, content, self.status).map(Typed::Json),
        });
        typed.unwrap_or(Typed::Unknown)
    }

    /// The place that an XPath has reached at its end, as far as it is made of plain steps.
    pub(crate) fn along(&self, xpath: &str) -> Typed<'a> {
        let top =
            self.typed(if self.oracles.1 { Content::Response } else { Content::Request }).item();
        // The context of each open bracket.
        let (mut open, mut here) = (Vec::new(), top.clone());
        let (mut rest, mut is_continued) = (xpath, false);
        while let Some(first) = rest.chars().next() {
            let length = match first {
                '\'' | '"' => rest[1..].find(first).map_or(rest.len(), |at| at + 2),
                _ => rest.find(|c| !is_in_step(c)).unwrap_or(rest.len()).max(first.len_utf8()),
            };
            here = match &rest[..length] {
                "/" if is_continued => here,
                "/" => Typed::Unknown,
                "." => here,
                "[" => (open.push(here.clone()), here).1,
                "]" => open.pop().unwrap_or(Typed::Unknown),
                step if is_in_step(first) => here.child(step).item(),
                _ => open.last().unwrap_or(&top).clone(),
            };
            (rest, is_continued) = (&rest[length..], is_in_step(first) || first == ']');
        }
        here
    }
}

pub(crate) fn is_in_step(c: char) -> bool {
    c.is_alphanumeric() || "_-.:@".contains(c)
}
