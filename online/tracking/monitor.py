"""`Monitor`: the ledger, the intervals and the alerts of one stream."""

import logging
from collections.abc import Callable, Iterable
from inspect import iscoroutinefunction
from pathlib import Path
from time import time as now
from typing import Any, Self

import numpy as np

from online.features.inputs import Labels, labels_of
from online.features.packing import Workspace
from online.features.tables import Table
from online.kernels import batch
from online.kernels.compiler.records import Matrix, Vector
from online.predictors.regressors import AlphaRegressor, Regressor, RunningMean
from online.state.files import write_atomically
from online.tracking import saving
from online.tracking.alerts.model import Alert
from online.tracking.calendar import period
from online.tracking.forecast import Forecast, forecast_of
from online.tracking.intervals import checked_level, interval_of
from online.tracking.report.report import Report, report_of
from online.tracking.report.verdict import as_html
from online.tracking.settings import Settings, validated
from online.tracking.streams import FirstEvent, new_model, open_stream
from online.tracking.tracker import Scores, Tracker
from online.tracking.watch.shadows import checked_shadows, score_shadow
from online.tracking.wrapped import Wrapped, split_batch

log = logging.getLogger("online")
_NONE = np.empty(0, np.int64)


def checked_callback(callback: Any) -> Any:
    """Refused now, since a fault in it would otherwise show only as a lost alert."""
    if callback is not None and (not callable(callback) or iscoroutinefunction(callback)):
        raise TypeError(f"on_alert must be a function, and not an async one: {callback!r:.60}")
    return callback


def notify(callback: Callable[..., None] | None, calls: Iterable[tuple[Any, ...]]) -> None:
    """The events are already learnt, so an error in the callback must not look like a refusal of them."""
    for arguments in calls if callback else ():
        try:
            callback(*arguments)  # type: ignore[misc]
        except Exception:
            log.exception("The on_alert callback failed.")


def _settings_of(model: Any, alpha: float | None, settings: dict[str, Any]) -> Settings:
    implied: dict[str, Any] = {}
    if isinstance(model, type):
        raise TypeError(f"model must be an instance, such as {model.__name__}(), not a class")
    if isinstance(model, str):
        implied = {"model": model}
    elif isinstance(model, RunningMean):
        implied = {"model": "mean"}
    elif isinstance(model, AlphaRegressor):
        implied = {"model": "regression", "alpha": model.alpha, "memory": model.memory}
        if settings.get("memory", model.memory) != model.memory:
            raise ValueError("set memory on the AlphaRegressor itself")
    elif isinstance(model, Regressor):
        implied = {"alpha": model._state.model.alpha}
        for name in ("categorical", "interactions", "bounds"):
            if own := getattr(model, name):
                implied[name] = own
                if getattr(validated(Settings, {name: settings.get(name, own)}), name) != own:
                    raise ValueError(f"set {name} on the AdaptiveRegressor or on the Monitor, not on both")
    elif model is not None and not (hasattr(model, "learn_one") and hasattr(model, "predict_one")):
        raise TypeError(
            f"model must be a river regressor; for a {type(model).__name__}, pass its `prediction`s"
        )
    return validated(Settings, settings | implied | ({} if alpha is None else {"alpha": alpha}))


