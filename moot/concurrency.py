"""A released import path, kept alive. The code is in `moot.core.concurrency`."""

from moot.core.concurrency import gather

__all__ = ["gather"]
