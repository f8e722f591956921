"""Cheap tests of whether the linear prediction's errors depend on the inputs at all.

Each multiplies an error by what the earlier errors at like inputs suggest. If there is no pattern the product has
mean 0, so the total of the products over the root of their squares is a z-score, whatever the noise's size or tails.

Like inputs are those in the same bin of one input, fine or coarse, or of two. While there are too few events to
fill bins, they are also the nearest of the recalled rows.
"""

from typing import Annotated

import numpy as np

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, greater, join, lesser, load, store, total_of
from online.kernels.compiler.records import Count, Matrix, Record, Singles, Vector
from online.kernels.event import CONTEXT, NEIGHBOURS, Event
from online.kernels.predict.inputs import BINS, Inputs
from online.kernels.predict.recall import Recall

COARSE_BINS = 4
FINE, COARSE, JOINT, CELLS = 0, BINS, BINS + COARSE_BINS, BINS + COARSE_BINS + COARSE_BINS**2
PARTNER_EVENTS = 256  # for which two inputs are binned together
NEIGHBOUR_EVENTS = 384  # at the start of a round
ROUND_EVENTS = 4096  # then the sums start again, so that a long linear past hides nothing
FEWEST_EVENTS = 32
MOST_SIZES = 2.0  # errors are clipped at so many usual sizes
TOTAL, SQUARES = range(2)
ALL_INPUTS_Z, ONE_INPUT_Z, NEIGHBOURS_Z = 3.4, 4.0, 3.05


class Scout(Record):
    seen: Count
    round_seen: Count
    mean: float  # of the errors
    of_neighbours: Annotated[Vector, 2]
    of_all: Annotated[Vector, 2]
    of_each: Annotated[Matrix, "inputs", 2]
    sums: Annotated[Singles, "inputs", CELLS]


@kernel
def _clear_cells(scout: Scout, count: int, first: int) -> None:
    for j in range(count):
        for cell in range(first, CELLS):
            scout.sums[j][cell] = 0.0


@kernel
def start_round(scout: Scout, count: int) -> None:
    scout.round_seen = 0
    for part in (TOTAL, SQUARES):
        scout.of_neighbours[part] = scout.of_all[part] = 0.0
        for j in range(count):
            scout.of_each[j][part] = 0.0
    _clear_cells(scout, count, FINE)


@inline
def _passes(score: Vector, product: float, z: float) -> bool:
    score[TOTAL] += product
    score[SQUARES] += product * product
    return score[TOTAL] * abs(score[TOTAL]) > z * z * score[SQUARES]


@kernel
def _neighbours_say(inputs: Inputs, recall: Recall, event: Event, size: float, mean: float) -> float:
    """The sum of the recalled errors, weighted by nearness in the linear prediction and the features."""
    distances, rows, usual = event.distances, min(recall.held, NEIGHBOURS) & -LANES, 0.0
    for i in range(0, rows, LANES):
        store(distances, i, 0.0)
    for j in range(event.gathered):
        if inputs.deviation[j] > 0 and not 0 < j < CONTEXT:
            values, value, scale = recall.values[j], event.inputs[j], 1 / inputs.deviation[j]
            usual += 1.4  # two draws differ by about so many deviations
            for i in range(0, rows, LANES):
                store(distances, i, load(distances, i) + lesser(abs(load(values, i) - value) * scale, 4.0))
    total, per_usual, per_size = join(0.0, 0.0, 0.0, 0.0), 1 / max(usual, 1.0), 1 / size
    for i in range(0, rows, LANES):
        near = greater(1.0 - load(distances, i) * per_usual, 0.0)
        errors = lesser(greater(load(recall.errors, i) * per_size, -MOST_SIZES), MOST_SIZES)
        total = total + (near * near) * (near * near) * (errors - mean)
    return total_of(total)


@kernel
def _bins_show_pattern(scout: Scout, bins: Vector, count: int, error: float) -> bool:
    partner, total, found = 1 + scout.seen // PARTNER_EVENTS % max(count // 2, 1), 0.0, False
    for j in range(count):
        partner = partner if partner < count else 0
        sums, fine = scout.sums[j], int(bins[j])
        coarse = fine // (BINS // COARSE_BINS)
        joint = JOINT + COARSE_BINS * coarse + int(bins[partner]) // (BINS // COARSE_BINS)
        before = np.float64(sums[fine]), np.float64(sums[COARSE + coarse]), np.float64(sums[joint])
        sums[fine], sums[COARSE + coarse], sums[joint] = (
            before[0] + error,
            before[1] + error,
            before[2] + error,
        )
        product = error * (2 * before[0] + before[1] + 2 * before[2])  # a finer bin's sum is smaller
        found |= _passes(scout.of_each[j], product, ONE_INPUT_Z)
        total += product
        partner += 1
    return _passes(scout.of_all, total, ALL_INPUTS_Z) or found


@inline
def finds_pattern(
    scout: Scout, inputs: Inputs, recall: Recall, event: Event, pull: float, size: float
) -> bool:
    """`pull` is the slope of the loss at the event's error, in units of the errors' usual `size`."""
    if scout.round_seen >= ROUND_EVENTS:
        start_round(scout, event.gathered)
    elif scout.seen % PARTNER_EVENTS == 0:
        _clear_cells(scout, event.gathered, JOINT)
    scout.round_seen += 1
    error = min(max(pull, -MOST_SIZES), MOST_SIZES)
    scout.mean += (error - scout.mean) / min(scout.round_seen, 256)
    error -= scout.mean
    found = _bins_show_pattern(scout, event.bins, event.gathered, error)
    if scout.round_seen <= NEIGHBOUR_EVENTS:
        product = error * _neighbours_say(inputs, recall, event, size, scout.mean)
        found |= _passes(scout.of_neighbours, product, NEIGHBOURS_Z)
    scout.seen += 1
    return found and scout.round_seen >= FEWEST_EVENTS
