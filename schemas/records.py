"""The records that pass between stages. Positions are in pixels of the working image."""

import pyarrow as pa

from raypipe.schemas.record import RecordSchema

FIELD = RecordSchema(
    left=pa.float64(),
    top=pa.float64(),
    scale=pa.float64(),
    rows=pa.int64(),
    columns=pa.int64(),
    polarity=pa.string(),
    x=pa.float64(),  # this and the next three are in pixels of the photograph
    y=pa.float64(),
    diameter=pa.float64(),
    area=pa.float64(),
    dark=pa.float64(),  # share of the field
    saturated=pa.float64(),  # share of the field
    flatness=pa.float64(),  # share of the field that has one of its two commonest values
)
# `green` is (rows, columns), with vessels dark. `setting` is (3, rows / 4, columns / 4): the log of the local
# lighting, the share of the neighbourhood that is in the field, and the local spread over the whole field's.
# `gain`, as large as one of those, is what the log of green was multiplied by.
WORKING = RecordSchema(green="float32", setting="float32", gain="float32")
# The learned filter's `inputs` are (rows / 2, columns / 2, 8); `wanted` has half as many of each.
CELLS = RecordSchema(inputs="uint8", wanted="bool")
OUTPUTS = RecordSchema(outputs="uint8")  # of the learned filter, shaped as its inputs are
SEEDS = RecordSchema(pixels="int32")  # flat indices
SCALE_SPACE = RecordSchema(levels="float32")  # (scales, rows, columns)
# Each is (rows, columns). `normal` is in degrees from +x towards +y, below 180; `level` indexes the scales.
RESPONSE = RecordSchema(response="float32", normal="uint8", level="uint8")
# Trace i is points[offsets[i]:offsets[i + 1]], with the columns of actors/traces.py.
TRACES = RecordSchema(offsets="int64", points="float32")
# These have a row for each point of the traces.
LRV = RecordSchema(sections="float32", measures="float32", lrv="float32")  # see actors/sections.py
RIDGE = RecordSchema(distance="float32")
