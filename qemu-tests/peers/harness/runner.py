"""Runs the suites, and saves each result as it comes."""

import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from . import images
from .model import HATA, Failure, Result, Row, Suite, Trial
from .suites import SUITES
from .tables import figure


def build(systems: Sequence[str], suites: Sequence[Suite]) -> None:
    for suite in suites:
        suite.build()
    for system in systems:
        if system == HATA:
            images.hata()
        else:
            images.initramfs(system)


def attempt(suite: Suite, trial: Trial, rows: Sequence[Row]) -> Iterator[Result]:
    missing = {row.name: row for row in rows}
    try:
        for result in suite.measure(trial, rows):
            missing.pop(result.row, None)
            yield result
    except Failure as failure:
        yield from (trial.failed(name, failure) for name in missing)
    except (OSError, subprocess.SubprocessError) as error:
        print(f"peers: {error}", file=sys.stderr)
        yield from (trial.failed(name, "a host command failed") for name in missing)


def run(trials: Sequence[Trial], wanted: Sequence[Row], path: Path) -> None:
    """Each suite runs on every trial before the next begins, so that rivals are measured close together."""
    systems = [trial.system for trial in trials if any(trial.system in row.systems for row in wanted)]
    build(systems, [suite for suite in SUITES if any(row in wanted for row in suite.rows)])
    start = time.monotonic()
    for suite in SUITES:
        for trial in trials:
            if rows := [row for row in suite.rows if row in wanted and trial.system in row.systems]:
                for result in attempt(suite, trial, rows):
                    result.append_to(path)
                    what = f"smp {trial.smp}  {trial.system:6} {result.row} {result.variant}"
                    print(f"{time.monotonic() - start:6.1f} s  {what:42} {figure(result)}", file=sys.stderr)
