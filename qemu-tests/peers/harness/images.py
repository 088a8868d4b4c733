"""What QEMU boots: Hata's examples, and Linux with an initramfs for each peer."""

import fcntl
import hashlib
import re
import shutil
import sys
from functools import cache
from pathlib import Path

from . import payloads
from .host import CACHE, HERE, install, sh
from .network import GUEST_IP

KERNEL = CACHE / "kernel"
IMAGES = CACHE / "images"
IMAGES_KEPT = 4  # of each peer, so that checkouts which share the cache do not rebuild in turn
MODULES = "virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci failover net_failover virtio_net"
MODULES += " virtio_blk"

# The guest runs each line that arrives on its serial port.
INIT = f"""#!/bin/busybox sh
/bin/busybox mount -t proc proc /proc
mount -t sysfs sysfs /sys
echo 4000000 > /proc/sys/vm/max_map_count
ulimit -n 65536
stty -echo
drivers() {{
    for module in {MODULES}; do insmod /modules/$module.ko; done
    mount -t devtmpfs devtmpfs /dev
}}
network() {{
    drivers
    ip addr add {GUEST_IP}/24 dev eth0 && ip link set eth0 up
}}
echo booted
while read -r line; do eval "$line"; echo "exit $?"; done
"""


def linux() -> Path:
    if not (KERNEL / "vmlinuz").exists():
        KERNEL.mkdir(parents=True, exist_ok=True)
        package = re.findall(r"Depends: (\S+)", sh("apt-cache", "depends", "linux-image-cloud-amd64", LC_ALL="C"))[0]
        sh("apt-get", "download", package, cwd=KERNEL)
        sh("dpkg-deb", "-x", next(KERNEL.glob(f"{package}_*.deb")), KERNEL)
        install(next(KERNEL.glob("boot/vmlinuz-*")), KERNEL / "vmlinuz")
    return KERNEL / "vmlinuz"


@cache
def initramfs(system: str) -> Path:
    """Return a peer's initramfs, building it unless one was built from the same sources."""
    payload = payloads.PAYLOADS[system]
    sources = [Path(__file__), Path(payloads.__file__), *sorted(payload.sources.rglob("*") if payload.sources else ())]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources if path.is_file())).hexdigest()
    image = IMAGES / f"{system}.{digest[:12]}.cpio"
    if not image.exists():
        IMAGES.mkdir(parents=True, exist_ok=True)
        with (IMAGES / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            print(f"building {system}", file=sys.stderr)
            pack(payload, image)
            for old in sorted(IMAGES.glob(f"{system}.*.cpio"), key=lambda path: path.stat().st_mtime)[:-IMAGES_KEPT]:
                old.unlink()
    return image


def pack(payload: payloads.Payload, image: Path) -> None:
    linux()
    root = CACHE / "root"
    shutil.rmtree(root, ignore_errors=True)
    for name in ("data", "dev", "proc", "sys", "tmp"):
        (root / name).mkdir(parents=True)
    install(shutil.which("busybox") or sys.exit("busybox-static is not installed"), root / "bin/busybox")
    for module in MODULES.split():
        install(next(KERNEL.rglob(f"{module}.ko")), root / "modules" / f"{module}.ko")
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    payload.add(root)
    names = "".join(f"{path.relative_to(root)}\n" for path in sorted(root.rglob("*")))
    sh("cpio", "-o", "-H", "newc", "--quiet", "-O", image.with_suffix(".tmp"), cwd=root, stdin=names)
    image.with_suffix(".tmp").replace(image)


@cache
def hata(example: str = "bench", *flags: str) -> Path:
    """Return an example as an ELF that QEMU boots directly."""
    return Path(
        sh("cargo", "hata", "image", "--release", "--example", example, "--boot", "direct", *flags, cwd=HERE).strip()
    )
