//! The project that messages are judged by, and a message as an input writes it.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, StatusCode};
use memchr::memmem;
use soapstone_arbiter::{Dialect, Packet, Spec};
use soapstone_project::{Options, Project, load};
use soapstone_source::{Limits, Location, Memory};

pub(crate) const FILES: [(&str, &str); 4] = [
    ("soapstone.yaml", include_str!("../fixtures/soapstone.yaml")),
    ("depot.wsdl", include_str!("../fixtures/depot.wsdl")),
    ("parcels.yaml", include_str!("../fixtures/parcels.yaml")),
    ("throwaway.pem", include_str!("../fixtures/throwaway.pem")),
];

/// A small limit on a message keeps what may rightly grow to it quick.
pub(crate) const LIMITS: Limits =
    Limits { message: 1 << 20, depth: 256, contract: 1 << 20, samples: 100 };

pub(crate) static PROJECT: LazyLock<Project> = LazyLock::new(|| {
    let project =
        load(&Location::parse(FILES[0].0), &Memory::from_iter(FILES), &Options::default());
    project.unwrap_or_else(|problems| panic!("{problems}"))
});

pub(crate) fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

pub(crate) fn dialect(component: &str) -> Arc<Dialect> {
    let found = PROJECT.components.iter().find(|one| *one.name == *component);
    found.and_then(|one| one.dialect.clone()).unwrap_or_default()
}

/// Each message of the project, with the name of its provider.
pub(crate) fn specs() -> impl Iterator<Item = (&'static str, &'static Spec)> {
    PROJECT.scenarios[0].calls().into_iter().flat_map(|call| {
        [&call.request, &call.response].map(|spec| (&*PROJECT.components[call.provider].name, spec))
    })
}

/// Reads a status or a method and a target, headers, an empty line and a body. The header `to`
/// names the component.
pub(crate) fn packet(input: &[u8]) -> Option<Packet> {
    let end = memmem::find(input, b"\n\n")?;
    let mut lines = str::from_utf8(&input[..end]).ok()?.lines();
    let mut packet =
        Packet { body: Bytes::copy_from_slice(&input[end + 2..]), ..Packet::default() };
    match lines.next().map(|line| line.split_once(' ').ok_or(line))? {
        Ok((method, target)) => packet.line = Some((method.parse().ok()?, target.into())),
        Err(status) => packet.status = Some(StatusCode::from_bytes(status.as_bytes()).ok()?),
    }
    for (name, value) in lines.filter_map(|line| line.split_once(": ")) {
        let value = HeaderValue::from_bytes(value.as_bytes()).ok()?;
        packet.headers.try_append(name.parse::<HeaderName>().ok()?, value).ok()?;
    }
    packet.arrival = Some((dialect(packet.header("to").unwrap_or_default()), now()));
    Some(packet)
}
