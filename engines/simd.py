"""A vector of 16 floats, for compiled code.

LLVM maps it onto whatever the processor has: one AVX-512 register, two of AVX2, or four of SSE or
NEON. Vectors take +, − and ×, with each other or with a number, and a product and a sum fuse where
the processor can do that. `load` and `store` treat any contiguous float32 array as flat, and check
no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from engines.arrays import LANES, Floats
from engines.jit import helper

Vector: TypeAlias = Any  # it exists only in compiled code

_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FLOAT_BYTES = 4


class _VectorType(types.Type):  # type: ignore[misc]
    pass


_VECTOR = _VectorType("Vector")
register_model(_VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_VECTOR)
)


def _lanes(*numbers: int) -> Any:
    return ir.Constant(ir.VectorType(ir.IntType(32), LANES), list(numbers))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Generates `value` as a vector. A number goes into every lane."""
    if kind == _VECTOR:
        return value
    number, empty = context.cast(builder, value, kind, types.float32), _LLVM_VECTOR(None)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, _lanes(*[0] * LANES))


def _define_operator(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        pairs = zip(operands, signature.args, strict=True)
        left, right = (_as_vector(context, builder, *pair) for pair in pairs)
        return getattr(builder, instruction)(left, right, flags=["contract"])

    type_callable(symbol)(lambda _: lambda left, right: _VECTOR if right == _VECTOR else None)
    for left in (_VectorType, types.Number):
        lower_builtin(symbol, left, _VectorType)(generate)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    """Generates the address of the vector that starts at a flat `index` of `array`."""
    assert kind.layout == "C" and kind.dtype == types.float32
    data = context.make_array(kind)(context, builder, array).data
    return builder.gep(data, [index], inbounds=True)


def _load(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        pointer = _pointer(context, builder, array, *operands)
        return builder.load(builder.bitcast(pointer, _LLVM_VECTOR.as_pointer()), align=_FLOAT_BYTES)

    return _VECTOR(array, types.intp), generate


def _broadcast(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        number = builder.load(_pointer(context, builder, array, *operands))
        return _as_vector(context, builder, number, types.float32)

    return _VECTOR(array, types.intp), generate


def _store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        pointer = _pointer(context, builder, array, *operands[:2])
        builder.store(
            operands[2], builder.bitcast(pointer, _LLVM_VECTOR.as_pointer()), _FLOAT_BYTES
        )

    return types.void(array, types.intp, _VECTOR), generate


def _repeat(typing_context: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return _as_vector(context, builder, operands[0], number)

    return _VECTOR(number), generate


def _at_least(typing_context: Any, vector: Any, floor: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        value, lowest = operands[0], _as_vector(context, builder, operands[1], floor)
        return builder.select(builder.fcmp_ordered("<", value, lowest), lowest, value)

    return _VECTOR(_VECTOR, floor), generate


def _total(typing_context: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        sums, distance = operands[0], LANES
        while distance := distance // 2:
            partners = _lanes(*(lane ^ distance for lane in range(LANES)))
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, cgutils.int32_t(0))

    return types.float32(_VECTOR), generate


load: Callable[[Floats, int], Vector] = intrinsic(_load)  # the 16 floats from an index on
broadcast: Callable[[Floats, int], Vector] = intrinsic(_broadcast)  # one float, in every lane
store: Callable[[Floats, int, Vector], None] = intrinsic(_store)
repeat: Callable[[float], Vector] = intrinsic(_repeat)  # a number, in every lane
at_least: Callable[[Vector, Vector], Vector] = intrinsic(_at_least)  # the maximum; a NaN stays one
total: Callable[[Vector], float] = intrinsic(_total)  # the sum of the lanes


@helper
def copy(source: Floats, start: int, target: Floats, to: int, length: int) -> None:
    """Copies `length` floats, a multiple of LANES, between these flat indices."""
    for lane in range(0, length, LANES):
        store(target, to + lane, load(source, start + lane))
