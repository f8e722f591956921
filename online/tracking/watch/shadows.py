"""Scoring a model that predicts beside the watched one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from online.features.schema import MAX_TEXT, as_number, plain_text
from online.features.series import as_numbers
from online.kernels.stream import Stream
from online.kernels.watch.shadows import KEPT, Shadow, score_rows
from online.tracking.watch.versions import UNNAMED, packed


def checked_shadows(shadows: Any, watched: bool, rows: int | None = None) -> dict[str, Any]:
    """Each shadow's name, and its prediction for one event or for so many `rows`. Call it before learning."""
    if not isinstance(shadows, Mapping):
        raise TypeError(f"shadows must be a dict of predictions by name, not {type(shadows).__name__}")
    if shadows and not watched:
        raise ValueError("a shadow needs a watched model beside it; pass `prediction`")
    if len(shadows) > KEPT:
        raise ValueError(f"there are {len(shadows)} shadows; the limit is {KEPT}")
    checked = {}
    for name, given in shadows.items():
        if not 0 < len(text := plain_text(name)) <= MAX_TEXT:
            raise ValueError(f"a shadow's name must have 1 to {MAX_TEXT} characters")
        what = f"shadow {text!r:.60}"
        checked[text] = as_number(what, given) if rows is None else as_numbers(what, given, rows)
    return checked


def score_shadow(stream: Stream, name: str, y: Any, prediction: Any, shadow: Any) -> None:
    """Score a shadow beside the served `prediction`, on one event or on arrays. Missing values are passed over.

    A shadow past the number that are kept takes the place of the one that has been silent for longest.
    """
    if not stream.history.watching:
        return
    shadows, words = stream.watch.shadows, packed(name or UNNAMED)
    known = np.flatnonzero((shadows.names == words).all(axis=1))
    at = known[0] if len(known) else np.argmin([Shadow(row).seen_at for row in shadows.rows])
    row = shadows.rows[at]
    if not len(known):
        row[:], shadows.names[at] = 0, words
    score_rows.call(row, *(np.array(values, float, ndmin=1) for values in (y, prediction, shadow)))
    Shadow(row).seen_at = stream.events + stream.skipped + 1
