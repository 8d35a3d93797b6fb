"""Convolution of bytes: four times as fast as float32 at best, and the same to the bit on every processor."""

from typing import Any, NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE
from raypipe.actors.learned_filter.sums import BLOCK, MOST_IN_FOUR, QUAD, add_two_quads, begin, store_bytes

ONE = 32  # the byte that stands for 1, so that values run from 0 to just under 8
MIDDLE = 128  # the byte that stands for 0 in a signed map
_REACH = np.float32(MOST_IN_FOUR - 2)  # rounding adds up to a half to each of the four


class Layer(NamedTuple):
    """As `convolve` takes it. `row_pairs` gives it other rows and biases."""

    weights: np.ndarray  # (runs of WIDE outputs, window rows, quads of inputs in a row, WIDE, QUAD) int8
    biases: np.ndarray  # int32
    gains: np.ndarray  # float32: from each output's sum to its byte


class Grid(NamedTuple):
    """Where the cells of a map, or the windows over it, begin in a flat array of bytes."""

    values: np.ndarray
    first: int
    row_step: int
    column_step: int


def grid(cells: np.ndarray, row: int = 1, column: int = 1, steps: tuple[int, int] = (1, 1)) -> Grid:
    """Over a map with a border of one cell."""
    down, across, _ = cells.strides
    return Grid(cells.ravel(), row * down + column * across, steps[0] * down, steps[1] * across)


def quantise(weights: np.ndarray, biases: np.ndarray, zero: int = 0) -> Layer:
    """`weights` is (window rows, window columns, inputs, outputs), and the byte `zero` is an input of 0."""
    quads, gains, totals = round_weights(weights)
    return Layer(quads, (rounding_biases(biases, gains) - zero * totals.sum(axis=0)).astype(np.int32), gains)


def rounding_biases(biases: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """In the units of the sums, with the half that rounds a byte."""
    return np.rint((biases * ONE + 0.5) / gains)


def round_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A `Layer`'s weights and gains; and the weights' totals, as (window rows, outputs)."""
    rows, columns, inputs, outputs = weights.shape
    quads = np.empty((outputs // WIDE, rows, columns * inputs // QUAD, WIDE, QUAD), np.int8)
    gains, totals = np.full(outputs, 1e-5, np.float32), np.zeros((rows, outputs), np.int32)
    _round(np.ascontiguousarray(weights, np.float32).reshape(rows, -1, outputs), quads, gains, totals)
    return quads, gains, totals


@kernel
def _round(weights: np.ndarray, quads: np.ndarray, gains: np.ndarray, totals: np.ndarray) -> None:
    for row in weights:
        for first in range(0, len(row), 2 * QUAD):
            for at in (first, first + 2):
                for output in range(len(gains)):
                    a, b = row[at, output], row[at + 1, output]
                    c, d = row[at + QUAD, output], row[at + QUAD + 1, output]
                    of_one_sign = (abs(a) + abs(b) + abs(c) + abs(d) + abs(a + b + c + d)) / np.float32(2)
                    gains[output] = max(gains[output], of_one_sign / _REACH)
    for down, row in enumerate(weights):
        for at in range(len(row)):
            for output in range(len(gains)):
                whole = np.int32(np.rint(row[at, output] / gains[output]))
                quads[output // WIDE, down, at // QUAD, output % WIDE, at % QUAD] = whole
                totals[down, output] += whole


@inlined
def _add_quads(sums: Any, layer: Layer, run: int, down: int, values: np.ndarray, at: int, step: int) -> Any:
    _, window_rows, quads = layer.weights.shape[:3]
    for quad in range(0, quads, 2):
        weight = ((run * window_rows + down) * quads + quad) * QUAD * WIDE
        sums = add_two_quads(
            sums, (layer.weights, weight, QUAD * WIDE), (values, at + QUAD * quad, QUAD), step
        )
    return sums


@inlined
def add_row(sums: Any, layer: Layer, run: int, down: int, values: np.ndarray, at: int, step: int) -> Any:
    """Add the products of one row of each window in a block, for one run of outputs.

    The network's steps are made constants. Otherwise each cell's address needs a register, there are too few,
    and in some processes the loop takes over twice as long.
    """
    if step == 8:
        return _add_quads(sums, layer, run, down, values, at, 8)
    if step == 32:
        return _add_quads(sums, layer, run, down, values, at, 32)
    if step == 64:
        return _add_quads(sums, layer, run, down, values, at, 64)
    return _add_quads(sums, layer, run, down, values, at, step)


@inlined
def place_in(grid: Grid, row: int, column: int, channel: int) -> tuple[np.ndarray, int, int]:
    return (
        grid.values,
        grid.first + row * grid.row_step + column * grid.column_step + channel,
        grid.column_step,
    )


@inlined
def finish(sums: Any, layer: Layer, run: int, start: Grid, out: Grid, row: int, column: int) -> None:
    channel = run * WIDE
    store_bytes(
        sums, layer.gains, channel, place_in(start, row, column, channel), place_in(out, row, column, channel)
    )


@kernel
def convolve(layer: Layer, windows: Grid, line: int, start: Grid, out: Grid, spans: np.ndarray) -> None:
    """out = start + window · weights + biases, clipped to a byte, in whole blocks that cover each row's span.

    A window's rows are `line` apart. `spans` is (rows, 2): the first cell of each, and one past its last.
    """
    runs, window_rows = layer.weights.shape[:2]
    for row in range(len(spans)):
        for column in range(spans[row, 0], spans[row, 1], BLOCK):
            values, at, step = place_in(windows, row, column, 0)
            for run in range(runs):
                sums = begin(layer.biases, run * WIDE)
                for down in range(window_rows):
                    sums = add_row(sums, layer, run, down, values, at + down * line, step)
                finish(sums, layer, run, start, out, row, column)
