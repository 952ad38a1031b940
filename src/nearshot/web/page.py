"""The labelling page's routes. They are private, and all lie under its token."""

import io
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, FiniteFloat
from starlette.requests import HTTPConnection

from nearshot.core.cores import one_thread
from nearshot.data.images import open_image
from nearshot.errors import InputError, NearshotError
from nearshot.files.catalogue import WRITERS
from nearshot.labelling.database import NotSavedError
from nearshot.labelling.label_file import Entry
from nearshot.labelling.ledger import ChangedElsewhereError
from nearshot.labelling.review import Filter
from nearshot.notices import collected
from nearshot.progress import hide_progress
from nearshot.web.guards import Guard, is_same, names_this_machine
from nearshot.web.views import Views
from nearshot.workflows.export import export_model, export_rows

Picked = Literal["at random", "skipped at random", "to learn", "confirmed", "corrected"] | None
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_LARGEST_SIDE = 1200
_STATUSES = {ChangedElsewhereError: 409, NotSavedError: 507}


class Change(BaseModel):
    row: int
    stamp: int
    action: Literal["label", "check", "skip", "clear"]
    value: str | FiniteFloat | list[str] | None = None
    picked: Picked = None


class Changes(BaseModel):
    changes: list[Change] = Field(max_length=1000)
    next: Literal["any", "random"] | None = None


class ClassChange(BaseModel):
    action: Literal["add", "edit", "remove"]
    name: str = Field("", max_length=200)
    description: str = Field("", max_length=2000)
    old: str = ""
    seen: str = ""
    into: str | None = None


class Aim(BaseModel):
    goal: FiniteFloat = Field(gt=0, lt=1)
    tolerance: FiniteFloat | None = Field(None, gt=0)


class Search(Filter):
    start: int = Field(0, ge=0)


def page(views: Views, token: str, raw: bool) -> FastAPI:
    app = FastAPI(openapi_url=None)
    for routes in (_labels(views), _overviews(views), _files(views, raw)):
        app.include_router(routes, prefix=f"/{token}/api")
    static = {
        path.name: path.read_bytes() for path in files(__package__).joinpath("static").iterdir()
    }

    @app.get(f"/{token}/{{name:path}}")
    async def asset(name: str) -> Response:
        if (name := name or "index.html") not in static:
            raise HTTPException(404)
        return Response(static[name], media_type=_TYPES[name.rpartition(".")[2]])

    @app.exception_handler(NearshotError)
    async def refuse(_: Request, error: NearshotError) -> Response:
        return JSONResponse({"detail": str(error)}, _STATUSES.get(type(error), 422))

    @app.exception_handler(RequestValidationError)
    async def refuse_field(_: Request, error: RequestValidationError) -> Response:
        """Name the field only. FastAPI would echo its value, and JSON cannot hold a NaN."""
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        return JSONResponse({"detail": f"{field}: {first['msg']}."}, 422)

    def check(request: HTTPConnection) -> None:
        own = f"http://{request.headers.get('host')}"
        if not names_this_machine(request) or request.headers.get("origin", own) != own:
            raise HTTPException(403, "Only the page itself, on this machine, may ask.")
        if not is_same(request.scope["path"][1:].partition("/")[0], token):
            raise HTTPException(403, "Open the whole address that `nearshot label` printed last.")

    app.add_middleware(Guard, check=check, headers=_HEADERS)
    return app


@contextmanager
def _working() -> Iterator[None]:
    """The page says what matters in its own words, so notices are dropped."""
    with collected(), hide_progress(), one_thread():
        yield


def _checked(row: int, views: Views) -> int:
    if not 0 <= row < len(views.job.pool):
        raise HTTPException(404, "There is no such row.")
    return row


def _labels(views: Views) -> APIRouter:
    routes, job, ledger = APIRouter(), views.job, views.job.ledger

    @routes.get("/status")
    def status() -> Response:
        return JSONResponse(views.status())

    @routes.get("/next")
    @_working()
    def next_row(random: bool = False) -> Response:
        return JSONResponse(views.next_card(random))

    @routes.get("/rows/{row}")
    @_working()
    def card(row: int, picked: Picked = None) -> Response:
        return JSONResponse(views.card(_checked(row, views), picked))

    @routes.get("/rows/{row}/why")
    @_working()
    def why(row: int) -> Response:
        return JSONResponse(views.why(_checked(row, views)))

    @routes.post("/labels")
    @_working()
    def label(sent: Changes) -> Response:
        changes = {
            _checked(c.row, views): Entry(c.stamp, c.action, c.value, c.picked)
            for c in sent.changes
        }
        with job.lock:
            ledger.change(changes)
            saved = [ledger.entry(row)._asdict() for row in changes]
        following = sent.next and views.next_card(sent.next == "random")
        return JSONResponse({"saved": saved, "card": following, "status": views.status()})

    @routes.post("/classes")
    def change_class(sent: ClassChange) -> Response:
        if views.labelled.targets[1:] and (sent.action, sent.name) != ("edit", sent.old):
            raise InputError("The classes are the target's columns, so they cannot change here.")
        with job.lock:
            if sent.action == "add":
                job.classes.add(sent.name, sent.description)
            elif sent.action == "edit":
                job.classes.edit(sent.old, sent.seen, sent.name, sent.description)
            else:
                job.classes.remove(sent.old, sent.into)
            return JSONResponse(views.status())

    return routes


def _overviews(views: Views) -> APIRouter:
    routes, job = APIRouter(), views.job

    @routes.get("/classes")
    @_working()
    def classes() -> Response:
        views.background.hurry()
        return JSONResponse(views.classes())

    @routes.get("/rows")
    def review(wanted: Annotated[Search, Query()]) -> Response:
        views.background.hurry()
        return JSONResponse(views.review(wanted, wanted.start))

    @routes.get("/progress")
    def progress() -> Response:
        views.background.hurry()
        return JSONResponse(views.progress())

    @routes.post("/aim")
    def aim(sent: Aim) -> Response:
        job.aim(sent.goal, sent.tolerance)
        return JSONResponse(views.status())

    return routes


def _files(views: Views, raw: bool) -> APIRouter:
    routes, job, table = APIRouter(), views.job, views.job.pool.table

    def download(name: str, write: Callable[[Path], None]) -> Response:
        with tempfile.TemporaryDirectory(prefix="nearshot-") as folder:
            write(path := Path(folder, name))
            return Response(path.read_bytes(), media_type="application/octet-stream")

    @routes.get("/export")
    @_working()
    def rows(suffix: str, guessed: bool = True) -> Response:
        if suffix not in WRITERS:
            raise HTTPException(404, "There is no such format.")
        if guessed:
            views.background.wait()
        return download(
            f"rows{suffix}", lambda to: export_rows(views.labelled, job, to, guessed, raw)
        )

    @routes.get("/model")
    @_working()
    def model() -> Response:
        views.background.wait()
        return download("model", lambda to: export_model(views.labelled, job, to))

    @routes.get("/images/{row}")
    def image(
        row: int, side: Annotated[int, Query(ge=16, le=_LARGEST_SIDE)] = _LARGEST_SIDE
    ) -> Response:
        """Drawn afresh, so the browser gets pixels and never a file's own bytes."""
        if table.form != "images":
            raise HTTPException(404, "There are no images.")
        picture = open_image(table.images[table.frame[_checked(row, views), 0]])
        picture.thumbnail((side, side))
        picture.save(file := io.BytesIO(), "JPEG", quality=92)
        return Response(file.getvalue(), media_type="image/jpeg")

    return routes
