"""What the first rows suggest that the user has overlooked."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from online.sources.files.columns import ENOUGH_ROWS, SAMPLE_ROWS
from online.sources.files.options import LINE, folded, listed

_MAX_COLUMNS = 200  # in a wider table, looking would take longer than it is worth
_PREDICTION_NAMES = r"(y ?)?(pred|predicted|prediction|hat)"
_SENTINELS = (-99, -200, -999, -9999, -99999, -99.9, -999.9, -999.25, 999, 9999, 99999, 999.9, 9999.9)


def forgotten_key(features: pl.DataFrame, times: np.ndarray) -> Iterator[str]:
    """A text feature that alone tells apart the rows of one time, as the host does in an export of many."""
    time = pl.Series(LINE, times)
    if len(time) >= ENOUGH_ROWS and time.is_duplicated().mean() > 0.9:  # type: ignore[operator]
        for column in features.select(pl.col(pl.String))[:, :_MAX_COLUMNS]:
            if 2 * column.n_unique() <= len(time) and pl.DataFrame([time, column]).is_unique().all():
                yield (
                    f"Each time has one row for each {column.name!r}, and all were learnt as one stream. "
                    f"For a stream each, pass --key {shlex.quote(column.name)}."
                )
                return


def suspicions(features: pl.DataFrame | None, target: pl.Series) -> Iterator[str]:
    numeric = [column for column in (() if features is None else features) if column.dtype == pl.Float64]
    if len(numeric) > _MAX_COLUMNS:
        return
    for name in (column.name for column in numeric if re.fullmatch(_PREDICTION_NAMES, folded(column.name))):
        yield f"{name!r} was learnt as a feature. To judge your own model, pass --prediction {shlex.quote(name)}."
    names = [column.name for column in (*numeric, target)]
    table = np.column_stack([column.head(SAMPLE_ROWS).to_numpy() for column in (*numeric, target)])
    if exact := [names[index] for index in _exact_predictors(table)]:
        yield (
            f"The target is an exact linear function of {listed(exact)} in the first rows. If those are "
            "not known before the target is, leave them out with --exclude."
        )
    holders = defaultdict(list)
    for name, values in zip(names, table.T, strict=True):
        if sentinel := _sentinel(values[np.isfinite(values)]):
            holders[sentinel].append(name)
    for sentinel, held in holders.items():
        yield (
            f"{sentinel:g} recurs far from all other values of {listed(held, 3)}, and was learnt as a number. "
            f"If it stands for no value, pass --missing {sentinel:g}."
        )


def _exact_predictors(table: np.ndarray) -> list[int]:
    """The columns of which the last is an exact linear function, if any."""
    table, width = table[(np.abs(table) < 1e150).all(axis=1)], table.shape[1] - 1
    if not width or len(table) < 2 * width + 10 or np.ptp(table[:, -1]) == 0:
        return []
    table -= table.mean(axis=0)
    table /= np.maximum(np.linalg.norm(table, axis=0), 1e-300)
    weights = np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
    if np.linalg.norm(table[:, :-1] @ weights - table[:, -1]) > 1e-9:
        return []
    return np.flatnonzero(np.abs(weights) > 1e-7).tolist()


def _sentinel(values: np.ndarray) -> float | None:
    """A customary code for no value, if all other values lie less than half as far in its direction."""
    for end in (values.min(), values.max()) if len(values) else ():
        others = values[values != end]
        if end in _SENTINELS and 0 < len(others) < len(values) - 1 and (others / end).max() < 0.5:
            return float(end)
    return None
