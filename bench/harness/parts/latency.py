"""The delay of `iot_alarms` from topic to topic at 10,000 readings a second, and its CPU when busy and when idle."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import quantiles

from .. import flink, probe, sluiceway
from ..brokers import Kafka, Pulsar, Topic
from ..cache import scratch
from ..figures import Figures, Part, Row
from ..jobs import IOT_ALARMS, running
from ..probe import Schedule
from ..process import Failure, words
from ..tables import OTHER_RUN, Table, cell, ratio, times, verdict

BROKERS: dict[str, type[Topic]] = {"kafka": Kafka, "pulsar": Pulsar}
CONTENDERS = {
    "relay": "a plain relay in Python",
    "at-least-once": "Sluiceway, at least once, 10 s checkpoints",
    "exactly-once": "Sluiceway, exactly once, 50 ms checkpoints",
    "flink-at-least-once": "tuned Flink, at least once, 10 s checkpoints",
    "flink-exactly-once": "tuned Flink, exactly once, 50 ms checkpoints",
}
INTERVALS = {"at-least-once": "10s", "exactly-once": "50ms"}
MILLIS_OVER_RELAY = {"at-least-once": 3, "exactly-once": 65}
# Flink holds records for 100 ms by default. Exactly once, each checkpoint flushes them sooner at no further cost.
FLINK_TUNING = {"at-least-once": ["--execution.buffer-timeout.interval", "1ms"], "exactly-once": []}
JVM_WARM_UP_SECONDS = 12


def run(broker: str, contender: str, schedule: Schedule, idle_seconds: float, figures: Figures) -> None:
    if contender.startswith("flink"):
        if broker != "kafka":
            return
        schedule = Schedule(schedule.warm_up + JVM_WARM_UP_SECONDS, schedule.measured)
    results = probe.PROCESSES.Queue()
    with ExitStack() as stack:
        readings, alarms = (stack.enter_context(BROKERS[broker].topic()) for _ in range(2))
        job = stack.enter_context(started(contender, readings, alarms))
        stack.enter_context(probe.background(probe.receive, alarms, schedule, results))
        probe.await_job(readings, alarms)
        stack.enter_context(probe.background(probe.produce, readings, schedule))
        time.sleep(schedule.warm_up)
        shares = {"cpu": share_of_core(job, schedule.measured)}
        delays = results.get(timeout=2 * probe.PATIENCE_SECONDS)
        if len(delays) != (sent := probe.RATE * schedule.measured // probe.ALARM_EVERY):
            raise Failure(f"{contender} on {broker}: {len(delays)} of {sent} alarms arrived")
        if idle_seconds and contender != "relay":
            shares["idle_cpu"] = share_of_core(job, idle_seconds)
    percentiles = quantiles(delays, n=100)
    figures.add("latency", broker, contender, p50=percentiles[49], p99=percentiles[98], **shares)


@contextmanager
def started(contender: str, readings: Topic, alarms: Topic) -> Iterator[int]:
    """Yields the id of the job's process."""
    if contender == "relay":
        with probe.background(probe.relay, readings, alarms) as relay:
            yield relay.pid
        return
    delivery = contender.removeprefix("flink-")
    flags = ["--input", readings.uri, "--output", alarms.uri, "--above", f"var2={probe.LIMIT}"]
    flags += ["--delivery", delivery, "--checkpoint-interval", INTERVALS[delivery]]
    with scratch() as folder:
        if contender.startswith("flink"):
            command = flink.command([[IOT_ALARMS.name, *flags, *FLINK_TUNING[delivery]]], folder)
        else:
            command = [sluiceway.example(IOT_ALARMS.name, brokers=True), *running(flags, folder)]
        with subprocess.Popen(words(command), stdout=subprocess.DEVNULL) as job:
            try:
                yield job.pid
            finally:
                job.kill()


def share_of_core(process: int, seconds: float) -> float:
    """Waits that long."""

    def used() -> float:
        state, *fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
        if state == "Z":
            raise Failure("the job ended early")
        return (int(fields[10]) + int(fields[11])) / os.sysconf("SC_CLK_TCK")

    before = used()
    time.sleep(seconds)
    return (used() - before) / seconds


def tables(part: Part) -> list[Table]:
    rows = [line(broker, row, name) for broker, row in part.items() for name in CONTENDERS if name in row]
    header = ["broker", "job", "p50 ms", "p99 ms", "p99 less the relay's", "p99 over Flink's"]
    header += ["CPU %", "Flink's CPU over it", "idle CPU %"]
    return [
        Table("latency", "At 10,000 readings a second, with the targets in brackets. CPU is of one core.", header, rows)
    ]


def line(broker: str, row: Row, name: str) -> list[str]:
    ours, over_relay = name in INTERVALS, ""
    if ours and "relay" in row:
        millis = row[name]["p99"] - row["relay"]["p99"]
        mark = "" if row[name]["run"] == row["relay"]["run"] else OTHER_RUN
        over_relay = f"{millis:+.1f}{mark}{verdict(millis, at_most=MILLIS_OVER_RELAY[name])}"
    return [
        broker.capitalize(),
        CONTENDERS[name],
        cell(row, name, "p50", ".1f"),
        cell(row, name, "p99", ".1f"),
        over_relay,
        times(ratio(row, "p99", name, f"flink-{name}"), at_most=1),
        cell(row, name, "cpu", ".1f", 0.01),
        times(ratio(row, "cpu", f"flink-{name}", name), 3),
        cell(row, name, "idle_cpu", ".1f", 0.01, at_most=1 if ours else None),
    ]
