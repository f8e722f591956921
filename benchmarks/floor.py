"""The hindsight floor below α = 2 against a batch optimiser: `python -m benchmarks.floor [seeds]`."""

import sys

import numpy as np

from benchmarks.alert_peers import show
from tests.engine.naive import linear_stream
from tests.engine.test_ledger import NOISES, floor_error


def main(seeds=60):
    stationary, shifted = [], []
    for alpha in (1, 1.5):
        for noise, draw in NOISES.items():
            row = [alpha, noise]
            for rows in (1000, 10_000, 100_000):
                runs = [
                    floor_error(alpha, *linear_stream(seed, rows, 7 * (seed % 2), draw))
                    for seed in range(seeds)
                ]
                units, shares = zip(
                    *((error / unit, error / floor) for error, floor, unit, _ in runs), strict=True
                )
                row.append(
                    f"{max(shares):.2%} of it" if noise == "poisson" else f"{np.quantile(units, 0.95):.3f}"
                )
            stationary.append(row)
        for shift in (3, 10, 1000):
            runs = []
            for seed in range(seeds):
                X, y = linear_stream(seed, 20_000, 3)
                y[int(len(y) * (seed + 0.5) / seeds) :] += shift
                runs.append(floor_error(alpha, X, y))
            worst = max(error / floor for error, floor, _, _ in runs)
            shifted.append([alpha, shift, f"{worst:.1%}", sum(run[3].hindsight_approximate for run in runs)])
    show(
        "95th percentile of the error, in k·ln n/(2λ̃); for Poisson noise, the worst",
        ["α", "noise", "n = 1e3", "1e4", "1e5"],
        stationary,
    )
    show(
        "After one shift, early to late in 20,000 events",
        ["α", "deviations", "worst error", f"flagged of {seeds}"],
        shifted,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
