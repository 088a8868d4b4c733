"""The memory of a parked thread, and the time to boot."""

import time
from collections.abc import Iterator, Sequence

from ..guest import Guest
from ..model import HATA, Result, Row, Suite, Trial
from ..payloads import command
from ..sampling import sample

MEMORY_SECONDS = 90
BOOTS = 3


def measure_memory(trial: Trial, rows: Sequence[Row]) -> Iterator[Result]:
    for row in rows:
        with Guest(trial, memory="6G" if row.name == "parked_10m" else "4G") as guest:
            yield sample(guest, row.name, command(trial.system, row.name, small=True), MEMORY_SECONDS)


def measure_boot(trial: Trial, rows: Sequence[Row]) -> Iterator[Result]:
    def boot() -> float:
        with Guest(trial) as guest:
            start = time.monotonic()
            guest.run(command(trial.system, "boot", small=True), until="start")
            return 1000 * (time.monotonic() - start)

    yield trial.result("boot", [boot() for _ in range(BOOTS)])


MEMORY = Suite(
    "memory", [Row("parked_bytes", "bytes", in_mean=False), Row("parked_10m", "bytes", [HATA])], measure_memory
)
BOOT = Suite("start", [Row("boot", "ms")], measure_boot)
