"""A released import path, kept alive. The code is in `moot.journal.budget`."""

from moot.journal.budget import Budget

__all__ = ["Budget"]
