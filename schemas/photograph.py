"""The records that enter the pipeline."""

import numpy as np
import pyarrow as pa

from raypipe.schemas.record import Record, RecordSchema

PHOTOGRAPH = {np.dtype(dtype): RecordSchema(pixels=dtype) for dtype in ("uint8", "uint16")}
SPACING = RecordSchema(x_mm=pa.float64(), y_mm=pa.float64())  # between pixels; null when unknown


def pack_photograph(pixels: np.ndarray) -> Record:
    """`pixels` is (rows, columns) grey or (rows, columns, 3) RGB, of 8 or 16 bits."""
    return PHOTOGRAPH[pixels.dtype](pixels=pixels)


def first_records(pixels: np.ndarray, spacing_mm: tuple[float, float] | None = None) -> dict[str, Record]:
    x, y = spacing_mm or (None, None)
    return {"photograph": pack_photograph(pixels), "spacing": SPACING(x_mm=x, y_mm=y)}
