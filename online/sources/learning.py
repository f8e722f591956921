"""Learns a live source's batch. An event that its stream refuses is left out, and the others are learnt."""

from typing import Any, NamedTuple

import numpy as np

from online.events.batches import Rows, learn_good_rows
from online.features.series import Indices
from online.sources.base import Batch
from online.tracking.fleet.fleet import Fleet
from online.tracking.tracker import Scores

_FIRING = Scores._fields.index("firing")


class Reread(Batch):
    """Timed events from a history that is read again. A stream learns only those after its last."""


class Learnt(NamedTuple):
    scores: Scores  # NaN for an event that was left out
    refused: list[tuple[int, str]]  # how many events, and why
    position: Any  # to save with the state


def learn(fleet: Fleet, batch: Batch, parts: list[tuple[Indices, Rows]] | None = None) -> Learnt:
    """`parts`, each with its rows in the batch, are learnt in its place."""
    scores, refused = np.full((len(Scores._fields), len(batch)), np.nan), []
    for rows, part in _whole(fleet, batch) if parts is None else parts:
        scores[:, rows], refusals = learn_good_rows(fleet, part)
        refused += [(len(bad), f"{part.keys[int(bad[0])]!r:.100}: {error}") for bad, error in refusals]
    for key, labels in (batch.labels or {}).items():
        if labels and key in fleet:
            try:
                fleet.set_labels(key, labels)
            except (ValueError, TypeError) as error:
                refused.append((0, f"the labels of {key!r:.100}: {error}"))
    scores[_FIRING] = np.nan_to_num(scores[_FIRING])
    return Learnt(Scores.of(scores), refused, batch.position)


def _whole(fleet: Fleet, batch: Batch) -> list[tuple[Indices, Rows]]:
    if batch.keys is None or not len(batch):
        return []
    part = Rows(batch.keys, batch.features, batch.target, batch.prediction, batch.times, batch.model_version)
    if not isinstance(batch, Reread):
        return [(np.arange(len(batch)), part)]
    rows = _not_learnt_yet(fleet, batch)
    return [(rows, part[rows])] if len(rows) else []


def _not_learnt_yet(fleet: Fleet, batch: Batch) -> Indices:
    assert batch.keys is not None
    assert batch.time is not None
    last = {key: fleet.tracker(key).last_time if key in fleet else np.nan for key in batch.keys.unique()}
    learnt_until = np.rint(batch.keys.replace_strict(last).to_numpy() * 1e6)
    return np.flatnonzero(~(batch.time.astype(np.int64) <= learnt_until))
