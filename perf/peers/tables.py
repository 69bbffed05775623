"""The Markdown tables of docs/performance.md."""
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tabulate import tabulate

from .measure import TOO_SLOW, Figure
from .programs import BUILDS, EPOLL, FLOOR, PEERS, STACKFUL, STACKFUL_PEERS, STACKLESS, TABLES, Case

Figures = dict[str, Figure]
Results = dict[Case, Figures]
Row = dict[str, str]

GOAL, FORK_GOAL = 2.0, 2.5
SCALING_GOAL, SLOWDOWN_GOAL = 0.95, 0.5
ECHO_GOALS = {STACKFUL: 1.35, EPOLL: 1.1}  # with many connections
FILE_FLOOR_GOAL = 1.2
NOTHING, MISSED = "–", " ✗"
# The ratios of the `peers` table: which kind of weft thread is compared with the best of which peers.
CONTESTS = {"Stackful ratio": (STACKFUL, TABLES["peers"]), "Stackless ratio": (STACKLESS, TABLES["peers"]),
            "Among stackful": (STACKFUL, STACKFUL_PEERS)}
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


def lead(figures: Figures, ours: str, theirs: Iterable[str]) -> float | None:
    """How many times as good ours is as the best of theirs."""
    peer = best(figures, theirs)
    if not peer or ours not in figures or figures[peer] is TOO_SLOW:
        return None
    return figures[peer].value / figures[ours].value


def ratio(value: float | None, goal: float = 0) -> str:
    return NOTHING if value is None else f"{value:.2f}" + MISSED * (value < goal)


def verdict(met: bool | None) -> str:
    return {True: "met", False: "missed", None: "undecided"}[met]


def title(case: Case) -> str:
    return f"{case.workload}, {case.size:,}{MEASURES.get(case.workload, '')}"


def setting(case: Case) -> str:
    return f"{case.caps}{', busy' * case.busy}"


def heading(case: Case) -> Row:
    return {"Workload, threads": title(case), "Caps": setting(case)}


def of_table(results: Results, *tables: str) -> list[tuple[Case, Figures]]:
    return [(case, figures) for case, figures in results.items() if case.table in tables]


def goal_rows(results: Results) -> Iterator[Row]:
    for case, figures in of_table(results, "peers"):
        yield heading(case) | {name: value_of(figures, name) for name in (STACKFUL, STACKLESS, *TABLES["peers"])} | {
            column: ratio(lead(figures, *contest), GOAL) for column, contest in CONTESTS.items()} | {
            "CPUs busy: weft / best peer": cpus_of(figures, STACKFUL, best(figures, PEERS))}


def digest_rows(results: Results) -> Iterator[Row]:
    """goal_rows() in brief: a workload's times in its first setting, and its ratios in all of them."""
    workloads: dict[str, dict[str, Figures]] = {}
    for case, figures in of_table(results, "peers"):
        workloads.setdefault(title(case), {})[setting(case)] = figures
    for workload, by_setting in workloads.items():
        first = next(iter(by_setting.values()))
        yield {"Workload, threads": workload} | {
            name: value_of(first, name) for name in (STACKFUL, STACKLESS, *TABLES["peers"])} | {
            column: " / ".join(ratio(lead(figures, *CONTESTS[column]), GOAL) for figures in by_setting.values())
            for column in ("Stackful ratio", "Stackless ratio")}


def fork_rows(results: Results) -> Iterator[Row]:
    for case, figures in of_table(results, "forks"):
        times = lead(figures, STACKFUL, ["oneTBB"])
        yield {"Workload": f"{case.workload}({case.size})", "Caps": setting(case)} | {
            name: value_of(figures, name) for name in (STACKFUL, "oneTBB")} | {
            "Ratio": ratio(times), f"{FORK_GOAL} times as fast": verdict(None if times is None else times >= FORK_GOAL)}


def io_goal(case: Case, figures: Figures, name: str) -> float:
    """A file read that is near its floor need not lead at all."""
    if case.workload == "file_read":
        over_floor = lead(figures, FLOOR, [name])
        return 0 if over_floor and over_floor <= FILE_FLOOR_GOAL else GOAL
    return ECHO_GOALS[name] if case.workload == "echo" and case.size > 1 else 1


def io_rows(results: Results) -> Iterator[Row]:
    for case, figures in of_table(results, "io"):
        yield heading(case) | {name: value_of(figures, name) for name in (STACKFUL, EPOLL, *TABLES["io"], FLOOR)} | {
            column: ratio(lead(figures, name, PEERS), io_goal(case, figures, name))
            for column, name in (("Ratio", STACKFUL), ("With epoll", EPOLL))} | {
            "At the floor": ratio(lead(figures, FLOOR, PEERS))}


