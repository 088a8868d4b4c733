"""Workloads that time themselves, and print a line "sample NAME VALUE" for each sample."""

import sys
from collections.abc import Sequence

from .guest import Guest
from .model import HATA, Failure, Result

MIN_SETTLED = 3
SPARE_SECONDS = 25  # for setting up, for samples that outlast the budget, and for clearing away
PEER_ATTEMPTS = 3


def samples(lines: Sequence[str], name: str) -> list[float]:
    return [float(line.split()[2]) for line in lines if line.startswith(f"sample {name} ")]


def settled(values: Sequence[float]) -> Sequence[float]:
    """The first half is warm-up, unless that would leave too few; the very first always is, unless it is alone."""
    return values[max(1, min(len(values) // 2, len(values) - MIN_SETTLED)) :] or values


def sample(guest: Guest, row: str, line: str, limit: float, variant: str = "", first: str = "") -> Result:
    """Run `line` and gather its samples. After a boot, the line `first` is run before it.

    A peer is not blamed for the emulator: if it hangs or crashes, the samples that it had taken count, and after a
    crash with too few it is run again. Any failure of Hata's stands.
    """
    trial, name = guest.trial, f"{row}/{variant}" if variant else row
    for _ in range(PEER_ATTEMPTS):
        try:
            if first and not guest.qemu:
                guest.run(first, until="start")
            return trial.result(row, settled(samples(guest.run(line, limit=limit), name)), variant)
        except Failure as failure:
            cause, values = str(failure), samples(failure.output, name)
        crashed = cause.startswith("exit ")
        if trial.system != HATA and len(values) > (MIN_SETTLED if crashed else 0):
            return trial.result(row, settled(values), variant)
        if trial.system == HATA or not crashed:
            break
        print(f"{trial.system} crashed in {name}: {cause}", file=sys.stderr)
    return trial.failed(row, cause, variant)
