"""The lines of the value: its events, the means before them, its forecast, and the errors of its predictions."""

from datetime import timedelta
from typing import Any

import numpy as np

from online.export.pages.axis import Axis, listed
from online.kernels import trace
from online.kernels.clock import DAY
from online.kernels.compiler.records import Matrix, Vector
from online.kernels.linear.columns import WARMUP_EVENTS
from online.tracking.forecast import forecast_of
from online.tracking.forecast.past import Weeks
from online.tracking.report.verdict import longest_usual_gap
from online.tracking.tracker import Tracker

WINDOWS = 60  # of a mean error or loss
LEAST_WINDOW = 25  # events
VALUE_DIGITS = 7
FORECAST_POINTS, MOST_STEPS = 300, 10_000


def window_edges(events: Vector) -> list[int]:
    """Of a rising count of events, places far enough apart for a mean between them to be steady, up to the last."""
    edges: list[int] = []
    least = max(np.ptp(events) / WINDOWS, LEAST_WINDOW) if len(events) else 0
    for index in reversed(range(len(events))):
        if not edges or events[edges[-1]] - events[index] >= least:
            edges.append(index)
    return [0, *edges[-2::-1]] if len(edges) > 1 else []  # the first window takes in what is left over


def events_of(points: Matrix, axis: Axis) -> dict[str, Any]:
    """In the order of the axis, with a point of nulls in each gap."""
    breaks = np.empty(0, int)
    if axis.zone and len(points):
        points = points[np.argsort(points[:, trace.TIME], kind="stable")]
        times, pauses = points[:, trace.TIME], points[1:, trace.PAUSE]
        empty = np.minimum(np.diff(times), pauses)  # an event that came out of order may lie in a pause
        usual = longest_usual_gap(np.ptp(times), np.ptp(points[:, trace.ROW]) + 1)
        breaks = np.flatnonzero(empty > max(usual, 60)) + 1
    x = axis.of_points(points)
    columns = np.insert(points, breaks, np.nan, axis=0).T
    unknown = ~np.isfinite(columns[[trace.BAND_LOWER, trace.BAND_UPPER]]).all(axis=0)
    # What is expected before there is a band is a blind guess: near 1e9, a 0 would flatten the whole chart.
    columns[trace.EXPECTED, unknown] = np.nan
    return {
        "x": np.insert(x, breaks, (x[breaks - 1] + x[breaks]) / 2).astype(int).tolist(),
        "value": listed(columns[trace.VALUE], VALUE_DIGITS),
        "expected": listed(columns[trace.EXPECTED], 4, columns[trace.VALUE]),
        "lower": listed(columns[trace.BAND_LOWER], 4, columns[trace.VALUE]),
        "upper": listed(columns[trace.BAND_UPPER], 4, columns[trace.VALUE]),
    }


def errors_of(points: Matrix, axis: Axis) -> dict[str, Any] | None:
    scored = np.cumsum(points[:, trace.SCORED])
    if not (edges := window_edges(scored)):
        return None
    sums = np.add.reduceat(points[1:, [trace.BIAS, trace.ERROR]], edges[:-1])
    bias, mae = sums.T / np.diff(scored[edges])
    return {"edges": axis.at_rows(points[edges, trace.ROW]), "mae": listed(mae), "bias": listed(bias)}


def _is_bare(tracker: Tracker) -> bool:
    return not (tracker.watching or tracker.state.schema.features)


def earlier_means(tracker: Tracker, before: float) -> Matrix:
    """As points, the means from which the alerts take their expectation, where those are of the value itself."""
    stream = tracker.stream
    clock, expectation = stream.clock, stream.detector.expectation
    weeks = Weeks.of(expectation.season, clock.offset + clock.skew)
    if not (weeks and _is_bare(tracker)) or expectation.counter:
        return np.zeros((0, trace.COLUMNS))
    slots = np.flatnonzero(np.isfinite(weeks.series))
    points = np.zeros((len(slots), trace.COLUMNS))
    points[:, trace.ROW], points[:, trace.VALUE] = slots, weeks.series[slots]
    points[:, trace.TIME] = weeks.start + (slots + 1 - len(weeks.series) + weeks.phase) * weeks.width
    points[1:, trace.PAUSE] = np.diff(points[:, trace.TIME])
    # The edges of gaps and of the sharpest steps are to be kept.
    steps = np.abs(np.diff(points[:, trace.VALUE]))
    usual = trace.GAP_STEPS * steps.mean() if steps.any() else 1
    points[1:, trace.EDGE] = np.maximum(np.diff(slots) / trace.GAP_STEPS, steps / usual)
    return points[points[:, trace.TIME] < before]


def means_of(points: Matrix, axis: Axis) -> dict[str, Any] | None:
    line = events_of(points, axis)
    return {"x": line["x"], "value": line["value"]} if len(points) else None


def forecast_line(tracker: Tracker, axis: Axis, horizon: int | timedelta | None) -> dict[str, Any] | None:
    """Without a `horizon`, only a calm stream that has nothing but times to go by gets one."""
    stream = tracker.stream
    clock = stream.clock
    calm = stream.events > WARMUP_EVENTS and not stream.alarm.firing
    if horizon is None and calm and _is_bare(tracker) and clock.step:
        horizon = int(min(stream.events / 10, max(DAY / clock.step, 7), MOST_STEPS))
    if not (horizon and stream.events) or bool(axis.zone) != bool(clock.timed):
        return None
    forecast = forecast_of(tracker, horizon)
    steps = np.unique(np.linspace(0, len(forecast.prediction) - 1, FORECAST_POINTS).astype(int))
    if forecast.time is not None:
        x = axis.at_times(forecast.time[steps].astype("datetime64[us]").astype(float) / 1e6)
    elif axis.zone:  # its times are all the same, so they give no step
        return None
    else:
        x = axis.at_rows(stream.events + stream.skipped + steps)
    names = ("expected", "lower", "upper")
    return {"x": x} | {name: listed(line[steps], 4) for name, line in zip(names, forecast, strict=True)}
