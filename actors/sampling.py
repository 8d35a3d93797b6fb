"""Taking values from images, and their quantiles. Positions outside take the value at the border."""

import cv2
import numpy as np

from raypipe.actors.kernels import inlined
from raypipe.actors.lanes import Vector, floor, gather, gather_pairs, where_less


@inlined
def _split(positions: Vector, size: int) -> tuple[Vector, Vector]:
    """The pixels before positions along one axis, which all have a next one; and the way from there to it."""
    last = np.float32(size - 1)
    inside = where_less(0.0, positions, where_less(positions, last, positions, last), 0.0)
    pixels = floor(where_less(inside, last, inside, max(size - 2, 0)))
    return pixels, inside - pixels


@inlined
def sample(image: np.ndarray, plane: int, shape: tuple[int, int, int], x: Vector, y: Vector) -> Vector:
    """From a picture of `shape` (rows, columns, channels) whose first value has the flat index `plane`."""
    rows, columns, channels = shape
    (column, right), (row, down) = _split(x, columns), _split(y, rows)
    across, below = channels * (columns > 1), channels * columns * (rows > 1)
    if across == 1:
        a, b = gather_pairs(image, plane, column, 1, row, below)
        c, d = gather_pairs(image, plane + below, column, 1, row, below)
    else:
        a = gather(image, plane, column, across, row, below)
        b = gather(image, plane + across, column, across, row, below)
        c = gather(image, plane + below, column, across, row, below)
        d = gather(image, plane + below + across, column, across, row, below)
    top = a + right * (b - a)
    return top + down * (c + right * (d - c) - top)


def quantile(values: np.ndarray, share: float) -> float:
    """Without interpolation, and several times as fast as NumPy's on small arrays; 0 of no values."""
    rank = int(share * (values.size - 1))
    return float(np.partition(values, rank, axis=None)[rank]) if values.size else 0.0


def medians(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of positive float32 values, for each group that occurs, in the groups' order."""
    keys = np.sort(groups.astype(np.int64) << 32 | values.view(np.uint32))  # they sort as their bits do
    ranked, counts = keys.astype(np.uint32).view(np.float32), np.bincount(groups)
    counts = counts[counts > 0]
    starts = np.cumsum(counts) - counts
    return (ranked[starts + (counts - 1) // 2] + ranked[starts + counts // 2]) / 2


def green_of(pixels: np.ndarray) -> np.ndarray:
    """A copy of an RGB picture's green, or a grey picture itself."""
    return cv2.extractChannel(pixels, 1) if pixels.ndim == 3 else pixels
