"""Which column holds which feature. A schema never changes, so the streams of a fleet share theirs."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from math import isnan, nan
from numbers import Number
from typing import Any, NamedTuple, TypeAlias
from zlib import crc32

import numpy as np

from online.state.replay import limits_apply

MAX_COLUMNS = 512
MAX_LEVELS = 64  # of one text feature; later ones share an "other" column
MAX_CROSSED_LEVELS = 256  # of one interaction
LEVELS_STOP_AT = 384  # columns; the rest is kept for numbers and "other" columns
MAX_TEXT = 1000  # characters in a name or a level

OTHER, BUILT_IN = 0, 1
# A column is a product of factors. A factor is a field and its level: text, None for a number, or one of the above.
Factor: TypeAlias = tuple[Hashable, str | int | None]
Column: TypeAlias = tuple[Factor, ...]

INTERCEPT: Column = (("intercept", BUILT_IN),)


def built_in(name: str) -> Column:
    return ((name, BUILT_IN),)


def fields_of(column: Column) -> tuple[Hashable, ...]:
    return tuple(field for field, _ in column)


def has_levels(column: Column) -> bool:
    return any(isinstance(level, str) or level == OTHER for _, level in column)


def is_coded(column: Column) -> bool:
    """True if it is made of levels alone. Its value then travels as `code_of` it, and is learnt as 1."""
    return all(isinstance(level, str) or level == OTHER for _, level in column)


def code_of(column: Column) -> float:
    """Tells apart the levels that share an "other" column."""
    return 1.0 + crc32("\0".join([level for _, level in column]).encode(errors="replace"))  # type: ignore[misc]


def other_of(column: Column) -> Column:
    return tuple((field, None if level is None else OTHER) for field, level in column)


def name_of(column: Column) -> Hashable:
    """The name that users see: `temp`, `city=Paris`, `city=(other)` or `hour=8*workday`."""
    names = [
        field if level in (None, BUILT_IN) else f"{field}={'(other)' if level == OTHER else level}"
        for field, level in column
    ]
    return names[0] if len(names) == 1 else "*".join(map(str, names))


def arrival_order(column: Column) -> tuple[Any, ...]:
    """Columns that arrive together are sorted, so that the order of a dict's keys changes nothing."""
    return len(column), [(len(str(field)), str(field)) for field, _ in column]


def level_of(number: float) -> str:
    """A number that is really a category, spelt the same whether it came as 3, 3.0 or True."""
    return str(int(number)) if number.is_integer() else repr(number)


def plain_text(value: Any) -> str:
    """Like `str`, but a text enum gives its value, as it does in a data frame."""
    return str.__str__(value) if isinstance(value, str) else str(value)


def is_missing(value: Any) -> bool:
    """None, NaN, or the missing value of pandas or of a masked array, which this need not import."""
    if isinstance(value, (float, np.floating)):
        return isnan(value)
    return value is None or type(value).__name__ in ("NAType", "MaskedConstant")


def as_number(name: object, value: Any, wording: str = "{}") -> float:
    """A number or a missing value as a float; anything else is refused by name."""
    if isinstance(value, (float, int, Number, np.bool_)) and not isinstance(value, (complex, np.timedelta64)):
        try:
            return float(value)  # type: ignore[arg-type]
        except OverflowError:
            return nan
    if is_missing(value):
        return nan
    raise TypeError(f"{wording.format(name)} must be a number, not {type(value).__name__}: {value!r:.60}")


class Encoding(NamedTuple):
    categorical: frozenset[Hashable] = frozenset()
    interactions: tuple[tuple[Hashable, ...], ...] = ()


class Terms(NamedTuple):
    """One event, or what is new in a table: columns with their values, and the fields that held numbers."""

    columns: tuple[Column, ...]
    values: list[float]
    numeric: frozenset[Hashable]


