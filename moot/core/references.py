"""Fields that point outside a crew file, at code or at a path."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator

from moot.core.plugins import load_code, reference_to
from moot.core.settings import folder


def resolve_code(value: Any) -> Any:
    """The object that a reference names. Any other value is the object already."""
    return load_code(value, folder()) if isinstance(value, str) else value


def resolve_function(value: Any) -> Any:
    """As `resolve_code`, for something that must be callable."""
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
"""The type of a field that names a function, as `./file.py:name` or `package.module:name`."""
LocalPath = Annotated[Path, PlainValidator(_path, json_schema_input_type=str), PlainSerializer(str, return_type=str)]
"""The type of a field that holds a path. It is made absolute at load, from the folder of the file that names it."""
