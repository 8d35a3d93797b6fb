import io
import pickle

import numpy as np
import pytest

from raypipe.models import FORMERLY_SHIPPED, SCREENED, SHIPPED, load_model
from raypipe.schemas.model import Model, ModelError


def saved(**changes):
    arrays = {"format_version": 3, **load_model().arrays, **changes}
    buffer = io.BytesIO()
    np.savez(buffer, **{name: array for name, array in arrays.items() if array is not None})
    return buffer.getvalue()


def test_a_model_survives_its_file_and_a_copy_to_a_worker():
    model = load_model()
    for copy in (Model.read(io.BytesIO(model.to_bytes())), pickle.loads(pickle.dumps(model))):
        assert copy.digest() == model.digest()
        assert not any(array.flags.writeable for array in copy.arrays.values())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lambda: b"", "not a raypipe model"),
        (lambda: SHIPPED.read_bytes()[:50_000], "damaged"),
        (lambda: saved(format_version=None), "not a raypipe model"),
        (lambda: saved(format_version=4), "format 4 needs a newer raypipe"),
        (lambda: saved(extra=np.array([print], object)), "not a raypipe model"),
        (lambda: saved(**{"lrv/ratio": None}), "lacks lrv/ratio"),
        (lambda: saved(**{"review/shift": None}), "lacks review/shift"),
        (lambda: saved(**{"ridge/means": np.zeros((3, 19), np.float32)}), r"not float32 \(12, 19\)"),
        (lambda: saved(**{"ridge/means": np.full((12, 19), np.nan, np.float32)}), "not finite"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, data, message):
    path = tmp_path / "mine.npz"
    path.write_bytes(data())
    with pytest.raises(ModelError, match=f"mine.npz.*{message}"):
        load_model(path)


def test_a_model_of_format_1_opens_whole_and_is_checked_by_its_own_shapes(tmp_path):
    with np.load(SCREENED) as file:
        stored = dict(file)
    assert stored.pop("format_version") == 1
    model = load_model(SCREENED).only("default")
    np.testing.assert_equal(model.arrays, stored)
    assert model.digest().startswith("9406a3b0d49f47f5")
    np.savez(
        tmp_path / "cut.npz", format_version=1, **stored | {"verifier/input": stored["verifier/input"][:46]}
    )
    with pytest.raises(ModelError, match="verifier/input"):
        load_model(tmp_path / "cut.npz")


@pytest.mark.parametrize(("path", "version"), list(zip(FORMERLY_SHIPPED[1:], (2, 2, 3, 3), strict=True)))
def test_an_earlier_model_opens_whole_and_gains_nothing(path, version):
    with np.load(path) as file:
        stored = dict(file)
    assert stored.pop("format_version") == version
    np.testing.assert_equal(load_model(path).only("default").arrays, stored)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ModelError, match="absent.npz"):
        load_model(tmp_path / "absent.npz")
