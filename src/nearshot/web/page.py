"""The labelling page's server. Its files and its routes all lie under a secret token."""

from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.requests import HTTPConnection

from nearshot.errors import NearshotError
from nearshot.labelling.storage.database import NotSavedError
from nearshot.labelling.storage.label_store import ChangedElsewhereError
from nearshot.web.guards import Guard, has_loopback_host, is_same_token
from nearshot.web.page_routes import routes
from nearshot.web.page_schema import Refusal
from nearshot.web.rows import describe_entry
from nearshot.web.views import Views

_STATIC_FOLDER = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_page_app(views: Views, token: str, raw: bool) -> FastAPI:
    """Build the web application that serves the labelling page for the job behind `views`.

    It answers only requests that have a loopback Host, no Origin but its own, and a path that
    starts with the secret `token`. With `raw`, exports keep cells that a spreadsheet would run as
    formulas.
    """
    app = FastAPI(openapi_url=None)
    app.state.views = views
    app.state.raw = raw
    app.include_router(routes, prefix=f"/{token}/api")
    _add_static_files(app, token)
    _add_error_handlers(app, views)

    def check_sender(request: HTTPConnection) -> None:
        """Refuse a request that names another host, comes from another site, or lacks the token."""
        own_origin = f"http://{request.headers.get('host')}"
        is_own_origin = request.headers.get("origin", own_origin) == own_origin
        if not (has_loopback_host(request) and is_own_origin):
            raise HTTPException(403, "Only the page itself, on this machine, may ask.")
        first_segment = request.scope["path"][1:].partition("/")[0]
        if not is_same_token(first_segment, token):
            raise HTTPException(403, "Open the whole address that `nearshot label` printed last.")

    app.add_middleware(Guard, check=check_sender, headers=_SECURITY_HEADERS)
    return app


def _add_static_files(app: FastAPI, token: str) -> None:
    """Serve the page's markup, styles, scripts and icon under the path `token`.

    They are read once, here, so that no request's path ever reaches the file system.
    """
    paths = (path for suffix in _MEDIA_TYPES for path in _STATIC_FOLDER.rglob(f"*.{suffix}"))
    contents = {path.relative_to(_STATIC_FOLDER).as_posix(): path.read_bytes() for path in paths}

    @app.get(f"/{token}/{{name:path}}")
    async def send_static_file(name: str) -> Response:
        """Return the page's file that has this relative path, or index.html if it is empty."""
        name = name or "index.html"
        if name not in contents:
            raise HTTPException(404)
        return Response(contents[name], media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


def _add_error_handlers(app: FastAPI, views: Views) -> None:
    """Make the application answer our own errors and invalid requests with a `Refusal` in JSON.

    `views` is used only to word the errors' messages.
    """

    @app.exception_handler(NearshotError)
    async def refuse(_: Request, error: NearshotError) -> Response:
        """Reply with an error's message, as 507 if a change could not be saved, or else as 422."""
        status = 507 if isinstance(error, NotSavedError) else 422
        return _to_response(Refusal(detail=views.spell(error.args)), status)

    @app.exception_handler(ChangedElsewhereError)
    async def refuse_stale_change(_: Request, error: ChangedElsewhereError) -> Response:
        """Reply 409 to an edit of rows that another tab changed first, with their labels now."""
        changed = [describe_entry(row, entry) for row, entry in error.entries.items()]
        return _to_response(Refusal(detail=str(error), changed=changed), status=409)

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid_field(_: Request, error: RequestValidationError) -> Response:
        """Reply 422 with the name of a request's first invalid field, and what is wrong with it.

        FastAPI would echo the field's value too, and JSON cannot hold a NaN.
        """
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        return _to_response(Refusal(detail=f"{field}: {first['msg']}."), status=422)


def _to_response(refusal: Refusal, status: int) -> Response:
    """Return a refusal as a JSON response with this HTTP status code."""
    return JSONResponse(refusal.model_dump(), status)
