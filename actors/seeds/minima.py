"""Seeds: minima along horizontal and vertical lines."""

import cv2
import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import load1
from raypipe.schemas.record import frozen

_SIGMA = 1.0  # px, across and along the lines


def find_seeds(image: np.ndarray, spacing: int) -> np.ndarray:
    """The darkest places of the smoothed image."""
    return line_minima(cv2.GaussianBlur(image, (5, 5), _SIGMA), spacing)


def line_minima(image: np.ndarray, spacing: int, sign: float = 1.0) -> np.ndarray:
    """Flat indices of the minima of `sign` · image on every `spacing`-th row and column.

    One that lies on both comes twice.
    """
    seeds = np.empty(image[::spacing].size + image[:, ::spacing].size, np.int32)
    return seeds[: _line_minima(frozen(image), spacing, np.float32(sign), seeds)]


@inlined
def _is_minimum(image: np.ndarray, at: int, step: int, sign: np.float32) -> bool:
    here = sign * load1(image, at)
    return (here < sign * load1(image, at - step)) & (here <= sign * load1(image, at + step))


@kernel
def _line_minima(image: np.ndarray, spacing: int, sign: np.float32, seeds: np.ndarray) -> int:
    """Every place is written, and only a minimum is kept, which spares the processor guessing."""
    (rows, columns), count = image.shape, np.uint64(0)
    for row in range(0, rows, spacing):
        for at in range(row * columns + 1, (row + 1) * columns - 1):
            seeds[count] = at
            count += np.uint64(_is_minimum(image, at, 1, sign))
    for row in range(1, rows - 1):
        for at in range(row * columns, (row + 1) * columns, spacing):
            seeds[count] = at
            count += np.uint64(_is_minimum(image, at, columns, sign))
    return int(count)
