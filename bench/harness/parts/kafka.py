"""Records per CPU-second on a backlog in Kafka, beside Flink with its own connector."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from .. import agreement, flink, sluiceway
from ..brokers import Kafka
from ..cache import scratch
from ..figures import Figures, Part, Size
from ..jobs import HOT_ITEMS, IOT_ALARMS, Job, running
from ..process import measure
from ..tables import Table, cell, ratio, times

ROUTES = {HOT_ITEMS.name: "from Kafka", IOT_ALARMS.name: "Kafka to Kafka, exactly once"}


def run(job: Job, size: Size, partitions: int, with_flink: bool, figures: Figures) -> None:
    program = sluiceway.example(job.name, brokers=True)
    file = job.input(size.records(job), size.seed)
    expected = sluiceway.rows(file, program)
    with ExitStack() as stack:
        backlog = stack.enter_context(Kafka.topic(partitions))
        with open(file.places["--input"], "rb") as lines:
            backlog.fill(map(bytes.rstrip, lines))
        flags = replace(file, places={"--input": f"{backlog.uri}?until=end"}).flags()

        def outputs(count: int) -> list[Kafka | Path]:
            if job is IOT_ALARMS:
                return [stack.enter_context(Kafka.topic()) for _ in range(count)]
            return [stack.enter_context(scratch()) / "rows.jsonl" for _ in range(count)]

        def writing(output: Kafka | Path) -> list[object]:
            place = output.uri if isinstance(output, Kafka) else output
            return [*flags, "--output", place, "--delivery", "exactly-once"]

        def add(contender: str, cpu_seconds: float, output: Kafka | Path) -> None:
            found = output.messages(quiet=3) if isinstance(output, Kafka) else output.read_bytes().splitlines()
            agreement.check(job.name, f"{contender} on Kafka", expected, found)
            row = f"`{job.name}`, {ROUTES[job.name]}, {partitions} partitions"
            figures.add("kafka", row, contender, records=file.records, per_cpu_second=file.records / cpu_seconds)

        ours = outputs(size.runs)
        costs = [measure([program, *running(writing(output), stack.enter_context(scratch()))]) for output in ours]
        add("sluiceway", min(cost.cpu_seconds for cost in costs), ours[-1])
        if with_flink:
            # One more, as the first run pays for the JVM's compiler.
            theirs = outputs(size.runs + 1)
            runs, _ = flink.run([[job.name, *writing(output)] for output in theirs])
            add("flink", min(each.cpu_seconds for each in runs), theirs[-1])


def tables(part: Part) -> list[Table]:
    rows = [
        [
            name,
            *(cell(row, contender, "per_cpu_second", ".2f", 1e6) for contender in ("sluiceway", "flink")),
            times(ratio(row, "per_cpu_second", "sluiceway", "flink"), 2),
        ]
        for name, row in part.items()
    ]
    caption = "Millions of records per CPU-second of the job, with the target in brackets."
    return [Table("kafka", caption, ["job", "Sluiceway", "tuned Flink", "ratio"], rows)]
