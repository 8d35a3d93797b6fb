"""Convolution of bytes: four times as fast as float32 at best, and the same to the bit on every processor."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from raypipe.actors.kernels import inlined, kernel
from raypipe.actors.lanes import WIDE, address, repeat, shuffle

ONE = 32  # the byte that stands for 1, so that values run from 0 to just under 8
MIDDLE = 128  # the byte that stands for 0 in a signed map
BLOCK = 12  # cells at a time, which share each weight that is loaded
QUAD = 4  # inputs that one instruction takes
_BYTES, _SHORTS, _INTS = (ir.VectorType(ir.IntType(bits), 32 * WIDE // bits) for bits in (8, 16, 32))
_FLOATS = ir.VectorType(ir.FloatType(), WIDE)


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


def quantise(weights: np.ndarray, biases: np.ndarray, zero: int = 0) -> Layer:
    """`weights` is (window rows, window columns, inputs, outputs), and the byte `zero` is an input of 0."""
    gains = np.maximum(np.abs(weights).max(axis=(0, 1, 2)), 1e-3) / 127
    whole = np.rint(weights / gains)
    quads = whole.reshape(len(whole), -1, QUAD, len(biases) // WIDE, WIDE).transpose(3, 0, 1, 4, 2)
    starts = np.rint((biases * ONE + 0.5) / gains) - zero * whole.sum(axis=(0, 1, 2))  # the half rounds
    return Layer(quads.astype(np.int8, order="C"), starts.astype(np.int32), gains)


class _Sums(types.Type):
    """`WIDE` running sums for each cell of a block."""


_SUMS, _BLOCK_OF_INTS = _Sums("sums"), ir.ArrayType(_INTS, BLOCK)
register_model(_Sums)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BLOCK_OF_INTS))


def _cells(context: Any, builder: Any, kind: Any, array: Any, at: Any, step: Any, count: int) -> list[Any]:
    """The address of `count` values in each cell of a block."""
    indices = (builder.add(at, builder.mul(step, step.type(cell))) for cell in range(BLOCK))
    return [address(context, builder, kind, array, index, count) for index in indices]


def _add_products(context: Any, builder: Any, sums: Any, inputs: Any, weights: Any) -> Any:
    """In each lane, the sum plus four unsigned bytes times four signed ones."""
    if "+avx512vnni" in context.codegen().magic_tuple()[2]:
        kind = ir.FunctionType(_INTS, [_INTS] * 3)
        instruction = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx512.vpdpbusd.512")
        return builder.call(instruction, [sums, inputs, weights])
    # Elsewhere LLVM knows an instruction for sums of two 16-bit products: low bytes first, then high ones.
    inputs, weights, eight = builder.bitcast(inputs, _SHORTS), builder.bitcast(weights, _SHORTS), _SHORTS(8)
    for halves in ((builder.shl(inputs, eight), builder.shl(weights, eight)), (inputs, weights)):
        factors = builder.lshr(halves[0], eight), builder.ashr(halves[1], eight)
        products = builder.mul(
            *(builder.sext(part, ir.VectorType(_INTS.element, 2 * WIDE)) for part in factors)
        )
        even, odd = (shuffle(builder, products, products, list(range(at, 2 * WIDE, 2))) for at in (0, 1))
        sums = builder.add(sums, builder.add(even, odd))
    return sums


@intrinsic
def begin(typing: Any, biases: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums, bias = (
            _BLOCK_OF_INTS(None),
            builder.load(address(context, builder, biases, values[0], values[1], WIDE), align=4),
        )
        for cell in range(BLOCK):
            sums = builder.insert_value(sums, bias, cell)
        return sums

    return _SUMS(biases, types.intp), generate


@intrinsic
def _add_quad(typing: Any, sums: Any, weights: Any, weight: Any, source: Any, at: Any, step: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        totals, place = values[0], address(context, builder, weights, values[1], values[2], QUAD * WIDE)
        factors = builder.bitcast(builder.load(place, align=1), _INTS)
        for cell, quad in enumerate(_cells(context, builder, source, values[3], values[4], values[5], QUAD)):
            inputs = repeat(builder, builder.bitcast(builder.load(quad, align=1), _INTS.element), WIDE)
            total = _add_products(context, builder, builder.extract_value(totals, cell), inputs, factors)
            totals = builder.insert_value(totals, total, cell)
        return totals

    return _SUMS(_SUMS, weights, types.intp, source, types.intp, types.intp), generate


@intrinsic
def sum_and_difference(typing: Any, a: Any, b: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        both = [_BLOCK_OF_INTS(None)] * 2
        for cell in range(BLOCK):
            terms = [builder.extract_value(sums, cell) for sums in values]
            for index, operation in enumerate((builder.add, builder.sub)):
                both[index] = builder.insert_value(both[index], operation(*terms), cell)
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(_SUMS, 2)(_SUMS, _SUMS), generate


@intrinsic
def _store(typing: Any, sums: Any, gains: Any, channel: Any, start: Any, out: Any) -> Any:
    """`start` and `out` are each an array, the index of the first cell in it, and the step to the next."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        gain = builder.load(address(context, builder, gains, values[1], values[2], WIDE), align=4)
        starts, places = (
            _cells(context, builder, kind[0], array, at, step, WIDE)
            for kind, value in ((start, values[3]), (out, values[4]))
            for array, at, step in [cgutils.unpack_tuple(builder, value, 3)]
        )
        for cell, place in enumerate(places):
            change = builder.fmul(builder.sitofp(builder.extract_value(values[0], cell), _FLOATS), gain)
            total = builder.fptosi(
                builder.fadd(change, builder.uitofp(builder.load(starts[cell], align=1), _FLOATS)), _INTS
            )
            for beyond, limit in (("<", _INTS(0)), (">", _INTS(255))):
                total = builder.select(builder.icmp_signed(beyond, total, limit), limit, total)
            builder.store(builder.trunc(total, ir.VectorType(_BYTES.element, WIDE)), place, align=1)

    return types.void(_SUMS, gains, types.intp, start, out), generate


