"""Arrays and data frames as the kernels take them. A table gives the same columns as its rows would."""

from collections.abc import Hashable, Mapping, Sequence, Sized
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online.features.schema import Column, Encoding, Schema, arrival_order, code_of, is_coded, level_of
from online.features.series import Coded, Indices, as_array, library_of, read_column, read_series
from online.kernels.compiler.records import Matrix, Vector


def columns_of(X: Any, rows: int | None) -> dict[Hashable, Any]:
    if hasattr(X, "items"):  # a dict of columns, or pandas
        pairs = X.items()
    elif hasattr(X, "get_columns"):  # polars; narwhals would add 50 µs a column
        pairs = zip(X.columns, X.get_columns(), strict=True)
    elif library_of(X) == "pyarrow" and hasattr(X, "column_names"):
        pairs = zip(X.column_names, X.columns, strict=True)
    else:
        raise TypeError(f"X must be a 2-D array, a data frame or a dict of columns, not {type(X).__name__}")
    columns = {}
    for name, series in pairs:
        if name in columns:
            raise ValueError(f"X has two columns named {name!r}")
        if not isinstance(series, Sized) or isinstance(series, (str, Mapping)):
            raise TypeError(f"X must be a table or a dict of columns, but {name!r} holds one value")
        columns[name] = series
    if len(lengths := set(map(len, columns.values()))) > 1:
        raise ValueError(f"the columns of X differ in length: {sorted(lengths)}")
    _check_rows(lengths.pop() if lengths else rows, rows)
    return columns


def _check_rows(found: int | None, rows: int | None) -> None:
    if rows not in (None, found):
        raise ValueError(f"X has {found} rows, but y has {rows}")


def array_columns(array: NDArray[Any]) -> dict[Hashable, Any]:
    return {f"x{j}": column for j, column in enumerate(array.T)}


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


def _with_codes(group: Group) -> Group:
    if group.codes is None:
        return group
    factors = np.array([code_of(column) if is_coded(column) else 1.0 for column in group.columns])
    return group._replace(values=group.values * factors[group.codes])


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
            self._read_array(X if rows != 0 or len(X) else np.empty((0, 0)))
        else:
            columns = columns_of(X, rows)
            self.fields = {name: read_series(name, series) for name, series in columns.items()}
            self.rows = len(next(iter(columns.values()), X))
        if rows is not None and not self.fields:
            self.rows, self._matrix = rows, None
        _check_rows(self.rows, rows)

    def _read_array(self, X: Any) -> None:
        array = as_array("X", X)
        if array.ndim != 2:
            hint = "; put dicts in a data frame" if array.size and isinstance(array.flat[0], Mapping) else ""
            raise ValueError(f"X must be a 2-D array or a data frame, but has shape {array.shape}{hint}")
        self.rows = len(array)
        if array.dtype.kind in "fiub":
            self._matrix = np.ascontiguousarray(array, np.float64)
            self.fields = array_columns(self._matrix)
        else:
            columns = array_columns(array if array.dtype == object else np.asarray(X, object))
            self.fields = {name: read_column(name, column) for name, column in columns.items()}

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
        return Encoded(
            [*map(_with_codes, [*groups.values(), *crosses])], self.rows, self._matrix if unchanged else None
        )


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
