"""A range of steps as one batch: the query's series, joined with those of the features and the prediction."""

from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from online.sources.base import SourceError
from online.sources.live import LiveSource
from online.sources.prometheus.api import Api, BadSamples
from online.sources.prometheus.series import Series, join, key_of, series_of, stream_labels
from online.sources.prometheus.settings import PrometheusSettings


def no_events() -> dict[str, Any]:
    return {"target": np.empty(0), "keys": pl.Series([], dtype=pl.String)}


class Pages:
    """Tells `source` of faults. `prefix` goes in front of every key."""

    def __init__(self, api: Api, settings: PrometheusSettings, prefix: str, source: LiveSource) -> None:
        self._api, self._settings, self._prefix, self._source = api, settings, prefix, source
        self.seen = False  # whether any series has come
        self.width = 1  # series in the last page that had any, of all queries

    def measure(self, step: int) -> None:
        """Learn the width from one step. A history may begin with days that hold nothing, and then be huge."""
        with suppress(BadSamples):
            self.width = max(
                len(self._api.range(self._settings.query, step, step)["data"]["result"] or ()), 1
            )

    def read(self, first: int, last: int) -> dict[str, Any]:
        """The columns of a `Batch`. Times are in milliseconds."""
        settings = self._settings
        targets = self._series(settings.query, first, last)
        if not targets:
            return no_events()
        self.width = len(targets)
        features = {
            name: self._joined(targets, f"the feature {name!r}", query, first, last)
            for name, query in settings.features.items()
        }
        prediction = None
        if settings.prediction:
            prediction = self._joined(targets, "the prediction", settings.prediction, first, last)
        if not self.seen and targets[0].metric.endswith(("_total", "_count", "_sum", "_bucket")):
            self._source.fault(
                "Series that look like counters, which need rate()", targets[0].metric, len(targets)
            )
        self.seen = True
        keys = [self._key(series) for series in targets]
        times = np.concatenate([series.times for series in targets])
        order = np.argsort(times, kind="stable")
        owners = np.repeat(np.arange(len(targets)), [len(series.times) for series in targets])
        return {
            "target": np.concatenate([series.values for series in targets])[order],
            "features": pl.DataFrame(features)[order] if features else None,
            "keys": pl.Series(keys).gather(owners[order]),
            "prediction": None if prediction is None else prediction[order],
            "time": (times[order] * 1000).astype("datetime64[us]"),
            "labels": dict(zip(keys, map(stream_labels, targets), strict=True)),
        }

    def _key(self, series: Series) -> str:
        return key_of(series, self._prefix, " ".join(self._settings.query.split()))

    def _series(self, query: str, first: int, last: int) -> list[Series]:
        answer = self._api.range(query, first, last)
        for warning in answer.get("warnings") or ():
            self._source.fault("Warnings from Prometheus", warning)
        result = answer["data"]["result"] or []
        if histograms := sum(len(entry.get("histograms", ())) for entry in result):
            self._source.drop("they are histograms, which need histogram_quantile()", query, histograms)
        return series_of(result)

    def _joined(self, targets: list[Series], role: str, query: str, first: int, last: int) -> np.ndarray:
        def complain(target: Series, several: bool) -> None:
            if several and not self.seen:
                raise SourceError(
                    f"Several series of {role} match {self._source.scrub(self._key(target))}. "
                    "Aggregate them, as with sum by (...), so that one is left for each stream."
                )
            self._source.fault(
                f"Pages in which {role} had {'several' if several else 'no'} series for a stream",
                self._key(target),
            )

        others = self._series(query, first, last)
        self.width += len(others)
        return join(targets, others, complain)
