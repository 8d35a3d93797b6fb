"""What goes into the queue for one image, and what comes out."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raypipe.schemas.settings import Settings
from raypipe.sources import Source


class Item(NamedTuple):
    """One frame of one file of a run."""

    image: str
    version: str
    frame: int | None
    frames: int | None
    list_row: int | None
    kept_pictures: Collection[str] = ()
    """Paths in the results folder of the pictures that an earlier run drew of this version."""


class Job(NamedTuple):
    source: Source | np.ndarray
    """The queue may replace bytes and arrays by a reference into the object store."""
    frame: int | None = None
    settings: Settings | None = None
    """In place of the recipe's, for the first pool, which finds the scale and the polarity."""
    pixel_size_um: float | None = None
    """In place of the file's own spacing, for measurements."""
    item: Item | None = None


@dataclass
class Outcome:
    error: str | None = None
    frames: int | None = None
    """Set when the job chose no frame of a file that has several."""
    unopened: bool = False
    """Whether the error is that the file could not be opened, which may be the fault of the worker's node."""
    spacing_mm: tuple[float, float] | None = None
    tables: dict[str, pa.Table] = field(default_factory=dict)
    pictures: dict[str, bytes] = field(default_factory=dict)
    """PNG files, by kind."""

    def __getstate__(self) -> dict[str, Any]:
        """Tables go as Arrow streams: pickling them column by column takes six times as long."""
        return vars(self) | {"tables": {name: _stream(table) for name, table in self.tables.items()}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        tables = {name: pa.ipc.open_stream(stream).read_all() for name, stream in state["tables"].items()}
        vars(self).update(state, tables=tables)


def _stream(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()
