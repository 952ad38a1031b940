"""The labelling page's routes. They are private, and may change with the page."""

import json
import tempfile
from collections.abc import Awaitable, Callable
from functools import partial, wraps
from pathlib import Path
from typing import Annotated, ParamSpec, TypeVar

from fastapi import APIRouter, Body, Depends, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from nearshot.core.cores import one_thread
from nearshot.data import limits
from nearshot.errors import InputError
from nearshot.files.catalogue import WRITERS
from nearshot.labelling.proposals import ThemeRequest
from nearshot.labelling.storage.label_file import Entry
from nearshot.notices import Notice, collect_notices
from nearshot.progress import hide_progress
from nearshot.targets.catalogue import find_target
from nearshot.web import page_schema as schema
from nearshot.web.images import render_jpeg
from nearshot.web.rows import describe_entry
from nearshot.web.views import Views
from nearshot.workflows.export import export_model, export_rows, preview_export
from nearshot.workflows.job_report import list_segment_columns, write_job_report

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# The longer side of an image that is sent to the page, in pixels.
_MIN_IMAGE_SIDE = 16
_MAX_IMAGE_SIDE = 1200

_NOTICES_HEADER = "Nearshot-Notices"
"""The header of a download that lists, as JSON, what was changed in writing the file."""

routes = APIRouter(responses={409: {"model": schema.Refusal}})


async def _get_views(request: Request) -> Views:
    """Return the `Views` of the application that received a request, for FastAPI to pass on."""
    views: Views = request.app.state.views
    return views


PageViews = Annotated[Views, Depends(_get_views)]


