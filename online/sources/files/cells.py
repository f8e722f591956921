"""Numbers and text as people write them."""

import re
from collections.abc import Sequence
from itertools import islice

import polars as pl

from online.sources.files.units import factor, measure_of

# In a column of numbers. In a column of text, "NA" may well be North America.
_MISSING = (
    r"(?i)^(|n/?a|n\.a\.|<na>|nan|nat|null|undefined|none|nil|missing|\\N|[-–—.?]|--+"
    r"|#(n/a|div/0!|value!|ref!|name\?|num!|null!))$"
)
_WORDS = {"true": 1.0, "false": 0.0, "inf": float("inf"), "-inf": float("-inf")}
_WORDS |= {"infinity": float("inf"), "-infinity": float("-inf")}
_WHOLE = {
    ".": r"(\d+|[1-9]\d{0,2}(,\d\d)*([, '’]\d{3})+)",
    ",": r"(\d+|[1-9]\d{0,2}([. '’]\d{3})+)",
}
_NUMBER = {
    mark: rf"^[-+]?({whole}({re.escape(mark)}\d*)?|{re.escape(mark)}\d+)([eE][-+]?\d+)?$"
    for mark, whole in _WHOLE.items()
}
_KNOWN_LEVELS, _SAVED_LEVELS = 200_000, 2000
_WITH_UNIT = (
    r"^(?<sign>[-+]?)(?<before>\p{Sc}?) ?(?<digits>[-+]?[\d.,][\d.,'’ ]*?(?:[eE][-+]?\d+)?)"
    r" ?(?<after>[\p{Sc}\p{L}%°][\p{L}/]{0,7}(?: [\p{L}/]{1,10})?)?$"
)


def read_text(cells: pl.Series, missing: Sequence[str] = ()) -> pl.Series:
    """Text without the differences that nobody sees. An empty cell is null."""
    cells = cells.cast(pl.String)
    levels = cells.unique().drop_nulls()
    tidy = levels.str.normalize("NFC").str.replace_all("[\u00a0\0]", " ").str.strip_chars()
    tidy = tidy.set(tidy.is_in(["", *missing]), None)
    return cells if tidy.equals(levels) else cells.replace(levels, tidy)


def is_missing(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    stripped = cells.str.strip_chars()
    return (stripped.str.contains(_MISSING) | stripped.is_in(list(missing))).fill_null(True)


def split_unit(cells: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The signed digits and the unit of cells such as "-$1,200" and "12,5 %". Null for other cells."""
    tidy = cells.str.normalize("NFKC").str.strip_chars().str.replace("−", "-", literal=True)
    tidy = tidy.str.replace(r"^\((.*)\)$|^(.*\d)-$", "-${1}${2}")  # an accountant's negative
    tidy = tidy.str.replace(r"(\d)[kK]$", "${1}e3").str.replace(r"(\d)M$", "${1}e6")
    parts = tidy.str.extract_groups(_WITH_UNIT).struct.unnest()
    return parts["sign"] + parts["digits"], parts["before"] + parts["after"].fill_null("")


def usual_unit(cells: pl.Series) -> str:
    units = split_unit(cells)[1].drop_nulls()
    named = units.filter(units != "")
    usual = named.mode().sort()[0] if 3 * len(named) > len(units) else ""
    measure = measure_of(usual)[0]
    # Among 650 and "1.3 K", the K is not a unit. Neither is it in "1.3K req/s".
    return measure if re.match(r"\W?(K|Mil|Bil)\b", usual) and (measure or "" in units) else usual


def decimal_evidence(cells: pl.Series) -> tuple[str | None, str | None]:
    """The decimal mark that the cells prove, and a cell that has two readings, such as "1,234"."""
    digits = cells.filter(cells.str.contains_any([".", ","])).head(1000)
    if digits.str.contains("[^-0-9.,]").any():
        digits = split_unit(digits)[0].drop_nulls()
    point, comma = (digits.str.contains(_NUMBER[mark]) for mark in ".,")
    for_point = (point & ~comma).sum()
    for_comma = (comma & ~point).sum()
    proven = "," if for_comma > for_point else "." if for_point else None
    either = digits.filter(point & comma)
    return proven, either[0] if len(either) else None


def read_plain_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    if decimal == ",":
        cells = cells.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def read_numbers(cells: pl.Series, decimal: str, unit: str) -> pl.Series:
    """Numbers in any spelling with this decimal mark, converted to this unit. Null for other cells."""
    numbers = read_plain_numbers(cells.str.strip_chars(), decimal) * factor("", unit)
    if numbers.null_count() == cells.null_count():
        return numbers
    rows = (numbers.is_null() & cells.is_not_null()).arg_true()
    odd = cells.gather(rows)
    spellings = odd.unique()
    digits, units = split_unit(spellings)
    factors = {other: factor(other, unit) for other in units.drop_nulls().unique()}
    scale = units.replace_strict(factors, default=None, return_dtype=pl.Float64)
    values = read_plain_numbers(digits.str.replace_all(rf"[^-+\deE{decimal}]", ""), decimal)
    values = values.zip_with(
        scale.eq_missing(1), (values * scale).round_sig_figs(15)
    )  # 1.1 s is 1100 ms exactly
    words = spellings.str.strip_chars().str.to_lowercase()
    values = values.zip_with(
        digits.str.contains(_NUMBER[decimal]).fill_null(False),
        words.replace_strict(_WORDS, default=None, return_dtype=pl.Float64),
    )
    return numbers.scatter(rows, odd.replace_strict(spellings, values, return_dtype=pl.Float64))


class Levels:
    """A text feature whose levels may be typed in any case and spacing. The first spelling stands for them all."""

    def __init__(self, spellings: Sequence[str] = ()) -> None:
        self._spellings = {_level_key(spelling): spelling for spelling in spellings}

    def saved(self) -> list[str]:
        return list(islice(self._spellings.values(), _SAVED_LEVELS))

    def respelt(self, text: pl.Series) -> dict[str, str]:
        """The cells that stand for another spelling."""
        known, changes = self._spellings, {}
        for level in text.drop_nulls().unique(maintain_order=True):
            find = known.setdefault if len(known) < _KNOWN_LEVELS else known.get
            if (spelling := find(_level_key(level), level)) != level:
                changes[level] = spelling
        return changes


def _level_key(level: str) -> str:
    return " ".join(level.casefold().split())
