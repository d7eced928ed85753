"""`moot serve`."""

from __future__ import annotations

import asyncio
import gc
import ipaddress
import os
import secrets
import socket
import sys
from contextlib import redirect_stdout, suppress
from typing import Any

import click

from moot.cli import options
from moot.cli.loading import crew_or_scenario
from moot.cli.screen import log_to_stderr, screen_for
from moot.core.errors import CrewError
from moot.core.plugins import require
from moot.spec.loading import shipped

SHUTDOWN_SECONDS = 3
IDLE_SECONDS = 75  # longer than clients keep a connection, so that none is closed as they send on it
YOUNG_OBJECTS = 100_000
BACKLOG = 2048
SOCKETS = 65_536


@click.command()
@click.argument("crews", metavar="[CREW]...", nargs=-1)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen (127.0.0.1).")
@click.option("--port", default=8765, metavar="N", type=click.IntRange(0, 65535), help="8765; 0 takes any free one.")
@options.model
@click.option("--concurrency", default=100, metavar="N", type=click.IntRange(1, 10**6), help="Runs at once (100).")
@click.option("--queue", default=1000, metavar="N", type=click.IntRange(0, 10**9), help="Runs that may wait (1000).")
@click.option("--allow-host", "hosts", metavar="NAME", multiple=True, help="A name by which callers reach it.")
@click.option("--allow-origin", "origins", metavar="URL", multiple=True, help="Another site whose pages may call it.")
@click.option("--stdio", is_flag=True, help="Speak MCP on standard input and output, and listen nowhere.")
@options.store
@options.temporal
def serve(crews: tuple[str, ...], host: str, port: int, model: tuple[str, ...], stdio: bool, **settings: Any) -> None:
    """Serve crews over HTTP, OpenAI's APIs, MCP, A2A and AG-UI, with a viewer for the store's runs.

    With no CREW, it serves the ready ones but `code`, and you can continue any run in the store with its own crew. The
    token is MOOT_TOKEN, or one that it makes and prints.
    """
    from moot.server import create_app

    with options.Flags() as flags, redirect_stdout(sys.stderr):
        models = flags.models(model)
        loaded = [crew_or_scenario(name, models)[0] for name in dict.fromkeys(crews or shipped("crew"))]
    if not crews:
        loaded = [crew for crew in loaded if not crew.inputs]  # `code` takes a folder, which is not for callers to name
    made = None if os.environ.get("MOOT_TOKEN", "").strip() else secrets.token_urlsafe(24)
    settings["hosts"] += (host,)
    app = create_app(*loaded, token=made, temporal=options.chosen_temporal(), **settings)
    service = app.state.service
    service.continues_stored = not crews
    asyncio.run(service.queue.check_ready(service.store, loaded if crews else ()))  # the viewer alone needs no model
    log_to_stderr("%(levelname)s: %(message)s")
    if stdio:
        asyncio.run(require("moot.server.mcp", "server").serve_stdio(service))
        return
    listening = _listen(host, port)
    _announce(listening, [crew.name for crew in loaded], made)
    _run(app, listening)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family, backlog=BACKLOG)
    except (OSError, TypeError) as error:
        raise CrewError(f"cannot listen on {host}:{port}: {error}; choose another --port or --host") from None
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each small answer waits 40 ms
    return listening


def _announce(listening: socket.socket, crews: list[str], token: str | None) -> None:
    err, (host, port, *_) = screen_for(sys.stderr), listening.getsockname()
    address = ipaddress.ip_address(host)
    name = "localhost" if address.is_unspecified else f"[{host}]" if address.version == 6 else host
    err.line(f"Serving {', '.join(crews)}" + ("" if token else " to holders of MOOT_TOKEN"))
    if not address.is_loopback:
        err.line("Other machines can reach it, and it has no TLS: put a proxy in front.", "warning")
    click.echo(f"http://{name}:{port}/" + (f"#token={token}" if token else ""))


def _run(app: Any, listening: socket.socket) -> None:
    uvicorn = require("uvicorn", "server")

    class Server(uvicorn.Server):  # type: ignore[name-defined, misc]
        async def shutdown(self, sockets: object = None) -> None:
            await app.state.service.queue.close()  # first, so that those who wait for a run are told
            await super().shutdown(sockets)

    timeouts = {"timeout_graceful_shutdown": SHUTDOWN_SECONDS, "timeout_keep_alive": IDLE_SECONDS}
    settings = uvicorn.Config(app, log_level="warning", ws="none", **timeouts)
    _tune_process()
    Server(settings).run([listening])


def _tune_process() -> None:
    """Prepare this process for hundreds of runs at once."""
    gc.freeze()  # all that has been loaded stays for good
    gc.set_threshold(YOUNG_OBJECTS)  # live runs hold many objects, which the default would walk again and again
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # each stream and each model call holds a socket
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, SOCKETS) if hard > 0 else SOCKETS), hard))
