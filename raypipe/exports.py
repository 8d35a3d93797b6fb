"""A batch's records on their way through the object store."""

import itertools
import pickle
from typing import Any

import pyarrow as pa

from raypipe.actors.stage import Records

_PIECE_BYTES = 2**20  # Ray starts six threads to copy each buffer that is larger, which costs half again


class Export(list[Records]):
    """Ray's own pickling takes a millisecond for each table, so Arrow's is used."""

    def __reduce__(self) -> tuple[Any, ...]:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(list(self), 5, buffer_callback=buffers.append)
        return _load, (pickled, [_cut(buffer.raw()) for buffer in buffers])


def _load(pickled: bytes, buffers: list[list[memoryview]]) -> list[Records]:
    return pickle.loads(pickled, buffers=map(_join, buffers))


def _cut(buffer: memoryview) -> list[pickle.PickleBuffer]:
    starts = range(0, max(len(buffer), 1), _PIECE_BYTES)
    return [pickle.PickleBuffer(buffer[start : start + _PIECE_BYTES]) for start in starts]


def _join(pieces: list[memoryview]) -> Any:
    """Ray stores them end to end, so they need no copy."""
    if len(pieces) == 1:
        return pieces[0]
    parts = [pa.py_buffer(piece) for piece in pieces]
    if all(a.address + a.size == b.address for a, b in itertools.pairwise(parts)):
        return pa.foreign_buffer(parts[0].address, sum(part.size for part in parts), parts)
    return b"".join(pieces)
