"""HTTP servers with a thread for each connection, under wrk."""

import re
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .. import network
from ..guest import Guest
from ..host import sh
from ..model import Failure, Result, Row, Suite, Trial
from ..network import Link
from ..payloads import command

RUNS = 3
WARM_UP_SECONDS, JVM_WARM_UP_SECONDS = 1, 15
SPARE_SECONDS = 20
MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}


class Load(NamedTuple):
    """What wrk asks of a server."""

    connections: int
    path: str = "/"
    churn: bool = False  # a new connection for each request


# A row NAME_p99 reports the latency under the load NAME.
LOADS = {
    "http": Load(64),
    "http_tap": Load(64),
    "http_tap_c1000": Load(1000),
    "http_tap_bulk": Load(4, path="/bulk"),
    "http_tap_churn": Load(64, churn=True),
}
TAP_ROWS = [
    Row("http_tap", "requests/s"),
    Row("http_tap_p99", "ms"),
    Row("http_tap_c1000", "requests/s"),
    Row("http_tap_bulk", "requests/s"),
    Row("http_tap_churn", "requests/s"),
]


def wrk(link: Link, load: Load, seconds: int) -> tuple[float, float]:
    """Return requests/s and the 99th percentile latency in ms."""
    flags = ["-t1", f"-c{load.connections}", f"-d{seconds}s", *(["-H", "Connection: close"] if load.churn else [])]
    out = sh(
        *link.prefix, "wrk", *flags, "--latency", f"http://{link.address}{load.path}", limit=seconds + SPARE_SECONDS
    )
    rate, p99 = re.search(r"Requests/sec:\s+(\S+)", out), re.search(r"99%\s+([\d.]+)(us|ms|s)", out)
    if not rate or not p99 or not float(rate[1]) or "Non-2xx" in out:
        raise Failure("wrk got no valid responses")
    for errors in re.findall("Socket errors.*", out):
        print(f"wrk {' '.join(flags)}: {errors}", file=sys.stderr)
    return float(rate[1]), float(p99[1]) * MILLISECONDS[p99[2]]


def measure(trial: Trial, rows: Sequence[Row], link: Link) -> Iterator[Result]:
    wanted = {row.name for row in rows}
    with Guest(trial, link) as guest:
        guest.run(command(trial.system, "http"), until="ready")
        wrk(link, Load(64), JVM_WARM_UP_SECONDS if trial.system == "loom" else WARM_UP_SECONDS)
        for name, load in LOADS.items():
            if wanted & {name, f"{name}_p99"}:
                rates, p99s = zip(*(wrk(link, load, max(1, round(trial.seconds))) for _ in range(RUNS)))
                results = trial.result(name, rates), trial.result(f"{name}_p99", p99s)
                yield from (result for result in results if result.row in wanted)


def measure_tap(trial: Trial, rows: Sequence[Row]) -> Iterator[Result]:
    with network.tap() as link:
        yield from measure(trial, rows, link)


USER = Suite("user", [Row("http", "requests/s")], lambda trial, rows: measure(trial, rows, network.forwarded()))
TAP = Suite("tap", TAP_ROWS, measure_tap)
