"""The results: by part, row and contender, in a JSON file that each run adds to."""

import json
import os
import platform
import re
import sys
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from .cache import CACHE
from .jobs import Job

DEFAULT_FILE = CACHE / "figures.json"

Figure = dict[str, Any]
Row = dict[str, Figure]
Part = dict[str, Row]


@dataclass(frozen=True)
class Size:
    """How much to run."""

    scale: float
    seed: int
    runs: int

    def records(self, job: Job) -> int:
        return round(job.records * self.scale)


class Figures:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.parts: dict[str, Any] = json.loads(path.read_text()) if path.exists() else {}
        self.run = datetime.now(timezone.utc).isoformat(timespec="seconds")

    def add(self, part: str, row: str, contender: str, **figure: float | str) -> None:
        """Saves at once, so that a run that fails keeps what it had."""
        figure = {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in figure.items()}
        print(f"{row}, {contender}:", *(f"{name}={value}" for name, value in figure.items()), file=sys.stderr)
        self.parts["machine"] = machine()
        self.parts.setdefault(part, {}).setdefault(row, {})[contender] = {**figure, "run": self.run}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(self.parts, indent=1) + "\n")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, {gib:.0f} GiB"
