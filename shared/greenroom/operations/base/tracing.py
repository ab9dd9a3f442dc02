"""This module sends spans to an OpenTelemetry collector. The SDK is loaded only if the operator names one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from greenroom.core.spans import Span, recording_with

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


@contextmanager
def exporting_traces(service: str) -> Iterator[None]:
    """Export the spans that are recorded while the block runs, and send any that are left when it ends."""
    if not any(map(os.environ.get, _ENDPOINTS)):
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import SERVICE_NAME, Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor
    from opentelemetry.trace import StatusCode
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    # It is not made the global provider: libraries would add spans of their own, with URLs and messages in them.
    provider = TracerProvider(resource=Resource.create({SERVICE_NAME: os.environ.get("OTEL_SERVICE_NAME") or service}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer, propagator = provider.get_tracer("greenroom"), TraceContextTextMapPropagator()

    @contextmanager
    def record(span: Span) -> Iterator[Span]:
        parent = propagator.extract({"traceparent": span.parent}) if span.parent else None
        with tracer.start_as_current_span(
            span.name, parent, record_exception=False, set_status_on_exception=False
        ) as recorded:
            try:
                yield span
            finally:
                recorded.update_name(span.name)
                recorded.set_attributes(span.attributes)
                if span.failed:
                    recorded.set_status(StatusCode.ERROR)

    try:
        with recording_with(record):
            yield
    finally:
        provider.shutdown()
