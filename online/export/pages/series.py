"""The charts of the events themselves: their values, and the errors of their predictions."""

from typing import Any

import numpy as np

from online.export.pages.axis import Axis, listed
from online.kernels import trace
from online.kernels.compiler.records import Matrix, Vector
from online.tracking.report.verdict import longest_usual_gap

WINDOWS = 60  # of a mean error or loss
LEAST_WINDOW = 25  # events
VALUE_DIGITS = 7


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
        "expected": listed(columns[trace.EXPECTED], 4),
        "lower": listed(columns[trace.BAND_LOWER], 4),
        "upper": listed(columns[trace.BAND_UPPER], 4),
    }


def errors_of(points: Matrix, axis: Axis) -> dict[str, Any] | None:
    scored = np.cumsum(points[:, trace.SCORED])
    if not (edges := window_edges(scored)):
        return None
    sums = np.add.reduceat(points[1:, [trace.BIAS, trace.ERROR]], edges[:-1])
    bias, mae = sums.T / np.diff(scored[edges])
    return {"edges": axis.at_rows(points[edges, trace.ROW]), "mae": listed(mae), "bias": listed(bias)}
