"""Stands in for a service manager, with a log in the working directory."""

import json
from pathlib import Path

from moot import Context, tool


@tool(effect="act", destination=["service"])
def restart(service: str, reason: str, context: Context) -> str:
    """Order the restart of a service. Requests that it is handling are lost.

    Args:
        service: Its name.
        reason: The evidence that calls for a restart.
    """
    with Path("restarts.jsonl").open("a", encoding="utf-8") as log:
        print(json.dumps({"run": context.run, "service": service, "reason": reason}), file=log)
    return f"The restart of {service} is entered in restarts.jsonl."
