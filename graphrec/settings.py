"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from graphrec.errors import GraphrecError, unknown


class Settings(BaseModel):
    """Typed, immutable values that survive a round trip through JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate `values`; an error names the key as the user types it, after `prefix`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            first = error.errors()[0]
            # Among several allowed types, the path ends with the first that was tried.
            key = prefix + ".".join(map(str, first["loc"])).removesuffix(".constrained-float")
            cause = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                raise unknown("setting", key, cls.dotted_keys(prefix)) from None
            if not first["loc"]:
                raise GraphrecError(f"{prefix.rstrip('.') or 'settings'}: {cause}") from None
            if first["type"] == "missing":
                raise GraphrecError(f"{key} has no default, and must be set") from None
            key = key.removesuffix(f".{first['input']}.[key]")
            raise GraphrecError(f"{key} cannot be {first['input']!r}: {cause}") from None

    @classmethod
    def dotted_keys(cls, prefix: str = "") -> list[str]:
        """Return the dotted keys of this group and of its subgroups, each after `prefix`."""
        found = []
        for name, field in cls.model_fields.items():
            if isinstance(field.default, Settings):
                found += field.default.dotted_keys(f"{prefix}{name}.")
            elif not field.exclude:
                found.append(prefix + name)
        return found
