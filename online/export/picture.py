"""One stream as the pages draw it: JSON with its verdict, its series and its alerts."""

from math import isfinite
from typing import Any

import numpy as np

from online.export.history import FIGURES, Mark
from online.export.labels import as_text
from online.export.recording import RecordingFleet
from online.kernels import trace as bins
from online.kernels.compiler.records import Vector
from online.kernels.trace import Trace
from online.predictors.model_state import ModelState
from online.tracking.report.floor import floor_of
from online.tracking.report.report import Report
from online.tracking.report.verdict import verdict_of

MAX_ALERTS = 200
MAX_COEFFICIENTS = 100
DRAWN_COEFFICIENTS = 8
WINDOWS = 60  # of recent loss
LEAST_WINDOW = 25  # events


def picture_of(fleet: RecordingFleet, key: str) -> dict[str, Any]:
    with fleet.lock:
        past, report, alerts = fleet.look_at(key), fleet.report(key), fleet.alerts(key)
        past.mark(report)
        trace, marks = Trace(past.words.copy()), [m for m in past.marks if m.rows >= past.trace.first]
        state = fleet.roster.trackers[fleet.roster.slots[key]].state
        state, labels = state.copy(state.workspace), fleet.labels(key)
    axis = _Axis(trace)
    names = list(report.coefficients or {})
    moved = [name for alert in reversed(alerts) for name in alert.features if name in names]
    ranked = list(dict.fromkeys(moved[: DRAWN_COEFFICIENTS // 2] + _by_influence(state, report)))
    intervals = report.coefficient_intervals or {}
    table = [(name, (report.coefficients or {})[name], intervals.get(name)) for name in ranked]
    if report.intercept is not None:
        table.insert(0, ("(intercept)", report.intercept, report.intercept_interval))
    return {
        "key": as_text(key),
        "labels": labels,
        "status": report.status,
        "watching": report.mode == "watching",
        "confidence": report.confidence,
        **verdict_of(report, alerts)._asdict(),
        "notes": [*report.notes, *([f"ERM radius: {report.erm_note}"] if report.erm_note else [])],
        "timed": axis.timed,
        "firstRow": trace.first,
        "rowsPerPoint": trace.width,
        "end": axis.at([trace.first + trace.rows])[0],
        "rows": _rows(trace, axis),
        **_ledger(marks, report, trace.first, axis),
        "coefficients": {
            "x": axis.at([mark.rows for mark in marks]),
            "series": [
                [name, _coefficient(marks, names.index(name))] for name in ranked[:DRAWN_COEFFICIENTS]
            ],
            "table": table[:MAX_COEFFICIENTS],
            "count": len(table),
        },
        "alertCount": len(alerts),
        "alerts": [
            alert.model_dump(include={"kind", "start", "end", "message"})
            | {
                "from": axis.at([alert.start])[0] if alert.start >= trace.first else None,
                "to": None if alert.end is None else axis.at([alert.end])[0],
                "drawn": alert.end is None or alert.end >= trace.first,
            }
            for alert in alerts[-MAX_ALERTS:]
        ],
    }


def _listed(values: Any) -> list[float | None]:
    """JSON has no NaN or infinity, and a chart leaves a gap at null."""
    return [value if isfinite(value) else None for value in np.asarray(values, float).tolist()]


class _Axis:
    """Milliseconds since 1970 if the rows have times that never go back; else row numbers."""

    def __init__(self, trace: Trace) -> None:
        self.count = -(-trace.rows // trace.width)
        self.starts = trace.first + trace.width * np.arange(self.count)
        times = trace.bins[: self.count, bins.TIME]
        rows, times = self.starts[np.isfinite(times)], times[np.isfinite(times)]
        self.timed = bool(
            len(times) > max(self.count / 2, 1) and times[-1] > times[0] and min(np.diff(times)) >= 0
        )
        if self.timed:  # the last bin's rows go on at the usual pace
            pace = np.median(np.diff(times) / np.diff(rows))
            self._rows = np.append(rows, rows[-1] + trace.width)
            self._times = 1000 * np.append(times, times[-1] + pace * trace.width)

    def at(self, rows: Any) -> list[float | None]:
        return _listed(np.interp(rows, self._rows, self._times) if self.timed else rows)


def _rows(trace: Trace, axis: _Axis) -> dict[str, Any]:
    sums = trace.bins[: axis.count].T
    with np.errstate(invalid="ignore"):
        series = {
            "lowest": sums[bins.LOWEST],
            "highest": sums[bins.HIGHEST],
            "target": sums[bins.TARGET_SUM] / sums[bins.SCORED],
            "prediction": sums[bins.PREDICTION_SUM] / sums[bins.SCORED],
            "lower": sums[bins.LOWER_SUM] / sums[bins.BOUNDED],
            "upper": sums[bins.UPPER_SUM] / sums[bins.BOUNDED],
        }
    # The first predictions are blind guesses: on a target near 1e9, a 0 would flatten the whole chart.
    series["prediction"][(sums[bins.BOUNDED] < sums[bins.SCORED]) & (axis.starts == 0)] = np.nan
    return {"x": axis.at(axis.starts)} | {name: _listed(values) for name, values in series.items()}


def _ledger(marks: list[Mark], report: Report, first_row: int, axis: _Axis) -> dict[str, Any]:
    if marks and first_row <= report.warmup:  # every sum is 0 at the end of warm-up
        start = report.warmup + min(marks[0].rows - marks[0].events, report.warmup)
        marks = [Mark(start, report.warmup, np.array([0, 0, 0, 0, np.nan, np.nan]), np.empty(0)), *marks]
    rows, events = np.array([mark[:2] for mark in marks], float).reshape(-1, 2).T
    loss, floor, bound3, bound4, risk, erm = np.reshape(
        [mark.figures for mark in marks], (-1, len(FIGURES))
    ).T
    edges = _window_edges(events)

    def per_event(sums: Vector) -> Vector:
        return (np.diff(sums[edges]) / np.diff(events[edges])).clip(0)

    recent = {"loss": per_event(loss), "floor": per_event(floor), "price": per_event(bound3 - floor)}
    recent["excess"] = recent["loss"] - recent["floor"] - recent["price"]
    sums = {"regret": loss - floor, "theorem3": bound3 - floor, "theorem4": bound4 - floor}
    return {
        "sums": {"x": axis.at(rows)}
        | {n: _listed(v) for n, v in (sums | {"risk": risk, "erm": erm}).items()},
        "recent": {"edges": axis.at(rows[edges])}
        | {name: _listed(values) for name, values in recent.items()},
    }


def _window_edges(events: Vector) -> list[int]:
    """Marks that lie far enough apart for a mean loss between them to be steady. The last is one of them."""
    edges: list[int] = []
    for index in reversed(range(len(events))):
        if not edges or events[edges[-1]] - events[index] >= max(np.ptp(events) / WINDOWS, LEAST_WINDOW):
            edges.append(index)
    return [0, *edges[-2::-1]] if len(edges) > 1 else []  # the first window takes in what is left over


def _by_influence(state: ModelState, report: Report) -> list[str]:
    """Features by coefficient times deviation, which does not depend on their units."""
    if not report.coefficients:
        return []
    fit, first = floor_of(state).fit, state.model.columns.intercept
    pivots = np.divide(1, fit.precision, out=np.zeros(len(fit.precision)), where=fit.precision > 0)
    upper = np.triu(fit.factor, 1) + np.eye(len(pivots))
    spreads = np.sqrt(pivots[first:] @ upper[first:, first:] ** 2)  # from the diagonal of R'DR, centred
    influence = {name: abs(w) * s for (name, w), s in zip(report.coefficients.items(), spreads, strict=False)}
    return sorted(influence, key=lambda name: -influence[name])


def _coefficient(marks: list[Mark], place: int) -> list[float | None]:
    return _listed([mark.coefficients[place] if place < len(mark.coefficients) else np.nan for mark in marks])
