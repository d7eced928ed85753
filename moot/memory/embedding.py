"""Turns text into vectors: on this machine with fastembed, or with a provider's embedding model."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from moot.core.concurrency import call_off_loop
from moot.core.errors import CrewError, ModelError, describe
from moot.core.plugins import require
from moot.memory.meter import Meter
from moot.memory.settings import DEFAULT_EMBEDDINGS
from moot.models.backoff import backoff
from moot.models.model import Model
from moot.models.pool import ProviderPool
from moot.models.provider import CountedVectors

LONGEST_TEXT = 4000  # characters; within every provider's limit, and more than small models read
_registering = threading.Lock()


class Embedder:
    """One embedding model. Its vectors are stored under `name`."""

    def __init__(self, model: Model, pool: ProviderPool, meter: Meter | None = None) -> None:
        self._model, self._pool, self._meter = model, pool, meter
        self.name = f"{model.name} at {model.base_url}" if model.base_url else model.name

    async def open(self) -> None:
        """Load the model, or connect to it. Raises CrewError for a missing extra, key or model."""
        await call_off_loop(require, "numpy", "embeddings")
        await (self._local() if self._model.provider == "local" else self._pool.get(self._model))

    async def embed(self, texts: Sequence[str]) -> list[bytes]:
        """A float32 vector of unit length for each."""
        import numpy as np

        clipped = [text[:LONGEST_TEXT] for text in texts]
        if self._model.provider == "local":
            engine = await self._local()
            rows = await call_off_loop(lambda: list(engine.embed(clipped, batch_size=16)))
        else:
            rows = await self._hosted(clipped)
        vectors = np.asarray(rows, np.float32)
        if not np.isfinite(vectors).all():  # they would be stored, and spoil every later search
            raise ModelError(f"no embeddings from {self._model.name}: it gave numbers that are not finite")
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
        return [vector.tobytes() for vector in vectors]

    async def _local(self) -> Any:
        key, shared = (Embedder, self.name), self._pool.shared
        if key not in shared:
            async with self._pool.lock(key):
                shared[key] = shared.get(key) or await call_off_loop(_load, self._model.id)
        return shared[key]

    async def _hosted(self, texts: list[str]) -> list[list[float]]:
        model, retries = self._model, 0
        provider, limiter = await self._pool.get(model)
        while True:
            await limiter.enter(model.concurrency, model.rpm)
            try:
                paying = self._meter.paying(model, texts) if self._meter else nullcontext()
                async with paying as charge, asyncio.timeout(model.timeout):
                    vectors = await provider.embed(texts)
                    if charge and isinstance(vectors, CountedVectors):
                        charge.reported_tokens = vectors.input_tokens
                    return vectors
            except ModelError as error:
                failure = error
            except TimeoutError:
                failure = ModelError("it timed out", retry=True)
            finally:
                limiter.leave()
            if (wait := backoff(failure, model, retries)) is None:
                raise ModelError(f"no embeddings from {model.name}: {failure}")
            retries += 1
            await asyncio.sleep(wait)


def _load(name: str) -> Any:
    require("onnxruntime", "embeddings").disable_telemetry_events()
    engine = require("fastembed", "embeddings").TextEmbedding
    described = require("fastembed.common.model_description", "embeddings")
    with _registering:
        known = [each["model"] for each in engine.list_supported_models()]
        if name not in known and f"local:{name}" == DEFAULT_EMBEDDINGS:
            sources, pooling = described.ModelSource(hf=name), described.PoolingType.MEAN
            engine.add_custom_model(name, pooling, True, sources, dim=384, model_file="onnx/model.onnx")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "moot", "embeddings")
    try:
        return engine(name, cache_dir=str(cache))
    except Exception as error:  # from the hub, or from a name that fastembed does not list
        raise CrewError(f"cannot load the embedding model {name}: {describe(error)}") from None
