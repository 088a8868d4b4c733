"""Reads of a raw disk against Go, and the example `kv` against Redis."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .. import images, network
from ..guest import COMMAND_SECONDS, Guest
from ..host import CACHE, sh
from ..model import HATA, Result, Row, Suite, Trial
from ..payloads import command
from ..sampling import PEER_ATTEMPTS, sample

DISK_MIB = 256
STALL_SECONDS = 8
REDIS = "/redis-server --dir /data --appendonly yes --appendfsync always --save '' --protected-mode no"
KV_RUNS, KV_REQUESTS = 3, 10_000


@contextmanager
def disk_image() -> Iterator[Path]:
    """Yield an image whose every block is written, and in the host's cache."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=CACHE, suffix=".img") as image:
        image.writelines(bytes(1 << 20) for _ in range(DISK_MIB))
        image.flush()
        os.fsync(image.fileno())
        yield Path(image.name)


def measure_disk(trial: Trial, rows: Sequence[Row]) -> Iterator[Result]:
    with disk_image() as image, Guest(trial, disk=image) as guest:
        for row in rows:
            # QEMU 7.2 can lose a disk's interrupt, and Linux then waits for ever.
            for _ in range(1 if trial.system == HATA else PEER_ATTEMPTS):
                line = command(trial.system, f"{row.name} {trial.seconds}")
                result = sample(guest, row.name, line, trial.seconds + STALL_SECONDS)
                if result.samples:
                    break
            yield result


def redis_benchmark(link: network.Link) -> dict[str, float]:
    """Return requests/s by row."""
    load = ["-t", "set,get", "-n", str(KV_REQUESTS), "-r", "10000", "--csv"]
    out = sh(*link.prefix, "redis-benchmark", "-h", network.GUEST_IP, *load, limit=COMMAND_SECONDS)
    return {f"kv_{name.lower()}": float(rate) for name, rate in re.findall(r'"(SET|GET)","([\d.]+)"', out)}


def measure_kv(trial: Trial, rows: Sequence[Row]) -> Iterator[Result]:
    # QEMU's forwarded ports have a backlog of one, and redis-benchmark does not try again. So this needs the tap.
    elf = images.hata("kv") if trial.system == HATA else None
    with disk_image() as image, network.tap() as link, Guest(trial, link, image, elf) as guest:
        if trial.system == HATA:
            sh("mkfs.fat", image)
            guest.run("", until="listening on port 6379 with 0 keys")
        else:
            sh("mkfs.ext4", "-q", "-b", "4096", "-E", "nodiscard,lazy_itable_init=0,lazy_journal_init=0", image)
            guest.run("mount -t ext4 -o noatime /dev/vda /data")
            server = f"LD_LIBRARY_PATH=/lib64 {REDIS} --logfile /tmp/log"
            guest.run(f"{server} & until grep -qs Ready /tmp/log; do sleep 0.1; done")
        _warm_up, *runs = (redis_benchmark(link) for _ in range(1 + KV_RUNS))
        yield from (trial.result(row.name, [rates[row.name] for rates in runs]) for row in rows)


DISK = Suite("disk", [Row(name, "ns", [HATA, "go"]) for name in ("disk_read", "disk_read_many")], measure_disk)
KV = Suite(
    "kv",
    [Row(name, "requests/s", [HATA, "redis"]) for name in ("kv_set", "kv_get")],
    measure_kv,
    lambda: images.hata("kv"),
)
