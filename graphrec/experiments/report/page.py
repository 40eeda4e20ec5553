"""The page itself. It loads nothing, and runs no script."""

from base64 import b64encode
from importlib import import_module
from io import BytesIO
from pathlib import Path
from statistics import median

from graphrec.errors import GraphrecError, needs_extra
from graphrec.experiments.report.facts import ReportFacts
from graphrec.files import check_target, replacing


def check_report(path: Path) -> None:
    """Fail now, and not after the training."""
    with needs_extra("report"):
        for name in ("jinja2", "matplotlib", "sklearn"):
            import_module(name)
    if path.suffix.lower() not in (".html", ".htm"):
        raise GraphrecError(f"{path}: a report's name ends in .html")
    check_target(path)


def write_report(facts: ReportFacts, path: Path) -> None:
    import jinja2
    import matplotlib

    from graphrec.experiments.report import figures

    def picture(name: str) -> str | None:
        # An embedding may be named by a file, with dollar signs in it.
        with matplotlib.rc_context({"text.parse_math": False}):
            if (figure := getattr(figures, name)(facts)) is None:
                return None
            figure.savefig(image := BytesIO(), format="png", dpi=140)
        return "data:image/png;base64," + b64encode(image.getvalue()).decode()

    loader = jinja2.PackageLoader(__package__, ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    page = pages.get_template("page.html").render(facts=facts, picture=picture, median=median)
    with replacing(path) as partial:
        partial.write_text(page, encoding="utf-8")
