"""The command line."""

import argparse
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path

from . import chart, network, runner, tables
from .guest import Guest
from .host import CACHE, REPOSITORY
from .model import HATA, RUNTIMES, Failure, Row, Trial, load
from .payloads import PAYLOADS, command
from .standings import Standings
from .suites import ROWS, SUITES

SYSTEMS = [HATA, *PAYLOADS]
PAGE = REPOSITORY / "docs/performance.md"
BEGIN, END = "<!-- begin results -->", "<!-- end results -->"
TERMINATED = 128 + signal.SIGTERM


def systems(text: str) -> list[str]:
    if not set(text.split(",")) <= set(SYSTEMS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(SYSTEMS)}")
    return text.split(",")


def rows(text: str) -> list[Row]:
    chosen = []
    for word in text.split(","):
        matches = [row for suite in SUITES for row in suite.rows if word == suite.name or fnmatch(row.name, word)]
        if not matches:
            known = ", ".join([*ROWS, *(suite.name for suite in SUITES)])
            raise argparse.ArgumentTypeError(f"nothing is called {word}; choose from {known}")
        chosen += matches
    return chosen


def counts(text: str) -> list[int]:
    return [int(word) for word in text.split(",")]


def report(paths: Sequence[Path], publish: bool) -> None:
    results = load(paths)
    if not results:
        raise Failure("there are no results")
    machines = [Standings(results, smp) for smp in sorted({result.smp for result in results})]
    text = tables.report(machines)
    print(text)
    if publish:
        picture = PAGE.with_suffix(".svg")
        chart.draw(machines, picture)
        block = f"{BEGIN}\n\n![Hata against the best peer of each row]({picture.name})\n\n{text}\n{END}"
        page, found = re.subn(f"{BEGIN}.*{END}", lambda _: block, PAGE.read_text(), flags=re.DOTALL)
        if not found:
            raise Failure(f"{PAGE} lacks the lines {BEGIN} and {END}")
        PAGE.write_text(page)


def compare(options: argparse.Namespace) -> None:
    path = options.results or CACHE / "results" / time.strftime("%Y-%m-%d-%H%M%S.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    print(f"saving results in {path}", file=sys.stderr)
    terms = options.seconds, options.insist, options.verbose
    if options.publish:
        chart.prepare()
    runner.run([Trial(system, smp, *terms) for smp in options.smp for system in options.only], options.workload, path)
    report([path], options.publish)


def build(_: argparse.Namespace) -> None:
    runner.build(SYSTEMS, SUITES)
    chart.prepare()


def serve(options: argparse.Namespace) -> None:
    with Guest(Trial(options.system, options.smp, options.seconds), network.forwarded(options.port)) as guest:
        guest.run(command(options.system, "http"), until="ready")
        print("ready", flush=True)
        time.sleep(options.seconds)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(description="Benchmark Hata against Go, Loom, tokio and may under one QEMU.")
    actions = top.add_subparsers(required=True)

    comparer = actions.add_parser("compare", help="measure, save the results, and report")
    comparer.set_defaults(action=compare)
    comparer.add_argument("--smp", type=counts, default=[1, 2], metavar="N,...", help="default: 1,2")
    comparer.add_argument("--only", type=systems, default=SYSTEMS, metavar="SYSTEM,...")
    everything = list(ROWS.values())
    comparer.add_argument("--workload", type=rows, default=everything, metavar="NAME,...", help="rows, globs or suites")
    comparer.add_argument("--seconds", type=float, default=0.5, help="how long to sample a row; the JVM gets longer")
    comparer.add_argument("--results", type=Path, metavar="FILE", help="add to this file, and report on all of it")
    comparer.add_argument("--insist", action="store_true", help="also try the sizes that a peer is known not to fit")
    comparer.add_argument("--verbose", action="store_true", help="copy the guests' consoles to stderr")

    reporter = actions.add_parser("report", help="report on saved results")
    reporter.set_defaults(action=lambda options: report(options.files, options.publish))
    reporter.add_argument("files", type=Path, nargs="+")
    for action in (comparer, reporter):
        action.add_argument(
            "--publish", action="store_true", help="rewrite the tables and chart of docs/performance.md"
        )

    actions.add_parser("build", help="install and build what is missing").set_defaults(action=build)

    server = actions.add_parser("serve", help="boot one HTTP server on 127.0.0.1")
    server.set_defaults(action=serve)
    server.add_argument("system", choices=RUNTIMES)
    server.add_argument("--port", type=int, required=True)
    server.add_argument("--smp", type=int, default=2)
    server.add_argument("--seconds", type=float, default=60)
    return top


def main() -> None:
    options = parser().parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(TERMINATED))  # unwind, so that QEMU is stopped
    try:
        options.action(options)
    except (Failure, OSError, subprocess.SubprocessError) as error:
        sys.exit(f"peers: {error}")
