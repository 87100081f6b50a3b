//! A public service's one list of operations, from which its SOAP, its JSON and its OpenAPI
//! document come. The list is written with [`operations!`](crate::operations).

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use soapstone_protocol::wire::{from_xml, to_xml};
use soapstone_protocol::{Outcome, ServiceError, Trouble};
use soapstone_source::did_you_mean;
use utoipa::ToSchema;
use yaserde::{YaDeserialize, YaSerialize};

use crate::letter::SMALL;
use crate::{Call, Caller, Content, Request, blocking, extract};

/// Gives a service's type `dispatch` for SOAP and `in_json`, and writes `operations`, which begins
/// its [`OpenApi`]. Each method takes its input and the [`Call`].
#[macro_export]
macro_rules! operations {
    ($served:ty, $service:literal; $($name:literal: $method:ident($input:ty) -> $output:ty, $summary:literal;)*) => {
        impl $served {
            pub(crate) async fn dispatch(self: std::rc::Rc<Self>, call: $crate::Call) -> soapstone_protocol::Outcome<String> {
                match &*call.content.operation {
                    $($name => {
                        let input: $input = $crate::api::from_element($service, &call.content.xml).await?;
                        let output: $output = Box::pin(self.$method(input, &call)).await?;
                        $crate::api::element($service, concat!($name, "Response"), &output)
                    })*
                    _ => self.station.not_provided(&call),
                }
            }

            pub(crate) async fn in_json(
                self: std::rc::Rc<Self>,
                operation: &str,
                caller: $crate::Caller,
                request: &$crate::Request,
            ) -> soapstone_protocol::Outcome<$crate::Response> {
                match operation {
                    $($name => {
                        let input: $input = $crate::api::read(request.body())?;
                        let call = $crate::api::call($service, $name, &input, caller, request).await?;
                        Ok($crate::json(&Box::pin(self.$method(input, &call)).await?))
                    })*
                    _ => Err($crate::api::no_operation(operation, &[$($name),*])),
                }
            }
        }

        fn operations() -> $crate::api::OpenApi {
            let mut api = $crate::api::OpenApi::default();
            $(api.operation::<$input, $output>($name, $summary);)*
            api
        }
    };
}

fn namespace(service: &str) -> String {
    format!("urn:soapstone:{service}:1")
}

/// A message as the top element of this name.
pub fn element(service: &str, name: &str, message: &impl YaSerialize) -> Outcome<String> {
    let xml = to_xml(message)?;
    let content = xml
        .split_once('>')
        .and_then(|(_, rest)| rest.rsplit_once("</"))
        .map_or("", |(content, _)| content);
    Ok(format!(r#"<t:{name} xmlns:t="{}">{content}</t:{name}>"#, namespace(service)))
}

/// Reads a valid top element. Several share one type, which therefore has no name of its own.
pub async fn from_element<T: YaDeserialize + Send + 'static>(
    service: &str,
    xml: &str,
) -> Outcome<T> {
    let xml = xml.replacen(&namespace(service), "", 1);
    match xml.len() <= SMALL {
        true => from_xml(&xml),
        false => blocking(move || from_xml(&xml)).await,
    }
}

/// A request that does not come in SOAP is held to the same schema.
pub async fn call(
    service: &'static str,
    operation: &str,
    input: &impl YaSerialize,
    caller: Caller,
    request: &Request,
) -> Outcome<Call> {
    let content = Content::validated(service, &element(service, operation, input)?).await?;
    Ok(Call { caller, content, reply_to: None, trace: extract(request.headers()) })
}

pub fn read<T: DeserializeOwned>(body: &[u8]) -> Outcome<T> {
    let body = if body.is_empty() { b"{}" } else { body };
    serde_json::from_slice(body)
        .map_err(|error| ServiceError::input(format!("the request is wrong: {error}")))
}

pub fn no_operation(operation: &str, known: &[&str]) -> ServiceError {
    let help = did_you_mean(operation, known.iter().copied());
    Trouble::NotFound.because(format!("there is no such operation; {help}"))
}

/// An OpenAPI document in the making.
#[derive(Default)]
pub struct OpenApi {
    paths: Map<String, Value>,
    schemas: Map<String, Value>,
}

/// The responses of a request that gives this content when it is done.
pub fn answers(content: Value) -> Value {
    json!({"200": {"description": "Done", "content": content}, "default": {"$ref": "#/components/responses/Trouble"}})
}

pub fn in_path(name: &str) -> Value {
    json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})
}

impl OpenApi {
    pub fn operation<I: ToSchema, O: ToSchema>(&mut self, name: &str, summary: &str) {
        let item = json!({"post": {
            "operationId": name,
            "summary": summary,
            "requestBody": {"required": true, "content": self.content::<I>()},
            "responses": answers(self.content::<O>()),
        }});
        self.path(&format!("/api/{name}"), item);
    }

    pub fn path(&mut self, path: &str, item: Value) {
        self.paths.insert(path.into(), item);
    }

    /// A body in JSON. Its schema joins the document.
    pub fn content<T: ToSchema>(&mut self) -> Value {
        let mut all = vec![(T::name().into_owned(), T::schema())];
        T::schemas(&mut all);
        self.schemas.extend(all.into_iter().map(|(name, schema)| (name, json!(schema))));
        json!({"application/json": {"schema": {"$ref": format!("#/components/schemas/{}", T::name())}}})
    }

    pub fn document(self, title: &str) -> Value {
        let text = json!({"type": "string"});
        let trouble = json!({"type": "object", "required": ["trouble", "message"], "properties": {"trouble": text, "message": text}});
        json!({
            "openapi": "3.1.0",
            "info": {"title": title, "version": env!("CARGO_PKG_VERSION")},
            "security": [{"key": []}, {}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas,
                "responses": {"Trouble": {"description": "Refused", "content": {"application/json": {"schema": trouble}}}},
                "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            },
        })
    }
}