@inlined
def _add_quads(sums: Any, layer: Layer, run: int, down: int, values: np.ndarray, at: int, step: int) -> Any:
    _, window_rows, quads = layer.weights.shape[:3]
    for quad in range(quads):
        weight = ((run * window_rows + down) * quads + quad) * QUAD * WIDE
        sums = _add_quad(sums, layer.weights, weight, values, at + QUAD * quad, step)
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
def _place(grid: Grid, row: int, column: int, channel: int) -> tuple[np.ndarray, int, int]:
    return (
        grid.values,
        grid.first + row * grid.row_step + column * grid.column_step + channel,
        grid.column_step,
    )


@inlined
def finish(sums: Any, layer: Layer, run: int, start: Grid, out: Grid, row: int, column: int) -> None:
    channel = run * WIDE
    _store(sums, layer.gains, channel, _place(start, row, column, channel), _place(out, row, column, channel))


@kernel
def convolve(layer: Layer, windows: Grid, line: int, start: Grid, out: Grid, spans: np.ndarray) -> None:
    """out = start + window · weights + biases, clipped to a byte, in whole blocks that cover each row's span.

    A window's rows are `line` apart. `spans` is (rows, 2): the first cell of each, and one past its last.
    """
    runs, window_rows = layer.weights.shape[:2]
    for row in range(len(spans)):
        for column in range(spans[row, 0], spans[row, 1], BLOCK):
            values, at, step = _place(windows, row, column, 0)
            for run in range(runs):
                sums = begin(layer.biases, run * WIDE)
                for down in range(window_rows):
                    sums = add_row(sums, layer, run, down, values, at + down * line, step)
                finish(sums, layer, run, start, out, row, column)
