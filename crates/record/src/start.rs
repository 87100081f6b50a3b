//! The project that a recording with only a contract starts from.

use soapstone_author::{Files, Yaml};
use soapstone_contract::Contract;
use soapstone_project::Secrets;

use crate::exchange::words;

/// What `include:` needs to pick up every recording.
pub const INCLUDE: &str = "recorded-*.yaml";

/// A project of one component, with its own copy of the contract.
pub fn new_project(
    contract: &Contract,
    name: Option<&str>,
    endpoint: &str,
) -> Result<Files, String> {
    let uri = soapstone_source::endpoint(endpoint)
        .map_err(|cause| format!("--endpoint cannot be used: {cause}"))?;
    let mut keys = uri
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .filter_map(|pair| pair.split('=').next());
    if let Some(key) = keys.find(|key| Secrets::is_secret_name(key)) {
        return Err(format!(
            "--endpoint would be written to a file with its `{key}`; let your client send that"
        ));
    }
    let own = contract.services.first().map(|service| words(&service.name).join("-"));
    let name =
        name.map(Into::into).or(own).filter(|name| !name.is_empty()).unwrap_or("service".into());
    let saved = contract
        .saved()
        .into_iter()
        .map(|(file, text)| (format!("wsdl/{file}"), text.into_bytes()));
    let saved: Vec<_> = saved.collect();
    let component =
        [("wsdl", saved.first().map_or("", |entry| &entry.0)), ("endpoint", "${serviceUrl}")];
    let project = Yaml::map([
        ("name", Yaml::text(&name)),
        ("vars", Yaml::map([("serviceUrl", Yaml::Value(endpoint.into()))])),
        (
            "components",
            Yaml::map([(&name, Yaml::map(component.map(|(key, own)| (key, Yaml::text(own)))))]),
        ),
        ("include", Yaml::List(vec![Yaml::text(INCLUDE)])),
    ]);
    Ok(saved
        .into_iter()
        .chain([("soapstone.yaml".into(), project.to_string().into_bytes())])
        .collect())
}
