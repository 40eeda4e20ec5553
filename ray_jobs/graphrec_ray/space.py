"""The settings that a search may try."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from graphrec import registry
from graphrec.config import FILE_GROUPS, Config, ConfigSource, as_mapping
from graphrec.errors import GraphrecError
from graphrec.models.resolve import (
    configure,
    embedding_recipe,
    is_ranker,
    model_recipe,
    resolve,
    user_settings,
)

logger = logging.getLogger("graphrec")

MODEL, EMBEDDING = "model.name", "embedding.name"
RES_VARIANTS = ["res", "res-attention"]
_EPOCHS = "training.epochs"
_FIXED_GROUPS = (*FILE_GROUPS, "split", "device")  # they decide the events, or the hardware

Values = dict[str, Any]
Pick = Callable[[str, BaseDistribution], Any]


class Space:
    """The models' and embeddings' own spaces, less what `base` sets, and overridden by `given`.

    A key has a list of choices, a range `{low, high, log}`, or one value. A setting of models or
    embeddings applies to those that have it.
    """

    def __init__(self, base: Config, given: ConfigSource = None) -> None:
        self.base, self.given = user_settings(base), dict(_specs(as_mapping(given)))
        if self.base.pop(_EPOCHS, None):
            logger.warning(f"a search picks {_EPOCHS} itself; training.max_epochs limits it")
        for key in self.given.keys() - {MODEL, EMBEDDING}:
            if key.split(".")[0] in _FIXED_GROUPS or key == _EPOCHS:
                raise GraphrecError(f"{key} cannot be searched")
            if key in self.base:
                raise GraphrecError(f"{key} is both set and in the space; leave it out of one")
        embeddings = [self.base[EMBEDDING]] if EMBEDDING in self.base else RES_VARIANTS
        self.names = {
            MODEL: self.given.pop(MODEL, [base.model.name]),
            EMBEDDING: self.given.pop(EMBEDDING, embeddings),
        }
        if not all(isinstance(names, list) and names for names in self.names.values()):
            raise GraphrecError("model and embedding each take a list of names")
        self._check()

    @property
    def defaults(self) -> Values:
        """The first trial: the first model and embedding, with only the space's single values."""
        names = {key: names[0] for key, names in self.names.items()}
        single = {key: spec[0] for key, spec in self.given.items() if _is_single(spec)}
        return names | _applying(single, names)

    @property
    def pairs(self) -> list[Values]:
        """Each model with each embedding."""
        return [dict(zip(self.names, pair, strict=True)) for pair in product(*self.names.values())]

    def config(self, values: Values) -> Config:
        """Build a trial's config from the fixed settings that apply to it, and its `values`."""
        return configure(_applying(self.base, values) | values)

    def draw(self, pick: Pick) -> Values:
        """Draw one trial's settings, calling `pick(name, distribution)` for each choice."""
        names = {MODEL: _picked(pick, MODEL, self.names[MODEL])}
        embeds = registry.model_recipe(names[MODEL]).takes_embedding
        names[EMBEDDING] = _picked(pick, EMBEDDING, self.names[EMBEDDING][: None if embeds else 1])
        specs, defaults = self._specs(names), resolve(self.config(names)).flat_values()
        return names | {key: _picked(pick, key, specs[key], defaults.get(key)) for key in specs}

    def locate(self, values: Values) -> tuple[Values, dict[str, BaseDistribution]]:
        """Convert a trial's settings to Optuna's parameters and their distributions.

        A value outside the space, as a default may be, is left out.
        """
        params: Values = {}
        distributions: dict[str, BaseDistribution] = {}
        known = resolve(self.config(values)).flat_values() | values

        def note(name: str, distribution: BaseDistribution) -> Any:
            value = known.get(key_of(name))
            if isinstance(distribution, CategoricalDistribution):
                is_inside = (value := json.dumps(value)) in distribution.choices
            else:
                assert isinstance(distribution, FloatDistribution | IntDistribution)
                is_inside = value is not None and distribution.low <= value <= distribution.high
            if is_inside:
                params[name], distributions[name] = value, distribution
            return value

        self.draw(note)
        return params, distributions

    def _specs(self, names: Values) -> Values:
        """Return each searched key's choices or range, for the model and embedding in `names`."""
        config = resolve(self.config(names))
        own = dict(embedding_recipe(config).space()) if model_recipe(config).learns else {}
        own |= model_recipe(config).space()
        own = {key: spec for key, spec in own.items() if key not in self.base}
        if "model.retrievers" in self.given:  # the parts differ from trial to trial
            own = {key: spec for key, spec in own.items() if not key.startswith("model.parts.")}
        return _applying(own | self.given, names)

    def _check(self) -> None:
        """Validate every choice and both ends of every range, before any trial starts."""
        pairs = self.pairs
        if len({is_ranker(configure(names)) for names in pairs}) > 1:
            raise GraphrecError(
                "rankers are judged by AUC and retrievers by NDCG; search them apart"
            )
        for values in (self.base, self.given):
            used = {key for names in pairs for key in _applying(values, names)}
            for key in values.keys() - used - self.names.keys():
                resolve(pairs[0], {key: None})  # names the nearest key
        for names in pairs:
            for key, spec in self._specs(names).items():
                for value in spec if isinstance(spec, list) else (spec["low"], spec["high"]):
                    resolve(self.config(names | {key: value}))


