"""Short float32 vectors for kernels, where LLVM does not vectorise a loop by itself.

A value of 4 lanes holds one pixel's channels, and one of 16 a run of pixels or features. They mix with
numbers under + - * /. LLVM maps them to whatever registers the processor has. Indices are into the
flattened, contiguous array, and are checked under NUMBA_BOUNDSCHECK=1.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from raypipe.actors.kernels import inlined

WIDE = 16
Vector = Any  # what a value of `Lanes` is called in annotations
_CONTRACT = ("contract",)


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"float32x{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.count))


def shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(order))(order))


def repeat(builder: Any, number: Any, count: int) -> Any:
    empty = ir.VectorType(number.type, count)(ir.Undefined)
    return shuffle(builder, builder.insert_element(empty, number, ir.IntType(32)(0)), empty, [0] * count)


def _as_lanes(context: Any, builder: Any, value: Any, kind: Any, count: int) -> Any:
    if isinstance(kind, Lanes):
        return value
    return repeat(builder, context.cast(builder, value, kind, types.float32), count)


def address(context: Any, builder: Any, kind: Any, value: Any, index: Any, count: int) -> Any:
    """Of `count` elements of the array `value`, of the type `kind`."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(count - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
    element = context.get_data_type(kind.dtype)
    return builder.bitcast(builder.gep(array.data, [index]), ir.VectorType(element, count).as_pointer())


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """In the array that is the first argument, at the index that is the second."""
    index = context.cast(builder, values[1], signature.args[1], types.intp)
    return address(context, builder, signature.args[0], values[0], index, count)


def _loader(count: int) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            loaded = builder.load(_address(context, builder, signature, values, count), align=1)
            if array.dtype != types.float32:
                loaded = builder.uitofp(loaded, ir.VectorType(ir.FloatType(), count))
            return builder.extract_element(loaded, ir.IntType(32)(0)) if count == 1 else loaded

        if array.layout == "C" and array.dtype in (types.float32, types.uint8, types.uint16):
            return (types.float32 if count == 1 else Lanes(count))(array, index), generate
        return None

    return load


load1, load4, load16 = _loader(1), _loader(4), _loader(WIDE)


def _gatherer(count: int) -> Any:
    @intrinsic
    def gather(
        typing: Any, array: Any, offset: Any, columns: Any, column_step: Any, rows: Any, row_step: Any
    ) -> Any:
        """In each lane, the element at offset + column · column_step + row · row_step; and any after it."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            def whole(at: int) -> Any:
                return builder.fptosi(values[at], ir.VectorType(ir.IntType(32), rows.count))

            def repeated(at: int) -> Any:
                return repeat(builder, builder.trunc(values[at], ir.IntType(32)), rows.count)

            indices = builder.add(builder.mul(whole(2), repeated(3)), builder.mul(whole(4), repeated(5)))
            runs = []  # neighbours come in one load
            for at in map(ir.IntType(32), range(rows.count)):
                index = builder.zext(builder.extract_element(indices, at), values[1].type)
                place = address(context, builder, array, values[0], builder.add(values[1], index), count)
                runs.append(builder.load(place, align=1))
            while len(runs) > 1:
                order = list(range(2 * runs[0].type.count))
                runs = [shuffle(builder, runs[at], runs[at + 1], order) for at in range(0, len(runs), 2)]
            (loaded,) = runs
            parts = [
                shuffle(builder, loaded, loaded, list(range(at, count * rows.count, count)))
                for at in range(count)
            ]
            if array.dtype != types.float32:
                parts = [builder.uitofp(part, values[2].type) for part in parts]
            return parts[0] if count == 1 else context.make_tuple(builder, signature.return_type, parts)

        result = rows if count == 1 else types.UniTuple(rows, count)
        return result(array, types.intp, columns, types.intp, rows, types.intp), generate

    return gather


gather, gather_pairs, gather_fours = _gatherer(1), _gatherer(2), _gatherer(4)


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, lanes.count), align=4)

    return (types.void(array, index, lanes), generate) if array.dtype == types.float32 else None


def _packer(count: int) -> Any:
    @intrinsic
    def pack(typing: Any, numbers: Any) -> Any:
        """From one number, or from a tuple of one for each lane."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if not isinstance(numbers, types.BaseTuple):
                return _as_lanes(context, builder, values[0], numbers, count)
            lanes = ir.VectorType(ir.FloatType(), count)(ir.Undefined)
            for at, number in enumerate(cgutils.unpack_tuple(builder, values[0], count)):
                number = context.cast(builder, number, numbers[at], types.float32)
                lanes = builder.insert_element(lanes, number, ir.IntType(32)(at))
            return lanes

        return Lanes(count)(numbers), generate

    return pack


