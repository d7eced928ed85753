"""MkDocs hooks. They write the API reference, and bring in the files outside docs/ that a page links to."""

import ast
import logging
import posixpath
import re
import shutil
import tomllib
from functools import cache
from pathlib import Path

from mkdocs.plugins import event_priority
from mkdocs.structure.files import File

ROOT = Path(__file__).parents[2]
PINNED = (ROOT / "tests/public_api.txt").read_text("utf-8")
OUTSIDE = "repository"  # the site's folder for files that are not in docs/
FENCE_OR_LINK = re.compile(r"^```.*?^```|\]\((?!\w+:)(?P<path>[^)#\s]+)", re.MULTILINE | re.DOTALL)

log = logging.getLogger("mkdocs.hooks")


@event_priority(100)  # before mkdocstrings looks for its paths
def on_config(config):
    """The docstrings are read without importing, so folders such as protocols/ must lie where they are installed."""
    folders = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["setuptools"]["package-dir"]
    shutil.rmtree(ROOT / "build/api", ignore_errors=True)
    for package, folder in sorted(folders.items()):
        target = ROOT.joinpath("build/api", *package.split("."))
        shutil.copytree(ROOT / folder, target, ignore=shutil.ignore_patterns("__pycache__"))


def on_files(files, config):
    pending = [f"docs/{file.src_uri}" for file in files.documentation_pages()]
    while pending:
        for path in linked_from(pending.pop()):
            if not path.startswith("docs/") and (ROOT / path).is_file() and site_path(path) not in files.src_uris:
                files.append(File.generated(config, site_path(path), content=as_page(path)))
                if path.endswith(".md"):
                    pending.append(path)
    for module, names in public_names().items():
        files.append(File.generated(config, f"api/{module}.md", content=api_page(module, names)))
    return files


def on_page_markdown(markdown, page, config, files):
    """Links are written to work in a clone. Point each at the place that its target has in the site."""
    here = page.file.src_uri
    if here == "api.md":
        markdown = re.sub(r"^\| `(moot[.\w]*)`", r"| [`\1`](api/\1.md)", markdown, flags=re.MULTILINE)
    if here.startswith("api/"):
        return markdown
    source = here.removeprefix(f"{OUTSIDE}/") if here.startswith(f"{OUTSIDE}/") else f"docs/{here}"

    def moved(match):
        if not match["path"]:
            return match[0]
        return "](" + posixpath.relpath(site_path(resolve(source, match["path"])), posixpath.dirname(here) or ".")

    return FENCE_OR_LINK.sub(moved, markdown)


def on_post_build(config):
    """mkdocstrings passes over a member that it cannot find, so look for each one in what it wrote."""
    for module, names in public_names().items():
        html = Path(config.site_dir, "api", module, "index.html").read_text("utf-8")
        for name, members in names.items():
            for path in (f"{module}.{name}", *(f"{module}.{name}.{member}" for member in members)):
                if f'id="{path}"' not in html:
                    log.warning("the API reference lacks %s", path)


def resolve(page, link):
    return posixpath.normpath(posixpath.join(posixpath.dirname(page), link))


def linked_from(page):
    """What a page links to. Like the page itself, each is a path from the root of the repository."""
    matches = FENCE_OR_LINK.finditer((ROOT / page).read_text("utf-8"))
    return [resolve(page, match["path"]) for match in matches if match["path"]]


def site_path(path):
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"{OUTSIDE}/{path.removesuffix('.md')}.md"


def as_page(path):
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".md"):
        return text
    language = {".ipynb": "json"}.get(Path(path).suffix, Path(path).suffix.lstrip("."))
    return f"---\nsearch: {{exclude: true}}\n---\n# `{path}`\n\n``````{language}\n{text}\n``````\n"


def public_names():
    """The pinned names, as {module: {name: members}}."""
    paths = set(re.findall(r"^(?:async )?(moot\.[\w.]+)", PINNED, re.MULTILINE))
    modules = {}
    for path in sorted(paths, key=str.lower):
        owner, _, name = path.rpartition(".")
        if owner in paths:
            module, _, parent = owner.rpartition(".")
            modules[module][parent].append(name)
        else:
            modules.setdefault(owner, {})[name] = []
    return dict(sorted(modules.items()))


@cache
def typed_classes():
    """Those with an `__init__` under `if TYPE_CHECKING:`. Most others, such as `Handle`, are not for users to make."""
    names = set()
    for file in ROOT.glob("build/api/**/*.py"):
        for node in ast.parse(file.read_text("utf-8")).body:
            if isinstance(node, ast.ClassDef):
                guarded = [part.body[0] for part in node.body if isinstance(part, ast.If)]
                if any(getattr(first, "name", "") == "__init__" for first in guarded):
                    names.add(node.name)
    return names


def api_page(module, names):
    parts = [f"# {module}", f"::: {module}\n    options: {{members: false, show_root_heading: false}}"]
    for name, members in names.items():
        options = f"members: {members or 'false'}, merge_init_into_class: {name in typed_classes()}"
        parts.append(f"::: {module}.{name}\n    options: {{{options}}}")
    return "\n\n".join(parts) + "\n"
