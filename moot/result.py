"""A released import path, kept alive. The code is in `moot.core.result`."""

from moot.core.result import Result

__all__ = ["Result"]
