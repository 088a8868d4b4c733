"""Who is ahead on each row, and by how much."""

import statistics
from collections.abc import Sequence

from .model import HATA, Result, Row
from .suites import ROWS


def cost(row: Row, result: Result) -> float:
    """A figure of which less is better, without the time asleep."""
    return 1 / result.median if row.unit.endswith("/s") else result.median - row.asleep


class Standings:
    """The results at one number of cores."""

    def __init__(self, results: Sequence[Result], smp: int):
        self.smp = smp
        self.results = [result for result in results if result.smp == smp and result.row in ROWS]

    def best(self, row: Row, systems: Sequence[str]) -> Result | None:
        """The best result among these systems, or if all failed, a failure."""
        entries = [result for result in self.results if result.row == row.name and result.system in systems]
        return min(entries, key=lambda result: cost(row, result) if result.samples else float("inf"), default=None)

    def own(self, row: Row) -> Result | None:
        return self.best(row, [HATA])

    def rival(self, row: Row) -> Result | None:
        return self.best(row, [system for system in row.systems if system != HATA])

    def floor(self, row: Row) -> Result | None:
        return self.best(ROWS[row.floor], ROWS[row.floor].systems)

    def ratio(self, row: Row) -> float | None:
        """Above 1, Hata is ahead."""
        return quotient(row, self.rival(row), self.own(row))

    def mean(self, rows: Sequence[Row]) -> tuple[float, int] | None:
        """The geometric mean of the ratios, and their number."""
        ratios = [ratio for row in rows if row.in_mean and (ratio := self.ratio(row))]
        return (statistics.geometric_mean(ratios), len(ratios)) if ratios else None


def quotient(row: Row, one: Result | None, other: Result | None) -> float | None:
    """How many times the cost of `other` is that of `one`."""
    return cost(row, one) / cost(row, other) if one and other and one.samples and other.samples else None
