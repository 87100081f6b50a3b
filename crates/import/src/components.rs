//! [`Component`]: an interface at one endpoint with one way to reach it, or an interface of a mock.

use soapstone_author::Yaml;
use soapstone_soap::Element;
use soapstone_source::endpoint;

use crate::config::{Config, holds_secret, pattern, slug, unique};
use crate::contracts::Interface;
use crate::properties::pieces;
use crate::{Converted, Importer};

pub(crate) struct Component {
    pub(crate) name: String,
    pub(crate) interface: String,
    /// The variable for its endpoint.
    pub(crate) endpoint: Option<String>,
    pub(crate) keys: Vec<(&'static str, Yaml)>,
}

impl<'t> Importer<'t> {
    /// A template for a component's key, which cannot use a scenario's variables.
    pub(crate) fn project_wide(&self, template: &str) -> Converted<String> {
        let piece = |(text, is_hole): (&str, bool)| {
            let name = text.trim_start_matches("${").trim_end_matches('}');
            let is_shared =
                self.variables.shared.contains_key(name) && self.constant(text).is_some();
            match !is_hole || is_shared || self.variables.secrets.contains_key(name) {
                true => Ok(text.into()),
                false => self
                    .constant(text)
                    .map(|text| Yaml::verbatim(&text))
                    .ok_or("its endpoint or login is known only while the test runs".to_owned()),
            }
        };
        pieces(template).into_iter().map(piece).collect()
    }

    pub(crate) fn component(
        &mut self,
        name: &str,
        interface: &Interface<'t>,
        endpoint: Option<String>,
        own: Vec<(&'static str, Yaml)>,
    ) -> String {
        let mut keys = vec![
            ("wsdl", Yaml::Value(interface.file.clone())),
            ("binding", Yaml::Value(interface.binding().into())),
        ];
        keys.push(endpoint.as_ref().map_or(("virtual", Yaml::text("true")), |name| {
            ("endpoint", Yaml::text(format!("${{{name}}}")))
        }));
        keys.extend(own);
        if let Some(known) = self.components.iter().find(|known| known.keys == keys) {
            return known.name.clone();
        }
        let name = unique("component", &slug(name), &mut self.taken);
        self.components.push(Component {
            name: name.clone(),
            interface: interface.config.title().into(),
            endpoint,
            keys,
        });
        name
    }

    /// The component that a request goes to.
    pub(crate) fn deployed(
        &mut self,
        interface: &Interface<'t>,
        request: Element<'t>,
    ) -> Converted<String> {
        let written = request.word("endpoint");
        let login = pattern!(r"^(\w+://)([^/@:]*):?([^/]*)@").captures(&written);
        let bare = login.as_ref().map_or(written.clone(), |login| {
            format!("{}{}", &login[1], &written[login[0].len()..])
        });
        let (mut template, mut at) = (String::new(), 0);
        let pairs = pattern!(r"[?&]([\w.-]+)=([^&]+)").captures_iter(&bare);
        for pair in pairs.filter(|pair| holds_secret(&pair[1])) {
            let Some(value) = pair.get(2) else { continue };
            template += &self.expand(&bare[at..value.start()])?;
            template += &self.secret(&pair[1], value.as_str())?;
            at = value.end();
        }
        template += &self.expand(&bare[at..])?;
        template = self.project_wide(&template)?;
        let url = self.constant(template.split('?').next().unwrap_or_default()).unwrap_or_default();
        if url.starts_with("jms:") {
            return Err("it is sent by JMS".into());
        }
        let is_usable =
            endpoint(&url).is_ok_and(|url| url.host().is_some_and(|host| !host.is_empty()));
        if !is_usable {
            template = format!(
                "http://{}.invalid/",
                slug(interface.config.title())
                    .to_lowercase()
                    .replace(|c: char| !c.is_ascii_alphanumeric(), "-")
            );
        }
        let mut known = self.components.iter().filter_map(|component| component.endpoint.clone());
        let name = known.find(|name| self.variables.shared.get(name) == Some(&template));
        let name = name.unwrap_or_else(|| self.variables.fresh("endpoint"));
        self.variables.shared.insert(name.clone(), template);
        if !is_usable {
            self.note(format!("the endpoint `{bare}` gives no URL, so set `{name}`"));
        }
        let defaults = self
            .root
            .one("endpointStrategy")
            .one("config")
            .all("endpoint")
            .find(|one| one.text().trim() == written);
        let mut keys =
            self.access(request, defaults, login.as_ref().map(|login| (&login[2], &login[3])))?;
        if request.says("useWsAddressing") {
            let is_old = request.one("wsaConfig").attr("version") == "200408";
            keys.push(("addressing", Yaml::text(if is_old { "2004" } else { "true" })));
        }
        let charset = request.word("encoding");
        keys.extend(
            (!["", "UTF-8"].contains(&&*charset.to_uppercase()))
                .then_some(("charset", Yaml::Value(charset))),
        );
        keys.extend(
            (request.setting("@force_mtom") == "true").then(|| ("mtom", Yaml::text("true"))),
        );
        keys.extend(
            (!self.case.config.says("keepSession")).then(|| ("cookies", Yaml::text("false"))),
        );
        Ok(self.component(interface.config.title(), interface, Some(name), keys))
    }
}
