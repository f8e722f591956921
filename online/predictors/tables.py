"""Arrays and data frames as the kernels take them. A table gives the same columns as its rows would."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online.kernels.records import Matrix, Vector
from online.predictors.schema import Column, Encoding, Schema, arrival_order, as_number, level_of

Indices = NDArray[np.int64]


class Coded(NamedTuple):
    """Text as numbers: row i holds `levels[codes[i]]`, where None is a missing value."""

    codes: Indices
    levels: list[Any]


def code_text(texts: Any, name: str = "text") -> Coded:
    """Levels are in the order of their first row, with None last."""
    import polars as pl

    try:
        plain = (
            texts.tolist()
            if isinstance(getattr(texts, "dtype", None), np.dtype) and texts.dtype == object
            else texts
        )
        series = pl.Series(plain, strict=not isinstance(plain, list)).cast(pl.String)
    except (TypeError, pl.exceptions.PolarsError) as error:
        raise TypeError(f"{name} must hold one text or integer per row") from error
    levels = series.drop_nulls().unique(maintain_order=True)
    codes = series.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(len(levels)).to_numpy()
    return Coded(codes, levels.to_list() + [None] * series.has_nulls())


def as_numbers(name: str, values: Any, rows: int | None = None) -> Vector:
    """One number per row, with NaN for the missing."""
    array = np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or rows not in (None, len(array)):
        expected = "one value per row" if rows is None else f"one value for each of {rows} rows"
        raise ValueError(f"{name} must hold {expected}, but has shape {array.shape}")
    if array.dtype.kind not in "fiub":
        array = np.array([as_number(name, value) for value in np.asarray(values, object).ravel()])
    return np.ascontiguousarray(array, np.float64)


def _read_column(name: Hashable, values: Any) -> Vector | Coded:
    array = np.asarray(values)
    if array.dtype.kind in "OUT" and any(isinstance(value, str) for value in array):
        if array.dtype.kind == "O":
            for value in array:
                if not isinstance(value, str) and not np.isnan(as_number(f"feature {name!r}", value)):
                    raise TypeError(f"feature {name!r} mixes text and numbers, such as {value!r}")
        return code_text([value if isinstance(value, str) else None for value in array.tolist()])
    if array.dtype.kind in "mM":
        raise TypeError(f"feature {name!r} holds times; pass it as `time`, or turn it into a number")
    return as_numbers(f"feature {name!r}", array)


def _read_series(name: Hashable, series: Any) -> Vector | Coded:
    """A column of polars, pandas or Arrow, or a plain sequence."""
    library = type(series).__module__.partition(".")[0]
    if library in ("polars", "pyarrow"):
        import polars as pl

        series = pl.Series(series) if library == "pyarrow" else series
        if series.dtype in (pl.String, pl.Categorical, pl.Enum):
            return code_text(series)
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            return (series if series.dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy()
    elif library == "pandas":
        if series.dtype.kind in "fiub":
            return series.to_numpy(np.float64, na_value=np.nan)
        if series.dtype in ("str", "string"):
            return code_text(series.to_numpy(object, na_value=None))
    return _read_column(name, np.asarray(series, object if isinstance(series, Sequence) else None))


def _columns_of(X: Any) -> Iterable[tuple[Hashable, Any]]:
    if hasattr(X, "items"):  # a dict of columns, or pandas
        return X.items()
    if hasattr(X, "get_columns"):  # polars; narwhals would add 50 µs a column
        return ((series.name, series) for series in X.get_columns())
    import narwhals as nw

    return ((series.name, series.to_native()) for series in nw.from_native(X, eager_only=True).iter_columns())


def _read_frame(X: Any) -> tuple[dict[Hashable, Vector | Coded], int]:
    fields: dict[Hashable, Vector | Coded] = {}
    for name, series in _columns_of(X):
        if name in fields:
            raise ValueError(f"X has two columns named {name!r}")
        if not isinstance(series, Sized) or isinstance(series, str):
            raise TypeError(f"X must be a table or a dict of columns, but {name!r} holds one value")
        fields[name] = _read_series(name, series)
    lengths = {len(data.codes if isinstance(data, Coded) else data) for data in fields.values()}
    if len(lengths) > 1:
        raise ValueError(f"the columns of X differ in length: {sorted(lengths)}")
    return fields, lengths.pop() if lengths else len(X)


class Group(NamedTuple):
    """One feature or interaction: each row's value goes to `columns[codes[row]]`, or to the only column."""

    columns: list[Column]
    codes: Indices | None
    values: Vector


def _group(field: Hashable, data: Vector | Coded, categorical: bool) -> Group:
    if not isinstance(data, Coded):
        if not categorical:
            return Group([((field, None),)], None, data)
        numbers, codes = np.unique(data, return_inverse=True)
        data = Coded(codes, [None if np.isnan(number) else level_of(number) for number in numbers.tolist()])
    values = np.array([np.nan if level is None else 1.0 for level in data.levels])[data.codes]
    return Group([((field, level),) for level in data.levels], data.codes, values)


