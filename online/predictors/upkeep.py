"""What a step asks of Python: room, the building of the nonlinear member, and a fresh start."""

import numpy as np

from online.kernels.event import GRIDS, NEIGHBOURS
from online.kernels.linear.opening import LAST
from online.kernels.predict import building, levels
from online.kernels.predict.grids import AXES, KNOTS
from online.kernels.predict.nonlinear import BUILD, BUSY_EVENTS, NOTHING, SLEEP
from online.kernels.predict.predictor import Predictor
from online.kernels.stream import Stream
from online.predictors.model_state import ModelState

MOST_ROWS, MOST_CELLS, CELLS_PER_ROW = 4096, 65536, 64
MOST_BYTES = 2_000_000  # of the grids, the recalled rows and the levels together
REBUILD_EVENTS = 32768  # once the rows have stopped doubling


def make_room(state: ModelState) -> None:
    model = state.model
    if model.opening.spoilt:
        _start_over(state)
    if model.alpha < 2:
        state.make_room(lambda: state.model.sample, "rows")
    if state.model.levels.wants_room:
        _grow_levels(state)
    member = state.model.nonlinear
    wish, member.wish = member.wish, NOTHING
    if wish == BUILD and member.inputs.count:
        _build(state)
    elif wish == SLEEP:
        _sleep(state)


def _start_over(state: ModelState) -> None:
    """Forget the events so far, and count them as skipped."""
    model, blank = state.model, Predictor.allocate(**state.sizes)
    for name in ("kind", "alpha", "runs_long", "runs_recent", "lowest", "highest", "floor"):
        setattr(blank, name, getattr(model, name))
    for name in ("width", "intercept", "missing_values"):
        setattr(blank.columns, name, getattr(model.columns, name))
    blank.columns.when_absent[:] = model.columns.when_absent
    blank.recent.memory = model.recent.memory
    blank.origin = model.opening.target[LAST] * model.columns.intercept
    blank.skipped, blank.opening.restarts = model.skipped + model.columns.count, model.opening.restarts + 1
    model.copy_from(blank)
    state.describe_columns()
    if state.record is Stream:
        stream, new = Stream(state.words), Stream.allocate(**state.sizes)
        new.ledger.alpha, new.ledger.separate = stream.ledger.alpha, stream.ledger.separate
        new.radii.envelope.given_radius = stream.radii.envelope.given_radius
        for part in ("ledger", "radii", "bands"):
            getattr(stream, part).copy_from(getattr(new, part))


def _grow_levels(state: ModelState) -> None:
    table = state.model.levels
    table.wants_room, held = 0, table.slots[table.slots != 0]
    room = min(max(4 * table.room, levels.FIRST_SLOTS), levels.MOST_SLOTS)
    if not state.try_resize(slots=room):
        table.rest_until = state.model.columns.count + BUSY_EVENTS
        return
    table = state.model.levels
    table.slots[:] = 0
    levels.refill.call(state.words, table.start, held)
    table.used = int(np.count_nonzero(table.slots))
    member = state.model.nonlinear
    if member.recall.room > (rows := _most_rows(state)):
        _resize_member(state, recalled=rows)


def _resize_member(state: ModelState, **sizes: int) -> bool:
    """Like `try_resize`, keeping the latest of the recalled rows in their order."""
    recall = state.model.nonlinear.recall
    latest = np.arange(recall.head - min(recall.held, sizes["recalled"]), recall.head)
    values, targets, errors = recall.values[:, latest], recall.targets[latest], recall.errors[latest]
    if not state.try_resize(**sizes):
        return False
    recall = state.model.nonlinear.recall
    held = recall.held = len(errors)
    recall.values[:, :held], recall.targets[:held], recall.errors[:held] = values, targets, errors
    recall.head = held % recall.room
    return True


def _most_rows(state: ModelState) -> int:
    """The recalled rows take what the cells and the levels leave."""
    model = state.model
    inputs = model.nonlinear.inputs.count
    spare = MOST_BYTES - 8 * (model.levels.room + MOST_CELLS) - 4 * KNOTS * inputs - 24 * AXES * GRIDS
    return max(min(MOST_ROWS, spare // (4 * inputs + 32)), NEIGHBOURS)


def _build(state: ModelState) -> None:
    member = state.model.nonlinear
    fresh = member.recall.fresh if member.awake else min(member.recall.fresh, member.recall.held)
    fresh = max(fresh, min(KNOTS // 2, member.recall.held), 1)
    due = fresh + REBUILD_EVENTS if fresh >= MOST_ROWS else min(1 << (3 * fresh // 2).bit_length(), MOST_ROWS)
    rows = max(min(due, _most_rows(state)), NEIGHBOURS)
    cells = min(CELLS_PER_ROW * max(due, NEIGHBOURS), MOST_CELLS)
    grown = _resize_member(state, recalled=rows, ranked=member.inputs.count, grids=GRIDS, cells=cells)
    if not (grown or member.awake):
        member.rest_until = member.age + BUSY_EVENTS
        return

    member = state.model.nonlinear
    recall, grids = member.recall, member.grids
    latest = recall.head - 1 - np.arange(max(min(fresh, recall.held), 1))
    values, errors = np.ascontiguousarray(recall.values[: member.ranked, latest]), recall.errors[latest]
    grids.knots[:] = np.sort(values)[:, np.arange(KNOTS) * (len(latest) - 1) // (KNOTS - 1)]
    grids.cells[:] = 0
    member.unit = max(float(np.abs(errors).mean()), 1e-100)
    site = building.Site.allocate(inputs=member.ranked, rows=min(len(latest), building.CHOOSING_ROWS))
    site.random = member.age
    ranks = np.empty(values.shape, np.uint8)
    building.build.call(state.words, site.words, values, ranks, errors / member.unit)
    member.built_at = recall.fresh = fresh
    member.awake, member.next_build, member.account.least_left = 1, due, 0.0


def _sleep(state: ModelState) -> None:
    """Give the room back. Each failure doubles the wait before the scout may try again."""
    _resize_member(state, recalled=NEIGHBOURS, ranked=0, grids=0, cells=0)
    member, blank = state.model.nonlinear, Predictor.allocate(inputs=state.sizes["inputs"]).nonlinear
    member.account.copy_from(blank.account)
    member.scout.copy_from(blank.scout)
    member.awake, member.naps = 0, min(member.naps + 1, 6)
    member.rest_until = member.age + (BUSY_EVENTS << member.naps)
