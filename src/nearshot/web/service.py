"""The routes of `nearshot serve`."""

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
from nearshot.errors import InputError, NearshotError, OutOfMemoryError
from nearshot.files.json_records import parse_json, to_json_lines
from nearshot.notices import collected
from nearshot.progress import hide_progress
from nearshot.web.admission import RETRY_SOON, Admission
from nearshot.web.guards import Guard, is_same, names_this_machine
from nearshot.web.scheduler import CHEAP_SECONDS, RanTooLongError, Scheduler, WaitedTooLongError
from nearshot.web.service_schema import Question, describe
from nearshot.workflows.serving import Served, TooMuchWorkError, Watched

_SECONDS_FOR_BODY = 30
_SECONDS_PER_BYTE = 5e-7
"""To parse a body of numbers, which is the slowest kind."""


def service(watched: Watched, token: str | None) -> FastAPI:
    # FastAPI's own description cannot follow the model, and its pages load scripts from afar.
    app = FastAPI(openapi_url=None)
    admission, workers = Admission(), max(2, usable_cores())
    # Reading has workers of its own, so that a refusal never waits for other requests' answers.
    readers, answerers = Scheduler(workers), Scheduler(workers)

    async def respond(body: bytes) -> Response:
        served = watched.served
        read = partial(_read, served, body)
        question, seconds = await readers.run(read, len(body) * _SECONDS_PER_BYTE)
        with admission.rows(len(question.rows), is_costly=seconds > CHEAP_SECONDS):
            try:
                return await answerers.run(partial(_answer, served, question), seconds)
            except RanTooLongError as error:
                problem = limits.RUNNING_SECONDS.error("The request")
                raise HTTPException(413, f"{problem} {served.remedy(question.asked)}") from error

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        with admission.request():
            body = await _body(request)
            try:
                return await _while_connected(request, respond(body))
            except (WaitedTooLongError, RanTooLongError) as error:
                problem = limits.WAITING_SECONDS.error("The request")
                raise HTTPException(503, f"{problem} Try again soon.", RETRY_SOON) from error

    @app.get("/health")
    async def health() -> Response:
        if admission.is_full or readers.is_stalled or answerers.is_stalled:
            return JSONResponse({"status": "busy", "stale": watched.is_stale}, 503, RETRY_SOON)
        return JSONResponse({"status": "ok", "stale": watched.is_stale})

    @app.get("/openapi.json")
    def openapi() -> dict[str, object]:
        return describe(watched.served, token is not None)

    def check(request: HTTPConnection) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if token is None:
            if not names_this_machine(request):
                raise HTTPException(403, "With no token, Host must be 127.0.0.1 or localhost.")
        elif request.scope["path"] != "/health" and not (
            scheme.lower() == "bearer" and is_same(given.strip(), token)
        ):
            problem = "Send the token in the header Authorization: Bearer TOKEN."
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})

    app.add_middleware(Guard, check=check)
    return app


async def _body(request: Request) -> bytes:
    try:
        async with asyncio.timeout(_SECONDS_FOR_BODY):
            return await request.body()
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "The body did not arrive in time.") from error


async def _while_connected(request: Request, work: Coroutine[Any, Any, Response]) -> Response:
    """Return the work's response, or cancel the work as soon as the caller leaves."""
    answering = asyncio.create_task(work)
    leaving = asyncio.ensure_future(request.receive())  # After the body, only that can come.
    try:
        done, _ = await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        answering.cancel()
        leaving.cancel()
    if answering not in done:
        raise HTTPException(408, "The caller has gone.")
    return answering.result()


def _read(served: Served, body: bytes) -> tuple[Question, float]:
    """Return the question in a body, and the seconds that its answer is estimated to take."""
    question = _question(body)
    with _refusing_errors():
        return question, served.estimate(question.rows, question.asked, question.accept)


@contextmanager
def _refusing_errors() -> Iterator[None]:
    try:
        yield
    except OutOfMemoryError as error:
        raise HTTPException(503, str(error), RETRY_SOON) from error
    except TooMuchWorkError as error:
        raise HTTPException(413, str(error)) from error
    except NearshotError as error:
        raise HTTPException(422, str(error)) from error


def _question(body: bytes) -> Question:
    try:
        return Question.model_validate(parse_json(body.decode("utf-8-sig"), "The body"))
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "too_long":
            raise HTTPException(413, str(limits.BATCH_ROWS.error("rows"))) from error
        if not first["loc"]:
            raise HTTPException(422, 'The body must be like {"rows": [{…}]}.') from error
        field = "".join(f"[{part}]" if isinstance(part, int) else part for part in first["loc"])
        raise HTTPException(422, f"{field[:100]}: {first['msg']}.") from error
    except InputError as error:
        raise HTTPException(400, str(error)) from error
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8: {error}.") from error


def _answer(served: Served, question: Question) -> Response:
    with _refusing_errors(), collected() as notices, hide_progress():
        frame = served.answer(question.rows, question.asked, question.accept)
    said = json.dumps(list(dict.fromkeys(map(str, notices)))).encode()
    body = b'{"rows":[%b],"notices":%b}' % (b",".join(to_json_lines(frame)), said)
    return Response(body, media_type="application/json")
