"""The user's columns as a bucket takes them, and our models as Spark types."""

from dataclasses import dataclass
from functools import reduce
from math import inf
from operator import and_
from typing import Any

from pydantic import BaseModel
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from online.features.schema import MAX_TEXT
from online.tracking.fleet.roster import MAX_KEY

_NUMBERS = T.NumericType, T.BooleanType
_INSTANTS = T.TimestampType, T.TimestampNTZType
_TIMES = *_INSTANTS, T.DateType
_SCALARS = {"integer": "bigint", "number": "double", "boolean": "boolean", "string": "string"}


def quoted(name: str) -> str:
    """So that a dot in a name does not mean a nested field."""
    return "`{}`".format(name.replace("`", "``"))


@dataclass(frozen=True)
class Roles:
    key: str
    order: str
    target: str
    features: tuple[str, ...]
    prediction: str | None
    time: str | None
    model_version: str | None
    shadows: tuple[str, ...]
    keep: tuple[str, ...]

    @property
    def shown(self) -> list[str]:
        """The input columns that the output repeats."""
        return list(dict.fromkeys([self.key, self.order, self.target, *self.keep]))


def _typed(rows: DataFrame, role: str, name: str, kinds: Any, wanted: str) -> tuple[Column, T.DataType]:
    if name not in rows.columns:
        raise ValueError(f"the {role} column {name!r} is not among {rows.columns}")
    kind = rows.schema[name].dataType
    if not isinstance(kind, kinds):
        raise TypeError(f"the {role} column {name!r} must hold {wanted}, not {kind.simpleString()}; cast it")
    return F.col(quoted(name)), kind


def _microseconds(column: Column, kind: T.DataType) -> Column:
    """As in a `Fleet`, a time without a zone is taken as it reads, whatever the session's zone."""
    if isinstance(kind, T.TimestampType):
        return F.unix_micros(column)
    return F.timestamp_diff("MICROSECOND", _epoch(), column.cast("timestamp_ntz"))


def _epoch() -> Column:
    return F.lit("1970-01-01").cast("timestamp_ntz")


def prepared(rows: DataFrame, roles: Roles, buckets: int) -> DataFrame:
    """Columns with fixed names and plain types, which come through pandas unchanged."""
    key = _typed(rows, "key", roles.key, (T.StringType, T.IntegralType), "text or integers")[0].cast("string")
    order, kind = _typed(rows, "order", roles.order, (T.NumericType, *_TIMES), "numbers or times")
    time = roles.time
    if isinstance(kind, _TIMES):
        order, time = _microseconds(order, kind), time or roles.order
    else:
        order = order.cast("bigint" if isinstance(kind, T.IntegralType) else "double")

    # A row that a fleet refused would fail its micro-batch, and again after every restart.
    checks = [F.length(key).between(1, MAX_KEY), F.abs(order.cast("double")) < inf]
    inputs = {"y": _typed(rows, "target", roles.target, _NUMBERS, "numbers")[0].cast("double")}
    if roles.prediction:
        inputs["given"] = _typed(rows, "prediction", roles.prediction, _NUMBERS, "numbers")[0].cast("double")
    if time:
        kinds = T.NumericType, T.StringType, *_TIMES
        column, kind = _typed(rows, "time", time, kinds, "times, Unix times or ISO 8601 text")
        if isinstance(kind, _TIMES):
            column = _microseconds(column, kind) / 1e6
        inputs["time"] = column if isinstance(kind, T.StringType) else column.cast("double")
    if roles.model_version:
        column, _ = _typed(rows, "model_version", roles.model_version, T.AtomicType, "text or numbers")
        inputs["version"] = column.cast("string")
    for place, name in enumerate(roles.features):
        column, kind = _typed(rows, "feature", name, (T.StringType, *_NUMBERS), "numbers or text")
        if isinstance(kind, T.StringType):
            checks.append(column.isNull() | (F.length(column) <= MAX_TEXT))
        inputs[f"x{place}"] = column if isinstance(kind, T.StringType) else column.cast("double")
    for place, name in enumerate(roles.shadows):
        inputs[f"shadow{place}"] = _typed(rows, "shadow", name, _NUMBERS, "numbers")[0].cast("double")
    shown = {}
    for place, name in enumerate(roles.shown):
        column, kind = _typed(rows, "kept", name, T.AtomicType, "plain values")
        if isinstance(kind, _INSTANTS):  # pandas has no year 9999, and confuses the hour that clocks repeat
            column, kind = _microseconds(column, kind), T.LongType()
        if isinstance(kind, T.LongType):  # beside a null, pandas would round it to a float
            shown[f"shown{place}_present"], column = column.isNotNull(), F.coalesce(column, F.lit(0))
        shown[f"shown{place}"] = column

    valid = F.coalesce(reduce(and_, checks), F.lit(False))
    # Equal orders need a rule that a retry repeats, and that does not sort by the target.
    tie = F.xxhash64(*inputs.values())
    return rows.select(
        F.pmod(F.xxhash64(key), F.lit(buckets)).cast("int").alias("bucket"),
        key.alias("key"),
        F.when(valid, order).otherwise(0).alias("order"),
        tie.alias("tie"),
        valid.alias("valid"),
        *(column.alias(name) for name, column in (inputs | shown).items()),
    )


def restored(rows: DataFrame, roles: Roles) -> list[Column]:
    """The shown columns of `prepared`, as they came in `rows`."""
    columns = []
    for place, name in enumerate(roles.shown):
        column, kind = F.col(f"shown{place}"), rows.schema[name].dataType
        if isinstance(kind, (T.LongType, *_INSTANTS)):
            column = F.when(F.col(f"shown{place}_present"), column)
        if isinstance(kind, T.TimestampType):
            column = F.timestamp_micros(column)
        elif isinstance(kind, T.TimestampNTZType):
            column = F.timestamp_add("MICROSECOND", column, _epoch())
        columns.append(column.alias(name))
    return columns


def spark_type(model: type[BaseModel]) -> str:
    """The type, in DDL, into which `from_json` reads the model's JSON."""
    schema = model.model_json_schema(mode="serialization")
    return _ddl(schema, schema.get("$defs", {}))


def _ddl(schema: dict[str, Any], models: dict[str, Any]) -> str:
    if "$ref" in schema:
        return _ddl(models[schema["$ref"].rpartition("/")[2]], models)
    if "anyOf" in schema:
        return _ddl(next(choice for choice in schema["anyOf"] if choice.get("type") != "null"), models)
    if "properties" in schema:
        fields = (f"{quoted(name)}:{_ddl(field, models)}" for name, field in schema["properties"].items())
        return f"struct<{','.join(fields)}>"
    if schema["type"] == "object":
        return f"map<string,{_ddl(schema['additionalProperties'], models)}>"
    if schema["type"] == "array":
        return f"array<{_ddl(schema.get('items') or schema['prefixItems'][0], models)}>"
    return "timestamp" if schema.get("format") == "date-time" else _SCALARS[schema["type"]]
