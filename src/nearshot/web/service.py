"""The HTTP service of `nearshot serve`, which predicts rows from a saved model.

A request to /predict goes through these steps:

1. `Guard` checks its token or its host, and the size of its body.
2. `Admission` counts it, or refuses it if too many are in hand.
3. A thread parses the body, and estimates how long the predictions would take.
4. `Admission` counts its rows, and a `Scheduler` gives it a turn by that estimate.
5. A thread predicts. If the caller leaves or a deadline passes, the work is cancelled.
"""

import asyncio
import json
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.requests import ClientDisconnect, HTTPConnection

from nearshot.core.cores import usable_cores
from nearshot.data import limits
from nearshot.data.table import Origin
from nearshot.errors import InputError, NearshotError, OutOfMemoryError
from nearshot.files.json_records import parse_json, to_json_lines
from nearshot.notices import collect_notices
from nearshot.progress import hide_progress
from nearshot.web.admission import RETRY_SOON, Admission
from nearshot.web.guards import Guard, has_loopback_host, is_same_token
from nearshot.web.scheduler import CHEAP_SECONDS, RanTooLongError, Scheduler, WaitedTooLongError
from nearshot.web.service_schema import Question, build_openapi
from nearshot.workflows.serving import ModelWatcher, ServedModel, TooMuchWorkError

_MIN_WORKERS_PER_LANE = 2
_SECONDS_TO_RECEIVE_BODY = 30
_PARSING_SECONDS_PER_BYTE = 5e-7
"""The rate for a body of numbers, which is the slowest kind to parse."""
_MAX_FIELD_NAME_LENGTH = 100
"""A refusal quotes no more of a field's name, which the caller chose."""


def create_service(watched: ModelWatcher, token: str | None) -> FastAPI:
    """Return the app that serves /predict, /health and /openapi.json for a saved model.

    `watched` holds the latest model from its file. Callers must send `token` as a bearer token.
    With no token, they must address the service by a loopback name.
    """
    # FastAPI's own description cannot follow the model, and its pages load scripts from afar.
    app = FastAPI(openapi_url=None)
    routes = _ServiceRoutes(watched, needs_token=token is not None)
    app.post("/predict")(routes.predict)
    app.get("/health")(routes.report_health)
    app.get("/openapi.json")(routes.describe_api)
    app.add_middleware(Guard, check=partial(_check_access, token=token))
    return app


class _ServiceRoutes:
    """The handlers of the service's routes, and the queues that their requests share.

    `watched` holds the latest model from its file. `needs_token` only tells the OpenAPI document
    whether callers must send a bearer token. Nothing here checks one.
    """

    def __init__(self, watched: ModelWatcher, *, needs_token: bool) -> None:
        self._watched = watched
        self._needs_token = needs_token
        self._admission = Admission()
        workers_per_lane = max(_MIN_WORKERS_PER_LANE, usable_cores())
        # Parsing has workers of its own, so that a refusal never waits for others' predictions.
        self._parsers = Scheduler(workers_per_lane)
        self._predictors = Scheduler(workers_per_lane)

    async def predict(self, request: Request) -> Response:
        """Respond with predictions for the rows in the request's body, or with a refusal."""
        with self._admission.admit_request():
            body = await _receive_body(request)
            try:
                return await _run_while_connected(request, self._parse_and_predict(body))
            except (WaitedTooLongError, RanTooLongError) as error:
                problem = limits.WAITING_SECONDS.error("The request")
                raise HTTPException(503, f"{problem} Try again soon.", RETRY_SOON) from error

    async def report_health(self) -> Response:
        """Respond with "ok", or with "busy" and a 503 if a request might be refused or delayed.

        The field `stale` says that the model's file was replaced by one that cannot be used.
        """
        is_stale = self._watched.is_stale
        if self._admission.is_full or self._parsers.is_stalled or self._predictors.is_stalled:
            return JSONResponse({"status": "busy", "stale": is_stale}, 503, RETRY_SOON)
        return JSONResponse({"status": "ok", "stale": is_stale})

    def describe_api(self) -> dict[str, object]:
        """Return the OpenAPI document for the model that is being served at this moment."""
        return build_openapi(self._watched.served_model, needs_token=self._needs_token)

    async def _parse_and_predict(self, body: bytes) -> Response:
        """Parse a request's body and then predict its rows, each in a thread when its turn comes.

        Raise a 413 if the predictions are stopped at their deadline.
        """
        # Both steps use this model, even if its file is replaced.
        served = self._watched.served_model
        parse = partial(_parse_and_estimate, served, body)
        question, seconds = await self._parsers.run(parse, len(body) * _PARSING_SECONDS_PER_BYTE)
        with self._admission.admit_rows(len(question.rows), is_costly=seconds > CHEAP_SECONDS):
            try:
                return await self._predictors.run(partial(_answer, served, question), seconds)
            except RanTooLongError as error:
                problem = limits.RUNNING_SECONDS.error("The request")
                remedy = served.suggest_less_work(question.output_options)
                raise HTTPException(413, f"{problem} {remedy}") from error


