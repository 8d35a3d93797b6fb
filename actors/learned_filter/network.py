"""The network: a U of residual 3 × 3 convolutions over cells of 2, 4 and 8 px.

Its layers are `FILTER_LAYERS` in schemas/model.py. After each, values are clipped to the range of a byte.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import WIDE
from raypipe.actors.learned_filter.convolution import MIDDLE, ONE, Grid, Layer, convolve, grid, quantise
from raypipe.actors.learned_filter.row_pairs import convolve_pairs, quantise_pairs
from raypipe.actors.learned_filter.sums import BLOCK
from raypipe.schemas.model import FILTER_LAYERS

# The outputs for a cell. The first four are the logits of its pixels, row by row. COS and SIN are of twice
# the tangent's angle, times DIRECTION_GAIN.
COS, SIN, LOG_WIDTH, OUTPUTS = range(4, 8)
DIRECTION_GAIN, WIDTH_GAIN = 3.0, 2.0
OUTPUT_ONE = ONE // 2  # the byte above MIDDLE that stands for an output of 1
CELL_BYTES = WIDE // 2  # the outputs, padded to half the lanes
_NOTHING = Grid(np.zeros(256, np.uint8), 0, 0, 0)


def prepare(weights: dict[str, np.ndarray]) -> dict[str, Layer]:
    layers = {}
    for name in FILTER_LAYERS:
        matrix, biases = weights[name], weights[f"{name}_bias"]
        if name == "leave":
            # A cell's outputs fill half the lanes, so two neighbours are made from one wider window.
            halves = [
                np.pad(matrix[..., :CELL_BYTES], ((0, 0), pads, (0, 0), (0, 0))) for pads in ((0, 1), (1, 0))
            ]
            matrix = np.concatenate(halves, axis=3) * (OUTPUT_ONE / ONE)
            biases = np.tile(biases[:CELL_BYTES] * OUTPUT_ONE + MIDDLE, 2) / ONE
        paired = name.startswith(("mix", "leave"))
        layers[name] = (
            quantise_pairs(matrix, biases) if paired else quantise(matrix, biases, MIDDLE * (name == "enter"))
        )
    return layers


def apply_network(layers: dict[str, Layer], inputs: np.ndarray, seen: np.ndarray | None = None) -> np.ndarray:
    """(rows, columns, 8) signed bytes from (rows, columns, inputs), whose sides are multiples of 8.

    `seen` has half as many rows and columns, and says where outputs are wanted. Beyond the first and
    the last such cell of a row they are 0.
    """
    (last,) = deque(maps_in_turn(layers, inputs, seen), 1)
    return last[1:-1, 1 : inputs.shape[1] + 1]


def maps_in_turn(
    layers: dict[str, Layer], inputs: np.ndarray, seen: np.ndarray | None = None, zero: int = 0
) -> Iterator[np.ndarray]:
    """The inputs and then each layer's map, which a later layer may write over.

    Maps have a border of one cell, and spare cells on the right. After the inputs, these hold `zero`.
    """
    rows, columns, _ = inputs.shape
    spans = _spans(np.ones((rows // 2, columns // 2), bool) if seen is None else seen)
    wide = columns + 4 * BLOCK  # the last block of a row runs over

    def blank(level: int, channels: int) -> np.ndarray:
        return np.full(((rows >> level) + 2, (wide >> level) + 2, channels), zero, np.uint8)

    source = np.full((rows + 2, wide + 2, inputs.shape[2]), MIDDLE, np.uint8)
    source[1:-1, 1 : columns + 1] = inputs
    skipped: list[np.ndarray] = []
    spares: dict[int, np.ndarray] = {}
    yield source
    for name, layer in layers.items():
        level, line, channels = len(skipped), source.strides[0], len(layer.gains)
        if name.startswith("mix"):
            out = spares[level] if level in spares else blank(level, channels)
            spares[level] = source
            if layer.weights.shape[1] == 3:  # window rows, of which `quantise_pairs` makes four
                convolve(layer, grid(source, 0, 0), line, grid(source), grid(out), spans[level])
            else:
                convolve_pairs(layer, grid(source, 0, 0), grid(source), grid(out), spans[level + 1] * 2)
        elif name.startswith("down"):
            skipped.append(source)
            out = blank(level + 1, channels)
            convolve(layer, grid(source, steps=(2, 2)), line, _NOTHING, grid(out), spans[level + 1])
        elif name.startswith("up"):  # each half of the outputs is added to two cells of one finer row
            out = skipped.pop()
            halves = (part.reshape(2, -1, *part.shape[1:]) for part in layer)
            for row, half in enumerate(zip(*halves, strict=True)):
                finer = grid(out, 1 + row, steps=(2, 2))
                convolve(Layer(*half), grid(source), line, finer, finer, spans[level])
        elif name == "leave":
            out = blank(0, CELL_BYTES)
            windows, pairs = grid(source, 0, 0, (1, 2)), grid(out, steps=(1, 2))
            convolve_pairs(layer, windows, _NOTHING, pairs, spans[1])
            _clear_beyond(out.view(np.uint64)[..., 0], spans[0])
        else:
            out = blank(0, channels)
            convolve(layer, grid(source, 0, 0), line, _NOTHING, grid(out), spans[0])
        yield (source := out)


def _spans(seen: np.ndarray) -> list[np.ndarray]:
    """(rows, 2) for each level, and for a fourth: the first and one past the last wanted cell in each row.

    A pair of rows has twice the span of the next level's row.
    """
    coarse = seen[::2] | seen[1::2]
    spans = []
    for level, rows in enumerate((seen, coarse, coarse[::2] | coarse[1::2])):
        first, end = rows.argmax(axis=1), (rows.shape[1] - rows[:, ::-1].argmax(axis=1)) * rows.any(axis=1)
        spans.append(np.column_stack([first, end + 2**level - 1]) >> level)
    return [2 * np.repeat(spans[0], 2, axis=0), *spans]


@kernel
def _clear_beyond(words: np.ndarray, spans: np.ndarray) -> None:
    """Where a row's last block runs over its span, it has read cells that no layer wrote."""
    for row in range(len(spans)):
        for column in range(spans[row, 1], spans[row, 1] + 2 * BLOCK):
            words[1 + row, 1 + column] = 0
