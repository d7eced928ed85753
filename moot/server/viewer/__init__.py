"""The viewer's files, and the routes that only it needs. These are not part of the public API."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from fastapi import APIRouter, HTTPException, Response

from moot.server.gate import Calling
from moot.server.viewer import evals, runs

MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
    "txt": "text/plain",
}
HEADERS = {
    # With trusted types required, the browser turns a string into markup only for the sanitiser.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types dompurify",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}

pages = APIRouter(include_in_schema=False)
router = APIRouter(prefix="/viewer", tags=["viewer (may change)"])
router.include_router(runs.router)
router.include_router(evals.router)


@pages.get("/")
async def index() -> Response:
    """The page."""
    return await static("index.html")


@pages.get("/static/{name}")
async def static(name: str) -> Response:
    """One of the page's files, or of its libraries'."""
    shipped = [file for folder in ("static", "vendor") for file in files("moot.server").joinpath(folder).iterdir()]
    for file in [*shipped, files("moot.views").joinpath("page.css")]:
        if file.name == name and (media_type := MEDIA_TYPES.get(name.rpartition(".")[2])):
            return Response(file.read_bytes(), headers=HEADERS, media_type=media_type)
    raise HTTPException(404, "there is no such file")


@router.get("/me")
async def get_caller(caller: Calling) -> dict[str, Any]:
    """What the caller's token allows."""
    return vars(caller)
