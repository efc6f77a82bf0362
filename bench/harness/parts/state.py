"""Checkpoints of 10 million keys that change slowly: their size, their pause, and the time to restore."""

import json

from .. import inputs, sluiceway
from ..cache import scratch
from ..figures import Figures, Part
from ..jobs import running
from ..process import call, capture
from ..tables import Table, verdict

KEYS = 10_000_000


def run(keys: int, figures: Figures) -> None:
    with scratch() as folder:
        file = inputs.generate(folder / "actions.jsonl", "actions", keys, seed=1, shape="distinct-keys")
        call("sync", "--file-system", folder)
        figure = {}
        for phase in ("build_state", "restore_state"):
            _, [line] = capture([sluiceway.tool("obvious"), phase, *running(["--input", file, "--keys", keys], folder)])
            figure |= json.loads(line)
    figures.add("state", f"{keys:,}", "sluiceway", **figure)


def tables(part: Part) -> list[Table]:
    rows = []
    for keys, row in part.items():
        figure = row["sluiceway"]
        share, pause = 100 * figure["checkpoint_bytes"] / figure["state_bytes"], figure["longest_delay_millis"]
        build, restore = round(figure["build_seconds"], 2), figure["restore_seconds"]
        rows.append(
            [
                keys,
                f"{figure['state_bytes'] / 2**20:,.1f}",
                f"{share:.2f}{verdict(share, at_most=3)}",
                f"{pause:.1f}{verdict(pause, at_most=20)}",
                f"{build:.2f}",
                f"{restore:.2f}{verdict(restore, at_most=build)}",
            ]
        )
    header = ["keys", "state, MiB", "largest checkpoint, %", "longest delay of a record, ms", "build, s", "restore, s"]
    return [Table("state", "While 1% of the keys change each second, with the targets in brackets.", header, rows)]
