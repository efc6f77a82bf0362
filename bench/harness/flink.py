"""Apache Flink, running the jobs in `peers/flink/`."""

import json
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from . import agreement, inputs
from .cache import BENCH, cached, pip, scratch
from .jobs import Input, running
from .process import Command, call, capture, words

VERSION = "2.3.0"
KAFKA_CONNECTOR = "5.0.0-2.2"
FOR_SPEED = ("-XX:+UseParallelGC", "-XX:+UseTransparentHugePages", "-Xms2g", "-Xmx5g")
OPENS = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in ("java.lang", "java.util")]


@dataclass(frozen=True)
class Run:
    """One job, without the start of its JVM and cluster."""

    seconds: float
    cpu_seconds: float
    rows: int
    checkpoints: int


def class_path() -> str:
    def download(path: Path) -> None:
        artifact = f"-Dartifact=org.apache.flink:flink-sql-connector-kafka:{KAFKA_CONNECTOR}"
        call("mvn", "--batch-mode", "--quiet", "dependency:copy", artifact, "-DoutputDirectory=.", cwd=path.parent)

    lib = next(pip(f"apache-flink-libraries=={VERSION}").rglob("flink-dist*.jar")).parent
    jars = f"{lib}/*:{cached(f'flink-sql-connector-kafka-{KAFKA_CONNECTOR}.jar', download)}"
    sources = sorted((BENCH / "peers/flink").glob("*.java"))
    name = f"flink-{VERSION}-classes-{zlib.crc32(b''.join(map(Path.read_bytes, sources))):08x}"
    classes = cached(name, lambda path: call("javac", "-proc:none", "-cp", jars, "-d", path, *sources))
    return f"{classes}:{jars}"


def command(jobs: list[list[object]], folder: Path, jvm: Command = FOR_SPEED) -> Command:
    """Runs the jobs, each a name and its flags, one after another in one JVM."""
    lines = ["\n".join(words(running(job, folder))) for job in jobs]
    return ["java", *jvm, *OPENS, "-cp", class_path(), "Main", *lines]


def run(jobs: list[list[object]], jvm: Command = FOR_SPEED, limit: float = 600) -> tuple[list[Run], float]:
    """Returns the runs, and the JVM's peak MiB."""
    with scratch() as folder:
        cost, lines = capture(command(jobs, folder, jvm), limit)
    return [Run(**json.loads(line)) for line in lines if line.startswith(b"{")], cost.mib


def on_files(data: Input) -> list[object]:
    """A job's name and flags. Flink reads a file on one core, so it gets a lone file as two."""
    if len(data.places) == 1:
        data = replace(data, places={"--input": ",".join(map(str, inputs.halves(data.places["--input"])))})
    return [data.job.name, *data.flags()]


def warm(data: Input, written: int, sample: Input, expected: list[bytes], runs: int, *flags: str) -> float:
    """The seconds of the best run in a JVM that has first run the sample.

    The sample must give the `expected` rows, and each run as many as were `written`.
    """
    with scratch() as folder:
        first = [sample.job.name, *sample.flags(), *flags, "--output", folder / "rows"]
        (_, *timed), _ = run([first, *[[*on_files(data), *flags]] * runs])
        agreement.check(sample.job.name, "flink", expected, (folder / "rows").read_bytes().splitlines())
    for each in timed:
        agreement.check_count(data.job.name, "flink", written, each.rows)
    return min(each.seconds for each in timed)
