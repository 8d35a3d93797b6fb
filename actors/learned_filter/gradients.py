"""The gradients of the network's weights, from products of bytes, as the network itself is computed.

Run backwards, a U is a U: `up` becomes `down`, and `leave` becomes `enter`. So the *slopes*, a loss's
derivatives by each map, pass through the network's own kernels as signed bytes. A weight's gradient is a sum
over cells, and there a quad is one cell from each quarter of the rows. The inputs must have a multiple of 16
rows, and of 48 columns.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE
from raypipe.actors.learned_filter.convolution import MIDDLE, ONE, Grid, Layer, grid, place_in, quantise
from raypipe.actors.learned_filter.network import CELL_BYTES, maps_in_turn
from raypipe.actors.learned_filter.row_pairs import quantise_pairs
from raypipe.actors.learned_filter.sums import BLOCK, QUAD, accumulate, add_two_quads, begin
from raypipe.schemas.model import FILTER_LAYERS

STEEPEST = 63  # of a slope in bytes. Four of its products with a halved value fit 16 bits
_UNCLIPPED = 127  # a halved value has one of these bits, unless it is 0 or 128
_ZEROS = np.zeros(WIDE, np.int32)
_MIRRORED = {"leave": "enter", "up": "down", "down": "up", "mix": "mix"}


def _kind(name: str) -> str:
    return name.rstrip("0123456789")


_STEPS = [{"down": 1, "up": -1}.get(_kind(name), 0) for name in FILTER_LAYERS]
LEVELS = dict(zip(FILTER_LAYERS, np.cumsum(_STEPS).tolist(), strict=True))  # of each layer's map


class Gradients(NamedTuple):
    arrays: dict[str, np.ndarray]  # named as the weights are
    spreads: np.ndarray  # the root mean square of each layer's slopes, in bytes


def _mirror(weights: dict[str, np.ndarray], scales: np.ndarray) -> dict[str, Layer]:
    layers, ratios = {}, (scales[:-1] / scales[1:]).astype(np.float32)
    for name, ratio in reversed(list(zip(list(LEVELS)[1:], ratios, strict=True))):
        matrix, kind = ratio * weights[name], _kind(name)
        inputs = matrix.shape[2]
        if kind == "up":
            matrix = matrix.reshape(inputs, 2, 2, -1).transpose(1, 2, 3, 0)
        elif kind == "down":
            matrix = matrix.reshape(1, 1, 4 * inputs, -1).swapaxes(2, 3)
        else:
            matrix = matrix[::-1, ::-1, :, : CELL_BYTES if kind == "leave" else None].swapaxes(2, 3)
        # A layer that adds to a map keeps its zero.
        biases = np.full(matrix.shape[3], MIDDLE / ONE * (kind in ("leave", "up")))
        if kind == "mix":
            matrix[1, 1] += (ratio - 1) * np.eye(inputs, dtype=np.float32)  # rescales what it adds to
            layers[name] = quantise_pairs(matrix, biases, MIDDLE, rounding=0)
        else:
            layers[name.replace(kind, _MIRRORED[kind])] = quantise(matrix, biases, MIDDLE)
    return layers


def forwards(layers: dict[str, Layer], inputs: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The network's outputs, and each layer's inputs as `backwards` needs them."""
    maps, kept = maps_in_turn(layers, inputs), []
    for level in (0, *list(LEVELS.values())[:-1]):
        cells = next(maps)
        kept.append(_blank_quads(cells, inputs.shape[1] >> level, np.uint8))
        _pack_values(cells.reshape(len(cells), -1), _words(kept[-1]))
    return next(maps)[1:-1, 1 : inputs.shape[1] + 1], kept


def backwards(
    weights: dict[str, np.ndarray], scales: np.ndarray, slopes: np.ndarray, kept: list[np.ndarray]
) -> Gradients:
    """`slopes` are by the unclipped outputs. Each layer's slopes have `scales` steps of a byte in 1."""
    arrays, spreads, skipped = {}, np.zeros(len(scales)), []
    maps = maps_in_turn(_mirror(weights, scales), slopes, zero=MIDDLE)
    for at, name in reversed(list(enumerate(LEVELS))):
        cells = next(maps)
        quads = _blank_quads(cells, slopes.shape[1] >> LEVELS[name], np.int8)
        flat, totals = cells.reshape(len(cells), -1), np.zeros((2, *quads.shape[1:]), np.int32)
        if name != "leave":
            _gate(flat, _words(kept[at + 1]))
        _pack_slopes(flat, _words(quads))
        squares = _add_up(quads.reshape(len(quads), -1)[1:-1], totals.reshape(2, -1))
        spreads[at] = (squares / quads[1:-1].size) ** 0.5
        matrix, biases = _weight_sums(name, kept[at], quads, totals)
        arrays[name] = matrix / np.float32(scales[at] * ONE)
        arrays[f"{name}_bias"] = biases / np.float32(scales[at])
        if _kind(name) == "up":
            skipped.append((flat, scales[at]))
        elif _kind(name) == "down":  # the next layer adds to the skipped map
            flat, scale = skipped.pop()
            rescaled = MIDDLE + np.rint((np.arange(256) - MIDDLE) * scales[at - 1] / scale)
            cv2.LUT(flat, rescaled.clip(0, 255).astype(np.uint8), flat)
    return Gradients(arrays, spreads)


