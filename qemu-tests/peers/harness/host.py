"""The host's folders and commands."""

import os
import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent.parent
REPOSITORY = HERE.parent.parent
XDG_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("PEERS_CACHE") or XDG_CACHE / "vthread-peers").resolve()
BUILD_SECONDS = 900


def sh(*args: str | Path, cwd: Path | None = None, stdin: str = "", limit: float = BUILD_SECONDS, **env: str) -> str:
    """Run a host command for at most `limit` seconds, and return its standard output."""
    return subprocess.run(
        args, cwd=cwd, env=os.environ | env, input=stdin, stdout=subprocess.PIPE, text=True, check=True, timeout=limit
    ).stdout


def install(source: str | Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)
