"""Reads safetensors files a few rows at a time. The `safetensors` package cannot give BF16 without torch."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

STORED_AS = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
HEADER_SIZE_BYTES = 8


@dataclass(frozen=True)
class Tensor:
    """Where one tensor is stored, and in what form."""

    name: str
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self, rows: int) -> Iterator[NDArray[np.float32]]:
        """Its values, at most so many rows at a time."""
        with self.file.open("rb") as file:
            file.seek(self.offset)
            for first in range(0, self.shape[0], rows):
                shape = (min(rows, self.shape[0] - first), *self.shape[1:])
                values = np.fromfile(file, STORED_AS[self.dtype], math.prod(shape)).reshape(shape)
                if self.dtype == "BF16":  # the upper half of a float32
                    yield (values.astype(np.uint32) << 16).view(np.float32)
                else:
                    yield values.astype(np.float32)


def list_tensors(path: Path) -> list[Tensor]:
    """The tensors in a safetensors file. Raises ValueError if it is damaged, or holds a type that we cannot read."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = HEADER_SIZE_BYTES + int.from_bytes(file.read(HEADER_SIZE_BYTES), "little")
        if start > size:
            raise ValueError(f"{path.name} is not a safetensors file")
        header = json.loads(file.read(start - HEADER_SIZE_BYTES))
    header.pop("__metadata__", None)
    tensors = []
    for name, entry in header.items():
        first, end = entry["data_offsets"]
        if entry["dtype"] not in STORED_AS:
            raise ValueError(f"its tensor {name} is {entry['dtype']}, and only {', '.join(STORED_AS)} are converted")
        if start + end > size:
            raise ValueError(f"{path.name} is incomplete")
        tensors.append(Tensor(name, path, start + first, entry["dtype"], tuple(entry["shape"])))
    return tensors
