//! Traces and metrics, exported by OTLP over HTTP where the standard variables say, and the log.

use std::io::Write;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use opentelemetry::metrics::Histogram;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue, global};
use opentelemetry_http::{HeaderExtractor, HeaderInjector, HttpClient, HttpError};
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use serde_json::{Value, json};
use soapstone_protocol::Uuid;
use soapstone_transport::Client;

const SCOPE: &str = "soapstone";

/// Sends what is left when it is dropped.
pub struct Telemetry {
    traces: SdkTracerProvider,
    metrics: SdkMeterProvider,
}

/// The exporters call this on threads of their own, which have no runtime.
#[derive(Debug)]
struct Courier;

#[async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let sending = async {
            tokio::time::timeout(Duration::from_secs(5), Client::default().send(request, 1 << 20))
                .await
        };
        Ok(runtime.block_on(sending)??)
    }
}

fn is_exported(signal: &str) -> bool {
    let variable = |name: &str| std::env::var(name).unwrap_or_default().trim().to_ascii_lowercase();
    let has_endpoint = [String::new(), format!("_{signal}")]
        .iter()
        .any(|own| !variable(&format!("OTEL_EXPORTER_OTLP{own}_ENDPOINT")).is_empty());
    let exporter = variable(&format!("OTEL_{signal}_EXPORTER"));
    variable("OTEL_SDK_DISABLED") != "true"
        && (exporter == "otlp" || exporter.is_empty() && has_endpoint)
}

impl Telemetry {
    /// Without an exporter there are still trace ids, for the log and for the calls under test.
    pub fn start(service: &str) -> Result<Self, String> {
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        if std::env::var_os("OTEL_SERVICE_NAME").is_none() {
            resource = resource.with_service_name(service.to_owned());
        }
        let resource = resource.build();
        let mut traces = SdkTracerProvider::builder().with_resource(resource.clone());
        let mut metrics = SdkMeterProvider::builder().with_resource(resource);
        let wrong = |error| format!("the OTEL_ variables are wrong: {error}");
        if is_exported("TRACES") {
            traces = traces.with_batch_exporter(
                SpanExporter::builder()
                    .with_http()
                    .with_http_client(Courier)
                    .build()
                    .map_err(wrong)?,
            );
        }
        if is_exported("METRICS") {
            metrics = metrics.with_periodic_exporter(
                MetricExporter::builder()
                    .with_http()
                    .with_http_client(Courier)
                    .build()
                    .map_err(wrong)?,
            );
        }
        let telemetry = Self { traces: traces.build(), metrics: metrics.build() };
        global::set_tracer_provider(telemetry.traces.clone());
        global::set_meter_provider(telemetry.metrics.clone());
        Ok(telemetry)
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        drop((self.traces.shutdown_with_timeout(Duration::from_secs(1)), self.metrics.shutdown()));
    }
}

/// Starts a span of a task, which ends when the last copy of the context is dropped.
pub fn span_below(
    parent: &Context,
    name: &'static str,
    kind: SpanKind,
    tenant: &str,
    task: Uuid,
) -> Context {
    let tracer = global::tracer(SCOPE);
    let attributes = [
        KeyValue::new("soapstone.tenant", tenant.to_owned()),
        KeyValue::new("soapstone.task", task.to_string()),
    ];
    parent.with_span(
        tracer
            .span_builder(name)
            .with_kind(kind)
            .with_attributes(attributes)
            .start_with_context(&tracer, parent),
    )
}

/// Starts a span below the current one.
pub fn span(name: &'static str, kind: SpanKind, tenant: &str, task: Uuid) -> Context {
    span_below(&Context::current(), name, kind, tenant, task)
}

pub(crate) fn inject(headers: &mut HeaderMap) {
    TraceContextPropagator::new().inject(&mut HeaderInjector(headers));
}

/// The trace that a request is part of.
pub fn extract(headers: &HeaderMap) -> Context {
    TraceContextPropagator::new().extract_with_context(&Context::new(), &HeaderExtractor(headers))
}

/// A context as text that can be stored.
pub fn traceparent(context: &Context) -> String {
    let mut headers = std::collections::HashMap::new();
    TraceContextPropagator::new().inject_context(context, &mut headers);
    headers.remove("traceparent").unwrap_or_default()
}

pub fn count(name: &'static str, amount: u64, labels: &[(&'static str, &str)]) {
    let labels: Vec<KeyValue> =
        labels.iter().map(|(key, value)| KeyValue::new(*key, (*value).to_owned())).collect();
    global::meter(SCOPE).u64_counter(name).build().add(amount, &labels);
}

pub(crate) fn request(service: &'static str, trouble: &'static str, took: Duration) {
    static DURATION: LazyLock<Histogram<f64>> = LazyLock::new(|| {
        let bounds = vec![0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];
        global::meter(SCOPE)
            .f64_histogram("soapstone.request.duration")
            .with_unit("s")
            .with_boundaries(bounds)
            .build()
    });
    DURATION.record(
        took.as_secs_f64(),
        &[KeyValue::new("service", service), KeyValue::new("trouble", trouble)],
    );
}

pub(crate) fn log(level: &str, service: &str, message: &str, mut line: Value) {
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let trace = Context::map_current(|context| {
        Some(context.span().span_context().clone()).filter(|ids| ids.is_valid())
    });
    let trace = trace.map(|ids| ("trace_id", ids.trace_id().to_string()));
    let own = [
        ("time", time),
        ("level", level.into()),
        ("service", service.into()),
        ("message", message.into()),
    ];
    own.into_iter().chain(trace).for_each(|(key, value)| line[key] = json!(value));
    std::io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}
