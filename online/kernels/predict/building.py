"""Chooses the grids' axes from the recalled rows, and trains their cells on them.

The choice is gradient boosting with oblivious trees: each grid takes, axis by axis, the best of a few random
cuts for what the earlier grids have left.
"""

from typing import Annotated, Any

import numpy as np

from online.kernels.compiler.jit import entry, inline, kernel
from online.kernels.compiler.records import Integers, Record, Size, Vector, Words
from online.kernels.event import CONTEXT, GRIDS
from online.kernels.linear.sample import MODULUS
from online.kernels.predict.grids import (
    AXES,
    FRACTION_BITS,
    RANKS,
    Grids,
    coordinate,
    correct,
    look_up,
    rank_of,
)
from online.kernels.predict.nonlinear import clipped, noise_of
from online.kernels.predict.predictor import Predictor

CANDIDATES = 6  # for each axis
CHOOSING_ROWS = 2048  # the latest
MOST_CUTS = 32.0
TRIAL_CELLS = 1024  # a power of 2; a finer grid is folded into them
RIDGE = 5.0  # rows
LEARNING_RATE = 0.1
PASSES = 2
# A tally is a count and a sum of pulls in one integer, so that a row costs one addition.
COUNT_SHIFT, PULL_UNIT, MOST_PULL = 44, 2.0**-16, 1000.0


class Site(Record):
    """Scratch space."""

    inputs: Annotated[int, Size("inputs")]
    rows: Annotated[int, Size("rows")]  # to choose by
    random: int
    variance: float  # of `pulls`
    left: Annotated[Vector, "rows"]
    pulls: Annotated[Integers, "rows"]  # a tally of one row: the slope of the loss at `left`
    places: Annotated[Integers, "rows"]  # in the grid so far
    merits: Annotated[Vector, "inputs"]  # an input is drawn in proportion to it
    tallies: Annotated[Integers, TRIAL_CELLS]
    ranks: Annotated[Integers, "inputs"]
    found: Annotated[Integers, GRIDS]


@inline
def _uniform(site: Site) -> float:
    site.random = (site.random + 1) * 48271 % MODULUS
    return site.random / MODULUS


@kernel
def _draw_input(site: Site) -> int:
    total = 0.0
    for j in range(site.inputs):
        total += site.merits[j]
    total *= _uniform(site)
    for j in range(site.inputs):
        total -= site.merits[j]
        if total < 0:
            return j
    return 0


@inline
def _cuts(slope: int, offset: int) -> int:
    return coordinate(RANKS - 1, slope, offset) + 1


@inline
def _refined(place: int, rank: Any, slope: int, offset: int) -> int:
    return (place * _cuts(slope, offset) + coordinate(rank, slope, offset)) & (TRIAL_CELLS - 1)


@inline
def _count_and_sum(tally: int) -> tuple[int, float]:
    count = (tally + (1 << (COUNT_SHIFT - 1))) >> COUNT_SHIFT
    return count, (tally - (count << COUNT_SHIFT)) * PULL_UNIT


@kernel
def _gain(site: Site, ranks: Any, cells: int, slope: int, offset: int) -> float:
    """What the grid so far would explain with one more axis, less what it would of noise. Leaves the tallies."""
    tallies, places, pulls, per_variance, gain = site.tallies, site.places, site.pulls, 1 / site.variance, 0.0
    cells = min(cells * _cuts(slope, offset), TRIAL_CELLS)
    for cell in range(cells):
        tallies[cell] = 0
    for i in range(site.rows):
        tallies[_refined(places[i], np.int64(ranks[np.uint64(i)]), slope, offset)] += pulls[i]
    for cell in range(cells):
        count, total = _count_and_sum(tallies[cell])
        gain += (total * total * per_variance - count) / (count + RIDGE)
    return gain


@kernel
def _start_grid(site: Site, alpha: float) -> None:
    places, pulls, left, squares = site.places, site.pulls, site.left, 1e-100
    for i in range(site.rows):
        pull = clipped(left[i] if alpha == 2 else left[i] / noise_of(left[i], alpha), MOST_PULL)
        places[i], pulls[i] = 0, (1 << COUNT_SHIFT) + int(pull / PULL_UNIT)
        squares += pull * pull
    site.variance = squares / site.rows


@inline
def _slope(cuts: float) -> int:
    return int(cuts * ((1 << FRACTION_BITS) / RANKS))


@kernel
def _choose_grid(site: Site, grids: Grids, grid: int, ranks: Any) -> None:
    axes, slopes, offsets, cells, reached = grids.axes[grid], grids.slopes[grid], grids.offsets[grid], 1, 0.0
    for axis in range(AXES):
        best = reached if axis else -1e300
        axes[axis] = slopes[axis] = offsets[axis] = 0
        most = max(min(2 * (site.rows / cells) ** (1 / (AXES - axis)), MOST_CUTS), 1.5)
        for _ in range(CANDIDATES):
            j = _draw_input(site)
            slope, offset = _slope(most ** _uniform(site)), int(_uniform(site) * (1 << FRACTION_BITS))
            gain = _gain(site, ranks[j], cells, slope, offset)
            if gain > best:
                best, axes[axis], slopes[axis], offsets[axis] = gain, j, slope, offset
        chosen, places, slope, offset = ranks[axes[axis]], site.places, slopes[axis], offsets[axis]
        for i in range(site.rows):
            places[i] = _refined(places[i], np.int64(chosen[np.uint64(i)]), slope, offset)
        site.merits[axes[axis]] += 0.3 * min(max(best - reached, 0.0) / 10, 1.0)
        cells, reached = min(cells * _cuts(slopes[axis], offsets[axis]), TRIAL_CELLS), best
    _gain(site, ranks[0], cells, 0, 0)
    for i in range(site.rows):
        count, total = _count_and_sum(site.tallies[site.places[i]])
        site.left[i] -= LEARNING_RATE * total / (count + RIDGE)


@entry("void(float64[::1], float64[::1], float32[:, ::1], uint8[:, ::1], float64[::1])", nogil=True)
def build(words: Words, site_words: Words, values: Any, ranks: Any, errors: Vector) -> None:
    """`values` has a line for each input, newest first, and `ranks` is as much room. Errors are in units."""
    model, site = Predictor(words), Site(site_words)
    grids = model.nonlinear.grids
    for j in range(site.inputs):
        for i in range(len(errors)):
            ranks[j, i] = rank_of(grids.knots[j], values[j, i])
    for i in range(site.rows):
        site.left[i] = errors[i]
    _start_grid(site, model.alpha)
    for j in range(site.inputs):
        alone = min(max(_gain(site, ranks[j], 1, _slope(7.0), 1 << (FRACTION_BITS - 1)), 0.0) / 20, 1.0)
        site.merits[j] = alone + (0.1 if 0 < j < CONTEXT else min(1.0, 10 / site.inputs))
    for grid in range(GRIDS):
        _start_grid(site, model.alpha)
        _choose_grid(site, grids, grid, ranks)
    for _ in range(PASSES):
        for i in range(len(errors) - 1, -1, -1):
            for j in range(site.inputs):
                site.ranks[j] = ranks[j, i]
            left = errors[i] - look_up(grids, site.ranks, site.found)
            correct(grids, site.found, clipped(left, 1e6), noise_of(left, model.alpha))
