"""The records that only the papers' methods pass between stages."""

from raypipe.schemas.record import RecordSchema

# Over-traced points with the columns of actors/traces.py, and the point from which each was reached.
EXPLORED = RecordSchema(points="float32", parents="int64")
# Each is (rows, columns). `strength` is the method's measure, larger on vessels and 0 where it marks nothing.
# Of the marks that pass, those are kept where `central` is set.
MARKS = RecordSchema(strength="float32", central="bool")
