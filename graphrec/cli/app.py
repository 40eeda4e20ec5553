"""The `graphrec` command."""

import gc
import io
import logging
import os
import sys
from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand

from graphrec.cli import answering, data, embedding, plugins, production, study, training, tuning
from graphrec.errors import GraphrecError
from graphrec.version import __version__


class _Command(TyperCommand):
    """Refuses an option that is given twice, where the parser would keep only the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(args=list(args))[2]
        for option, times in Counter(given).items():
            if times > 1 and not option.multiple and (option.secondary_opts or not option.is_flag):
                names = "/".join([*option.opts, *option.secondary_opts])
                raise GraphrecError(f"{names} is given {times} times; give it once")
        return super().parse_args(ctx, args)


app = typer.Typer(
    help="Item embeddings from an interaction graph, for CTR and recall models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    training.demo,
    data.inspect,
    training.compare,
    study.study,
    training.train,
    tuning.tune,
    answering.score,
    answering.recommend,
    answering.similar,
    production.update,
    production.export,
    production.serve,
    embedding.embed,
    plugins.plugins,
    data.fetch,
    data.simulate,
):
    app.command(cls=_Command)(command)


@app.callback(invoke_without_command=True)
def _version(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    if version:
        print(__version__)
        raise typer.Exit


class _ToStderr(logging.Handler):
    """A log handler that prints bare messages to whatever `sys.stderr` is at the time."""

    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    """Run the command in `sys.argv`, and report an expected failure as one line on stderr."""
    logger = logging.getLogger("graphrec")
    logger.setLevel(logging.INFO)
    logger.handlers = [_ToStderr()]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for ids that the locale cannot spell
    try:
        app(prog_name="graphrec")
    except (GraphrecError, OSError) as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: out of memory. {error}")


def run() -> None:
    """The entry point of the `graphrec` process: configure the process, then call `main`."""
    # torch's idle OpenMP threads spin so long that one other busy process halves its speed.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    # At Python's default of 700, a busy server stalls for 0.2 s every few seconds, while a full
    # collection walks all the objects that torch has imported.
    gc.set_threshold(10_000)
    main()
