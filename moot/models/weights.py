"""Finds the GGUF file that a `local:` name stands for, and downloads it the first time."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from moot.errors import CrewError, unknown
from moot.plugins import require

TINY = "tiny"
TINY_REPO = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY_REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w./-]+))?", re.ASCII)
PART = re.compile(r"(?:-\d{5}-of-(?P<count>\d{5}))?\.gguf$", re.IGNORECASE)
QUANT = re.compile(r"(?<=[-.])(?:UD-)?(?:[IT]?Q\d|B?F\d\d|(?:MX)?FP\d)\w*$", re.IGNORECASE)
FORMS = "write local:tiny, local:OWNER/REPO:QUANT (such as local:Qwen/Qwen3-4B-GGUF:Q4_K_M) or local:./FILE.gguf"


def find_weights(name: str) -> Path:
    try:
        if name == TINY:
            return _tiny()
        hub = HUB_NAME.fullmatch(name)
        if hub and (hub["quant"] or not PART.search(name)):
            return _from_hub(hub["repo"], hub["quant"] or "")
        if PART.search(name) or name.startswith((".", "~")) or Path(name).is_absolute():
            return _from_disk(Path(name).expanduser().resolve())
    except (OSError, ValueError, RuntimeError) as error:
        raise CrewError(f"cannot get local:{name}: {error}") from None
    raise CrewError(f"local:{name} names no model; {FORMS}")


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "moot" / "models"


def _from_disk(path: Path) -> Path:
    if not path.is_file():
        raise CrewError(f"{unknown('model file', path.name, [f.name for f in path.parent.glob('*.gguf')])} ({path})")
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise CrewError(f"{path} is not a GGUF file; {FORMS}")
    return path


def _tiny() -> Path:
    target = _cache() / "SmolLM2-135M-Instruct-Q8_0.gguf"
    if not target.exists():
        with _turn_to_fetch(target):
            if not target.exists():
                _make_tiny(target)
    return target


def _make_tiny(target: Path) -> None:
    converter = require("moot.models.convert", "local")
    scratch = target.with_suffix(".partial")
    _say(f"Downloading {TINY_REPO} (270 MB), once")
    with _hub(TINY_REPO) as hub:
        hub.model_info(TINY_REPO)  # with no network this fails at once, where a download keeps trying
        for source in converter.SOURCES:
            hub.hf_hub_download(TINY_REPO, source, revision=TINY_REVISION, local_dir=scratch)
    _say(f"Converting it to {target}")
    converter.convert(scratch, scratch / target.name)
    (scratch / target.name).replace(target)
    shutil.rmtree(scratch)


def _from_hub(repo: str, quant: str) -> Path:
    folder = _cache() / repo

    def downloaded() -> list[str] | None:
        return _choices(file.relative_to(folder).as_posix() for file in folder.rglob("*")).get(quant.upper())

    if files := downloaded():
        return folder / files[0]
    with _turn_to_fetch(folder), _hub(repo) as hub:
        if not (files := downloaded()):
            files = _choose(repo, quant, (file.rfilename for file in hub.model_info(repo).siblings or ()))
            for file in files:
                _say(f"Downloading {repo}/{file} to {folder}")
                hub.hf_hub_download(repo, file, local_dir=folder)  # it gets its name only when it is whole
    return folder / files[0]


def _choose(repo: str, quant: str, listing: Iterable[str]) -> list[str]:
    choices = _choices(listing)
    if not choices:
        raise CrewError(f"{repo} holds no GGUF model; such a repository's name usually ends in -GGUF")
    if quant.upper() in choices:
        return choices[quant.upper()]
    shortest = {files[0]: name for name, files in sorted(choices.items(), key=lambda each: -len(each[0]))}
    problem = f"{repo} has no quantisation '{quant}'" if quant else f"name a quantisation, as in local:{repo}:QUANT"
    raise CrewError(f"{problem}; choose from {', '.join(sorted(shortest.values()))}")


def _choices(listing: Iterable[str]) -> dict[str, list[str]]:
    """The files of each whole model, under its full name and, unless another shares it, its quantisation."""
    parts: dict[str, list[str]] = {}
    for file in sorted(listing):
        if PART.search(file) and "mmproj" not in file.lower():  # a projector for images is not a model
            parts.setdefault(PART.sub("", file).upper(), []).append(file)
    whole = {name: files for name, files in parts.items() if len(files) >= int(PART.findall(files[0])[0] or 1)}
    quants = [(quant, files) for name, files in whole.items() for quant in QUANT.findall(name)]
    return whole | {quant: files for quant, files in quants if sum(quant == other for other, _ in quants) == 1}


@contextmanager
def _turn_to_fetch(target: Path) -> Iterator[None]:
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        yield


@contextmanager
def _hub(repo: str) -> Iterator[Any]:
    hub = require("huggingface_hub", "local")
    try:
        yield hub
    except CrewError:
        raise
    except Exception as error:  # which ones its HTTP client raises differs from version to version
        cause = error.__cause__ if isinstance(error, hub.errors.LocalEntryNotFoundError) else error
        status = getattr(getattr(cause, "response", None), "status_code", None)
        if status in (401, 403, 404):
            problem = f"the hub refused (HTTP {status}); check the name, and set HF_TOKEN if it is gated or private"
        elif isinstance(error, OSError) and error.errno:
            problem = str(error)
        else:
            detail = str(cause or error).strip().partition("\n")[0]
            problem = f"cannot reach the hub ({detail}); check the connection, or name a file as local:./FILE.gguf"
        raise CrewError(f"cannot download {repo}: {problem}") from None


def _say(progress: str) -> None:
    print(progress, file=sys.stderr, flush=True)
