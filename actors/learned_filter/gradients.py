"""The gradients of the network's weights, from products of bytes, as the network itself is computed.

Run backwards, a U is a U: `up` becomes `down`, and `leave` becomes `enter`. So the *slopes*, a loss's
derivatives by each map, pass through the network's own kernels as signed bytes. The inputs must have a
multiple of 16 rows, and of 48 columns.
"""

import itertools
from typing import NamedTuple

import numpy as np

from raypipe.actors.learned_filter import slope_maps
from raypipe.actors.learned_filter.convolution import MIDDLE, ONE, Grid, Layer, grid, quantise
from raypipe.actors.learned_filter.network import CELL_BYTES, maps_in_turn
from raypipe.actors.learned_filter.sums import BLOCK
from raypipe.schemas.model import FILTER_LAYERS

ByLayer = dict[str, np.ndarray]
_MIRRORED = {"leave": "enter", "up": "down", "down": "up", "mix": "mix"}


def _kind(name: str) -> str:
    return name.rstrip("0123456789")


_STEPS = [{"down": 1, "up": -1}.get(_kind(name), 0) for name in FILTER_LAYERS]
_LEVELS = dict(zip(FILTER_LAYERS, np.cumsum(_STEPS).tolist(), strict=True))  # of each layer's map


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
    for name, before in itertools.pairwise(reversed(_LEVELS)):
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
    levels = zip(_LEVELS, (0, *_LEVELS.values()), strict=False)
    # A window's last block of inputs runs over, into a spare column.
    kept = {
        name: slope_maps.in_quads(next(maps), (inputs.shape[1] >> level) + 1, 0) for name, level in levels
    }
    return next(maps)[1:-1, 1 : inputs.shape[1] + 1], kept


def backwards(
    weights: dict[str, np.ndarray], scales: ByLayer, slopes: np.ndarray, kept: ByLayer
) -> Gradients:
    """`slopes` are by the unclipped outputs. Each channel's slopes have `scales` steps of a byte in 1."""
    found, skipped, made = Gradients({}, {}), [], None
    before = dict(itertools.pairwise(reversed(_LEVELS)))
    maps = maps_in_turn(_mirror(weights, scales), slopes, zero=MIDDLE)
    for name, cells in zip(reversed(_LEVELS), maps, strict=True):
        if made is not None:
            slope_maps.gate(cells, made)
        quads, made = (
            slope_maps.in_quads(cells, slopes.shape[1] >> _LEVELS[name], MIDDLE).view(np.int8),
            kept[name],
        )
        totals, squares = slope_maps.channel_sums(quads)
        found.spreads[name] = np.sqrt(squares)
        matrix, biases = _weight_sums(name, made, quads, totals)
        scale = np.resize(scales[name], len(biases))
        found.arrays[name], found.arrays[f"{name}_bias"] = matrix / (scale * ONE), biases / scale
        if _kind(name) == "up":
            skipped.append((cells, scales[name]))
        elif _kind(name) == "down":  # the next layer adds to the skipped map
            cells, scale = skipped.pop()
            slope_maps.rescale(cells, scales[before[name]] / scale)
    return found


def _weight_sums(
    name: str, values: np.ndarray, slopes: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The sums of slopes times inputs, and of slopes alone, in the shapes of a layer's weights and biases."""
    kind, (rows, columns, inputs, outputs) = _kind(name), FILTER_LAYERS[name]
    (height, width), line = np.subtract(slopes.shape[:2], 2), values.strides[0]

    def correlate(windows: Grid, cells: Grid, size: tuple[int, int], wide: int, count: int) -> np.ndarray:
        sums = np.zeros((rows, -(-wide * inputs // BLOCK) * BLOCK, count), np.int32)
        slope_maps.correlate(windows, line, cells, size, sums)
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
