"""A released import path, kept alive. The code is in `moot.runtime.handle`."""

from moot.runtime.handle import Handle

__all__ = ["Handle"]
