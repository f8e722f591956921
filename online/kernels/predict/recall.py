"""A ring of the latest rows, with the linear prediction's error on each."""

from typing import Annotated

from online.kernels.compiler.jit import inline
from online.kernels.compiler.records import Below, Count, Record, Singles, Size, Vector, Within
from online.kernels.event import Event


class Recall(Record):
    room: Annotated[int, Size("recalled")]
    held: Annotated[int, Within(0, "recalled")]
    head: Annotated[int, Below("recalled")]
    fresh: Count  # rows since the stream last changed
    errors: Annotated[Vector, "recalled"]
    values: Annotated[Singles, "inputs", "recalled"]


@inline
def keep_row(recall: Recall, event: Event, error: float) -> None:
    for j in range(event.gathered):
        recall.values[j][recall.head] = event.inputs[j]
    recall.errors[recall.head] = error
    recall.head = recall.head + 1 if recall.head + 1 < recall.room else 0
    recall.held = min(recall.held + 1, recall.room)
    recall.fresh += 1
