"""`Fleet`, and its predictions and late labels."""

from math import inf
from typing import Any

from online.features.inputs import offset_of, version_code, version_name
from online.features.packing import Workspace
from online.features.schema import as_number
from online.tracking.alerts.model import Alert
from online.tracking.fleet.intake import FleetIntake
from online.tracking.fleet.pending import EarlyLabel, Name, Outcome, Ticket, or_nan, or_none
from online.tracking.fleet.roster import text_of
from online.tracking.forecast import Forecast
from online.tracking.intervals import checked_level, interval_of
from online.tracking.monitor import notify
from online.tracking.tracker import Tracker
from online.tracking.watch.shadows import checked_shadows


class Fleet(FleetIntake):
    """Many streams, each made on first use and each with the result that a `Monitor` would give it alone.

    Parameters
    ----------
    on_alert
        Called with a key and an `Alert` when it fires and when it changes, after the events are learnt.
    threads
        For a large batch. By default one per core, up to 8.
    settings
        See `FleetSettings`.

    >>> fleet = Fleet(model="mean")
    >>> fleet.observe_many(["a", "b", "a", "b"], None, [1.0, 10.0, 3.0, 30.0]).tolist()
    [0.0, 0.0, 1.0, 10.0]
    """

    def predict(
        self,
        key: Any,
        x: Any = None,
        id: Any = None,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
    ) -> float:
        """Predict, or take your own model's `prediction`. With an `id`, the event waits for `label`.

        Without an id nothing changes. An id that is already waiting gets its first prediction again, unless it
        comes with another `model_version`. That one is a shadow, and the label scores both.
        """
        return self._serve(key, x, id, prediction, time, model_version, None)[0]

    def predict_interval(
        self, key: Any, x: Any = None, level: float = 0.9, time: Any = None, prediction: Any = None
    ) -> tuple[float, float]:
        """`Monitor.predict_interval` on the key's stream."""
        return self.serve(key, x, None, prediction, time, None, level)[1]

    def serve(
        self,
        key: Any,
        x: Any = None,
        id: Any = None,
        prediction: Any = None,
        time: Any = None,
        model_version: Any = None,
        level: float = 0.9,
    ) -> tuple[float, tuple[float, float]]:
        """`predict`, returning also the interval around what was served."""
        return self._serve(key, x, id, prediction, time, model_version, checked_level(level))

    def label(self, key: Any, id: Any, y: Any) -> Outcome:
        """Score what was served for this id, then learn. An "unknown" label waits a while for its prediction."""
        name, y, changes = (text_of("a key", key), text_of("an id", id)), as_number("y", y), []
        with self.lock:
            now = self._tick()
            self.pending.expire(now)
            outcome = self.pending.closed.get(name, "unknown")
            if name in self.pending.tickets:
                outcome, changes = "scored", self._score_label(name, y, now)
            elif outcome == "unknown":
                self.pending.hold(name, EarlyLabel(now, or_none(y)))
            self.counts[f"{outcome}_labels"] += 1
        if changes:
            notify(self.on_alert, changes)
        return outcome

    def forecast(self, key: Any, times: Any, level: float = 0.9) -> Forecast:
        """`Monitor.forecast` on the key's stream."""
        with self.lock:
            twin = self.tracker(key).copy(Workspace())
        return twin.forecast(times, level)

    def correct(self, key: Any, x: Any, prediction: Any, time: Any = None) -> float:
        """`Monitor.correct` on the key's stream."""
        return self.correction(key, x, prediction, time)[0]

    def correct_interval(
        self, key: Any, x: Any, prediction: Any, level: float = 0.9, time: Any = None
    ) -> tuple[float, float]:
        """`Monitor.correct_interval` on the key's stream."""
        return self.correction(key, x, prediction, time, level)[1:]

    def correction(
        self, key: Any, x: Any, prediction: Any, time: Any = None, level: float = 0.9
    ) -> tuple[float, float, float]:
        """`correct`, and then the ends of its interval."""
        with self.lock:
            return self._asked(key, x, True, time).correct(x, prediction, time, level)

    def _asked(self, key: Any, x: Any, prediction: Any, time: Any) -> Tracker:
        """The key's stream, or one that has seen nothing."""
        slot = self.roster.slots.get(text_of("a key", key))
        return self._blank_for_event(key, x, prediction, time) if slot is None else self.roster.trackers[slot]

    def _serve(
        self, key: Any, x: Any, id: Any, prediction: Any, time: Any, version: Any, level: float | None
    ) -> tuple[float, Any]:
        """The prediction, and its interval if there is a level."""
        key, changes = text_of("a key", key), list[tuple[str, Alert]]()
        name = None if id is None else (key, text_of("an id", id))
        with self.lock:
            pending = self.pending
            if name is None or pending.closed.get(name) == "duplicate":
                tracker, name = self._asked(key, x, prediction, time), None
                tracker.serve(x, prediction, time)
                if far := tracker.far_forecast(x, time, level or 0.9):
                    return far[0], far[1:]
            else:
                now = self._tick()
                pending.expire(now)
                if name in pending.tickets:
                    tracker = self._repeat(name, prediction, version)
                else:
                    tracker, changes = self._issue(name, x, prediction, time, version, now)
            served = self._workspace.event.served
            answer = served.prediction, level and interval_of(tracker.stream, served, level)
            if name and name in pending.early:
                changes += self._score_label(name, or_nan(pending.claim(name).y), now)
                self.counts.update(("scored_labels", "early_labels"))
        if changes:
            notify(self.on_alert, changes)
        return answer

    def _repeat(self, name: Name, prediction: Any, version: Any) -> Tracker:
        """Leave in the workspace what this version was first given for a waiting id. Another's is a shadow."""
        ticket, tracker, event = self.pending.tickets[name], self.tracker(name[0]), self._workspace.event
        ticket.lay_out(event)
        if tracker.watching and prediction is not None and version_code(version) not in (0, ticket.version):
            model = version_name(version_code(version)) or str(version)
            shadows = checked_shadows({model: prediction} | dict(ticket.shadows), True)
            kept = tuple((each, or_none(shadow)) for each, shadow in shadows.items())
            self.pending.add(name, ticket._replace(shadows=kept))
            event.served.prediction = shadows[model]
        return tracker

    def _issue(
        self, name: Name, x: Any, prediction: Any, time: Any, version: Any, now: float
    ) -> tuple[Tracker, list[tuple[str, Alert]]]:
        """Have the event wait for its label, and leave what is served in the workspace."""
        pending, code = self.pending, version_code(version)
        slot, _ = self._admit(name[0], x, prediction, time, now, lambda t: t.serve(x, prediction, time, True))
        tracker, event = self.roster.trackers[slot], self._workspace.event
        if far := tracker.far_forecast(x, time):
            lower, upper = interval_of(tracker.stream, event.served, 0.9)
            event.served.prediction = far[0]
            event.served.scale *= (far[2] - far[1]) / (upper - lower) if 0 < upper - lower < inf else 1
        attend = tracker.receive(version, now)
        event.served.number = pending.issued = pending.issued + 1
        if pending.witness:
            pending.witness(name, event.served)
        pending.add(name, Ticket.take(event, tracker.state.sizes["width"], now, code, offset_of(time)))
        self.roster.arrive(slot, now, self.roster.last_served)
        return tracker, self._attend(slot, now) if attend else []

    def _score_label(self, name: Name, y: float, now: float) -> list[tuple[str, Alert]]:
        ticket = self.pending.tickets[name]
        ticket.lay_out(self._workspace.event)
        self._workspace.event.y = y
        slot = self.roster.slots[name[0]]
        self.roster.arrive(slot, now, self.roster.last_seen)
        self._rate[1] += 1
        changes = self._took(
            slot, self.roster.trackers[slot].observe_late(now, or_nan(ticket.offset))[1], now
        )
        if ticket.shadows:
            self._score_shadows(slot, [(version, or_nan(shadow)) for version, shadow in ticket.shadows])
        self.pending.close(name, "duplicate")
        return changes
