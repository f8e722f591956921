"""Every interface, on shapes that the speed targets leave out: `python -m benchmarks.wide [part ...]`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl
from prometheus_client import CollectorRegistry, generate_latest
from river import compose, linear_model, preprocessing, stats

from benchmarks.alert_peers import show
from benchmarks.peers import scaled_regression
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
from online import AlphaRegressor, Fleet, Monitor, export
from online.export.history import ONE_STREAM
from online.export.html import write_report
from online.export.recording import RecordingFleet
from online.selection import select

ALPHAS = (2, 1.3, 1)


def against(peer, *ours, events, rounds=3):
    """The peer's time per event, then each of ours with its ratio."""
    theirs, *times = medians(peer, *ours, rounds=rounds)
    return [
        f"{theirs / events * 1e6:.2f}",
        *(f"{time / events * 1e6:.2f} ({theirs / time:.1f}×)" for time in times),
    ]


def widths(folder):
    single, watched, fitted, monitored = [], [], [], []
    for features in (0, 1, 8, 32, 128):
        X, y = gaussian(300_000 if features < 100 else 100_000, features)
        count = 20_000 if features < 100 else 10_000
        data = dicts(X[:count]), y[:count].tolist()
        jobs = [lambda a=a, d=data: predict_and_learn(AlphaRegressor(a), *d) for a in ALPHAS]
        peer = lambda d=data: predict_and_learn(linear_model.LinearRegression(), *d)  # noqa: E731
        single.append([features, *against(peer, *jobs, events=count)])
        jobs = [lambda a=a, d=data: observe_each(Monitor(alpha=a), *d) for a in ALPHAS]
        watched.append([features, *against(lambda d=data: river_monitor(*d), *jobs, events=count)])
        jobs = [lambda a=a, d=(X, y): AlphaRegressor(a).progressive(*d) for a in ALPHAS]
        jobs += [lambda a=a, d=(X, y): Monitor(alpha=a).observe_many(*d) for a in ALPHAS]
        peer, *times = against(vw_from_cache(folder, X, y), *jobs, events=len(y), rounds=1)
        fitted.append([features, peer, *times[:3]])
        monitored.append([features, peer, *times[3:]])
    alphas = [f"α = {alpha}" for alpha in ALPHAS]
    show("predict_one + learn_one, µs", ["features", "river", *alphas], single)
    show("Monitor.observe, µs", ["features", "river + ADWIN", *alphas], watched)
    show("AlphaRegressor.progressive, µs", ["features", "Vowpal Wabbit", *alphas], fitted)
    show("Monitor.observe_many, µs", ["features", "Vowpal Wabbit", *alphas], monitored)


def river_with_text():
    numbers = compose.SelectType(float) | preprocessing.StandardScaler()
    return (
        numbers + (compose.SelectType(str) | preprocessing.OneHotEncoder())
    ) | linear_model.LinearRegression()


def river_with_gaps():
    return preprocessing.StatImputer(*((f"x{j}", stats.Mean()) for j in range(8))) | scaled_regression()


def inputs(_):
    X, y = gaussian(200_000, 8)
    rng, names, rows = np.random.default_rng(1), [f"x{j}" for j in range(8)], []
    plain = pl.DataFrame(X, schema=names)
    text = plain.with_columns(city=rng.choice([f"city {n}" for n in range(10)], len(y)))
    gaps = pl.DataFrame(np.where(rng.random(X.shape) < 0.05, np.nan, X), schema=names).fill_nan(None)
    for name, frame, peer in (
        ("numbers", plain, scaled_regression),
        ("10 text levels", text, river_with_text),
        ("5% missing", gaps, river_with_gaps),
    ):
        data, pandas = (
            (frame.head(20_000).to_dicts(), y[:20_000].tolist()),
            pd.DataFrame(frame.to_dict(as_series=False)),
        )
        row = against(
            lambda d=data, p=peer: river_monitor(*d, p),
            lambda d=data: observe_each(Monitor(), *d),
            events=20_000,
            rounds=1,
        )
        times = medians(
            *(lambda t=table: Monitor().observe_many(t, y) for table in (frame, pandas)), rounds=3
        )
        rows.append([name, *row, *(f"{time / len(y) * 1e6:.2f}" for time in times)])
    show(
        "Monitor by kind of input, µs", ["8 features and", "river + ADWIN", "dicts", "polars", "pandas"], rows
    )


