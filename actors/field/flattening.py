"""The working image: log intensity less its local mean, over its spread, and 0 outside the field."""

from typing import NamedTuple

import cv2
import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import lane, lanes4, larger, load4, smaller, store
from raypipe.actors.sampling import quantile

_PEDESTAL = 0.1  # of the typical brightness, added before the logarithm so that dark noise stays small
_CELL = 8  # px between the samples of the local mean
_MEAN_SIGMA = 1.5  # cells
_SPREAD_SIGMA = 4.0  # cells
_LEAST_SPREAD = 0.006  # about one grey level in 160, so that a blank picture stays blank
_LIMIT = 10.0  # spreads
_OUTSIDE = -3.0  # lighting outside the field


class Flattened(NamedTuple):
    channels: np.ndarray  # (rows, columns, 4): red, green, blue, and the log of the local lighting
    green: np.ndarray
    spread: float


def pedestal(colours: np.ndarray) -> tuple[float, ...]:
    """What to add to each channel of these (n, 4) pixels before taking logarithms."""
    typical = np.array([quantile(channel, 0.75) for channel in colours.T[:3]])
    return (*(_PEDESTAL * np.maximum(typical, max(typical.max() / 4, 1))).tolist(), 0.0)


def flatten(image: np.ndarray, inside: np.ndarray, polarity: str) -> Flattened:
    """`image` is as `resample` gives it, with sides that are multiples of 8; it is overwritten."""
    step = _CELL // 2
    sparse = np.s_[step // 2 :: step, step // 2 :: step]
    weight = inside[sparse].astype(np.float32)
    added = pedestal(image[sparse][::3, ::3][weight[::3, ::3] > 0])
    logs = np.log(cv2.add(image, added, dst=image), out=image)

    samples = np.ascontiguousarray(logs[sparse])
    samples[..., 3] = 1
    sums = _smooth(samples * weight[..., None], _MEAN_SIGMA)
    background = sums / np.maximum(sums[..., 3:], 1e-6)
    residual = np.abs(samples[..., 1] - cv2.resize(background[..., 1], weight.shape[::-1])) * weight
    spread = max(float(residual.sum() / max(weight.sum(), 1)), _LEAST_SPREAD)
    local = _smooth(np.minimum(residual, 4 * spread), _SPREAD_SIGMA) / (_smooth(weight, _SPREAD_SIGMA) + 1e-6)
    sign = 1 if polarity == "dark" else -1
    gain = sign / np.maximum(local + spread, 2 * _LEAST_SPREAD)

    lighting = background[..., 1] - quantile(samples[..., 1][weight > 0], 0.5)
    gains = cv2.merge([gain, gain, gain, np.ones_like(gain)])
    background[..., 3] = -2 * sign * np.clip(lighting, -1, 1)
    green = np.empty(inside.shape, np.float32)
    wide = (inside.shape[1], len(gain))
    _flatten(logs, inside, cv2.resize(background, wide), cv2.resize(gains, wide), green)
    return Flattened(logs, green, spread)


def _smooth(samples: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(
        cv2.resize(samples, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), (0, 0), sigma
    )


@kernel
def _flatten(
    logs: np.ndarray, inside: np.ndarray, background: np.ndarray, gains: np.ndarray, green: np.ndarray
) -> None:
    """`background` and `gains` have a row for each row of cells, and a column for each pixel."""
    rows, columns = inside.shape
    for row in range(rows):
        position = min(max((row + 0.5) / _CELL - 0.5, 0.0), len(gains) - 1.001)
        above, down = 4 * columns * int(position), position - int(position)
        for column in range(columns):
            at, near = 4 * (row * columns + column), above + 4 * column
            pixel = lanes4((0, 0, 0, _OUTSIDE))
            if inside[row, column]:
                mean = (1 - down) * load4(background, near) + down * load4(background, near + 4 * columns)
                gain = (1 - down) * load4(gains, near) + down * load4(gains, near + 4 * columns)
                pixel = smaller(larger((load4(logs, at) - mean) * gain, -_LIMIT), _LIMIT)
            store(logs, at, pixel)
            green[row, column] = lane(pixel, 1)
