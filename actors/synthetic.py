"""Synthetic vessels with known centres and widths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

_FWHM_SIGMAS = 2 * np.sqrt(2 * np.log(2))


def _gaussian(u: np.ndarray) -> np.ndarray:
    return np.exp(-0.5 * (u * _FWHM_SIGMAS) ** 2)


def _cylinder(u: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(1 - 3 * u**2, 0))


def _reflex(u: np.ndarray) -> np.ndarray:
    return _gaussian(1.3 * u) - 0.45 * _gaussian(5 * u)


# Depth against the distance from the centre, in about full widths at half depth; `render` makes it exact.
PROFILES = {"gaussian": _gaussian, "cylinder": _cylinder, "reflex": _reflex}
_ACROSS = np.linspace(-3, 3, 6001)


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


def render(
    shape: tuple[int, int], vessels: Sequence[Vessel], background: float = 160.0, blur: float = 0.0
) -> np.ndarray:
    """A float grey image of dark vessels.

    `blur` is the deviation in px of the optics and the pixels' own area. Widths hold after it.
    """
    image = np.full(shape[0] * shape[1], background)
    xy = np.indices(shape)[::-1].reshape(2, -1).T
    for vessel in vessels:
        distances, _ = KDTree(vessel.path).query(xy, distance_upper_bound=2 * vessel.width + 1)
        near = np.isfinite(distances)
        across = _ACROSS * vessel.width
        depths = gaussian_filter1d(
            PROFILES[vessel.profile](_ACROSS), max(blur / (across[1] - across[0]), 0.1)
        )
        depths /= depths.max()
        stretch = vessel.width / 2 / across[depths >= 0.5][-1]
        image[near] *= 1 - vessel.contrast * np.interp(distances[near], stretch * across, depths)
    return image.reshape(shape)
