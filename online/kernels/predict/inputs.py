"""What the nonlinear member and the intervals see of an event: its context, then one number for each feature."""

from math import isnan
from typing import Annotated

from online.kernels.compiler.jit import inline, kernel
from online.kernels.compiler.lanes import (
    LANES,
    add_product,
    greater,
    join,
    lesser,
    load,
    store,
    total_of,
    where,
)
from online.kernels.compiler.records import Below, Count, Integers, Record, Size, Vector, Within
from online.kernels.event import CONTEXT, Event
from online.kernels.linear.columns import Columns

# The context: the linear prediction; the last target less that; the target's last step; and what the
# features' last steps say of the linear prediction's error.
LINEAR, GAP, LAST_STEP, BY_STEPS = range(CONTEXT)

BINS = 32
BINS_PER_DEVIATION = 7.5  # evenly spread values, such as the 24 hours, take 30 bins
MOMENT_EVENTS = 4096.0
STEP_EVENTS = 500.0
LARGEST = 1e37  # inputs are remembered in single precision
MISSING = -1e38  # below all numbers, so that it can be told from them
TINY = 1e-100


class Inputs(Record):
    room: Annotated[int, Size("inputs")]
    count: Annotated[int, Within(0, "inputs")]  # in use; 0 until the user has given a feature
    columns: Annotated[int, Within(0, "width")]  # in use
    # Each column adds itself times its ordinal to one input. So the levels of a text feature share one.
    of_column: Annotated[Integers, "width", Below("inputs")]
    ordinal: Annotated[Vector, "width"]  # 0 if the column is no input; negative if it is not the user's

    known: Annotated[Vector, "inputs"]  # how many values were not missing
    centre: Annotated[Vector, "inputs"]
    deviation: Annotated[Vector, "inputs"]  # mean absolute

    # A normalised least-mean-squares filter from the features' steps to the linear prediction's error.
    previous_event: Count
    previous_error: float
    previous: Annotated[Vector, "inputs"]
    step_squares: Annotated[Vector, "inputs"]
    step_weights: Annotated[Vector, "inputs"]


@kernel
def count_inputs(inputs: Inputs, columns: Columns) -> None:
    """A column counts after its first event. A batch makes its columns sooner, and that must not show."""
    for j in range(inputs.columns, columns.width):
        if columns.present[j] > 0:
            inputs.columns = j + 1
            if inputs.ordinal[j] > 0:
                inputs.count = max(inputs.count, inputs.of_column[j] + 1)


@inline
def _take_steps(inputs: Inputs, event: Event, last_step: float, follows: float) -> float:
    """Fill `event.steps`, and return what the filter makes of them. `follows` is 0 after events not gathered."""
    steps, total = event.steps, join(0.0, 0.0, 0.0, 0.0)
    for j in range(CONTEXT, inputs.count, LANES):
        step = load(event.inputs, j) - load(inputs.previous, j)
        store(steps, j, where(abs(step) < LARGEST, step, 0.0) * follows)
    store(steps, 0, join(inputs.previous_error, last_step, 0.0, 0.0) * follows)
    for j in range(0, inputs.count, LANES):
        total = add_product(total, load(steps, j), load(inputs.step_weights, j))
    return total_of(total)


@kernel
def gather(inputs: Inputs, event: Event, context: Vector, now: int, in_time: bool) -> None:
    """Fill `event.inputs` and `event.bins`. With `in_time`, complete the context from the event before."""
    values = event.inputs
    for j in range(0, inputs.count, LANES):
        store(values, j, 0.0)
    for j in range(inputs.columns):
        place = inputs.of_column[j]
        if inputs.ordinal[j] != 0 and place < inputs.count:
            values[place] += MISSING if isnan(event.raw[j]) else abs(inputs.ordinal[j]) * event.row[j]
    by_steps = _take_steps(inputs, event, context[LAST_STEP], 1.0 * (now == inputs.previous_event + 1))
    if in_time:
        context[BY_STEPS] = by_steps
    for j in range(CONTEXT):
        values[j] += context[j]
    for j in range(0, inputs.count, LANES):
        value = load(values, j)
        value = where(value > -LARGEST, lesser(value, LARGEST), MISSING)
        store(values, j, value)
        place = (value - load(inputs.centre, j)) * BINS_PER_DEVIATION / (load(inputs.deviation, j) + TINY)
        store(event.bins, j, lesser(greater(place + BINS / 2, 0.0), BINS - 1.0))


@kernel
def follow_inputs(inputs: Inputs, event: Event, error: float, now: int) -> None:
    """Learn from what `gather` left in the event."""
    steps, squares, weights = event.steps, inputs.step_squares, inputs.step_weights
    expected = norm = join(0.0, 0.0, 0.0, 0.0)
    memory = min(inputs.known[LINEAR] + 1, STEP_EVENTS)
    for j in range(0, inputs.count, LANES):
        value, deviation = load(event.inputs, j), load(inputs.deviation, j)
        given = where(value > MISSING, 1.0, 0.0)
        known, centre = load(inputs.known, j) + given, load(inputs.centre, j)
        rate = given / lesser(known + TINY, MOMENT_EVENTS)
        most = where(deviation * known > 16 * deviation, 20 * deviation, LARGEST)
        offset = lesser(greater(value - centre, 0.0 - most), most)
        store(inputs.known, j, known)
        store(inputs.centre, j, centre + rate * offset)
        store(inputs.deviation, j, deviation + rate * (abs(offset - rate * offset) - deviation))
        store(inputs.previous, j, value)

        step = load(steps, j)
        square = load(squares, j) + (step * step + TINY - load(squares, j)) / memory
        store(squares, j, square)
        expected, norm = expected + step * load(weights, j), norm + step * step / square
    pull = (error - total_of(expected)) / (total_of(norm) + max(memory, 4.0 * inputs.count))
    for j in range(0, inputs.count, LANES):
        store(weights, j, load(weights, j) + pull * load(steps, j) / load(squares, j))
    inputs.previous_event, inputs.previous_error = now, error
