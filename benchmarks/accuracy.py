"""Error and intervals on real streams, beside the peers.

`PUBLIC_DATA=folder python -m benchmarks.accuracy [part ...]`, with the extra `peers`. The part `trees` takes minutes.
"""

import os
import sys
from pathlib import Path

import numpy as np
import polars as pl
from river import conf
from scipy.stats import gmean

from benchmarks.accuracy_peers import FIRST_SCORED, TREES, refitted_lightgbm, with_history
from benchmarks.alert_peers import show
from benchmarks.peers import LEARNERS, LastValue
from benchmarks.timing import dicts, gaussian
from online import AdaptiveRegressor, AlphaRegressor, Fleet, Monitor

ROWS = 20_000  # of each stream, beside the nonlinear peers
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


def streams():
    for path in sorted((Path(os.environ["PUBLIC_DATA"]) / "streams").glob("*.csv")):
        table = pl.read_csv(path, infer_schema_length=None).to_numpy().astype(float)
        yield path.stem, table[:, :-1], table[:, -1]


def ratios(table):
    table = table | {"geometric mean": gmean(list(table.values()))}
    return [[name, *(f"{value:.3g}" for value in values)] for name, values in table.items()]


def beside_lightgbm(rivals):
    """In time order the peers get the history, and predict the step. Ours gets the plain features."""
    for order, target in (("in time order", 0.9), ("shuffled", 1.0)):
        table = {}
        for name, X, y in streams():
            rows = np.arange(min(len(y), ROWS))
            rows = np.random.default_rng(0).permutation(rows) if order == "shuffled" else rows
            X, y = X[rows], y[rows]
            known, last = (X, 0.0) if order == "shuffled" else with_history(X, y)
            errors = [error(kind().progressive(X, y), y) for kind in (AdaptiveRegressor, AlphaRegressor)]
            errors += [peer_error(make(), dicts(np.nan_to_num(known)), y - last) for make in rivals.values()]
            table[name] = np.divide(errors, error(refitted_lightgbm(known, y - last), y - last))
        title = f"Mean squared error over a refitted LightGBM's, {order}; target {target}, and 1.5 at worst"
        show(title, ["stream", "adaptive", "plain fit", *rivals], ratios(table))


def boosted():
    beside_lightgbm({})


def trees():
    beside_lightgbm(TREES)


def levels():
    rng, rows = np.random.default_rng(0), []
    for count in (5000, 20_000, 100_000):
        store, price = rng.integers(count, size=33 * count), rng.normal(size=33 * count)
        noise = rng.normal(size=len(store))
        y = 1.5 * rng.normal(size=count)[store] + price + noise
        table = pl.DataFrame({"store": pl.Series(store).cast(pl.String), "price": price})
        errors = [kind().progressive(table, y) - y for kind in (AdaptiveRegressor, AlphaRegressor)]
        late = slice(30 * count, None)
        rows.append(
            [f"{count:,}", *(float(np.mean(one[late] ** 2) / np.mean(noise[late] ** 2)) for one in errors)]
        )
    title = "Squared error over the noise's, after 30 events a level; target 1.15"
    show(title, ["levels", "adaptive", "plain fit"], rows)


def coverage():
    rows = []
    for name, X, y in streams():
        scores = Monitor().score_many(X, y)
        hits = ((scores.lower <= y) & (y <= scores.upper))[FIRST_SCORED:]
        predictions = scores.prediction[FIRST_SCORED:]
        groupings = {"quarter of the predictions": predictions.argsort().argsort() * 4 // len(hits)}
        if name == "bike_hour":
            groupings["hour"] = X[FIRST_SCORED:, 3].astype(int)
        for by, groups in groupings.items():
            shares = np.bincount(groups, hits) / np.bincount(groups)
            rows.append([name, by, f"{shares.min():.1%}", f"{shares.max():.1%}"])
    show("Coverage of 90% intervals; target 85% to 95%", ["stream", "by", "least", "most"], rows)


def linear():
    prompt, late, intervals = {}, {}, []
    for stream, X, y in streams():
        rows = dicts(X)
        peers = {name: peer_error(make(), rows, y) for name, make in LEARNERS.items()}
        best, last = min(peers.values()), peer_error(LastValue(), rows, y)
        ours, plain = (error(kind().progressive(X, y), y) for kind in (AdaptiveRegressor, AlphaRegressor))
        prompt[stream] = [value / best for value in (ours, plain, last, *peers.values())] + [
            ours / min(best, last)
        ]

        best = min(peer_error(make(), rows, y, DELAY) for make in LEARNERS.values())
        late[stream] = [late_error(rows, y) / best, peer_error(LastValue(), rows, y, DELAY) / best]

        scores = Monitor().score_many(X, y)
        covered, width = interval_figures(scores.lower, scores.upper, y)
        learner = min((name for name in peers if name.startswith("river")), key=peers.get)
        their_cover, their_width = jackknife(LEARNERS[learner](), rows, y)
        intervals.append([stream, f"{covered:.1%}", f"{their_cover:.1%}", f"{width / their_width:.2f}"])

    header = ["stream", "adaptive", "plain fit", "last value", *LEARNERS, "adaptive / best of five"]
    show("Mean squared error over the best peer's", header, ratios(prompt))
    show(f"The same with labels {DELAY} events late", ["stream", "Fleet", "last value"], ratios(late))
    show("90% intervals", ["stream", "coverage", "jackknife's", "width / jackknife's"], intervals)
    X, y = gaussian(100_000, 8)
    ratio = error(AdaptiveRegressor().progressive(X, y), y) / error(AlphaRegressor().progressive(X, y), y)
    print(f"\nStationary stream: the adaptive model loses {ratio - 1:.3%} more than the plain fit.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (boosted, trees, levels, coverage, linear)}
    for part in sys.argv[1:] or list(parts)[1:]:  # `trees` includes `boosted`
        parts[part]()