def _cross(left: Group, right: Group) -> Group:
    with np.errstate(all="ignore"):
        values = left.values * right.values
    if left.codes is None and right.codes is None:
        return Group([left.columns[0] + right.columns[0]], None, values)
    size = len(right.columns)
    pairs = (0 if left.codes is None else left.codes) * size + (0 if right.codes is None else right.codes)
    present, codes = np.unique(pairs, return_inverse=True)
    return Group([left.columns[pair // size] + right.columns[pair % size] for pair in present], codes, values)


class Table:
    """The features of a batch."""

    def __init__(self, X: Any, rows: int | None = None) -> None:
        self._matrix: Matrix | None = None
        self.fields: dict[Hashable, Vector | Coded]
        if X is None or (isinstance(X, Mapping) and not X):
            if rows is None:
                raise ValueError("X is needed, to tell the number of rows")
            self.fields, self.rows = {}, rows
        elif isinstance(X, (np.ndarray, Sequence)):
            self._read_array(X)
        else:
            self.fields, self.rows = _read_frame(X)
        if rows is not None and not self.fields:
            self.rows, self._matrix = rows, None
        if rows not in (None, self.rows):
            raise ValueError(f"X has {self.rows} rows, but y has {rows}")

    def _read_array(self, X: Any) -> None:
        array = np.asarray(X)
        if array.ndim != 2:
            raise ValueError(f"X must be a 2-D array or a data frame, but has shape {array.shape}")
        self.rows = len(array)
        if array.dtype.kind in "fiub":
            self._matrix = np.ascontiguousarray(array, np.float64)
            self.fields = {f"x{j}": column for j, column in enumerate(self._matrix.T)}
        else:
            columns = np.asarray(X, object).T
            self.fields = {f"x{j}": _read_column(f"x{j}", column) for j, column in enumerate(columns)}

    def dicts(self) -> Iterator[dict[Hashable, Any]]:
        columns = [
            [data.levels[code] for code in data.codes] if isinstance(data, Coded) else data.tolist()
            for data in self.fields.values()
        ]
        for row in range(self.rows):
            yield {field: column[row] for field, column in zip(self.fields, columns, strict=True)}

    def encode(self, encoding: Encoding) -> "Encoded":
        groups = {
            field: _group(field, data, field in encoding.categorical) for field, data in self.fields.items()
        }
        crosses = []
        for first, *rest in encoding.interactions:
            if first in groups and all(field in groups for field in rest):
                crosses.append(groups[first])
                for field in rest:
                    crosses[-1] = _cross(crosses[-1], groups[field])
        unchanged = not crosses and all(group.codes is None for group in groups.values())
        return Encoded([*groups.values(), *crosses], self.rows, self._matrix if unchanged else None)


class Encoded:
    """A table's values, and the way to their columns in any schema."""

    def __init__(self, groups: list[Group], rows: int, matrix: Matrix | None) -> None:
        self.groups, self.rows, self._matrix = groups, rows, matrix
        self.has_levels = any(group.codes is not None for group in groups)

    @cached_property
    def values(self) -> Matrix:
        if self._matrix is not None:
            return self._matrix
        values = np.empty((self.rows, len(self.groups)))
        for start in range(0, self.rows, 4096):  # a block at a time stays in the cache
            for j, group in enumerate(self.groups):
                values[start : start + 4096, j] = group.values[start : start + 4096]
        return values

    def extend(self, schema: Schema, rows: Any = slice(None)) -> Schema:
        """The schema that learning the given rows, one by one, would lead to."""
        self.check_kinds(schema)
        arrivals: list[tuple[int, Column]] = []
        for columns, codes, _ in self.groups:
            if codes is None:
                arrivals.append((0, columns[0]))
            else:
                present, firsts = np.unique(codes[rows], return_index=True)
                arrivals += zip(firsts.tolist(), (columns[code] for code in present.tolist()), strict=True)
        new = [arrival for arrival in arrivals if schema.place(arrival[1]) < 0]
        new.sort(key=lambda arrival: (arrival[0], arrival_order(arrival[1])))
        return schema.admit([column for _, column in new], frozenset(self.numbers))

    @cached_property
    def numbers(self) -> dict[Hashable, float]:
        """An example from each feature that holds numbers."""
        plain = [group for group in self.groups if group.codes is None and len(group.columns[0]) == 1]
        examples = {group.columns[0][0][0]: _first_number(group.values) for group in plain}
        return {field: example for field, example in examples.items() if example is not None}

    def check_kinds(self, schema: Schema) -> None:
        for field, example in self.numbers.items():
            schema.check_kind(field, False, example)
        for columns, _, _ in self.groups:
            (field, level), *crossed = columns[0]
            if level is not None and not crossed and field not in schema.encoding.categorical:
                schema.check_kind(field, True, level)

    def places(self, schemas: Sequence[Schema], chosen: Indices | None = None) -> Indices:
        """Each value's column: one row of places if all rows agree. Row i has `schemas[chosen[i]]`."""
        if not self.has_levels:
            places = np.array(
                [[s.place(group.columns[0]) for group in self.groups] for s in schemas], np.int64
            )
            return places if len(schemas) == 1 else places[chosen]
        places = np.empty((self.rows, len(self.groups)), np.int64)
        for j, (columns, codes, _) in enumerate(self.groups):
            size = len(columns)
            pairs: Any = (0 if len(schemas) == 1 else chosen * size) + (0 if codes is None else codes)  # type: ignore[operator]
            wanted: Any = range(size * len(schemas))
            if len(wanted) > self.rows:
                wanted, pairs = np.unique(pairs, return_inverse=True)
            places[:, j] = np.array([schemas[pair // size].place(columns[pair % size]) for pair in wanted])[
                pairs
            ]
        return places


def _first_number(values: Vector) -> float | None:
    numbers = values[:1] if not np.isnan(values[0]) else values[~np.isnan(values)]
    return float(numbers[0]) if len(numbers) else None
