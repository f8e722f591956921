"""What the charts need of the past, in bounded space: chosen events, and a Report's figures now and then."""

from collections import OrderedDict
from collections.abc import Sequence
from math import ceil, inf
from typing import NamedTuple

import numpy as np
from msgspec import Struct, msgpack

from online.features.series import Indices
from online.kernels import trace as kernels
from online.kernels.clock import WEEK
from online.kernels.compiler.records import Matrix, Vector, Words
from online.kernels.linear.columns import WARMUP_EVENTS
from online.kernels.trace import Trace
from online.tracking.alerts.model import Alert
from online.tracking.fleet.batch import FleetBatch
from online.tracking.report.report import Report, report_of
from online.tracking.tracker import Tracker

FIGURES = ("loss", "hindsight_loss", "theorem3_bound", "theorem4_bound", "risk_radius", "erm_radius")
FOCUS = 20  # the streams that alerted or were looked at last
DENSITY = 64  # their marks lie at most this part of their history apart
LEAST_GAP = 5
MAX_MARKS = 256
FEWEST_POINTS = 64


class Limits(NamedTuple):
    streams: int  # that have a history
    points: int  # of each
    horizon: float  # seconds of history to keep
    density: float  # of marks, shared by the streams that are not in focus; a mark costs a Report


ONE_STREAM = Limits(8, 8192, inf, 8 * DENSITY)
MANY_STREAMS = Limits(1000, 1024, inf, 1000)
LIVE = Limits(1000, 1024, WEEK, 100)


class Mark(NamedTuple):
    rows: int
    events: int
    figures: Vector  # as in FIGURES
    coefficients: Vector  # in the Report's order, which only grows


class _Saved(Struct):
    rows: int
    watching: bool
    timed: int
    points: bytes
    marks: list[tuple[int, int, bytes, bytes]]


def _packed(values: Matrix) -> bytes:
    return values.astype("<f8", copy=False).tobytes()


def _rows_of(tracker: Tracker) -> int:
    stream = tracker.stream
    return stream.events + stream.skipped


def thinned(points: Matrix, room: int) -> Matrix:
    """A copy with at most `room` of the points, chosen as a trace would."""
    trace = Trace.allocate(room=len(points))
    trace.points[:], trace.count, trace.horizon = points, len(points), inf
    kernels.thin.call(trace.words, max(room, FEWEST_POINTS))
    return trace.points[: trace.count]


