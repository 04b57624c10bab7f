"""Turns runs into medians, and those into Markdown tables."""

import itertools
import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from brokers import BROKERS
from running import Run
from workloads import SERIES, WORKLOADS, Workload


@dataclass(frozen=True)
class Row:
    """All the runs of one workload on one broker."""

    workload: str
    broker: str
    runs: int
    counted: int
    syncs: bool
    median: dict[str, float]
    range: tuple[float, float] | None  # of the first column
    series: dict[str, list[float]]
    errors: list[str]


def summarize(runs: list[Run]) -> list[Row]:
    groups: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        groups.setdefault((run["workload"], run["broker"]), []).append(run)
    return [row_of(WORKLOADS[workload], broker, group) for (workload, broker), group in groups.items()]


def row_of(workload: Workload, broker: str, runs: list[Run]) -> Row:
    # A faulty run counts only where losses are what is measured.
    counted = [run for run in runs if "error" not in run or (workload.name == "crash" and "lost" in run)]
    values = {key: [run[key] for run in counted if key in run] for key in workload.columns}
    lead = values[workload.lead]
    return Row(
        workload.name, broker, len(runs), len(counted), BROKERS[broker].syncs,
        median={key: statistics.median(figures) for key, figures in values.items() if figures},
        range=(min(lead), max(lead)) if lead else None,
        series={key: [statistics.median(figures) for figures in zip(*(run[key] for run in counted))]
                for key in SERIES if counted and key in counted[0]},
        errors=[run["error"] for run in runs if "error" in run])


def number(value: float | None) -> str:
    if value is None:
        return "–"
    if abs(value) >= 100 or value == int(value):
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def best_peer(row: Row, rows: list[Row]) -> Row | None:
    """The best of the peers that do the same job: on the same store, and with syncs."""
    workload = WORKLOADS[row.workload]
    peers = {
        other.median[workload.lead]: other for other in rows
        if other.workload == row.workload and workload.lead in other.median and BROKERS[other.broker].peer
        and BROKERS[other.broker].store is BROKERS[row.broker].store and (other.syncs or not workload.durable)
    }
    return peers[workload.best(peers)] if workload.best and peers else None


def quotient(row: Row, other: Row, key: str) -> str:
    return f"{row.median[key] / other.median[key]:.2f}" if key in row.median and other.median.get(key) else "–"


def ratio(row: Row, rows: list[Row]) -> str:
    peer = best_peer(row, rows)
    return quotient(row, peer, WORKLOADS[row.workload].lead) if peer else "–"


def comparisons(rows: list[Row]) -> Iterator[tuple[str, Row, Row]]:
    """Yields a label and two rows, for each pair in a table whose figures are all divided."""
    for row, other in itertools.permutations(rows, 2):
        if row.broker == other.broker and WORKLOADS[row.workload].usual == other.workload:
            yield f"{row.broker}, larger ÷ usual", row, other
        elif row.workload == other.workload and row.broker == "trestle" and BROKERS[other.broker].compared_in_full:
            size = "" if WORKLOADS[row.workload].usual == row.workload else ", larger"
            yield f"{row.broker} ÷ {other.broker}{size}", row, other


def print_tables(rows: list[Row], versions: dict[str, str]) -> None:
    """Prints a table for each workload, which has its larger size too."""
    tables: dict[str, list[Row]] = {}
    for row in rows:
        tables.setdefault(WORKLOADS[row.workload].usual, []).append(row)
    for name, chosen in tables.items():
        print_table(WORKLOADS[name], chosen, versions)
        print_series(chosen)


def print_table(workload: Workload, rows: list[Row], versions: dict[str, str]) -> None:
    lead, *others = workload.columns.values()
    headings = [lead, "range", "÷ best peer", *others, "runs"]
    print(f"\n### {workload.name}\n\n| broker | {' | '.join(headings)} |\n|---|{'--:|' * len(headings)}")
    for row in rows:
        first, *rest = (number(row.median.get(key)) for key in workload.columns)
        spread = "–".join(map(number, row.range)) if row.range else "–"
        remark = " (acks unsynced)" if workload.durable and not row.syncs else ""
        cells = [first, spread, ratio(row, rows), *rest, f"{row.counted}/{row.runs}"]
        print(f"| {row.broker} {versions[row.broker]}{remark} | {' | '.join(cells)} |")
    for label, row, other in comparisons(rows):
        first, *rest = (quotient(row, other, key) for key in workload.columns)
        print(f"| {label} | {' | '.join([first, '', '', *rest, ''])} |")
    if any(row.counted < row.runs for row in rows):
        print("", *(f"- {row.broker}: {' '.join(error.split())[:200]}" for row in rows for error in row.errors), sep="\n")


def print_series(rows: list[Row]) -> None:
    lines = [(f"{row.broker}, {SERIES[key]}", figures) for row in rows for key, figures in row.series.items()]
    if lines:
        tenths = range(1, len(lines[0][1]) + 1)
        print(f"\n| tenth of the run | {' | '.join(map(str, tenths))} |\n|---|{'--:|' * len(tenths)}")
        for label, figures in lines:
            print(f"| {label} | {' | '.join(map(number, figures))} |")
