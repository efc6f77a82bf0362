"""What is built or downloaded once, and kept in the user's cache folder."""

import functools
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .process import call

BENCH = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sluiceway-yardstick"


@contextmanager
def scratch() -> Iterator[Path]:
    """A temporary folder on the cache's disk, as the system's may be in memory."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        yield Path(folder)


def cached(name: str, make: Callable[[Path], object]) -> Path:
    """A file or folder of the cache. An interrupted `make` leaves nothing behind."""
    path = CACHE / name
    if not path.exists():
        with scratch() as folder:
            make(folder / name)
            (folder / name).rename(path)
    return path


def pip(*packages: str) -> Path:
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", *packages]
    return cached("+".join(packages), lambda path: call(*install, "--target", path))


@functools.cache
def crate(folder: str, binary: str) -> Path:
    build = CACHE / "build"
    call("cargo", "build", "--quiet", "--release", "--locked", "--target-dir", build, cwd=BENCH / folder)
    return build / "release" / binary
