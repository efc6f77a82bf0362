"""Nexmark's queries beside Flink SQL, and `hot_items` as a script beside the Rust job."""

import re
from collections.abc import Collection
from pathlib import Path

from .. import flink, nexmark, sluiceway
from ..cache import BENCH, cached, scratch
from ..figures import Figures, Part, Size
from ..jobs import CORES, HOT_ITEMS, running
from ..process import capture, measure
from ..tables import Table, cell, mean, ratio, times

QUERIES = [f"q{number}" for number in (0, 3, 4, 5, 7, 8, 9, 15, 18, 20)]
CHOICES = [*QUERIES, "hot_items", "start"]
EVENTS = 10_000_000
CASES = sluiceway.CHECKOUT / "crates/sql/tests/sql/cases"
# On less, q18 does little but collect garbage.
HEAP = "-Xmx14g"
TEN_ROWS = CASES / "data/numbers.jsonl"


def command() -> Path:
    return sluiceway.built("--bins", "--package=sluiceway-cli", "--no-default-features") / "sluiceway"


def run(names: Collection[str], size: Size, figures: Figures) -> None:
    for name in names:
        if name == "start":
            script = f"SELECT b, COUNT(*) FROM '{TEN_ROWS}' GROUP BY b"
            seconds = min(measure([command(), "run", "-c", script]).seconds for _ in range(5))
            figures.add("sql", name, "sluiceway", seconds=seconds)
        elif name == "hot_items":
            beside_rust(size, figures)
        else:
            beside_flink(name, size, figures)


def beside_rust(size: Size, figures: Figures) -> None:
    data = HOT_ITEMS.input(size.records(HOT_ITEMS), size.seed)
    script = sluiceway.CHECKOUT / "examples/sql/hot_items.sql"

    def seconds() -> float:
        with scratch() as folder:
            program = ["env", f"INPUT={data.places['--input']}", command(), "run"]
            return measure([*program, *running([script], folder)]).seconds

    figures.add("sql", "hot_items", "sluiceway", seconds=min(seconds() for _ in range(size.runs)))
    figures.add("sql", "hot_items", "rust", seconds=min(sluiceway.cost(data).seconds for _ in range(size.runs)))


def beside_flink(name: str, size: Size, figures: Figures) -> None:
    """Both send their rows to a blackhole, and take no checkpoints. Flink's first run only warms its JVM."""
    events = round(EVENTS * size.scale)
    data = cached(f"{size.seed}-{events}-nexmark", lambda path: nexmark.write(path, events, size.seed, CORES))
    script = (CASES / f"nexmark_{name}/query.sql").read_text().replace("'format' = 'csv'", "'format' = 'json'")
    script = re.sub(r"\.\./data/(\w+)\.\w+", rf"{data}/\1", script)
    *declarations, query = re.sub("--.*", "", script).strip().removesuffix(";").split(";")
    with scratch() as folder:
        (folder / "query.sql").write_text(script)
        ours = ";".join([*declarations, f"CREATE TABLE nowhere WITH ('connector' = 'blackhole') AS {query}"])
        cost = min(measure([command(), "run", "-c", ours, "--parallelism", CORES]) for _ in range(size.runs))
        figures.add("sql", name, "sluiceway", seconds=cost.seconds, mib=cost.mib)
        options = ["-Dmode=time", f"-Dflink.parallelism.default={CORES}", "-cp", flink.class_path()]
        oracle = ["java", *flink.FOR_SPEED, HEAP, *flink.OPENS, *options, BENCH / "peers/sql/Oracle.java"]
        _, lines = capture([*oracle, *[folder] * (1 + size.runs)], limit=3600)
    _, *millis = re.findall(rb"(\d+) ms,", b"".join(lines))
    figures.add("sql", name, "flink", seconds=min(map(int, millis)) / 1000)


def tables(part: Part) -> list[Table]:
    rows, speedups = [], []
    for name, row in part.items():
        peer, label, target = ("rust", "the Rust job", 0.5) if name == "hot_items" else ("flink", "Flink", 2)
        if name == "start":
            rows.append(["a script of ten rows", cell(row, "sluiceway", "seconds", ".3f", at_most=0.1), "", "", ""])
            continue
        speedup = ratio(row, "seconds", peer, "sluiceway")
        speedups += [speedup] * (peer == "flink")
        seconds = [cell(row, contender, "seconds", ".2f") for contender in ("sluiceway", peer)]
        rows.append([name, seconds[0], label, seconds[1], times(speedup, target)])
    rows.append(["Nexmark, geometric mean", "", "Flink", "", times(mean(speedups), 5)])
    header = ["query", "Sluiceway, s", "peer", "its time, s", "our speed"]
    return [Table("sql", "SQL scripts, with the targets in brackets.", header, rows)]