def _weight_sums(
    name: str, values: np.ndarray, slopes: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of slopes times inputs, and of slopes alone, in the shapes of a layer's weights and biases."""
    kind, (rows, columns, inputs, outputs) = _kind(name), FILTER_LAYERS[name]
    (height, width), line = np.subtract(slopes.shape[:2], 2), values.strides[0]

    def correlate(windows: Grid, cells: Grid, size: tuple[int, int], wide: int, count: int) -> np.ndarray:
        sums = np.zeros((rows, -(-wide * inputs // BLOCK) * BLOCK, count), np.int32)
        _correlate(windows, line, cells, size, sums)
        return 2 * sums[:, : wide * inputs].reshape(rows, wide, inputs, count).astype(np.float32)

    by_parity = totals[:, 1:-1].reshape(2, width // 2, 2, -1, QUAD).sum(axis=1).sum(axis=3, dtype=np.float32)
    biases = by_parity.sum(axis=(0, 1))
    if kind == "up":
        size, finer = (height // 2, width // 2), [grid(slopes, 1 + row, steps=(2, 2)) for row in range(2)]
        matrix = np.concatenate([correlate(grid(values), half, size, 1, outputs // 2) for half in finer], 3)
        return matrix, by_parity.ravel()
    if kind == "leave":  # two neighbours fill the lanes, as in `prepare`
        windows, pairs = grid(values, 0, 0, (1, 2)), grid(slopes, steps=(1, 2))
        wider = correlate(windows, pairs, (height, width // 2), columns + 1, outputs)
        matrix = wider[:, :-1, :, :CELL_BYTES] + wider[:, 1:, :, CELL_BYTES:]
        return np.concatenate([matrix, 0 * matrix], 3), np.concatenate([biases, 0 * biases])
    windows = grid(values, steps=(2, 2)) if kind == "down" else grid(values, 0, 0)
    matrix = correlate(windows, grid(slopes), (height, width), columns, outputs)
    return matrix - (MIDDLE + 0.5) * (kind == "enter") * biases, biases


def _blank_quads(cells: np.ndarray, columns: int, dtype: type) -> np.ndarray:
    """For a map's quarters, each with a border of one cell."""
    return np.empty(((len(cells) - 2) // QUAD + 2, columns + 2, QUAD * cells.shape[2]), dtype)


def _words(quads: np.ndarray) -> np.ndarray:
    return quads.reshape(len(quads), -1).view(np.uint32)


@inlined
def _quarters(cells: np.ndarray, row: int) -> tuple[np.ndarray, ...]:
    quarter = (len(cells) - 2) // QUAD
    return cells[row], cells[row + quarter], cells[row + 2 * quarter], cells[row + 3 * quarter]


@inlined
def _word(first: int, second: int, third: int, fourth: int) -> np.uint32:
    return np.uint32(first | second << 8 | third << 16 | fourth << 24)


@inlined
def _halved(value: int) -> np.uint8:
    """Rounded up, so that only 0 gives 0."""
    return np.uint8((value + 1) >> 1)


@inlined
def _limited(slope: Any) -> np.uint8:
    return np.uint8(min(max(slope, np.uint8(MIDDLE - STEEPEST)), np.uint8(MIDDLE + STEEPEST)) - MIDDLE)


@kernel
def _pack_values(cells: np.ndarray, words: np.ndarray) -> None:
    for row in range(len(words)):
        a, b, c, d = _quarters(cells, row)
        for at in range(words.shape[1]):
            words[row, at] = _word(_halved(a[at]), _halved(b[at]), _halved(c[at]), _halved(d[at]))


@kernel
def _pack_slopes(cells: np.ndarray, words: np.ndarray) -> None:
    for row in range(len(words)):
        a, b, c, d = _quarters(cells, row)
        for at in range(words.shape[1]):
            words[row, at] = _word(_limited(a[at]), _limited(b[at]), _limited(c[at]), _limited(d[at]))


@kernel
def _gate(slopes: np.ndarray, values: np.ndarray) -> None:
    """No slope passes where the map was clipped."""
    for row in range(1, len(values) - 1):
        gates = values[row]
        for part, line in enumerate(_quarters(slopes, row)):
            bits = np.uint32(_UNCLIPPED << 8 * part)
            for at in range(len(gates)):
                passes = np.uint8(255 * (np.uint32(gates[at] & bits) != 0))
                line[at] = (line[at] ^ MIDDLE) & passes ^ MIDDLE


@kernel
def _add_up(slopes: np.ndarray, totals: np.ndarray) -> int:
    """Each column into `totals`, the even rows apart from the odd. Returns the sum of all the squares."""
    squares = 0
    for row in range(len(slopes)):
        line, sums = slopes[row], totals[row % 2]
        for at in range(len(line)):
            sums[at] += line[at]
            squares += int(np.uint16(line[at] * line[at]))
    return squares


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
