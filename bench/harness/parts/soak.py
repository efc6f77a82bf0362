"""An hour of `dedup` from Kafka to MySQL at a steady load, watching memory, files, checkpoints and latency."""

import importlib
import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any

from .. import probe, sluiceway, web
from ..brokers import Kafka, new_name
from ..cache import pip, scratch
from ..figures import Figures, Part
from ..jobs import running
from ..process import Failure, words
from ..tables import Table, cell

RATE = 1000
REPEAT_EVERY = 5
STRETCHES = 6
SAMPLE_SECONDS = 5
TTL = "2m"
LOGIN = {"host": "127.0.0.1", "user": "sluiceway", "password": "sluiceway", "database": "sluiceway"}
# `utime` is when a record was sent, and the server notes when it arrived.
COLUMNS = """n BIGINT AUTO_INCREMENT PRIMARY KEY, msg_header JSON, msg_body JSON,
    arrived TIMESTAMP(3) DEFAULT CURRENT_TIMESTAMP(3)"""
DELAY = "UNIX_TIMESTAMP(arrived) * 1000 - msg_header->>'$.utime'"


def run(minutes: float, figures: Figures) -> None:
    stretch, address = minutes * 60 / STRETCHES, web.free_address()
    records = round(RATE * stretch) * STRETCHES
    with ExitStack() as stack:
        topic, folder, (cursor, table) = map(stack.enter_context, (Kafka.topic(), scratch(), new_table()))
        output = f"mysql://{LOGIN['user']}:{LOGIN['password']}@{LOGIN['host']}:3306/{LOGIN['database']}?table={table}"
        flags = ["--input", topic.uri, "--output", output, "--ttl", TTL, "--web", address]
        job = stack.enter_context(subprocess.Popen(words([sluiceway.example("dedup", True), *running(flags, folder)])))
        stack.callback(job.kill)
        producer = stack.enter_context(probe.background(produce, topic, records))
        start, last_row = time.monotonic(), 0
        for nth in range(1, STRETCHES + 1):
            samples = []
            while time.monotonic() < start + nth * stretch:
                time.sleep(SAMPLE_SECONDS)
                samples.append(sample(job.pid, address, folder))
            cursor.execute(f"SELECT n, {DELAY} FROM {table} WHERE n > {last_row}")
            rows, delays = zip(*cursor.fetchall())
            last_row, percentiles = max(rows), quantiles(map(float, delays), n=100)
            typical = {name: median(each[name] for each in samples) for name in samples[0]}
            peak = max(each["mib"] for each in samples)
            name = f"{(nth - 1) * stretch / 60:g} to {nth * stretch / 60:g}"
            figures.add("soak", name, "sluiceway", **typical, peak_mib=peak, p50=percentiles[49], p99=percentiles[98])
        producer.join()
        time.sleep(SAMPLE_SECONDS)
        cursor.execute(f"SELECT COUNT(*), COUNT(DISTINCT CAST(msg_header->>'$.uuid' AS CHAR(16))) FROM {table}")
        if (found := cursor.fetchone()) != (expected := records - records // REPEAT_EVERY, expected):
            raise Failure(f"the table has {found[0]} rows with {found[1]} ids, in place of {expected}")
        print(f"{expected} rows arrived, each once", file=sys.stderr)


@contextmanager
def new_table() -> Iterator[tuple[Any, str]]:
    sys.path.append(str(pip("PyMySQL[rsa]")))
    name = new_name().replace("-", "_")
    with importlib.import_module("pymysql").connect(**LOGIN, autocommit=True) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE TABLE {name} ({COLUMNS})")
        try:
            yield cursor, name
        finally:
            cursor.execute(f"DROP TABLE {name}")


def produce(topic: Kafka, records: int) -> None:
    with topic.producer() as send:
        start = time.monotonic()
        for number in range(records):
            if number % 50 == 0:
                time.sleep(max(0, start + number / RATE - time.monotonic()))
            story, now = number - (number % REPEAT_EVERY == REPEAT_EVERY - 1), time.time()
            record = {"uuid": f"u{story}", "title": f"Story {story}", "url": f"/{number}"}
            send(str(number), json.dumps({**record, "ctime": int(now), "utime": int(now * 1000)}).encode())


def sample(process: int, address: str, folder: Path) -> dict[str, float]:
    status, metrics = Path(f"/proc/{process}/status").read_text(), web.metrics(address)
    return {
        "mib": int(re.findall(r"VmRSS:\s*(\d+)", status)[0]) / 1024,
        "files": float(len(list(Path(f"/proc/{process}/fd").iterdir()))),
        "state_bytes": metrics["checkpoint_state_bytes"],
        "written_bytes": metrics["checkpoint_written_bytes"],
        "objects": float(len(list((folder / "checkpoints").iterdir()))),
    }


def tables(part: Part) -> list[Table]:
    columns = [
        ("resident MiB", "mib", ".0f", 1),
        ("at most", "peak_mib", ".0f", 1),
        ("open files", "files", ".0f", 1),
        ("checkpointed state, MiB", "state_bytes", ".1f", 2**20),
        ("its objects", "objects", ".0f", 1),
        ("a checkpoint writes, KiB", "written_bytes", ".0f", 2**10),
        ("p50 ms", "p50", ".0f", 1),
        ("p99 ms", "p99", ".0f", 1),
    ]
    rows = [[name, *(cell(row, "sluiceway", *column[1:]) for column in columns)] for name, row in part.items()]
    return [Table("soak", "Medians of a sample every 5 s.", ["minutes", *(column[0] for column in columns)], rows)]
