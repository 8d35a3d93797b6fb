import pickle

import numpy as np
import pytest

from raypipe.cluster import ray_session
from raypipe.exports import Export
from raypipe.schemas.record import RecordSchema

SCHEMA = RecordSchema(values="uint8")
SIZES = (0, 1, 2**20, 2**20 + 1, 3 * 2**20 + 2048)


@pytest.fixture
def export():
    random = np.random.default_rng(0)
    return Export({"a": SCHEMA(values=random.integers(256, size=size, dtype=np.uint8))} for size in SIZES)


def arrays(export):
    return [records["a"]["values"] for records in export]


def test_arrays_of_any_size_are_read_from_the_store_in_place(export):
    with ray_session():
        import ray

        stored = ray.put(export)
        for given, first, second in zip(
            *map(arrays, (export, ray.get(stored), ray.get(stored))), strict=True
        ):
            np.testing.assert_array_equal(first, given)
            assert not first.flags.writeable
            assert np.shares_memory(first, second) or not given.size


def test_pieces_that_lie_apart_are_joined(export):
    pieces = []
    pickled = pickle.dumps(export, 5, buffer_callback=pieces.append)
    assert max(piece.raw().nbytes for piece in pieces) == 2**20
    loaded = pickle.loads(pickled, buffers=[bytes(piece.raw()) for piece in pieces])
    for given, taken in zip(arrays(export), arrays(loaded), strict=True):
        np.testing.assert_array_equal(taken, given)
