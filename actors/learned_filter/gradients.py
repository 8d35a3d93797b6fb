"""The gradients of the network's weights, from products of bytes, as the network itself is computed.

Run backwards, a U is a U: `up` becomes `down`, and `leave` becomes `enter`. So the *slopes*, a loss's
derivatives by each map, pass through the network's own kernels as signed bytes. A weight's gradient is a sum
over cells, and there a quad is one cell from each quarter of the rows. The inputs must have a multiple of 16
rows, and of 48 columns.
"""

import itertools
from typing import NamedTuple

import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE
from raypipe.actors.learned_filter.convolution import MIDDLE, ONE, Grid, Layer, grid, place_in, quantise
from raypipe.actors.learned_filter.network import CELL_BYTES, maps_in_turn
from raypipe.actors.learned_filter.sums import BLOCK, QUAD, accumulate, add_two_quads, begin
from raypipe.schemas.model import FILTER_LAYERS

_ZEROS = np.zeros(WIDE, np.int32)
_MIRRORED = {"leave": "enter", "up": "down", "down": "up", "mix": "mix"}


def _kind(name: str) -> str:
    return name.rstrip("0123456789")


_STEPS = [{"down": 1, "up": -1}.get(_kind(name), 0) for name in FILTER_LAYERS]
LEVELS = dict(zip(FILTER_LAYERS, np.cumsum(_STEPS).tolist(), strict=True))  # of each layer's map


ByLayer = dict[str, np.ndarray]


class Gradients(NamedTuple):
    arrays: dict[str, np.ndarray]  # named as the weights are
    spreads: ByLayer  # the root mean square of each channel's slopes, in bytes


