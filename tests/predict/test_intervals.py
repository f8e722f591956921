"""Intervals that follow the input."""

import numpy as np
import polars as pl
import pytest

from online import Monitor
from tests.engine import naive

ROWS, FIRST = 20_000, 1000


def coverage(scores, y, groups, first=FIRST):
    hits = ((scores.lower <= y) & (y <= scores.upper))[first:]
    return [hits[groups[first:] == group].mean() for group in np.unique(groups[first:])]


def quarters(values):
    return np.searchsorted(np.quantile(values, [0.25, 0.5, 0.75]), values)


@pytest.mark.parametrize("watched", [False, True])
def test_the_width_follows_the_prediction(watched):
    rng = np.random.default_rng(0)
    size = rng.uniform(1, 100, ROWS)
    y = size * rng.lognormal(0, 0.2, ROWS)
    scores = Monitor().score_many({"size": size}, y, prediction=size if watched else None)
    assert coverage(scores, y, quarters(size)) == pytest.approx([0.9] * 4, abs=0.04)


def test_the_width_follows_a_feature_that_moves_only_the_noise():
    X, _ = naive.linear_stream(0, ROWS, 4)
    y = X[:, 0] + np.where(X[:, 1] > 0, 5, 1) * np.random.default_rng(1).normal(size=ROWS)
    assert coverage(Monitor().score_many(X, y), y, X[:, 1] > 0) == pytest.approx([0.9] * 2, abs=0.03)


def test_the_width_follows_the_hour_of_a_bare_metric():
    hour = np.arange(ROWS) % 24
    y = np.where(hour == 17, 6, 1) * np.random.default_rng(0).normal(size=ROWS)
    scores = Monitor().score_many(None, y, time=1704067200 + 3600 * np.arange(ROWS))
    assert coverage(scores, y, hour == 17, 3000) == pytest.approx([0.9] * 2, abs=0.04)


def test_skewed_noise_gets_a_longer_side():
    X, y = naive.linear_stream(0, ROWS, 2, lambda rng, rows: rng.exponential(size=rows))
    scores = Monitor().score_many(X, y)
    assert np.mean(scores.upper[FIRST:] - scores.prediction[FIRST:]) > 1.7 * np.mean(
        scores.prediction[FIRST:] - scores.lower[FIRST:]
    )
    assert [np.mean(y > scores.upper), np.mean(y < scores.lower)] == pytest.approx([0.05, 0.05], abs=0.01)


def test_even_noise_pays_little_for_it():
    X, y = naive.linear_stream(0, ROWS, 8)
    scores = Monitor().score_many(X, y)
    assert np.mean(scores.upper[FIRST:] - scores.lower[FIRST:]) < 1.08 * 2 * 1.645


def test_an_interval_asked_for_is_the_one_that_is_scored():
    X, _ = naive.linear_stream(0, 1500, 2)
    y = np.abs(X[:, 1]) * np.random.default_rng(1).exponential(size=len(X)) - (np.arange(len(X)) > 1400)
    monitor, asked = Monitor(), []
    for x, target in zip(naive.dicts(X), y, strict=True):
        asked.append(monitor.predict_interval(x))
        monitor.observe(x, target)
    scores = Monitor().score_many(X, y)
    np.testing.assert_allclose(asked, np.column_stack([scores.lower, scores.upper]), atol=1e-9)


@pytest.mark.parametrize("shuffled", [False, True])
def test_every_hour_of_the_bike_data_is_covered(data_dir, shuffled):
    table = pl.read_csv(data_dir / "streams" / "bike_hour.csv", infer_schema_length=None)
    table = table.sample(fraction=1, shuffle=shuffled, seed=0) if shuffled else table
    y = table["y"].to_numpy()
    scores = Monitor().score_many(table.drop("y"), y)
    for groups in (table["hr"].to_numpy(), quarters(scores.prediction)):
        assert all(0.85 <= share <= 0.95 for share in coverage(scores, y, groups, 200))
