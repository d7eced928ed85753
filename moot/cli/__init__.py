"""The command line. A command's module is imported only when that command is used."""

from __future__ import annotations

import io
import sys
from importlib import import_module
from keyword import iskeyword
from pathlib import Path
from typing import Any

import click

from moot.core.errors import CrewError, MootError, StoreError, unknown
from moot.views.text import clean

# To add a command, write a click command in a module of the same name, and list it here.
COMMANDS = {
    "run": "Run a crew on a task.",
    "chat": "Hold a conversation with a crew.",
    "debate": "Debate a motion with the ready crew.",
    "eval": "Score a crew on cases, and see whether it beats one agent.",
    "tune": "Find the cheapest crew that is good enough.",
    "init": "Write a working crew to edit.",
    "import": "Write a crew file from a CrewAI project or an AutoGen team.",
    "check": "Find a crew's faults, unsafe flows and cost, with no model and no key.",
    "schema": "Print the crew file's JSON Schema, for editors.",
    "runs": "List runs, or sum up how each crew has done.",
    "show": "Read a run, or export it.",
    "replay": "Play a run again from its journal, with no network.",
    "fork": "Branch a run, with another model or an edited message.",
    "resume": "Continue a run that is not done.",
    "steer": "Send a message to a run that is under way.",
    "cancel": "Stop a run, wherever it runs.",
    "approve": "Allow what a run waits for, and continue it.",
    "deny": "Refuse what a run waits for, and continue it.",
    "answer": "Answer a run's question, and continue it.",
    "diff": "Print the changes that a run has made to its workspace.",
    "apply": "Make those changes in your own folder.",
    "threads": "List, read or delete conversations.",
    "memory": "List, search, forget or export memories, or erase a scope.",
    "store": "Copy a SQLite store into Postgres, or prune old runs.",
    "worker": "Work on the runs that Temporal hands out.",
    "serve": "Serve crews over HTTP, MCP, A2A and AG-UI, with a viewer.",
    "token": "Make a server's token for one scope.",
}


class Commands(click.Group):
    """The group of all commands, which imports each only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Their names, in the order of the help."""
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command:
        """Import a command, or fail with the nearest name."""
        if name not in COMMANDS:
            ctx.fail(unknown("command", name, COMMANDS))
        identifier = f"{name}_" if iskeyword(name) else name
        command: click.Command = getattr(import_module(f"moot.cli.{identifier}"), identifier)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List them for the help, without importing any."""
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        """Run a command, and turn our errors into a message and an exit code."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except click.ClickException as error:
            vars(error)["message"] = clean(error.message)  # it may quote an argument
            raise
        except MootError as error:
            faults = error.faults if isinstance(error, CrewError) else [error]
            for fault in faults:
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