def sizes(_):
    rows = []
    for count in (100, 10_000, 10_000_000):
        X, y = gaussian(count, 8)
        jobs = [lambda a=a, d=(X, y): Monitor(alpha=a).observe_many(*d) for a in ALPHAS]
        times = medians(*jobs, rounds=1 if count > 1e6 else 9)
        rows.append([f"{count:,}", *(f"{time / count * 1e6:.2f}" for time in times)])
    show("A new Monitor and one batch, µs per event", ["rows", *(f"α = {alpha}" for alpha in ALPHAS)], rows)


def fleets(folder):
    speeds, calls = [], []
    X, y = gaussian(200_000, 8)
    data = dicts(X), y.tolist()
    for count in (1, 100, 100_000):
        keys = [f"stream-{number}" for number in np.random.default_rng(1).permutation(len(y)) % count]
        monitors, fleet, registry, state = {}, Fleet(), CollectorRegistry(), folder / "fleet"

        def singly(fleet=fleet, keys=keys):
            for event in zip(keys, *data, strict=True):
                fleet.observe(*event)

        jobs = singly, lambda f=fleet, k=keys: f.observe_many(k, X, y)
        known = against(lambda m=monitors, k=keys: river_fleet(m, k, *data), *jobs, events=len(y), rounds=1)
        jobs = lambda k=keys: river_fleet({}, k, *data), lambda k=keys: Fleet().observe_many(k, X, y)
        speeds.append([f"{count:,}", *known, *against(*jobs, events=len(y), rounds=1)])
        export.register(fleet, registry)
        jobs = (
            lambda f=fleet: f.report("stream-0"),
            lambda r=registry: generate_latest(r),
            lambda f=fleet, s=state: f.save(s),
            lambda s=state: Fleet.load(s),
        )
        calls.append([f"{count:,}", *(f"{time * 1e3:,.1f}" for time in medians(*jobs, rounds=1))])
    show(
        "Fleet, µs per event",
        ["keys", "river + ADWIN", "observe", "observe_many", "river, new keys", "observe_many, new keys"],
        speeds,
    )
    show("Fleet, ms per call", ["keys", "report", "scrape", "save", "load"], calls)


def chores(folder):
    rows, state, page = [], folder / "monitor", folder / "report.html"
    for count, features, alpha in (
        (1000, 8, 2),
        (100_000, 8, 2),
        (1_000_000, 8, 2),
        (100_000, 8, 1),
        (100_000, 32, 2),
    ):
        X, y = gaussian(count, features)
        monitor, fleet = Monitor(alpha=alpha), RecordingFleet(history=ONE_STREAM, alpha=alpha)
        monitor.observe_many(X, y)
        fleet.observe_many(np.zeros(count, int), X, y)
        times = medians(
            monitor.report,
            lambda m=monitor: m.save(state),
            lambda: Monitor.load(state),
            lambda f=fleet: write_report(f, page, title="benchmark"),
            lambda d=(X, y), a=alpha: select(*d, alphas=[a]),
            rounds=3,
        )
        rows.append([f"{count:,}", features, alpha, *(f"{time * 1e3:,.1f}" for time in times)])
    show(
        "One stream, ms per call", ["rows", "features", "α", "report", "save", "load", "HTML", "select"], rows
    )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (widths, inputs, sizes, fleets, chores)}
    with TemporaryDirectory() as name:
        for part in sys.argv[1:] or parts:
            parts[part](Path(name))
