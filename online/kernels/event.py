"""The event in hand and the scratch space to work on it. It is no part of a stream's state."""

from math import nan
from typing import Annotated

import numpy as np

from online.kernels.compiler.records import Integers, Record, Vector

MEMBERS = 8  # of the linear blend
CONTEXT = 4  # inputs of the nonlinear member that are not features
GRIDS = 128
NEIGHBOURS = 128  # rows that it recalls while asleep
NUMBER_TYPES = (
    float,
    int,
    np.float64,
    bool,
    np.int64,
    np.float32,
    np.int32,
    np.bool_,
    np.int16,
    np.int8,
    np.uint8,
)


class Served(Record):
    """What was served for an event. A late label is scored against this."""

    prediction: float
    scale: float  # of the interval
    number: float  # among the stream's predictions that wait for a label; 0 if the label came at once
    events: float  # that the model had learnt
    members: Annotated[Vector, MEMBERS]
    context: Annotated[Vector, CONTEXT] = nan  # type: ignore[assignment]
    nonlinear: float  # the grids' output
    # For a watched model.
    corrections: Annotated[Vector, 8]
    corrected: float
    corrected_scale: float


class Event(Record):
    values: Annotated[Vector, "width"]  # the features, in the caller's order
    raw: Annotated[Vector, "width"]  # by column; NaN is missing and ABSENT is absent
    row: Annotated[Vector, "width"]
    innovation: Annotated[Vector, "width"]
    gathered: int  # how many inputs the next four hold; 0 if the member did not look at this event
    inputs: Annotated[Vector, "inputs"]
    bins: Annotated[Vector, "inputs"]
    steps: Annotated[Vector, "inputs"]
    ranks: Annotated[Integers, "inputs"]
    cells: Annotated[Integers, "grids"]
    distances: Annotated[Vector, "neighbours"]
    fresh_members: Annotated[Vector, MEMBERS]  # as they stand when the label comes
    fresh_context: Annotated[Vector, CONTEXT]
    served: Served
    number_types: Annotated[Integers, len(NUMBER_TYPES)]  # their addresses in this process
    loss: float
    lower: float  # the ends of the 90% interval around what was served
    upper: float
    corrected_lower: float
    corrected_upper: float
    version: float  # a hash of the watched model's version; 0 for none
    streams_per_page: float  # a fleet's streams over its weekly budget; 0 outside a fleet
    untimed_page_every: float  # the fleet's events per false page, for a stream without times

    # `values` follows these three in memory, so Python writes a whole event with one `pack_into`.
    y: float
    given: float  # the watched prediction
    time: float  # seconds since the epoch
