"""What the backward pass does to one map.

A weight's gradient is a sum over cells, so here a quad is one cell from each quarter of the rows.
"""

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE
from raypipe.actors.learned_filter.convolution import MIDDLE, Grid, place_in
from raypipe.actors.learned_filter.sums import BLOCK, QUAD, accumulate, add_two_quads, begin

_ZEROS = np.zeros(WIDE, np.int32)


def in_quads(cells: np.ndarray, columns: int, zero: int) -> np.ndarray:
    """A map less `zero`, as (a quarter of the rows, columns, channels · QUAD), with a border of one cell."""
    quads = np.empty(((len(cells) - 2) // QUAD + 2, columns + 2, QUAD * cells.shape[2]), np.uint8)
    _interleave(cells.reshape(len(cells), -1), np.uint32(zero * 0x01010101), _words(quads))
    return quads


def gate(slopes: np.ndarray, values: np.ndarray) -> None:
    """Clear a map's slopes where its values, in quads, were clipped."""
    _gate(slopes.reshape(len(slopes), -1), _words(values))


def channel_sums(quads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes' sums, as (even or odd row, even or odd column, channel); and each channel's mean square."""
    rows, columns, _ = np.subtract(quads.shape, 2)
    sums = np.zeros((3, *quads.shape[1:]), np.int32)
    _add_up(quads.reshape(len(quads), -1)[1:-1], sums.reshape(3, -1))
    folded = sums[:, 1:-1].reshape(3, columns // 2, 2, -1, QUAD).sum(axis=1).sum(axis=3).astype(np.float32)
    return folded[:2], folded[2].sum(axis=0) / np.float32(QUAD * rows * columns)


def _words(quads: np.ndarray) -> np.ndarray:
    return quads.reshape(len(quads), -1).view(np.uint32)


@inlined
def _quarters(cells: np.ndarray, row: int) -> tuple[np.ndarray, ...]:
    quarter = (len(cells) - 2) // QUAD
    return cells[row], cells[row + quarter], cells[row + 2 * quarter], cells[row + 3 * quarter]


@kernel
def _interleave(cells: np.ndarray, flipped: np.uint32, words: np.ndarray) -> None:
    for row in range(len(words)):
        a, b, c, d = _quarters(cells, row)
        for at in range(words.shape[1]):
            words[row, at] = np.uint32(a[at] | b[at] << 8 | c[at] << 16 | d[at] << 24) ^ flipped


@kernel
def _gate(slopes: np.ndarray, values: np.ndarray) -> None:
    for row in range(1, len(values) - 1):
        gates = values[row]
        for part, line in enumerate(_quarters(slopes, row)):
            bits = np.uint32(255 << 8 * part)
            for at in range(len(gates)):
                value = np.uint32(gates[at] & bits)
                passes = np.uint8(255 * ((value != 0) & (value != bits)))
                line[at] = (line[at] ^ MIDDLE) & passes ^ MIDDLE


@kernel
def rescale(slopes: np.ndarray, ratios: np.ndarray) -> None:
    """Each cell rounds from another fraction, or the small slopes would all be lost."""
    zero = np.float32(MIDDLE)
    for row in range(len(slopes)):
        for column in range(slopes.shape[1]):
            cell, start = slopes[row, column], zero + np.float32((37 * row + 99 * column) % 256 / 256)
            for at in range(len(cell)):
                scaled = np.int32(start + (np.float32(cell[at]) - zero) * ratios[at])
                cell[at] = min(max(scaled, np.int32(0)), np.int32(255))


@kernel
def _add_up(slopes: np.ndarray, sums: np.ndarray) -> None:
    """For each column: its even rows, its odd rows, and the squares of both."""
    for row in range(len(slopes)):
        line, totals, squares = slopes[row], sums[row % 2], sums[2]
        for at in range(len(line)):
            totals[at] += line[at]
            squares[at] += line[at] * line[at]


@kernel
def correlate(windows: Grid, line: int, slopes: Grid, size: tuple[int, int], sums: np.ndarray) -> None:
    """`sums` is (window rows, inputs in a row, outputs). A block is of inputs here, and not of cells."""
    window_rows, inputs, outputs = sums.shape
    for row in range(size[0]):
        for output in range(0, outputs, WIDE):
            for down in range(window_rows):
                for first in range(0, inputs, BLOCK):
                    block = begin(_ZEROS, 0)
                    for column in range(0, size[1], 2):
                        values = place_in(windows, row, column, down * line + QUAD * first)
                        block = add_two_quads(
                            block, place_in(slopes, row, column, QUAD * output), values, QUAD
                        )
                    accumulate(block, sums, (down * inputs + first) * outputs + output, outputs)
