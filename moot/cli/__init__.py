"""The command line. A command's module is imported only when that command is used."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from keyword import iskeyword
from pathlib import Path
from typing import Any

import click

from moot.errors import CrewError, MootError, StoreError, unknown
from moot.export.text import clean

# To add a command, write a click command of that name in a module of this package, and list it here.
COMMANDS = {
    "run": ("starting", "Run a crew on a task."),
    "debate": ("starting", "Debate a motion with the ready crew."),
    "eval": ("evaluating", "Score a crew on cases, and see whether it beats one agent."),
    "init": ("authoring", "Write a working crew to edit."),
    "import": ("importing", "Write a crew file from a CrewAI project or an AutoGen team."),
    "check": ("authoring", "Find a crew's faults, unsafe flows and cost, with no model and no key."),
    "schema": ("authoring", "Print the crew file's JSON Schema, for editors."),
    "runs": ("browsing", "List runs, or sum up how each crew has done."),
    "show": ("browsing", "Read a run, or export it."),
    "replay": ("repeating", "Play a run again from its journal, with no network."),
    "fork": ("repeating", "Branch a run, with another model or an edited message."),
    "resume": ("steering", "Continue a run that is not done."),
    "cancel": ("steering", "Stop a run, wherever it runs."),
    "approve": ("steering", "Allow what a run waits for, and continue it."),
    "deny": ("steering", "Refuse what a run waits for, and continue it."),
    "answer": ("steering", "Answer a run's question, and continue it."),
    "memory": ("curating", "List, search, forget or export memories, or erase a scope."),
    "store": ("keeping", "Copy a SQLite store into Postgres, or prune old runs."),
    "worker": ("working", "Work on the runs that Temporal hands out."),
    "serve": ("serving", "Serve crews over HTTP and MCP, with a viewer."),
    "token": ("serving", "Make a server's token for one scope."),
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        if name not in COMMANDS:
            ctx.fail(unknown("command", name, COMMANDS))
        module = import_module(f"moot.cli.{COMMANDS[name][0]}")
        command: click.Command = getattr(module, name + "_" * iskeyword(name))
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            vars(error)["message"] = clean(error.message)  # it may quote an argument
            raise
        except MootError as error:
            for fault in error.faults if isinstance(error, CrewError) else [error]:
                click.echo(f"error: {clean(str(fault))}", err=True)
            ctx.exit(1 if isinstance(error, StoreError) else 2)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)


@click.group("moot", cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="moot", message="moot %(version)s")
def main() -> None:
    """Run crews of agents that debate, plan and vote.

    \b
    Try:  moot debate "Cities should ban cars from their centres"
    """
    if (settings := Path(".env")).is_file():
        from dotenv import load_dotenv

        try:
            load_dotenv(settings, encoding="utf-8-sig")
        except OSError as error:
            raise CrewError(f"cannot read .env: {error.strerror}") from None
        except ValueError:
            raise CrewError("cannot read .env: save it as UTF-8 text") from None
