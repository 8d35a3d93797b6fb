"""Thinning by the method of Lee, Kashyap and Chu (1994), in the plane.

It equals scikit-image's, which scans the whole picture for every side that it peels. The commoner method of
Zhang and Suen eats diagonal staircases.
"""

import cv2
import numpy as np

from raypipe.actors.kernels import inlined, kernel

NEIGHBOURS = np.array([(1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1)])  # x and y
_SIDES = (6, 2, 0, 4)  # the neighbours above, below, right and left: the order of peeling


def _pieces(pattern: int) -> int:
    """How many connected pieces the neighbours form, when each bit says whether one is set."""
    window = np.zeros((3, 3), np.uint8)
    window[1 + NEIGHBOURS[:, 1], 1 + NEIGHBOURS[:, 0]] = pattern >> np.arange(8) & 1
    return cv2.connectedComponents(window)[0] - 1


_JOINS = np.array([_pieces(pattern) > 1 for pattern in range(256)])


def thin(mask: np.ndarray) -> np.ndarray:
    left = np.pad(np.ascontiguousarray(mask, bool), 1)
    pixels = np.flatnonzero(left)
    _peel(left.ravel(), NEIGHBOURS @ (1, left.shape[1]), pixels, np.empty_like(pixels), _JOINS)
    return left[1:-1, 1:-1]


@inlined
def _pattern(left: np.ndarray, steps: np.ndarray, pixel: int) -> int:
    pattern = 0
    for way in range(len(steps)):
        pattern |= left[pixel + steps[way]] << way
    return pattern


@kernel
def _peel(
    left: np.ndarray, steps: np.ndarray, pixels: np.ndarray, exposed: np.ndarray, joins: np.ndarray
) -> None:
    count, changed = len(pixels), True
    while changed:
        changed = False
        for side in _SIDES:
            kept = found = 0
            for pixel in pixels[:count]:
                pixels[kept] = pixel
                kept += left[pixel]
                if left[pixel] and not left[pixel + steps[side]]:
                    pattern = _pattern(left, steps, pixel)
                    if pattern & (pattern - 1) and not joins[pattern]:  # an end has only one neighbour
                        exposed[found] = pixel
                        found += 1
            count = kept
            for pixel in exposed[:found]:  # each removal may leave a later pixel as the only link
                if not joins[_pattern(left, steps, pixel)]:
                    left[pixel], changed = False, True
