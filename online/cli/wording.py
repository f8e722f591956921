"""Figures and users' text, fit for a terminal."""

from collections.abc import Iterator


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that data cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def some(names: list[str], limit: int = 40) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}" if value < 10 else f"{value:,.0%}"


class Row(str):
    """A table's line, which is never wrapped."""

    __slots__ = ()


def table(rows: list[list[str]], remarks: bool = False) -> Iterator[Row]:
    """Names on the left and figures aligned after them. With `remarks`, the last column is free text."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, *cells in rows:
        remark = [cells.pop()] if remarks else []
        yield Row("   ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), *remark]).rstrip())
