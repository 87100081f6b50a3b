//! SoapUI projects, and the projects that they become.

use std::path::{Component, Path};

use soapstone_project::{Options, load};
use soapstone_source::{Location, Memory, Problems};

use crate::files::Files;

/// The first file is the project, and the others lie beside it.
pub fn import(input: &[u8]) -> bool {
    let Some(files) = Files::of(input) else { return false };
    let imported =
        soapstone_import::import(&files.first, &files.documents(), input.len().is_multiple_of(2));
    let Ok((written, report)) = imported.inspect_err(|one| files.hold([one])) else { return false };
    for (name, bytes) in &written {
        let is_inside = Path::new(name).components().all(|one| matches!(one, Component::Normal(_)));
        assert!(is_inside && !name.contains('\\'), "`{name}` is outside the folder");
        if name.ends_with(".yaml") {
            let (text, mut problems) = (str::from_utf8(bytes).unwrap(), Problems::default());
            let parsed = soapstone_yaml::parse(text, name.as_str().into(), &mut problems);
            assert!(parsed.is_ok(), "{:?}\n{text}", parsed.err());
        }
    }
    assert!(report.items().all(|item| item.converted || item.reason.is_some()));
    if report.is_complete() {
        let (entry, documents) = (Location::parse("soapstone.yaml"), Memory::from_iter(written));
        let refusal = load(&entry, &documents, &Options::default()).err();
        assert!(refusal.is_none(), "{refusal:?}");
    }
    true
}