def _check_access(request: HTTPConnection, token: str | None) -> None:
    """Raise a 401 unless the request bears `token`, or is for /health, which needs none.

    If the service has no token, raise a 403 unless the request's host is a loopback name.
    """
    if token is None:
        if not has_loopback_host(request):
            raise HTTPException(403, "With no token, Host must be 127.0.0.1 or localhost.")
        return
    if request.scope["path"] == "/health":
        return
    scheme, _, presented = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not is_same_token(presented.strip(), token):
        problem = "Send the token in the header Authorization: Bearer TOKEN."
        raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})


async def _receive_body(request: Request) -> bytes:
    """Return a request's whole body, or raise a 408 if the caller is too slow or leaves."""
    try:
        async with asyncio.timeout(_SECONDS_TO_RECEIVE_BODY):
            return await request.body()
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "The body did not arrive in time.") from error


async def _run_while_connected(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    """Return the response that `work` gives, or cancel it and raise a 408 if the caller leaves.

    The request's body must have been read, so that its only further message is the disconnection.
    """
    work_task = asyncio.create_task(work)
    disconnection = asyncio.ensure_future(request.receive())
    try:
        done, _ = await asyncio.wait(
            [work_task, disconnection], return_when=asyncio.FIRST_COMPLETED
        )
    finally:
        work_task.cancel()
        disconnection.cancel()
    if work_task not in done:
        raise HTTPException(408, "The caller has gone.")
    return work_task.result()


def _parse_and_estimate(served: ServedModel, body: bytes) -> tuple[Question, float]:
    """Parse the body of a request to /predict, and estimate the seconds to predict its rows.

    Return the validated request, and the seconds that the `served` model would take. A bad body, or
    too much work, raises an `HTTPException`.
    """
    question = _parse_question(body)
    with _translate_errors_to_http():
        seconds = served.estimate_seconds(question.rows, question.output_options, question.accept)
    return question, seconds


def _parse_question(body: bytes) -> Question:
    """Parse and validate the JSON body of a request to /predict, or raise an HTTP refusal."""
    try:
        return Question.model_validate(parse_json(body.decode("utf-8-sig"), "The body"))
    except ValidationError as error:
        raise _build_validation_refusal(error) from error
    except InputError as error:
        raise HTTPException(400, str(error)) from error
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8: {error}.") from error


def _build_validation_refusal(error: ValidationError) -> HTTPException:
    """Return the refusal for the first fault in a body: 413 for too many rows, and else 422."""
    fault = error.errors()[0]
    if fault["type"] == "too_long":
        return HTTPException(413, str(limits.BATCH_ROWS.error("rows")))
    if not fault["loc"]:
        return HTTPException(422, 'The body must be like {"rows": [{…}]}.')
    field_name = "".join(f"[{key}]" if isinstance(key, int) else key for key in fault["loc"])
    return HTTPException(422, f"{field_name[:_MAX_FIELD_NAME_LENGTH]}: {fault['msg']}.")


def _answer(served: ServedModel, question: Question) -> Response:
    """Predict the rows of a request, and return them as JSON with any warnings that arose.

    The body is {"rows": [an object for each row], "notices": [each distinct message]}.
    """
    with _translate_errors_to_http(), collect_notices() as notices, hide_progress():
        frame = served.predict(question.rows, question.output_options, question.accept)
    distinct_messages = list(dict.fromkeys(map(str, notices)))
    notices_json = json.dumps(distinct_messages).encode()
    rows_json = b",".join(to_json_lines(frame, Origin()))
    body = b'{"rows":[%b],"notices":%b}' % (rows_json, notices_json)
    return Response(body, media_type="application/json")


@contextmanager
def _translate_errors_to_http() -> Iterator[None]:
    """Turn a `NearshotError` in the `with` block into a refusal with a fitting status."""
    try:
        yield
    except OutOfMemoryError as error:
        raise HTTPException(503, str(error), RETRY_SOON) from error
    except TooMuchWorkError as error:
        raise HTTPException(413, str(error)) from error
    except NearshotError as error:
        raise HTTPException(422, str(error)) from error
