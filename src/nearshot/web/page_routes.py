"""The labelling page's routes. They are private, and may change with the page."""

import io
import tempfile
from collections.abc import Awaitable, Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, ParamSpec, TypeVar

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from nearshot.core.cores import one_thread
from nearshot.data.images import open_image
from nearshot.errors import InputError
from nearshot.files.catalogue import WRITERS
from nearshot.labelling.storage.label_file import Entry
from nearshot.notices import collected
from nearshot.progress import hide_progress
from nearshot.targets.catalogue import find_target
from nearshot.web import page_schema as schema
from nearshot.web.rows import saved_entry
from nearshot.web.views import Views
from nearshot.workflows.export import export_model, export_rows

Given = ParamSpec("Given")
Result = TypeVar("Result")
_LARGEST_SIDE = 1200

routes = APIRouter(responses={409: {"model": schema.Refusal}})


async def _views_of(request: Request) -> Views:
    views: Views = request.app.state.views
    return views


PageViews = Annotated[Views, Depends(_views_of)]


def _in_thread(route: Callable[Given, Result]) -> Callable[Given, Awaitable[Result]]:
    """Run a route in a thread, without notices, since the page says what matters in its own words.

    FastAPI would take a second turn in a thread to check the reply, and beside the background's
    work each turn costs milliseconds.
    """

    def quietly(*arguments: Given.args, **named: Given.kwargs) -> Result:
        with collected(), hide_progress(), one_thread():
            return route(*arguments, **named)

    @wraps(route)
    async def run(*arguments: Given.args, **named: Given.kwargs) -> Result:
        return await run_in_threadpool(quietly, *arguments, **named)

    return run


def _checked(row: int, views: Views) -> int:
    if not 0 <= row < len(views.job.pool):
        raise HTTPException(404, "There is no such row.")
    return row


# Labelling


@routes.get("/status")
def status(views: PageViews) -> schema.Status:
    return views.status()


@routes.get("/next")
@_in_thread
def next_row(views: PageViews) -> schema.Card | schema.NoCard:
    return views.next_card()


@routes.get("/rows/{row}")
@_in_thread
def card(views: PageViews, row: int, picked: schema.Picked = None) -> schema.Card:
    return views.card(_checked(row, views), picked)


@routes.get("/rows/{row}/why")
@_in_thread
def why(views: PageViews, row: int) -> schema.Why:
    return views.why(_checked(row, views))


@routes.post("/labels")
@_in_thread
def label(views: PageViews, sent: schema.Changes) -> schema.LabelsSaved:
    ledger = views.job.store
    changes = {
        _checked(c.row, views): Entry(c.stamp, c.action, c.value, c.picked) for c in sent.changes
    }
    # Held to the end, so that the background starts on the new label only once the reply is ready.
    with views.job.lock, views.background.paused():
        views.job.save(changes)
        saved = [saved_entry(row, ledger.entry(row)) for row in changes]
        following = views.next_card() if sent.next else None
        return schema.LabelsSaved(saved=saved, card=following, status=views.status())


@routes.post("/classes")
def change_class(
    views: PageViews, sent: Annotated[schema.ClassChange, Body(discriminator="action")]
) -> schema.ClassesSaved:
    only_describes = sent.action == "edit" and sent.name == sent.old
    if views.labelled.targets[1:] and not only_describes:
        raise InputError("The classes are the target's columns, so they cannot change here.")
    classes, added = views.job.classes, None
    with views.job.lock:
        match sent:
            case schema.AddClass():
                added = classes.add(sent.name, sent.description, sent.after)
            case schema.EditClass():
                classes.edit(sent.old, sent.seen, sent.name, sent.description)
            case schema.MoveClass():
                classes.move(sent.name, sent.after)
            case schema.RemoveClass():
                classes.remove(sent.name, sent.into)
            case schema.RestoreClass():
                classes.restore(sent.name)
        return schema.ClassesSaved(added=added, status=views.status())


@routes.post("/kind")
def set_kind(views: PageViews, sent: schema.Kind) -> schema.Status:
    if not views.is_kind_open:
        raise InputError("The command's options have fixed the kind of answer.")
    views.job.set_kind(find_target(sent.task))
    return views.status()


# Overviews


@routes.get("/shares")
@_in_thread
def shares(views: PageViews) -> schema.Shares:
    views.background.hurry()
    return views.shares()


@routes.post("/review")
def review(views: PageViews, wanted: schema.Search) -> schema.ReviewPage:
    for row in [*wanted.seen, *(wanted.rows or ())]:
        _checked(row, views)
    views.background.hurry()
    return views.review(wanted)


@routes.get("/progress")
def progress(views: PageViews) -> schema.Progress:
    views.background.hurry()
    return views.progress()


@routes.post("/goal")
def set_goal(views: PageViews, sent: schema.Goal) -> schema.Status:
    views.job.set_required_share(sent.goal)
    return views.status()


@routes.post("/tolerance")
def set_tolerance(views: PageViews, sent: schema.Tolerance) -> schema.Status:
    views.job.set_tolerance(sent.tolerance)
    return views.status()


# Files


def _download(name: str, write: Callable[[Path], None]) -> Response:
    with tempfile.TemporaryDirectory(prefix="nearshot-") as folder:
        path = Path(folder, name)
        write(path)
        return Response(path.read_bytes(), media_type="application/octet-stream")


@routes.get("/export")
@_in_thread
def export(views: PageViews, request: Request, suffix: str, guessed: bool = True) -> Response:
    if suffix not in WRITERS:
        raise HTTPException(404, "There is no such format.")
    if guessed:
        views.background.wait()
    raw = request.app.state.raw
    return _download(
        f"rows{suffix}", lambda to: export_rows(views.labelled, views.job, to, guessed, raw)
    )


@routes.get("/model")
@_in_thread
def model(views: PageViews) -> Response:
    views.background.wait()
    return _download("model", lambda to: export_model(views.labelled, views.job, to))


@routes.get("/images/{row}")
def image(
    views: PageViews, row: int, side: Annotated[int, Query(ge=16, le=_LARGEST_SIDE)] = _LARGEST_SIDE
) -> Response:
    """Draw the image afresh, so that the browser gets pixels and never a file's own bytes."""
    table = views.job.pool.table
    if table.form != "images":
        raise HTTPException(404, "There are no images.")
    picture = open_image(table.images[table.frame[_checked(row, views), 0]])
    picture.thumbnail((side, side))
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=92)
    return Response(file.getvalue(), media_type="image/jpeg")
