"""Fields that point outside a crew file, at code or at a path."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from moot.plugins import load_code, reference_to
from moot.settings import folder


def resolve_code(value: Any) -> Any:
    return load_code(value, folder()) if isinstance(value, str) else value


def resolve_function(value: Any) -> Any:
    if not callable(code := resolve_code(value)):
        raise ValueError("expected a function, as ./file.py:name")
    inspect.signature(code)  # raises ValueError for a built-in that has none
    return code


def _path(value: Any) -> Path:
    if not isinstance(value, str | int | Path) or not str(value).strip() or "\0" in str(value):
        raise ValueError("expected a path, such as ./docs")
    try:
        return (folder() / Path(str(value)).expanduser()).resolve()
    except (OSError, RuntimeError) as error:
        raise ValueError(f"cannot use this path: {error}") from None


Function = Annotated[
    Callable[..., Any], PlainValidator(resolve_function, json_schema_input_type=str), PlainSerializer(reference_to)
]
# Made absolute at load, from the folder of the file that names it.
LocalPath = Annotated[Path, PlainValidator(_path, json_schema_input_type=str), PlainSerializer(str, return_type=str)]
