import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from skimage.morphology import skeletonize

from raypipe.actors.thinning import thin


@given(st.integers(0, 2**32), st.integers(1, 50), st.integers(1, 50), st.floats(0, 3), st.floats(0, 1))
def test_it_equals_scikit_images(seed, rows, columns, blur, share):
    noise = gaussian_filter(np.random.default_rng(seed).random((rows, columns)), blur)
    mask = noise > np.quantile(noise, share)
    before = mask.copy()
    np.testing.assert_array_equal(thin(mask), skeletonize(mask, method="lee") > 0)
    np.testing.assert_array_equal(thin(mask.T), skeletonize(mask.T, method="lee") > 0)
    np.testing.assert_array_equal(mask, before)


def test_a_bar_thins_to_its_middle_row():
    bar = np.zeros((9, 30), bool)
    bar[2:7, 3:27] = True
    assert thin(bar)[:, 8:22].sum(axis=1).tolist() == [0, 0, 0, 0, 14, 0, 0, 0, 0]
