"""Our own programs: built from this checkout, or taken from the folder that $BIN names."""

import functools
import os
from pathlib import Path

from .cache import BENCH, scratch
from .jobs import Input, running
from .process import Cost, call, capture, measure

CHECKOUT = BENCH.parent


@functools.cache
def built(*cargo_flags: str) -> Path:
    if "BIN" in os.environ:
        return Path(os.environ["BIN"]).resolve()
    call("cargo", "build", "--quiet", "--release", "--examples", *cargo_flags, cwd=CHECKOUT)
    return CHECKOUT / os.environ.get("CARGO_TARGET_DIR", "target") / "release"


def example(name: str, brokers: bool = False) -> Path:
    return (built("--features=kafka,pulsar") if brokers else built()) / "examples" / name


def cost(data: Input, *flags: object) -> Cost:
    with scratch() as folder:
        return measure([example(data.job.name), *running([*data.flags(), *flags], folder)])


def rows(data: Input) -> list[bytes]:
    with scratch() as folder:
        return capture([example(data.job.name), *running(data.flags(), folder)])[1]
