"""Four numbers at a time, for loops too short for the compiler to vectorise well.

Sized arrays are padded with zeros to whole lanes, so a loop may run over `range(0, width, LANES)`. Lanes take
+, −, *, / and comparisons, with each other or with a number, and `abs`. With the JIT off they are arrays.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import models, register_model

from online.kernels.compiler.jit import inline

LANES = 4


def load(vector: Any, at: int) -> Any:
    """From a `Vector`, or from `Singles`."""
    return vector[at : at + LANES].astype(float)


def load_singly(vector: Any, at: int) -> Any:
    """`load`, for numbers that were just stored one at a time. A wide read of those stalls the processor."""
    return load(vector, at)


def store(vector: Any, at: int, lanes: Any) -> None:
    vector[at : at + LANES] = lanes


def add_product(total: Any, left: Any, right: Any) -> Any:
    """One instruction where the processor has it. Unlike fastmath's, it rounds the same wherever it is inlined."""
    return total + left * right


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(condition, chosen, otherwise)


def lane(lanes: Any, index: int) -> float:
    return lanes[index]


def join(first: float, second: float, third: float, fourth: float) -> Any:
    return np.array([first, second, third, fourth])


@inline
def total_of(lanes: Any) -> float:
    return (lane(lanes, 0) + lane(lanes, 1)) + (lane(lanes, 2) + lane(lanes, 3))


@inline
def least_of(lanes: Any) -> float:
    return min(min(lane(lanes, 0), lane(lanes, 1)), min(lane(lanes, 2), lane(lanes, 3)))


@inline
def lesser(left: Any, right: Any) -> Any:
    return where(left < right, left, right)


@inline
def greater(left: Any, right: Any) -> Any:
    return where(left > right, left, right)


def any_of(condition: Any) -> bool:
    return bool(condition.any())


def root(lanes: Any) -> Any:
    return np.sqrt(lanes)


def binary_exponent(lanes: Any) -> Any:
    """floor(log2) of positive, normal numbers."""
    return np.frexp(lanes)[1] - 1.0


def two_to(lanes: Any) -> Any:
    """For whole numbers from −1022 to 1023."""
    return np.exp2(lanes)


class _LanesType(types.Type):
    def __init__(self, name: str, element: ir.Type) -> None:
        self.vector = ir.VectorType(element, LANES)
        super().__init__(name)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


NUMBERS, FLAGS = _LanesType("Lanes", ir.DoubleType()), _LanesType("LaneFlags", ir.IntType(1))
_INDEX = ir.IntType(32)


def _spread(context: Any, builder: Any, kind: types.Type, value: Any) -> Any:
    if isinstance(kind, _LanesType):
        return value
    first = builder.insert_element(
        NUMBERS.vector(None), context.cast(builder, value, kind, types.float64), _INDEX(0)
    )
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, LANES)(None))


def _define(function: Any, result: types.Type, generate: Callable[..., Any], *forms: tuple[Any, ...]) -> None:
    """`generate` takes a builder and the arguments. A number that stands for lanes reaches it spread over them."""

    class Typing(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            fits = any(
                len(form) == len(arguments) and all(map(isinstance, arguments, form)) for form in forms
            )
            return result(*arguments) if fits else None

    infer_global(function, types.Function(Typing))
    for form in forms:

        def lower(context: Any, builder: Any, signature: Any, values: Any, form: Any = form) -> Any:
            triples = zip(form, signature.args, values, strict=True)
            return generate(
                builder, *(_spread(context, builder, k, v) if f is types.Number else v for f, k, v in triples)
            )

        lower_builtin(function, *form)(lower)


def _pointer(builder: Any, vector: Any, at: Any) -> Any:
    lanes = ir.VectorType(vector.type.pointee, LANES)
    return builder.bitcast(builder.gep(vector, [at], inbounds=True), lanes.as_pointer())


def _load(builder: Any, vector: Any, at: Any) -> Any:
    lanes = builder.load(_pointer(builder, vector, at), align=4)
    return lanes if lanes.type == NUMBERS.vector else builder.fpext(lanes, NUMBERS.vector)


def _store(builder: Any, vector: Any, at: Any, lanes: Any) -> Any:
    pointer = _pointer(builder, vector, at)
    kept = pointer.type.pointee
    builder.store(lanes if kept == lanes.type else builder.fptrunc(lanes, kept), pointer, align=4)
    return cgutils.voidptr_t(None)


def _builtin(name: str) -> Callable[..., Any]:
    def generate(builder: Any, *lanes: Any) -> Any:
        kind = ir.FunctionType(NUMBERS.vector, [NUMBERS.vector] * len(lanes))
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v4f64"), lanes[::-1]
        )

    return generate


