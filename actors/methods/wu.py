"""Wu's descriptors at pixels, with the radius and the smoothing as his section 3 states them."""

from functools import partial

import numpy as np

from raypipe.actors.methods.pixels import points_at, turn_to
from raypipe.actors.ridge.descriptor import descriptors_at
from raypipe.actors.ridge.gaussians import ridge_distance
from raypipe.actors.ridge.radius import RADIUS_SIGMAS, estimate_radius
from raypipe.actors.scale_space import SIGMAS, STENCIL_VARIANCE, blur_in_turn
from raypipe.actors.tiles import MAP_TILES, cut_in_pairs

LEAST_VARIANCE = 0.03  # rad², added to the covariances: neighbouring orientations are all but equal
# The working image stretches a clean picture until its vessels would be outliers for being too dark.
_MOST_RESPONSE = 1.0
_LEAST_RESPONSE = 1e-3  # a smaller one is rounding
_HALO = 44  # px: the widest descriptor's reach, and over four deviations of its smoothing
_CHUNK = 2**16  # pixels whose descriptors are held at once


def all_levels(green: np.ndarray) -> np.ndarray:
    """The scale space at each of `RADIUS_SIGMAS`."""
    return blur_in_turn(green, np.diff(np.square(RADIUS_SIGMAS), prepend=STENCIL_VARIANCE).tolist())


def describe_pixels(
    levels: np.ndarray, normals: np.ndarray, pixels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At these flat indices, the index in `RADIUS_SIGMAS` and the descriptor."""
    points = points_at(pixels, normals.shape[1])
    turn_to(points, normals.take(pixels))
    indices, responses = estimate_radius(levels[: len(SIGMAS)], points)
    responses = np.minimum(responses, _MOST_RESPONSE)
    # The radius is √2·σ, so the patch's smoothing of √2/2 radii is that scale itself.
    return indices, descriptors_at(levels, points, indices, np.sqrt(2) * RADIUS_SIGMAS[indices], responses)


def pixel_distances(
    green: np.ndarray, normals: np.ndarray, pixels: np.ndarray, gaussians: dict[str, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Equation 24 at these flat indices, and whether each is a candidate, with a positive response."""
    rows, columns = green.shape
    tiles, owned = [], []
    for span, own in cut_in_pairs(rows, _HALO):
        within = pixels - span.start * columns
        owned.append((within >= own.start * columns) & (within < own.stop * columns))
        tiles.append((green[span], normals[span], within[owned[-1]]))
    found, of_tile = np.empty((2, len(pixels)), np.float32), partial(_tile_distances, gaussians)
    for own_pixels, values in zip(owned, MAP_TILES.get()(of_tile, tiles), strict=True):
        found[:, own_pixels] = values
    return found[0], found[1] > _LEAST_RESPONSE


def _tile_distances(gaussians: dict[str, np.ndarray], tile: tuple[np.ndarray, ...]) -> np.ndarray:
    """(2, pixels): the distances and the responses."""
    green, normals, pixels = tile
    levels, found = all_levels(green), np.empty((2, len(pixels)), np.float32)
    for first in range(0, len(pixels), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        indices, descriptors = describe_pixels(levels, normals, pixels[chunk])
        found[:, chunk] = ridge_distance(indices, descriptors, gaussians), descriptors[:, -1]
    return found
