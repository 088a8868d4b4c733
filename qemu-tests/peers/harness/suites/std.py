"""One source written for Rust's `std`, built for Hata and for the Linux guest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .. import images, network
from ..guest import Guest
from ..model import HATA, Result, Row, Suite, Trial
from ..sampling import SPARE_SECONDS, sample
from . import http

SYSTEMS = [HATA, "linux"]
SERVER = Row("std_http", "requests/s", SYSTEMS, in_mean=False)
ROWS = [
    Row("std_spawn_join", "ns/op", SYSTEMS, in_mean=False),
    Row("std_pingpong", "ns/round trip", SYSTEMS, in_mean=False),
    SERVER,
]


def image() -> Path:
    return images.hata("std_bench", "--package=std-examples")


def measure(trial: Trial, rows: Sequence[Row]) -> Iterator[Result]:
    elf, program = (image(), "") if trial.system == HATA else (None, "/peer ")
    with network.tap() as link, Guest(trial, link, elf=elf) as guest:
        for row in rows:
            if row != SERVER:
                yield sample(guest, row.name, f"{program}{row.name} {trial.seconds}", trial.seconds + SPARE_SECONDS)
                continue
            guest.run(f"{program}http", until="ready")
            seconds = [http.WARM_UP_SECONDS, *[max(1, round(trial.seconds))] * http.RUNS]
            runs = [http.wrk(guest, link, http.LOADS["http_tap"], each) for each in seconds]
            yield trial.result(row.name, [run.rate for run in runs[1:]])


SUITE = Suite("std", ROWS, measure, image)
