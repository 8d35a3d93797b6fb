"""The records that pass between stages. Positions are in pixels of the working image."""

import pyarrow as pa

from raypipe.schemas.packing import array_field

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
GREEN = pa.schema([array_field("green", "float32")])  # (rows, columns), with vessels dark
CHANNELS = pa.schema([array_field("channels", "float32")])  # (rows, columns, 4): red, green, blue, lighting
SEEDS = pa.schema([array_field("pixels", "int32")])  # flat indices
SCALE_SPACE = pa.schema([array_field("levels", "float32")])  # (scales, rows, columns)
RESPONSE = pa.schema(
    [
        array_field("response", "float32"),  # each is (rows, columns)
        array_field("normal", "uint8"),  # degrees from +x towards +y, below 180
        array_field("level", "uint8"),  # index of the scale
    ]
)
TRACES = pa.schema(
    [
        array_field("offsets", "int64"),  # trace i is points[offsets[i]:offsets[i + 1]]
        array_field("points", "float32"),  # columns as in actors/traces.py
    ]
)
SECTIONS = pa.schema([array_field("sections", "float32")])  # (points, places, 4) across the vessel
LRV = pa.schema([array_field("measures", "float32"), array_field("lrv", "float32")])  # a row for each point
RIDGE = pa.schema([array_field(name, "float32") for name in ("radius", "curvature", "distance")])
