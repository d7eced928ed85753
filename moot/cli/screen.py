"""Where output goes: the screen that suits a stream, and the log."""

from __future__ import annotations

import logging
import os
import sys
from typing import Any, TextIO

from moot.cli.plain_screen import Screen as Screen
from moot.views.text import clean


def screen_for(stream: TextIO) -> Screen:
    """A terminal's screen if the stream is one, and otherwise the plain kind, which does not import rich."""
    if stream.isatty() and os.environ.get("TERM") != "dumb":
        from moot.cli.terminal import Terminal

        return Terminal(stream)
    return Screen(stream)


def print_json(value: Any, indent: int | None = None) -> None:
    """Write a value to standard output as JSON, with no colour even on a terminal."""
    Screen(sys.stdout).json(value, indent)


def log_to_stderr(format: str) -> None:
    """Send the log to standard error, with nothing in it that a terminal would obey."""
    handler = logging.StreamHandler()
    handler.setFormatter(_CleanFormatter(format))
    logging.basicConfig(handlers=[handler])


class _CleanFormatter(logging.Formatter):
    """For a log whose errors may quote a model."""

    def format(self, record: logging.LogRecord) -> str:
        """The record as clean text."""
        return clean(super().format(record))
