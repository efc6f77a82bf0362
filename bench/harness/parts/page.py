"""What the five jobs lose while their page is open."""

from statistics import median

from .. import sluiceway, web
from ..figures import Figures, Part, Size
from ..jobs import Job
from ..process import Failure
from ..tables import Table, cell, mean, ratio, times

# The difference is far smaller than that between two runs, so each of `--runs` is this many pairs of them.
PAIRS = 4


def run(job: Job, size: Size, figures: Figures) -> None:
    data, address = job.input(size.records(job), size.seed), web.free_address()
    seconds: dict[str, list[float]] = {"unwatched": [], "watched": []}
    with web.watched(address) as answers:
        for nth in range(2 * PAIRS * size.runs):
            # Each goes first as often as the other.
            name, flags = ("watched", ["--web", address]) if nth % 4 in (1, 2) else ("unwatched", [])
            seconds[name].append(sluiceway.cost(data, *flags).seconds)
    if not answers:
        raise Failure(f"{job.name}: its page never answered; give a larger --scale")
    for name, each in seconds.items():
        figures.add("page", job.name, name, rate=data.records / median(each))


def tables(part: Part) -> list[Table]:
    kept = {job: ratio(row, "rate", "watched", "unwatched") for job, row in part.items()}
    rows = [
        [f"`{job}`", *(cell(row, name, "rate", ".2f", 1e6) for name in ("unwatched", "watched")), times(kept[job])]
        for job, row in part.items()
    ]
    rows.append(["geometric mean", "", "", times(mean(list(kept.values())), 0.98)])
    caption = "Millions of records a second, with the target in brackets."
    return [Table("page", caption, ["job", "without `--web`", "with the page open", "ratio"], rows)]
