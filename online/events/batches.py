"""What becomes of a bad row in a batch, whichever way the batch comes.

A row is bad if the schema or its stream refuses it. It changes nothing, it is counted with its reason, and the
other rows give what they would have given without it.
"""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from online.features.series import Indices
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.roster import CapacityError
from online.tracking.tracker import Scores


@dataclass(frozen=True)
class Rows:
    """The arguments of `Fleet.score_many`, as columns that an array of row numbers can index."""

    keys: pl.Series
    X: pl.DataFrame | None
    y: Any
    prediction: Any = None
    time: Any = None
    model_version: Any = None

    def columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, rows: Indices) -> Self:
        return type(self)(*(None if column is None else column[rows] for column in self.columns()))  # type: ignore[arg-type]


class Refused(NamedTuple):
    rows: Indices
    error: Exception


def learn_good_rows(fleet: Fleet, batch: Rows) -> tuple[Scores, list[Refused]]:
    """Learn each row that its stream takes. A refused row's scores are NaN, and nothing fires at it.

    A fleet refuses a batch whole and unchanged, so the bad rows are found by halving.
    """
    size = len(batch.keys)
    scores, refused = np.full((len(Scores._fields), size), np.nan), []
    scores[Scores._fields.index("firing")] = 0
    waiting = [(np.arange(size), batch)]
    while waiting:
        rows, part = waiting.pop()
        try:
            learnt = fleet.score_many(*part.columns())
        except (ValueError, TypeError) as error:
            if len(rows) <= 1 or _none_has_room(fleet, part.keys, error):
                refused.append(Refused(rows, error))
            else:
                first = _first_half(part.keys)
                waiting += [(rows[half], part[half]) for half in map(np.flatnonzero, (~first, first))]
            continue
        if part is batch:
            return learnt, []
        scores[:, rows] = learnt
    refused.sort(key=lambda refusal: refusal.rows[:1].tolist())
    return Scores.of(scores), refused


def _none_has_room(fleet: Fleet, keys: pl.Series, error: Exception) -> bool:
    if not isinstance(error, CapacityError) or any(key in fleet for key in keys.unique()):
        return False
    return keys.n_unique() == 1 or len(fleet) >= fleet.settings.max_streams


def _first_half(keys: pl.Series) -> Any:
    """By stream while there are several, since most faults are a stream's."""
    distinct = keys.unique(maintain_order=True)
    if len(distinct) > 1:
        return keys.is_in(distinct[: len(distinct) // 2].to_list()).to_numpy()
    return np.arange(len(keys)) < len(keys) // 2
