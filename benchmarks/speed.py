"""Our time beside the peer's, for each speed target of the engine: `python -m benchmarks.speed`.

The rows on the bike data need `PUBLIC_DATA`.
"""

import gc
import os
import tracemalloc
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from river import anomaly, forest, linear_model

from benchmarks.timing import (
    dicts,
    gaussian,
    medians,
    observe_each,
    predict_and_learn,
    river_fleet,
    river_monitor,
    vw_from_cache,
)
from online import AdaptiveRegressor, AlphaRegressor, Fleet, Monitor

EVENTS, BATCH, KEYS = 50_000, 1_000_000, 10_000


def compare(peer_name, peer, events, *ours, rounds=5):
    """Each of ours is a name, a job and the least ratio that we aim for."""
    theirs, *times = medians(peer, *(job for _, job, _ in ours), rounds=rounds)
    for (name, _, target), time in zip(ours, times, strict=True):
        verdict = "met" if theirs / time >= target else "MISSED"
        print(
            f"{name:44}{time / events * 1e9:7.0f} ns  {peer_name:26}{theirs / events * 1e9:7.0f} ns"
            f"{theirs / time:7.1f}×  target {target}×: {verdict}",
            flush=True,
        )


def single_events():
    X, y = gaussian(EVENTS, 8)
    data = dicts(X), y.tolist()
    compare(
        "river LinearRegression",
        lambda: predict_and_learn(linear_model.LinearRegression(), *data),
        EVENTS,
        ("AlphaRegressor predict_one + learn_one", lambda: predict_and_learn(AlphaRegressor(), *data), 3),
    )
    compare(
        "river pipeline + ADWIN",
        lambda: river_monitor(*data),
        EVENTS,
        ("Monitor.observe", lambda: observe_each(Monitor(), *data), 6),
    )