def _comparison(sign: str) -> Callable[..., Any]:
    compare = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, left, right: compare(builder, sign, left, right)


def _join(builder: Any, *numbers: Any) -> Any:
    lanes = NUMBERS.vector(None)
    for index, number in enumerate(numbers):
        lanes = builder.insert_element(lanes, number, _INDEX(index))
    return lanes


def _load_singly(builder: Any, vector: Any, at: Any) -> Any:
    # Atomic only so that the compiler does not merge the reads again.
    places = (builder.gep(vector, [builder.add(at, at.type(index))]) for index in range(LANES))
    return _join(builder, *(builder.load_atomic(place, "unordered", 8) for place in places))


def _any(builder: Any, flags: Any) -> Any:
    return cgutils.is_not_null(builder, builder.bitcast(flags, ir.IntType(LANES)))


_BITS, _SMALL = ir.VectorType(ir.IntType(64), LANES), ir.VectorType(_INDEX, LANES)
_MANTISSA_BITS, _BIAS = _BITS([52] * LANES), _SMALL([1023] * LANES)


def _binary_exponent(builder: Any, lanes: Any) -> Any:
    biased = builder.trunc(builder.lshr(builder.bitcast(lanes, _BITS), _MANTISSA_BITS), _SMALL)
    return builder.sitofp(builder.sub(biased, _BIAS), NUMBERS.vector)


def _two_to(builder: Any, lanes: Any) -> Any:
    biased = builder.zext(builder.add(builder.fptosi(lanes, _SMALL), _BIAS), _BITS)
    return builder.bitcast(builder.shl(biased, _MANTISSA_BITS), NUMBERS.vector)


_ONE, _PLACE = (_LanesType,), (types.CPointer, types.Integer)
_PAIRS = (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)

_define(load, NUMBERS, _load, _PLACE)
_define(load_singly, NUMBERS, _load_singly, _PLACE)
_define(store, types.none, _store, (*_PLACE, _LanesType), (*_PLACE, types.Number))
_define(where, NUMBERS, ir.IRBuilder.select, *(_ONE + pair for pair in (*_PAIRS, (types.Number,) * 2)))
_define(lane, types.float64, ir.IRBuilder.extract_element, (_LanesType, types.Integer))
_define(join, NUMBERS, _join, (types.Float,) * LANES)
_define(any_of, types.boolean, _any, _ONE)
_define(root, NUMBERS, _builtin("sqrt"), _ONE)
_define(binary_exponent, NUMBERS, _binary_exponent, _ONE)
_define(two_to, NUMBERS, _two_to, _ONE)
_define(add_product, NUMBERS, _builtin("fmuladd"), *(_ONE + pair for pair in _PAIRS))
_define(abs, NUMBERS, _builtin("fabs"), _ONE)
for _name, _instruction in (("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv")):
    _define(getattr(operator, _name), NUMBERS, getattr(ir.IRBuilder, _instruction), *_PAIRS)
for _name, _sign in (("lt", "<"), ("gt", ">"), ("eq", "=="), ("ne", "!=")):
    _define(getattr(operator, _name), FLAGS, _comparison(_sign), *_PAIRS)
