"""How Python becomes machine code here. Every use of Numba's low-level API is in this file."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code never allocates, so it can do without reference counts: they cost two atomic
# operations for each array in each call.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def kernel(function: F) -> F:
    """Compiles an entry point, which Python calls, and caches it on disk."""
    return _cached(function)


def summing_kernel(function: F) -> F:
    """A kernel that may add floats in any order, so that its sums become vector instructions."""
    return _cached(function, fastmath={"reassoc", "contract", "nsz"})


def calling_kernel(function: F) -> F:
    """A kernel that may call Python, in a `numba.objmode` block."""
    return _cached(function, _nrt=True)


def _cached(function: F, **options: Any) -> F:
    dispatcher = numba.njit(**_OPTIONS | options)(function)
    try:
        dispatcher.enable_caching()  # beside the source, or else in the user's cache folder
    except RuntimeError:  # neither can be written
        return cast(F, dispatcher)
    # Numba only notices edits to a kernel's own file, though helpers and constants from other
    # files are compiled into it.
    index = dispatcher._cache._cache_file
    index._source_stamp = (index._source_stamp, _engine_digest())
    return cast(F, dispatcher)


def helper(function: F) -> F:
    """Marks a function that is compiled into the kernels that call it."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))


@functools.cache
def _engine_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()


def address_of(function: Any, signature: Any) -> int:
    """Compiles a kernel for this signature, and returns where its code starts."""
    function.compile(signature.args)
    result = function.overloads[signature.args]
    if types.unliteral(result.signature.return_type) != signature.return_type:
        raise TypeError(
            f"{function.__name__} returns {result.signature.return_type}, "
            f"not {signature.return_type}"
        )
    return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))


def caller(signature: Any) -> Callable[..., Any]:
    """Returns `call(address, arguments)`, with which compiled code runs a kernel by its address.

    Search is thus compiled and cached once, whatever the game, and an address passes from Python
    as cheaply as any integer.
    """

    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        address, arguments = operands
        shape = context.call_conv.get_function_type(signature.return_type, signature.args)
        status, result = context.call_conv.call_function(
            builder,
            builder.inttoptr(address, shape.as_pointer()),
            signature.return_type,
            signature.args,
            cgutils.unpack_tuple(builder, arguments),
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    def call(typing_context: Any, address: Any, arguments: Any) -> Any:
        return signature.return_type(types.int64, types.Tuple(signature.args)), generate

    return cast(Callable[..., Any], intrinsic(call))


def _scratch(typing_context: Any, size: Any, dtype: Any) -> Any:
    if not isinstance(size, types.IntegerLiteral):
        return None
    array_type = types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        element = context.get_data_type(array_type.dtype)
        length, itemsize = (
            context.get_constant(types.intp, number)
            for number in (size.literal_value, context.get_abi_sizeof(element))
        )
        data = cgutils.alloca_once(builder, element, size=size.literal_value)
        cgutils.memset(builder, data, builder.mul(length, itemsize), 0)
        array = context.make_array(array_type)(context, builder)
        populate_array(array, data, [length], [itemsize], itemsize, meminfo=None)
        return array._getvalue()

    return array_type(size, dtype), generate


def _bit_count(operation: str) -> Callable[[Any], int]:
    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        if operation == "cttz":
            return builder.cttz(operands[0], cgutils.false_bit)
        return builder.ctpop(operands[0])

    def count(typing_context: Any, bits: Any) -> Any:
        return types.int64(types.int64), generate

    return cast(Callable[[Any], int], intrinsic(count))


# scratch(SIZE, dtype) is a zeroed array on the stack. It must not outlive the calling function.
scratch: Callable[[int, Any], Any] = intrinsic(prefer_literal=True)(_scratch)
lowest_bit = _bit_count("cttz")  # the index of the lowest bit that is set
count_bits = _bit_count("ctpop")