def batches(folder):
    X, y = gaussian(BATCH, 8)
    given = X @ np.linalg.lstsq(X, y)[0]
    compare(
        "Vowpal Wabbit, cached",
        vw_from_cache(folder, X, y),
        BATCH,
        ("AlphaRegressor.progressive", lambda: AlphaRegressor().progressive(X, y), 12),
        ("  at α = 1", lambda: AlphaRegressor(1).progressive(X, y), 3),
        ("  at α = 1.5", lambda: AlphaRegressor(1.5).progressive(X, y), 3),
        ("Monitor.observe_many", lambda: Monitor().observe_many(X, y), 2),
        ("  watching predictions", lambda: Monitor().observe_many(X, y, given), 2),
        ("  at α = 1", lambda: Monitor(alpha=1).observe_many(X, y), 1),
        ("  at α = 1.5", lambda: Monitor(alpha=1.5).observe_many(X, y), 1),
    )
    X, y = gaussian(BATCH // 2, 32)
    compare(
        "Vowpal Wabbit, cached",
        vw_from_cache(folder, X, y),
        len(y),
        ("AlphaRegressor.progressive, 32 features", lambda: AlphaRegressor().progressive(X, y), 2),
    )


def wide(folder):
    X, y = gaussian(BATCH // 10, 128)
    compare(
        "Vowpal Wabbit, cached",
        vw_from_cache(folder, X, y),
        len(y),
        ("Monitor.observe_many, 128 features", lambda: Monitor().observe_many(X, y), 1),
        ("  at α = 1", lambda: Monitor(alpha=1).observe_many(X, y), 0.7),
        rounds=3,
    )
    data = dicts(X[:EVENTS]), y[:EVENTS].tolist()
    compare(
        "river LinearRegression",
        lambda: predict_and_learn(linear_model.LinearRegression(), *data),
        EVENTS,
        ("AlphaRegressor, one event of 128, α = 1", lambda: predict_and_learn(AlphaRegressor(1), *data), 1.5),
        rounds=3,
    )


def nonlinear(data_folder):
    """Ours predicts and learns, from its first row on. LightGBM only predicts, by its fastest interface."""
    from benchmarks.accuracy_peers import fit_lightgbm

    table = (
        pl.read_csv(data_folder / "streams" / "bike_hour.csv", infer_schema_length=None)
        .to_numpy()
        .astype(float)
    )
    X, y = np.ascontiguousarray(table[:, :-1]), table[:, -1]
    data, booster, rows = (dicts(X), y.tolist()), fit_lightgbm(X, y), list(X[:, None])
    name, ours = (
        "AdaptiveRegressor, one event of bike data",
        lambda: predict_and_learn(AdaptiveRegressor(), *data),
    )
    compare(
        "river ARFRegressor",
        lambda: predict_and_learn(forest.ARFRegressor(seed=0), *data),
        len(y),
        (name, ours, 100),
        rounds=1,
    )
    compare(
        "LightGBM predict",
        lambda: [booster.predict(row, num_threads=1) for row in rows],
        len(y),
        (name, ours, 5),
    )


def timed_metrics():
    """Each round brings the next half hour of every metric, a row a minute."""
    minutes, rng = 30, np.random.default_rng(0)
    keys, y = [f"metric-{number}" for number in range(KEYS)] * minutes, rng.normal(100, 5, KEYS * minutes)
    values, times = y.tolist(), 1.7e9 + 60.0 * np.repeat(np.arange(minutes), KEYS)
    scorers, fleet = defaultdict(anomaly.GaussianScorer), Fleet(threads=1)

    def score():
        for key, value in zip(keys, values, strict=True):
            scorer = scorers[key]
            scorer.score_one(None, value)
            scorer.learn_one(None, value)

    def observe():
        fleet.observe_many(keys, None, y, time=times)
        times[:] += 60 * minutes

    compare("dict of GaussianScorers", score, len(y), ("Fleet, 10,000 timed metrics", observe, 10), rounds=15)


def fleets():
    """Both sides keep their streams from round to round; the first round, which makes them, is not timed."""
    X, y = gaussian(300_000, 8)
    keys = [f"stream-{number}" for number in np.random.default_rng(1).integers(KEYS, size=len(y))]
    data, monitors, fleet, parallel = (dicts(X), y.tolist()), {}, Fleet(threads=1), Fleet()
    compare(
        "dict of river pipelines",
        lambda: river_fleet(monitors, keys, *data),
        len(y),
        ("Fleet.observe_many, 10,000 keys", lambda: fleet.observe_many(keys, X, y), 10),
        ("  on all cores", lambda: parallel.observe_many(keys, X, y), 10),
        rounds=9,  # past each stream's warm-up
    )


def growth():
    X, y = gaussian(100_000, 8)
    monitor = Monitor()
    tracemalloc.start()
    for rounds in (1, 9, 90):
        for _ in range(rounds):
            monitor.observe_many(X, y)
        gc.collect()
        held, events = tracemalloc.get_traced_memory()[0], monitor.report().events
        (time,) = medians(lambda: monitor.observe_many(X[:10_000], y[:10_000]))
        print(
            f"Monitor after {events:>10,} events: {time / 1e4 * 1e9:4.0f} ns per event, {held / 1e3:.0f} KB held"
        )
    keys, fleet = np.arange(len(y)), Fleet()
    fleet.observe_many(keys, X, y)
    print(
        f"Fleet of {len(fleet):,} streams: {tracemalloc.get_traced_memory()[0] / len(fleet) / 1e3:.1f} KB each"
    )
    tracemalloc.stop()
    for features in (16, 32, 64, 128, 256):
        table = gaussian(20_000, features)
        (time,) = medians(lambda table=table: Monitor().observe_many(*table))
        each = time / 2e4 * 1e9
        print(f"Monitor at {features:3} features: {each:6.0f} ns per event, {each / features**2:.2f} per k²")


def main():
    single_events()
    with TemporaryDirectory() as folder:
        batches(Path(folder))
        wide(Path(folder))
    if "PUBLIC_DATA" in os.environ:
        nonlinear(Path(os.environ["PUBLIC_DATA"]))
    fleets()
    timed_metrics()
    growth()


if __name__ == "__main__":
    main()
