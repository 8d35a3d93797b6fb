import pickle

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from raypipe.schemas.record import RecordSchema

SCHEMA = RecordSchema(values="int32", count=pa.int64(), size=pa.float64(), name=pa.string())


@given(arrays(np.int16, array_shapes(min_side=0)), st.none() | st.integers(-9, 9))
def test_a_record_is_the_same_on_both_sides_of_a_process_boundary(values, size):
    made = SCHEMA(values=values.T, count=np.uint8(3), size=size, name="é")
    for record in (made, pickle.loads(pickle.dumps(made, 5))):
        assert record["values"].dtype == np.int32 and np.array_equal(record["values"], values.T)
        assert record["values"].flags.c_contiguous and not record["values"].flags.writeable
        scalars = [record[name] for name in ("count", "size", "name")]
        assert repr(scalars) == repr([3, None if size is None else float(size), "é"])


def test_it_travels_as_an_arrow_table_and_no_array_is_copied():
    values, buffers = np.arange(1000, dtype=np.int32), []
    made = SCHEMA(values=values, count=1, size=1, name="")
    (table,) = made.__reduce__()[1]
    assert table.schema == SCHEMA.arrow and len(table) == 1
    arrived = pickle.loads(pickle.dumps(made, 5, buffer_callback=buffers.append), buffers=buffers)
    assert np.shares_memory(arrived["values"], values) and values.flags.writeable
