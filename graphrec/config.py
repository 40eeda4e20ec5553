"""The one config behind the CLI and the Python API."""

from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import yaml
from pydantic import ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from graphrec import registry
from graphrec.errors import GraphrecError
from graphrec.settings import Settings

if TYPE_CHECKING:
    from graphrec.models.ranker import RankerRecipe
    from graphrec.models.recipes import EmbeddingRecipe

Role = Literal["user", "item", "time", "rating", "label", "source", "target", "weight", "group"]
SplitKind = Literal["auto", "last", "time", "user"]
DEVICE_PATTERN = r"^(auto|cpu|cuda(:\d+)?)$"


class ReadSettings(Settings):
    columns: dict[Role, str | int | None] = Field(default_factory=dict)
    format: Literal["csv", "tsv", "json", "parquet"] | None = None
    sep: str | None = None
    header: bool | None = None
    quoted: bool | None = None
    encoding: str = "utf-8"
    time_format: str | None = None


class GraphSettings(Settings):
    window: PositiveInt = 2
    k: PositiveInt = 8


class TrainingSettings(Settings):
    batch_size: PositiveInt = 1024
    learning_rate: PositiveFloat = 3e-3
    negatives: PositiveInt = 1
    epochs: PositiveFloat | None = None
    max_epochs: PositiveFloat = 30
    patience: PositiveInt = 8


class Choice(Settings):
    """A registered name, and settings that its recipe will check."""

    model_config = ConfigDict(extra="allow")

    name: str

    @property
    def settings(self) -> dict[str, Any]:
        return self.model_extra or {}


class Config(Settings):
    model: Choice = Choice(name="din")
    embedding: Choice = Choice(name="res-attention")
    read: ReadSettings = ReadSettings()
    graph: GraphSettings = GraphSettings()
    training: TrainingSettings = TrainingSettings()
    split: SplitKind = "auto"
    seed: Annotated[NonNegativeInt, Field(lt=2**32)] = 0
    device: Annotated[str, Field(pattern=DEVICE_PATTERN)] = "auto"

    def ranker_recipe(self) -> "RankerRecipe":
        return registry.rankers[self.model.name].parse(self.model.settings, "model.")

    def embedding_recipe(self) -> "EmbeddingRecipe":
        recipe = registry.embedding_recipe(self.embedding.name)
        return recipe.parse(self.embedding.settings, "embedding.")

    def spelled_out(self) -> "Config":
        """Checked against the recipes, and with their defaults filled in."""
        recipes = {"model": self.ranker_recipe(), "embedding": self.embedding_recipe()}
        return configure(self, {key: each.model_dump(mode="json") for key, each in recipes.items()})


ConfigSource: TypeAlias = Config | Mapping[str, Any] | str | PathLike[str] | None


def configure(*sources: ConfigSource, **shortcuts: Any) -> Config:
    """The defaults, overridden in turn by each source and by each shortcut that is not None.

    A source is a config, a YAML file, or a mapping with nested or dotted keys.
    """
    tree = Config().model_dump()
    given = {key: value for key, value in shortcuts.items() if value is not None}
    for source in (*sources, given):
        for key, value in _leaves(_as_mapping(source)):
            path = (f"{key}.name" if key in ("model", "embedding") else key).split(".")
            branch = tree
            for part in path[:-1]:
                if not isinstance(branch.get(part), dict):
                    # Left whole, so that validation reports the key with a suggestion.
                    branch, path = tree, [key]
                    break
                branch = branch[part]
            branch[path[-1]] = str(value) if isinstance(value, PathLike) else value
    return Config.parse(tree)


def _as_mapping(source: ConfigSource) -> Mapping[str, Any]:
    if source is None or isinstance(source, Mapping):
        return source or {}
    if isinstance(source, Config):
        return source.model_dump()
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
            yield f"{prefix}{key}", value
