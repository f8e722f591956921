"""Reads one event straight from the caller's dict. Done in Python, that costs several times the step itself.

These kernels call the interpreter, so only entries that hold the GIL may use them.
"""

from math import nan
from typing import Any

import numba
from llvmlite import ir
from numba.core import types
from numba.core.cgutils import is_null
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from online.kernels.compiler.jit import SIGNATURE_TYPES, inline, kernel
from online.kernels.event import NUMBER_TYPES, Event

DONE, ATTEND, UNREAD = range(3)  # what an entry for one event may answer
_TYPE_COUNT = len(NUMBER_TYPES)
COMPILED = not numba.config.DISABLE_JIT


class _ObjectType(types.Type):
    """Any Python object, borrowed from the caller."""


_OBJECT = SIGNATURE_TYPES["Object"] = _ObjectType("Object")
register_model(_ObjectType)(models.OpaqueModel)
unbox(_ObjectType)(lambda kind, value, unboxing: NativeValue(value))

_dict_size = types.ExternalFunction("PyDict_Size", types.int64(_OBJECT))
_dict_item = types.ExternalFunction("PyDict_GetItemWithError", _OBJECT(_OBJECT, _OBJECT))
_tuple_item = types.ExternalFunction("PyTuple_GetItem", _OBJECT(_OBJECT, types.int64))
_as_double = types.ExternalFunction("PyFloat_AsDouble", types.float64(_OBJECT))
_error = types.ExternalFunction("PyErr_Occurred", _OBJECT())
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())


@intrinsic
def _is_none(typing_context: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.icmp_unsigned("==", arguments[0], context.get_python_api(builder).borrow_none())

    return types.boolean(value), generate


@intrinsic
def _is_null(typing_context: Any, value: Any) -> Any:
    return types.boolean(value), lambda context, builder, signature, arguments: is_null(builder, arguments[0])


@intrinsic
def _type_address(typing_context: Any, value: Any) -> Any:
    """`id(type(value))`. It is the last word of an object's header."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        header = builder.bitcast(arguments[0], word.as_pointer())
        return builder.load(builder.gep(header, [word(object.__basicsize__ // 8 - 1)]))

    return types.int64(value), generate


@inline
def _is_plain_number(event: Event, value: Any) -> bool:
    """Other types may convert to a float too, as text, a date or a complex number does. Python judges those."""
    kind = _type_address(value)
    for i in range(_TYPE_COUNT):  # noqa: SIM110  (numba has no generators)
        if kind == event.number_types[i]:
            return True
    return False


@inline
def _number(event: Event, value: Any) -> tuple[float, bool]:
    if _is_none(value):
        return nan, True
    if _is_null(value) or not _is_plain_number(event, value):  # null is an absent key
        return nan, False
    number = _as_double(value)
    if number == -1 and not _is_null(_error()):
        _clear_error()
        return nan, False
    return number, True


@kernel
def read_features(event: Event, fields: Any, count: int, x: Any) -> bool:
    """Fill `event.values` from a dict that holds a number for each of the `count` fields, and nothing else.

    False means that Python must look at the event. It then fills `event` itself, and passes None for `fields`.
    """
    if not COMPILED:
        return fields is None
    if _is_none(fields):
        return True
    if (0 if _is_none(x) else _dict_size(x)) != count:
        _clear_error()  # set if x is no dict
        return False
    for j in range(count):
        event.values[j], found = _number(event, _dict_item(x, _tuple_item(fields, j)))
        if not found:
            _clear_error()  # set if a key's comparison raised
            return False
    return True


@inline
def read_labels(event: Event, fields: Any, y: Any, given: Any, time: float) -> bool:
    if not COMPILED or _is_none(fields):
        return True
    event.y, y_found = _number(event, y)
    event.given, given_found = _number(event, given)
    event.time = time
    return y_found and given_found
