"""From an event's features to a row of the design: absent and missing values, and a shift to the origin."""

from math import inf, isnan, nan
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, any_of, load, load_singly, store, where
from online.kernels.compiler.records import Count, Flag, Record, Vector, Within

WARMUP_EVENTS = 200
LARGEST = 1e60  # beyond this a number counts as not finite: fourth powers must not overflow
ABSENT = inf


class Columns(Record):
    width: Annotated[int, Within(0, "width")]
    intercept: Flag  # 1 if column 0 is the intercept
    count: Count
    missing_values: Count
    origins_set: Flag  # 0 while a column has been missing from every event
    row: Annotated[Vector, "width"]  # the latest event
    # Subtracting its first value keeps the digits of a column such as a timestamp.
    origin: Annotated[Vector, "width"]
    total: Annotated[Vector, "width"]
    step: Annotated[Vector, "width"]  # the size of the column's last change
    missing: Annotated[Vector, "width"]
    present: Annotated[Vector, "width"]
    when_absent: Annotated[Vector, "width"]  # 0, NaN for "missing", or 1 for the intercept
    group: Annotated[Vector, "width"]  # shared by the levels of one text feature; else 0


@inline
def usable(value: float) -> bool:
    return abs(value) <= LARGEST


@inline
def scatter(raw: Vector, width: int, places: Any, values: Any, count: int) -> None:
    """Put each value in its column. A negative place is a feature that the model does not know."""
    for j in range(0, width, LANES):
        store(raw, j, ABSENT)
    for j in range(count):
        place, value = places[j], values[j]
        if place >= 0:
            raw[place] = value if usable(value) else nan


@kernel
def _impute(columns: Columns, raw: Vector, row: Vector, learning: bool) -> None:
    for j in range(columns.width):
        if isnan(row[j]):
            if learning:
                columns.missing_values += 1
            if columns.group[j] and raw[j] != ABSENT:  # a missing text value leaves all its levels unknown
                for other in range(columns.width):
                    if columns.group[other] == columns.group[j] and not isnan(row[other]):
                        row[other] = ABSENT
    for j in range(columns.width):
        if not abs(row[j]) < ABSENT:
            row[j] = columns.total[j] / max(columns.count - columns.missing[j], 1.0)
            if learning and not columns.group[j]:  # a level not yet seen has no column to count in
                columns.missing[j] += 1
                columns.total[j] -= row[j]  # `take_in` adds it back


@inline
def make_row(columns: Columns, raw: Vector, row: Vector, learning: bool) -> None:
    when_absent, origin, gaps = columns.when_absent, columns.origin, False
    for j in range(0, columns.width, LANES):
        given = load_singly(raw, j)
        value = where(given == ABSENT, load(when_absent, j), given) - load(origin, j)
        store(row, j, value)
        gaps |= any_of(value != value)
    if gaps:
        _impute(columns, raw, row, learning)


@kernel
def _set_origins(columns: Columns, raw: Vector) -> None:
    columns.origins_set = 1
    for j in range(1, columns.width):
        if columns.missing[j] == columns.count:
            if usable(raw[j]):
                columns.origin[j] = raw[j]
            elif isnan(raw[j]):
                columns.origins_set = 0


@kernel
def _settle(columns: Columns) -> None:
    for j in range(columns.intercept, columns.width):
        if columns.present[j] == columns.count and columns.step[j] > 0:
            columns.when_absent[j] = nan


@inline
def take_in(columns: Columns, raw: Vector, row: Vector) -> None:
    """Make `columns.row` from an event that is to be learnt. `row` is scratch."""
    if columns.intercept and not columns.origins_set:
        _set_origins(columns, raw)
    make_row(columns, raw, row, True)
    latest, total, step, present = columns.row, columns.total, columns.step, columns.present
    is_step = 1.0 if columns.count else 0.0
    for j in range(0, columns.width, LANES):
        value = load(row, j)
        change = abs(value - load(latest, j)) * is_step
        store(step, j, change + where(change == 0, load(step, j), 0.0))  # a sum: a masked store is slow
        store(present, j, load(present, j) + where(load_singly(raw, j) == ABSENT, 0.0, 1.0))
        store(total, j, load(total, j) + value)
        store(latest, j, value)
    columns.count += 1
    if columns.count == WARMUP_EVENTS:
        _settle(columns)
