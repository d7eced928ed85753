"""`moot show`."""

from __future__ import annotations

import sys

import click

from moot.cli import options, outcome
from moot.cli.follow import result_and_scope
from moot.cli.runner import with_runtime
from moot.cli.screen import Screen, print_json, screen_for
from moot.core.messages import plain
from moot.core.result import Result
from moot.runtime.runtime import Runtime
from moot.views.html import run_html
from moot.views.markdown import run_markdown
from moot.views.transcript import Transcript

DOCUMENTS = {"md": run_markdown, "html": run_html}


@click.command()
@options.run
@click.option("--calls", is_flag=True, help="Show each model call and tool call too.")
@click.option(
    "--format",
    type=click.Choice(["text", *DOCUMENTS, "jsonl"]),
    help="Export it: as Markdown, as a page that needs no other file, or as every message in JSON, one a line.",
)
@options.scope
@options.store
@click.option("--json", is_flag=True, help="Short for --format jsonl.")
def show(run: str, calls: bool, format: str | None, scope: str | None, store: str | None, json: bool) -> None:
    """Print the transcript of RUN, and how it stands. The start of its id will do."""
    if json and format not in (None, "jsonl"):
        raise click.UsageError(f"--json and --format {format} ask for different things; keep one")

    async def read(runtime: Runtime) -> tuple[Result, str | None]:
        return await result_and_scope(runtime, await runtime.find(run, scope=scope))

    result, its_scope = with_runtime(read, store)
    if json or format == "jsonl":
        for message in result.messages:
            print_json(plain(message))
        return
    if format in DOCUMENTS:
        Screen(sys.stdout).answer(DOCUMENTS[format](result, calls=calls))
        return
    out, transcript = screen_for(sys.stdout), Transcript(result.messages)
    pending = {request.id for request in result.pending}  # these are shown at the end
    for message in result.messages:
        if message.id not in pending:
            for entry in transcript.record(message, calls=calls):
                out.entry(entry)
    if result.status == "done":
        out.conclusion(result.output)
    outcome.warnings(out, result.warnings)
    outcome.headline(out, result)
    if result.status != "done":
        outcome.unfinished(out, result, store, its_scope)
