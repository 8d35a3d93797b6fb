"""The working image: log green less its local mean, over its spread, and 0 outside the field."""

from typing import NamedTuple

import cv2
import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.sampling import quantile
from raypipe.actors.tiles import cut_rows

CELL = 4  # px between the samples from which the mean and the spread are taken
_PEDESTAL = 0.1  # of the typical brightness, added before the logarithm so that dark noise stays small
_MEAN_SIGMA = 3.0  # cells
_SPREAD_SIGMA = 8.0  # cells
_LEAST_SPREAD = 0.006  # about one grey level in 160, so that a blank picture stays blank
_BAND = 32  # rows of cells that are enlarged at a time, and so stay in the cache
_LIMIT = np.float32(10)  # spreads


class Flattened(NamedTuple):
    """As in the `WORKING` record."""

    green: np.ndarray
    setting: np.ndarray
    gain: np.ndarray


def logarithm(green: np.ndarray, inside: np.ndarray) -> np.ndarray:
    pedestal = _PEDESTAL * max(quantile(green[::8, ::8][inside[::8, ::8] > 0], 0.75), 1)
    logs = green + np.float32(pedestal)
    return np.log(logs, out=logs)


def flatten(green: np.ndarray, inside: np.ndarray, polarity: str) -> Flattened:
    """The sides must be multiples of two cells."""
    logs = logarithm(green, inside)
    sparse = np.s_[CELL // 2 :: CELL, CELL // 2 :: CELL]
    samples, weight = logs[sparse].copy(), inside[sparse].astype(np.float32)
    cover = _smooth(weight, _MEAN_SIGMA)
    mean = _smooth(samples * weight, _MEAN_SIGMA) / (cover + 1e-6)
    residual = np.abs(samples - mean) * weight
    spread = max(float(residual.sum() / max(weight.sum(), 1)), _LEAST_SPREAD)
    local = _smooth(np.minimum(residual, 4 * spread), _SPREAD_SIGMA) / (_smooth(weight, _SPREAD_SIGMA) + 1e-6)
    sign = 1 if polarity == "dark" else -1
    lighting = sign * (mean - quantile(samples[::3, ::3][weight[::3, ::3] > 0], 0.5)).clip(-1, 1)

    gain = sign / np.maximum(local + spread, 2 * _LEAST_SPREAD)
    for cells, own in cut_rows(len(mean), _BAND, 1):
        kept, size = slice(CELL * own.start, CELL * own.stop), (logs.shape[1], CELL * len(mean[cells]))
        means, gains = (cv2.resize(plane[cells], size)[kept].ravel() for plane in (mean, gain))
        band, within = (plane[CELL * cells.start :][kept].ravel() for plane in (logs, inside))
        _level(band, means, gains, within)
    return Flattened(logs, np.stack([lighting, cover, local / spread]), gain)


@kernel
def _level(logs: np.ndarray, means: np.ndarray, gains: np.ndarray, inside: np.ndarray) -> None:
    for at in range(len(logs)):
        level = (logs[at] - means[at]) * gains[at] * np.float32(inside[at])
        logs[at] = min(max(level, -_LIMIT), _LIMIT)


def _smooth(samples: np.ndarray, sigma: float) -> np.ndarray:
    halved = cv2.resize(samples, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(halved, (0, 0), sigma / 2), samples.shape[::-1])
