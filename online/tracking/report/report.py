"""A stream's figures at one moment."""

from datetime import datetime
from itertools import chain
from math import isnan, log, log1p
from typing import Any, Literal

from pydantic import BaseModel, Field

from online.features.schema import BUILT_IN, OTHER
from online.kernels.linear.columns import WARMUP_EVENTS
from online.kernels.linear.recursion import EVENTS_PER_PARAMETER
from online.kernels.predict.predictor import ADAPTIVE
from online.kernels.stream import Stream, correctable_share
from online.predictors.model_state import ModelState
from online.tracking.alerts.model import kinds_in
from online.tracking.report.correction import correction_fields
from online.tracking.report.floor import Floor, floor_of, ledger_fit
from online.tracking.report.radii import EventsNeeded, events_needed, radii_fields
from online.tracking.report.recent import recent_fields
from online.tracking.report.watching import Errors, InputCheck, Segment, VersionFigures
from online.tracking.settings import Settings
from online.tracking.situation import situation_fields
from online.tracking.status import INVALID_RUN, STATUSES, Status, status_code
from online.tracking.watch.inputs import input_checks
from online.tracking.watch.segments import worst_segments
from online.tracking.watch.versions import version_figures

ROUNDING = 1e-12  # of the targets' range
LAST_BITS = 1e-15  # of the targets' size


class Report(BaseModel):
    """Sums run from the end of warm-up. A figure that is not defined yet is None."""

    status: Status = "no_data"
    mode: Literal["predicting", "watching"] | None = None
    alpha: float
    events: int = Field(default=0, description="Events taken in, warm-up included.")
    skipped: int = Field(
        default=0, description="Events left out for a missing, infinite or absurd target or prediction."
    )
    missing_features: int = Field(default=0, description="Feature values replaced by their running mean.")
    other_levels: int = Field(default=0, description='Text values coded as "other", past the cap on levels.')
    warmup: int = Field(default=WARMUP_EVENTS, description="Events before the ledger starts.")
    parameters: int | None = Field(default=None, description="k: the directions that the data has excited.")

    loss: float | None = Field(default=None, description="Σ|y − ŷ|^α.")
    hindsight_loss: float | None = Field(
        default=None, description="The floor: the loss of the best linear model."
    )
    price_of_learning: float | None = Field(default=None, description="The Theorem 3 bound less the floor.")
    theorem3_bound: float | None = None
    theorem4_bound: float | None = None
    excess_loss: float | None = Field(
        default=None, description="The loss less the Theorem 3 bound; may be negative."
    )
    hindsight_approximate: bool = Field(
        default=False, description="The stream has shifted, and α is below 2."
    )
    exact_fit: bool = Field(default=False, description="A linear model reproduces the target, to rounding.")
    intercept: float | None = None
    coefficients: dict[str, float] | None = Field(
        default=None,
        description="Of the best linear model; when watching, of the best correction to the prediction.",
    )

    confidence: float | None = None

    risk_radius: float | None = Field(
        default=None, description="Bounds the fit's mean loss on new events, less the best linear model's."
    )
    risk_widening: float | None = Field(
        default=None, description="The factor in the risk radius for correlation between blocks of events."
    )
    risk_dispersions: list[float] | None = Field(
        default=None, description="The eigenvalues behind the risk radius."
    )
    intercept_interval: tuple[float, float] | None = None
    coefficient_intervals: dict[str, tuple[float, float]] | None = Field(
        default=None, description="From the risk radius. They hold all together, and at all times."
    )

    erm_radius: float | None = Field(
        default=None, description="The same bound by Fozunbal and Kalker's theorem."
    )
    erm_vacuous: bool | None = Field(default=None, description="A constant model is guaranteed as much.")
    erm_heavy_tails: bool | None = Field(
        default=None, description="The tails look too heavy for the theorem."
    )
    erm_note: str | None = Field(
        default=None, description="Why the ERM radius is missing, or not to be relied on."
    )
    orlicz_norm: float | None = Field(
        default=None, description="Of the dominating function; given or estimated."
    )
    orlicz_order: float | None = None
    parameter_radius: float | None = Field(
        default=None, description="As given, or else in standardised units."
    )

    risk_events_needed: float | None = Field(
        default=None, description="More events until the risk radius is within the tolerance setting."
    )
    erm_events_needed: float | None = Field(default=None, description="The same for the ERM radius.")

    correctable_share: float | None = Field(
        default=None, description="The share of recent loss that a correction removed, out of sample."
    )
    nonlinear_share: float | None = Field(
        default=None, description="Of a linear model's recent loss, what the nonlinear member removed."
    )
    recent: dict[str, Errors] = Field(
        default={}, description='Over the "1h", "24h" and "7d" that end at the latest event.'
    )
    totals: Errors = Field(default=Errors(), description="Over all events, warm-up included.")
    inputs: dict[str, InputCheck] = Field(default={}, description="A watched model's features, broken first.")
    segments: list[Segment] = Field(default=[], description="Where a watched model errs most, worst first.")
    versions: dict[str, VersionFigures] = Field(default={}, description="Its recent versions and shadows.")

    value: float | None = Field(default=None, description="The latest target.")
    expected: float | None = Field(
        default=None, description="What the stream should be doing now, whatever it is doing."
    )
    band: tuple[float, float] | None = Field(default=None, description="The usual range around that.")
    first_time: datetime | None = Field(
        default=None, description="None if events have no times of their own."
    )
    last_time: datetime | None = None
    longest_gap: tuple[datetime, datetime] | None = Field(
        default=None, description="The times of the events before and after it."
    )
    bad_times: int = Field(default=0, description="Times so far from the rest that they were not trusted.")
    alerts_from: int | None = Field(default=None, description="The event from which alerts could fire.")
    firing: list[str] = Field(default=[], description="The kinds of alert that are firing.")
    notes: list[str] = Field(default=[], description="What to know when reading these figures.")

    def events_until(self, eps: float) -> EventsNeeded:
        """How many more events, like those so far, bring the fit within `eps` of the best model's mean loss."""
        return events_needed(vars(self), eps)


