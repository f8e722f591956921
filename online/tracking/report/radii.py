"""The confidence radii of a Report."""

from collections.abc import Mapping
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from online import theory
from online.erm import tail
from online.kernels.compiler.records import Vector
from online.kernels.ledger.envelope import DEFAULT_RADIUS
from online.kernels.ledger.histogram import contents
from online.kernels.stream import Stream
from online.predictors.model_state import ModelState
from online.theory.arguments import positive
from online.tracking.report.dispersion import curvature_unit, dispersion, widening_for_ties
from online.tracking.report.floor import Floor, ledger_fit
from online.tracking.settings import Settings

REGRESSION_GROWTH = 4  # a level set is a union of two half-spaces
NOTABLE_WIDENING = 2.0

DEPENDENT = (
    "The residuals stay correlated for too long, or the stream has shifted, so no risk radius applies."
)
OUTSIDE = "The fit's norm is {:.3g}, so the radius is about another model: the best within parameter_radius."


class EventsNeeded(NamedTuple):
    """By each radius; None where that radius is. Floats, since the ERM figure can pass 2^63."""

    risk: float | None
    erm: float | None


def events_needed(figures: Mapping[str, Any], eps: float) -> EventsNeeded:
    """Invert each radius, holding its constants at their values in a Report's `figures`."""
    eps, totals = positive("eps", eps), [np.inf, np.inf]
    if dispersions := figures.get("risk_dispersions"):
        totals[0] = theory.risk_sample_complexity(eps, 1 - figures["confidence"], dispersions)
    if norm := figures.get("orlicz_norm"):
        problem = norm, figures["orlicz_order"], figures["parameters"] + 1, REGRESSION_GROWTH
        totals[1] = theory.sample_complexity(eps, 1 - figures["confidence"], *problem)
    return EventsNeeded(*(max(float(n) - figures["events"], 0.0) if isfinite(n) else None for n in totals))


def radii_fields(
    state: ModelState, floor: Floor, settings: Settings, exact: bool, notes: list[str]
) -> dict[str, Any]:
    """The Report's fields for a stream that is past its warm-up. `exact` says that the fit has no error."""
    stream = Stream(state.words)
    fit = ledger_fit(stream)
    if not fit.rank:
        return {}
    intercept, weights = state.coefficients(floor.fit)
    solution = np.array([intercept] * stream.model.columns.intercept + list(weights.values()))
    fields: dict[str, Any] = {"confidence": settings.confidence} | _erm_fields(
        stream, solution, settings, exact
    )
    if exact:
        fields |= {"risk_radius": 0.0, "risk_dispersions": [0.0] * fit.rank}
    elif floor.approximate or not (risk := _risk_fields(state, solution, settings)):
        notes.append(DEPENDENT)
    else:
        fields |= risk
        if risk["risk_widening"] > NOTABLE_WIDENING:
            notes.append(
                f"The residuals are autocorrelated, so the risk radius is {risk['risk_widening']:.1f} times wider."
            )
    if settings.tolerance:
        needed = events_needed(fields | {"events": fit.count, "parameters": fit.rank}, settings.tolerance)
        fields |= {"risk_events_needed": needed.risk, "erm_events_needed": needed.erm}
    return fields


def _risk_fields(state: ModelState, solution: Vector, settings: Settings) -> dict[str, Any]:
    stream = Stream(state.words)
    fit, columns = ledger_fit(stream), stream.model.columns
    found = dispersion(stream.radii.scores, fit, settings.alpha)
    if found is None:
        return {}
    radius = float(theory.risk_radius(fit.count, 1 - settings.confidence, found.eigenvalues))
    # The radius bounds δ'Aδ/2n for the error δ of the coefficients. Each interval is that ellipsoid's shadow.
    inverse, precision, first = (
        np.linalg.inv(np.eye(columns.width) + fit.factor),
        fit.precision,
        columns.intercept,
    )
    if first:
        inverse[0] -= columns.origin @ inverse
    reach = np.sqrt(inverse**2 @ precision * (2 * fit.count * radius / curvature_unit(fit, settings.alpha)))
    # Near α = 1, A is a density estimate, with errors of its own.
    reach *= 1 + max(1.5 - settings.alpha, 0) / 2
    intervals = list(zip((solution - reach).tolist(), (solution + reach).tolist(), strict=True))
    names, ties = state.schema.names, widening_for_ties(stream.radii.losses, fit, settings.alpha, radius)
    return {
        "risk_radius": radius * ties,
        "risk_widening": found.widening,
        "risk_dispersions": (found.eigenvalues * ties).tolist(),
        "intercept_interval": intervals[0] if first else None,
        "coefficient_intervals": {
            str(names[j]): intervals[j] for j in precision.nonzero()[0].tolist() if j >= first
        },
    }


def _erm_fields(stream: Stream, solution: Vector, settings: Settings, exact: bool) -> dict[str, Any]:
    envelope, fit, alpha, order = (
        stream.radii.envelope,
        ledger_fit(stream),
        settings.alpha,
        settings.orlicz_order,
    )
    if settings.parameter_radius:
        unit, size, ball = 1.0, float(np.linalg.norm(solution)), settings.parameter_radius
        stretch = 1.0
    elif envelope.target_scale:
        unit, size = 1 / envelope.target_scale, _standardised_norm(stream, solution)
        ball = max(DEFAULT_RADIUS, size)
        stretch = ball / DEFAULT_RADIUS  # |y| + cR‖x‖ ≤ c(|y| + R‖x‖), so the class can grow to hold the fit
    else:
        return {"erm_note": "The target has been constant, so it gives the class of models no scale."}
    squares, counts = contents(envelope.histogram)
    estimated, heavy = tail.estimate_tail(squares ** (alpha / 2), counts, order)
    heavy = heavy or (not exact and tail.outruns_exponential(*contents(stream.radii.losses), order))
    norm = settings.orlicz_norm or estimated * (stretch * unit) ** alpha
    fields = {"orlicz_order": order, "parameter_radius": ball, "erm_heavy_tails": heavy}
    if not 0 < norm < np.inf:
        return fields | {"erm_note": tail.HEAVY if norm else tail.NO_LOSS}
    fields["orlicz_norm"] = norm
    radius = float(
        theory.erm_radius(fit.count, 1 - settings.confidence, norm, order, fit.rank + 1, REGRESSION_GROWTH)
    )
    if not isfinite(radius):
        return fields | {"erm_note": tail.SIDE_CONDITIONS}
    # The model at the centre of the class needs no data, and its whole risk is at most this.
    vacuous = bool(radius >= (envelope.target_squares / counts.sum()) ** (alpha / 2) * unit**alpha)
    note = tail.HEAVY if heavy else OUTSIDE.format(size) if size > ball else tail.VACUOUS if vacuous else None
    return fields | {"erm_radius": radius, "erm_vacuous": vacuous, "erm_note": note}


def _standardised_norm(stream: Stream, solution: Vector) -> float:
    envelope, model = stream.radii.envelope, stream.model
    scale = envelope.scale
    standardised = solution / np.where(scale > 0, scale, np.inf)
    if model.columns.intercept:
        centre = model.columns.origin + envelope.centre
        standardised[0] += solution @ centre - (model.origin + envelope.target_centre)
    return float(np.linalg.norm(standardised * envelope.target_scale))
