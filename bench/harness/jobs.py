"""The five jobs, with their inputs and flags."""

from dataclasses import dataclass
from pathlib import Path

from . import inputs

CORES = 2


@dataclass(frozen=True)
class Job:
    name: str
    files: dict[str, str]
    """The generated file that each flag takes."""
    records: int
    """In all its files together."""
    sample: int
    """The records of the smaller input on which the peers' rows are compared with ours."""
    flags: tuple[str, ...] = ()

    def input(self, records: int, seed: int) -> "Input":
        rows = records // len(self.files)
        return Input(self, {flag: inputs.usual(name, rows, seed) for flag, name in self.files.items()}, records)


@dataclass(frozen=True)
class Input:
    job: Job
    places: dict[str, Path | str]
    records: int

    def flags(self) -> list[object]:
        """The command line that Sluiceway and Flink share."""
        return [*(word for pair in self.places.items() for word in pair), *self.job.flags]


IN_ORDER = ("--out-of-orderness", "0s")
HOT_ITEMS = Job("hot_items", {"--input": "actions.jsonl"}, 10_000_000, 1_000_000, ("--out-of-orderness", "3s"))
UNIQUE_VISITORS = Job("unique_visitors", {"--input": "behavior.csv"}, 20_000_000, 1_000_000, IN_ORDER)
DEDUP = Job("dedup", {"--input": "news.jsonl"}, 5_000_000, 100_000)
IOT_ALARMS = Job("iot_alarms", {"--input": "readings.jsonl"}, 10_000_000, 500_000, ("--above", "var2=99"))
MATCHMAKING = Job("matchmaking", {"--left": "left.jsonl", "--right": "right.jsonl"}, 8_000_000, 200_000, IN_ORDER)
JOBS = {job.name: job for job in (HOT_ITEMS, UNIQUE_VISITORS, DEDUP, IOT_ALARMS, MATCHMAKING)}


def running(flags: list[object], folder: Path) -> list[object]:
    """Adds what a run of Sluiceway or Flink has unless it says otherwise: both cores, and checkpoints each second."""
    defaults = {"--parallelism": CORES, "--checkpoints": folder / "checkpoints", "--checkpoint-interval": "1s"}
    return [*flags, *(word for pair in defaults.items() if pair[0] not in flags for word in pair)]
