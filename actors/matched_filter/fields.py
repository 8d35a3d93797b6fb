"""Derivatives of the whole image at one scale, four values a pixel, as the filter's taps read them."""

import math

import cv2
import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import WIDE, arctan2, interleave, load16, store, where_less
from raypipe.actors.scale_space import hessian
from raypipe.schemas.record import frozen

XX, XY, YY, NORMAL = range(4)


def hessian_field(level: np.ndarray, norm: float = 1.0, out: np.ndarray | None = None) -> np.ndarray:
    """(rows, columns, 4): the Hessian times `norm`, and its largest eigenvalue's direction in [0°, 180°).

    The outermost pixels are 0. The image must be over `WIDE` px wide.
    """
    out = np.empty((*level.shape, 4), np.float32) if out is None else out
    _fill(frozen(level), np.float32(norm), out)
    out[[0, -1]] = out[:, [0, -1]] = 0
    return out


def gradient_field(level: np.ndarray) -> np.ndarray:
    """(rows, columns, 4): L_x, L_y and two zeros."""
    x, y = (cv2.Sobel(level, -1, *order, ksize=1, scale=0.5) for order in ((1, 0), (0, 1)))
    return cv2.merge([x, y, *[np.zeros_like(level)] * 2])


def eigenvalues(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of a Hessian field: the larger and the smaller. Across a dark vessel their sum is positive."""
    mean = (field[..., XX] + field[..., YY]) / 2
    spread = np.sqrt(np.square(field[..., XX] - mean) + np.square(field[..., XY]))
    return mean + spread, mean - spread


@kernel
def _fill(level: np.ndarray, norm: float, out: np.ndarray) -> None:
    rows, columns = level.shape
    for row in range(1, rows - 1):
        for column in range(1, columns - 1, WIDE):
            at = row * columns + min(column, columns - 1 - WIDE)
            xx, xy, yy = hessian(load16, level, at, columns)
            degrees = arctan2(xy, (xx - yy) * 0.5) * (90 / math.pi) + 0.5
            degrees = where_less(degrees, 0.0, degrees + 179.999, degrees)
            store(out, 4 * at, interleave(interleave(xx * norm, yy * norm), interleave(xy * norm, degrees)))
