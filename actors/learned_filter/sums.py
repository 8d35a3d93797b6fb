"""A block of running sums of byte products, in the processor's own instructions where it has them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from raypipe.actors.lanes import WIDE, address, repeat, shuffle

BLOCK = 12  # cells at a time, which share each weight that is loaded
QUAD = 4  # inputs that one instruction takes
# Without AVX-512, the products of two quads are added in 16 bits: those of both first halves, and those of
# both second ones. None is clipped if the weights of one sign among each such four add up to this at most.
MOST_IN_FOUR = 128
_BYTES, _SHORTS, _INTS = (ir.VectorType(ir.IntType(bits), 32 * WIDE // bits) for bits in (8, 16, 32))
_FLOATS = ir.VectorType(ir.FloatType(), WIDE)


class _Sums(types.Type):
    """`WIDE` running sums for each cell of a block."""


_SUMS, _BLOCK_OF_INTS = _Sums("sums"), ir.ArrayType(_INTS, BLOCK)
register_model(_Sums)(lambda manager, kind: models.PrimitiveModel(manager, kind, _BLOCK_OF_INTS))


def _cells(context: Any, builder: Any, kind: Any, array: Any, at: Any, step: Any, count: int) -> list[Any]:
    """The address of `count` values in each cell of a block."""
    indices = (builder.add(at, builder.mul(step, step.type(cell))) for cell in range(BLOCK))
    return [address(context, builder, kind, array, index, count) for index in indices]


def _call(builder: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), operands)


def _add_shorts(builder: Any, *terms: Any) -> Any:
    return _call(builder, f"sadd.sat.v{_SHORTS.count}i16", _SHORTS, *terms)


def _short_products(builder: Any, features: str, inputs: Any, weights: Any) -> Any:
    """In each 16-bit lane, two unsigned bytes times two signed ones."""
    if "+avx2" in features:
        bytewise = [builder.bitcast(part, _BYTES) for part in (inputs, weights)]
        halves = [
            _call(
                builder,
                "x86.avx2.pmadd.ub.sw",
                ir.VectorType(_SHORTS.element, WIDE),
                *(shuffle(builder, part, part, list(range(at, at + 2 * WIDE))) for part in bytewise),
            )
            for at in (0, 2 * WIDE)
        ]
        return shuffle(builder, halves[0], halves[1], list(range(2 * WIDE)))
    inputs, weights, eight = builder.bitcast(inputs, _SHORTS), builder.bitcast(weights, _SHORTS), _SHORTS(8)
    low, high = (
        builder.mul(builder.lshr(unsigned, eight), builder.ashr(signed, eight))
        for unsigned, signed in ((builder.shl(inputs, eight), builder.shl(weights, eight)), (inputs, weights))
    )
    return _add_shorts(builder, low, high)


def _add_products(builder: Any, features: str, sums: Any, quads: list[tuple[Any, Any]]) -> Any:
    """In each lane, the sum plus the products of two quads, each of unsigned inputs and signed weights."""
    if "+avx512vnni" in features:
        for quad in quads:
            sums = _call(builder, "x86.avx512.vpdpbusd.512", _INTS, sums, *quad)
        return sums
    shorts = _add_shorts(builder, *(_short_products(builder, features, *quad) for quad in quads))
    products = builder.sext(shorts, ir.VectorType(_INTS.element, 2 * WIDE))
    even, odd = (shuffle(builder, products, products, list(range(at, 2 * WIDE, 2))) for at in (0, 1))
    return builder.add(sums, builder.add(even, odd))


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
def add_two_quads(typing: Any, sums: Any, weights: Any, inputs: Any, step: Any) -> Any:
    """`weights` and `inputs` are each an array, the index of a first quad, and the step to the second.

    Each cell's inputs are a `step` on from the last one's.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def both(value: Any) -> list[tuple[Any, Any]]:
            array, at, apart = cgutils.unpack_tuple(builder, value, 3)
            return [(array, at), (array, builder.add(at, apart))]

        def loaded(place: Any, kind: Any) -> Any:
            return builder.bitcast(builder.load(place, align=1), kind)

        totals, features = values[0], context.codegen().magic_tuple()[2]
        factors = [
            loaded(address(context, builder, weights[0], *quad, QUAD * WIDE), _INTS)
            for quad in both(values[1])
        ]
        places = (_cells(context, builder, inputs[0], *quad, values[3], QUAD) for quad in both(values[2]))
        for cell, pair in enumerate(zip(*places, strict=True)):
            repeated = (repeat(builder, loaded(place, _INTS.element), WIDE) for place in pair)
            quads = list(zip(repeated, factors, strict=True))
            total = _add_products(builder, features, builder.extract_value(totals, cell), quads)
            totals = builder.insert_value(totals, total, cell)
        return totals

    return _SUMS(_SUMS, weights, inputs, types.intp), generate


@intrinsic
def accumulate(typing: Any, sums: Any, totals: Any, at: Any, step: Any) -> Any:
    """Add each cell's sums into an int32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for cell, place in enumerate(_cells(context, builder, totals, values[1], values[2], values[3], WIDE)):
            total = builder.add(builder.load(place, align=4), builder.extract_value(values[0], cell))
            builder.store(total, place, align=4)

    return types.void(_SUMS, totals, types.intp, types.intp), generate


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
def store_bytes(typing: Any, sums: Any, gains: Any, channel: Any, start: Any, out: Any) -> Any:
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