class Past:
    """One stream's."""

    def __init__(self, place: int, words: Words, rows: int) -> None:
        self.place, self.words, self.trace = place, words, Trace(words)
        self.marks: list[Mark] = []
        self.planned = max(rows, WARMUP_EVENTS)  # the latest mark's rows
        self.trace.rows, self.trace.due = rows, self.planned

    @property
    def points(self) -> Matrix:
        return self.trace.points[: self.trace.count]

    @property
    def first_row(self) -> int:
        return int(self.trace.points[0, kernels.ROW]) if self.trace.count else self.trace.rows

    def mark(self, report: Report) -> None:
        rows = report.events + report.skipped
        if report.loss is None or (self.marks and self.marks[-1].events >= report.events):
            return
        figures = np.array([getattr(report, name) for name in FIGURES], float)
        self.marks.append(
            Mark(rows, report.events, figures, np.fromiter((report.coefficients or {}).values(), float))
        )
        if len(self.marks) > MAX_MARKS:
            first = self.first_row
            gap = max(rows - first, 1) / (0.75 * MAX_MARKS)
            self.marks = list({(m.rows - first) // gap: m for m in self.marks if m.rows >= first}.values())


class History:
    """A fleet's recorder. It has the pasts of the first streams that came, and of later ones once they matter."""

    def __init__(self, limits: Limits) -> None:
        if limits.streams < 1 or limits.points < FEWEST_POINTS:
            raise ValueError(f"a history needs room for a stream of {FEWEST_POINTS} points, unlike {limits}")
        self.limits = limits
        self._blank = Trace.allocate(room=limits.points)
        self._blank.room, self._blank.horizon = limits.points, limits.horizon
        self._pool = np.zeros((limits.streams, len(self._blank.words)))  # untouched pages take no memory
        self._free = list(reversed(range(limits.streams)))
        self.pasts: OrderedDict[str, Past] = OrderedDict()  # the next to give way is first
        self._focus: dict[str, None] = {}

    def focus(self, key: str, tracker: Tracker, unrecorded: int = 0) -> Past:
        """From now on the stream has a past, and a detailed one. It is to begin with its `unrecorded` last rows."""
        past = self.pasts.get(key) or self._begin(key, _rows_of(tracker) - unrecorded, tracker.watching)
        self.pasts.move_to_end(key)
        self._focus.pop(key, None)
        self._focus[key] = None
        if len(self._focus) > FOCUS:
            del self._focus[next(iter(self._focus))]
        past.trace.due = 0
        return past

    def copy_of(self, key: str, report: Report) -> tuple[Matrix, list[Mark], bool]:
        """A stream's points, its marks up to this Report, and whether the times are the events' own."""
        if not (past := self.pasts.get(key)):
            return np.empty((0, kernels.COLUMNS)), [], report.last_time is not None
        past.mark(report)
        marks = [mark for mark in past.marks if mark.rows >= past.first_row]
        return past.points.copy(), marks, bool(past.trace.timed)

    def took_event(self, key: str, tracker: Tracker, alerted: bool, now: float) -> None:
        past = self.focus(key, tracker, 1) if alerted else self.pasts.get(key)
        if past is None and not self._free:
            return
        past, state = past or self._begin(key, _rows_of(tracker) - 1, tracker.watching), tracker.state
        if kernels.trace_event.call(past.words, state.words, state.workspace.words, now):
            rows = past.trace.rows
            if self._due(key, rows - 1, rows):
                self.paused(key, tracker)

    def plan(self, batch: FleetBatch, now: float) -> Indices:
        """The batch's rows after which their streams are to be marked."""
        places = self._places(batch.keys)
        for code in np.flatnonzero(places < 0)[: len(self._free)].tolist():
            tracker = batch.roster.trackers[batch.slots[code]]
            places[code] = self._begin(batch.keys[code], _rows_of(tracker), tracker.watching).place
        codes = np.flatnonzero(places >= 0)
        before = self._field("rows", places[codes])
        after = before + (batch.ends - batch.starts)[codes]
        due = np.column_stack([codes, before, after])[after >= self._field("due", places[codes])]
        positions = [
            batch.starts.item(code) + count - start - 1
            for code, start, stop in due.tolist()
            for count in self._due(batch.keys[code], start, stop)
        ]
        return batch.order[positions]

    def paused(self, key: str, tracker: Tracker) -> None:
        self.pasts[key].mark(report_of(tracker.state, tracker.settings, False))

    def took_batch(
        self, batch: FleetBatch, scores: Matrix, changes: Sequence[tuple[str, Alert]], now: float
    ) -> None:
        if changes:
            sizes, roster = dict(zip(batch.keys, batch.ends - batch.starts, strict=True)), batch.roster
            # Spikes come first, so that they are the first to give way.
            for key in dict.fromkeys(key for key, _ in sorted(changes, key=lambda c: c[1].kind != "spike")):
                self.focus(key, roster.trackers[roster.slots[key]], int(sizes[key]))
        places = self._places(batch.keys)
        runs = np.column_stack([places, batch.starts, batch.ends])[places >= 0]
        labels = batch.labels
        kernels.trace_rows.call(self._pool, runs, batch.order, labels.y, labels.times, scores, now)

    def forget(self, key: str) -> None:
        if past := self.pasts.pop(key, None):
            self._free.append(past.place)
            self._focus.pop(key, None)

    def dump(self, key: str) -> bytes | None:
        if not (past := self.pasts.get(key)):
            return None
        marks = [(m.rows, m.events, _packed(m.figures), _packed(m.coefficients)) for m in past.marks]
        trace = past.trace
        return msgpack.encode(
            _Saved(trace.rows, bool(trace.watching), trace.timed, _packed(past.points), marks)
        )

    def restore(self, key: str, data: bytes) -> None:
        """The limits may differ from those that it was saved with."""
        saved = msgpack.decode(data, type=_Saved)
        points = np.frombuffer(saved.points, "<f8").reshape(-1, kernels.COLUMNS)
        # The kernels check no bounds, and rely on these.
        in_order = (np.diff(points[:, kernels.ROW], prepend=-1, append=saved.rows) >= 1).all()
        if not (in_order and saved.rows < 2**53 and (points[:, kernels.EDGE] <= kernels.SHARPEST).all()):
            raise ValueError(f"the history of {key!r:.60} is out of order")
        points = thinned(points, self.limits.points)
        self.forget(key)
        past = self._begin(key, saved.rows, saved.watching)
        past.trace.timed, past.trace.count = saved.timed, len(points)
        past.points[:] = points
        past.marks = [
            Mark(rows, events, np.frombuffer(figures, "<f8"), np.frombuffer(coefficients, "<f8"))
            for rows, events, figures, coefficients in saved.marks
        ]

    def _begin(self, key: str, rows: int, watching: bool) -> Past:
        if not self._free:
            self.forget(next(iter(self.pasts)))
        place = self._free.pop()
        self._pool[place, : Trace.WORDS] = self._blank.words[: Trace.WORDS]
        past = self.pasts[key] = Past(place, self._pool[place], rows)
        past.trace.watching = watching
        return past

    def _places(self, keys: list[str]) -> Indices:
        return np.array([past.place if past else -1 for past in map(self.pasts.get, keys)], np.int64)

    def _field(self, name: str, places: Indices) -> Indices:
        """An integer field of many traces."""
        return self._pool.view(np.int64)[places, Trace.FIELDS[name].offset]

    def _due(self, key: str, start: int, stop: int) -> list[int]:
        """The counts of rows, above `start` and up to `stop`, at which the stream is to be marked."""
        past, counts = self.pasts[key], list[int]()
        density = DENSITY if key in self._focus else min(self.limits.density / len(self.pasts), DENSITY)
        first = past.first_row
        while True:
            gap = max(ceil(max(past.planned - first, WARMUP_EVENTS) / density), LEAST_GAP)
            due = max(past.planned + gap, start + 1)
            if due > stop:
                past.trace.due = due
                return counts
            counts.append(due)
            past.planned = due
