"""A simulated shop for the demonstration: two services with request counters and latency histograms."""

import time
from math import inf
from threading import Lock
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

Samples = dict[str, tuple[np.ndarray, np.ndarray]]  # Unix seconds and values, by series

REQUESTS_PER_SECOND = {"checkout": 120, "search": 400}
MEDIAN_SECONDS = 0.08
BUCKETS = (0.05, 0.1, 0.2, 0.4, 0.8, inf)


class Condition(NamedTuple):
    traffic: float = 1.0  # of the usual
    errors: float = 0.002
    slowness: float = 1.0


class Shop:
    """Set `checkout` to break that service."""

    def __init__(self, since: int) -> None:
        self.checkout = Condition()
        self._second, self._chance, self._lock = since, np.random.default_rng(0), Lock()
        self._totals: dict[str, int] = {}

    def run_until(self, second: int) -> Samples:
        """Each counter's value at each second since the last call."""
        seconds, samples = np.arange(self._second, second) + 1, {}
        for series, counts in self._counts(len(seconds)).items():
            samples[series] = seconds, self._totals.get(series, 0) + counts.cumsum()
            self._totals[series] = self._totals.get(series, 0) + int(counts.sum())
        self._second += len(seconds)
        return samples

    def metrics(self) -> str:
        with self._lock:
            self.run_until(int(time.time()))
            return "".join(f"{series} {total} {self._second}000\n" for series, total in self._totals.items())

    def _counts(self, seconds: int) -> dict[str, np.ndarray]:
        counts = {}
        for service, rate in REQUESTS_PER_SECOND.items():
            condition = self.checkout if service == "checkout" else Condition()
            labels = f'job="shop",instance="{service}",service="{service}"'
            requests = self._chance.poisson(rate * condition.traffic, seconds)
            failed = self._chance.binomial(requests, condition.errors)
            counts[f'http_requests_total{{{labels},code="200"}}'] = requests - failed
            counts[f'http_requests_total{{{labels},code="500"}}'] = failed
            below = ndtr(2 * np.log(np.array(BUCKETS) / (MEDIAN_SECONDS * condition.slowness)))  # log-normal
            within = self._chance.multinomial(requests, np.diff(below, prepend=0)).cumsum(axis=1)
            for bound, column in zip(BUCKETS, within.T, strict=True):
                le = "+Inf" if bound == inf else bound
                counts[f'http_request_duration_seconds_bucket{{{labels},le="{le}"}}'] = column
        return counts
