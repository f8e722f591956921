"""The papers' charts, which join the Reports that a history has taken."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from online.export.history import FIGURES, Mark
from online.export.pages.axis import Axis, listed
from online.export.pages.series import window_edges
from online.kernels.compiler.records import Vector
from online.predictors.model_state import ModelState
from online.tracking.alerts.model import Alert
from online.tracking.report.floor import floor_of
from online.tracking.report.report import Report

DRAWN_COEFFICIENTS = 8
DIGITS = 6


def sums_of(marks: list[Mark], report: Report, first_row: int, axis: Axis) -> dict[str, Any]:
    if marks and first_row <= report.warmup:  # every sum is 0 at the end of warm-up
        start = report.warmup + min(marks[0].rows - marks[0].events, report.warmup)
        marks = [Mark(start, report.warmup, np.array([0, 0, 0, 0, np.nan, np.nan]), np.empty(0)), *marks]
    if len(marks) < 2:
        return {}
    rows, events = np.array([mark[:2] for mark in marks], float).T
    loss, floor, bound3, bound4, risk, erm = np.reshape([m.figures for m in marks], (-1, len(FIGURES))).T
    edges = window_edges(events)

    def per_event(sums: Vector) -> Vector:
        return (np.diff(sums[edges]) / np.diff(events[edges])).clip(0)

    recent = {"loss": per_event(loss), "floor": per_event(floor), "price": per_event(bound3 - floor)}
    recent["excess"] = recent["loss"] - recent["floor"] - recent["price"]
    sums = {"regret": loss - floor, "theorem3": bound3 - floor, "theorem4": bound4 - floor}
    sums |= {"risk": risk, "erm": erm}
    return {
        "sums": {"x": axis.at_rows(rows)} | {name: listed(values, DIGITS) for name, values in sums.items()},
        "recent": {"edges": axis.at_rows(rows[edges])} | {n: listed(v, DIGITS) for n, v in recent.items()},
    }


def coefficients_of(
    marks: list[Mark], report: Report, ranked: list[str], axis: Axis
) -> dict[str, Any] | None:
    def series(name: str) -> list[float | None]:
        place = list(report.coefficients or {}).index(name)
        return listed(
            [m.coefficients[place] if place < len(m.coefficients) else np.nan for m in marks], DIGITS
        )

    if len(marks) < 2:
        return None
    return {
        "x": axis.at_rows([mark.rows for mark in marks]),
        "series": [[name, series(name)] for name in ranked[:DRAWN_COEFFICIENTS]],
        "count": len(ranked),
    }


def ranked_features(state: ModelState, report: Report, alerts: Sequence[Alert]) -> list[str]:
    """Those that the latest alerts name, then by coefficient times deviation, which does not depend on units."""
    if not report.coefficients:
        return []
    fit, first = floor_of(state).fit, state.model.columns.intercept
    pivots = np.divide(1, fit.precision, out=np.zeros(len(fit.precision)), where=fit.precision > 0)
    upper = np.triu(fit.factor, 1) + np.eye(len(pivots))
    spreads = np.sqrt(pivots[first:] @ upper[first:, first:] ** 2)  # from the diagonal of R'DR, centred
    influence = {name: abs(w) * s for (name, w), s in zip(report.coefficients.items(), spreads, strict=False)}
    moved = dict.fromkeys(name for alert in reversed(alerts) for name in alert.features if name in influence)
    by_influence = sorted(influence, key=lambda name: -influence[name])
    return list(dict.fromkeys([*list(moved)[: DRAWN_COEFFICIENTS // 2], *by_influence]))
