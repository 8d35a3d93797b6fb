"""Chains marked pixels into traces."""

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.thinning import NEIGHBOURS, thin

_UNITS = NEIGHBOURS / np.hypot(*NEIGHBOURS.T)[:, None]
_MEMORY = 0.7  # share of the heading that outlasts a step
_SHARPEST = -0.1  # cosine of a turn


def chain(marked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of chains of at least two pixels, and their flat indices. They run straight at forks."""
    left = np.pad(thin(marked), 1)
    starts = np.flatnonzero(left)
    offsets, pixels = np.zeros(len(starts) + 1, np.int64), np.empty(len(starts), np.int64)
    count = _walk(left.ravel(), NEIGHBOURS @ (1, left.shape[1]), starts, offsets, pixels)
    rows, columns = np.divmod(pixels[: offsets[count]], left.shape[1])
    return offsets[: count + 1], (rows - 1) * marked.shape[1] + columns - 1


@inlined
def _follow(left: np.ndarray, steps: np.ndarray, pixels: np.ndarray, end: int, x: float, y: float) -> int:
    """Go on from the last of `end` pixels with the heading (x, y), and return the new end."""
    while True:
        best, straightest = -1, _SHARPEST * np.hypot(x, y) - 1e-9
        for way in range(len(steps)):
            agreement = x * _UNITS[way, 0] + y * _UNITS[way, 1]
            if left[pixels[end - 1] + steps[way]] and agreement > straightest:
                best, straightest = way, agreement
        if best < 0:
            return end
        pixels[end] = pixels[end - 1] + steps[best]
        left[pixels[end]], end = False, end + 1
        x, y = _MEMORY * x + _UNITS[best, 0], _MEMORY * y + _UNITS[best, 1]


@kernel
def _walk(
    left: np.ndarray, steps: np.ndarray, starts: np.ndarray, offsets: np.ndarray, pixels: np.ndarray
) -> int:
    count = 0
    for start in starts:
        if not left[start]:
            continue
        first = offsets[count]
        pixels[first], left[start] = start, False
        end = _follow(left, steps, pixels, first + 1, 0.0, 0.0)
        for index in range((end - first) // 2):
            pixels[first + index], pixels[end - 1 - index] = pixels[end - 1 - index], pixels[first + index]
        (row, column), (from_row, from_column) = (
            divmod(start, steps[2]),
            divmod(pixels[max(end - 4, first)], steps[2]),
        )
        end = _follow(left, steps, pixels, end, float(column - from_column), float(row - from_row))
        if end - first > 1:
            count += 1
            offsets[count] = end
    return count
