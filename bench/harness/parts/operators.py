"""Sessions, the interval join and timers beside Flink's, and async calls beside plain tasks."""

import json
from collections.abc import Collection
from dataclasses import replace
from itertools import product

from .. import flink, sluiceway
from ..cache import scratch
from ..figures import Figures, Part, Size
from ..jobs import HOT_ITEMS, MATCHMAKING, Job, running
from ..process import capture
from ..tables import Table, cell, ratio, times

JOBS = {
    "sessions": replace(HOT_ITEMS, name="sessions", records=5_000_000, sample=500_000),
    "interval_join": replace(MATCHMAKING, name="interval_join", records=4_000_000),
    "timers": replace(HOT_ITEMS, name="timers"),
}
LABELS = {"sessions": "session windows", "interval_join": "interval join", "timers": "keyed process with timers"}
CHOICES = [*JOBS, "calls"]
TARGETS = {"flink": 3, "tasks": 0.9}


def run(names: Collection[str], size: Size, figures: Figures) -> None:
    for name in names:
        calls(figures) if name == "calls" else beside_flink(JOBS[name], size, figures)


def beside_flink(job: Job, size: Size, figures: Figures) -> None:
    program = (sluiceway.tool("operators"), job.name)
    data = job.input(size.records(job), size.seed)
    sample = job.input(min(job.sample, data.records), size.seed)
    ours = min(sluiceway.cost(data, program=program) for _ in range(size.runs))
    figures.add("operators", LABELS[job.name], "sluiceway", rate=data.records / ours.seconds)
    theirs = flink.warm(data, len(sluiceway.rows(data, *program)), sample, sluiceway.rows(sample, *program), size.runs)
    figures.add("operators", LABELS[job.name], "flink", rate=data.records / theirs)


def calls(figures: Figures) -> None:
    for concurrency, (order, flags) in product((10, 1000), {"ordered": [], "unordered": ["--unordered"]}.items()):
        with scratch() as folder:
            flags = running(["--concurrency", concurrency, *flags], folder)
            _, [line] = capture([sluiceway.tool("operators"), "calls", *flags])
        for contender, rate in json.loads(line).items():
            figures.add("operators", f"async calls, {order}, {concurrency:,} at once", contender, rate=rate)


def tables(part: Part) -> list[Table]:
    rows = [
        [
            name,
            cell(row, "sluiceway", "rate", ",.1f", 1e3),
            "Flink" if peer == "flink" else "plain tasks",
            cell(row, peer, "rate", ",.1f", 1e3),
            times(ratio(row, "rate", "sluiceway", peer), target),
        ]
        for (name, row), (peer, target) in product(part.items(), TARGETS.items())
        if peer in row
    ]
    caption = "Thousands of records a second, with the target in brackets."
    return [Table("operators", caption, ["operator", "Sluiceway", "peer", "its speed", "ratio"], rows)]
