"""What each peer puts into its Linux guest, and how it is started there."""

import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from .host import CACHE, HERE, install, sh

TOOLS = CACHE / "toolchain"
STD_EXAMPLES = HERE.parents[1] / "kernel/examples/std"
JAVA = "LD_LIBRARY_PATH=/lib64 /jre/bin/java -Djdk.trackAllThreads=false -XX:+UseCompactObjectHeaders -cp /peer.jar"
JAVA_FAST = "-XX:+UseParallelGC -Xms3g -Xmx3g -Xmn2g -XX:+AlwaysPreTouch"
# Replacing a method that another core is running can crash under QEMU, and tiers would do that to every hot one.
JAVA_FAST += " -XX:-TieredCompilation -XX:-UseDynamicNumberOfCompilerThreads"
JAVA_SMALL = "-XX:+UseSerialGC -Xms8m -Xmx3g -Xmn4m"


class Payload(NamedTuple):
    sources: Path | None  # the folder whose change calls for a new build
    add: Callable[[Path], None]  # builds it into the guest's root folder


def command(system: str, workload: str, small: bool = False) -> str:
    """The guest's command line for a workload. `small` tunes it for memory and start-up, not for speed."""
    if system == "hata":
        return f"--verbose {workload}"
    if system == "loom":
        return f"{JAVA} {JAVA_SMALL if small else JAVA_FAST} Peer {workload}"
    if system == "go":
        return f"GOGC=400 GOMEMLIMIT=3500MiB /peer {workload}"
    return f"/peer {workload}"


def tool(name: str) -> Path:
    if not (TOOLS / "bin" / name).exists():
        sh("micromamba", "create", "-qy", "-p", TOOLS, "-c", "conda-forge", "openjdk=25", "go")
    return TOOLS / "bin" / name


def add_libraries(root: Path, *programs: str | Path) -> None:
    for library in re.findall(r"(/\S+) \(0x", sh("ldd", *programs)):
        if Path(library).name != "libjli.so":
            install(library, root / "lib64" / Path(library).name)


def add_go(root: Path) -> None:
    flags = ["-buildvcs=false", "-ldflags=-s", "-o", str(root / "peer")]
    sh(tool("go"), "build", *flags, cwd=HERE / "go", CGO_ENABLED="0", GOCACHE=f"{CACHE}/go-build", GOTOOLCHAIN="local")


def java_runtime() -> Path:
    """Return a folder with the least JVM that runs the peer, and its libraries."""
    finished, root = CACHE / "java-runtime", CACHE / "java-runtime.tmp"
    if finished.exists():
        return finished
    shutil.rmtree(root, ignore_errors=True)
    # This JDK has no jmods, so link java.base from its extracted classes and add the native parts.
    jvm, base = TOOLS / "lib/jvm", CACHE / "java-base"
    sh(jvm / "bin/jimage", "extract", "--dir", base, "--include", "regex:/java.base/.*", jvm / "lib/modules")
    link = ["--add-modules", "java.base", "--disable-plugin", "generate-jli-classes"]  # already generated
    sh(jvm / "bin/jlink", "-p", base / "java.base", *link, "--output", root / "jre")
    shutil.rmtree(base)
    shutil.copytree(jvm / "conf", root / "jre/conf")
    native = [f"lib/lib{name}.so" for name in ("jli", "java", "jimage", "zip", "net", "extnet", "nio")]
    for name in ("bin/java", "lib/jvm.cfg", "lib/classlist", "lib/server/libjvm.so", *native):
        install(jvm / name, root / "jre" / name)
    add_libraries(root, jvm / "bin/java", jvm / "lib/server/libjvm.so")
    # A class-data archive shortens start-up.
    sh(root / "jre/bin/java", "-XX:+UseCompactObjectHeaders", "-Xshare:dump", LD_LIBRARY_PATH=str(root / "lib64"))
    return root.replace(finished)


def add_loom(root: Path) -> None:
    classes = CACHE / "classes"
    shutil.rmtree(classes, ignore_errors=True)
    sh(tool("javac"), "-d", classes, *(HERE / "java").glob("*.java"))
    sh(tool("jar"), "-c0f", root / "peer.jar", "-C", classes, ".")
    shutil.copytree(java_runtime(), root, dirs_exist_ok=True)


def add_rust(root: Path, binary: str) -> None:
    # Build a copy, so that neither Cargo.lock nor an enclosing project's settings matter.
    copy, target = CACHE / "rust", "x86_64-unknown-linux-gnu"
    shutil.rmtree(copy / "src", ignore_errors=True)
    shutil.copytree(HERE / "rust", copy, dirs_exist_ok=True, copy_function=shutil.copy)
    args = ["--release", "--bin", binary, "--target", target, "--target-dir", "target"]
    sh("cargo", "build", "-q", *args, cwd=copy, RUSTFLAGS="-C target-feature=+crt-static")
    install(copy / "target" / target / "release" / binary, root / "peer")


def add_std(root: Path) -> None:
    # With glibc, whose threads and allocator are faster than musl's, and the optimisations of Hata's release build.
    flags = ["-Copt-level=3", "-Clto=fat", "-Ccodegen-units=1", "-Ctarget-feature=+crt-static", "-Cstrip=symbols"]
    sh("rustc", "--edition=2024", *flags, "-o", root / "peer", STD_EXAMPLES / "std_bench.rs", cwd=HERE)


def add_redis(root: Path) -> None:
    # The server is the same program under another name, and this way the host needs no Redis service.
    server = shutil.which("redis-check-rdb") or sys.exit("redis-tools is not installed")
    install(server, root / "redis-server")
    add_libraries(root, server)


PAYLOADS = {
    "go": Payload(HERE / "go", add_go),
    "loom": Payload(HERE / "java", add_loom),
    "tokio": Payload(HERE / "rust", lambda root: add_rust(root, "tokio")),
    "may": Payload(HERE / "rust", lambda root: add_rust(root, "may")),
    "linux": Payload(STD_EXAMPLES, add_std),
    "redis": Payload(None, add_redis),
}
