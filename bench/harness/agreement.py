"""Checks that a peer wrote the same rows as Sluiceway, in any order."""

import json
from collections import Counter
from collections.abc import Iterable
from typing import Any

from .process import Failure

Row = dict[str, Any]
WINDOWS_AFTER_LAST_RECORD = 19
TOP_ITEMS = 5


def check(job: str, peer: str, ours: Iterable[bytes], theirs: Iterable[bytes]) -> None:
    """Compares values, so spacing and the order of fields may differ. Doubles must be equal bit for bit."""
    expected, found = ([json.loads(line) for line in lines] for lines in (ours, theirs))
    if (job, peer) == ("hot_items", "renoir"):
        expected = without_last_windows(expected)
    if (job, peer) == ("dedup", "renoir"):
        for row in (*expected, *found):
            del row["msg_header"]["ctime"]  # Renoir keeps any copy, and this is all that copies differ in.
    check_lines(job, peer, *([json.dumps(row, sort_keys=True) for row in rows] for rows in (expected, found)))


def check_lines(job: str, peer: str, ours: Iterable[str | bytes], theirs: Iterable[str | bytes]) -> None:
    """Compares text, which is quick enough for millions of rows."""
    expected, found = Counter(ours), Counter(theirs)
    if not expected:
        raise Failure(f"{job} wrote no rows to compare: use a larger --scale")
    if expected.items() != found.items():
        raise Failure(
            f"{job}: only sluiceway wrote {some(expected - found)}; only {peer} wrote {some(found - expected)}"
        )


def check_count(job: str, peer: str, ours: int, theirs: int) -> None:
    """For a full-size run, whose rows would take too long to compare as values."""
    missing = TOP_ITEMS * WINDOWS_AFTER_LAST_RECORD if (job, peer) == ("hot_items", "renoir") else 0
    if theirs != ours - missing:
        raise Failure(f"{job}: sluiceway wrote {ours} rows, and {peer} {theirs}")


def without_last_windows(rows: list[Row]) -> list[Row]:
    """Renoir has no timers to fire them."""
    last = sorted({row["reportTime"] for row in rows})[-WINDOWS_AFTER_LAST_RECORD:]
    return [row for row in rows if row["reportTime"] not in last]


def some(rows: Counter[str | bytes]) -> str:
    return f"{rows.total()} rows, such as {next(iter(rows))!r}" if rows else "none"
