"""Rejecting settings that would have no effect, so that a user is not misled by them.

Each `unused_in_*` function maps the settings that one kind of job ignores to the reason why.
"""

from collections.abc import Iterable, Mapping

from graphrec.config import Config, ConfigSource
from graphrec.data.interactions import Interactions
from graphrec.errors import GraphrecError
from graphrec.models.resolve import (
    embedding_recipe,
    is_ranker,
    model_recipe,
    title_of,
    user_settings,
)

Reasons = Mapping[str, str]  # why a setting is unused, by its key or by a group such as "index."

_HARMLESS = {("device", "auto"), ("device", "cpu"), ("embedding.name", Config().embedding.name)}
_FINE_TUNING = ("update.epochs", "update.replay", "update.pace")
_FEATURES = ("read.features", "read.item_features", "read.kinds.", "users.", "items.kinds.")
_PENALTY = ("embedding.l2", "embedding.l2_count", "embedding.frequent")


def refuse_unused(given: ConfigSource, each_run: Iterable[Reasons]) -> None:
    """Raise if the user set something in `given` that every one of the runs would ignore."""
    runs = list(each_run)
    for key, value in user_settings(given).items():
        if value is None or value == () or (key, str(value)) in _HARMLESS:
            continue
        reasons = [reason_for(key, reasons) for reasons in runs]
        if reasons and all(reasons):
            name = key.removesuffix(".name")
            raise GraphrecError(f"{name} would have no effect, since {reasons[0]}; leave it out")


def reason_for(key: str, reasons: Reasons) -> str | None:
    """Return why a setting is unused, by its own key or by its group, or None if it is used."""
    for name, why in reasons.items():
        if key == name or (name[-1] == "." and key.startswith(name)):
            return why
    return None


def unused_in_training(config: Config, log: Interactions) -> dict[str, str]:
    """Return the settings that training on `log` ignores. `config` must be resolved."""
    reasons, features = {}, log.features
    if features.items is features.titles is None:
        reasons["items."] = "there is no file of items"
    if features.users is None:
        reasons["users."] = "there is no file of users"
    if not model_recipe(config).learns:
        name = config.model.name
        untrained = ("embedding.", "training.", "index.", "device", *_FINE_TUNING)
        reasons |= dict.fromkeys(untrained, f"{name} is counted, and has no vectors to train")
        return reasons | dict.fromkeys(_FEATURES, f"{name} uses no features")
    if is_ranker(config) and log.has_real_negatives:
        reasons["training.negatives"] = "the log has its own negatives"
    if not (features.items or log.rows.columns):
        reasons["training.id_dropout"] = "the items have no features"
    if config.index.kind == "exact":
        reasons["index.recall"] = "an exact index finds everything"
    if config.embedding.settings.get("freeze"):
        reasons |= dict.fromkeys(_PENALTY, "the vectors are frozen")
    return reasons


def unused_in_comparing(config: Config, log: Interactions) -> dict[str, str]:
    """Return the settings that one model of a comparison ignores.

    It ignores more than training does, because nothing is saved: there are no updates, and the
    interest graph is built only for an embedding that reads it.
    """
    reasons = {"update.": "no model is saved"} | unused_in_training(config, log)
    if not (model_recipe(config).learns and embedding_recipe(config).reads_graph()):
        why = f"{title_of(config)} does not read the interest graph"
        reasons |= dict.fromkeys(("graph.window", "graph.k"), why)
    if is_ranker(config):
        reasons["index."] = "a ranker searches no index"
    return reasons


def unused_in_embedding(config: Config, of_graph: bool, reads_graph: bool) -> dict[str, str]:
    """Return the settings that `embed` ignores. `of_graph` says that its input is a graph."""
    of_models = ("model.", "training.", "update.", "index.", "items.", "users.", "split", "device")
    fine_tuning = (*_PENALTY, "embedding.freeze", "embedding.norm")
    reasons = dict.fromkeys((*of_models, *fine_tuning, *_FEATURES), "embed trains no model")
    if of_graph:
        reasons["graph."] = "the graph is given"
    elif not reads_graph:
        why = f"{config.embedding.name} does not read the interest graph"
        reasons |= dict.fromkeys(("graph.window", "graph.k"), why)
    return reasons


def unused_in_updating(
    config: Config, log: Interactions, fine_tune: bool, sources: Mapping[str, object]
) -> dict[str, str]:
    """Return the settings that an update ignores.

    `sources` maps "read", "items" and "users" to the update's log and feature files, or to None.
    """
    in_training = unused_in_training(config, log)
    reasons = {key: why for key, why in in_training.items() if key[:-1] not in sources}
    missing = [f"{name}." for name, each in sources.items() if each is None]
    reasons |= dict.fromkeys(missing, "no such file is given")
    if not fine_tune or sources["read"] is None:
        reasons |= dict.fromkeys(_FINE_TUNING, "nothing is fine-tuned")
    return reasons
