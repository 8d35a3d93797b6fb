"""Synthetic vessels with known centres and widths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

_FWHM_SIGMAS = 2 * np.sqrt(2 * np.log(2))


def _gaussian(u: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (u * _FWHM_SIGMAS) ** 2)


def _cylinder(u: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(1 - 3 * u**2, 0))


def _reflex(u: np.ndarray) -> np.ndarray:
    """A Gaussian with a bright stripe, stretched so that its outer half-depth points are 1 apart."""
    grid = np.linspace(0, 3, 3001)
    depth = _gaussian(grid) - 0.45 * _gaussian(4 * grid)
    depth /= depth.max()
    return np.interp(np.abs(u) * 2 * grid[depth >= 0.5][-1], grid, depth)


# Depth, at most 1, against the distance from the centre in full widths at half depth.
PROFILES = {"gaussian": _gaussian, "cylinder": _cylinder, "reflex": _reflex}


class Vessel(NamedTuple):
    path: np.ndarray  # (n, 2) x and y, at most 0.5 px apart
    width: float  # full width at half depth, px
    contrast: float = 0.25  # depth over the background
    profile: str = "gaussian"


def arc(centre: tuple[float, float], degrees: float, length: float, curvature: float = 0.0) -> np.ndarray:
    """A path that passes through `centre`, half way along, in the given direction."""
    half = int(2 * length)
    angles = np.radians(degrees) + curvature * np.arange(-half, half + 1) / 4
    path = np.cumsum(np.column_stack([np.cos(angles), np.sin(angles)]), axis=0) / 4
    return path - path[half] + centre


def render(shape: tuple[int, int], vessels: Sequence[Vessel], background: float = 160.0) -> np.ndarray:
    """A float grey image of dark vessels."""
    image = np.full(shape[0] * shape[1], background)
    xy = np.indices(shape)[::-1].reshape(2, -1).T
    for vessel in vessels:
        distances, _ = KDTree(vessel.path).query(xy, distance_upper_bound=2 * vessel.width + 1)
        near = np.isfinite(distances)
        image[near] *= 1 - vessel.contrast * PROFILES[vessel.profile](distances[near] / vessel.width)
    return image.reshape(shape)
