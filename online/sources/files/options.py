"""What a user may say about a table: which column plays which part, and how its cells are spelt."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from online.sources.base import SourceError

LINE = "\0line"  # the column in which parsers give each row's line number


@dataclass(frozen=True)
class Roles:
    target: str  # may be empty for an answer of Prometheus
    features: Sequence[str] | None = None  # None: every column that can be one
    exclude: Sequence[str] = ()
    prediction: str | None = None
    shadows: Sequence[str] = ()  # other models' predictions, to compare with that one's
    key: str | None = None
    time: Sequence[str] = ()  # one column, or several to join
    model_version: str | None = None
    categorical: Sequence[str] = ()
    crossed: Sequence[str] = ()  # features that interactions name


@dataclass(frozen=True)
class Spelling:
    encoding: str = "utf-8-sig"
    separator: str | None = None
    header_line: int | None = None  # from 1; 0 if there is none
    decimal: str | None = None
    missing: Sequence[str] = ()
    date_format: str | None = None

    def __post_init__(self) -> None:
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise SourceError(f"--separator takes one ASCII character, tab or space, not {self.separator!r}.")
        named = (None, "day-first", "month-first", "unix", "spreadsheet")
        if self.date_format not in named and "%" not in str(self.date_format):
            raise SourceError(
                f"--date-format takes {', '.join(named[1:])} or a pattern with %, not {self.date_format!r}."
            )


@lru_cache(maxsize=2**15)
def folded(name: str) -> str:
    """A column's name without the differences that people do not mean: case, spacing and underscores."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def numbered(names: Sequence[str]) -> list[str]:
    """Names that repeat, as in a joined export, become "value [1]" and "value [2]"."""
    counts, seen = Counter(names), Counter[str]()
    unique = []
    for name in names:
        seen[name] += 1
        while counts[name] > 1 and f"{name} [{seen[name]}]" in counts:
            seen[name] += 1
        unique.append(f"{name} [{seen[name]}]" if counts[name] > 1 else name)
    return unique


def unnumbered(name: str) -> str:
    return folded(re.sub(r" \[\d+\]$", "", name))


def match(name: str, columns: Sequence[str]) -> str | None:
    """The one column that `name` means, if there is one."""
    if name in columns:
        return name
    found = [column for column in columns if folded(name) in (folded(column), unnumbered(column))]
    if len(found) > 1:
        raise SourceError(f"{name!r} could be any of the columns {listed(found)}. Give its exact name.")
    return found[0] if found else None


def find(name: str, columns: Sequence[str], option: str) -> str:
    if (column := match(name, columns)) is not None:
        return column
    close = difflib.get_close_matches(name, columns, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    raise SourceError(f"There is no column {name!r} ({option}).{hint} The columns are {listed(columns)}.")


def listed(names: Sequence[str], limit: int = 30) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(name[:60]) for name in names[:limit]) + more
