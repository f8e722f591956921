"""Coverage and tightness of the risk radius: python -m benchmarks.radii [PATHS]

The true excess risk of each reported fit comes from quadrature over the known law of the stream.
"""

import sys
from typing import NamedTuple

import numpy as np
from scipy import signal, special, stats

from online import Monitor

COEFFICIENTS = np.array([1.0, 2.0, -1.0, 0.5])  # the intercept first
NOISES = ("Gaussian", "t(5)", "Gaussian × |x₀|", "AR(1), 0.8")
CHECKS = 100


def draw(noise, events, rng):
    X, errors = rng.normal(size=(events, 3)), rng.normal(size=events)
    if noise == "t(5)":
        errors = rng.standard_t(5, events)
    elif noise == "Gaussian × |x₀|":
        errors *= np.abs(X[:, 0])
    elif noise == "AR(1), 0.8":
        errors = signal.lfilter([0.6], [1, -0.8], errors, zi=[0.8 * rng.normal()])[0]
    return X, COEFFICIENTS[0] + X @ COEFFICIENTS[1:] + errors


def normal_loss(mean, variance, alpha):
    """E|N(mean, variance)|^α."""
    size = (2 * variance) ** (alpha / 2) * special.gamma((alpha + 1) / 2) / np.sqrt(np.pi)
    return size * special.hyp1f1(-alpha / 2, 0.5, -(mean**2) / (2 * variance))


def excess_risk(errors, noise, alpha):
    """For fits whose coefficients are off by the rows of `errors`. Given one variable, the residual is normal."""
    levels = (np.arange(200) + 0.5) / 200
    offset, slopes = errors[:, :1], errors[:, 1:]
    if noise == "Gaussian × |x₀|":
        x = stats.norm.ppf(levels)
        offset, slopes, variance = offset + slopes[:, :1] * x, slopes[:, 1:], x**2
    else:
        variance = 5 / stats.chi2.ppf(levels, 5) if noise == "t(5)" else np.ones(1)
    risk = normal_loss(offset, variance + (slopes**2).sum(axis=1, keepdims=True), alpha)
    return (risk - normal_loss(0, variance, alpha)).mean(axis=1)


class Result(NamedTuple):
    held: float  # the share of paths on which the radius held at every check
    intervals_held: float
    withheld: float  # the share of checks without a radius
    least_ratio: float  # over the checks, of the median radius to the 95% quantile of the excess risk
    most_ratio: float
    erm_ratio: float  # at the last check


def measure(noise, alpha, paths, events=20_000, checks=CHECKS):
    rng, stops = np.random.default_rng(0), np.geomspace(201, events, checks).round().astype(int)
    excess, radii = np.empty((2, paths, checks))
    erm, intervals_held = [], np.ones(paths, bool)
    for path in range(paths):
        (X, y), monitor, fits = draw(noise, events, rng), Monitor("regression", alpha), []
        for check, (start, stop) in enumerate(zip([0, *stops], stops, strict=False)):
            monitor.observe_many(X[start:stop], y[start:stop])
            report = monitor.report()
            fits.append([report.intercept, *report.coefficients.values()])
            radii[path, check] = report.risk_radius or np.nan
            if report.risk_radius:
                low, high = np.transpose([report.intercept_interval, *report.coefficient_intervals.values()])
                intervals_held[path] &= np.all((low <= COEFFICIENTS) & (high >= COEFFICIENTS))
        excess[path] = excess_risk(fits - COEFFICIENTS, noise, alpha)
        erm.append(report.erm_radius)
    quantiles = np.quantile(excess, 0.95, axis=0)
    ratios = np.nanmedian(radii, axis=0) / quantiles
    held = 1 - (excess > radii).any(axis=1).mean()
    return Result(
        held,
        intervals_held.mean(),
        np.isnan(radii).mean(),
        ratios.min(),
        ratios.max(),
        np.median(erm) / quantiles[-1],
    )


def main(paths=300):
    print(
        "| Noise | α | Radius held | Intervals held | No radius | Radius ÷ quantile | ERM radius ÷ quantile |"
    )
    print("|---|---|---|---|---|---|---|")
    for noise in NOISES:
        for alpha in (1, 1.5, 2):
            held, intervals, withheld, least, most, erm = measure(noise, alpha, paths)
            figures = f"{held:.1%} | {intervals:.1%} | {withheld:.1%} | {least:.1f} to {most:.1f} | {erm:.0e}"
            print(f"| {noise} | {alpha} | {figures} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
