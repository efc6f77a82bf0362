"""State ten times the budget: speed beside memory and beside Flink on RocksDB, and exactness through kills."""

import hashlib
import re
import subprocess
import time
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from .. import agreement, flink, sluiceway
from ..cache import scratch
from ..figures import Figures, Part, Size
from ..jobs import DEDUP, HOT_ITEMS, MATCHMAKING, UNIQUE_VISITORS, Input, Job, running
from ..process import Command, Failure, measure, words
from ..tables import Table, cell, ratio, times

# With no bound on disorder, all state stays until the input ends. The ids are 50 million, and 5 million repeats.
IDS = replace(DEDUP, files={"--input": "ids.jsonl"}, records=55_000_000)
JOBS = {
    "dedup": IDS,
    "hot_items": replace(HOT_ITEMS, records=20_000_000, flags=()),
    "unique_visitors": replace(UNIQUE_VISITORS, flags=()),
    "matchmaking": replace(MATCHMAKING, flags=()),
}
CONTENDERS = ["kills", "flink"]
IDS_MIB, IDS_PEAK_MIB, LEAST_MIB = 256, 400, 16
KILLS = 4
LIMIT_SECONDS = 3600


def run(job: Job, size: Size, contenders: Collection[str], figures: Figures) -> None:
    data = job.input(size.records(job), size.seed)

    def add(name: str, seconds: float, **figure: float) -> None:
        figures.add("memory", job.name, name, records=data.records, rate=data.records / seconds, **figure)

    whole = min(sluiceway.cost(data) for _ in range(size.runs))
    add("in-memory", whole.seconds, mib=whole.mib)
    budget = max(LEAST_MIB, round(IDS_MIB * size.scale if job is IDS else whole.mib / 10))
    with scratch() as folder:
        flags = ["--memory", f"{budget}MiB", "--scratch", folder]
        costs = [sluiceway.cost(data, *flags) for _ in range(size.runs)]
        add("spilling", min(costs).seconds, budget_mib=budget, mib=max(cost.mib for cost in costs))
        if "kills" in contenders:
            start = time.perf_counter()
            mib = through_kills(data, flags, min(costs).seconds / (KILLS + 1))
            add("kills", time.perf_counter() - start, mib=mib)
    if "flink" in contenders:
        timed, mib = on_rocksdb(job, data, size.seed, budget)
        # Flink takes so long that it may be given a smaller input than the rest, so ours on that one is kept too.
        add("beside-flink", min(costs).seconds, budget_mib=budget, mib=max(cost.mib for cost in costs))
        add("flink", timed.seconds, mib=mib)


def through_kills(data: Input, flags: list[object], stretch: float) -> float:
    """Kills the job several times, checks its output against a run in memory, and returns the peak MiB."""
    with scratch() as folder:
        output, program = folder / "output", sluiceway.example(data.job.name)
        with output.open("wb") as file:
            measure([program, *data.flags()], file, LIMIT_SECONDS)
        expected = digest(output)
        output.unlink()

        def command(workers: int) -> Command:
            return [program, *running([*data.flags(), *flags, "--output", output, "--parallelism", workers], folder)]

        peaks = [killed(command(2 + nth % 2), stretch) for nth in range(KILLS)]
        peaks.append(measure(command(2), limit=LIMIT_SECONDS).mib)
        if digest(output) != expected:
            raise Failure(f"{data.job.name}: the output after spilling and kills differs from that in memory")
        if data.job is IDS and expected[0] != data.records - data.records // 11:
            raise Failure(f"dedup kept {expected[0]} of {data.records} ids, of which every 11th is a repeat")
    return max(peaks)


def killed(command: Command, after: float) -> float:
    """Returns the peak MiB."""
    with subprocess.Popen(words(command), stderr=subprocess.PIPE) as child:
        try:
            raise Failure(f"the job ended before it was killed: {child.communicate(timeout=after)[1].decode()}")
        except subprocess.TimeoutExpired:
            # What `wait4` tells is never below the peak of this process.
            status = Path(f"/proc/{child.pid}/status").read_text()
            child.kill()
            return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def digest(path: Path) -> tuple[int, str]:
    """A file's lines and its hash."""
    lines, sha = 0, hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            lines += block.count(b"\n")
            sha.update(block)
    return lines, sha.hexdigest()


def on_rocksdb(job: Job, data: Input, seed: int, budget: int) -> tuple[flink.Run, float]:
    """RocksDB gets the whole budget, and the JVM's heap comes on top. A sample first warms it, and is checked."""
    sample = job.input(min(job.sample, data.records), seed)
    with scratch() as folder:
        options = {
            "--state.backend.type": "rocksdb",
            "--state.backend.rocksdb.localdir": folder,
            "--state.backend.rocksdb.use-bloom-filter": "true",
            "--execution.checkpointing.incremental": "true",
            "--taskmanager.memory.managed.size": f"{budget}m",
            "--out-of-orderness": "3650d",
            "--windows": "lists",
        }
        flags = [word for pair in options.items() for word in pair]
        jobs = [[job.name, *sample.flags(), *flags, "--output", folder / "rows"], [*flink.on_files(data), *flags]]
        runs, mib = flink.run(jobs, ("-XX:+UseParallelGC", "-Xmx1g"), LIMIT_SECONDS)
        agreement.check(job.name, "flink", sluiceway.rows(sample), (folder / "rows").read_bytes().splitlines())
    return runs[1], mib


def tables(part: Part) -> list[Table]:
    ours = [
        [
            f"`{job}`",
            cell(row, "spilling", "records", "g", 1e6),
            *(cell(row, name, "rate", ".2f", 1e6) for name in ("in-memory", "spilling")),
            times(ratio(row, "rate", "spilling", "in-memory"), 0.2),
            cell(row, "in-memory", "mib", ",.0f"),
            cell(row, "spilling", "budget_mib", ",.0f"),
            *(
                cell(row, name, "mib", ",.0f", at_most=IDS_PEAK_MIB if job == IDS.name else None)
                for name in ("spilling", "kills")
            ),
        ]
        for job, row in part.items()
    ]
    beside = [
        [
            f"`{job}`",
            cell(row, "flink", "records", "g", 1e6),
            *(cell(row, name, "rate", ".2f", 1e6) for name in ("beside-flink", "flink")),
            times(ratio(row, "rate", "beside-flink", "flink"), 2),
            cell(row, "beside-flink", "budget_mib", ",.0f"),
            *(cell(row, name, "mib", ",.0f") for name in ("beside-flink", "flink")),
        ]
        for job, row in part.items()
        if "flink" in row
    ]
    caption, first = "Millions of records a second, and peak resident MiB; targets in brackets.", ["job", "millions"]
    peaks = ["MiB in memory", "`--memory`", "MiB spilling", f"through {KILLS} kills"]
    rocksdb = ["Sluiceway", "Flink on RocksDB", "ratio", "budget", "our MiB", "Flink's"]
    return [
        Table("spilling", caption, [*first, "in memory", "spilling", "ratio", *peaks], ours),
        Table("rocksdb", caption, [*first, *rocksdb], beside),
    ]
