"""From the settings that a user gives to a config with every value filled in."""

from typing import Any

from graphrec import registry
from graphrec.config import NAME_KEYS, Config, ConfigSource, TrainingSettings, flat
from graphrec.models.recipes import AUC, EmbeddingRecipe, ModelRecipe


def user_settings(*sources: ConfigSource, **shortcuts: Any) -> dict[str, Any]:
    """What the sources set, by dotted keys. Later ones win, and then shortcuts that are not None.

    A source is a config, a YAML file, or a mapping with nested or dotted keys. Of a config that was
    written out in full, only the values that differ from its defaults count as set.
    """
    settings: dict[str, Any] = {}
    for source in (*sources, {key: each for key, each in shortcuts.items() if each is not None}):
        values = flat(source)
        if values.keys() >= {*TrainingSettings.dotted_keys("training.")}:
            names = {key: values[key] for key in NAME_KEYS & values.keys()}
            defaults = resolve(names).flat_values().items()
            values = {key: v for key, v in values.items() if (key, v) not in defaults} | names
        settings |= values
    return settings


def configure(*sources: ConfigSource, **shortcuts: Any) -> Config:
    """The user's settings, checked but without any model's own defaults; see `resolve`."""
    return Config.of(user_settings(*sources, **shortcuts))


def resolve(*sources: ConfigSource, **shortcuts: Any) -> Config:
    """The user's settings, with the defaults of their model and embedding for all others.

    Example:
        >>> config = resolve({"graph.k": 16}, model="dssm")
        >>> config.embedding.settings["dim"], config.given
        (128, {'graph.k': 16, 'model.name': 'dssm'})
    """
    given = configure(*sources, **shortcuts)
    model, embedding = model_recipe(given), registry.embedding_recipe(given.embedding.name)
    accepted = {k: v for k, v in model.embedding_settings.items() if k in embedding.model_fields}
    graph = embedding.graph_settings(model.metric == AUC) if model.takes_embedding else {}
    defaults = flat({"training": model.training, "embedding": accepted, "graph": graph})
    config = given.with_values(defaults | given.given)
    recipes = {"model": model, "embedding": embedding_recipe(config)}
    return config.with_values({key: each.model_dump(mode="json") for key, each in recipes.items()})


def model_recipe(config: Config) -> ModelRecipe:
    recipe: type[ModelRecipe] = registry.model_recipe(config.model.name)
    return recipe.parse(config.model.settings, "model.")


def embedding_recipe(config: Config) -> EmbeddingRecipe:
    recipe: type[EmbeddingRecipe] = registry.embedding_recipe(config.embedding.name)
    return recipe.parse(config.embedding.settings, "embedding.")


def is_ranker(config: Config) -> bool:
    return registry.model_recipe(config.model.name).metric == AUC


def title_of(config: Config) -> str:
    """The model's name and, if it takes one, its embedding's: "din + res"."""
    takes_embedding = registry.model_recipe(config.model.name).takes_embedding
    return config.model.name + f" + {config.embedding.name}" * takes_embedding
