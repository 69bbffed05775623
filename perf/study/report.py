"""One self-contained HTML page: plots with intervals, the tables, and the paths' machine code."""
import io
from base64 import b64encode
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from . import tables
from .results import Contestant, Results, Row
from .stats import MARGIN

STYLE = {"font.size": 9, "text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#000000")  # Okabe and Ito's
MARKERS = "osD^v"


def series(results: Results, rows: list[Row]) -> dict[Contestant, list[Row]]:
    compared = {each: [row for row in rows if row.contestant == each and row.ratio] for each in results.contestants}
    return {contestant: its_rows for contestant, its_rows in compared.items() if its_rows}


def draw(axes: Any, results: Results, rows: list[Row], places: list[float], upright: bool) -> None:
    """One contestant's ratios, in a colour and a shape that it keeps on every plot."""
    contestant, baseline = rows[0].contestant, rows[0].baseline or rows[0].contestant
    ratios = [row.ratio for row in rows if row.ratio]
    values = [ratio.estimate for ratio in ratios]
    errors = [[ratio.estimate - ratio.low for ratio in ratios], [ratio.high - ratio.estimate for ratio in ratios]]
    index = results.contestants.index(contestant) - 1
    style = {"color": "#888888" if contestant.control else COLOURS[index % len(COLOURS)], "markersize": 4,
             "marker": MARKERS[index % len(MARKERS)], "linewidth": 1,
             "label": f"{results.name(contestant)} / {results.name(baseline)}"}
    if upright:
        axes.errorbar(places, values, yerr=errors, **style)
    else:
        axes.errorbar(values, places, xerr=errors, linestyle="none", **style)


def label_ratios(axis: Any, limits: tuple[float, float]) -> None:
    steps = (1, 1.5, 2, 3, 5, 7) if limits[1] / limits[0] > 2.5 else (1, 1.1, 1.2, 1.4, 1.6, 2, 5, 6, 7, 8, 9)
    axis.set_major_locator(LogLocator(subs=steps if limits[1] / limits[0] < 30 else (1, 3)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def forest(results: Results, level: str) -> Figure:
    benchmarks, compared = results.benchmarks(level), series(results, results.rows(level))
    figure = Figure((10, 1.6 + len(benchmarks) * (0.12 + 0.06 * len(compared))), layout="constrained")
    axes = figure.subplots()
    for index, rows in enumerate(compared.values()):
        shift = 0.8 * ((index + 0.5) / len(compared) - 0.5)
        draw(axes, results, rows, [benchmarks.index(row.benchmark) + shift for row in rows], upright=False)
    axes.axvspan(1 / MARGIN, MARGIN, color="#e8e8e8", zorder=0)
    axes.set(xscale="log", ylim=(len(benchmarks) - 0.5, -0.5), xlabel="time ratio: to the left of the band is faster")
    axes.set_yticks(range(len(benchmarks)), [f"{each.name}  {each.input}" for each in benchmarks])
    axes.hlines([place + 0.5 for place in range(len(benchmarks))], 0, 1, "#eeeeee", linewidth=0.6,
                transform=axes.get_yaxis_transform())
    axes.tick_params(top=True, labeltop=True)
    label_ratios(axes.xaxis, axes.get_xlim())
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=2, ncols=3, frameon=False)
    return figure


def sweep(results: Results) -> Figure:
    rows = results.rows("entropy")
    paths = list(dict.fromkeys(row.benchmark.name for row in rows))
    figure = Figure((10, 3.8), layout="constrained")
    for path, axes in zip(paths, figure.subplots(1, len(paths), sharey=True, squeeze=False)[0]):
        for its_rows in series(results, [row for row in rows if row.benchmark.name == path]).values():
            bits = [results.about["sequences"][f"entropy {path} {row.benchmark.input}"]["entropy"] for row in its_rows]
            draw(axes, results, its_rows, bits, upright=True)
        axes.axhspan(1 / MARGIN, MARGIN, color="#e8e8e8", zorder=0)
        axes.set_title(path, fontsize=9)
        axes.set(xlabel="bits a state", yscale="log")
    first = figure.axes[0]
    first.set_ylabel("time ratio: lower is faster")
    label_ratios(first.yaxis, first.get_ylim())
    figure.get_layout_engine().set(rect=(0, 0, 1, 0.87))
    figure.legend(*first.get_legend_handles_labels(), loc="upper center", ncols=3, frameon=False)
    return figure


def plot(results: Results, level: str) -> str:
    """As a data URL."""
    image = io.BytesIO()
    with matplotlib.rc_context(STYLE):
        (sweep(results) if level == "entropy" else forest(results, level)).savefig(image, format="svg")
    return "data:image/svg+xml;base64," + b64encode(image.getvalue()).decode()


def html(results: Results) -> str:
    template = jinja2.Template(Path(__file__).with_name("report.html").read_text(), autoescape=True)
    levels = {level: (tables.level_table(results, level), plot(results, level)) for level in results.levels()}
    return template.render(results=results, levels=levels, summary=tables.summary_table(results),
                           legend=tables.LEGEND, notes=tables.notes(results))
