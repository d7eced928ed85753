"""Servers in processes of their own."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def started(*command: object, **options) -> Iterator[tuple[subprocess.Popen, str]]:
    """A server's process, and the URL that it prints as its first line. It is killed at the end."""
    words = list(map(str, command))
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            url = process.stdout.readline().strip().rstrip("/")
            if not url:
                sys.exit(f"this server did not start: {' '.join(words)}")
            yield process, url
        finally:
            process.kill()
