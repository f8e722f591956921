"""Error and intervals on real streams, beside the peers: `PUBLIC_DATA=folder python -m benchmarks.accuracy`."""

import os
from pathlib import Path

import numpy as np
import polars as pl
from river import conf
from scipy.stats import gmean

from benchmarks.alert_peers import show
from benchmarks.peers import LEARNERS, LastValue
from benchmarks.timing import dicts, gaussian
from online import AdaptiveRegressor, AlphaRegressor, Fleet, Monitor

FIRST_SCORED = 200
DELAY = 24


def error(predictions, y):
    with np.errstate(over="ignore"):
        return float(np.nan_to_num(np.mean((np.asarray(predictions) - y)[FIRST_SCORED:] ** 2), nan=np.inf))


def peer_error(model, rows, y, delay=1):
    """Row t's label is learnt just before row t + delay is predicted."""
    predictions = []
    for t, x in enumerate(rows):
        if t >= delay:
            model.learn_one(rows[t - delay], float(y[t - delay]))
        predictions.append(model.predict_one(x))
    return error(predictions, y)


def late_error(rows, y):
    fleet, predictions = Fleet(), []
    for t, x in enumerate(rows):
        if t >= DELAY:
            fleet.label("stream", t - DELAY, y[t - DELAY])
        predictions.append(fleet.predict("stream", x, id=t))
    return error(predictions, y)


def interval_figures(lower, upper, y):
    lower, upper, y = (np.asarray(values)[FIRST_SCORED:] for values in (lower, upper, y))
    return np.mean((lower <= y) & (y <= upper)), np.mean(upper - lower)


def jackknife(model, rows, y):
    wrapped, intervals = conf.RegressionJackknife(model, confidence_level=0.9), []
    for x, target in zip(rows, y.tolist(), strict=True):
        interval = wrapped.predict_one(x, with_interval=True)
        intervals.append((interval.lower, interval.upper))
        wrapped.learn_one(x, target)
    return interval_figures(*zip(*intervals, strict=True), y)


def main():
    prompt, late, intervals = {}, {}, []
    for path in sorted((Path(os.environ["PUBLIC_DATA"]) / "streams").glob("*.csv")):
        table = pl.read_csv(path, infer_schema_length=None).to_numpy().astype(float)
        X, y, rows = table[:, :-1], table[:, -1], dicts(table[:, :-1])
        peers = {name: peer_error(make(), rows, y) for name, make in LEARNERS.items()}
        best, last = min(peers.values()), peer_error(LastValue(), rows, y)
        ours, plain = (error(kind().progressive(X, y), y) for kind in (AdaptiveRegressor, AlphaRegressor))
        prompt[path.stem] = [value / best for value in (ours, plain, last, *peers.values())] + [
            ours / min(best, last)
        ]

        best = min(peer_error(make(), rows, y, DELAY) for make in LEARNERS.values())
        late[path.stem] = [late_error(rows, y) / best, peer_error(LastValue(), rows, y, DELAY) / best]

        scores = Monitor().score_many(X, y)
        covered, width = interval_figures(scores.lower, scores.upper, y)
        learner = min((name for name in peers if name.startswith("river")), key=peers.get)
        their_cover, their_width = jackknife(LEARNERS[learner](), rows, y)
        intervals.append([path.stem, f"{covered:.1%}", f"{their_cover:.1%}", f"{width / their_width:.2f}"])

    def ratios(table):
        table = table | {"geometric mean": gmean(list(table.values()))}
        return [[name, *(f"{value:.3g}" for value in values)] for name, values in table.items()]

    header = ["stream", "adaptive", "plain fit", "last value", *LEARNERS, "adaptive / best of five"]
    show("Mean squared error over the best peer's", header, ratios(prompt))
    show(f"The same with labels {DELAY} events late", ["stream", "Fleet", "last value"], ratios(late))
    show("90% intervals", ["stream", "coverage", "jackknife's", "width / jackknife's"], intervals)
    X, y = gaussian(100_000, 8)
    ratio = error(AdaptiveRegressor().progressive(X, y), y) / error(AlphaRegressor().progressive(X, y), y)
    print(f"\nStationary stream: the adaptive model loses {ratio - 1:.3%} more than the plain fit.")


if __name__ == "__main__":
    main()
