"""A watched model's prediction, corrected."""

from math import isfinite
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from online.tracking.intervals import checked_level, interval_of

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
    served.prediction, served.scale = served.corrected, served.corrected_scale
    view: Any = SimpleNamespace(
        bands=stream.watch.bands,
        lowest=stream.lowest,
        highest=stream.highest,
        model=stream.model,
        history=stream.history,
    )
    return served.corrected, *interval_of(view, served, level)