lanes4, lanes16 = _packer(4), _packer(WIDE)


@intrinsic
def lane(typing: Any, lanes: Any, index: Any) -> Any:
    return types.float32(lanes, types.intp), lambda context, builder, _, values: builder.extract_element(
        *values
    )


def _reducer(combine: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def reduce(typing: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            left, count = values[0], lanes.count
            while count > 1:
                count //= 2
                halves = (shuffle(builder, left, left, list(range(at, at + count))) for at in (0, count))
                left = combine(builder, *halves)
            return builder.extract_element(left, ir.IntType(32)(0))

        return types.float32(lanes), generate

    return reduce


total = _reducer(lambda builder, a, b: builder.fadd(a, b))
highest = _reducer(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@intrinsic
def interleave(typing: Any, a: Any, b: Any) -> Any:
    """a0 b0 a1 b1 ..., in twice the lanes."""
    order = [at + half for at in range(a.count) for half in (0, a.count)]
    return Lanes(2 * a.count)(a, b), lambda context, builder, _, values: shuffle(
        builder, values[0], values[1], order
    )


def _lanewise(kinds: tuple[Any, ...], operation: Callable[..., Any]) -> Any:
    """The typing of an intrinsic that takes lanes or numbers and works on each lane alone."""
    result = next(kind for kind in kinds if isinstance(kind, Lanes))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return operation(builder, *(_as_lanes(context, builder, *pair, result.count) for pair in operands))

    return result(*map(types.unliteral, kinds)), generate


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return _lanewise(
        (a, b, then, otherwise),
        lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y),
    )


def _function(name: str) -> Any:
    def operation(builder: Any, a: Any) -> Any:
        kind, symbol = ir.FunctionType(a.type, [a.type]), f"llvm.{name}.v{a.type.count}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), [a])

    return intrinsic(lambda typing, a: _lanewise((a,), operation))


root, floor = _function("sqrt"), _function("floor")


@intrinsic
def compress(typing: Any, values: Any, signs: Any) -> Any:
    """The values whose sign lane is not negative, moved to the first lanes; and how many they are."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        lanes, bits = operands[0].type, ir.IntType(values.count)
        kept = builder.fcmp_ordered(">=", operands[1], lanes(None))
        kind, symbol = (
            ir.FunctionType(lanes, [lanes, kept.type, lanes]),
            f"llvm.experimental.vector.compress.v{values.count}f32",
        )
        moved = builder.call(
            cgutils.get_or_insert_function(builder.module, kind, symbol),
            [operands[0], kept, lanes(ir.Undefined)],
        )
        count = builder.zext(builder.ctpop(builder.bitcast(kept, bits)), ir.IntType(64))
        return context.make_tuple(builder, signature.return_type, [moved, count])

    return types.Tuple([values, types.int64])(values, signs), generate


def _define_operator(instruction: str, *symbols: Any) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _lanewise((a, b), lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_CONTRACT))

    def choose(a, b):  # type: ignore[no-untyped-def]  # numba compares this signature with the lambda's
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) or isinstance(b, Lanes) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True, "_nrt": False})(choose)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv)


@inlined
def larger(a: Vector, b: Vector) -> Vector:
    return where_less(a, b, b, a)


@inlined
def smaller(a: Vector, b: Vector) -> Vector:
    return where_less(a, b, a, b)


@inlined
def arctan2(y: Vector, x: Vector) -> Vector:
    """To within 0.002 radians."""
    size_x, size_y = larger(x, 0.0 - x), larger(y, 0.0 - y)
    ratio = smaller(size_x, size_y) / (larger(size_x, size_y) + 1e-30)
    angle = ratio * (math.pi / 4 + (1.0 - ratio) * (0.2447 + 0.0663 * ratio))
    angle = where_less(size_x, size_y, math.pi / 2 - angle, angle)
    angle = where_less(x, 0.0, math.pi - angle, angle)
    return where_less(y, 0.0, 0.0 - angle, angle)
