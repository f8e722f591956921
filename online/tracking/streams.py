"""Setting up a stream's record, once its first event has shown what kind of stream it is."""

from collections.abc import Sized
from math import isnan, nan
from typing import Any, NamedTuple, Self

from online.features.inputs import seconds_of
from online.features.packing import Workspace
from online.features.schema import Column, Encoding, built_in, schema_of
from online.kernels.compiler.records import layout
from online.kernels.detect.ring import CELLS
from online.kernels.forecast.latest import latest_sizes
from online.kernels.linear.sample import SAMPLE_ROWS
from online.kernels.predict import predictor as kinds
from online.kernels.predict.lags import DAILY_HARMONICS, WEEKLY_HARMONICS
from online.kernels.stream import Stream
from online.predictors import regressors, upkeep
from online.predictors.model_state import ModelState
from online.tracking import seeding  # noqa: F401  (it registers an upgrade)
from online.tracking.calendar import follow_zone
from online.tracking.settings import Settings
from online.tracking.watch import seeding as watch_seeding  # noqa: F401  (it registers upgrades)
from online.tracking.watch.setup import sizes as watch_sizes

DEFAULT_LAGS = 3
PREDICTION = built_in("prediction")


class FirstEvent(NamedTuple):
    """What a stream's first event fixes."""

    watching: bool
    has_features: bool
    has_time: bool

    @classmethod
    def of(cls, watching: bool, x: Any, time: Any) -> Self:
        return cls(watching, isinstance(x, Sized) and len(x) > 0, not isnan(seconds_of(time)))


def encoding_of(settings: Settings) -> Encoding:
    return Encoding(frozenset(settings.categorical), settings.interactions)


def new_model(settings: Settings, intercept: bool = True) -> regressors.Regressor:
    if settings.model == "mean":
        return regressors.RunningMean()
    if settings.model == "regression":
        return regressors.AlphaRegressor(settings.alpha, settings.memory, intercept)
    return regressors.AdaptiveRegressor(
        settings.alpha, settings.categorical, settings.interactions, settings.bounds
    )


def _own_columns(watching: bool, lags: int, seasons: bool) -> list[Column]:
    """In the order in which `history.fill` writes them."""
    columns = [PREDICTION] * watching + [built_in(f"y[-{lag}]") for lag in range(1, lags + 1)]
    if seasons:
        for period, harmonics in (("day", DAILY_HARMONICS), ("week", WEEKLY_HARMONICS)):
            columns += [
                built_in(f"{wave}({n}/{period})") for n in range(1, harmonics + 1) for wave in ("sin", "cos")
            ]
    return columns


def configure(stream: Stream, settings: Settings) -> None:
    """Apply the settings that do not change what was learnt."""
    alarm = stream.alarm
    regressors.set_bounds(stream.model, settings.bounds)
    alarm.false_alert_every, alarm.min_share = settings.false_alert_every, settings.min_share
    alarm.direction, alarm.min_change = (
        {"both": 0, "up": 1, "down": -1}[settings.direction],
        settings.min_change,
    )
    stream.clock.zoned = 0  # so that another zone is not taken for daylight saving
    follow_zone(stream.clock, settings.timezone)


def open_stream(
    settings: Settings, first_event: FirstEvent, predictor: ModelState | None, workspace: Workspace
) -> ModelState:
    """A new stream. If it predicts, it starts from a copy of `predictor`, or from a new model."""
    if first_event.watching:
        predictor = regressors.new_state(kinds.CORRECTIONS, settings.alpha)
    elif predictor is None:
        predictor = new_model(settings)._state
    bare = not (first_event.watching or first_event.has_features or settings.model == "mean")
    lags = DEFAULT_LAGS * bare if settings.lags is None else settings.lags
    seasons = bare and first_event.has_time if settings.seasons is None else settings.seasons

    sizes = predictor.sizes | {"ledger_rows": 0, "lags": lags, "windows": 0}
    sizes |= {
        "predicting": int(not first_event.watching),
        "ring": CELLS * (seasons and not first_event.watching),
    }
    sizes |= watch_sizes(first_event.watching)
    sizes |= latest_sizes(first_event.has_time, seasons or first_event.watching)
    separate = predictor.model.columns.count > 0 or predictor.model.alpha != settings.alpha
    width = max(sizes["width"], 1)
    sizes |= {"ledger_width": width * separate, "squares_width": width * (settings.alpha < 2)}
    stream = Stream.allocate(**sizes)
    stream.model.copy_from(predictor.model)
    stream.model.runs_long = 1
    stream.history.watching, stream.history.lags, stream.history.seasons = first_event.watching, lags, seasons
    stream.ledger.alpha = settings.alpha
    stream.ledger.separate = separate
    stream.radii.envelope.given_radius = settings.parameter_radius or 0.0
    configure(stream, settings)

    schema = schema_of(encoding_of(settings), predictor.schema.columns, predictor.schema.numeric)
    state = ModelState(Stream, schema, sizes, stream.words, Workspace())
    state.monitored = separate_ledger
    if own := _own_columns(first_event.watching, lags, seasons):
        state.adopt(schema.admit(own))
        first = state.schema.place(own[0])
        if list(state.schema.columns[first : first + len(own)]) != own:
            raise ValueError(
                "the model was trained by a monitor with other lags or seasons; use the same ones"
            )
        Stream(state.words).history.first_column = first
        state.model.columns.when_absent[first : first + len(own)] = nan  # for the model when used alone
    make_room(state)
    return state.copy(workspace)


def make_room(state: ModelState) -> None:
    upkeep.make_room(state)
    ledger = Stream(state.words).ledger
    if ledger.separate and ledger.alpha < 2:
        state.make_room(lambda: Stream(state.words).ledger.sample, "ledger_rows")


def separate_ledger(state: ModelState) -> None:
    """The model is about to learn an event that the monitor will not see, so the ledger needs its own fit."""
    if not Stream(state.words).ledger.separate:
        state.resize(ledger_rows=state.sizes["rows"], ledger_width=max(state.sizes["width"], 1))
        stream = Stream(state.words)
        stream.ledger.fit.copy_from(stream.model.long)
        stream.ledger.sample.copy_from(stream.model.sample)
        stream.ledger.separate = 1


def full_bytes(sizes: dict[str, int], width: int) -> int:
    """The size of a stream at this width, once the sample that α < 2 needs is full."""
    full = {name: SAMPLE_ROWS for name in ("rows", "ledger_rows") if sizes[name]}
    return 8 * layout(Stream, **sizes | full | {"width": width}).words
