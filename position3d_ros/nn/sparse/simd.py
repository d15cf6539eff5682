"""This module gives numba a SIMD vector of sixteen floats, which LLVM maps onto AVX2, AVX-512 or NEON registers.

Arrays are float32 and contiguous, and `at` is a flat index that is not checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

SIMD_WIDTH = 16
_VECTOR = ir.VectorType(ir.FloatType(), SIMD_WIDTH)


class _SimdVector(types.Type):
    pass


_simd_vector = _SimdVector("simd_vector")
register_model(_SimdVector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """array[at : at + SIMD_WIDTH]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return _simd_vector(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, at: Any, values: Any) -> Any:
    """array[at : at + SIMD_WIDTH] = values."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(address, _VECTOR.as_pointer()), align=4)

    return types.void(array, types.intp, _simd_vector), emit


@intrinsic
def multiply_add(_: Any, array: Any, at: Any, values: Any, total: Any) -> Any:
    """array[at] * values + total."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(ir.IntType(32), SIMD_WIDTH), None)
        scalar = builder.load(_address(context, builder, signature, arguments))
        first = builder.insert_element(ir.Constant(_VECTOR, None), scalar, ir.IntType(32)(0))
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{SIMD_WIDTH}f32")
        return builder.call(fused, [builder.shuffle_vector(first, first, zeros), *arguments[2:]])

    return _simd_vector(array, types.intp, _simd_vector, _simd_vector), emit
