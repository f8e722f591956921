"""The series of a range query: their keys, their labels, and their joins with other queries' series."""

import json
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from hashlib import sha256
from typing import Any, NamedTuple

import numpy as np

from online.tracking.fleet.roster import MAX_KEY
from online.tracking.fleet.tags import MAX_LABELS

METRIC_NAME = "__name__"


class Series(NamedTuple):
    metric: str
    labels: dict[str, str]
    times: np.ndarray  # milliseconds, rising
    values: np.ndarray


def series_of(result: Sequence[Mapping[str, Any]]) -> list[Series]:
    """Leaves out those that hold only native histograms."""
    found = []
    for entry in result:
        if points := entry.get("values"):
            labels = {name: value for name, value in sorted(entry["metric"].items()) if value}
            times, values = zip(*points, strict=True)
            milliseconds = np.rint(np.array(times, float) * 1000).astype(np.int64)
            found.append(Series(labels.pop(METRIC_NAME, ""), labels, milliseconds, np.array(values, float)))
    return found


def key_of(series: Series, prefix: str, fallback: str) -> str:
    """As Prometheus writes a series. A key that would be too long ends in a digest of the whole."""
    pairs = ",".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in series.labels.items()
    )
    name = ":".join(filter(None, (prefix, series.metric)))
    key = f"{name}{{{pairs}}}" if pairs or prefix else name or fallback
    return key if len(key) <= MAX_KEY else f"{key[: MAX_KEY - 17]}~{sha256(key.encode()).hexdigest()[:16]}"


def stream_labels(series: Series) -> dict[str, str]:
    """As many of its labels as a stream can hold."""
    return {name[:MAX_KEY]: value[:MAX_KEY] for name, value in list(series.labels.items())[:MAX_LABELS]}


def join(
    targets: Sequence[Series], others: Sequence[Series], complain: Callable[[Series, bool], None]
) -> np.ndarray:
    """For each point of the targets, the value then of the one other series that agrees on all shared labels.

    NaN where there is none, or several. `complain` hears of a target without any, and whether it had several.
    """
    by_names: dict[frozenset[str], list[Series]] = defaultdict(list)
    for other in others:
        by_names[frozenset(other.labels)].append(other)
    indexes: dict[tuple[frozenset[str], tuple[str, ...]], dict[tuple[str, ...], list[Series]]] = {}
    columns = []
    for target in targets:
        values, matches = np.full(len(target.times), np.nan), np.zeros(len(target.times), int)
        for names, group in by_names.items():
            shared = tuple(name for name in target.labels if name in names)
            if (index := indexes.get((names, shared))) is None:
                index = indexes[names, shared] = defaultdict(list)
                for other in group:
                    index[tuple(other.labels[name] for name in shared)].append(other)
            for other in index.get(tuple(target.labels[name] for name in shared), ()):
                places = np.searchsorted(other.times, target.times).clip(max=len(other.times) - 1)
                found = other.times[places] == target.times
                values[found] = other.values[places[found]]
                matches += found
                if matches.min() > 1:
                    break
        if matches.max() != 1:
            complain(target, bool(matches.max()))
        values[matches > 1] = np.nan
        columns.append(values)
    return np.concatenate(columns)
