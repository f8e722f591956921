"""The detectors that the alerts are compared with, on their defaults, and one way to run ours."""

from collections.abc import Callable, Iterator

import numpy as np
from river import drift

from online import Monitor
from online.tracking.alerts.log import Alert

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
