//! The API's documents: the OpenAPI document made readable, and the WSDLs and schemas. They need no key.

use serde_json::Value;
use soapstone_host::{SERVICES, contract, documents, whole};
use soapstone_protocol::Outcome;
use soapstone_report::html::{Html, prose};
use soapstone_report::markup;

use super::{Answer, Page, no_page};

/// `path` is below `/docs`.
pub(super) fn answer(path: &[&str], root: &str) -> Outcome<Answer> {
    let find =
        |path: &[&str]| documents().find(|(known, _)| *known == path.join("/")).ok_or_else(no_page);
    Ok(match path {
        [] => Answer::Page(index(root)?),
        // Here their imports resolve, so a tool can be given the address.
        ["raw", rest @ ..] => Answer::Other(whole("text/xml; charset=utf-8", find(rest)?.1)),
        _ => Answer::Page(find(path).map(|(path, text)| source(path, text, root))?),
    })
}

fn source(path: &str, text: &str, root: &str) -> Page {
    let actions =
        markup!(r#"<a class="button" href="{}docs/raw/{}" download>Download</a>"#, root, path);
    // Quotes part the values of attributes from the rest, and some values name another document.
    let piece = |(at, piece): (usize, &str)| {
        let name = piece.rsplit('/').next().unwrap_or_default();
        match documents().find(|(known, _)| known.rsplit('/').next() == Some(name)) {
            _ if at % 2 == 0 => markup!("{}", piece),
            Some((other, _)) => markup!(r#""<a href="{}docs/{}">{}</a>""#, root, other, piece),
            None => markup!(r#""<b>{}</b>""#, piece),
        }
    };
    let line =
        |line: &str| markup!("{}\n", line.split('"').enumerate().map(piece).collect::<Html>());
    let text: Html = text.lines().map(line).collect();
    Page::sheet(path, actions, markup!(r#"<pre class="card source" tabindex="0">{}</pre>"#, text))
}

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn about(text: &Value) -> Html {
    prose(text.as_str().unwrap_or_default())
}

/// An optional value is `null` or the value itself.
fn without_null(schema: &Value) -> &Value {
    items(&schema["oneOf"]).find(|one| one["type"] != "null").unwrap_or(schema)
}

fn referred(schema: &Value) -> Option<&str> {
    without_null(schema)["$ref"].as_str()?.rsplit('/').next()
}

fn kind(schema: &Value) -> Html {
    let plain = items(&schema["type"])
        .chain([&schema["type"]])
        .filter_map(Value::as_str)
        .find(|kind| *kind != "null");
    match (referred(schema), plain) {
        (Some(name), _) => markup!(r##"<a href="#type-{}">{}</a>"##, name, name),
        (_, Some("array")) => markup!("list of {}", kind(&schema["items"])),
        (_, plain) => markup!("{}", plain),
    }
}

fn field(name: &str, schema: &Value, is_required: bool, about: Html) -> Html {
    markup!(
        r#"<div><dt><code>{}</code> <span class="soft">{}{}</span></dt><dd>{}</dd></div>"#,
        name,
        kind(schema),
        (!is_required).then_some(", optional"),
        about
    )
}

fn fields(schema: &Value) -> Html {
    let one = |(name, own): (&String, &Value)| {
        let text = own.get("description").unwrap_or(&without_null(own)["description"]);
        field(name, own, items(&schema["required"]).any(|required| required == name), about(text))
    };
    match entries(&schema["properties"]).next() {
        None => markup!(r#"<p class="soft">No fields.</p>"#),
        Some(_) => markup!(
            r#"{}<dl class="members">{}</dl>"#,
            schema.get("description").map(|text| markup!("<p>{}</p>", about(text))),
            entries(&schema["properties"]).map(one).collect::<Html>()
        ),
    }
}

/// What a request or an answer holds.
fn body(message: &Value, schemas: &Value) -> Html {
    let one = |(media, content): (&String, &Value)| match referred(&content["schema"]) {
        Some(name) => fields(&schemas[name]),
        None => markup!("<p><code>{}</code></p>", media),
    };
    entries(&message["content"]).map(one).collect()
}

fn operation(path: &str, method: &str, operation: &Value, schemas: &Value) -> Html {
    let parameter = |one: &Value| {
        let place = markup!("In the {}.", one["in"].as_str());
        field(
            one["name"].as_str().unwrap_or_default(),
            &one["schema"],
            one["required"] == true,
            place,
        )
    };
    let parameters = operation.get("parameters").map(|all| {
        markup!(r#"<dl class="members">{}</dl>"#, items(all).map(parameter).collect::<Html>())
    });
    markup!(
        r#"<details class="operation" id="{}"><summary><span class="chip">{}</span> <code>{}</code> <span class="soft">{}</span></summary>
<div class="pair"><div><h3>Request</h3>{}{}</div><div><h3>Answer</h3>{}</div></div></details>"#,
        operation["operationId"].as_str(),
        method.to_uppercase(),
        path,
        about(&operation["summary"]),
        parameters,
        body(&operation["requestBody"], schemas),
        body(&operation["responses"]["200"], schemas)
    )
}

fn contracts(root: &str) -> Outcome<Html> {
    let link = |path: &str| {
        markup!(r#"<li><a href="{}docs/{}">{}</a></li>"#, root, path, path.rsplit('/').next())
    };
    let of = |service: &str| -> Html {
        let paths = documents().rev().map(|(path, _)| path);
        let owner = |path: &str| {
            SERVICES.into_iter().find(|service| path.contains(service)).unwrap_or_default()
        };
        markup!(
            r#"<ul class="plain">{}</ul>"#,
            paths.filter(|path| owner(path) == service).map(link).collect::<Html>()
        )
    };
    let card = |service: &str| {
        let operations = contract(service)?
            .operations
            .iter()
            .map(|one| markup!("<li><code>{}</code></li>", one.name));
        Ok(markup!(
            r#"<div class="card"><h3>{}</h3>{}<ul class="plain soft">{}</ul></div>"#,
            service,
            of(service),
            operations.collect::<Html>()
        ))
    };
    let cards = SERVICES.into_iter().map(card).collect::<Outcome<Html>>()?;
    Ok(markup!(
        r#"<div class="tiles services">{}<div class="card"><h3>Shared</h3>{}</div></div>"#,
        cards,
        of("")
    ))
}

fn index(root: &str) -> Outcome<Page> {
    let document = crate::api::document();
    let schemas = &document["components"]["schemas"];
    let operations = entries(&document["paths"]).flat_map(|(path, methods)| {
        entries(methods).map(|(method, one)| operation(path, method, one, schemas))
    });
    // A request's or an answer's own fields are shown with its operation.
    let all = schemas.to_string();
    let nested = entries(schemas).filter(|(name, _)| all.contains(&format!("/{name}\"")));
    let types = nested.map(|(name, schema)| {
        markup!(
            r#"<section class="card" id="type-{}"><h3>{}</h3>{}</section>"#,
            name,
            name,
            fields(schema)
        )
    });
    let content = markup!(
        r#"<p class="lead">The Gateway has the same operations in JSON and in SOAP. Where a server has keys, send one as
<code>Authorization: Bearer KEY</code>. A refusal in JSON has its <code>trouble</code> and a <code>message</code>.</p>
<h2>JSON</h2><div class="card">{}</div><h2>SOAP contracts and schemas</h2>{}<h2>JSON types</h2><div class="types">{}</div>"#,
        operations.collect::<Html>(),
        contracts(root)?,
        types.collect::<Html>()
    );
    let links = markup!(
        r#"<div class="actions"><a class="button" href="{}api/openapi.json">OpenAPI document</a><a class="button" href="{}soap?wsdl">The Gateway's WSDL</a></div>"#,
        root,
        root
    );
    Ok(Page::sheet("API", links, content))
}
