"""Our own programs: built from this checkout, or taken from the folder that $BIN names."""

import functools
import os
from pathlib import Path

from .cache import BENCH, scratch
from .jobs import Input, running
from .process import Command, Cost, call, capture, measure

CHECKOUT = BENCH.parent


@functools.cache
def built(*cargo_flags: str) -> Path:
    if "BIN" in os.environ:
        return Path(os.environ["BIN"]).resolve()
    call("cargo", "build", "--quiet", "--release", "--examples", *cargo_flags, cwd=CHECKOUT)
    return CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"


def example(name: str, brokers: bool = False) -> Path:
    return (built("--features=kafka,mysql,pulsar") if brokers else built()) / "examples" / name


def tool(name: str) -> Path:
    """The program in the benchmark's folder of that name."""
    # Beside the examples, so that cargo picks the same features for the library and does not build it again.
    return built("--bins", "--package=sluiceway", f"--package=sluiceway-{name}") / name


def cost(data: Input, *flags: object, program: Command = ()) -> Cost:
    with scratch() as folder:
        return measure([*(program or [example(data.job.name)]), *running([*data.flags(), *flags], folder)])


def rows(data: Input, *program: object) -> list[bytes]:
    """What the job's example writes, or another program with the same flags."""
    with scratch() as folder:
        return capture([*(program or [example(data.job.name)]), *running(data.flags(), folder)])[1]
