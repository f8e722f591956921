"""Simulated metrics of a healthy estate, and the incidents that befall them. Hours, sizes and zones are random."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

DAY, WEEK = 1440, 7 * 1440  # minutes
HISTORY, MINUTES = 3 * WEEK, 8 * WEEK
# Each zone changes its clocks in the last five of the eight weeks from its date.
ZONES = {
    "Europe/Berlin": "2026-09-14",
    "America/New_York": "2026-01-26",
    "Australia/Sydney": "2026-02-23",
    "Europe/London": "2026-02-16",
}


class Calendar(NamedTuple):
    zone: str
    seconds: np.ndarray
    hour: np.ndarray  # on the local clock
    day: np.ndarray
    weekend: np.ndarray


@cache
def calendar(seed: int) -> Calendar:
    rng = np.random.default_rng(seed)
    zone = list(ZONES)[seed % len(ZONES)]
    start = pd.Timestamp(ZONES[zone], tz="UTC") + pd.Timedelta(minutes=5 * int(rng.integers(WEEK // 5)))
    times = pd.date_range(start, periods=MINUTES, freq="min").tz_convert(zone)
    hour = (times.hour + times.minute / 60).to_numpy()
    day = np.cumsum(np.diff(hour, prepend=hour[0]) < -12)
    return Calendar(zone, start.timestamp() + 60.0 * np.arange(MINUTES), hour, day, times.day_of_week >= 5)


def _wander(rng: Generator, size: float) -> np.ndarray:
    memory = rng.uniform(0.8, 0.98)
    return size * lfilter([np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=MINUTES))


def _load(rng: Generator, when: Calendar) -> np.ndarray:
    """From a night's 0.1 to 0.4 up to 1, and less at weekends."""
    night, peak = rng.uniform(0.1, 0.4), rng.uniform(11, 20)
    cycle = 0.5 + 0.5 * np.cos(2 * np.pi * (when.hour - peak) / 24)
    return night + (1 - night) * cycle * np.where(when.weekend, rng.uniform(0.4, 1), 1)


def _sawtooth(rng: Generator, shortest: float, longest: float) -> np.ndarray:
    """Minutes since the last reset."""
    resets = np.cumsum(rng.uniform(shortest, longest, int(MINUTES / shortest) + 2)) - longest
    return np.arange(MINUTES) - resets[np.searchsorted(resets, np.arange(MINUTES), "right") - 1]


# Each takes a generator, a calendar and `hit`, the factor on its traffic or latency or the share of errors added.
def requests(
    rng: Generator, when: Calendar, hit: np.ndarray | float = 1.0, growth: float = 0.0
) -> np.ndarray:
    mean = 10 ** rng.uniform(3, 5) * _load(rng, when) * np.exp(_wander(rng, rng.uniform(0.01, 0.04)))
    return rng.poisson(mean * hit * (1 + growth) ** (np.arange(MINUTES) / WEEK)) / 60


def growing(rng: Generator, when: Calendar, hit: np.ndarray | float = 1.0) -> np.ndarray:
    return requests(rng, when, hit, rng.uniform(0.02, 0.1))


def office(rng: Generator, when: Calendar, hit: np.ndarray | float = 1.0) -> np.ndarray:
    opens, closes, busy = rng.integers(28, 40) / 4, rng.integers(64, 76) / 4, 10 ** rng.uniform(2.3, 3.48)
    working = (when.hour >= opens) & (when.hour < closes) & ~when.weekend
    return rng.poisson(np.where(working, busy, busy / 20) * hit) / 60


def job(rng: Generator, when: Calendar, hit: np.ndarray | float = 1.0) -> np.ndarray:
    starts = rng.uniform(3.2, 5) + rng.uniform(-5, 5, when.day[-1] + 1)[when.day] / 60
    running = (when.hour >= starts) & (when.hour < starts + rng.uniform(20, 90) / 60)
    return 0.1 + 0.7 * running * hit + rng.normal(0, 0.01, MINUTES)


def errors(rng: Generator, when: Calendar, hit: np.ndarray | float = 0.0) -> np.ndarray:
    served = 1 + rng.poisson(10 ** rng.uniform(2.7, 4) * _load(rng, when))
    return rng.binomial(served, np.minimum(10 ** rng.uniform(-6.5, -4.5) + hit + 0 * served, 1)) / served


def latency(rng: Generator, when: Calendar, hit: np.ndarray | float = 1.0) -> np.ndarray:
    tails = rng.uniform(0.05, 0.12) * rng.standard_t(rng.integers(4, 7), MINUTES)
    return hit * 0.2 * (1 + 0.25 * _load(rng, when)) * np.exp(tails + _wander(rng, 0.03))


def heap(rng: Generator, when: Calendar) -> np.ndarray:
    period = 10 ** rng.uniform(1.2, 2.5)
    return 1e9 + 5e8 * _sawtooth(rng, 0.8 * period, 1.2 * period) / period + rng.normal(0, 5e6, MINUTES)


def memory(rng: Generator, when: Calendar) -> np.ndarray:
    return 6e8 + rng.uniform(3e7, 2e8) * _sawtooth(rng, DAY, 5 * DAY) / DAY + rng.normal(0, 3e6, MINUTES)


def disk(rng: Generator, when: Calendar) -> np.ndarray:
    written = np.cumsum(_load(rng, when) * rng.exponential(1, MINUTES))
    return 0.3 + 0.3 * written / written[-1] + rng.normal(0, rng.choice([0, 1e-4]), MINUTES)


def counter(rng: Generator, when: Calendar, hit: np.ndarray | float = 1.0) -> np.ndarray:
    total = np.cumsum(60 * requests(rng, when, hit)).round()
    return total - total[np.maximum(np.arange(MINUTES) - _sawtooth(rng, 2 * DAY, 9 * DAY), 0).astype(int)]


HEALTHY: dict[str, Callable[..., np.ndarray]] = {
    kind.__name__: kind
    for kind in (requests, growing, office, job, errors, latency, heap, memory, disk, counter)
}
RATES = ("requests", "growing", "office", "errors")  # which people also graph as rate(x[5m])

# The kinds of metric that it befalls, and their `hit` outside it and during it.
INCIDENTS: dict[str, tuple[tuple[str, ...], float, float]] = {
    "total outage": (("requests", "growing", "office"), 1.0, 0.0),
    "a third lost": (("requests", "growing", "office"), 1.0, 2 / 3),
    "20% errors": (("errors",), 0.0, 0.2),
    "latency × 2.5": (("latency",), 1.0, 2.5),
}


def sampled(kind: str, seed: int, when: Calendar, step: int, *hit: np.ndarray) -> np.ndarray:
    """The same seed gives the same metric. Every other rate is a mean over five minutes."""
    values = HEALTHY[kind](np.random.default_rng([seed, list(HEALTHY).index(kind)]), when, *hit)
    if kind in RATES and seed % 2:
        values = np.convolve(np.r_[[values[0]] * 4, values], np.ones(5) / 5, "valid")
    return values[::step]


def incident_times(seed: int, count: int = 8) -> list[range]:
    """Days apart and at any hour, after the history. Each lasts from half an hour to two hours."""
    rng, apart = np.random.default_rng([seed, 99]), (MINUTES - HISTORY) // count
    starts = HISTORY + apart * np.arange(count) + rng.integers(0, 2 * DAY, count)
    return [range(start, start + rng.integers(30, 121)) for start in starts]
