"""Two processes of one thread against one process of two, and what crosses the network for each record."""

import re
import secrets
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .. import agreement, sluiceway
from ..cache import scratch
from ..figures import Figures, Part, Size
from ..jobs import Input, Job, running
from ..process import Cost, measure
from ..tables import Table, cell, ratio, times

# Each is a process of one thread. Only the first count has cores enough to be timed.
COUNTED = (2, 4, 16)
PROJECTED = 64
TRAFFIC = re.compile(rb"sent (\d+) bytes in (\d+) messages")


@dataclass(frozen=True, order=True)
class Run:
    cost: Cost
    bytes: int
    messages: int


def run(job: Job, size: Size, figures: Figures) -> None:
    data = job.input(size.records(job), size.seed)
    sample = job.input(min(job.sample, data.records), size.seed)
    with scratch() as folder:
        on_cluster(sample, 2, "--output", folder / "rows")
        agreement.check_lines(job.name, "a cluster", sluiceway.rows(sample), (folder / "rows").open("rb"))

    turns = [(sluiceway.cost(data), on_cluster(data, 2)) for _ in range(size.runs)]
    alone, pair = min(turn[0] for turn in turns), min(turn[1] for turn in turns)
    figures.add("cluster", job.name, "threads", rate=data.records / alone.seconds, cpu_seconds=alone.cpu_seconds)
    for processes in COUNTED:
        best = pair if processes == 2 else on_cluster(data, processes)
        figures.add(
            "cluster",
            job.name,
            f"{processes} processes",
            rate=data.records / best.cost.seconds,
            cpu_seconds=best.cost.cpu_seconds,
            bytes=best.bytes / data.records,
            messages=best.messages / data.records,
        )


def on_cluster(data: Input, processes: int, *flags: object) -> Run:
    environment = ["env", "SLUICEWAY_LOG=debug", f"SLUICEWAY_CLUSTER_SECRET={secrets.token_hex(32)}"]
    with scratch() as folder, ThreadPoolExecutor(processes) as pool:
        shared = running([*data.flags(), *flags, "--parallelism", 1, "--hosts", ",".join(addresses(processes))], folder)
        command = [*environment, sluiceway.example(data.job.name), *shared]
        logs: list[Path] = [folder / f"{process}.log" for process in range(processes)]
        costs = list(pool.map(lambda nth: measure([*command, "--process", nth], log=logs[nth]), range(processes)))
        sent = [counts for log in logs for counts in TRAFFIC.findall(log.read_bytes())]
    whole = Cost(max(it.seconds for it in costs), sum(it.cpu_seconds for it in costs), sum(it.mib for it in costs))
    return Run(whole, *(sum(map(int, column)) for column in zip(*sent)))


def addresses(count: int) -> list[str]:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{listener.getsockname()[1]}" for listener in listeners]


def projected(few: dict[str, float], many: dict[str, float]) -> tuple[float, float]:
    """Bytes and messages for each record on `PROJECTED` workers, from those on the fewest and the most counted.

    Of W workers, (W - 1) / W of the records cross. A round takes W chunks and has messages in proportion to W (W - 1),
    so messages for each record grow as W - 1. Bytes are a part for each record that crosses and one for each message.
    """
    crossing = {workers: (workers - 1) / workers for workers in (*COUNTED, PROJECTED)}
    low, high = crossing[COUNTED[0]], crossing[COUNTED[-1]]
    per_message = (many["bytes"] / high - few["bytes"] / low) / (many["messages"] / high - few["messages"] / low)
    per_record = (many["bytes"] - per_message * many["messages"]) / high
    messages = many["messages"] * (PROJECTED - 1) / (COUNTED[-1] - 1)
    return per_record * crossing[PROJECTED] + per_message * messages, messages


def tables(part: Part) -> list[Table]:
    speed, traffic = [], []
    for job, row in part.items():
        rates = [cell(row, contender, "rate", ".2f", unit=1e6) for contender in ("threads", "2 processes")]
        speed.append([job, *rates, times(ratio(row, "rate", "2 processes", "threads"), at_least=0.75)])
        counted = [row[f"{processes} processes"] for processes in COUNTED]
        pairs = [*((it["bytes"], it["messages"]) for it in counted), projected(counted[0], counted[-1])]
        traffic.append([job, *(f"{size:.1f} B, {messages:.4f}" for size, messages in pairs)])
    return [
        Table(
            "cluster",
            "Millions of records a second, with the target in brackets.",
            ["job", "1 process of 2 threads", "2 processes of 1", "ratio"],
            speed,
        ),
        Table(
            "traffic",
            "Bytes and messages between processes for each input record, with one worker in each process.",
            ["job", *(f"{workers} workers" for workers in COUNTED), f"{PROJECTED}, projected"],
            traffic,
        ),
    ]
