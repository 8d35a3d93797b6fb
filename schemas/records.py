"""The records that pass between stages. Positions are in pixels of the working image."""

import pyarrow as pa

from raypipe.schemas.packing import array_fields

FIELD = pa.schema(
    [
        ("left", pa.float64()),
        ("top", pa.float64()),
        ("scale", pa.float64()),
        ("rows", pa.int64()),
        ("columns", pa.int64()),
        ("polarity", pa.string()),
        ("x", pa.float64()),  # this and the next three are in pixels of the photograph
        ("y", pa.float64()),
        ("diameter", pa.float64()),
        ("area", pa.float64()),
        ("spread", pa.float64()),  # of log green about its local mean
        ("exposure", pa.float64()),  # share of the field that is neither too dark nor saturated
        ("flatness", pa.float64()),  # share of the field that has one of its two commonest values
    ]
)
GREEN = pa.schema(array_fields(green="float32"))  # (rows, columns), with vessels dark
CHANNELS = pa.schema(array_fields(channels="float32"))  # (rows, columns, 4): red, green, blue, lighting
SEEDS = pa.schema(array_fields(pixels="int32"))  # flat indices
SCALE_SPACE = pa.schema(array_fields(levels="float32"))  # (scales, rows, columns)
# Each is (rows, columns). `normal` is in degrees from +x towards +y, below 180; `level` indexes the scales.
RESPONSE = pa.schema(array_fields(response="float32", normal="uint8", level="uint8"))
# Trace i is points[offsets[i]:offsets[i + 1]], with the columns of actors/traces.py.
TRACES = pa.schema(array_fields(offsets="int64", points="float32"))
# These have a row for each point of the traces.
SECTIONS = pa.schema(array_fields(sections="float32"))  # (points, places, 4) across the vessel
LRV = pa.schema(array_fields(measures="float32", lrv="float32"))
RIDGE = pa.schema(array_fields(radius="float32", curvature="float32", distance="float32"))
