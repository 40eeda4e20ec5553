"""A report's figures. Each is None where the runs cannot give it."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, PercentFormatter
from sklearn.manifold import TSNE

from graphrec.experiments.report.facts import BASELINE, ReportFacts
from graphrec.graph.domains import NO_DOMAIN

_MAPPED_DOMAINS, _ITEMS_PER_DOMAIN = 10, 100
_FEATURED = (BASELINE, "plain-l2", "node2vec", "res-attention", "res")


def gain_by_popularity(facts: ReportFacts) -> Figure | None:
    bands, figures = facts.by_popularity()
    if not bands or BASELINE not in figures or len(figures) < 2:
        return None
    figure, (axes,) = _panels(1)
    for name in _featured(facts)[1:]:
        gains = np.subtract(figures[name], figures[BASELINE])
        axes.plot(bands, gains, "o-", label=name, color=_colour(facts, name))
    axes.axhline(0, color="grey", linewidth=1)
    axes.set(xlabel="the item's training events", ylabel="AUC gained over plain")
    axes.legend()
    return figure


def loss_curves(facts: ReportFacts) -> Figure | None:
    curves = {name: facts.rivals[name][0].details["curves"] for name in _featured(facts)}
    if not any(map(len, curves.values())):
        return None
    figure, (axes,) = _panels(1)
    for name, (epochs, training, test) in ((name, each.T) for name, each in curves.items()):
        axes.plot(epochs, test, ".-", label=name, color=_colour(facts, name))
        axes.plot(epochs, training, "--", color=_colour(facts, name))
    axes.set(xlabel="epoch", ylabel="log loss: test (solid), training (dashed)")
    axes.legend()
    return figure


def residual_scale(facts: ReportFacts) -> Figure | None:
    if not (facts.sweeps and facts.sweeps.by_residual):
        return None
    figure, (axes,) = _panels(1)
    for name, points in facts.sweeps.by_residual.items():
        scales, scores = zip(*((each.x, each.auc) for each in points), strict=True)
        axes.plot(scales, scores, "o-", label=name, color=_colour(facts, name))
        for point in points:
            label = f"λ={point.l2:g}"
            axes.annotate(label, (point.x, point.auc), (4, 4), textcoords="offset points", size=8)
    axes.set(xscale="log", xlabel="residual : central scale", ylabel="test AUC")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(lambda share, _: f"1 : {1 / share:.3g}")
    axes.minorticks_off()
    axes.legend()
    return figure


def amount_of_data(facts: ReportFacts) -> Figure | None:
    if not facts.sweeps:
        return None
    figure, (axes,) = _panels(1)
    for name, points in facts.sweeps.by_share.items():
        shares, scores = zip(*((each.x, each.auc) for each in points), strict=True)
        axes.plot(shares, scores, "o-", label=name, color=_colour(facts, name))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel="training users kept", ylabel="test AUC")
    axes.legend()
    return figure


def radii(facts: ReportFacts) -> Figure | None:
    if not (found := facts.tightness):
        return None
    figure, (axes,) = _panels(1)
    names = [each.embedding for each in found]
    axes.boxplot([each.radii for each in found], tick_labels=names, orientation="horizontal")
    axes.set(xlabel="a domain's radius over the spread of all items", xlim=0)
    axes.invert_yaxis()
    return figure


def item_map(facts: ReportFacts) -> Figure | None:
    if not facts.shown:
        return None
    domains = facts.domains[next(iter(facts.shown.values()))[0]]
    rng = np.random.default_rng(0)
    largest = (np.flatnonzero(domains == each) for each in range(_MAPPED_DOMAINS))
    picks = [rng.permutation(members)[:_ITEMS_PER_DOMAIN] for members in largest]
    if len(rows := np.concatenate(picks)) < 10 or (domains == NO_DOMAIN).all():
        return None
    figure, panels = _panels(len(facts.shown))
    for axes, (name, (_, vectors)) in zip(panels, facts.shown.items(), strict=True):
        perplexity = min(30, len(rows) / 3)
        layout = TSNE(perplexity=perplexity, init="random", max_iter=500, random_state=0)
        x, y = layout.fit_transform(vectors[rows]).T
        axes.scatter(x, y, s=9, c=colormaps["tab10"](domains[rows]), linewidths=0)
        axes.set(title=name, xticks=[], yticks=[])
    return figure


def _panels(count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(9, 4), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def _featured(facts: ReportFacts) -> list[str]:
    """Few enough lines to read, the plain table's first."""
    names = sorted(facts.rivals, key=lambda name: name != BASELINE)
    return names if len(names) <= 6 else [n for n in names if n in (*_FEATURED, *facts.shown)]


def _colour(facts: ReportFacts, name: str) -> str:
    return "black" if name == BASELINE else f"C{list(facts.rivals).index(name) % 10}"
