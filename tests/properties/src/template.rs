//! Templates, and the dictionaries that fill them in.

use std::path::Path;
use std::slice;

use serde_json::Value;
use soapstone_soap::Tree;
use soapstone_source::{Document, Location, Place, Problems};
use soapstone_template::{
    Batch, Dictionary, Moment, Scope, Surroundings, Target, Template, Text, Values,
};
use soapstone_yaml::Keys;

use crate::files::Files;

const XML: &str = "<a b='${v}' c=${v}><d>${v}</d><e><![CDATA[${v}]]></e><!--${v}--></a>";
const JSON: &str = r#"{"b": "${v}", "c": {${v}: 1}, "d": ${v}}"#;
const YAML: &str =
    "b: \"${v}\"\nc: '${v}'\nd: ${v} # ${v}\ne: [${v}]\nf: &x '${v}'\ng: !!str # a\n  ${v}\n";

fn surroundings<'a>(defines: &'a [(String, String)], keeps_unknown: bool) -> Surroundings<'a> {
    Surroundings {
        defines,
        process: [("USER".into(), "ada".into())].into(),
        moment: Moment::default(),
        shell: Some(&|line: &Text, _: &Path| Ok(line.render(&Values::default()).into())),
        is_secret_name: |name| name.contains("password"),
        keeps_unknown,
    }
}

/// The first file is the template, and `dict` is the dictionary.
pub fn template(input: &[u8]) -> bool {
    let Some(files) = Files::of(input) else { return false };
    if let Some(value) = files.all.get("value").and_then(|bytes| str::from_utf8(bytes).ok()) {
        reads_back(value);
    }
    let template = Template::read(&files.first, None);
    let Ok(template) = template.inspect_err(|problem| files.hold([problem])) else { return false };
    let dictionary = Dictionary::read(&[Location::parse("dict")], &files.documents());
    let Ok(dictionary) = dictionary.inspect_err(|all| files.hold(all.iter())) else { return false };
    files.hold(dictionary.warnings.iter().chain(dictionary.misspelt(template.mentions()).iter()));
    let (target, mut is_rendered) = (Target::of(&files.name()).unwrap_or(Target::None), false);
    for keeps_unknown in [false, true] {
        let batch = Batch::new(&dictionary, surroundings(&[], keeps_unknown));
        files.hold(&batch.check_size(10_000).err());
        for one in batch.configurations("out", &|_| true).take(6) {
            let Ok(mut one) = one.inspect_err(|problem| files.hold([problem])) else { continue };
            match template.render(&mut one, target) {
                Ok(_) => is_rendered = true,
                Err(problems) => files.hold(problems.iter()),
            }
            files.hold(one.variables().iter().filter_map(|variable| variable.as_ref().err()));
        }
    }
    is_rendered
}

fn filled(template: &str, target: Target, value: &str) -> Option<String> {
    let (location, bytes) = (Location::parse("template"), template.into());
    let template = Template::read(&Document { location, bytes, content_type: None }, None).unwrap();
    let (dictionary, define) = (Dictionary::default(), ("v".to_owned(), value.to_owned()));
    let batch = Batch::new(&dictionary, surroundings(slice::from_ref(&define), false));
    let mut one = batch.configurations("out", &|_| true).next().unwrap().unwrap();
    Some(String::from_utf8(template.render(&mut one, target).ok()?).unwrap())
}

/// A value is refused, or else a parser gets it back from wherever it stands.
fn reads_back(value: &str) {
    let verbatim = Scope::default().constant(&value.replace("${", "$${"), &Place::default());
    assert_eq!(verbatim.unwrap(), value);
    if let Some(text) = filled(XML, Target::Xml, value) {
        let tree = Tree::parse(&text, 9).unwrap_or_else(|error| panic!("{error}: {text}"));
        assert_eq!(["b", "c"].map(|name| tree.root().attribute(name)), [Some(value); 2]);
        assert_eq!(Vec::from_iter(tree.root().children().map(|child| child.text())), [value; 2]);
    }
    if let Some(text) = filled(JSON, Target::Json, value) {
        let read: Value = serde_json::from_str(&text).unwrap();
        assert!(read["b"] == value && read["c"][value] == 1, "{text}");
        assert!(read["d"] == value || text.ends_with(&format!(" {value}}}")), "{text}");
    }
    if let Some(text) = filled(YAML, Target::Yaml, value).filter(|_| value != "null") {
        let root = soapstone_yaml::parse(&text, "out".into(), &mut Problems::default());
        let root = root.unwrap_or_else(|problem| panic!("{problem}: {text}"));
        let keys = Keys(root.map("").unwrap());
        let read = ["b", "c", "d", "e", "f", "g"]
            .map(|key| keys.get(key)?.value.one_or_many()[0].text("").ok());
        assert_eq!(read, [Some(value); 6], "{text}");
    }
}
