"""The report, in Markdown."""

from collections.abc import Callable, Iterator, Sequence

from .model import HATA, RUNTIMES, Result, Row
from .standings import Standings, quotient
from .suites import ROWS

NAMES = {"hata": "Hata", "go": "Go", "loom": "Loom", "redis": "Redis", "linux": "Linux"}
SCALING_ROW = "tree"
Machines = Sequence[Standings]


def cores(smp: int) -> str:
    return "1 core" if smp == 1 else f"{smp} cores"


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def figure(result: Result | None) -> str:
    if not result or not result.samples:
        return result.error if result else ""
    return number(result.median) + ("" if result.spread is None else f" ±{result.spread:.0%}")


def credited(result: Result | None) -> str:
    return f"{figure(result)} ({NAMES.get(result.system, result.system)})" if result else ""


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.1f}" if ratio >= 2 else f"{ratio:.2f}"


def table(
    rows: Sequence[Row], machines: Machines, headings: Sequence[str], cells: Callable[[Row, Standings], Sequence[str]]
) -> Iterator[str]:
    """A line for each row, with the same columns for each machine."""
    columns = [text for each in machines for text in (f"{headings[0]}, {cores(each.smp)}", *headings[1:])]
    yield f"| Workload | Unit | {' | '.join(columns)} |"
    yield "|---|---|" + "--:|" * len(columns)
    for row in rows:
        yield f"| `{row.name}` | {row.unit} | {' | '.join(text for each in machines for text in cells(row, each))} |"
    yield ""


def ratios(rows: Sequence[Row], machines: Machines) -> Iterator[str]:
    def cells(row: Row, each: Standings) -> list[str]:
        return [figure(each.own(row)), credited(each.rival(row)), times(each.ratio(row))]

    yield from table(rows, machines, ["Hata", "Best peer", "Ratio"], cells)
    unbound = [row for row in rows if not row.floor]
    for each in machines:
        if (mean := each.mean(rows)) and (rest := each.mean(unbound)):
            yield f"- On {cores(each.smp)}, the geometric mean of {mean[1]} ratios is **{times(mean[0])}**."
            if rest != mean:
                yield f"  Without the rows that have a floor, it is {times(rest[0])}."
        if failed := [f"`{result.row}`" for result in each.results if result.system == HATA and result.error]:
            yield f"- On {cores(each.smp)}, Hata failed in {', '.join(failed)}, which the mean leaves out."
    yield ""


def floors(rows: Sequence[Row], machines: Machines) -> Iterator[str]:
    def cells(row: Row, each: Standings) -> list[str]:
        return [figure(each.floor(row)), figure(each.own(row)), credited(each.rival(row))]

    if bound := [row for row in rows if row.floor]:
        yield "### Floors\n"
        yield from table(bound, machines, ["Floor", "Hata", "Best peer"], cells)


def scaling(rows: Sequence[Row], machines: Machines) -> Iterator[str]:
    def cells(row: Row, each: Standings) -> list[str]:
        small, large = each.own(ROWS[row.tenfold_of]), each.own(row)
        return [figure(small), figure(large), times(quotient(row, large, small))]

    if grown := [row for row in rows if row.tenfold_of]:
        yield "### Hata at ten times the size\n"
        yield from table(grown, machines, ["At a tenth", "At full size", "Growth in cost"], cells)
    row, (few, *others) = ROWS[SCALING_ROW], machines
    for many in others:
        if gain := quotient(row, few.own(row), many.own(row)):
            yield f"`{row.name}` runs {gain:.2f} times as fast on {cores(many.smp)} as on {cores(few.smp)}.\n"


def everyone(rows: Sequence[Row], machines: Machines) -> Iterator[str]:
    peers = [system for system in RUNTIMES if system != HATA]
    if shared := [row for row in rows if set(peers) <= set(row.systems)]:
        yield "### Every peer\n"
        headings = [NAMES.get(system, system) for system in peers]
        yield from table(shared, machines, headings, lambda row, each: [figure(each.best(row, [p])) for p in peers])


def measured(machines: Machines) -> list[Row]:
    """The rows that have results, but for those that are only another's floor."""
    names = {result.row for each in machines for result in each.results} - {row.floor for row in ROWS.values()}
    return [row for row in ROWS.values() if row.name in names]


def report(machines: Machines) -> str:
    rows = measured(machines)
    return "\n".join(line for part in (ratios, floors, scaling, everyone) for line in part(rows, machines))