def _in_quiet_thread(
    route: Callable[Parameters, Result],
) -> Callable[Parameters, Awaitable[Result]]:
    """Make a route run in a worker thread, on one core, with no notices or progress bars.

    The page shows its own messages, so none need be printed. FastAPI would run an ordinary function
    in a thread too, but would switch threads a second time to validate the reply. While the model
    trains in the background, each switch costs milliseconds.
    """

    def run_quietly(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        """Call the wrapped route on one core, and drop its notices and progress bars."""
        with collect_notices(), hide_progress(), one_thread():
            return route(*args, **kwargs)

    @wraps(route)
    async def run_in_thread(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        """Call the wrapped route in a worker thread, and await its reply."""
        return await run_in_threadpool(run_quietly, *args, **kwargs)

    return run_in_thread


def _require_row(views: Views, row: int) -> None:
    """Raise a 404 error unless `row` is the position of one of the job's rows."""
    if not 0 <= row < len(views.job.pool):
        raise HTTPException(404, "There is no such row.")


# Labelling


@routes.get("/status")
def get_status(views: PageViews) -> schema.Status:
    """Return the labelling job's classes, its counts of rows, and its progress to its goal."""
    return views.status()


@routes.get("/next")
@_in_quiet_thread
def get_next_card(views: PageViews) -> schema.Card | schema.NoCard:
    """Return the row to label next, or say that the job is still starting or has finished."""
    return views.next_card()


@routes.get("/rows/{row}")
@_in_quiet_thread
def get_card(views: PageViews, row: int, picked: schema.Picked = None) -> schema.Card:
    """Return one row in full, for labelling, with its label or else its prediction.

    `picked` says why the row was offered, such as "at random" or "to learn". A row that was drawn
    at random to check the model's accuracy comes with no prediction.
    """
    _require_row(views, row)
    return views.card(row, picked)


@routes.get("/rows/{row}/why")
@_in_quiet_thread
def explain_row(views: PageViews, row: int) -> schema.Why:
    """Return the reasons for a row's prediction, and the labelled rows that support it."""
    _require_row(views, row)
    return views.why(row)


@routes.post("/labels")
@_in_quiet_thread
def save_labels(views: PageViews, body: schema.Changes) -> schema.LabelsSaved:
    """Save a batch of labels, skips and undos, either all of them or none.

    Return the rows as saved, the job's status and, if `body` asks for it, the next row to label.
    """
    job, changes = views.job, {}
    for change in body.changes:
        _require_row(views, change.row)
        changes[change.row] = Entry(change.stamp, change.action, change.value, change.picked)
    # Held to the end, so that the background starts on the new label only once the reply is ready.
    with job.lock, views.background.paused():
        job.save(changes)
        saved = [describe_entry(row, job.store.entry(row)) for row in changes]
        next_card = views.next_card() if body.next else None
        return schema.LabelsSaved(saved=saved, card=next_card, status=views.status())


# The page's types find this route's body by the function's name, in static/types.d.ts.
@routes.post("/classes")
def change_class(
    views: PageViews, body: Annotated[schema.ClassChange, Body(discriminator="action")]
) -> schema.ClassesSaved:
    """Add, edit, move, remove or restore one class, and return the job's new status.

    If the classes are the target's columns, raise an `InputError` for all but a new description.
    """
    only_describes = body.action == "edit" and body.name == body.old
    if views.has_fixed_classes and not only_describes:
        raise InputError("The classes are the target's columns, so they cannot change here.")
    editor, added_name = views.job.class_editor, None
    with views.job.lock:
        match body:
            case schema.AddClass():
                added_name = editor.add(body.name, body.description, body.after)
            case schema.EditClass():
                editor.edit(body.old, body.seen, body.name, body.description)
            case schema.MoveClass():
                editor.move(body.name, body.after)
            case schema.RemoveClass():
                editor.remove(body.name, body.into)
            case schema.RestoreClass():
                editor.restore(body.name)
        return schema.ClassesSaved(added=added_name, status=views.status())


@routes.post("/kind")
def set_kind(views: PageViews, body: schema.Kind) -> schema.Status:
    """Change the task, such as to regression, and return the labelling job's new status.

    Raise an `InputError` if the command's options have fixed the task, or if it would change once a
    row has a label.
    """
    if not views.is_kind_open:
        raise InputError("The command's options have fixed the kind of answer.")
    views.job.set_kind(find_target(body.task))
    return views.status()


# Overviews


@routes.get("/shares")
@_in_quiet_thread
def get_shares(views: PageViews) -> schema.ShareOverview:
    """Return the estimated share of the rows that has each class."""
    views.background.hurry()
    return views.shares()


@routes.get("/themes")
def get_themes(
    views: PageViews, count: Annotated[int | None, Query(ge=2, le=limits.THEMES.maximum)] = None
) -> schema.Themes:
    """Return `count` themes of the rows, or as many as suit them. Ask until they are ready."""
    return views.themes(ThemeRequest(count))


@routes.get("/themes/missed")
def get_missed_themes(views: PageViews) -> schema.Themes:
    """Return the groups of rows that fit no class. Ask again until they are ready."""
    return views.themes(ThemeRequest(missed_at=views.job.store.version))


@routes.post("/review")
def search_rows(views: PageViews, search: schema.Search) -> schema.ReviewPage:
    """Return one page of the rows that match a search, with their labels or predictions."""
    for row in [*search.seen, *(search.rows or ())]:
        _require_row(views, row)
    views.background.hurry()
    return views.review(search)


@routes.get("/progress")
def get_progress(views: PageViews) -> schema.ProgressReport:
    """Return how the job's estimated accuracy has changed, and the labels that goals would take.

    A goal is a share to reach, such as an accuracy of 0.95.
    """
    views.background.hurry()
    return views.progress()


@routes.post("/goal")
def set_goal(views: PageViews, body: schema.GoalChange) -> schema.Status:
    """Change the labelling job's goal, such as an accuracy of 0.95, and return its new status."""
    views.job.set_required_share(body.goal)
    return views.status()


@routes.post("/tolerance")
def set_tolerance(views: PageViews, body: schema.Tolerance) -> schema.Status:
    """Change how far off a predicted number may be and still be right, and return the status."""
    views.job.set_tolerance(body.tolerance)
    return views.status()


# Files


def _send_file(name: str, write: Callable[[Path], None]) -> Response:
    """Return, as a download, the bytes that `write` puts in a temporary file called `name`."""
    with tempfile.TemporaryDirectory(prefix="nearshot-") as folder:
        path = Path(folder, name)
        write(path)
        return Response(path.read_bytes(), media_type="application/octet-stream")


@routes.get("/export")
@_in_quiet_thread
def download_rows(
    views: PageViews, request: Request, suffix: str, guessed: bool = True
) -> Response:
    """Return the input with its labels, as a file in the format of `suffix`, such as ".csv".

    If `guessed` is true, wait for the latest predictions, and fill the other rows with them. The
    notices that the command would print come in a header.
    """
    if suffix not in WRITERS:
        raise HTTPException(404, "There is no such format.")
    if guessed:
        views.background.wait()
    raw = request.app.state.raw
    with collect_notices() as notices:
        response = _send_file(
            f"rows{suffix}", lambda path: export_rows(views.labelled, views.job, path, guessed, raw)
        )
    response.headers[_NOTICES_HEADER] = json.dumps(_spell_notices(views, notices))
    return response


@routes.get("/export/notices")
@_in_quiet_thread
def list_export_notices(views: PageViews, request: Request, suffix: str) -> list[str]:
    """Return what the finished file would alter in the user's columns, in the format `suffix`."""
    notices = preview_export(views.labelled, views.job, suffix, request.app.state.raw)
    return _spell_notices(views, notices)


def _spell_notices(views: Views, notices: list[Notice]) -> list[str]:
    """Return the distinct messages of `notices`, in the words that the command would print."""
    return list(dict.fromkeys(views.spell(notice.message_parts()) for notice in notices))


@routes.get("/report")
@_in_quiet_thread
def download_report(views: PageViews, by: Annotated[tuple[str, ...], Query()] = ()) -> Response:
    """Return the report of the classes' shares, also split by each of the columns `by`."""
    views.background.wait()
    target = views.labelled.target_columns
    write = partial(write_job_report, views.job, views.data.resolve().name, target, by)
    return _send_file("report.html", write)


@routes.get("/report/columns")
def get_segment_columns(views: PageViews) -> list[str]:
    """Return the names of the columns by whose values the report can split the shares."""
    return list_segment_columns(views.job)


@routes.get("/model")
@_in_quiet_thread
def download_model(views: PageViews) -> Response:
    """Wait until the model has learned from every label, and return it as a saved model's file."""
    views.background.wait()
    return _send_file("model", lambda path: export_model(views.labelled, views.job, path))


@routes.get("/images/{row}")
def get_image(
    views: PageViews,
    row: int,
    side: Annotated[int, Query(ge=_MIN_IMAGE_SIDE, le=_MAX_IMAGE_SIDE)] = _MAX_IMAGE_SIDE,
) -> Response:
    """Return a row's image as a JPEG, at most `side` pixels wide and high.

    It is drawn afresh, so that the browser gets pixels and never a file's own bytes.
    """
    table = views.job.pool.table
    if table.form != "images":
        raise HTTPException(404, "There are no images.")
    _require_row(views, row)
    if views.job.pool.is_blank[row]:
        raise HTTPException(404, "This row has no image.")
    digest = table.frame[row, 0]
    return Response(render_jpeg(table.images[digest], digest, side), media_type="image/jpeg")
