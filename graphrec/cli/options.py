"""Options that several commands share, and the building of a `Config` from their values."""

import os
from collections.abc import Callable, Collection
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, Option

from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from graphrec.config import Config

Log = Annotated[
    str,
    Argument(help="A CSV, TSV, JSON lines or Parquet file, a folder of them, or a quoted glob."),
]
ModelFolder = Annotated[Path, Argument(metavar="DIR", help="A folder written by train.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
OutputFile = Annotated[
    Path | None, Option("--output", "-o", help="Write a .csv, .csv.gz, .tsv or .parquet file.")
]
Titles = Annotated[str | None, Option(help="A file of items, with a title column.")]
Items = Annotated[str | None, Option(help="A file of items. Its other columns are features.")]
Users = Annotated[str | None, Option(help="A file of users. Its other columns are features.")]
Count = Annotated[int, Option("-k", min=1, help="How many items.")]
Device = Annotated[str | None, Option(help="auto, cpu, cuda or cuda:N.")]
Seed = Annotated[int | None, Option(help="Seeds the weights, the batches and the graph's ties.")]
Split = Annotated[
    str | None, Option(help="last, time or user. By default time, if the log has times.")
]
Address = Annotated[
    str | None,
    Option(help="A Ray cluster: HOST:PORT, auto for the one here, or local to start one."),
]
Gpus = Annotated[float | None, Option(help="Such as 0.25. By default, from what the cluster has.")]
Cache = Annotated[
    Path | None, Option(help="Where finished runs are kept. GRAPHREC_CACHE sets the default.")
]
Fresh = Annotated[bool, Option("--fresh", help="Neither reuse nor keep runs.")]
ConfigFile = Annotated[Path | None, Option("--config", help="A YAML file of settings.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting, such as graph.k=16.")
]

Columns = Annotated[
    str | None,
    Option(help="By name or position from 0, as in user=CustomerID,item=StockCode,time=3."),
]
Sep = Annotated[str | None, Option(help="The separator, if it is not found by itself.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether row 1 has names.")]
Encoding = Annotated[str | None, Option(help="Any of Python's, such as cp1252 or utf-16.")]
Format = Annotated[
    str | None,
    Option(
        help="If the name does not say: csv, json, parquet, sequences, movielens, recbole, "
        "amazon, amazon-2018, taobao, book-crossing or mind."
    ),
]
TimeFormat = Annotated[
    str | None, Option(help="For dates that are not ISO: as in %d/%m/%Y, spreadsheet or seconds.")
]
RatingAbove = Annotated[
    float | None, Option(help="Higher ratings are positives, and the others negatives.")
]
Types = Annotated[
    str | None, Option(help="Event types' weights, as in view=1,cart=2,buy=4; 0 is a negative.")
]
Features = Annotated[str | None, Option(help="A comma list of the log's columns to learn from.")]

SessionGap = Annotated[
    float | None, Option(metavar="MINUTES", help="Cut histories into sessions at longer pauses.")
]
KCore = Annotated[
    int | None, Option(min=1, help="Keep only users and items with at least this many rows.")
]

Command = TypeVar("Command", bound=Callable[..., Any])

TABLE = {"columns": Columns, "sep": Sep, "header": Header, "encoding": Encoding, "format": Format}
EVENTS = TABLE | {"time_format": TimeFormat, "rating_above": RatingAbove, "types": Types}
LOG = EVENTS | {"session_gap": SessionGap, "k_core": KCore, "features": Features}


def reading(flags: dict[str, Any]) -> Callable[[Command], Command]:
    """Return a decorator that adds the log reader's `flags`, and --set, to a command.

    The command does not receive them as arguments. It passes `context.params` to `config_from`.
    """
    flags = flags | {"overrides": Overrides}

    def decorate(command: Any) -> Any:
        @wraps(command)
        def flagged(**given: Any) -> Any:
            return command(**{name: value for name, value in given.items() if name not in flags})

        own = signature(command)
        kind = Parameter.KEYWORD_ONLY
        added = (Parameter(name, kind, default=None, annotation=a) for name, a in flags.items())
        flagged.__signature__ = own.replace(parameters=[*own.parameters.values(), *added])  # type: ignore[attr-defined]
        flagged.__annotations__ = command.__annotations__ | flags
        return flagged

    return decorate


def config_from(flags: dict[str, Any], *defaults: dict[str, Any], **shortcuts: Any) -> "Config":
    """Build the config from a command's parsed flags.

    Later sources override earlier ones: `defaults`, the --config file, --set, the dedicated flags,
    and `shortcuts` such as `model="din"`.
    """
    from graphrec.models.resolve import configure

    # Naming another model drops a saved config's defaults. Names come first, so --set survives.
    names = {key: name for key, name in shortcuts.items() if name is not None}
    return configure(*defaults, flags.get("config"), names, _settings_in_flags(flags), **shortcuts)


def settings_from(flags: dict[str, Any]) -> dict[str, Any]:
    """Return only the settings that --config and the flags give, by dotted key.

    This is for a command whose defaults are those of a saved model.
    """
    from graphrec.config import flat

    return flat(flags.get("config")) | _settings_in_flags(flags)


def _settings_in_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the settings from --set and from the dedicated flags, by dotted key.

    A value of --set is parsed as YAML, except in the groups that say how files are read.
    """
    import yaml

    from graphrec.config import flat

    # If a key is repeated, its last value wins.
    texts = dict(_pair(text, "--set") for text in flags.get("overrides") or ())
    overrides = {}
    for key, text in texts.items():
        stays_text = key.startswith(("read.", "items.", "users."))
        try:
            overrides[key] = text if stays_text else yaml.safe_load(text)
        except yaml.YAMLError:
            raise GraphrecError(f"--set {key}: cannot read the value {text!r}") from None
    reader = {name: flags[name] for name in LOG if flags.get(name) is not None}
    reader["columns"] = pairs(comma_list(flags.get("columns")), "--columns")
    reader["types"] = pairs(comma_list(flags.get("types")), "--types")
    own = {name: flags[name] for name in ("seed", "split", "device") if flags.get(name) is not None}
    return flat(overrides) | flat({"read": reader}) | own


def check_settings(flags: dict[str, Any], usable: Collection[str]) -> None:
    """Refuse every setting but the `usable` ones, for a command that queries a saved model."""
    if stray := next((key for key in _settings_in_flags(flags) if key not in usable), None):
        raise GraphrecError(
            f"{stray} would do nothing: a saved model's settings are fixed, "
            f"and this command takes only {', '.join(usable)}"
        )


def comparison_config(flags: dict[str, Any]) -> "Config":
    """Build the config for a command that tries several models or embeddings.

    Only what the user chose is taken from the --config file, so each model keeps its own defaults.
    """
    from graphrec.models.resolve import user_settings

    return config_from(flags | {"config": user_settings(flags["config"])})


def run_cache(folder: Path | None, fresh: bool) -> Path | None:
    """Return the folder that caches finished runs, or None with --fresh."""
    from platformdirs import user_cache_path

    if fresh and folder:
        raise GraphrecError("--fresh neither reuses nor keeps runs, so it takes no --cache")
    default = os.environ.get("GRAPHREC_CACHE") or user_cache_path("graphrec") / "runs"
    return None if fresh else folder or Path(default)


def protect_inputs(output: Path | None, *sources: str | Path | None) -> None:
    """Refuse an output that would replace one of the `sources`, other data, or part of a model."""
    if output is None:
        return
    from graphrec.data.io.writing import check_output

    files: list[str | Path] = [each for each in sources if isinstance(each, Path)]
    if patterns := [each for each in sources if isinstance(each, str)]:
        from graphrec.data.io.paths import paths_in

        files += paths_in(patterns) or ()
    check_output(output, files)


def comma_list(text: str | None) -> list[str]:
    from graphrec.data.io import id_lists  # it needs numpy, which --help does without

    return id_lists.comma_list(text)


def pairs(texts: list[str], flag: str) -> dict[str, str]:
    """Parse "key=value" texts into a dict. Two different values for one key are an error."""
    found: dict[str, str] = {}
    for key, value in (_pair(text, flag) for text in texts):
        if found.setdefault(key, value) != value:
            raise GraphrecError(f"{flag} gives {key!r} two values; keep one")
    return found


def _pair(text: str, flag: str) -> tuple[str, str]:
    if "=" not in text:
        raise GraphrecError(f"{flag} takes key=value, not {text!r}")
    key, _, value = text.partition("=")
    return key.strip(), value
