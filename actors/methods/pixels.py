"""From maps of a response to points at pixels, and non-maximum suppression among them."""

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.matched_filter.filtering import Response
from raypipe.actors.scale_space import SIGMAS
from raypipe.actors.traces import COLUMNS, RESPONSE, SIGMA, TX, TY, X, Y
from raypipe.schemas.record import frozen

_ANGLES = np.radians(np.arange(180))
_COS, _SIN = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)
# To the one of a pixel's eight neighbours that lies nearest to each normal.
_RIGHT, _DOWN = (
    np.rint(part(np.rint(_ANGLES / (np.pi / 4)) * np.pi / 4)).astype(int) for part in (np.cos, np.sin)
)


def points_at(pixels: np.ndarray, columns: int) -> np.ndarray:
    """Points with only their positions set, from flat indices."""
    points = np.zeros((len(pixels), COLUMNS), np.float32)
    points[:, Y], points[:, X] = np.divmod(pixels, columns)
    return points


def turn_to(points: np.ndarray, normals: np.ndarray) -> None:
    """Set the tangents, from normals in whole degrees."""
    points[:, TX], points[:, TY] = -_SIN.take(normals), _COS.take(normals)


def filtered_points(maps: Response, pixels: np.ndarray) -> np.ndarray:
    """With the direction, scale and response that the maps have at these flat indices."""
    points = points_at(pixels, maps.response.shape[1])
    turn_to(points, maps.normal.take(pixels))
    points[:, SIGMA], points[:, RESPONSE] = (
        np.take(SIGMAS, maps.level.take(pixels)),
        maps.response.take(pixels),
    )
    return points


def local_maxima(values: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Flat indices of the positive values that top both neighbours along their normal.

    The border of `values` must be 0.
    """
    pixels, flat = np.empty(values.size, np.int64), [frozen(part.ravel()) for part in (values, normals)]
    return pixels[: _find_maxima(*flat, _DOWN * values.shape[1] + _RIGHT, pixels)]


@kernel
def _find_maxima(values: np.ndarray, normals: np.ndarray, steps: np.ndarray, pixels: np.ndarray) -> int:
    count, margin = 0, 0
    for step in steps:
        margin = max(margin, step)
    for pixel in range(margin, len(values) - margin):
        own, step = values[pixel], steps[normals[pixel]]
        pixels[count] = pixel
        count += (own > 0) & (own > values[pixel - step]) & (own >= values[pixel + step])
    return count


def map_of(shape: tuple[int, ...], pixels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The values at these flat indices, and 0 elsewhere."""
    out = np.zeros(shape, np.float32)
    out.put(pixels, values)
    return out
