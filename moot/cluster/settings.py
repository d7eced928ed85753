"""Where Temporal is, and how to reach it."""

from __future__ import annotations

import logging
import os
import re
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field, field_validator, model_validator

from moot.core.errors import CrewError
from moot.core.plugins import require
from moot.core.settings import Settings

if TYPE_CHECKING:
    from temporalio.client import Client
    from temporalio.runtime import Runtime

ADDRESS, API_KEY = "MOOT_TEMPORAL", "MOOT_TEMPORAL_API_KEY"
TIMEOUT = timedelta(seconds=5)


class Temporal(Settings):
    """What is left out comes from MOOT_TEMPORAL, MOOT_TEMPORAL_NAMESPACE and so on. So does the API key, always."""

    address: str
    namespace: str = Field(default="default", min_length=1)
    task_queue: str = Field(default="moot", min_length=1, max_length=200)
    tls: bool | None = None  # by default, if there is an API key or a certificate
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_environment(cls, given: Any) -> Any:
        variables = {name: f"{ADDRESS}_{name.upper()}" for name in cls.model_fields} | {"address": ADDRESS}
        return {name: value for name, each in variables.items() if (value := os.environ.get(each))} | given

    @field_validator("address")
    @classmethod
    def _is_host_and_port(cls, address: str) -> str:
        if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address := address.strip()):
            raise ValueError("give Temporal's address as HOST:PORT, such as localhost:7233")
        return address

    @property
    def queue(self) -> str:
        """As the store knows it."""
        return f"{self.namespace}/{self.task_queue}"

    async def connect(self) -> Client:
        """A client for this Temporal. Raises CrewError if it cannot be reached."""
        require("temporalio", "temporal")
        from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
        from temporalio.client import Client
        from temporalio.service import RPCError, RPCStatusCode, TLSConfig

        key = os.environ.get(API_KEY, "").strip() or None
        ca, cert, private = map(_read, (self.tls_ca, self.tls_cert, self.tls_key))
        secure = bool(key or ca or cert or private) if self.tls is None else self.tls
        tls = TLSConfig(server_root_ca_cert=ca, client_cert=cert, client_private_key=private) if secure else False
        try:
            client = await Client.connect(
                self.address,
                namespace=self.namespace,
                api_key=key,
                tls=tls,
                connect_timeout=TIMEOUT,
                runtime=_runtime(os.getpid()),
            )
            request = DescribeNamespaceRequest(namespace=self.namespace)
            await client.workflow_service.describe_namespace(request, timeout=TIMEOUT)
        except (RuntimeError, ValueError, RPCError) as error:
            if getattr(error, "status", None) == RPCStatusCode.NOT_FOUND:
                raise CrewError(f"Temporal at {self.address} has no namespace '{self.namespace}'; create it") from None
            cause = _cause(str(error).replace(key, "[key]") if key else str(error))
            remedy = f"check that it is up, that it {'uses' if secure else 'does not need'} TLS, and {API_KEY}"
            raise CrewError(f"cannot use Temporal at {self.address}: {cause}; {remedy}") from None
        return client


@cache
def _runtime(process: int) -> Runtime:
    """The SDK's own writes its log to stdout, where a command's answer goes. A fork cannot use its parent's."""
    from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig

    forwarding = LogForwardingConfig(logging.getLogger("moot.temporal"), append_log_fields_to_message=False)
    return Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(LoggingConfig.default.filter, forwarding)))


def _read(path: Path | None) -> bytes | None:
    try:
        return path.expanduser().read_bytes() if path else None
    except OSError as error:
        raise CrewError(f"cannot read {path}, for Temporal's TLS: {error.strerror}") from None


def _cause(words: str) -> str:
    """The innermost words of the SDK's nested errors."""
    nested: list[str] = re.findall(r'(?:message: "|error: )([^"{}]+)', words)
    return (nested[-1] if nested else words)[:200].strip()