class Schema:
    """Make one with `schema_of`."""

    def __init__(self, encoding: Encoding, columns: tuple[Column, ...], numeric: frozenset[Hashable]) -> None:
        self.encoding, self.columns, self.numeric = encoding, columns, numeric
        self.places = {column: place for place, column in enumerate(columns)}
        self.textual = {column[0][0] for column in columns if len(column) == 1 and has_levels(column)}

    def __reduce__(self) -> tuple[Any, ...]:
        return schema_of, (self.encoding, self.columns, self.numeric)

    @cached_property
    def names(self) -> list[Hashable]:
        """All differ, also as text. A plain feature keeps its name; a column that clashes gets a prime."""
        names = [name_of(column) for column in self.columns]
        taken: set[str] = set()
        for place in sorted(range(len(names)), key=lambda at: self.columns[at] != ((names[at], None),)):
            while str(names[place]) in taken:
                names[place] = f"{names[place]}'"
            taken.add(str(names[place]))
        return names

    @cached_property
    def features(self) -> set[Hashable]:
        return {field for column in self.columns for field, level in column if level != BUILT_IN}

    @cached_property
    def groups(self) -> list[int]:
        """For each column, a number that it shares with the other levels of its feature; else 0."""
        numbers = {
            fields_of(column): place + 1 for place, column in enumerate(self.columns) if has_levels(column)
        }
        return [numbers.get(fields_of(column), 0) for column in self.columns]

    @cached_property
    def coded(self) -> list[int]:
        """For each column, 1 if it is one level's, 2 if levels share it, else 0."""
        return [is_coded(column) * (1 + (column[0][1] == OTHER)) for column in self.columns]

    @cached_property
    def inputs(self) -> tuple[list[int], list[int]]:
        """For each column, the number of its field from 1 on, and its own among that field's columns.

        Both are 0 for the intercept and for an interaction. The second is negative for a built-in column.
        """
        numbers: dict[Any, int] = {}
        taken = Counter[int]()
        fields, ordinals = [0] * len(self.columns), [0] * len(self.columns)
        for place, column in enumerate(self.columns if self.features else ()):
            if len(column) == 1 and column != INTERCEPT:
                field, own = column[0][0], column[0][1] == BUILT_IN
                fields[place] = numbers.setdefault((field, own), len(numbers) + 1)
                taken[fields[place]] += 1
                ordinals[place] = -1 if own else taken[fields[place]]
        return fields, ordinals

    def place(self, column: Column) -> int:
        """The column's index, or that of its "other" column, or −1."""
        place = self.places.get(column)
        return self.places.get(other_of(column), -1) if place is None else place

    def check_kind(self, field: Hashable, is_text: bool, value: object) -> None:
        if field in (self.numeric if is_text else self.textual):
            was, now = ("numbers", "text") if is_text else ("text", "a number")
            raise TypeError(f"feature {field!r} has held {was}, but is now {now}: {value!r:.60}")

    def terms(self, x: Mapping[Hashable, Any]) -> Terms:
        factors: dict[Hashable, tuple[Factor, float]] = {}
        categorical, numeric = self.encoding.categorical, []
        for field, value in x.items():
            if isinstance(value, str):
                if field not in categorical:
                    self.check_kind(field, True, value)
                factors[field] = (field, plain_text(value)), 1.0
                continue
            number = value if type(value) is float else as_number(field, value, "feature {!r}")
            if isnan(number):
                factors[field] = (field, None), nan
            elif field in categorical:
                factors[field] = (field, level_of(number)), 1.0
            else:
                self.check_kind(field, False, value)
                factors[field] = (field, None), number
                numeric.append(field)
        columns: list[Column] = [(factor,) for factor, _ in factors.values()]
        values = [value for _, value in factors.values()]
        for fields in self.encoding.interactions:
            if all(field in factors for field in fields):
                columns.append(tuple(factors[field][0] for field in fields))
                product = 1.0
                for field in fields:
                    product *= factors[field][1]
                values.append(product)
        if len(numeric) < len(factors):
            values = [
                code_of(column) if is_coded(column) else value
                for column, value in zip(columns, values, strict=True)
            ]
        return Terms(tuple(columns), values, frozenset(numeric))

    def admit(self, arrivals: Iterable[Column], numeric: frozenset[Hashable] = frozenset()) -> "Schema":
        """The schema that also has a place for these columns, taken in order."""
        new = [column for column in arrivals if self.place(column) < 0]
        if not new and numeric <= self.numeric:
            return self
        columns = dict.fromkeys(self.columns)
        levels = Counter(fields_of(column) for column in columns if has_levels(column))
        for column in new:
            if has_levels(column):
                fields = fields_of(column)
                cap = MAX_LEVELS if len(column) == 1 else MAX_CROSSED_LEVELS
                if levels[fields] >= cap or len(columns) >= LEVELS_STOP_AT:
                    column = other_of(column)
                levels[fields] += 1
            longest = max(
                (len(text) for factor in column for text in factor if isinstance(text, str)), default=0
            )
            if longest > MAX_TEXT and limits_apply():
                raise ValueError(f"feature {name_of(column)!r:.60}… is longer than {MAX_TEXT} characters")
            columns[column] = None
            if len(columns) > MAX_COLUMNS and limits_apply():
                raise ValueError(f"feature {name_of(column)!r} would pass the limit of {MAX_COLUMNS} columns")
        return schema_of(self.encoding, tuple(columns), self.numeric | numeric)


@lru_cache(maxsize=256)
def schema_of(
    encoding: Encoding, columns: tuple[Column, ...], numeric: frozenset[Hashable] = frozenset()
) -> Schema:
    return Schema(encoding, columns, numeric)