def report_of(state: ModelState | None, settings: Settings, stale: bool) -> Report:
    if state is None:
        return Report(alpha=settings.alpha)
    stream = Stream(state.words)
    fit, columns, share = ledger_fit(stream), stream.model.columns, correctable_share(stream)
    others = [
        place for place, column in enumerate(state.schema.columns) if any(f[1] == OTHER for f in column)
    ]
    own = [place for place, column in enumerate(state.schema.columns) if column[0][1] == BUILT_IN]
    notes: list[str] = []
    fields = situation_fields(stream, settings) | recent_fields(stream.recent)
    if fields["bad_times"]:
        notes.append(
            f"{fields['bad_times']:,} of the events' times were far from the rest, and were not trusted."
        )
    if stale:
        notes.append("No event has come for a long time.")
    if stream.model.opening.restarts:
        notes.append(
            "A wild value was among the first events, so the model, the floor and the radii started over."
        )
    if stream.model.kind >= ADAPTIVE:
        member = stream.model.nonlinear
        paid = member.awake and member.account.loss > 0
        fields["nonlinear_share"] = max(member.account.gain / member.account.loss, 0.0) if paid else 0.0
    if stream.skipped_run >= INVALID_RUN:
        notes.append(f"The last {stream.skipped_run:,} events were all skipped.")
    named = dict.fromkeys(chain(settings.categorical, *settings.interactions))
    if stream.events and (unmet := [name for name in named if name not in state.schema.features]):
        notes.append(f"The settings name features that no event has had: {', '.join(map(repr, unmet))}.")
    if stream.events:
        floor = floor_of(state)
        intercept, weights = state.coefficients(floor.fit)
        fields |= {"intercept": intercept, "coefficients": {str(name): w for name, w in weights.items()}}
        if 0 < fit.warmup < stream.events:
            fields |= _ledger_fields(stream, floor, settings, notes)
            fields |= radii_fields(state, floor, settings, fields["exact_fit"], notes)
        if stream.history.watching:
            fields |= correction_fields(state, floor.fit, fields)
    if stream.history.watching:
        fields |= {
            "inputs": input_checks(stream.watch.inputs, state.schema),
            "segments": worst_segments(stream.watch, state.schema),
            "versions": version_figures(stream.watch),
        }
    return Report(
        status=STATUSES[
            status_code(stale, stream.skipped_run, stream.alarm.firing, stream.events, fit.warmup)
        ],
        mode="watching" if stream.history.watching else "predicting",
        alpha=settings.alpha,
        events=stream.events,
        skipped=stream.skipped,
        missing_features=columns.missing_values - int(columns.missing[own].sum()),
        other_levels=int(columns.present[others].sum()) if others else 0,
        warmup=fit.warmup or max(WARMUP_EVENTS, EVENTS_PER_PARAMETER * fit.rank),
        parameters=fit.rank if stream.events else None,
        correctable_share=None if isnan(share) else share,
        firing=kinds_in(stream.alarm.firing),
        notes=notes,
        **fields,
    )


def _ledger_fields(stream: Stream, floor: Floor, settings: Settings, notes: list[str]) -> dict[str, Any]:
    """Rissanen's bounds (50) and (53) at n less the same at m, with λ held fixed."""
    ledger, fit, targets, alpha = stream.ledger, ledger_fit(stream), stream.model.gate, settings.alpha
    n, m, k = fit.count, fit.warmup, fit.rank
    rounding = ROUNDING * (targets.high - targets.low) + LAST_BITS * max(targets.high, -targets.low)
    exact = floor.total <= n * rounding**alpha
    if exact:
        notes.append(
            "A linear model reproduces the target exactly, so the floor and the price of learning are 0."
        )
    elif floor.approximate:
        notes.append(
            f"The stream has shifted, so the floor is approximate: at α = {alpha:g} it rests on a sample."
        )
    # Everything is written in 1/λ, which is 0 for an exact fit.
    inverse_lambda = 0.0 if exact else alpha * floor.total / (n - k)
    stated = inverse_lambda if settings.noise_level is None else alpha * settings.noise_level**alpha
    hindsight = 0.0 if exact else floor.since_warmup
    price = (ledger.log_growth + log1p(ledger.growth)) * inverse_lambda / 2
    return {
        "loss": ledger.loss,
        "hindsight_loss": hindsight,
        "price_of_learning": price,
        "theorem3_bound": hindsight + price,
        "theorem4_bound": stated * ((n - m) / alpha + k * log(n / m) / 2),
        "excess_loss": ledger.loss - (hindsight + price),
        "hindsight_approximate": floor.approximate and not exact,
        "exact_fit": exact,
    }
