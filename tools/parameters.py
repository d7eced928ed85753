"""The `parameters` of a named query or an endpoint, whose types are written as those of an `output` are."""

from __future__ import annotations

from typing import Any

from moot import CrewError
from moot.spec import Typed


def typed_parameters(parameters: dict[str, Any]) -> Typed:
    """The types of some parameters. Raises ValueError, with each fault placed under `parameters`."""
    try:
        return Typed(output=parameters)
    except CrewError as error:
        faults = (fault._replace(location=("parameters", *fault.location[1:])) for fault in error.faults)
        raise ValueError("; ".join(map(str, faults))) from None