class Monitor:
    """Predicts a stream, or watches a model's predictions of it, and accounts for the loss.

    Parameters
    ----------
    model
        One of our predictors or any river regressor, trained in place; or "mean", "regression" or "adaptive".
    alpha
        The power of the loss. By default our model's, else 2.
    on_alert
        Called with an `Alert` when it fires and when it changes, after the events are learnt.
    settings
        See `Settings`.

    >>> monitor = Monitor()
    >>> for day in range(300):
    ...     _ = monitor.observe({"load": day % 7}, 10 + 2 * (day % 7))
    >>> monitor.report().exact_fit
    True
    """

    def __init__(
        self,
        model: Any = None,
        alpha: float | None = None,
        *,
        on_alert: Callable[[Alert], None] | None = None,
        **settings: Any,
    ) -> None:
        self.settings = _settings_of(model, alpha, settings)
        self.on_alert = checked_callback(on_alert)
        self.model = new_model(self.settings) if model is None or isinstance(model, str) else model
        self.note: Any = None  # what `save` was given, after `load`
        self.last_seen: float | None = None  # when the last event came, by the clock
        self._first_seen = now()
        self._wrapped = None if isinstance(self.model, Regressor) else Wrapped(self.model)
        self._workspace = Workspace() if self._wrapped else self.model._state.workspace
        self._tracker: Tracker | None = None
        self._ignored: list[tuple[float, float]] = []  # until the first event opens the stream

    def predict_one(self, x: Any = None, time: Any = None) -> float:
        """The prediction for these features; for a time well past the last event, the forecast. Changes nothing."""
        with self._workspace.lock:
            served, tracker = self._serve(x, None, time)
            return far[0] if (far := tracker.far_forecast(x, time)) else served

    def predict_interval(
        self, x: Any = None, level: float = 0.9, time: Any = None, prediction: float | None = None
    ) -> tuple[float, float]:
        """A range that holds the target with this frequency. It is unbounded for the first few events."""
        with self._workspace.lock:
            _, tracker = self._serve(x, prediction, time)
            level = checked_level(level)
            if far := tracker.far_forecast(x, time, level):
                return far[1], far[2]
            return interval_of(tracker.stream, self._workspace.event.served, level)

    def forecast(self, times: Any, level: float = 0.9) -> Forecast:
        """Predictions and intervals for later `times`, or for a number of the usual steps. Changes nothing."""
        with self._workspace.lock:
            return forecast_of(self._tracker, times, level)

    def correct(self, x: Any, prediction: Any, time: Any = None) -> float:
        """A watched model's prediction, with the correction that has lately helped most. Changes nothing."""
        return self._correct(x, prediction, time, 0.9)[0]

    def correct_interval(
        self, x: Any, prediction: Any, level: float = 0.9, time: Any = None
    ) -> tuple[float, float]:
        """A range around the corrected prediction that holds the target with this frequency."""
        return self._correct(x, prediction, time, level)[1:]

    def observe(
        self,
        x: Any,
        y: Any,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        shadows: Any = None,
    ) -> float:
        """Score the prediction for an event, then learn it. Returns the prediction that was scored.

        `shadows` holds other models' predictions by name, to be compared with the watched one.
        """
        if shadows is not None:
            shadows = checked_shadows(shadows, prediction is not None or bool(self._wrapped))
        lock = self._workspace.lock
        lock.acquire()  # `with` would add a tenth to the time
        try:
            tracker = self._tracker or self._open(prediction is not None, x, time)
            if self._wrapped:
                x, prediction = self._wrapped.predict(tracker.state, x, prediction)
            seen = now()
            served, attend = tracker.observe(x, y, prediction, time, model_version, seen)
            if self._tracker is None:
                self._install(tracker)
            self.last_seen = seen
            changed = tracker.attend(seen, self._first_seen) if attend else None
            if shadows:
                for name, shadow in shadows.items():
                    score_shadow(tracker.stream, name, self._workspace.event.y, served, shadow)
            if self._wrapped:
                self._wrapped.learn(self._workspace.event)
        finally:
            lock.release()
        if changed:
            notify(self.on_alert, zip(changed))
        return served

    def observe_many(
        self,
        X: Any,
        y: Any,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        shadows: Any = None,
    ) -> Vector:
        """The same as `observe` on each row, in one compiled call. Returns the predictions."""
        return self._run(X, labels_of(y, prediction, time, model_version), 1, shadows)[batch.PREDICTION]

    def score_many(
        self,
        X: Any,
        y: Any,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        shadows: Any = None,
    ) -> Scores:
        """`observe_many`, returning also each row's loss, interval and firing alerts."""
        return Scores.of(self._run(X, labels_of(y, prediction, time, model_version), batch.SCORES, shadows))

    def ignore(self, start: Any, end: Any) -> None:
        """Raise no alert from `start` until `end`, and do not learn that time as normal. It may be in the past.

        They are read as events' times are, and compared with those; for events without times, with the clock.
        """
        window = period(start, end)
        with self._workspace.lock:
            if self._tracker is None:
                self._ignored.append(window)
                return
            changed = self._tracker.ignore(*window, now())
        notify(self.on_alert, zip(changed))

    def report(self) -> Report:
        with self._workspace.lock:
            tracker = self._tracker
            if tracker is None:
                return report_of(None, self.settings, False)
            state = tracker.state.copy(self._workspace)
            stale = tracker.is_stale(self._first_seen, self.last_seen or self._first_seen, now())
        return report_of(state, self.settings, stale)

    @property
    def alerts(self) -> list[Alert]:
        """The last 1,000 alerts, oldest first."""
        with self._workspace.lock:
            return self._tracker.alerts if self._tracker else []

    def _repr_html_(self) -> str:
        return as_html(self.report(), self.alerts)

    def save(self, path: saving.Location, note: Any = None) -> None:
        """Write the whole state atomically. `note` is any JSON value to keep with it."""
        if self._wrapped:
            raise TypeError(
                f"a monitor of a {type(self.model).__name__} cannot be saved, as the format holds data only; "
                "keep that model yourself, and pass its predictions to a Monitor()"
            )
        model = self.model._get_params()
        header = {
            "settings": self.settings.model_dump(mode="json"),
            "model": model,
            "note": note,
            "ignored": self._ignored,
        }
        with self._workspace.lock:
            trackers = [self._tracker] if self._tracker else []
            if not trackers and self.model._state.model.columns.count:
                raise ValueError(
                    "the monitor has not taken over its trained model yet; observe an event first"
                )
            write_atomically(path, lambda file: saving.write(file, "Monitor", trackers, header))

    @classmethod
    def load(
        cls, path: saving.Location, *, on_alert: Callable[[Alert], None] | None = None, **settings: Any
    ) -> Self:
        """Resume exactly where `save` left off. Settings that shaped what was learnt must be those saved."""
        workspace = Workspace()
        with Path(path).open("rb") as file:
            header, trackers = saving.read(file, str(path), "Monitor", workspace)
        with saving.refusing_damage(str(path)):
            saved = validated(Settings, header["settings"])
            model = new_model(saved).clone(header["model"])
            note, ignored = header["note"], [period(*window) for window in header.get("ignored", ())]
        wanted = saving.changed(saved, settings, str(path))
        model._state.workspace = workspace
        monitor = cls(model, on_alert=on_alert, **wanted.model_dump(exclude={"model"}))
        monitor.note, monitor._ignored = note, ignored
        if trackers:
            trackers[0].configure(monitor.settings)
            monitor._install(trackers[0])
        return monitor

    def _open(self, supplied: bool, x: Any, time: Any) -> Tracker:
        """The stream that this first event would start. It is installed only once the event proves valid."""
        first_event = FirstEvent.of(supplied or bool(self._wrapped), x, time)
        state = open_stream(
            self.settings, first_event, None if self._wrapped else self.model._state, self._workspace
        )
        tracker = Tracker(self.settings, state, first_event.watching)
        for window in self._ignored:
            tracker.ignore(*window)
        return tracker

    def _install(self, tracker: Tracker) -> None:
        self._tracker, self._ignored = tracker, []
        if not tracker.watching:
            self.model._state = tracker.state

    def _serve(self, x: Any, prediction: Any, time: Any) -> tuple[float, Tracker]:
        tracker = self._tracker or self._open(prediction is not None, x, time)
        if self._wrapped:
            x, prediction = self._wrapped.predict(tracker.state, x, prediction)
        return tracker.serve(x, prediction, time), tracker

    def _correct(self, x: Any, prediction: Any, time: Any, level: float) -> tuple[float, float, float]:
        with self._workspace.lock:
            return (self._tracker or self._open(True, x, time)).correct(x, prediction, time, level)

    def _run(self, X: Any, labels: Labels, outputs: int, shadows: Any) -> Matrix:
        watched = len(labels.given) == len(labels.y) or bool(self._wrapped)
        shadows = {} if shadows is None else checked_shadows(shadows, watched, len(labels.y))
        table, dicts = split_batch(X, len(labels.y)) if self._wrapped else (Table(X, len(labels.y)), ())
        scores, changed = np.empty((outputs, table.rows)), list[Alert]()
        if not table.rows:
            return scores
        with self._workspace.lock:
            first_time = next(iter(labels.times), None)
            tracker = self._tracker or self._open(len(labels.given) > 0, table.fields, first_time)
            if len(labels.given):
                (self._wrapped or tracker).refuse_prediction()
            state, encoded = tracker.state, table.encode(tracker.state.schema.encoding)
            state.adopt(encoded.extend(state.schema))
            self._install(tracker)
            if self._wrapped:
                labels = labels._replace(given=np.empty(table.rows))
            seen = labels.clock[0] = now()
            inputs = encoded.places([state.schema]), encoded.values, labels, scores

            def take_in(start: int, stop: int) -> None:
                while start < stop:
                    memory = np.array([[state.words.ctypes.data, len(state.words)]])
                    start = batch.observe_rows.call(
                        memory, _NONE, _NONE, self._workspace.words, *inputs, start, stop
                    )
                    if start < stop:
                        changed.extend(tracker.attend(seen, self._first_seen))
                        start += 1

            if self._wrapped:
                for row, x in enumerate(dicts):
                    labels.given[row] = self._wrapped.predict(state, x, None)[1]
                    take_in(row, row + 1)
                    self._wrapped.learn(self._workspace.event)
            else:
                take_in(0, table.rows)
            for name, predictions in shadows.items():
                score_shadow(tracker.stream, name, labels.y, labels.given, predictions)
            self.last_seen = now()
        notify(self.on_alert, zip(changed))
        return scores
