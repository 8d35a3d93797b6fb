"""One image through the stages, in this process."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from raypipe.actors.pools import run_stages, stages_for
from raypipe.actors.stage import Records
from raypipe.decoding import Decoded, decode_file
from raypipe.models import load_model
from raypipe.pixels import as_pixels
from raypipe.schemas.model import Model
from raypipe.schemas.photograph import first_records
from raypipe.schemas.results import findings
from raypipe.schemas.settings import Settings

if TYPE_CHECKING:
    import networkx

ImageLike = str | os.PathLike[str] | np.ndarray
ModelLike = str | os.PathLike[str] | Model | None

# Once a block this large has been freed, glibc keeps one image's arrays for the next (see M_MMAP_THRESHOLD in
# mallopt(3)). Without that, a quarter of the time goes on having the kernel clear new pages.
np.empty(31 * 2**20, np.uint8)


@dataclass(frozen=True, repr=False)
class Result:
    """The vessels of one image, in its own pixels."""

    summary: dict[str, Any]
    """The image's size, field of view and quality: the columns that `raypipe run` puts in `images`."""
    points: pa.Table
    segments: pa.Table
    junctions: pa.Table
    error: str | None = None
    """Why a `Pipeline` could not process the image. Its tables are then empty."""
    measurements: dict[str, Any] | None = None
    """With `measure=True`, the image's row of the `measurements` table."""

    @classmethod
    def of(cls, records: Records) -> Result:
        tables = records["points"], records["segments"], records["junctions"]
        measurements = records["measurements"].to_pylist()[0] if "measurements" in records else None
        return cls(records["summary"].to_pylist()[0], *tables, measurements=measurements)

    @classmethod
    def failed(cls, error: str, measure: bool) -> Result:
        schemas = findings(measure)
        tables = {name: schemas[name].empty_table() for name in ("points", "segments", "junctions")}
        measurements = dict.fromkeys(schemas["measurements"].names) if measure else None
        return cls(dict.fromkeys(schemas["summary"].names), **tables, error=error, measurements=measurements)

    def to_networkx(self) -> networkx.Graph:
        """The vessel network: junctions and free ends are nodes, and segments are edges."""
        from raypipe.network import to_networkx

        return to_networkx(self.points, self.segments, self.junctions)

    def __repr__(self) -> str:
        found = f"{len(self.points)} points, {len(self.segments)} segments, {len(self.junctions)} junctions"
        return f"<Result: {f'failed: {self.error}' if self.error else found}>"


def extract(
    image: ImageLike, *, frame: int | None = None, model: ModelLike = None, **settings: Any
) -> Result:
    """Find the vessels in a local file, or in an RGB or grey array. Ray is not used.

    `frame` chooses among the pages of a file, `model` is a file from `raypipe train`, and the other
    keywords are the fields of `Settings`. An image that cannot be processed raises `ValueError`.
    """
    stages = stages_for(as_model(model), Settings(**settings))
    decoded = as_decoded(image, frame)
    return Result.of(run_stages(stages, first_records(decoded.pixels, decoded.spacing_mm)))


def as_decoded(image: ImageLike, frame: int | None = None) -> Decoded:
    if isinstance(image, str | os.PathLike):
        return decode_file(image, frame)
    return Decoded(as_pixels(np.asarray(image)))


def as_model(model: ModelLike, results: str | None = None) -> Model:
    return model if isinstance(model, Model) else load_model(None if model is None else Path(model), results)
