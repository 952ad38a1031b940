"""The body of a request to the service, and the OpenAPI document for one served model.

The document is built by hand, since the columns of a request and of a response depend on the model.
"""

from typing import Any

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from nearshot import __version__
from nearshot.data import limits
from nearshot.data.output_columns import ACCEPTED, is_reason_or_evidence_column
from nearshot.notices import collect_notices
from nearshot.workflows.prediction_columns import MAX_REASONS, OutputOptions
from nearshot.workflows.serving import ServedModel

Schema = dict[str, Any]
"""A JSON Schema, or any other object in an OpenAPI document."""

_MAX_EVIDENCE = 100
"""The most examples that a request may have cited for each row."""
_PREDICT_REFUSALS = {
    400: "The body is not JSON.",
    408: "The body took too long to arrive.",
    413: (
        f"Over {limits.BODY_BYTES.maximum:,} bytes or {limits.BATCH_ROWS.maximum:,} rows, or too "
        "much work. `detail` says how to ask for less."
    ),
    422: "A field is missing, or cannot be read. `detail` names it.",
    503: "Too much work is waiting. Try again after `Retry-After` seconds.",
}
_TOKEN_REFUSALS = {401: "The token is missing or wrong."}
_HOST_REFUSALS = {403: "The Host header does not name this machine."}


class Question(BaseModel):
    """The rows to predict, and what to add to each prediction."""

    model_config = ConfigDict(extra="forbid", strict=True)

    rows: list[dict[str, Any]] = Field(max_length=limits.BATCH_ROWS.maximum)
    probabilities: bool = Field(False, description="Adds `p:LABEL` for each class.")
    explain: int = Field(0, ge=0, le=_MAX_EVIDENCE, description="Adds this many examples.")
    reasons: int = Field(0, ge=0, le=MAX_REASONS, description="Adds this many columns or words.")
    accept: float | None = Field(
        None, gt=0, lt=1, description="An accuracy. Adds `accepted`. Only for classes."
    )
    level: float = Field(0.9, gt=0, lt=1, description="Of a number's interval.")

    @property
    def output_options(self) -> OutputOptions:
        """Return the request's choice of output columns, such as probabilities, as one object."""
        return OutputOptions(
            probabilities=self.probabilities,
            explain=self.explain,
            level=self.level,
            reasons=self.reasons,
        )


def build_openapi(served: ServedModel, *, needs_token: bool) -> Schema:
    """Return the OpenAPI 3.1 document of the service, with the columns of the `served` model.

    With `needs_token`, it says that /predict takes a bearer token.
    """
    components: Schema = {
        "schemas": {
            "Question": _describe_question(served),
            "Answers": _describe_answers(served),
            "Health": _describe_health(),
            "Refusal": _object_schema({"detail": {"type": "string"}}),
        }
    }
    if needs_token:
        components["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "nearshot", "version": __version__},
        "paths": {
            "/predict": {"post": _describe_predict_route(needs_token=needs_token)},
            "/health": {"get": _describe_health_route(needs_token=needs_token)},
        },
        "components": components,
    }


def _describe_predict_route(*, needs_token: bool) -> Schema:
    """Return the OpenAPI operation for POST /predict.

    With `needs_token`, it requires a bearer token and lists a 401. Otherwise it lists a 403, for a
    Host header that is not this machine.
    """
    access_refusals = _TOKEN_REFUSALS if needs_token else _HOST_REFUSALS
    operation: Schema = {
        "operationId": "predict",
        "summary": "Answer rows",
        "responses": _describe_responses("Answers", _PREDICT_REFUSALS | access_refusals),
        "requestBody": {"required": True} | _json_content("Question"),
    }
    if needs_token:
        operation["security"] = [{"token": []}]
    return operation


def _describe_health_route(*, needs_token: bool) -> Schema:
    """Return the OpenAPI operation for GET /health.

    The route never needs a token. Unless the service `needs_token`, though, it answers 403 to a
    request whose Host header is not this machine.
    """
    responses = _describe_responses("Health", {} if needs_token else _HOST_REFUSALS)
    responses["503"] = {"description": "It is busy."} | _json_content("Health")
    return {"operationId": "health", "summary": "Whether it can take work", "responses": responses}