def first_scales(scale: float) -> ByLayer:
    """The same for every channel of every layer's map."""
    channels = {name: shape[3] // (4 if _kind(name) == "up" else 1) for name, shape in FILTER_LAYERS.items()}
    return {
        name: np.full(count, scale, np.float32) for name, count in (channels | {"leave": CELL_BYTES}).items()
    }


def _mirror(weights: dict[str, np.ndarray], scales: ByLayer) -> dict[str, Layer]:
    """No rows are paired: slopes are mostly a few steps of a byte, which halving would drown in noise."""
    layers = {}
    for name, before in itertools.pairwise(reversed(LEVELS)):
        matrix, kind = weights[name], _kind(name)
        inputs, outputs = len(scales[before]), len(scales[name])
        if kind == "up":
            matrix = matrix.reshape(inputs, 2, 2, outputs).transpose(1, 2, 0, 3)
        elif kind != "down":
            matrix = matrix[::-1, ::-1, :, :outputs]
        matrix = matrix * (scales[before][:, None] / scales[name])
        if kind == "mix":  # rescales the map that it adds to
            matrix[1, 1] += np.diag(scales[before] / scales[name] - 1)
        elif kind == "down":
            matrix = matrix.reshape(1, 1, -1, outputs)
        # A layer that adds to a map keeps its zero.
        biases = np.full(matrix.shape[2], MIDDLE / ONE * (kind in ("leave", "up")))
        layers[name.replace(kind, _MIRRORED[kind])] = quantise(matrix.swapaxes(2, 3), biases, MIDDLE)
    return layers


def forwards(layers: dict[str, Layer], inputs: np.ndarray) -> tuple[np.ndarray, ByLayer]:
    """The network's outputs, and each layer's inputs as `backwards` needs them."""
    maps = maps_in_turn(layers, inputs)
    levels = zip(LEVELS, (0, *LEVELS.values()), strict=False)
    kept = {name: _in_quads(next(maps), inputs.shape[1] >> level, 0) for name, level in levels}
    return next(maps)[1:-1, 1 : inputs.shape[1] + 1], kept


def backwards(
    weights: dict[str, np.ndarray], scales: ByLayer, slopes: np.ndarray, kept: ByLayer
) -> Gradients:
    """`slopes` are by the unclipped outputs. Each channel's slopes have `scales` steps of a byte in 1."""
    found, skipped, made = Gradients({}, {}), [], None
    before = dict(itertools.pairwise(reversed(LEVELS)))
    maps = maps_in_turn(_mirror(weights, scales), slopes, zero=MIDDLE)
    for name, cells in zip(reversed(LEVELS), maps, strict=True):
        if made is not None:
            _gate(cells.reshape(len(cells), -1), _words(made))
        quads, made = _in_quads(cells, slopes.shape[1] >> LEVELS[name], MIDDLE).view(np.int8), kept[name]
        totals, squares = _channel_sums(quads)
        found.spreads[name] = np.sqrt(squares)
        matrix, biases = _weight_sums(name, made, quads, totals)
        scale = np.resize(scales[name], len(biases))
        found.arrays[name], found.arrays[f"{name}_bias"] = matrix / (scale * ONE), biases / scale
        if _kind(name) == "up":
            skipped.append((cells, scales[name]))
        elif _kind(name) == "down":  # the next layer adds to the skipped map
            cells, scale = skipped.pop()
            _rescale(cells, scales[before[name]] / scale)
    return found


def _channel_sums(quads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes' sums, as (even or odd row, even or odd column, channel); and each channel's mean square."""
    rows, columns, _ = np.subtract(quads.shape, 2)
    sums = np.zeros((3, *quads.shape[1:]), np.int32)
    _add_up(quads.reshape(len(quads), -1)[1:-1], sums.reshape(3, -1))
    folded = sums[:, 1:-1].reshape(3, columns // 2, 2, -1, QUAD).sum(axis=1).sum(axis=3).astype(np.float32)
    return folded[:2], folded[2].sum(axis=0) / np.float32(QUAD * rows * columns)


def _weight_sums(
    name: str, values: np.ndarray, slopes: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of slopes times inputs, and of slopes alone, in the shapes of a layer's weights and biases."""
    kind, (rows, columns, inputs, outputs) = _kind(name), FILTER_LAYERS[name]
    (height, width), line = np.subtract(slopes.shape[:2], 2), values.strides[0]

    def correlate(windows: Grid, cells: Grid, size: tuple[int, int], wide: int, count: int) -> np.ndarray:
        sums = np.zeros((rows, -(-wide * inputs // BLOCK) * BLOCK, count), np.int32)
        _correlate(windows, line, cells, size, sums)
        return sums[:, : wide * inputs].reshape(rows, wide, inputs, count).astype(np.float32)

    biases = totals.sum(axis=(0, 1))
    if kind == "up":
        size, finer = (height // 2, width // 2), [grid(slopes, 1 + row, steps=(2, 2)) for row in range(2)]
        matrix = np.concatenate([correlate(grid(values), half, size, 1, outputs // 2) for half in finer], 3)
        return matrix, totals.ravel()
    if kind == "leave":  # two neighbours fill the lanes, as in `prepare`
        windows, pairs = grid(values, 0, 0, (1, 2)), grid(slopes, steps=(1, 2))
        wider = correlate(windows, pairs, (height, width // 2), columns + 1, outputs)
        matrix = wider[:, :-1, :, :CELL_BYTES] + wider[:, 1:, :, CELL_BYTES:]
        return np.concatenate([matrix, 0 * matrix], 3), np.concatenate([biases, 0 * biases])
    windows = grid(values, steps=(2, 2)) if kind == "down" else grid(values, 0, 0)
    matrix = correlate(windows, grid(slopes), (height, width), columns, outputs)
    return matrix - MIDDLE * (kind == "enter") * biases, biases


def _in_quads(cells: np.ndarray, columns: int, zero: int) -> np.ndarray:
    """A map less `zero`, as (a quarter of the rows, columns, channels · QUAD), with a border of one cell."""
    quads = np.empty(((len(cells) - 2) // QUAD + 2, columns + 2, QUAD * cells.shape[2]), np.uint8)
    _interleave(cells.reshape(len(cells), -1), np.uint32(zero * 0x01010101), _words(quads))
    return quads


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
    """No slope passes where the map was clipped."""
    for row in range(1, len(values) - 1):
        gates = values[row]
        for part, line in enumerate(_quarters(slopes, row)):
            bits = np.uint32(255 << 8 * part)
            for at in range(len(gates)):
                value = np.uint32(gates[at] & bits)
                passes = np.uint8(255 * ((value != 0) & (value != bits)))
                line[at] = (line[at] ^ MIDDLE) & passes ^ MIDDLE


@kernel
def _rescale(slopes: np.ndarray, ratios: np.ndarray) -> None:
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
def _correlate(windows: Grid, line: int, slopes: Grid, size: tuple[int, int], sums: np.ndarray) -> None:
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
