"""From an event's features to a row of the design: absent and missing values, and a shift to the origin."""

from math import inf, isnan, nan
from typing import Annotated, Any

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, any_of, greater, load, load_singly, store, where
from online.kernels.compiler.records import Count, Flag, Record, Vector, Within
from online.kernels.linear.gate import DEVIATIONS, RUN

WARMUP_EVENTS = 200
LARGEST = 1e60  # beyond this a number counts as not finite: fourth powers must not overflow
ABSENT = inf
OPENING_EVENTS = 16  # too few to tell a wild feature by
SHARED = 2  # in `coded`: the levels past the cap share this column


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
    coded: Annotated[Vector, "width"]  # above 0 if its value comes as a level's code, which stands for 1
    described: Count  # columns that Python has told the record about
    reach: Annotated[Vector, "width"]  # the largest size of a value learnt, from the origin
    refusals: Annotated[Vector, "width"]  # of different far values
    refused: Annotated[Vector, "width"]  # the last of them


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


@inline
def _screen(columns: Columns, row: Vector, learning: bool) -> None:
    """Take a value that would swamp every sum as missing. A fill value repeats; a change of scale varies."""
    for j in range(columns.width):
        size = columns.reach[j] or abs(columns.origin[j])  # until it moves, its own size stands in
        if not (0 < DEVIATIONS * size < abs(row[j]) and columns.count >= OPENING_EVENTS):
            continue
        refusals = columns.refusals[j] + (row[j] != columns.refused[j])
        if learning:
            columns.refusals[j], columns.refused[j] = refusals if refusals < RUN else 0.0, row[j]
        if refusals < RUN:
            row[j] = nan


@kernel
def _mend(columns: Columns, raw: Vector, row: Vector, learning: bool) -> None:
    _screen(columns, row, learning)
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
    when_absent, origin, coded, reach, odd = (
        columns.when_absent,
        columns.origin,
        columns.coded,
        columns.reach,
        False,
    )
    for j in range(0, columns.width, LANES):
        given = load_singly(raw, j)
        given = where(given == ABSENT, load(when_absent, j), given)
        value = where(given * load(coded, j) > 1.0, 1.0, given) - load(origin, j)
        store(row, j, value)
        odd |= any_of(where(abs(value) < load(reach, j) * DEVIATIONS + 1e-300, 0.0, 1.0) > 0.0)
    if odd:
        _mend(columns, raw, row, learning)


@kernel
def _set_origins(columns: Columns, raw: Vector) -> None:
    columns.origins_set = 1
    for j in range(1, columns.width):
        if columns.missing[j] == columns.count:
            if usable(raw[j]):
                columns.origin[j] = min(raw[j], 1.0) if columns.coded[j] else raw[j]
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
        store(columns.reach, j, greater(abs(value), load(columns.reach, j)))
    columns.count += 1
    if columns.count == WARMUP_EVENTS:
        _settle(columns)
