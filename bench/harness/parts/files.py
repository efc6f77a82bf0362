"""The five jobs on files, beside their peers: speed, peak memory, a second worker, and ten rows."""

import sys
from collections.abc import Callable, Collection
from functools import partial

from .. import agreement, flink, sluiceway
from ..cache import BENCH, crate, pip
from ..figures import Figures, Part, Size
from ..jobs import HOT_ITEMS, MATCHMAKING, Input, Job
from ..process import Command, Cost, Failure, capture, measure
from ..tables import Table, cell, mean, ratio, times

PEERS = {
    "loop": "hand-written loop",
    "flink": "tuned Flink",
    "flink-windows": "Flink's own windows",
    "renoir": "Renoir",
    "duckdb": "DuckDB",
}
CONTENDERS = [*PEERS, "flink-small-heap", "one-worker", "ten-rows"]
DUCKDB = "duckdb==2.0.1"
# In MiB. Flink gets the first on which it finishes.
SMALL_HEAPS = {"dedup": (768,), "matchmaking": (256, 384, 512, 768, 1024, 2048)}
SMALL_HEAP_SECONDS = 60


def run(job: Job, size: Size, contenders: Collection[str], figures: Figures) -> None:
    add = partial(figures.add, "files", job.name)
    data = job.input(size.records(job), size.seed)
    sample = job.input(min(job.sample, data.records), size.seed)
    expected = sluiceway.rows(sample)
    written = check_in_full(data) if "loop" in contenders else len(sluiceway.rows(data))

    timers: dict[str, Callable[[], Cost]] = {"sluiceway": partial(sluiceway.cost, data)}
    if "one-worker" in contenders:
        timers["one-worker"] = partial(sluiceway.cost, data, "--parallelism", 1)
    for peer in ("loop",) if job is MATCHMAKING else ("loop", "renoir", "duckdb"):
        if peer in contenders:
            agreement.check(job.name, peer, expected, capture(native(peer, sample))[1])
            if peer != "loop":
                agreement.check_count(job.name, peer, written, len(capture(native(peer, data))[1]))
            timers[peer] = partial(measure, native(peer, data))
    # They take turns, so that a slow spell of the machine falls on all alike.
    turns = [{name: timer() for name, timer in timers.items()} for _ in range(size.runs)]
    for name in timers:
        costs = [turn[name] for turn in turns]
        add(name, records=data.records, rate=data.records / min(costs).seconds, mib=max(cost.mib for cost in costs))

    if "ten-rows" in contenders:
        ten_rows = job.input(10, size.seed)
        add("ten-rows", seconds=min(sluiceway.cost(ten_rows) for _ in range(5)).seconds)
    if "flink" in contenders:
        add("flink", records=data.records, rate=data.records / flink.warm(data, written, sample, expected, size.runs))
    if "flink-windows" in contenders and job is HOT_ITEMS:
        seconds = flink.warm(sample, len(expected), sample, expected, 1, "--windows", "built-in")
        add("flink-windows", records=sample.records, rate=sample.records / seconds)
    if "flink-small-heap" in contenders:
        heap, mib = smallest_flink(data, SMALL_HEAP_SECONDS * max(size.scale, 1))
        add("flink-small-heap", records=data.records, heap_mib=heap, mib=mib)


def native(peer: str, data: Input) -> Command:
    if peer == "duckdb":
        program = ["env", f"PYTHONPATH={pip(DUCKDB)}", sys.executable, BENCH / "peers/duckdb_jobs.py"]
    else:
        program = [crate(f"peers/{peer}", f"peer-{peer}")]
    return [*program, data.job.name, *data.places.values()]


def check_in_full(data: Input) -> int:
    """Compares all our rows with the loop's, and returns how many they are."""
    ours = sluiceway.rows(data)
    agreement.check_lines(data.job.name, "loop", ours, capture(native("loop", data))[1])
    return len(ours)


def smallest_flink(data: Input, limit: float) -> tuple[int, float]:
    """Returns the heap, and the peak MiB with it. The time limit ends a run that does little but collect garbage."""
    for heap in SMALL_HEAPS.get(data.job.name, (256,)):
        try:
            return heap, flink.run([flink.on_files(data)], [f"-Xmx{heap}m", "-XX:+ExitOnOutOfMemoryError"], limit)[1]
        except Failure as failure:
            print(f"{data.job.name}: Flink did not finish on a heap of {heap} MiB: {failure}", file=sys.stderr)
    raise Failure(f"{data.job.name}: Flink finished on none of its small heaps")


def tables(part: Part) -> list[Table]:
    return [speed(part), ratios(part), memory(part), workers(part)]


def speed(part: Part) -> Table:
    rows = [
        [f"`{job}`", cell(row, "sluiceway", "records", "g", 1e6)]
        + [cell(row, name, "rate", ".2f", 1e6) for name in ("sluiceway", *PEERS)]
        for job, row in part.items()
    ]
    return Table(
        "speed", "Millions of records a second.", ["job", "input, millions", "Sluiceway", *PEERS.values()], rows
    )


def ratios(part: Part) -> Table:
    on_each = {"loop": 0.9, "flink": 2, "flink-windows": 100, "renoir": 1, "duckdb": 2}
    on_matchmaking = {**on_each, "loop": 0.7}
    on_average = {"flink": 3, "renoir": 2}
    ahead = {job: {peer: ratio(row, "rate", "sluiceway", peer) for peer in PEERS} for job, row in part.items()}
    rows = []
    for job, of_job in ahead.items():
        targets = on_matchmaking if job == MATCHMAKING.name else on_each
        rows.append([f"`{job}`", *(times(of_job[peer], targets[peer]) for peer in PEERS)])
    means = [times(mean([of_job[peer] for of_job in ahead.values()]), on_average.get(peer)) for peer in PEERS]
    caption = "Sluiceway's speed over each peer's, with the target in brackets."
    return Table("ratios", caption, ["job", *PEERS.values()], [*rows, ["geometric mean", *means]])


def memory(part: Part) -> Table:
    rows = [
        [
            f"`{job}`",
            *(cell(row, name, "mib", ",.0f") for name in ("sluiceway", "loop", "renoir", "duckdb", "flink-small-heap")),
            cell(row, "flink-small-heap", "heap_mib", ",.0f"),
            times(ratio(row, "mib", "flink-small-heap", "sluiceway"), 3 if job in ("dedup", "matchmaking") else 10),
        ]
        for job, row in part.items()
    ]
    header = ["job", "Sluiceway", PEERS["loop"], "Renoir", "DuckDB", "Flink", "its heap", "Flink over Sluiceway"]
    return Table("memory", "Peak resident MiB, with the target in brackets.", header, rows)


def workers(part: Part) -> Table:
    rows = [
        [
            f"`{job}`",
            cell(row, "one-worker", "rate", ".2f", 1e6),
            times(ratio(row, "rate", "sluiceway", "one-worker"), 1.6),
            cell(row, "ten-rows", "seconds", ".0f", 1e-3, at_most=50),
        ]
        for job, row in part.items()
    ]
    header = ["job", "one worker, millions a second", "two workers over one", "ten rows, ms"]
    return Table("workers", "A second worker, and a whole run on ten rows, with the targets in brackets.", header, rows)
