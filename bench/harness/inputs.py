"""Seeded input files, from the program in `generate/`."""

from pathlib import Path

from .cache import cached, crate
from .process import call


def generate(path: Path, name: str, rows: int, seed: int, shape: str = "usual") -> Path:
    with path.open("wb") as file:
        call(crate("generate", "generate"), Path(name).stem, rows, seed, shape, stdout=file)
    return path


def usual(name: str, rows: int, seed: int) -> Path:
    """An input of the shape that the jobs are tuned on, kept for later runs."""
    return cached(f"{seed}-{rows}-{name}", lambda path: generate(path, name, rows, seed))


def halves(whole: Path) -> list[Path]:
    """The odd lines and the even lines, which cover the same stretch of time."""

    def make(path: Path, half: int) -> None:
        with path.open("wb") as file:
            call("split", f"--number=r/{half + 1}/2", whole, stdout=file)

    return [cached(f"{whole.name}.{half}", lambda path, half=half: make(path, half)) for half in range(2)]
