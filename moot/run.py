"""A released import path, kept alive. The code is in `moot.engine.run`."""

from moot.engine.run import Run

__all__ = ["Run"]
