"""The routes of `nearshot serve`."""

import asyncio
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import FastAPI, HTTPException, Request, Response
from pydantic import ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, HTTPConnection

from nearshot.core.cores import usable_cores
from nearshot.data import limits
from nearshot.errors import InputError, NearshotError, OutOfMemoryError
from nearshot.files.json_records import as_lines, parse
from nearshot.notices import collected
from nearshot.progress import hide_progress
from nearshot.web.guards import Guard, is_same, names_this_machine
from nearshot.web.service_schema import Question, describe
from nearshot.workflows.serving import Served, Watched

_SECONDS_FOR_BODY = 30
_LATER = {"Retry-After": "1"}


def service(watched: Watched, token: str | None) -> FastAPI:
    # FastAPI's own description cannot follow the model, and its pages load scripts from afar.
    app = FastAPI(openapi_url=None)
    waiting, cores = Counter[limits.Limit](), asyncio.Semaphore(max(2, usable_cores()))

    @contextmanager
    def place_in(queue: limits.Limit, size: int) -> Iterator[None]:
        if waiting[queue] + size > queue.most:
            raise HTTPException(503, f"{queue.error('The work')} Try again soon.", _LATER)
        waiting[queue] += size
        try:
            yield
        finally:
            waiting[queue] -= size

    @app.post("/predict")
    async def predict(request: Request) -> Response:
        with place_in(limits.WAITING_REQUESTS, 1):
            question = _question(await _body(request))
            with place_in(limits.WAITING_ROWS, len(question.rows)):
                is_queued = cores.locked()
                async with cores:
                    if is_queued and await request.is_disconnected():
                        raise HTTPException(408, "The caller has gone.")
                    return await run_in_threadpool(_answer, watched.served, question)

    @app.get("/health")
    async def health() -> dict[str, object]:
        return {"status": "ok", "stale": watched.is_stale}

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
    body, limit = bytearray(), limits.BODY_BYTES
    try:
        limit.check(int(request.headers.get("content-length", 0)), "The body")
        async with asyncio.timeout(_SECONDS_FOR_BODY):
            async for chunk in request.stream():
                body += chunk
                limit.check(len(body), "The body")
    except InputError as error:
        raise HTTPException(413, str(error)) from error
    except (TimeoutError, ClientDisconnect) as error:
        raise HTTPException(408, "The body did not arrive in time.") from error
    return bytes(body)


def _question(body: bytes) -> Question:
    try:
        return Question.model_validate(parse(body.decode("utf-8-sig"), "The body"))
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
    try:
        with collected() as notices, hide_progress():
            frame = served.answer(question.rows, question.asked, question.accept)
    except OutOfMemoryError as error:
        raise HTTPException(503, str(error), _LATER) from error
    except NearshotError as error:
        raise HTTPException(422, str(error)) from error
    said = json.dumps(list(dict.fromkeys(map(str, notices)))).encode()
    body = b'{"rows":[%b],"notices":%b}' % (b",".join(as_lines(frame)), said)
    return Response(body, media_type="application/json")
