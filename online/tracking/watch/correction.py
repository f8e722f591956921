"""A watched model's prediction, corrected."""

from math import inf, isfinite
from typing import TYPE_CHECKING, Any

from online.tracking.intervals import checked_level, interval_around

if TYPE_CHECKING:
    from online.tracking.tracker import Tracker


def correct(
    tracker: "Tracker", x: Any, prediction: Any, time: Any, level: float
) -> tuple[float, float, float]:
    """The corrected prediction and the ends of an interval around it. Changes nothing."""
    level = checked_level(level)
    if prediction is None:
        raise ValueError("there is no prediction to correct; pass your model's")
    if not isfinite(tracker.serve(x, prediction, time)):
        raise ValueError(f"prediction must be a finite number, not {prediction!r:.60}")
    stream, served = tracker.stream, tracker.state.workspace.event.served
    bounds = (
        max(stream.model.lowest, 0.0 if min(stream.model.gate.low, served.prediction) >= 0 else -inf),
        stream.model.highest,
    )
    return served.corrected, *interval_around(
        stream.watch.bands, served.corrected, served.corrected_scale, level, *bounds
    )
