import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays

from raypipe.pixels import ImageError, as_pixels

RGB = np.arange(240, dtype=np.uint8).reshape(8, 10, 3)


@pytest.mark.parametrize(
    "array",
    [
        RGB / 255,
        RGB.astype(np.float32),
        RGB.astype(int),
        np.dstack([RGB, RGB[..., 0]]),
        np.asfortranarray(RGB),
    ],
)
def test_other_forms_of_one_image_give_its_pixels(array):
    np.testing.assert_array_equal(as_pixels(array), RGB, strict=True)


def test_fine_floats_keep_sixteen_bits_and_true_is_white():
    assert as_pixels(np.array([[0, 0.001, 1]])).tolist() == [[0, 66, 65535]]
    assert as_pixels(np.array([[False, True]])).tolist() == [[0, 255]]


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.moveaxis(RGB, 2, 0), "channels"),
        (RGB[:0], "no pixels"),
        (RGB - 100.0, "span -100"),
        (RGB * np.nan, "nan"),
        (RGB.astype(complex), "complex"),
    ],
)
def test_refusals_name_the_cause(array, cause):
    with pytest.raises(ImageError, match=cause):
        as_pixels(array)


@given(
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
)
def test_any_array_is_converted_or_refused(array):
    try:
        pixels = as_pixels(array)
    except ImageError:
        return
    assert pixels.dtype in (np.uint8, np.uint16)
    assert pixels.shape in (array.shape[:2], (*array.shape[:2], 3))
    assert pixels.flags.c_contiguous
