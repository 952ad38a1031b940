"""What the service takes and gives, and the OpenAPI description of it for one model."""

from typing import Any

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from nearshot import __version__
from nearshot.data import limits
from nearshot.data.output_columns import ACCEPTED, is_ranked_column
from nearshot.notices import collected
from nearshot.workflows.answers import MOST_REASONS, OutputOptions
from nearshot.workflows.serving import Served

Schema = dict[str, Any]
_MOST_EVIDENCE = 100
_REFUSALS = {
    400: "The body is not JSON.",
    408: "The body took too long to arrive.",
    413: (
        f"Over {limits.BODY_BYTES.maximum:,} bytes or {limits.BATCH_ROWS.maximum:,} rows, or too "
        "much work. `detail` says how to ask for less."
    ),
    422: "A field is missing, or cannot be read. `detail` names it.",
    503: "Too much work is waiting. Try again after `Retry-After` seconds.",
}


class Question(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    rows: list[dict[str, Any]] = Field(max_length=limits.BATCH_ROWS.maximum)
    probabilities: bool = Field(False, description="Adds `p:LABEL` for each class.")
    explain: int = Field(0, ge=0, le=_MOST_EVIDENCE, description="Adds so many examples.")
    reasons: int = Field(0, ge=0, le=MOST_REASONS, description="Adds so many columns or words.")
    accept: float | None = Field(
        None, gt=0, lt=1, description="An accuracy. Adds `accepted`. Only for classes."
    )
    level: float = Field(0.9, gt=0, lt=1, description="Of a number's interval.")

    @property
    def asked(self) -> OutputOptions:
        return OutputOptions(self.probabilities, self.explain, self.level, self.reasons)


def describe(served: Served, needs_token: bool) -> Schema:
    question = Question.model_json_schema()
    cells = {name: _cell(kind) for name, kind in served.kinds.items()}
    row = _record(cells, description="Other columns are ignored. An empty cell is null.")
    question["properties"]["rows"]["items"] = row
    answers = _record({"rows": _list(_answer(served)), "notices": _list({"type": "string"})})
    stale = {"type": "boolean", "description": "The file was replaced by one that cannot be used."}
    health = _record({"status": {"enum": ["ok", "busy"]}, "stale": stale})
    guards = {401: "The token is missing or wrong."} if needs_token else {}
    anywhere = {} if needs_token else {403: "The Host header does not name this machine."}
    schemas = {"Question": question, "Answers": answers, "Health": health}
    predict = _operation("predict", "Answer rows", "Answers", _REFUSALS | guards | anywhere)
    ready = _operation("health", "Whether it can take work", "Health", anywhere)
    ready["responses"]["503"] = {"description": "It is busy."} | _json("Health")
    described: Schema = {
        "openapi": "3.1.0",
        "info": {"title": "nearshot", "version": __version__},
        "paths": {
            "/predict": {"post": predict | {"requestBody": {"required": True} | _json("Question")}},
            "/health": {"get": ready},
        },
        "components": {"schemas": schemas | {"Refusal": _record({"detail": {"type": "string"}})}},
    }
    if needs_token:
        described["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        described["paths"]["/predict"]["post"]["security"] = [{"token": []}]
    return described


def _cell(kind: str) -> Schema:
    if kind == "image":
        return {"type": "string", "contentEncoding": "base64", "description": "An image file."}
    return {"description": f"Read as {kind}, as a file's cell would be."}


def _answer(served: Served) -> Schema:
    """From the columns that the model really gives."""
    with collected():
        always = served.answer([], OutputOptions(), None).schema
        every = served.answer(
            [], OutputOptions(probabilities=True, explain=1, reasons=1), None
        ).schema
    ranked = {name for name in every if is_ranked_column(name)}
    fixed = {name: _typed(dtype) for name, dtype in every.items() if name not in ranked}
    if served.model.options.kind.supports("promises"):
        fixed[ACCEPTED] = {"type": "boolean"}
    patterns = {f"^{name.replace('1', '[0-9]+')}$": _typed(every[name]) for name in sorted(ranked)}
    return _record(
        fixed, required=list(always), patternProperties=patterns, additionalProperties=False
    )


def _typed(dtype: Any) -> Schema:
    names = {pl.List: "array", pl.Boolean: "boolean"}
    name = "integer" if dtype.is_integer() else "number" if dtype.is_numeric() else "string"
    return {"type": [names.get(dtype.base_type(), name), "null"]}


def _operation(name: str, summary: str, answer: str, refusals: dict[int, str]) -> Schema:
    responses = {"200": {"description": "Done."} | _json(answer)}
    for status, meaning in sorted(refusals.items()):
        responses[str(status)] = {"description": meaning} | _json("Refusal")
    return {"operationId": name, "summary": summary, "responses": responses}


def _json(name: str) -> Schema:
    return {"content": {"application/json": {"schema": {"$ref": f"#/components/schemas/{name}"}}}}


def _record(properties: Schema, **more: Any) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)} | more


def _list(items: Schema) -> Schema:
    return {"type": "array", "items": items}
