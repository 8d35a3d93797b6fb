"""Records are Arrow tables of one row. These functions move arrays in and out of them without a copy."""

from typing import Any

import numpy as np
import pyarrow as pa

ARRAY_TYPE = pa.struct([("shape", pa.list_(pa.int64())), ("values", pa.large_binary())])


def array_field(name: str, dtype: str) -> pa.Field:
    """A column that holds one n-dimensional array for each row."""
    return pa.field(name, ARRAY_TYPE, metadata={"dtype": dtype})


def pack(schema: pa.Schema, **values: Any) -> pa.Table:
    columns = [
        _pack_array(np.ascontiguousarray(values[field.name], field.metadata[b"dtype"].decode()))
        if field.type == ARRAY_TYPE
        else pa.array([values[field.name]], field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def unpack(record: pa.Table, name: str) -> Any:
    """One value of a record. Arrays are read-only, so that a kernel sees one type with or without Ray."""
    field, value = record.field(name), record[name][0]
    if field.type != ARRAY_TYPE:
        return value.as_py()
    array = np.frombuffer(value["values"].as_buffer(), field.metadata[b"dtype"].decode())
    array.flags.writeable = False
    return array.reshape(value["shape"].as_py())


def _pack_array(array: np.ndarray) -> pa.Array:
    offsets = pa.py_buffer(np.array([0, array.nbytes], np.int64))
    values = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(array.reshape(-1))])
    shape = pa.array([array.shape], ARRAY_TYPE["shape"].type)
    return pa.StructArray.from_arrays([shape, values], fields=list(ARRAY_TYPE))
