"""The queries and bodies of requests and responses, with their limits."""

from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    StringConstraints,
    field_validator,
    model_validator,
)

from graphrec.serving.requests import Request

MAX_BODY_BYTES = 1 << 20
MAX_K = 1000
MAX_HISTORY = 1000
MAX_LISTED = 10_000
MAX_EXPLAINED = 50


def _whole(number: Any) -> Any:
    """Convert a float such as 10.0 to an int, because JSON Schema counts it as an integer."""
    return int(number) if isinstance(number, float) and number.is_integer() else number


# The body's size is an id's only limit. Asking for its length refuses what is not Unicode.
Text = Annotated[str, StringConstraints(strict=True, min_length=0)]
Id = Text | Annotated[StrictInt, BeforeValidator(_whole)]
Events = Annotated[list[Id], Field(max_length=MAX_HISTORY, fail_fast=True)]
Listed = Annotated[list[Id], Field(max_length=MAX_LISTED, fail_fast=True)]
QueryCount = Annotated[int, Field(ge=1, le=MAX_K)]
Value = Id | Annotated[float, Field(strict=True, allow_inf_nan=False)] | StrictBool | None


def _documented(example: dict[str, Any], **rules: Any) -> ConfigDict:
    """Return a model config that adds an example and the validators' rules to the JSON Schema.

    The rule that exactly one of `user` and `history` is given is always included.
    """
    either = [
        {"required": [name], "properties": {name: {"not": {"type": "null"}}}}
        for name in ("user", "history")
    ]
    return ConfigDict(json_schema_extra={"examples": [example], "oneOf": either, **rules})  # type: ignore[dict-item]


class Who(BaseModel):
    """Either `user` or `history`."""

    model_config = ConfigDict(extra="forbid")

    user: Id | None = Field(None, description="One of the model's users.")
    history: Events | None = Field(None, description="Items, oldest first, in place of a user.")
    recent: Events | None = Field(
        None,
        description="The user's latest items, oldest first, which the model does not yet hold.",
    )
    context: Annotated[dict[Text, Value], Field(max_length=200)] | None = Field(
        None, description="Features' values now. By default they are the user's latest."
    )

    @model_validator(mode="after")
    def _has_one(self) -> Self:
        Request(self.user, self.history)
        return self


class Recommend(Who):
    model_config = _documented(
        {"user": "ann", "k": 10},
        anyOf=[
            {"properties": {"explain": {"const": False}}},
            {"properties": {"k": {"maximum": MAX_EXPLAINED}}},
        ],
    )

    k: Annotated[StrictInt, Field(ge=1, le=MAX_K), BeforeValidator(_whole)] = 10
    include_seen: StrictBool | None = Field(None, description="By default, if users repeat items.")
    allow: Listed | None = Field(None, description="The only items to give.")
    block: Listed | None = Field(None, description="Items never to give.")
    explain: StrictBool = Field(False, description=f"For a k of up to {MAX_EXPLAINED}.")

    @model_validator(mode="after")
    def _explains_few(self) -> Self:
        if self.explain and self.k > MAX_EXPLAINED:
            raise ValueError(f"explain takes a k of up to {MAX_EXPLAINED}")
        return self


class RecommendQuery(Recommend):
    """`Recommend` as a query, in which numbers and booleans are text and nothing is nested."""

    k: QueryCount = 10
    include_seen: bool | None = None
    explain: bool = False
    context: None = None

    @field_validator("context", mode="before")
    @classmethod
    def _needs_a_body(cls, _: Any) -> None:
        raise ValueError("a query cannot carry it; use POST")


class SimilarQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    item: str
    k: QueryCount = 10


def query_parameters(message: type[BaseModel]) -> list[dict[str, Any]]:
    """Describe a message's fields as OpenAPI query parameters, which cannot be null or nested."""
    schema, kinds = message.model_json_schema(), {}
    for name, field in schema["properties"].items():
        kind = field.get("anyOf", [field])[0]
        if kind["type"] == "array":  # its limit counts ids, and one value may hold several
            kind = {"type": "array", "items": {"type": "string"}, "minItems": 1}
        if kind["type"] != "null":
            kinds[name] = {**kind, "description": field.get("description", "")}
    if "oneOf" in schema:  # a rule across parameters can be stated only of an object of them
        whole = {**schema, "properties": kinds}
        exploded = {"explode": True, "style": "form"}
        return [{"name": "query", "in": "query", "required": True, **exploded, "schema": whole}]
    return [
        {"name": name, "in": "query", "required": name in schema["required"], "schema": kind}
        for name, kind in kinds.items()
    ]


class Score(Who):
    model_config = _documented({"user": "ann", "items": ["B00A"]})

    items: Annotated[list[Id], Field(min_length=1, max_length=MAX_K, fail_fast=True)]


class Because(BaseModel):
    item: str
    share: float
    edge: float | None
    title: str | None


class Result(BaseModel):
    item: str
    score: float
    title: str | None = None
    popular: bool = Field(False, description="It owes nothing to the history.")
    because: list[Because] = []


class Reply(BaseModel):
    version: str = Field(description="Of the saved model that answered.")
    unknown: dict[str, list[str]] = Field(description="Ids that the model lacks, by their field.")


class Results(Reply):
    items: list[Result]


class ScoreResults(Reply):
    scores: list[float] = Field(description="In the order of the request's items.")


class Health(BaseModel):
    status: str
    version: str
    model: str
    users: int
    items: int
    refused: bool = Field(description="A newer model in the folder could not be opened.")


class Problem(BaseModel):
    detail: str
