"""Decides whether runs are traced, and by whose provider. Until then OpenTelemetry is not imported."""

from __future__ import annotations

import logging
import os
import sys
from functools import cached_property
from typing import Any

from moot.execution import Execution

ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")

log = logging.getLogger("moot")


class Tracing:
    def watch(self, execution: Execution, crew: str) -> None:
        if provider := _hosts_provider() or self._own_provider:
            from moot.spans import Spans

            spans = Spans(provider.get_tracer("moot"), execution.bus, crew)
            execution.bus.listeners.append(spans.hear)
            execution.task.add_done_callback(spans.end)

    def close(self) -> None:
        if provider := self.__dict__.pop("_own_provider", None):
            provider.shutdown()

    @cached_property
    def _own_provider(self) -> Any:
        if not any(map(os.environ.get, ENDPOINTS)) or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
            return None
        try:
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ModuleNotFoundError:  # the setting may be meant for another program, so the run goes on
            log.warning("an OTLP endpoint is set, but Moot sends no traces until you run: pip install 'moot[otel]'")
            return None
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "moot"})
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        return provider


def _hosts_provider() -> Any:
    if not (trace := sys.modules.get("opentelemetry.trace")) or not hasattr(trace, "get_tracer_provider"):
        return None
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider
