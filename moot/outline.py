"""A released import path, kept alive. The code is in `moot.engine.outline`."""

from moot.engine.outline import Turn

__all__ = ["Turn"]
