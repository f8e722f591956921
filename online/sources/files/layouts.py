"""Tell CSV from JSON Lines by their contents, and keep a layout as plain data."""

import re
from dataclasses import asdict
from typing import Any

from online.sources.files.delimited import Delimited, find_table
from online.sources.files.json_lines import JsonLines
from online.sources.files.options import Roles, Spelling, folded

Layout = Delimited | JsonLines

_JSON = re.compile(rb"(?:\s*+(?://|#|```)[^\n]*+)*+\s*+(?:\{|\[\s*+[{\]])")


def find_layout(
    sample: bytes, roles: Roles, spelling: Spelling, previous: Layout | None
) -> tuple[Layout, int]:
    """The layout of a text that starts with these whole lines, and the number of bytes above its first row."""
    if not _JSON.match(sample):
        known = previous if isinstance(previous, Delimited) else None
        layout, lines = find_table(sample, roles.target, spelling, known)
        return layout, len(sample) - len(sample.split(b"\n", lines)[-1])
    if isinstance(previous, JsonLines):
        return previous, 0
    parts = (roles.target, roles.prediction, *roles.shadows, roles.key, roles.model_version, *roles.time)
    return JsonLines(never_sparse=[folded(name) for name in parts if name]), 0


def store_layout(layout: Layout) -> dict[str, Any]:
    return {"format": "csv" if isinstance(layout, Delimited) else "json", **asdict(layout)}


def restore_layout(stored: dict[str, Any]) -> Layout | None:
    fields = {name: list(value) if isinstance(value, list) else value for name, value in stored.items()}
    kind = {"csv": Delimited, "json": JsonLines}.get(str(fields.pop("format")))
    return kind(**fields) if kind else None
