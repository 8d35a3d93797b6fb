import numba
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from raypipe.actors.lanes import arctan2, load4, load16, store
from raypipe.actors.sampling import sample


@numba.njit
def angles(y, x, out):
    for at in range(0, len(out), 16):
        store(out, at, arctan2(load16(y, at), load16(x, at)))


@numba.njit
def sampled(image, x, y, out):
    for at in range(0, len(out), 16):
        store(out, at, sample(image, 1, image.shape, load16(x, at), load16(y, at)))


def test_arctan2_in_every_quadrant():
    y, x, out = np.random.default_rng(0).normal(size=(3, 4096)).astype(np.float32)
    angles(y, x, out)
    np.testing.assert_allclose(out, np.arctan2(y, x), atol=0.002)


@pytest.mark.parametrize("shape", [(9, 13), (1, 5), (5, 1), (1, 1)])
def test_sampling_is_linear_inside_and_flat_outside(shape):
    random = np.random.default_rng(0)
    image = random.integers(0, 65536, (*shape, 3)).astype(np.uint16)
    x, y, out = random.uniform(-3, 16, (3, 256)).astype(np.float32)
    sampled(image, x, y, out)
    expected = map_coordinates(image[..., 1].astype(float), [y, x], order=1, mode="nearest")
    np.testing.assert_allclose(out, expected, atol=0.05)


def test_the_bounds_check_covers_the_last_lane():
    copy = numba.njit(boundscheck=True)(lambda array, at: store(array, 0, load4(array, at)))
    array = np.arange(8, dtype=np.float32)
    copy(array, 4)
    assert array[:4].tolist() == [4, 5, 6, 7]
    with pytest.raises(IndexError):
        copy(array, 5)
