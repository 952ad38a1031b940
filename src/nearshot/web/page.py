"""The labelling page's server. Its files and its routes all lie under its token."""

from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import HTTPConnection

from nearshot.errors import NearshotError
from nearshot.labelling.storage.database import NotSavedError
from nearshot.labelling.storage.label_store import ChangedElsewhereError
from nearshot.web.guards import Guard, is_same, names_this_machine
from nearshot.web.page_routes import routes
from nearshot.web.page_schema import Refusal
from nearshot.web.rows import saved_entry
from nearshot.web.views import Views

_STATIC = Path(__file__).with_name("static")
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def page(views: Views, token: str, raw: bool) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.views, app.state.raw = views, raw
    app.include_router(routes, prefix=f"/{token}/api")
    paths = (path for suffix in _TYPES for path in _STATIC.rglob(f"*.{suffix}"))
    static = {path.relative_to(_STATIC).as_posix(): path.read_bytes() for path in paths}

    @app.get(f"/{token}/{{name:path}}")
    async def asset(name: str) -> Response:
        if (name := name or "index.html") not in static:
            raise HTTPException(404)
        return Response(static[name], media_type=_TYPES[name.rpartition(".")[2]])

    @app.exception_handler(NearshotError)
    async def refuse(_: Request, error: NearshotError) -> Response:
        status = 507 if isinstance(error, NotSavedError) else 422
        return _refusal(Refusal(detail=views.spell(error.args)), status)

    @app.exception_handler(ChangedElsewhereError)
    async def refuse_stale(_: Request, error: ChangedElsewhereError) -> Response:
        changed = [saved_entry(row, entry) for row, entry in error.entries.items()]
        return _refusal(Refusal(detail=str(error), changed=changed), 409)

    @app.exception_handler(RequestValidationError)
    async def refuse_field(_: Request, error: RequestValidationError) -> Response:
        """Name the field only. FastAPI would echo its value, and JSON cannot hold a NaN."""
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        return _refusal(Refusal(detail=f"{field}: {first['msg']}."), 422)

    def check(request: HTTPConnection) -> None:
        own = f"http://{request.headers.get('host')}"
        if not names_this_machine(request) or request.headers.get("origin", own) != own:
            raise HTTPException(403, "Only the page itself, on this machine, may ask.")
        if not is_same(request.scope["path"][1:].partition("/")[0], token):
            raise HTTPException(403, "Open the whole address that `nearshot label` printed last.")

    app.add_middleware(Guard, check=check, headers=_HEADERS)
    return app


def _refusal(refusal: Refusal, status: int) -> Response:
    return JSONResponse(refusal.model_dump(), status)
