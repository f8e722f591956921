"""The variance of a fit's summed score, which sizes the risk radius.

Scores are summed over blocks of about √n/4 events before their outer product is taken. That costs O(k) per
event, and takes in the correlation within a block; two running products measure what is left between blocks.
The coordinates are the fit's innovations, in which its curvature is diagonal.
"""

from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import LANES, add_product, load, store
from online.kernels.compiler.records import Count, Matrix, Record, Vector
from online.kernels.linear.fit import Fit

TRAIL_DECAY = 0.85


class ScoreSums(Record):
    events: Count  # in closed blocks
    blocks: Count
    filled: Count  # events in the open block
    unit: float  # α < 2: the fit's unit before the latest event, which is the one that its slope is in
    block: Annotated[Vector, "width"]
    previous: Annotated[Vector, "width"]
    trail: Annotated[Vector, "width"]  # the earlier blocks, discounted
    with_previous: Annotated[Vector, "width"]  # Σ block · previous
    with_trail: Annotated[Vector, "width"]  # Σ block · trail
    squares: Annotated[Matrix, "width", "width"]  # Σ block · block', read on and below the diagonal


@kernel
def _close_block(scores: ScoreSums, width: int) -> None:
    block, previous, trail = scores.block, scores.previous, scores.trail
    squares, with_previous, with_trail = scores.squares, scores.with_previous, scores.with_trail
    for i in range(width):
        for j in range(0, i + 1, LANES):
            store(squares[i], j, add_product(load(squares[i], j), block[i], load(block, j)))
    for j in range(0, width, LANES):
        sums = load(block, j)
        store(with_previous, j, add_product(load(with_previous, j), sums, load(previous, j)))
        store(with_trail, j, add_product(load(with_trail, j), sums, load(trail, j)))
        store(trail, j, add_product(sums, TRAIL_DECAY, load(trail, j)))
        store(previous, j, sums)
        store(block, j, sums * 0.0)
    scores.events += scores.filled
    scores.blocks += 1
    scores.filled = 0


@inline
def add_score(scores: ScoreSums, fit: Fit, width: int, target: float, alpha: float) -> None:
    """Enter the event that `fit` has just learnt, by the size of the step that it caused: θ += pull · Px."""
    if alpha == 2:
        pull = 0.0 if fit.raised_rank else (target - fit.prediction) / (1 + fit.leverage)
    elif fit.started:
        pull, scores.unit = scores.unit * fit.slope, fit.unit
    else:
        return
    block, innovation = scores.block, fit.innovation
    for j in range(0, width, LANES):
        store(block, j, add_product(load(block, j), pull, load(innovation, j)))
    scores.filled += 1
    if 16 * scores.filled * scores.filled > scores.events:
        _close_block(scores, width)
