"""Finds the GGUF file that a `local:` name stands for, and downloads it the first time."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from moot.core.errors import CrewError, unknown
from moot.core.plugins import require

TINY, SMALL = "tiny", "small"
REQUIRED_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
OPTIONAL_FILES = ("chat_template.jinja", "generation_config.json")
SAFETENSORS = re.compile(r"model(-\d+-of-\d+)?\.safetensors")
HUB_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w./-]+))?", re.ASCII)
PART = re.compile(r"(?:-\d{5}-of-(?P<count>\d{5}))?\.gguf$", re.IGNORECASE)
QUANT = re.compile(r"(?<=[-.])(?:UD-)?(?:[IT]?Q\d|B?F\d\d|(?:MX)?FP\d)\w*$", re.IGNORECASE)
FORMS = (
    "write local:small, local:tiny, local:OWNER/REPO for safetensors, local:OWNER/REPO:QUANT for a GGUF (such as "
    "local:Qwen/Qwen3-4B-GGUF:Q4_K_M) or local:./FILE.gguf"
)


@dataclass(frozen=True)
class Source:
    """A repository of safetensors. `stem` begins the path of its GGUF file in the cache."""

    repo: str
    stem: str
    revision: str | None = None


NAMED = {
    TINY: Source(
        "HuggingFaceTB/SmolLM2-135M-Instruct", "SmolLM2-135M-Instruct", "12fd25f77366fa6b3b4b768ec3050bf629380bac"
    ),
    SMALL: Source(
        "HuggingFaceTB/SmolLM2-1.7B-Instruct", "SmolLM2-1.7B-Instruct", "31b70e2e869a7173562077fd711b654946d38674"
    ),
}


def find_weights(name: str) -> Path:
    """The GGUF file for what follows `local:`, downloaded if need be. Raises CrewError."""
    try:
        for short_name, source in NAMED.items():
            if name in (short_name, source.repo):
                return _converted(source)
        hub = HUB_NAME.fullmatch(name)
        if hub and hub["quant"]:
            return _from_hub(hub["repo"], hub["quant"])
        if hub and not PART.search(name):
            return _converted(Source(name, stem=name))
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


def _converted(source: Source) -> Path:
    target = _cache() / f"{source.stem}-Q8_0.gguf"
    if not target.exists():
        with _download_lock(target):
            if not target.exists():
                _download_and_convert(source, target)
    return target


def _download_and_convert(source: Source, target: Path) -> None:
    converter = require("moot.models.local.convert", "local")
    scratch = target.with_suffix(".partial")  # an interrupted download goes on from what is here

    def download(files: list[str]) -> None:
        with _hub(source.repo) as hub:
            for file in files:
                hub.hf_hub_download(source.repo, file, revision=source.revision, local_dir=scratch)

    listing = _list_files(source.repo)  # with no network this fails at once, where a download keeps trying
    tensors = [file for file in listing if SAFETENSORS.fullmatch(file)]
    if not tensors:
        _choose(source.repo, "", listing)  # raises, and lists the GGUF files
    try:
        if missing := [file for file in REQUIRED_FILES if file not in listing]:
            raise ValueError(f"it has no {missing[0]}")
        download([file for file in listing if file in REQUIRED_FILES + OPTIONAL_FILES])
        converter.check(scratch)  # before the gigabytes
        _say(f"Downloading {source.repo}, once")
        download(tensors)
        _say(f"Converting it to {target}")
        converter.convert(scratch, scratch / target.name)
    except (ValueError, LookupError) as error:
        shutil.rmtree(scratch, ignore_errors=True)
        problem = f"its files lack {error}" if isinstance(error, KeyError) else error
        remedy = "name a GGUF of it, as local:OWNER/REPO:QUANT"
        raise CrewError(f"cannot convert {source.repo}: {problem}; {remedy}") from None
    (scratch / target.name).replace(target)
    shutil.rmtree(scratch)


def _list_files(repo: str) -> list[str]:
    with _hub(repo) as hub:
        return [file.rfilename for file in hub.model_info(repo).siblings or ()]


def _from_hub(repo: str, quant: str) -> Path:
    folder = _cache() / repo

    def downloaded() -> list[str] | None:
        return _choices(file.relative_to(folder).as_posix() for file in folder.rglob("*")).get(quant.upper())

    if files := downloaded():
        return folder / files[0]
    with _download_lock(folder), _hub(repo) as hub:
        if not (files := downloaded()):
            files = _choose(repo, quant, _list_files(repo))
            for file in files:
                _say(f"Downloading {repo}/{file} to {folder}")
                hub.hf_hub_download(repo, file, local_dir=folder)  # it gets its name only when it is whole
    return folder / files[0]


def _choose(repo: str, quant: str, listing: list[str]) -> list[str]:
    choices = _choices(listing)
    if not choices:
        if any(SAFETENSORS.fullmatch(file) for file in listing):
            raise CrewError(f"{repo} holds safetensors and no GGUF; write local:{repo} to have them converted")
        raise CrewError(f"{repo} holds no GGUF model and no safetensors")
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
def _download_lock(target: Path) -> Iterator[None]:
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
