"""The error that users can act on."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class GraphrecError(ValueError):
    """Bad input or settings. The message is one line that names the cause.

    Example:
        >>> try:
        ...     model = graphrec.load("no-such-folder")
        ... except graphrec.GraphrecError as error:
        ...     print(error)
        no-such-folder is not a graphrec model: no such folder
    """


def unknown(kind: str, name: str, choices: Iterable[str]) -> GraphrecError:
    """Return the error for a mistyped name, which suggests the nearest choice or lists them all."""
    choices = sorted(choices)
    nearest = get_close_matches(name, choices, n=1, cutoff=0.7)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return GraphrecError(f"unknown {kind} {name!r}; {hint}")


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import in the block into an error that says which extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f"install graphrec with its extra {extra!r}, as in pip install '.[{extra}]'"
        raise GraphrecError(f"this needs {error.name}: {advice}") from None
