"""Reads one event straight from the caller's dict. Done in Python, that costs several times the step itself.

These kernels call the interpreter, so only entries that hold the GIL may use them.
"""

from math import nan
from typing import Any

import numba
from numba.core import types
from numba.core.cgutils import is_null
from numba.extending import NativeValue, intrinsic, models, register_model, unbox

from online.kernels.compiler.jit import SIGNATURE_TYPES, inline, kernel
from online.kernels.event import Event

DONE, ATTEND, UNREAD = range(3)  # what an entry for one event may answer
COMPILED = not numba.config.DISABLE_JIT


class _ObjectType(types.Type):
    """Any Python object, borrowed from the caller."""


_OBJECT = SIGNATURE_TYPES["Object"] = _ObjectType("Object")
register_model(_ObjectType)(models.OpaqueModel)
unbox(_ObjectType)(lambda kind, value, unboxing: NativeValue(value))

_dict_size = types.ExternalFunction("PyDict_Size", types.int64(_OBJECT))
_dict_item = types.ExternalFunction("PyDict_GetItem", _OBJECT(_OBJECT, _OBJECT))
_tuple_item = types.ExternalFunction("PyTuple_GetItem", _OBJECT(_OBJECT, types.int64))
_is_sequence = types.ExternalFunction("PySequence_Check", types.int32(_OBJECT))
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


@inline
def _number(value: Any) -> tuple[float, bool]:
    if _is_none(value):
        return nan, True
    if _is_null(value) or _is_sequence(
        value
    ):  # an absent key; or text or an array, which might pass for a number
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
        event.values[j], found = _number(_dict_item(x, _tuple_item(fields, j)))
        if not found:
            return False
    return True


@inline
def read_labels(event: Event, fields: Any, y: Any, given: Any, time: float) -> bool:
    if not COMPILED or _is_none(fields):
        return True
    event.y, y_found = _number(y)
    event.given, given_found = _number(given)
    event.time = time
    return y_found and given_found
