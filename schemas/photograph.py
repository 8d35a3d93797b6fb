"""The record that enters the pipeline."""

import numpy as np
import pyarrow as pa

from raypipe.schemas.packing import array_fields, pack

PHOTOGRAPH = {dtype: pa.schema(array_fields(pixels=dtype)) for dtype in ("uint8", "uint16")}


def pack_photograph(pixels: np.ndarray) -> pa.Table:
    """`pixels` is (rows, columns) grey or (rows, columns, 3) RGB, of 8 or 16 bits."""
    return pack(PHOTOGRAPH[pixels.dtype.name], pixels=pixels)