def _describe_responses(schema_name: str, refusals: dict[int, str]) -> Schema:
    """Return a route's responses by status: a 200 with the named schema, and then its refusals.

    `refusals` gives the meaning of each status that the route may refuse with.
    """
    responses = {"200": {"description": "Done."} | _json_content(schema_name)}
    for status, meaning in sorted(refusals.items()):
        responses[str(status)] = {"description": meaning} | _json_content("Refusal")
    return responses


def _describe_question(served: ServedModel) -> Schema:
    """Return the schema of a request's body, whose rows need the columns that the model reads."""
    cells = {name: _describe_input_cell(kind) for name, kind in served.column_kinds.items()}
    if served.guess_column:
        cells[served.guess_column] = {"description": "Another model's guess, or null."}
    question = Question.model_json_schema()
    question["properties"]["rows"]["items"] = _object_schema(
        cells, description="Other columns are ignored. An empty cell is null."
    )
    return question


def _describe_input_cell(column_kind: str) -> Schema:
    """Return the schema of a request's cell in a column of this kind, such as "date" or "image"."""
    if column_kind == "image":
        return {"type": "string", "contentEncoding": "base64", "description": "An image file."}
    return {"description": f"Read as {column_kind}, as a file's cell would be."}


def _describe_answers(served: ServedModel) -> Schema:
    """Return the schema of a successful response from /predict: its rows, and its notices."""
    rows = _array_schema(_describe_output_row(served))
    notices = _array_schema({"type": "string"})
    return _object_schema({"rows": rows, "notices": notices})


def _describe_output_row(served: ServedModel) -> Schema:
    """Return the schema of one row of a response, with every column that a request can ask for.

    The model predicts an empty batch, so that the columns are those that it really gives.
    """
    every_option = OutputOptions(probabilities=True, explain=1, reasons=1)
    with collect_notices():
        required_columns = served.predict([], OutputOptions(), None).schema
        all_columns = served.predict([], every_option, None).schema
    ranked_names = {name for name in all_columns if is_reason_or_evidence_column(name)}
    properties = {
        name: _describe_output_cell(dtype)
        for name, dtype in all_columns.items()
        if name not in ranked_names
    }
    if served.model.options.kind.supports("promises"):
        properties[ACCEPTED] = {"type": "boolean"}
    # A column such as reason_1_weight stands for the same column of every rank.
    pattern_properties = {
        f"^{name.replace('1', '[0-9]+')}$": _describe_output_cell(all_columns[name])
        for name in sorted(ranked_names)
    }
    return _object_schema(
        properties,
        required=list(required_columns),
        patternProperties=pattern_properties,
        additionalProperties=False,
    )


def _describe_output_cell(dtype: pl.DataType) -> Schema:
    """Return the schema of a response's cell in a column of this type. Any cell may be null."""
    if dtype.base_type() is pl.List:
        json_type = "array"
    elif dtype.base_type() is pl.Boolean:
        json_type = "boolean"
    elif dtype.is_integer():
        json_type = "integer"
    elif dtype.is_numeric():
        json_type = "number"
    else:
        json_type = "string"
    return {"type": [json_type, "null"]}


def _describe_health() -> Schema:
    """Return the schema of a response from /health."""
    stale = {"type": "boolean", "description": "The file was replaced by one that cannot be used."}
    return _object_schema({"status": {"enum": ["ok", "busy"]}, "stale": stale})


def _json_content(schema_name: str) -> Schema:
    """Return the OpenAPI `content` of a JSON body that follows one of the document's schemas."""
    reference = {"$ref": f"#/components/schemas/{schema_name}"}
    return {"content": {"application/json": {"schema": reference}}}


def _object_schema(properties: Schema, **keywords: object) -> Schema:
    """Return the schema of an object that requires all these properties.

    `keywords` are further JSON Schema keywords, and may override `required`.
    """
    return {"type": "object", "properties": properties, "required": list(properties)} | keywords


def _array_schema(items: Schema) -> Schema:
    """Return the schema of an array whose elements all follow the schema `items`."""
    return {"type": "array", "items": items}
