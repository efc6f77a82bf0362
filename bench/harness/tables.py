"""Markdown tables of figures, and of their ratios against targets."""

from dataclasses import dataclass
from statistics import geometric_mean

from .figures import Row

OTHER_RUN = "†"


@dataclass(frozen=True)
class Table:
    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        """Padded, so that it reads in a terminal too."""
        widths = [max(3, *map(len, column)) for column in zip(self.header, *self.rows, strict=True)]
        lines = [self.header, ["-" * width for width in widths], *self.rows]
        text = "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
        note = f" {OTHER_RUN} marks a ratio between figures of different runs." if OTHER_RUN in text else ""
        return f"{self.caption}{note}\n\n{text}"


@dataclass(frozen=True)
class Ratio:
    value: float
    same_run: bool


def ratio(row: Row, field: str, over: str, under: str) -> Ratio | None:
    """One contender's figure over another's, if both were measured."""
    if not all(row.get(name, {}).get(field) for name in (over, under)):
        return None
    return Ratio(row[over][field] / row[under][field], row[over]["run"] == row[under]["run"])


def mean(ratios: list[Ratio | None]) -> Ratio | None:
    known = [each for each in ratios if each]
    return Ratio(geometric_mean(each.value for each in known), all(each.same_run for each in known)) if known else None


def times(measured: Ratio | None, at_least: float | None = None, at_most: float | None = None) -> str:
    if not measured:
        return ""
    return f"{measured.value:.2f}x{'' if measured.same_run else OTHER_RUN}{verdict(measured.value, at_least, at_most)}"


def verdict(value: float, at_least: float | None = None, at_most: float | None = None) -> str:
    """The target in brackets, or nothing if there is none."""
    if at_least is not None:
        return f" ({at_least:g})" if value >= at_least else f" (**misses** {at_least:g})"
    if at_most is not None:
        return f" ({at_most:g})" if value <= at_most else f" (**misses** {at_most:g})"
    return ""


def cell(row: Row, contender: str, field: str, style: str, unit: float = 1, at_most: float | None = None) -> str:
    value = row.get(contender, {}).get(field)
    return "" if value is None else f"{value / unit:{style}}{verdict(value / unit, at_most=at_most)}"