def key_of(name: str) -> str:
    """Return the setting's key from the name of an Optuna parameter.

    The name also holds the choices or range, since those may differ between models.
    """
    return name.partition(" ")[0]


def _specs(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten a nested space into dotted keys, each with a list of choices or a range."""
    for name, spec in values.items():
        key = f"{prefix}{name}"
        whole = f"{key}.name" if key in ("model", "embedding") else key
        if isinstance(spec, Mapping) and not spec.keys() & {"low", "high", "min", "max"}:
            yield from _specs(spec, f"{key}.")
        elif isinstance(spec, Mapping):
            yield whole, _range(key, spec)
        elif choices := list(spec) if isinstance(spec, list | tuple) else [spec]:
            yield whole, choices
        else:
            raise GraphrecError(f"{key} has an empty list of choices")


def _range(key: str, spec: Mapping[str, Any]) -> Values:
    try:
        low, high = float(spec["low"]), float(spec["high"])  # YAML reads 1e-3 as text
        FloatDistribution(low, high, log=bool(spec.get("log")))
        is_sound = spec.keys() <= {"low", "high", "log"}
    except (KeyError, TypeError, ValueError):
        is_sound = False
    if not is_sound:
        raise GraphrecError(f"{key}: a range is {{low: 1, high: 8}}, with log: true only above 0")
    return {"low": low, "high": high, "log": bool(spec.get("log"))}


def _applying(values: Values, names: Values) -> Values:
    """Drop the model and embedding settings that the model and embedding in `names` lack."""
    fields = {
        "model": registry.model_recipe(names[MODEL]).model_fields,
        "embedding": registry.embedding_recipe(names[EMBEDDING]).model_fields,
    }
    parts = {key: key.split(".") for key in values}
    return {
        key: values[key]
        for key, (group, *rest) in parts.items()
        if group not in fields or rest[0] in fields[group]
    }


def _is_single(spec: Any) -> bool:
    return isinstance(spec, list) and len(spec) == 1


def _picked(pick: Pick, key: str, spec: Any, default: Any = None) -> Any:
    """Pick one value from a list of choices or a range.

    A range gives integers if the setting's `default` is one, or if there is no default and both
    ends are whole and at least 1. Floats are rounded to three significant digits.
    """
    if _is_single(spec):
        return spec[0]
    name = f"{key} {json.dumps(spec)}"
    if isinstance(spec, list):
        return json.loads(pick(name, CategoricalDistribution(list(map(json.dumps, spec)))))
    low, high, log = spec["low"], spec["high"], spec.get("log", False)
    has_whole_ends = min(low, high) >= 1 and low % 1 == high % 1 == 0
    if isinstance(default, int) or (default is None and has_whole_ends):
        return pick(name, IntDistribution(int(low), int(high), log=log))
    value = pick(name, FloatDistribution(low, high, log=log))
    return value and min(max(float(f"{value:.3g}"), low), high)
