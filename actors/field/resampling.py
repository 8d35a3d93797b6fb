"""Resizing a photograph in one pass over its pixels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE, Vector, gather_fours, lanes16, larger, load16, store

RED, GREEN, BLUE = range(3)  # a grey photograph gives the same values for each
_CUBIC = 4  # taps
_RUN = 4  # neighbouring values that one load takes


class Frame(NamedTuple):
    """A pixel grid laid over the photograph, in which (x, y) is at (left + x / scale, top + y / scale)."""

    left: float
    top: float
    scale: float
    rows: int
    columns: int

    def to_photograph(self, xy: np.ndarray) -> np.ndarray:
        moved = (xy / self.scale).astype(float, copy=False)
        moved[..., 0] += self.left  # broadcasting over rows of two is slow
        moved[..., 1] += self.top
        return moved

    def from_photograph(self, xy: np.ndarray) -> np.ndarray:
        return (xy - (self.left, self.top)) * self.scale

    def affine(self) -> np.ndarray:
        """`from_photograph` as a (2, 3) matrix."""
        return self.scale * np.array([[1, 0, -self.left], [0, 1, -self.top]])


class _Footprints(NamedTuple):
    """Of the new pixels along one axis."""

    starts: np.ndarray  # the first old pixel under each
    weights: np.ndarray  # (taps, new pixels)


def resample(pixels: np.ndarray, frame: Frame, channels: Sequence[int]) -> np.ndarray:
    """Float32 (channels, rows, columns). Shrinking averages areas, and enlarging is cubic."""
    rows, columns = pixels.shape[:2]
    flat, padded = pixels.reshape(rows, -1), -(-frame.columns // WIDE) * WIDE
    depth = flat.shape[1] // columns
    out = np.empty((len(channels), frame.rows, padded), np.float32)
    down = _footprints(frame.top, frame.scale, frame.rows, rows)
    across = _footprints(frame.left, frame.scale, padded, columns, _RUN if depth == 1 else 1)
    _resample(flat, depth, np.array(channels), down, across, np.zeros(flat.shape[1] + _RUN, np.float32), out)
    return out[..., : frame.columns]


def _footprints(first: float, scale: float, count: int, size: int, multiple: int = 1) -> _Footprints:
    """Taps of no weight make up a `multiple`."""
    span = 0.0 if scale > 1 and size >= _CUBIC else float(min(max(1 / scale, 1), size))
    taps = min(math.ceil(span) + 1, size) if span else _CUBIC
    weights = np.zeros((-(-taps // multiple) * multiple, count), np.float32)
    footprints = _Footprints(np.empty(count, np.float32), weights)
    _weigh(float(first), float(scale), size, span, taps, footprints)
    return footprints


@inlined
def _weight(away: float, span: float) -> float:
    """Of an old pixel: the part of it that a new one `span` wide covers; or without a span, Keys' cubic."""
    away = abs(away)
    if span:
        return min(max((span + 1) / 2 - away, 0), 1)
    return (1.5 * away - 2.5) * away**2 + 1 if away < 1 else -0.5 * (away - 1) * min(away - 2, 0) ** 2


@kernel
def _weigh(first: float, scale: float, size: int, span: float, taps: int, out: _Footprints) -> None:
    inset = max(span - 1, 0) / 2
    for new in range(len(out.starts)):
        centre = min(max(first + new / scale, inset), size - 1 - inset)
        start, total = min(max(np.floor(centre - (inset if span else 1)), 0), size - taps), 0.0
        for tap in range(taps):
            total += _weight(start + tap - centre, span)
        for tap in range(taps):
            out.weights[tap, new] = _weight(start + tap - centre, span) / total
        out.starts[new] = start


@inlined
def _colours(line: np.ndarray, depth: int, across: _Footprints, column: int) -> tuple[Vector, Vector, Vector]:
    """Of a run of new pixels. One load takes four taps of a grey line, or the colours of one tap."""
    (taps, columns), starts = across.weights.shape, load16(across.starts, column)
    red = green = blue = lanes16(0)
    if depth == 1:
        for first in range(0, taps, _RUN):
            values = gather_fours(line, first, starts, 1, starts, 0)
            for tap in range(_RUN):
                green += load16(across.weights, (first + tap) * columns + column) * values[tap]
        return green, green, green
    for tap in range(taps):
        values = gather_fours(line, 3 * tap, starts, 3, starts, 0)
        weights = load16(across.weights, tap * columns + column)
        red, green, blue = red + weights * values[0], green + weights * values[1], blue + weights * values[2]
    return red, green, blue


@kernel
def _resample(
    pixels: np.ndarray,
    depth: int,
    channels: np.ndarray,
    down: _Footprints,
    across: _Footprints,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    _, rows, columns = out.shape
    length = pixels.shape[1]
    for row in range(rows):
        first = int(down.starts[row])
        for at in range(0, length - WIDE + 1, WIDE):
            run = lanes16(0)
            for tap in range(len(down.weights)):
                run += down.weights[tap, row] * load16(pixels, (first + tap) * length + at)
            store(line, at, run)
        for at in range(length - length % WIDE, length):
            line[at] = 0
            for tap in range(len(down.weights)):
                line[at] += down.weights[tap, row] * pixels[first + tap, at]
        for column in range(0, columns, WIDE):
            colours = _colours(line, depth, across, column)
            for plane, channel in enumerate(channels):
                store(out, (plane * rows + row) * columns + column, larger(colours[channel], 0.0))
