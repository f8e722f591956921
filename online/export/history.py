"""What the charts need of the past, in bounded memory: binned rows, and a Report's figures now and then."""

from collections import OrderedDict
from math import ceil, inf
from typing import NamedTuple

import numpy as np

from online.kernels.compiler.records import Matrix, Vector, Words
from online.kernels.linear.columns import WARMUP_EVENTS
from online.kernels.trace import Trace
from online.tracking.report.report import Report

FIGURES = ("loss", "hindsight_loss", "theorem3_bound", "theorem4_bound", "risk_radius", "erm_radius")
FOCUS = 20  # the streams that alerted or were looked at last
DENSITY = 64  # their marks lie at most this part of their history apart
LEAST_GAP = 5
MAX_MARKS = 256


class Limits(NamedTuple):
    streams: int  # that have a history
    bins: int  # of each
    horizon: float  # seconds of history to keep, at least
    density: float  # of marks, shared by the streams that are not in focus; a mark costs a Report


ONE_STREAM = Limits(8, 2048, inf, 8 * DENSITY)
MANY_STREAMS = Limits(4000, 512, inf, 1000)
LIVE = Limits(1000, 512, 6 * 3600, 100)


class Mark(NamedTuple):
    rows: int
    events: int
    figures: Vector  # as in FIGURES
    coefficients: Vector  # in the Report's order, which only grows


class Past:
    """One stream's."""

    def __init__(self, place: int, words: Words, rows: int) -> None:
        self.place, self.words, self.trace = place, words, Trace(words)
        self.marks: list[Mark] = []
        self.planned = max(rows, WARMUP_EVENTS)  # the latest mark's rows

    def mark(self, report: Report) -> None:
        rows = report.events + report.skipped
        if report.loss is None or (self.marks and self.marks[-1].events >= report.events):
            return
        figures = np.array([getattr(report, name) for name in FIGURES], float)
        self.marks.append(
            Mark(rows, report.events, figures, np.fromiter((report.coefficients or {}).values(), float))
        )
        if len(self.marks) > MAX_MARKS:
            first = self.trace.first
            gap = (rows - first) / (0.75 * MAX_MARKS)
            self.marks = list({(m.rows - first) // gap: m for m in self.marks if m.rows >= first}.values())


class History:
    """The pasts of a fleet's streams: of the first that came, and of later ones from when they matter."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self._blank = Trace.allocate(room=limits.bins)
        self._blank.room, self._blank.horizon, self._blank.width = limits.bins, limits.horizon, 1
        self.pool: Matrix = np.zeros(
            (limits.streams, len(self._blank.words))
        )  # untouched rows take no memory
        self.free = list(reversed(range(limits.streams)))
        self.pasts: OrderedDict[str, Past] = OrderedDict()  # the next to give way is first
        self._focus: dict[str, None] = {}

    def field(self, name: str, places: np.ndarray) -> np.ndarray:
        """An integer field of many traces."""
        return self.pool.view(np.int64)[places, Trace.FIELDS[name].offset]

    def begin(self, key: str, rows: int, now: float) -> Past:
        """Follow a stream that has had this many rows."""
        if not self.free:
            self.forget(next(iter(self.pasts)))
        place = self.free.pop()
        self.pool[place] = self._blank.words
        past = self.pasts[key] = Past(place, self.pool[place], rows)
        past.trace.first, past.trace.since, past.trace.due = rows, now, past.planned
        return past

    def forget(self, key: str) -> None:
        if past := self.pasts.pop(key, None):
            self.free.append(past.place)
            self._focus.pop(key, None)

    def focus(self, key: str, rows: int, now: float) -> Past:
        past = self.pasts.get(key) or self.begin(key, rows, now)
        self.pasts.move_to_end(key)
        self._focus.pop(key, None)
        self._focus[key] = None
        if len(self._focus) > FOCUS:
            del self._focus[next(iter(self._focus))]
        past.trace.due = 0
        return past

    def plan(self, key: str, start: int, stop: int) -> list[int]:
        """The counts of rows, above `start` and up to `stop`, at which the stream is to be marked."""
        past, counts = self.pasts[key], list[int]()
        density = DENSITY if key in self._focus else min(self.limits.density / len(self.pasts), DENSITY)
        first = past.trace.first
        while True:
            gap = max(ceil(max(past.planned - first, WARMUP_EVENTS) / density), LEAST_GAP)
            due = max(past.planned + gap, start + 1)
            if due > stop:
                past.trace.due = due
                return counts
            counts.append(due)
            past.planned = due
