"""Teaches numba the records of `records.py`. In compiled code a record is one pointer."""

import ctypes
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin, lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import models, register_model, type_callable

_WORD = ir.DoubleType()
_INTEGER = ir.IntType(64)
_ELEMENTS = {"f8": types.float64, "i8": types.int64, "f4": types.float32}
_POINTER = types.CPointer(types.float64)


class RecordType(types.Type):
    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"{record.__module__}.{record.__qualname__}")


class MatrixType(types.Type):
    def __init__(self, row: types.CPointer) -> None:
        self.row = row
        super().__init__(f"RecordMatrix({row.dtype})")


@register_model(RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: RecordType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@register_model(MatrixType)
class _MatrixModel(models.StructModel):
    def __init__(self, manager: Any, kind: MatrixType) -> None:
        super().__init__(manager, kind, [("data", kind.row), ("length", types.int64)])


def _type_of(field: Any) -> types.Type:
    if field.nested:
        return RecordType(field.kind)
    element = _ELEMENTS[field.dtype]
    if field.shape:
        return types.CPointer(element) if len(field.shape) == 1 else MatrixType(types.CPointer(element))
    return element


def _address(builder: Any, record: Any, offset: int, integer: bool = False) -> Any:
    address = builder.gep(record, [_INTEGER(offset)], inbounds=True)
    return builder.bitcast(address, _INTEGER.as_pointer()) if integer else address


@infer_getattr
class _Attributes(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, kind: RecordType, name: str) -> types.Type | None:
        field = kind.record.FIELDS.get(name)
        return field and _type_of(field)


@lower_getattr_generic(RecordType)
def _get(context: Any, builder: Any, kind: RecordType, record: Any, name: str) -> Any:
    field = kind.record.FIELDS[name]
    data = _address(builder, record, field.offset, field.kind is int)
    if field.kind in (int, float):
        return builder.load(data)
    if field.sized or field.condition:
        data = builder.gep(data, [builder.load(_address(builder, record, field.offset, True))], inbounds=True)
    if field.shape:
        data = builder.bitcast(data, context.get_value_type(_ELEMENTS[field.dtype]).as_pointer())
    if len(field.shape) < 2:
        return data
    matrix = cgutils.create_struct_proxy(_type_of(field))(context, builder)
    matrix.data = data
    if field.sized:
        matrix.length = builder.load(_address(builder, record, field.offset + 1, True))
    else:
        matrix.length = _INTEGER(field.shape[1])
    return matrix._getvalue()


@lower_setattr_generic(RecordType)
def _set(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    field = signature.args[0].record.FIELDS[name]
    value = context.cast(builder, arguments[1], signature.args[1], _type_of(field))
    builder.store(value, _address(builder, arguments[0], field.offset, field.kind is int))


@infer_global(operator.getitem)
class _Rows(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return arguments[0].row(arguments[0], types.int64) if isinstance(arguments[0], MatrixType) else None


@lower_builtin(operator.getitem, MatrixType, types.Integer)
def _row(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=arguments[0])
    return builder.gep(matrix.data, [builder.mul(matrix.length, arguments[1])], inbounds=True)


def register(record: Any) -> None:
    """Let compiled code view an array of words as `record`."""
    kind = RecordType(record)
    type_callable(record)(lambda context: lambda words: kind)

    @lower_builtin(record, types.Array)
    def view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(signature.args[0])(context, builder, arguments[0]).data

    lower_builtin(record, types.CPointer)(lambda context, builder, signature, arguments: arguments[0])


def words_at(address: int, count: int) -> Any:
    """The words at a memory address. A fleet's batch finds its streams this way."""
    return np.ctypeslib.as_array((ctypes.c_double * count).from_address(int(address)))


@type_callable(words_at)
def _type_words_at(context: Any) -> Any:
    return lambda address, count: _POINTER


@lower_builtin(words_at, types.Integer, types.Integer)
def _lower_words_at(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.inttoptr(arguments[0], _WORD.as_pointer())
