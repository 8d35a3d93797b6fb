"""Windows of three rows, for two rows of outputs at once, in two thirds of the products (Winograd's F(2, 3)).

With input rows d₀ to d₃ and rows of weights g₀ to g₂, the outputs are m₁ + m₂ + m₀ and m₁ − m₂ + m₃:

    m₀ = 2g₀ · (d₀ − d₂)/2        m₁ = (g₀ + g₁ + g₂) · (d₁ + d₂)/2
    m₃ = 2g₂ · (d₃ − d₁)/2        m₂ = (g₀ − g₁ + g₂) · (d₂ − d₁)/2

The halves are rounded to bytes, with `MIDDLE` for a difference of 0.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from raypipe.actors.kernels import kernel
from raypipe.actors.lanes import WIDE, address
from raypipe.actors.learned_filter.convolution import (
    MIDDLE,
    Grid,
    Layer,
    add_row,
    finish,
    round_weights,
    rounding_biases,
)
from raypipe.actors.learned_filter.sums import BLOCK, QUAD, begin, sum_and_difference

_RUN = 32  # bytes that are halved at a time; a cell must hold a multiple of them


def quantise_pairs(weights: np.ndarray, biases: np.ndarray, rounding: float = 0.2) -> Layer:
    """As `quantise`. The layer has four rows of weights, and the biases of m₁ and then of m₂.

    Half sums are rounded up and half differences down, on average by `rounding`, which the biases take back.
    """
    above, level, below = weights
    outer = above + below
    quads, gains, totals = round_weights(np.array([2 * above, outer + level, outer - level, 2 * below]))
    zeros = np.array([MIDDLE - rounding, rounding, MIDDLE - rounding, MIDDLE - rounding])[:, None] * totals
    first = rounding_biases(biases, gains) - zeros[1] - (zeros[0] + zeros[3]) / 2
    second = (zeros[3] - zeros[0]) / 2 - zeros[2]
    return Layer(quads, np.rint(np.concatenate([first, second])).astype(np.int32), gains)


def convolve_pairs(layer: Layer, windows: Grid, start: Grid, out: Grid, spans: np.ndarray) -> None:
    """As `convolve`, with one span for each pair of rows."""
    _convolve_pairs(layer, windows, start, out, spans, np.empty(4 * windows.row_step, np.uint8))


@intrinsic
def _halve(typing: Any, values: Any, at: Any, line: Any, halves: Any, to: Any) -> Any:
    """The four halves of `_RUN` bytes. The rows of both arrays are `line` apart."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        def rows(kind: Any, array: Any, first: Any) -> list[Any]:
            indices = (builder.add(first, builder.mul(given[2], first.type(row))) for row in range(4))
            return [address(context, builder, kind, array, index, _RUN) for index in indices]

        d0, d1, d2, d3 = (builder.load(place, align=1) for place in rows(values, given[0], given[1]))
        pairs = (d0, builder.not_(d2)), (d1, d2), (d2, builder.not_(d1)), (d3, builder.not_(d1))
        wide = ir.VectorType(ir.IntType(16), _RUN)
        for pair, place in zip(pairs, rows(halves, given[3], given[4]), strict=True):
            rounded = builder.add(builder.add(*(builder.zext(term, wide) for term in pair)), wide(1))
            builder.store(builder.trunc(builder.lshr(rounded, wide(1)), d0.type), place, align=1)

    return types.void(values, types.intp, types.intp, halves, types.intp), generate


@kernel
def _convolve_pairs(
    layer: Layer, windows: Grid, start: Grid, out: Grid, spans: np.ndarray, halves: np.ndarray
) -> None:
    (runs, _, quads), line, step = layer.weights.shape[:3], windows.row_step, windows.column_step
    for pair in range(len(spans)):
        row, first, end = 2 * pair, spans[pair, 0], spans[pair, 1]
        length = (-(-(end - first) // BLOCK) * BLOCK - 1) * step + quads * QUAD
        for at in range(0, length, _RUN):
            _halve(windows.values, windows.first + row * line + first * step + at, line, halves, at)
        for column in range(first, end, BLOCK):
            at = (column - first) * step
            for run in range(runs):
                m1 = add_row(begin(layer.biases, run * WIDE), layer, run, 1, halves, at + line, step)
                m2 = begin(layer.biases, (runs + run) * WIDE)
                upper, lower = sum_and_difference(m1, add_row(m2, layer, run, 2, halves, at + 2 * line, step))
                finish(add_row(upper, layer, run, 0, halves, at, step), layer, run, start, out, row, column)
                lower = add_row(lower, layer, run, 3, halves, at + 3 * line, step)
                finish(lower, layer, run, start, out, row + 1, column)
