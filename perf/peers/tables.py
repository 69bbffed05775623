"""The Markdown tables of docs/performance.md."""
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tabulate import tabulate

from .measure import TOO_SLOW, Figure
from .programs import BUILDS, PEERS, STACKFUL, STACKFUL_PEERS, STACKLESS, Case

Figures = dict[str, Figure]
Results = dict[Case, Figures]
Row = dict[str, str]

GOAL = 2.0
NOTHING = "–"
MEASURES = {"parked": " (bytes)", "sleep": " (CPU time)"}


def number(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}"


def value_of(figures: Figures, name: str) -> str:
    if name not in figures:
        return NOTHING
    return "slow" if figures[name] is TOO_SLOW else number(figures[name].value)


def cpus_of(figures: Figures, *names: str | None) -> str:
    return " / ".join(f"{figures[name].cpus_busy:.1f}" if name and name in figures else NOTHING for name in names)


def best(figures: Figures, names: Iterable[str]) -> str | None:
    ranked = sorted((figures[name].value, name) for name in names if name in figures)
    return ranked[0][1] if ranked else None


def lead(figures: Figures, ours: Iterable[str], theirs: Iterable[str]) -> float | None:
    """How many times as good the best of ours is as the best of theirs."""
    we, they = best(figures, ours), best(figures, theirs)
    return figures[they].value / figures[we].value if we and they else None


def leads(figures: Figures) -> tuple[float | None, float | None]:
    """The ratios of the two goals."""
    return lead(figures, [STACKFUL], STACKFUL_PEERS), lead(figures, [STACKFUL, STACKLESS], PEERS)


def ratio(value: float | None, goal: float = 0) -> str:
    return NOTHING if value is None else f"{value:.2f}" + (" ✗" if value < goal else "")


def title(case: Case) -> str:
    return f"{case.workload}, {case.threads:,}{MEASURES.get(case.workload, '')}"


def heading(case: Case) -> Row:
    return {"Workload, threads": title(case), "Caps": str(case.caps)}


def of_table(results: Results, *tables: str) -> list[tuple[Case, Figures]]:
    return [(case, figures) for case, figures in results.items() if case.table in tables]


def goal_rows(results: Results) -> Iterator[Row]:
    for case, figures in of_table(results, "peers"):
        stackful_lead, overall_lead = leads(figures)
        yield heading(case) | {name: value_of(figures, name) for name in (STACKFUL, STACKLESS, *PEERS)} | {
            "Stackful ratio": ratio(stackful_lead, GOAL),
            "Overall ratio": ratio(overall_lead, GOAL),
            "CPUs busy: weft / stackless / best peer": cpus_of(figures, STACKFUL, STACKLESS, best(figures, PEERS)),
        }


def scaling_rows(results: Results) -> Iterator[Row]:
    for case, figures in of_table(results, "peers", "scaling"):
        alone = results.get(replace(case, caps=1))
        if case.caps == 1 or not alone or case.workload == "parked":
            continue
        goal = 0.95 * case.caps if case.table == "scaling" else 0.5
        yield heading(case) | {
            name: ratio(alone[name].value / figures[name].value if name in alone and name in figures else None,
                        0 if name in PEERS else goal)
            for name in (STACKFUL, STACKLESS, "Go")
        } | {"CPUs busy: weft / stackless / Go": cpus_of(figures, STACKFUL, STACKLESS, "Go")}


def latency_rows(results: Results) -> Iterator[Row]:
    hand_offs = [(case, figures) for case, figures in of_table(results, "peers") if title(case) == "ring, 2"]
    for case, figures in (latencies := of_table(results, "latency")) + (hand_offs if latencies else []):
        row = heading(case)
        for name in (STACKFUL, "Go"):
            row[f"{name} p50"] = value_of(figures, name)
            row[f"{name} p99"] = number(figures[name].p99 if name in figures else None)
        yield row | {"CPUs busy: weft / Go": cpus_of(figures, STACKFUL, "Go")}


def ghc_rows(results: Results) -> Iterator[Row]:
    for case, figures in of_table(results, "ghc"):
        yield heading(case) | {name: value_of(figures, name) for name in (STACKFUL, "GHC")} | {
            "Ratio": ratio(lead(figures, [STACKFUL], ["GHC"])),
            "CPUs busy: weft / GHC": cpus_of(figures, STACKFUL, "GHC"),
        }


def breadth_rows(results: Results) -> Iterator[Row]:
    """One row for all capability counts."""
    rows: dict[str, list[tuple[Case, Figures]]] = {}
    for case, figures in of_table(results, "breadth"):
        rows.setdefault(title(case), []).append((case, figures))
    for name, cases in rows.items():
        yield {"Workload, size": name, "Caps": " / ".join(str(case.caps) for case, _ in cases)} | {
            build: " / ".join(value_of(figures, build) for _, figures in cases) for build in BUILDS}


def markdown(rows: list[Row]) -> str:
    alignments = ["left"] + ["right"] * (len(rows[0]) - 1)
    return str(tabulate(rows, headers="keys", tablefmt="pipe", disable_numparse=True, colalign=alignments))


def goal_summary(results: Results) -> str:
    cases = of_table(results, "peers")
    sentences = []
    for name, column in zip(("stackful", "overall"), zip(*(leads(figures) for _, figures in cases))):
        if ratios := [value for value in column if value is not None]:
            sentences.append(f"The {name} goal is met in {sum(value >= GOAL for value in ratios)} of {len(ratios)} "
                             f"rows, and weft leads in {sum(value > 1 for value in ratios)}.")
    sentences += [f"With caps = {case.caps}, {figures[STACKFUL].user_share:.0%} of the CPU time of weft's `echo` is "
                  "in user space." for case, figures in cases if case.workload == "echo"]
    return "\n".join(sentences)


def render(results: Results) -> dict[str, str]:
    """The text of each table that has rows."""
    makers = {"peers": goal_rows, "scaling": scaling_rows, "latency": latency_rows, "ghc": ghc_rows,
              "breadth": breadth_rows}
    tables = {name: markdown(rows) for name, make in makers.items() if (rows := list(make(results)))}
    if "peers" in tables:
        tables["peers"] += "\n\n" + goal_summary(results)
    return tables


def fill(page: str, sections: dict[str, str]) -> str:
    """Replace what stands between each <!-- NAME --> and the next <!-- end -->."""
    def section(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{sections[found[1]]}\n<!-- end -->" if found[1] in sections else found[0]

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", section, page, flags=re.DOTALL)
