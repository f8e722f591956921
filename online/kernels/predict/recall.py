"""A ring of the latest rows, with the linear prediction's error on each."""

from typing import Annotated

import numpy as np

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, any_of, load
from online.kernels.compiler.records import Below, Count, Record, Singles, Size, Vector, Within
from online.kernels.event import CONTEXT, NEIGHBOURS, Event

TELLING_FRACTIONS = 3  # a row with so many features that are not whole numbers does not recur by chance


class Recall(Record):
    room: Annotated[int, Size("recalled")]
    held: Annotated[int, Within(0, "recalled")]
    head: Annotated[int, Below("recalled")]
    fresh: Count  # rows since the stream last changed
    errors: Annotated[Vector, "recalled"]
    targets: Annotated[Vector, "recalled"]
    values: Annotated[Singles, "inputs", "recalled"]


@inline
def keep_row(recall: Recall, event: Event, target: float, error: float) -> None:
    for j in range(event.gathered):
        recall.values[j][recall.head] = event.inputs[j]
    recall.targets[recall.head], recall.errors[recall.head] = target, error
    recall.head = recall.head + 1 if recall.head + 1 < recall.room else 0
    recall.held = min(recall.held + 1, recall.room)
    recall.fresh += 1


@inline
def _has_features(recall: Recall, row: int, event: Event) -> bool:
    for j in range(CONTEXT, event.gathered):  # noqa: SIM110  (numba has no generators)
        if recall.values[j][row] != np.float32(event.inputs[j]):
            return False
    return True


@kernel
def is_copy(recall: Recall, event: Event, width: int, target: float) -> bool:
    """Was this very row sent before, as in a retry or a replay?"""
    held, fractions = min(recall.held, NEIGHBOURS), 0
    for first in range(0, held, LANES):
        if any_of(load(recall.targets, first) == target):
            for row in range(first, min(first + LANES, held)):
                if recall.targets[row] == target and _has_features(recall, row, event):
                    for j in range(width):
                        fractions += event.raw[j] > np.floor(event.raw[j])
                    return fractions >= TELLING_FRACTIONS
    return False
