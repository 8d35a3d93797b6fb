"""A record is one row of named values. Between processes it is an Arrow table, and no array is copied."""

import functools
import struct
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

_BYTES = pa.large_binary()
_SCALARS = {pa.float64(): float, pa.int64(): int, pa.string(): str}


class RecordSchema:
    """Each keyword is a value's name, with the Arrow type of a scalar or the NumPy type of an array."""

    def __init__(self, **kinds: pa.DataType | str) -> None:
        fields: list[pa.Field] = []
        for name, kind in kinds.items():
            if isinstance(kind, str):
                fields += pa.field(name, _BYTES, metadata={"dtype": kind}), pa.field(f"{name}_shape", _BYTES)
            else:
                fields.append(pa.field(name, kind))
        self.arrow = pa.schema(fields)
        self._casts = {
            name: functools.partial(_as_array, kind) if isinstance(kind, str) else _SCALARS[kind]
            for name, kind in kinds.items()
        }

    def __call__(self, **values: Any) -> Record:
        cast = {name: None if values[name] is None else to(values[name]) for name, to in self._casts.items()}
        return Record(self.arrow, cast)


class Record(dict[str, Any]):
    """Its arrays are contiguous and read-only, so that a kernel sees one type with or without Ray."""

    def __init__(self, schema: pa.Schema, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.schema = schema

    @property
    def nbytes(self) -> int:
        return sum(value.nbytes for value in self.values() if isinstance(value, np.ndarray))

    def unpack[Named: NamedTuple](self, kind: type[Named]) -> Named:
        """As a named tuple, whose fields choose the values."""
        return kind._make(self[name] for name in kind._fields)

    def __reduce__(self) -> tuple[Any, ...]:
        columns: list[pa.Array] = []
        for name, value in self.items():
            if isinstance(value, np.ndarray):
                columns += _wrap(value), _wrap(np.array(value.shape, np.int64))
            else:
                columns.append(pa.array([value], self.schema.field(name).type))
        return _from_arrow, (pa.Table.from_arrays(columns, schema=self.schema),)


def _from_arrow(table: pa.Table) -> Record:
    values = {}
    for field in table.schema:
        if field.metadata:
            shape = tuple(_bytes_of(table[f"{field.name}_shape"]).cast("q"))
            values[field.name] = np.ndarray(
                shape, field.metadata[b"dtype"].decode(), _bytes_of(table[field.name])
            )
        elif field.type != _BYTES:
            values[field.name] = table[field.name][0].as_py()
    return Record(table.schema, values)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, as records give: numba would compile a kernel again for a writable argument."""
    view = array.view()
    view.setflags(write=False)
    return view


def _as_array(dtype: str, array: np.ndarray) -> np.ndarray:
    return frozen(np.ascontiguousarray(array, dtype))


def _wrap(array: np.ndarray) -> pa.Array:
    buffers = pa.py_buffer(struct.pack("qq", 0, array.nbytes)), pa.py_buffer(array.reshape(-1))
    return pa.Array.from_buffers(_BYTES, 1, [None, *buffers])


def _bytes_of(column: pa.ChunkedArray) -> memoryview:
    chunk = column.chunk(0)
    _, offsets, data = chunk.buffers()  # indexing it would copy the bytes
    start, end = memoryview(offsets).cast("q")[chunk.offset : chunk.offset + 2]
    return memoryview(data).toreadonly()[start:end]
