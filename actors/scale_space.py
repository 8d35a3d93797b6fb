"""Gaussian scale space (Sofka and Stewart, equation 1) and its Hessian (equation 2)."""

from collections.abc import Sequence

import cv2
import numpy as np

from raypipe.actors.kernels import inlined
from raypipe.actors.lanes import Vector

SIGMAS = (0.5, 1.0, 1.5, 2.0, 2.5, 3.0)  # √t_v in px (section III-A)
STENCIL_VARIANCE = 1 / 6  # the smoothing that a second difference adds by itself, in px²


def scale_space(image: np.ndarray) -> np.ndarray:
    """(scales, rows, columns), such that second differences of level i are derivatives at SIGMAS[i]."""
    return blur_in_turn(image, np.diff(np.square(SIGMAS), prepend=STENCIL_VARIANCE).tolist())


def blur_in_turn(image: np.ndarray, variances: Sequence[float]) -> np.ndarray:
    levels = np.empty((len(variances), *image.shape), np.float32)
    for level, variance in zip(levels, variances, strict=True):
        taps = _gaussian(variance)
        image = cv2.sepFilter2D(image, -1, taps, taps, dst=level, borderType=cv2.BORDER_REPLICATE)
    return levels


def _gaussian(variance: float) -> np.ndarray:
    if variance < 0.45:  # a sampled Gaussian this narrow has less variance than it should
        return np.array([variance / 2, 1 - variance, variance / 2], np.float32)
    sigma = variance**0.5
    return cv2.getGaussianKernel(2 * int(3 * sigma + 0.5) + 1, sigma, cv2.CV_32F)


@inlined
def hessian(load: Vector, image: np.ndarray, at: int, columns: int) -> tuple[Vector, Vector, Vector]:
    """L_xx, L_xy and L_yy at a flat index; `load` says for how many pixels."""
    twice = load(image, at) + load(image, at)
    above, below = at - columns, at + columns
    return (
        load(image, at - 1) + load(image, at + 1) - twice,
        (load(image, below + 1) - load(image, below - 1) - load(image, above + 1) + load(image, above - 1))
        * np.float32(0.25),
        load(image, above) + load(image, below) - twice,
    )
