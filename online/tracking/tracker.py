"""One stream's record and alerts, without a lock, a clock or a callback. `Monitor` and `Fleet` add those."""

from datetime import tzinfo
from math import isnan, nan
from typing import Any, NamedTuple, Self

from online.features.inputs import offset_of, seconds_of, version_code
from online.features.packing import Workspace
from online.kernels import stream as kernels
from online.kernels.clock import needs_zone
from online.kernels.compiler.intake import UNREAD
from online.kernels.compiler.records import Integers, Vector
from online.kernels.detect import detector
from online.kernels.detect.incident import IGNORED, SPIKE, Episode, Incident, finish
from online.kernels.stream import Stream, time_span
from online.predictors.model_state import ModelState
from online.tracking import calendar
from online.tracking.alerts import causes, wording
from online.tracking.alerts.log import AlertLog, Arrival, name_of
from online.tracking.alerts.model import Alert
from online.tracking.forecast import Forecast, forecast_if_far, forecast_of
from online.tracking.settings import Settings
from online.tracking.status import is_stale, usual_gap
from online.tracking.streams import configure, make_room
from online.tracking.watch import alerts as watched
from online.tracking.watch import correction
from online.tracking.watch.versions import name_versions


class Scores(NamedTuple):
    """For each row of a batch, what was served before its target was known."""

    prediction: Vector
    loss: Vector  # NaN for a skipped row
    lower: Vector  # the 90% interval; infinite for the first few events
    upper: Vector
    firing: Integers  # after the row; a sum of 1 for excess_loss, 2 noise, 4 spike, 8 input and 16 version
    expected: Vector  # had nothing happened; NaN in warm-up
    band_lower: Vector
    band_upper: Vector
    corrected: Vector  # a watched prediction, as `correct` would have returned it; else NaN
    corrected_lower: Vector
    corrected_upper: Vector

    @classmethod
    def of(cls, rows: Any) -> Self:
        return cls._make([*rows[:4], rows[4].astype("int64"), *rows[5:]])


