"""Decides whether runs are traced, and by whose provider. Until then OpenTelemetry is not imported."""

from __future__ import annotations

import os
import sys
from functools import cached_property
from importlib import import_module
from typing import Any

from moot.core.plugins import plugin
from moot.runtime.execution import Execution
from moot.store.trouble import notify

ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
PROTOCOLS = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")  # the first that is set counts
# For each protocol, the module of its exporter and the extra that installs it.
EXPORTERS = {
    "http/protobuf": ("opentelemetry.exporter.otlp.proto.http.trace_exporter", "otel"),
    "grpc": ("opentelemetry.exporter.otlp.proto.grpc.trace_exporter", "otel-grpc"),
}


class Tracing:
    """Uses the app's tracer provider if it has set one, or else one of its own if an OTLP endpoint is set."""

    def watch(self, execution: Execution, crew: str) -> None:
        """Send spans for an execution, if runs are traced."""
        if provider := _hosts_provider() or self._own_provider:
            spans = plugin("view", "spans")(provider.get_tracer("moot"), execution.journal, crew)
            execution.journal.listeners.append(spans.hear)
            execution.task.add_done_callback(spans.end)

    def close(self) -> None:
        """Flush our own provider, if there is one."""
        if provider := self.__dict__.pop("_own_provider", None):
            provider.shutdown()

    @cached_property
    def _own_provider(self) -> Any:
        if not any(map(os.environ.get, ENDPOINTS)) or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
            return None
        module, extra = EXPORTERS[_protocol()]
        try:
            exporter = import_module(module).OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ModuleNotFoundError:  # the setting may be meant for another program, so the run goes on
            notify(f"an OTLP endpoint is set, but Moot sends no traces until you run: pip install 'moot[{extra}]'")
            return None
        resource = Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME") or "moot"})
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(exporter()))
        return provider


def _protocol() -> str:
    """The protocol that the environment asks for. One that Python has no exporter for gives way to HTTP."""
    for name in PROTOCOLS:
        protocol = os.environ.get(name, "").strip().lower()
        if protocol in EXPORTERS:
            return protocol
        if protocol:
            notify(f"{name} is {protocol}, which Moot cannot send, so it uses http/protobuf; set that, or grpc")
            break
    return "http/protobuf"


def _hosts_provider() -> Any:
    if not (trace := sys.modules.get("opentelemetry.trace")) or not hasattr(trace, "get_tracer_provider"):
        return None
    provider = trace.get_tracer_provider()
    return None if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider) else provider
