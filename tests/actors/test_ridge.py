import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from raypipe.actors.ridge.descriptor import describe
from raypipe.actors.ridge.gaussians import fit_gaussians, ridge_distance
from raypipe.actors.ridge.radius import RADII, RADIUS_SIGMAS
from raypipe.actors.scale_space import scale_space
from raypipe.actors.synthetic import Vessel, arc, render


def described(image, points):
    levels = scale_space(image.astype(np.float32))
    levels.flags.writeable = False
    return levels, *describe(levels, points)


def on_vessel(lines, deviation, degrees, way=1):
    path = arc((48, 48), degrees, 160)
    image = render((96, 96), [Vessel(path, 2.3548 * deviation, 1.0)], 1.0)
    middle = len(path) // 2
    _, indices, descriptors = described(image, lines(path[[middle, middle + 8 * way]]).points)
    return indices[0], descriptors[0]


@pytest.mark.parametrize("degrees", [0, 35])
@pytest.mark.parametrize("sigma", [1.5, 2.0, 3.0, 4.0, 5.0])
def test_the_best_sigma_is_root_two_times_the_radius(lines, sigma, degrees):
    """As section 2.2 derives, and not the reverse that section 3 states."""
    index, descriptor = on_vessel(lines, sigma / np.sqrt(2), degrees)
    assert RADIUS_SIGMAS[index] == sigma
    assert RADII[index] == pytest.approx(sigma / np.sqrt(2))
    assert descriptor[-1] == pytest.approx(2 / 3**1.5, rel=0.06)  # equation 15 at its peak, for unit depth


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize("degrees", [0, 1, 45, 90, 179, 180, 271])
def test_orientations_do_not_wrap_at_any_angle(lines, degrees, way):
    assert np.abs(on_vessel(lines, 2.5, degrees, way)[1][:18]).max() < 0.15


def test_the_descriptor_agrees_with_the_whole_grid(lines):
    image = gaussian_filter(np.random.default_rng(0).normal(size=(96, 96)), 2) * 10
    points = lines([(30, 25), (70, 60)]).points
    levels, indices, descriptors = described(image, points)
    rows, columns = np.mgrid[-5:6, -10:11]
    for (x, y, tx, ty), index, descriptor in zip(points[:, :4], indices, descriptors, strict=True):
        u, v = 0.2 * RADII[index] * columns, 0.2 * RADII[index] * rows
        across, along = np.gradient(
            map_coordinates(levels[index // 2], [y + u * ty + v * tx, x + u * tx - v * ty], order=1)
        )
        expected = [
            np.arctan2(along[row, 2:19:2], sign * across[row, 2:19:2]) for row, sign in ((1, -1), (9, 1))
        ]
        assert np.abs(np.angle(np.exp(1j * (descriptor[:18] - np.ravel(expected))))).max() < 0.01


def test_the_distance_is_mahalanobis_squared_for_each_radius():
    random = np.random.default_rng(0)
    indices = np.repeat([1, 4], 20_000)
    descriptors = random.normal(size=(len(indices), 19)) @ (np.eye(19) + random.normal(0, 0.1, (19, 19)))
    descriptors = (descriptors * indices[:, None] + indices[:, None]).astype(np.float32)
    gaussians = fit_gaussians(indices, descriptors)
    distances = ridge_distance(indices, descriptors, gaussians)
    for index in (1, 4):
        deviations = descriptors[indices == index] - descriptors[indices == index].mean(axis=0)
        expected = (deviations @ np.linalg.inv(np.cov(deviations.T)) * deviations).sum(axis=1)
        np.testing.assert_allclose(distances[indices == index], expected, rtol=0.08)
    assert np.isfinite(
        ridge_distance(np.array([11]), descriptors[:1], gaussians)
    ).all()  # a radius never seen
