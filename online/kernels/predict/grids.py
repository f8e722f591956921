"""A sum of small tables, each a grid over up to four inputs on their quantile scales.

This is tile coding (Albus, "A new approach to manipulator control: the cerebellar model articulation
controller"), with the cells of all grids hashed into one array. A Kalman filter with a diagonal covariance learns
them: a cell takes a share of the error in proportion to its variance.
"""

from typing import Annotated, Any

import numpy as np

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.records import Below, Integers, Record, Singles, Size
from online.kernels.event import GRIDS

AXES = 4
KNOTS = 64
RANKS = 2 * KNOTS + 1
FRACTION_BITS = 16  # of an axis's slope and offset
MULTIPLIERS = (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 0x27D4EB2F)
GRID_MULTIPLIER = 0x165667B1

WEIGHT, CERTAINTY = range(2)  # a cell's variance is the prior's times 1 − certainty
PRIOR = 3.0 / GRIDS  # in units of the noise's variance
OVERLAP = 8.0  # grids overlap, so an event tells a cell this many times what the diagonal says
DRIFT = 3e-4  # the certainty that a cell loses at each visit


class Grids(Record):
    room: Annotated[int, Size("cells")]
    knots: Annotated[Singles, "ranked", KNOTS]
    # Along an axis, a cell is (rank × slope + offset) >> FRACTION_BITS. An unused axis has neither.
    axes: Annotated[Integers, "grids", AXES, Below("ranked")]
    slopes: Annotated[Integers, "grids", AXES]
    offsets: Annotated[Integers, "grids", AXES]
    cells: Annotated[Singles, "cells", 2]


@inline
def rank_of(knots: Any, value: float) -> int:
    """From 0 to `RANKS` − 1. A value that equals several knots takes their middle."""
    single, rank = np.float32(value), np.int32(0)
    for k in range(KNOTS):
        rank = np.int32(rank + np.int32(knots[k] < single) + np.int32(knots[k] <= single))
    return int(rank)


@inline
def coordinate(rank: int, slope: int, offset: int) -> int:
    return (rank * slope + offset) >> FRACTION_BITS


@kernel
def look_up(grids: Grids, ranks: Integers, found: Integers) -> float:
    """Leave each grid's cell in `found`, and return the sum of their weights."""
    axes, slopes, offsets, cells, room = grids.axes, grids.slopes, grids.offsets, grids.cells, grids.room
    even = odd = 0.0
    for grid in range(GRIDS):
        code = grid * GRID_MULTIPLIER
        for axis in range(AXES):
            place = coordinate(ranks[axes[grid][axis]], slopes[grid][axis], offsets[grid][axis])
            code += place * MULTIPLIERS[axis]
        found[grid] = cell = ((code & 0xFFFFFFFF) * room) >> 32
        even, odd = (
            odd,
            even + np.float64(cells[cell][WEIGHT]),
        )  # two sums, so that neither waits for the other
    return even + odd


@kernel
def correct(grids: Grids, found: Integers, error: float, noise: float) -> None:
    """One Kalman step on the cells that `look_up` found."""
    cells, even, odd = grids.cells, 0.0, 0.0
    for grid in range(0, GRIDS, 2):
        even += np.float64(cells[found[grid]][CERTAINTY])
        odd += np.float64(cells[found[grid + 1]][CERTAINTY])
    share = PRIOR / (PRIOR * (GRIDS - even - odd) + noise)
    for grid in range(GRIDS):
        cell = cells[found[grid]]
        doubt = 1 - np.float64(cell[CERTAINTY])
        cell[WEIGHT] = np.float64(cell[WEIGHT]) + doubt * share * error
        cell[CERTAINTY] = (1 - doubt * (1 - OVERLAP * doubt * share)) * (1 - DRIFT)
