"""Draws docs/regret.png, measured regret against the price of learning: python -m benchmarks.regret [PATHS]"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from online import Monitor, theory
from online.selection.losses import exact_loss

STOPS = np.geomspace(201, 100_000, 16).round().astype(int)
FEATURES = 4


def path(alpha, rng):
    """Regret and the price of learning at each stop, against a batch fit and not the monitor's own floor."""
    X = rng.normal(size=(STOPS[-1], FEATURES))
    y = X.sum(axis=1) + theory.distribution(alpha, 1 / alpha).rvs(len(X), random_state=rng)
    monitor, design = Monitor("regression", alpha), np.column_stack([np.ones(len(X)), X])
    for start, stop in zip([0, *STOPS], STOPS, strict=False):
        monitor.observe_many(X[start:stop], y[start:stop])
        report = monitor.report()
        before, now = (exact_loss(design[:n], y[:n], alpha) for n in (report.warmup, stop))
        yield report.loss - (now - before), report.price_of_learning


def main(paths=100):
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    for axes, alpha in zip(figure.subplots(1, 3, sharey=True), (1, 1.5, 2), strict=True):
        rng = np.random.default_rng(0)
        regret, price = np.transpose([list(path(alpha, rng)) for _ in range(paths)])
        axes.fill_between(
            STOPS, *np.quantile(regret, [0.05, 0.95], axis=1), alpha=0.2, lw=0, label="90% of streams"
        )
        axes.plot(STOPS, regret.mean(axis=1), label="mean regret")
        axes.plot(STOPS, price.mean(axis=1), "k--", label="price of learning (Theorem 3)")
        axes.set(xscale="log", xlabel="events", title=f"α = {alpha}")
        print(f"α = {alpha}: mean regret is {regret[-1].mean() / price[-1].mean():.2f} times the price")
    figure.axes[0].set_ylabel("loss above the floor, in mean losses")
    figure.axes[0].legend(loc="upper left", frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "regret.png", dpi=110)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
