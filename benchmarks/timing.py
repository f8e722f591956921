"""Streams to time on, and a fair way to time."""

import statistics
import time
from pathlib import Path

import numpy as np
import polars as pl
import vowpalwabbit
from river import drift

from benchmarks.peers import scaled_regression


def gaussian(rows, features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, X @ rng.normal(size=features) + rng.normal(size=rows)


def dicts(X):
    names = [f"x{j}" for j in range(X.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in X.tolist()]


def medians(*jobs, rounds=5):
    """Each job's median wall time. The jobs take turns, so that a slow spell hits all alike."""
    times = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]  # the first round compiles and fills caches


def predict_and_learn(model, rows, targets):
    for x, y in zip(rows, targets, strict=True):
        model.predict_one(x)
        model.learn_one(x, y)


def observe_each(monitor, rows, targets):
    for x, y in zip(rows, targets, strict=True):
        monitor.observe(x, y)


def river_monitor(rows, targets, make=scaled_regression):
    model, detector = make(), drift.ADWIN()
    for x, y in zip(rows, targets, strict=True):
        detector.update(abs(y - model.predict_one(x)))
        model.learn_one(x, y)


def river_fleet(monitors, keys, rows, targets):
    for key, x, y in zip(keys, rows, targets, strict=True):
        if key not in monitors:
            monitors[key] = scaled_regression(), drift.ADWIN()
        model, detector = monitors[key]
        detector.update(abs(y - model.predict_one(x)))
        model.learn_one(x, y)


def vw_from_cache(folder: Path, X, y):
    """A job in which Vowpal Wabbit's own driver learns the rows from its binary cache."""
    text, names = folder / f"{X.shape[1]}.vw", [f"x{j}" for j in range(X.shape[1])]
    frame = pl.DataFrame({"y": y.round(6)} | dict(zip(names, X.T.round(6), strict=True)))
    line = pl.format("{} |" + "".join(f" {name}:{{}}" for name in names), "y", *names)
    frame.select(line).write_csv(text, include_header=False, quote_style="never")

    def job():
        workspace = vowpalwabbit.Workspace(arg_list=["--quiet", "--data", str(text), "--cache"])
        assert workspace.get_weighted_examples() == len(y)
        workspace.finish()

    job()  # writes the cache
    return job
