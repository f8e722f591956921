"""The detectors that the alerts are compared with, on their defaults, and one way to run ours."""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from river import drift

from online import Monitor
from online.tracking.alerts.model import Alert

# A river detector, and what it is fed of the signed error.
PEERS: dict[str, tuple[type, Callable[[np.ndarray], np.ndarray]]] = {
    "ADWIN abs": (drift.ADWIN, np.abs),
    "ADWIN signed": (drift.ADWIN, np.positive),
    "ADWIN squared": (drift.ADWIN, np.square),
    "Page-Hinkley": (drift.PageHinkley, np.abs),
}
MODES = ("watching", "predicting")


def detections(peer: str, errors: np.ndarray) -> Iterator[int]:
    make, transform = PEERS[peer]
    detector = make()
    for event, value in enumerate(transform(errors).tolist()):
        detector.update(value)
        if detector.drift_detected:
            yield event


def _onsets(raised: np.ndarray) -> list[int]:
    return np.flatnonzero(np.diff(raised.astype(int), prepend=0) > 0).tolist()


def z_score(times: np.ndarray, values: np.ndarray, seconds: float, threshold: float) -> list[int]:
    """Against the window before each value, which has 24 of them at least."""
    window = max(round(seconds / np.median(np.diff(times))), 24)
    past = pd.Series(values).shift().rolling(window)
    return _onsets((abs(values - past.mean()) > threshold * past.std()).to_numpy())


def last_week(times: np.ndarray, values: np.ndarray) -> list[int]:
    """Under half or over twice the same time last week, for three values in a row or one of an hour."""
    before = np.interp(times - 7 * 86400, times, values, left=np.nan)
    off = pd.Series(
        (values < np.minimum(before / 2, before * 2)) | (values > np.maximum(before / 2, before * 2))
    )
    return _onsets((off.rolling(1 if np.median(np.diff(times)) >= 3600 else 3).min() == 1).to_numpy())


# Each takes a metric's times and values, and gives the rows at which it begins to alert.
METRIC_PEERS: dict[str, Callable[[np.ndarray, np.ndarray], list[int]]] = {
    "z-score over an hour, 6σ": lambda times, values: z_score(times, values, 3600, 6),
    "z-score over a day, 4σ": lambda times, values: z_score(times, values, 86400, 4),
    "ADWIN": lambda times, values: list(detections("ADWIN signed", values)),
    "half or twice last week": last_week,
}


def monitored(X, y, prediction=None, time=None, **settings) -> tuple[list[Alert], np.ndarray]:
    """A new monitor's alerts, and the errors of the predictions that it scored."""
    monitor = Monitor(**settings)
    errors = y - monitor.observe_many(X, y, prediction=prediction, time=time)
    return monitor.alerts, errors


def episodes(alerts: list[Alert]) -> list[Alert]:
    return [alert for alert in alerts if alert.kind != "spike"]


def show(title: str, header: list[str], rows: list[list]) -> None:
    print(f"\n## {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )
