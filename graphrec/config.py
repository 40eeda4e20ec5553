"""The one config behind the CLI and the Python API."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)
from pydantic_core import to_jsonable_python

from graphrec.errors import GraphrecError, unknown
from graphrec.limits import MAX_DIM, MAX_HISTORY
from graphrec.settings import Settings

Role = Literal[
    "user", "item", "time", "rating", "label", "type", "history", "source", "target", "weight",
    "group", "title",
]  # fmt: skip
Format = Literal[
    "csv", "tsv", "json", "parquet", "sequences", "movielens", "recbole", "amazon", "amazon-2018",
    "taobao", "book-crossing", "mind",
]  # fmt: skip
FeatureKind = Literal["category", "words", "text", "number"]
SplitKind = Literal["auto", "last", "time", "user"]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(
        lambda x: [*filter(None, map(str.strip, x.split(",")))] if type(x) is str else x
    ),
]
Dim = Annotated[int, Field(ge=1, le=MAX_DIM)]
HistoryLength = Annotated[int, Field(ge=1, le=MAX_HISTORY)]
TypeWeight = Annotated[
    NonNegativeFloat | Literal["return"] | None,
    BeforeValidator(lambda text: None if text in ("", "null") else text),
]


def _text_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError("Python knows no such encoding; try cp1252 or utf-16") from None
    return name


FILE_GROUPS = {"read", "items", "users"}  # groups that only say how files are read
DEVICE_PATTERN = r"^(auto|cpu|cuda(:\d+)?)$"


class LookupSettings(Settings):
    """How a file of items or users is read."""

    columns: dict[Role, str | int | None] = Field(default_factory=dict)
    format: Format | None = None
    sep: str | None = None
    header: bool | None = None
    quoted: bool | None = None
    encoding: Annotated[str, AfterValidator(_text_encoding)] = "utf-8"
    features: Names | None = None
    kinds: dict[str, FeatureKind] = Field(default_factory=dict)


class ReadSettings(LookupSettings):
    time_format: str | None = None
    rating_above: float | None = None
    types: dict[str, TypeWeight] = Field(default_factory=dict)
    session_gap: PositiveFloat | None = None
    k_core: PositiveInt | None = None
    item_features: Names = ()
    padding: Annotated[str, BeforeValidator(str)] | None = None


class GraphSettings(Settings):
    window: PositiveInt = 2
    k: PositiveInt = 8
    half_life: PositiveFloat | None = None


class TrainingSettings(Settings):
    batch_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 3e-3
    negatives: PositiveInt = 1
    epochs: PositiveFloat | None = None
    sample: Annotated[float, Field(gt=0, le=1)] = 1
    max_epochs: PositiveFloat = 30
    patience: PositiveInt = 4
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0
    id_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.2


class UpdateSettings(Settings):
    """How an update fine-tunes: `epochs` passes, with `replay` old events for each new one."""

    epochs: PositiveFloat = 1
    replay: NonNegativeFloat = 0.25
    pace: PositiveFloat = 1  # a factor on the learning rate
    allow_repeats: bool = False


class IndexSettings(Settings):
    kind: Literal["auto", "exact", "hnsw", "ivf", "lsh"] = "auto"
    recall: Annotated[float, Field(gt=0, le=1)] = 0.95


class Choice(Settings):
    """A registered name, and settings that its recipe will check."""

    model_config = ConfigDict(extra="allow")

    name: str

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_extra or {}


class ModelChoice(Choice):
    name: str = "pipeline"


class EmbeddingChoice(Choice):
    name: str = "res"


class Config(Settings):
    """Every setting. `graphrec.models.resolve.resolve` makes one with a model's own defaults.

    `given` keeps what the user set, by dotted keys, apart from the values that were filled in.
    """

    model: ModelChoice = ModelChoice()
    embedding: EmbeddingChoice = EmbeddingChoice()
    read: ReadSettings = ReadSettings()
    items: LookupSettings = LookupSettings()
    users: LookupSettings = LookupSettings()
    graph: GraphSettings = GraphSettings()
    training: TrainingSettings = TrainingSettings()
    update: UpdateSettings = UpdateSettings()
    index: IndexSettings = IndexSettings()
    split: SplitKind = "auto"
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0
    device: Annotated[str, Field(pattern=DEVICE_PATTERN)] = "auto"
    given: dict[str, Any] = Field(default_factory=dict, exclude=True, repr=False)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Config":
        """Build a config from the user's settings, by dotted key, and record them in `given`."""
        return cls.parse(_nested(given)).model_copy(update={"given": dict(given)})

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy whose changed values count as set by the user, unless `given` is one."""
        if "given" not in (update := dict(update or {})):
            update["given"] = flat(self) | flat(to_jsonable_python(update))
        return super().model_copy(update=update, deep=deep)

    def flat_values(self) -> dict[str, Any]:
        """Return every value by its dotted key, whether the user set it or not."""
        return flat(self.model_dump(mode="json"))

    def with_values(self, values: Mapping[str, Any]) -> "Config":
        """Return a copy with these derived values. They are not added to `given`."""
        merged = flat(self.model_dump()) | flat(values)
        return Config.parse(_nested(merged)).model_copy(update={"given": self.given})


_GROUPS = {name for name, value in Config() if isinstance(value, Settings)}
NAME_KEYS = {"model.name", "embedding.name"}
ConfigSource: TypeAlias = Config | Mapping[str, Any] | str | PathLike[str] | None


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested mappings: {"graph.k": 8} becomes {"graph": {"k": 8}}."""
    tree: dict[str, Any] = {}
    for key, value in values.items():
        *groups, last = key.split(".")
        if key == "given" or (groups and groups[0] not in _GROUPS):
            raise unknown("setting", key, Config.dotted_keys())
        branch = tree
        for group in groups:
            if not isinstance(branch.get(group), dict):
                branch[group] = {}
            branch = branch[group]
        branch[last] = value
    return tree


def flat(source: ConfigSource) -> dict[str, Any]:
    """Return a source's values by dotted key. For a `Config`, only those that the user set.

    The keys "model" and "embedding" become "model.name" and "embedding.name".
    """
    leaves = _leaves(as_mapping(source))
    return {f"{key}.name" if f"{key}.name" in NAME_KEYS else key: value for key, value in leaves}


def as_mapping(source: ConfigSource) -> Mapping[str, Any]:
    """Return a mapping itself, a YAML file's content, or what the user set in a `Config`."""
    if source is None or isinstance(source, Mapping):
        return source or {}
    if isinstance(source, Config):
        was_parsed = "given" not in source.model_fields_set
        return source.model_dump(exclude_unset=True) if was_parsed else source.given
    try:
        values = yaml.safe_load(Path(source).read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise GraphrecError(f"{source}: {' '.join(str(error).split())}") from None
    if not isinstance(values, dict):
        raise GraphrecError(f"{source}: expected lines such as 'graph.k: 16'")
    return values


def _leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", str(value) if isinstance(value, PathLike) else value
