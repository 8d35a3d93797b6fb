"""An evaluation's folder, and its tables as text."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from raypipe.evaluation.plots import plot
from raypipe.evaluation.tables import Row
from raypipe.training.datasets import Case


def write_picture(folder: Path, name: str, case: Case, png: bytes) -> None:
    path = folder / "pictures" / name / f"{case.image.name}.png"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(png)


def write_tables(folder: Path, tables: Mapping[str, list[Row]]) -> None:
    """As CSV files, with their plots. A table without rows has no file."""
    for name, rows in tables.items():
        if rows:
            with (folder / f"{name}.csv").open(
                "w", newline="", encoding="utf-8", errors="surrogateescape"
            ) as file:
                csv.writer(file).writerows(
                    [rows[0], *([_cell(value, ".6g") for value in row.values()] for row in rows)]
                )
    for name, figure in plot(tables).items():
        figure.savefig(folder / f"{name}.png", dpi=120)


def markdown(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> str:
    """A table whose columns line up as plain text too."""
    lines = [list(header), *([_cell(value, ".3f") for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines)


def _cell(value: Any, form: str) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, form)
    return str(value)
