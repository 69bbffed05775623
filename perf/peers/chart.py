"""The chart of the two goals' ratios."""
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .tables import GOAL, Results, leads, of_table, title

SERIES = (("stackful weft, against the best of Go, GHC and Boost.Fiber", "#0072b2", -0.2),
          ("weft's faster kind, against the best of those and Tokio", "#e69f00", 0.2))


def draw(results: Results, path: Path) -> None:
    cases = of_table(results, "peers")
    titles = list(dict.fromkeys(title(case) for case, _ in cases))
    cap_counts = sorted({case.caps for case, _ in cases})
    figure = Figure(figsize=(2 + 4.2 * len(cap_counts), 1.8 + 0.38 * len(titles)), layout="constrained")
    panels = figure.subplots(1, len(cap_counts), sharex=True, sharey=True, squeeze=False)[0]
    for panel, caps in zip(panels, cap_counts):
        for goal, (label, colour, offset) in enumerate(SERIES):
            ratios = {titles.index(title(case)) + offset: value
                      for case, figures in cases if case.caps == caps and (value := leads(figures)[goal])}
            bars = panel.barh(list(ratios), [value - 1 for value in ratios.values()], left=1, height=0.38,
                              color=colour, label=label)
            panel.bar_label(bars, [f"{value:.2f}" for value in ratios.values()], padding=2, fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.axvline(GOAL, color="grey", linestyle="--", linewidth=0.8, label="the goal", zorder=0)
        panel.set_xscale("log", base=2)
        panel.use_sticky_edges = False
        panel.margins(x=0.12, y=0.02)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.set(title=f"{caps} {'capability' if caps == 1 else 'capabilities'}", xlabel="times as good as the peer")
    panels[0].set_yticks(range(len(titles)), titles)
    panels[0].invert_yaxis()
    figure.get_layout_engine().set(rect=(0, 0, 1, 1 - 0.75 / figure.get_figheight()))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="upper center", frameon=False, fontsize=9)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "weft"}):
        figure.savefig(path)
