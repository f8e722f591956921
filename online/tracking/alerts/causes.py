"""What the detector can say of why a predicted stream's alert fired."""

from collections.abc import Hashable, Sequence
from typing import Any

from online.kernels.detect import course as causes
from online.kernels.detect.baseline import whitener
from online.kernels.detect.incident import EXCESS_LOSS, SPIKE, Episode
from online.kernels.predict.lags import added_columns
from online.kernels.stream import Stream, correctable_share
from online.tracking.alerts.wording import figures
from online.tracking.watch.effects import moved_features


def diagnose(stream: Stream, names: Sequence[Hashable], episode: Episode) -> dict[str, Any]:
    detector = stream.detector
    course, direction = detector.course, "up" if episode.observed > episode.expected else "down"
    if episode.kind == SPIKE:
        return {"direction": direction, "cause": "It was too far out to learn." if stream.skipped_run else ""}
    if episode.kind != EXCESS_LOSS:
        return {"direction": "up"}
    if course.cause == causes.FROZEN:
        value = figures(detector.value, detector.value)[0]
        return {"direction": None, "cause": f"The value is stuck at {value}, though it usually moves."}
    share = correctable_share(stream)
    found: dict[str, Any] = {"direction": direction, "share": share if share == share else None, "cause": ""}
    if detector.expectation.counter:
        pace = "has stopped" if detector.latest == 0 else f"rises {'faster' if course.sign > 0 else 'slower'}"
        found["cause"] = f"It is a counter, and it {pace}."
    if course.cause == causes.SLOPES:
        found |= {"direction": None, "cause": "The stream's relation to its features changed."}
    if features := _moved(stream, names):
        found |= {
            "features": features,
            "cause": f"{found['cause']} Features that moved: {', '.join(features)}.".strip(),
        }
    return found


def _moved(stream: Stream, names: Sequence[Hashable]) -> list[str]:
    detector, lags = stream.detector, stream.history
    own = [*names[: lags.first_column], *names[lags.first_column + added_columns(lags) :]]
    if len(own) < 2:
        return []
    lasting, (fit, weight) = detector.lasting, whitener(detector.baseline, stream.model, lags)
    shift = (
        0.0 if detector.course.cause == causes.SLOPES else detector.course.mean * lasting.usual.per_deviation
    )
    return moved_features(lasting.corrections, fit, weight, own, lasting.evidence, shift)
