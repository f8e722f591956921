"""Simulated streams for the alert benchmarks and tests: four standard normal features and a linear target."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

COEFFICIENTS = np.array([1.0, -2.0, 0.5, 1.5])
CHANGE_AT = 3000

# Each takes a generator and the first feature. All have mean 0.
NOISES: dict[str, Callable[[Generator, np.ndarray], np.ndarray]] = {
    "Gaussian": lambda rng, x: rng.normal(size=len(x)),
    "Laplace": lambda rng, x: rng.laplace(size=len(x)),
    "t(3)": lambda rng, x: rng.standard_t(3, len(x)),
    "centred lognormal": lambda rng, x: rng.lognormal(size=len(x)) - np.exp(0.5),
    "centred Poisson(0.3)": lambda rng, x: rng.poisson(0.3, len(x)) - 0.3,
    "Gaussian × |x0|": lambda rng, x: rng.normal(size=len(x)) * np.abs(x),
    "1% outliers × 30": lambda rng, x: rng.normal(size=len(x)) * np.where(rng.random(len(x)) < 0.01, 30, 1),
    "AR(1), 0.8": lambda rng, x: lfilter([1], [1, -0.8], rng.normal(size=len(x))),
}

# The right kind of alert, and what is added to the target, given the features, the noise and a unit vector.
CHANGES: dict[str, tuple[str, Callable[..., np.ndarray | float]]] = {
    "bias 0.5": ("excess_loss", lambda X, noise, unit: 0.5),
    "bias 1": ("excess_loss", lambda X, noise, unit: 1.0),
    "coefficients 0.5": ("excess_loss", lambda X, noise, unit: 0.5 * X @ unit),
    "coefficients 1": ("excess_loss", lambda X, noise, unit: X @ unit),
    "ramp 0.001": ("excess_loss", lambda X, noise, unit: 0.001 * np.arange(len(X)) * X[:, 0]),
    "noise × 1.5": ("noise", lambda X, noise, unit: 0.5 * noise),
    "noise × 2": ("noise", lambda X, noise, unit: noise),
}


class Rows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    prediction: np.ndarray  # of the model that was right at the start


def steady(noise: str, events: int, seed: int, scale: float = 1.0) -> Rows:
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(events, len(COEFFICIENTS)))
    prediction = scale * X @ COEFFICIENTS
    return Rows(X, prediction + scale * NOISES[noise](rng, X[:, 0]), prediction)


def changing(change: str, seed: int, events: int = 2 * CHANGE_AT) -> Rows:
    X, y, prediction = steady("Gaussian", events, seed)
    direction = np.random.default_rng([seed, 1]).normal(size=len(COEFFICIENTS))
    after = slice(CHANGE_AT, None)
    y[after] += CHANGES[change][1](X[after], (y - prediction)[after], direction / np.linalg.norm(direction))
    return Rows(X, y, prediction)


# Each takes a generator, the daily cycle (from 0.4 to 1.6), the hour of the day, and whether it is a weekend.
METRICS: dict[str, Callable[..., np.ndarray]] = {
    "daily cycle": lambda rng, cycle, hour, weekend: rng.normal(100 * cycle, 3),
    "counts, daily cycle": lambda rng, cycle, hour, weekend: rng.poisson(50 * cycle),
    "latency, daily cycle": lambda rng, cycle, hour, weekend: cycle * rng.lognormal(5, 0.4, len(hour)),
    "half at weekends": lambda rng, cycle, hour, weekend: rng.normal(100 * cycle / (1 + weekend), 3),
    "nightly 24-minute job": lambda rng, cycle, hour, weekend: rng.normal(20 + 40 * (abs(hour - 2.2) < 0.2)),
    "office hours": lambda rng, cycle, hour, weekend: rng.poisson(
        10 + 190 * ((abs(hour - 13.25) < 4.25) & ~weekend)
    ),
}


def metric(name: str, minutes: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The values and times of a one-minute metric that never changes its ways, from a random time of the week."""
    rng = np.random.default_rng(seed)
    times = np.datetime64("2026-01-05T00:00") + rng.integers(7 * 1440) + np.arange(minutes)
    days = times.astype("datetime64[D]")
    hour = (times - days) / np.timedelta64(1, "h")
    return METRICS[name](rng, 1 + 0.6 * np.sin(2 * np.pi * hour / 24), hour, ~np.is_busday(days)).astype(
        float
    ), times
