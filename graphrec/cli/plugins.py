"""The command that lists what is registered."""

import json
from typing import TYPE_CHECKING, Any

from graphrec.cli import options
from graphrec.cli.output import print_json, print_table, printable
from graphrec.errors import GraphrecError

if TYPE_CHECKING:
    from graphrec.registry import Entry, Registry


def plugins(as_json: options.Json = False) -> None:
    """List the embeddings, layers and models, with their origins and settings."""
    from graphrec import registry

    found = [_describe(group, entry) for group in registry.ALL for entry in group.entries]
    if as_json:
        print_json(found)
        return
    rows = (
        [each["kind"], each["name"], each["origin"], line] if number == 0 else ["", "", "", line]
        for each in found
        if not each["error"]
        for number, line in enumerate(_wrapped(each["settings"]))
    )
    print_table(["kind", "name", "origin", "settings"], rows)
    for each in found:
        if each["error"]:
            print(f"\nProblem: {printable(each['error'])}")


def _describe(group: "Registry", entry: "Entry") -> dict[str, Any]:
    """Return a registry entry's origin and default settings, or the error from loading it."""
    from pydantic_core import to_jsonable_python

    facts = {"kind": group.kind, "name": entry.name, "origin": entry.origin, "path": entry.path}
    try:
        fields = getattr(group.load(entry), "model_fields", {})
    except GraphrecError as error:
        return {**facts, "settings": {}, "error": str(error)}
    settings = {
        name: "required" if field.is_required() else field.get_default(call_default_factory=True)
        for name, field in fields.items()
    }
    return {**facts, "settings": to_jsonable_python(settings, fallback=str), "error": None}


def _wrapped(settings: dict[str, Any]) -> list[str]:
    """Format settings as key=value, in lines of about 60 characters."""
    from textwrap import wrap

    pairs = (f"{key}={json.dumps(value, separators=(',', ':'))}" for key, value in settings.items())
    return wrap(" ".join(pairs), 60, break_on_hyphens=False) or [""]