class Tracker:
    __slots__ = ("log", "settings", "state", "watching")

    def __init__(
        self, settings: Settings, state: ModelState, watching: bool, log: AlertLog | None = None
    ) -> None:
        self.settings, self.state, self.watching, self.log = settings, state, watching, log

    @classmethod
    def restore(cls, settings: Settings, state: ModelState, extras: dict[str, Any]) -> Self:
        log = AlertLog(extras["alerts"]) if "alerts" in extras else None
        return cls(settings, state, bool(Stream(state.words).history.watching), log)

    def dump(self) -> dict[str, Any]:
        """What is saved beside the record, as JSON."""
        return {"alerts": self.log.dump()} if self.log else {}

    def copy(self, workspace: Workspace) -> Self:
        """A twin, without the log of alerts."""
        return type(self)(self.settings, self.state.copy(workspace), self.watching)

    def configure(self, settings: Settings) -> None:
        """Apply the settings that do not change what was learnt."""
        self.settings = settings
        configure(self.stream, settings)

    @property
    def last_time(self) -> float:
        """The latest event's own time; NaN if none had one."""
        clock = self.stream.clock
        return clock.last if clock.timed else nan

    def firing_alerts(self) -> list[Alert]:
        return self.log.firing(self) if self.log else []

    @property
    def stream(self) -> Stream:
        return Stream(self.state.words)

    @property
    def alerts(self) -> list[Alert]:
        return self.log.all(self) if self.log else []

    @property
    def incidents(self) -> list[Incident]:
        stages = self.stream.detector
        return [stages.spike, *(watched.incidents(self.stream) if self.watching else [stages.incident])]

    @property
    def zone(self) -> tzinfo:
        return calendar.zone_of_stream(self.stream.clock, self.settings.timezone)

    def diagnose(self, episode: Episode) -> dict[str, Any]:
        if self.watching and episode.kind != SPIKE:
            return watched.diagnose(self, episode)
        return causes.diagnose(self.stream, self.state.schema.names, episode)

    def headline(self, alert: Alert) -> str:
        return (watched if self.watching and alert.kind != "spike" else wording).headline(alert)

    def refuse_prediction(self) -> None:
        if not self.watching:
            raise ValueError(
                "this stream makes its own predictions, as its first event had none; it takes none now"
            )

    def observe(
        self, x: Any, y: Any, prediction: Any, time: Any, version: Any, now: float = nan
    ) -> tuple[float, int]:
        """The prediction that was scored, and whether to `attend`. A bad event changes nothing."""
        if prediction is not None and not self.watching:
            self.refuse_prediction()
        state, call = self.state, kernels.observe_one.call
        seconds, offset = (nan, nan) if time is None else (seconds_of(time), offset_of(time))
        code = 0.0 if version is None else version_code(version)
        places, fields = state.plan
        result = call(
            state.words, state.workspace.words, places, fields, x, y, prediction, seconds, code, offset, now
        )
        if result[1] == UNREAD:
            places = state.load(x, y, prediction, seconds, True)
            result = call(
                state.words, state.workspace.words, places, None, None, None, None, seconds, code, offset, now
            )
        return result

    def observe_late(self, now: float = nan, offset: float = nan) -> tuple[float, int]:
        """`observe` for the event that is already in the workspace, as it was served."""
        state = self.state
        return kernels.observe_one.call(
            state.words, state.workspace.words, state.plan[0], *[None] * 4, nan, kernels.LATE, offset, now
        )

    def serve(self, x: Any, prediction: Any, time: Any, learning: bool = False) -> float:
        """Predict, and leave what was served in the workspace. `learning` gives new features a column."""
        if prediction is not None:
            self.refuse_prediction()
        elif self.watching:
            raise ValueError(
                "this stream watches your model's predictions, and makes none; pass `prediction`"
            )
        state, call, seconds = self.state, kernels.serve_one.call, nan if time is None else seconds_of(time)
        places, fields = state.plan
        served = call(state.words, state.workspace.words, places, fields, x, prediction, seconds)
        if isnan(served):
            places = state.load(x, nan, prediction, seconds, learning)
            served = call(state.words, state.workspace.words, places, None, None, None, seconds)
        return served

    def forecast(self, times: Any, level: float = 0.9) -> Forecast:
        return forecast_of(self, times, level)

    def far_forecast(self, x: Any, time: Any, level: float = 0.9) -> tuple[float, float, float] | None:
        """The prediction and its interval for a time well past the last event; else None."""
        return None if time is None else forecast_if_far(self, x, seconds_of(time), level)

    def receive(self, version: Any, now: float = nan) -> bool:
        """Check the event just served, which will wait for its label. Returns whether to `attend`."""
        state, code = self.state, version_code(version)
        return self.watching and kernels.receive_one.call(state.words, state.workspace.words, code, now)

    def correct(self, x: Any, prediction: Any, time: Any, level: float = 0.9) -> tuple[float, float, float]:
        """A watched prediction corrected, and the ends of an interval around that. Changes nothing."""
        return correction.correct(self, x, prediction, time, level)

    def attend(self, now: float = nan, first_seen: float = nan) -> list[Alert]:
        """Do what a step asked Python for. Returns the alerts that are new or have changed."""
        make_room(self.state)
        stream = self.stream
        name_versions(stream)
        if needs_zone(stream.clock):
            calendar.follow_zone(stream.clock, self.settings.timezone)
        if not (self.log or stream.alarm.firing):
            return []
        self.log, number = self.log or AlertLog(), stream.alarm.number
        return self.log.update(self, number, Arrival(now, (now - first_seen) / max(number, 1)))

    def ignore(self, start: float, end: float, now: float = nan) -> list[Alert]:
        """Raise no alert in this period, and unlearn what has been seen of it. Returns the alerts that change."""
        calendar.add_window(self.state, start, end, self.last_time if self.stream.clock.timed else now)
        stream = self.stream
        detector.unlearn(stream.detector, stream.clock, start, end)
        firing = {(alert.kind, alert.start): alert.start_time for alert in self.firing_alerts()}
        for incident in self.incidents:
            time = incident.current.kind and firing[name_of(incident.current)]
            if time and start <= time.timestamp() < end:
                if incident.start == stream.detector.incident.start:
                    detector.close(stream.detector, stream.alarm, IGNORED)
                finish(stream.alarm, incident, IGNORED, 0.0)
        stream.alarm.changed = 0
        return self.attend(now) + self.log.ignore(self, start, end) if self.log else []

    def is_stale(self, first_seen: float, last_seen: float, now: float, longest_wait: float = nan) -> bool:
        stream = self.stream
        gap = usual_gap(time_span(stream), last_seen - first_seen, stream.events)
        return bool(is_stale(now - last_seen, self.settings.stale_after, gap, longest_wait))
