//! Carries a trace from an enqueue to its delivery, in the W3C's headers.

use std::collections::{BTreeMap, HashMap};

use opentelemetry::{Context, propagation::TextMapPropagator, trace::TraceContextExt};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::Delivery;

/// Adds the current trace, unless the host has named one itself.
pub(crate) fn inject(headers: &mut BTreeMap<String, String>) {
    if headers.contains_key("traceparent") {
        return;
    }
    let mut context = Span::current().context();
    // The host may use OpenTelemetry's own spans and not `tracing`'s.
    if !context.has_active_span() {
        context = Context::current();
    }
    let mut found = HashMap::new();
    TraceContextPropagator::new().inject_context(&context, &mut found);
    headers.extend(found.into_iter().filter(|(_, value)| !value.is_empty()));
}

/// Makes a span that has not been entered a child of the message's trace.
pub(crate) fn adopt(span: &Span, delivery: &Delivery) {
    if delivery.header("traceparent").is_none() {
        return;
    }
    let headers: HashMap<_, _> =
        delivery.headers().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    // It fails only if the host exports no spans.
    _ = span
        .set_parent(TraceContextPropagator::new().extract_with_context(&Context::new(), &headers));
}
