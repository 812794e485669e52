"""Compiles Python to machine code with Numba, and caches the result on disk.

A `kernel` is a compiled function that Python calls. A `helper` is inlined into the kernels that
call it. Every use of Numba's low-level and private API is in this file and in `simd`, which is why
pyproject.toml pins Numba's version closely.
"""

import functools
import hashlib
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array

from engines.arrays import CACHE_LINE_BYTES

F = TypeVar("F", bound=Callable[..., Any])

# Compiled code never allocates, so it can do without reference counts: they cost two atomic
# operations for each array in each call. Nothing calls it as a C function.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_ADDRESSES: dict[tuple[Any, bytes], int] = {}  # by kernel and types of arguments


def kernel(function: F) -> F:
    """Compiles an entry point, which Python calls, and caches it on disk."""
    return _compile(function)


def summing_kernel(function: F) -> F:
    """Compiles a kernel that may add floats in any order, so that its sums are vectorised."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def calling_kernel(function: F) -> F:
    """Compiles a kernel that may call Python, in a `numba.objmode` block."""
    return _compile(function, _nrt=True)


def helper(function: F) -> F:
    """Marks a function that is compiled into the kernels that call it."""
    options = _OPTIONS | {"forceinline": True, "pipeline_class": _HelperCompiler}
    return cast(F, register_jitable(**options)(function))


class _HelperCompiler(Compiler):  # type: ignore[misc]
    """Numba's compiler, writing to a _HelperLibrary."""

    def compile_extra(self, function: Any) -> Any:
        self.state.library = _HelperLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _HelperLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A helper's LLVM code, which is optimised only as part of the kernels that link it.

    Numba would also optimise each helper alone and make machine code of it, which nothing runs.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),  # a kernel may link it more than once
            (self._final_module, "available_externally"),  # no machine code is made of these
        ):
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


def _compile(function: F, **options: Any) -> F:
    dispatcher = numba.njit(**_OPTIONS | options)(function)
    try:
        dispatcher._cache = _KernelCache(function)  # beside the source, or in the user's folder
    except RuntimeError:
        _warn_of_no_cache()
    return cast(F, dispatcher)


@functools.cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "There is nowhere to keep compiled code, so every process compiles it again. "
        "Set NUMBA_CACHE_DIR to a folder that can be written."
    )


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, keyed on everything that is compiled into a kernel.

    Numba only notices edits to a kernel's own file, though helpers and constants from other files
    are compiled into it.
    """

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Set here and not at decoration, when the module has not yet defined all its constants.
        self._cache_file._source_stamp = _cache_key(self._py_func.__module__)
        return super().load_overload(signature, context)


@functools.cache
def _cache_key(module_name: str) -> str:
    """Hashes all the compiled code, and the constants that this module's kernels can reach.

    A file with no compiled code counts only by the values that compiled code imports from it, so
    any other edit to such a file recompiles nothing.
    """
    digest = hashlib.sha256(b"".join(_compiled_sources().values()))
    modules = [sys.modules[module_name]]
    for module in modules:  # the list grows, with the compiled modules that these ones import
        for name, value in sorted(vars(module).items()):
            if name.startswith("__"):
                continue
            digest.update(b"".join(_constant_bytes(value)))
            is_module = isinstance(value, ModuleType)
            origin = value if is_module else sys.modules.get(getattr(value, "__module__", ""))
            path = getattr(origin, "__file__", None)
            if origin and origin not in modules and path in _compiled_sources():
                modules.append(origin)
    return digest.hexdigest()


@functools.cache
def _compiled_sources() -> dict[str, bytes]:
    """Returns the text of this file and of each file in the package that imports it, by path."""
    sources = {str(path): path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))}
    marker = f"from {__name__} import".encode()
    return {path: text for path, text in sources.items() if marker in text or path == __file__}


def _constant_bytes(value: object) -> Iterator[bytes]:
    """Yields what Numba would freeze of a global: a number, text, array or a tuple's layout."""
    if isinstance(value, int | float | str | np.generic):
        yield f"{value!r},".encode()
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, tuple):
        for item in value:
            yield from _constant_bytes(item)
    elif isinstance(value, type) and issubclass(value, tuple):
        yield from _constant_bytes(getattr(value, "_fields", ()))
    elif isinstance(value, ModuleType) and value.__name__.startswith(f"{__package__}."):
        for name, item in sorted(vars(value).items()):  # it may be read as `module.CONSTANT`
            if name.isupper():
                yield from _constant_bytes(item)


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


def address_for(function: Any, *arguments: Any) -> int:
    """Compiles a kernel for arguments of the same types as these, and returns its address."""
    key = function, compute_fingerprint(arguments)  # far quicker than working out their types
    if key not in _ADDRESSES:
        signature = types.void(*map(numba.typeof, arguments))
        _ADDRESSES[key] = address_of(function, signature)
    return _ADDRESSES[key]


def caller(signature: Any) -> Callable[..., Any]:
    """Returns `call(address, arguments)`, with which compiled code runs a kernel by its address.

    Search is thus compiled and cached once, whatever the game, and an address passes from Python
    as cheaply as any integer.
    """

    def typed_call(typing_context: Any, address: Any, arguments: Any) -> Any:
        return _call_as(signature)

    return cast(Callable[..., Any], intrinsic(typed_call))


def _call(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Types and generates the code of `call`."""
    return _call_as(types.void(*arguments))


def _call_as(signature: Any) -> Any:
    """Types and generates a call by address of a kernel that has this signature."""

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

    return signature.return_type(types.int64, types.Tuple(signature.args)), generate


def _scratch(typing_context: Any, size: Any, dtype: Any) -> Any:
    """Types and generates the code of `scratch`."""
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
        data.align = CACHE_LINE_BYTES
        cgutils.memset(builder, data, builder.mul(length, itemsize), 0)
        array = context.make_array(array_type)(context, builder)
        populate_array(array, data, [length], [itemsize], itemsize, meminfo=None)
        return array._getvalue()

    return array_type(size, dtype), generate


def _clear(typing_context: Any, array: Any) -> Any:
    """Types and generates the code of `clear`."""

    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        target = context.make_array(array)(context, builder, operands[0])
        cgutils.memset(builder, target.data, builder.mul(target.nitems, target.itemsize), 0)

    return (types.void(array), generate) if array.layout == "C" else None


def _bit_count(operation: str) -> Callable[[Any], int]:
    """Returns an intrinsic for LLVM's `cttz` or `ctpop` on a 64-bit integer."""

    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        if operation == "cttz":
            return builder.cttz(operands[0], cgutils.false_bit)
        return builder.ctpop(operands[0])

    def count(typing_context: Any, bits: Any) -> Any:
        return types.int64(types.int64), generate

    return cast(Callable[[Any], int], intrinsic(count))


# scratch(SIZE, dtype) is a zeroed array on the stack. It must not outlive the calling function.
scratch: Callable[[int, Any], Any] = intrinsic(prefer_literal=True)(_scratch)
clear: Callable[[Any], None] = intrinsic(_clear)  # fills a contiguous array with zeros
# call(address, arguments) runs a kernel that returns nothing, by its `address_for` such arguments.
call: Callable[[int, tuple[Any, ...]], None] = intrinsic(_call)
lowest_bit = _bit_count("cttz")  # the index of the lowest bit that is set
count_bits = _bit_count("ctpop")
