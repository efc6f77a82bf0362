"""Running a command, and what it cost."""

import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

Command = Sequence[object]


class Failure(Exception):
    """A command failed, or gave a wrong result."""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mib: float


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


def call(*command: object, **options: Any) -> None:
    if subprocess.run(words(command), **options).returncode:
        raise Failure(f"{shlex.join(words(command))} failed")


def measure(command: Command, output: IO[bytes] | None = None, limit: float = 600, log: Path | None = None) -> Cost:
    """Runs a command to its end, or fails after `limit` seconds."""
    with tempfile.TemporaryDirectory() as folder:
        usage = Path(folder, "usage")
        # GNU time, because the peak memory of a direct child is never below that of this process.
        wrappers = ["time", "--format=%U %S %M", f"--output={usage}", "timeout", "--foreground", "-sKILL", limit]
        start = time.perf_counter()
        child = subprocess.run(
            words([*wrappers, *command]), stdout=output or subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        seconds = time.perf_counter() - start
        if log:
            log.write_bytes(child.stderr)
        if child.returncode:
            errors = child.stderr.decode(errors="replace").strip()[-1000:]
            raise Failure(f"over {limit:.0f} s" if seconds >= limit else f"{Path(str(command[0])).name}: {errors}")
        user, system, kib = map(float, usage.read_text().split())
    return Cost(seconds, user + system, kib / 1024)


def capture(command: Command, limit: float = 600) -> tuple[Cost, list[bytes]]:
    """The same, with the lines that it wrote."""
    with tempfile.TemporaryFile() as output:
        cost = measure(command, output, limit)
        output.seek(0)
        return cost, output.readlines()
