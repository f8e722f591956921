"""One column of any library, as numbers or as coded text."""

import os
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from online.features.schema import as_number, is_missing, plain_text
from online.kernels.compiler.records import Vector

Indices = NDArray[np.int64]


class _Polars:
    has_threads = True  # a forked child inherits its pool without the threads, and would wait for ever


os.register_at_fork(after_in_child=lambda: setattr(_Polars, "has_threads", "polars" not in sys.modules))


class Coded(NamedTuple):
    """Text as numbers: row i holds `levels[codes[i]]`, where None is a missing value."""

    codes: Indices
    levels: list[Any]


def code_text(texts: Any, name: str, spell: Callable[[Any], str] = plain_text) -> Coded:
    """Levels are in the order of their first row, with None last. `spell` takes what is not text or an integer."""
    is_column = hasattr(texts, "__iter__") and not isinstance(texts, (str, bytes, Set, Mapping))
    if not is_column or getattr(texts, "ndim", 1) != 1:
        raise TypeError(f"{name} must hold one value per row, not {texts!r:.60}")
    if library_of(texts) == "pandas":  # polars would need pyarrow to convert it
        places, distinct = texts.factorize()  # a missing value's place is −1
        codes, names = code_text(distinct.tolist() + [None] * bool((places < 0).any()), name, spell)
        return Coded(codes[places], names)
    if library_of(texts) in ("polars", "pyarrow") and _Polars.has_threads:
        import polars as pl

        series = pl.Series(texts)
        if series.dtype.is_integer() or series.dtype in (pl.String, pl.Categorical, pl.Enum):
            series = series.cast(pl.String)
            levels = series.drop_nulls().unique(maintain_order=True)
            physical = series.cast(pl.Enum(levels)).to_physical().cast(pl.Int64)
            return Coded(
                physical.fill_null(len(levels)).to_numpy(), levels.to_list() + [None] * series.has_nulls()
            )
    return _code_list(texts if type(texts) is list else as_list(texts), spell)


def _code_list(values: list[Any], spell: Callable[[Any], str]) -> Coded:
    kinds = set(map(type, values)) - {type(None)}
    if kinds not in ({str}, {int}):  # else 1, 1.0 and True would be one key
        values = [None if is_missing(value) else spell(value) for value in values]
    distinct = dict.fromkeys(values)
    if None in distinct:
        distinct[None] = distinct.pop(None)
    places = dict(zip(distinct, range(len(distinct)), strict=True))
    levels = [level if level is None else str(level) for level in places] if kinds == {int} else list(places)
    return Coded(np.fromiter(map(places.__getitem__, values), np.int64, len(values)), levels)


def library_of(values: Any) -> str:
    return type(values).__module__.partition(".")[0]


def as_list(values: Any) -> list[Any]:
    """Python's own objects, as a loop over a table's rows would give."""
    if library_of(values) == "pyarrow":
        return values.to_pylist()
    if library_of(values) == "polars":
        return values.to_list()
    return values.tolist() if isinstance(values, np.ndarray) else list(values)


def as_array(name: str, values: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length") from None
    if array.dtype.kind in "mM":
        raise TypeError(f"{name} holds times; pass them as `time`, or turn them into numbers")
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.nan if array.dtype.kind in "fiub" else None, array)  # type: ignore[arg-type]
    return array


def as_numbers(name: str, values: Any, rows: int | None = None) -> Vector:
    """One number per row, with NaN for the missing."""
    array = as_array(name, values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or rows not in (None, len(array)):
        expected = "one value per row" if rows is None else f"one value for each of {rows} rows"
        raise ValueError(f"{name} must hold {expected}, but has shape {array.shape}")
    if array.dtype.kind not in "fiub":
        # Beside one text, numpy turns the numbers of a list into text too.
        objects = array if array.dtype == object else np.asarray(values, object).ravel()
        array = np.array([as_number(name, value) for value in objects])
    return np.ascontiguousarray(array, np.float64)


def read_column(name: Hashable, values: Any) -> Vector | Coded:
    what = f"feature {name!r}"
    array = as_array(what, values)
    if array.ndim != 1 or array.dtype.kind not in "OUT" or not any(isinstance(one, str) for one in array):
        return as_numbers(what, array)
    texts = array.tolist()
    for value in texts:
        if not isinstance(value, str) and not isnan(as_number(what, value)):
            raise TypeError(f"{what} mixes text and numbers, such as {value!r}")
    return code_text([value if isinstance(value, str) else None for value in texts], what)


def read_series(name: Hashable, series: Any) -> Vector | Coded:
    """A column of polars, pandas or Arrow, or a plain sequence."""
    library = library_of(series)
    if library in ("polars", "pyarrow") and not _Polars.has_threads:
        series = as_list(series)
    elif library in ("polars", "pyarrow"):
        import polars as pl

        series = pl.Series(series) if library == "pyarrow" else series
        if series.dtype in (pl.String, pl.Categorical, pl.Enum):
            return code_text(series, f"feature {name!r}")
        if series.dtype.is_numeric() or series.dtype == pl.Boolean:
            return (series if series.dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy()
    elif library == "pandas":
        if series.dtype.kind in "fiub":
            return series.to_numpy(np.float64, na_value=np.nan)
        if series.dtype in ("str", "string"):
            return code_text(series, f"feature {name!r}")
    return read_column(name, np.asarray(series, object) if isinstance(series, Sequence) else series)
