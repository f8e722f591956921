"""Keeps out a lone target so far from the rest that it would swamp every sum for good."""

from online.kernels.compiler.jit import inline
from online.kernels.compiler.records import Record

DEVIATIONS = 1e6
RUN = 3  # this many far targets in a row are a level shift; the last of them is learnt
CHANGES_NEEDED = 5
TIE = 1e-13  # a relative change this small is rounding


class Gate(Record):
    count: int
    changes: int
    last: float
    low: float
    high: float
    deviation: float  # a clipped mean of the steps between targets; ties do not shrink it
    resolution: float  # the smallest step between targets; 0 before the first
    run: int


@inline
def admits(gate: Gate, y: float) -> bool:
    # Until the steps have a scale, the targets' own size stands in for it.
    scale = gate.deviation if gate.changes >= CHANGES_NEEDED else max(gate.high, -gate.low)
    reach = DEVIATIONS * scale
    if gate.count > 1 and scale > 0 and not gate.low - reach <= y <= gate.high + reach:
        gate.run += 1
        if gate.run < RUN:
            return False
    if gate.count == 0:
        gate.last = gate.low = gate.high = y
    change = abs(y - gate.last)
    if change > TIE * abs(y):
        gate.changes += 1
        gate.resolution = min(gate.resolution or change, change)
        if gate.changes <= CHANGES_NEEDED:
            gate.deviation += (change - gate.deviation) / gate.changes
        else:
            gate.deviation += (min(change, 10 * gate.deviation) - gate.deviation) / 64
    gate.count += 1
    gate.last, gate.low, gate.high, gate.run = y, min(gate.low, y), max(gate.high, y), 0
    return True
