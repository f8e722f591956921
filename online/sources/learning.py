"""Learns a live source's batch. An event that its stream refuses is left out, and the others are learnt."""

from typing import Any, NamedTuple

import numpy as np

from online.sources.base import Batch
from online.tracking.fleet.fleet import Fleet
from online.tracking.fleet.roster import CapacityError
from online.tracking.tracker import Scores


class Reread(Batch):
    """Timed events from a history that is read again. A stream learns only those after its last."""


class Learnt(NamedTuple):
    scores: Scores  # NaN for an event that was left out
    refused: list[tuple[int, str]]  # how many events, and why
    position: Any  # to save with the state


def learn(fleet: Fleet, batch: Batch, parts: list[tuple[np.ndarray, Batch]] | None = None) -> Learnt:
    """`parts`, each with its rows in the batch, are learnt in its place."""
    scores, refused = np.full((len(Scores._fields), len(batch)), np.nan), []
    scores[Scores._fields.index("firing")] = 0
    if isinstance(batch, Reread) and len(batch):
        rows = _not_learnt_yet(fleet, batch)
        parts = [(rows, _rows_of(batch, rows))]
    waiting = [(np.arange(len(batch)), batch)] if parts is None else parts[::-1]
    while waiting:
        rows, part = waiting.pop()
        if (keys := part.keys) is None or not len(part):
            continue
        try:
            scores[:, rows] = fleet.score_many(
                keys, part.features, part.target, part.prediction, part.time, part.model_version
            )
        except (ValueError, TypeError) as error:  # a refused batch changes nothing, so try its halves
            distinct = keys.unique(maintain_order=True)
            no_room = isinstance(error, CapacityError) and not any(key in fleet for key in distinct)
            if len(part) == 1 or (
                no_room and (len(distinct) == 1 or len(fleet) >= fleet.settings.max_streams)
            ):
                refused.append((len(part), f"{keys[0]!r:.100}: {error}"))
                continue
            first = np.arange(len(part)) < len(part) // 2
            if len(distinct) > 1:
                first = keys.is_in(distinct[: len(distinct) // 2].to_list()).to_numpy()
            waiting += [(rows[half], _rows_of(part, half)) for half in map(np.flatnonzero, (~first, first))]
            continue
        for key in keys.unique(maintain_order=True) if part.labels else ():
            if labels := (part.labels or {}).get(key):
                try:
                    fleet.set_labels(key, labels)
                except (ValueError, TypeError) as error:
                    refused.append((0, f"the labels of {key!r:.100}: {error}"))
    return Learnt(Scores(*scores), refused, batch.position)


def _not_learnt_yet(fleet: Fleet, batch: Batch) -> np.ndarray:
    assert batch.keys is not None and batch.time is not None
    roster = fleet.roster
    last = {
        key: roster.trackers[roster.slots[key]].stream.history.last_time if key in fleet else np.nan
        for key in batch.keys.unique()
    }
    learnt_until = np.rint(batch.keys.replace_strict(last).to_numpy() * 1e6)
    return np.flatnonzero(~(batch.time.astype(np.int64) <= learnt_until))


def _rows_of(batch: Batch, rows: np.ndarray) -> Batch:
    names = "target", "features", "keys", "prediction", "time", "model_version"
    columns = {name: column[rows] for name in names if (column := getattr(batch, name)) is not None}
    return Batch(**columns, labels=batch.labels)