def gain(results: Results, case: Case, name: str) -> float | None:
    """The time on one capability over the time in this case."""
    alone, figures = results.get(replace(case, caps=1), {}), results[case]
    return alone[name].value / figures[name].value if case.caps > 1 and name in alone and name in figures else None


def scaling_rows(results: Results) -> Iterator[Row]:
    """Only the rows of `peers` that miss their goal, since the rest can be read from that table."""
    for case, figures in of_table(results, "peers", "scaling"):
        goal = SCALING_GOAL * case.caps if case.table == "scaling" else SLOWDOWN_GOAL
        ours = [value for name in (STACKFUL, STACKLESS) if (value := gain(results, case, name))]
        if ours and (case.table == "scaling" or min(ours) < goal):
            yield heading(case) | {name: ratio(gain(results, case, name), 0 if name in PEERS else goal)
                                   for name in (STACKFUL, STACKLESS, "Go")}


def latency_rows(results: Results) -> Iterator[Row]:
    hand_offs = [row for row in of_table(results, "peers") if title(row[0]) == "ring, 2" and not row[0].busy]
    for case, figures in (latencies := of_table(results, "latency")) + (hand_offs if latencies else []):
        row = heading(case)
        for name in (STACKFUL, "Go"):
            row[f"{name} p50"] = value_of(figures, name)
            row[f"{name} p99"] = number(figures[name].p99 if name in figures else None)
        yield row | {"CPUs busy: weft / Go": cpus_of(figures, STACKFUL, "Go")}


def ghc_rows(results: Results) -> Iterator[Row]:
    for case, figures in of_table(results, "ghc"):
        yield heading(case) | {name: value_of(figures, name) for name in (STACKFUL, "GHC")} | {
            "Ratio": ratio(lead(figures, STACKFUL, ["GHC"])),
            "CPUs busy: weft / GHC": cpus_of(figures, STACKFUL, "GHC"),
        }


def breadth_rows(results: Results) -> Iterator[Row]:
    """One row for all the sizes and capability counts of a workload."""
    workloads: dict[str, dict[int, list[Figures]]] = {}
    for case, figures in of_table(results, "breadth"):
        workloads.setdefault(case.workload, {}).setdefault(case.size, []).append(figures)
    built = {name for _, figures in of_table(results, "breadth") for name in figures}
    for workload, sizes in workloads.items():
        yield {"Workload": workload} | {
            name: "; ".join(f"{size:,}: " + " / ".join(value_of(figures, name) for figures in by_caps)
                            for size, by_caps in sizes.items())
            for name in (STACKFUL, *BUILDS) if name in built}


def markdown(rows: list[Row]) -> str:
    alignments = ["left"] + ["right"] * (len({column for row in rows for column in row}) - 1)
    return str(tabulate(rows, "keys", "pipe", disable_numparse=True, colalign=alignments)) if rows else ""


def tally_rows(results: Results) -> Iterator[Row]:
    cases = of_table(results, "peers")
    for column, contest in CONTESTS.items():
        row = {f"Rows at {GOAL:g} or more / above 1 / in all": column}
        for caps in dict.fromkeys(setting(case) for case, _ in cases):
            ratios = [value for case, figures in cases if setting(case) == caps and (value := lead(figures, *contest))]
            row[f"Caps: {caps}"] = f"{sum(r >= GOAL for r in ratios)} / {sum(r > 1 for r in ratios)} / {len(ratios)}"
        yield row


def render(results: Results, in_brief: bool = False) -> dict[str, str]:
    """The text of each table that has rows, but for `programs`. The manual has them in brief."""
    makers = {"forks": fork_rows, "peers": digest_rows if in_brief else goal_rows, "io": io_rows,
              "scaling": scaling_rows, "latency": latency_rows, "ghc": ghc_rows, "breadth": breadth_rows}
    tables = {name: markdown(rows) for name, make in makers.items() if (rows := list(make(results)))}
    if "peers" in tables:
        tables["peers"] += "\n\n" + markdown(list(tally_rows(results)))
    return tables


def fill(page: str, sections: dict[str, str]) -> str:
    """Replace what stands between each <!-- NAME --> and the next <!-- end -->."""
    def section(found: re.Match[str]) -> str:
        return f"<!-- {found[1]} -->\n{sections[found[1]]}\n<!-- end -->" if found[1] in sections else found[0]

    return re.sub(r"<!-- (\w+) -->\n.*?<!-- end -->", section, page, flags=re.DOTALL)
