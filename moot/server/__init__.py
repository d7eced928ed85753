"""Crews over HTTP."""

from moot.core.plugins import require

for _module in ("fastapi", "jwt", "sse_starlette"):
    require(_module, "server")

from moot.server.app import create_app  # noqa: E402
from moot.server.tokens import scoped_token  # noqa: E402

__all__ = ["create_app", "scoped_token"]
