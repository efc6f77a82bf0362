"""Inputs and settings that the jobs were not tuned on: time per input byte over the usual input's, and peak memory."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from .. import agreement, inputs, sluiceway
from ..cache import scratch
from ..figures import Figure, Figures, Part, Size
from ..jobs import JOBS, Input, Job, running
from ..process import Failure, call, measure
from ..tables import Table

USUAL_SHARE = 0.25
SLOWEST = 3


def gzipped(file: Path, folder: Path) -> Path:
    packed = folder / f"{file.name}.gz"
    with packed.open("wb") as output:
        call("gzip", "-1", "--stdout", file, stdout=output)
    return packed


def split(how: str) -> Callable[[Path, Path], Path]:
    def into_folder(file: Path, folder: Path) -> Path:
        parts = folder / file.stem
        parts.mkdir()
        call("split", f"--number={how}", "-d", "-a4", f"--additional-suffix={file.suffix}", file, parts / "part-")
        return parts

    return into_folder


@dataclass(frozen=True)
class Shape:
    label: str
    jobs: Collection[str] = tuple(JOBS)
    records: str = "usual"
    """The generator's shape."""
    share: float = USUAL_SHARE
    """Of the job's usual number of records."""
    stored: Callable[[Path, Path], Path] = lambda file, folder: file
    flags: str = ""
    output: str = ""
    bounded: bool = True
    obvious: bool = False
    """Whether to run the program in `obvious/` in place of the example."""


ON_JSON = ("hot_items", "dedup", "iot_alarms", "matchmaking")
ON_TIME = ("hot_items", "unique_visitors", "matchmaking")
WINDOWED = ("hot_items", "unique_visitors")
PROLIFIC = ("dedup", "matchmaking")
USUAL = Shape("the usual input")
SHAPES = {
    "one-key": Shape("one hot key", records="one-key"),
    "distinct-keys": Shape("all keys distinct", records="distinct-keys"),
    "wide": Shape("2 KB records", ON_JSON, "wide", share=USUAL_SHARE / 15),
    "nested": Shape("nested records", ON_JSON, "nested", share=USUAL_SHARE / 2),
    "gzip": Shape("gzip, per byte unpacked", ("hot_items", "unique_visitors", "dedup"), stored=gzipped),
    "long-window": Shape("a 1-day window sliding by 1 s", WINDOWED, flags="--size 1d --slide 1s"),
    "timers": Shape("10 million pending timers", ("matchmaking",), "distinct-keys", share=1.25, flags="--timeout 1d"),
    "unbounded": Shape("no bound on disorder", ON_TIME, bounded=False),
    "small-files": Shape("1,000 small files", stored=split("l/1000")),
    "partitions": Shape("200 partitions, as files", stored=split("r/200")),
    "threads": Shape("8 threads", flags="--parallelism 8"),
    "bloom-dedup": Shape("Bloom filter", ("dedup",), flags="--filter bloom"),
    "bloom-count": Shape("Bloom filter", ("unique_visitors",), flags="--count bloom"),
    "hll": Shape("HyperLogLog", ("unique_visitors",), flags="--count hll"),
    "to-file": Shape("exactly once to a file", PROLIFIC, output="out.jsonl", flags="--delivery exactly-once"),
    "to-folder": Shape("to a folder", PROLIFIC, output="out/"),
    "to-csv": Shape("to a CSV file", ("iot_alarms", "matchmaking"), output="out.csv"),
    "obvious": Shape("`String` fields, the system allocator", obvious=True),
    "obvious-nested": Shape(
        "the same, decoding nested records", ("hot_items",), "nested", USUAL_SHARE / 2, obvious=True
    ),
    "tenfold": Shape("ten times the full size", ("hot_items", "unique_visitors", "dedup"), share=10),
}
# The other needs 10 GB of disk.
BY_DEFAULT = [name for name in SHAPES if name != "tenfold"]


def run(job: Job, size: Size, names: Collection[str], limit: float, figures: Figures) -> None:
    shapes = [SHAPES[name] for name in names if job.name in SHAPES[name].jobs]
    if not shapes:
        return
    usual = timed(job, USUAL, size, limit)
    figures.add("shapes", USUAL.label, job.name, **usual)
    for shape in shapes:
        try:
            figure = timed(job, shape, size, limit * max(shape.share, 1))
            figure["relative"] = figure["ns_per_byte"] / usual["ns_per_byte"]
        except Failure as failure:
            figure = {"failure": str(failure)}
        figures.add("shapes", shape.label, job.name, **figure)


def timed(job: Job, shape: Shape, size: Size, limit: float) -> Figure:
    program = [sluiceway.tool("obvious"), job.name] if shape.obvious else [sluiceway.example(job.name)]
    if shape.obvious:
        sample = job.input(min(job.sample, size.records(job)), size.seed)
        agreement.check(job.name, "obvious", sluiceway.rows(sample), sluiceway.rows(sample, *program))
    with scratch() as folder:
        data, length = prepare(job, shape, size, folder)
        costs = []
        for _ in range(size.runs):
            with scratch() as place:
                output = ["--output", f"{place}/{shape.output}"] if shape.output else []
                flags = running([*data.flags(), *shape.flags.split(), *output], place)
                costs.append(measure([*program, *flags], limit=limit))
    seconds, mib = min(costs).seconds, max(cost.mib for cost in costs)
    return {"records": data.records, "seconds": seconds, "ns_per_byte": seconds * 1e9 / length, "mib": mib}


def prepare(job: Job, shape: Shape, size: Size, folder: Path) -> tuple[Input, int]:
    """Returns the input, and its bytes as plain text."""
    records = round(size.records(job) * shape.share)
    if (shape.records, shape.share) == (USUAL.records, USUAL.share):
        files = job.input(records, size.seed).places
    else:
        rows = records // len(job.files)
        files = {
            flag: inputs.generate(folder / name, name, rows, size.seed, shape.records)
            for flag, name in job.files.items()
        }
    places = {flag: shape.stored(file, folder) for flag, file in files.items()}
    # Or the disk would take the new files' pages while the job syncs its checkpoints.
    call("sync", "--file-system", folder)
    length = sum(file.stat().st_size for file in files.values())
    return Input(job if shape.bounded else replace(job, flags=()), places, records), length


def tables(part: Part) -> list[Table]:
    labels = dict.fromkeys(shape.label for shape in (USUAL, *SHAPES.values()))
    rows = [[label, *(entry(part[label].get(job)) for job in JOBS)] for label in labels if label in part]
    caption = f"Time per input byte over the usual input's, and peak memory. The target is at most {SLOWEST}x."
    return [Table("shapes", caption, ["shape", *(f"`{job}`" for job in JOBS)], rows)]


def entry(figure: Figure | None) -> str:
    if not figure:
        return ""
    if "failure" in figure:
        return f"**{' '.join(figure['failure'].split())[:60]}**"
    memory = f"{figure['mib']:,.0f} MiB"
    if "relative" not in figure:
        return f"{figure['ns_per_byte']:.2f} ns, {memory}"
    relative = f"{figure['relative']:.1f}x"
    return f"{relative if figure['relative'] <= SLOWEST else f'**{relative}**'}, {memory}"
