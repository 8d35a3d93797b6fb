"""Resizing a photograph in one pass over its pixels."""

from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import WIDE, lanes4, lanes16, load4, load16, store


class Frame(NamedTuple):
    """A pixel grid laid over the photograph, in which (x, y) is at (left + x / scale, top + y / scale)."""

    left: float
    top: float
    scale: float
    rows: int
    columns: int

    def to_photograph(self, xy: np.ndarray) -> np.ndarray:
        return xy / self.scale + (self.left, self.top)

    def from_photograph(self, xy: np.ndarray) -> np.ndarray:
        return (xy - (self.left, self.top)) * self.scale


def resample(pixels: np.ndarray, frame: Frame) -> np.ndarray:
    """Float32 (rows, columns, 4): red, green, blue and 1. Shrinking averages areas; enlarging is linear."""
    rows, columns = pixels.shape[:2]
    flat = pixels.reshape(rows, -1)
    out = np.empty((frame.rows, frame.columns, 4), np.float32)
    _resample(
        flat,
        flat.shape[1] // columns,
        *_footprints(frame.top, frame.scale, frame.rows, rows),
        *_footprints(frame.left, frame.scale, frame.columns, columns),
        np.zeros(flat.shape[1] + 4, np.float32),
        out,
    )
    return out


def _footprints(first: float, scale: float, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For each new pixel along one axis, the first old pixel under it and the weights from there on."""
    span = min(max(1 / scale, 1), size)
    low = np.clip(first + np.arange(count) / scale + 0.5 - span / 2, 0, size - span)
    taps = int((np.ceil(low + span - 1e-6) - np.floor(low + 1e-6)).max())
    starts = np.minimum(np.floor(low + 1e-6).astype(np.int64), size - taps)
    covered = np.clip(starts[:, None] + np.arange(taps + 1) - low[:, None], 0, span)
    return starts, (np.diff(covered) / span).astype(np.float32)


@kernel
def _resample(
    pixels: np.ndarray,
    channels: int,
    first_rows: np.ndarray,
    row_weights: np.ndarray,
    first_columns: np.ndarray,
    column_weights: np.ndarray,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    rows, columns, _ = out.shape
    length = pixels.shape[1]
    colour, one = lanes4((1, 1, 1, 0)), lanes4((0, 0, 0, 1))
    for row in range(rows):
        first = first_rows[row]
        for at in range(0, length - WIDE + 1, WIDE):
            run = lanes16(0)
            for tap in range(row_weights.shape[1]):
                run += row_weights[row, tap] * load16(pixels, (first + tap) * length + at)
            store(line, at, run)
        for at in range(length - length % WIDE, length):
            line[at] = 0
            for tap in range(row_weights.shape[1]):
                line[at] += row_weights[row, tap] * pixels[first + tap, at]
        for column in range(columns):
            pixel = lanes4(0)
            for tap in range(column_weights.shape[1]):
                at = (first_columns[column] + tap) * channels
                pixel += column_weights[column, tap] * (
                    load4(line, at) if channels == 3 else lanes4(line[at])
                )
            store(out, 4 * (row * columns + column), pixel * colour + one)
