"""The nonlinear member: what it learns, what it costs, and that every way in gives the same bits."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from online import AdaptiveRegressor, AlphaRegressor, Fleet, Monitor
from online.kernels.predict import grids
from tests.engine import naive
from tests.predict.streams import bent, mean_square, mixed, part, rows_of


def size_of(model):
    return len(pickle.dumps(model))


@pytest.mark.parametrize("alpha", [1, 1.5, 2])
def test_it_learns_waves_and_interactions(alpha):
    X, y, mean = bent(8000)
    assert mean_square((AlphaRegressor(alpha).progressive(X, y) - mean)[-2000:]) > 3
    assert mean_square((AdaptiveRegressor(alpha).progressive(X, y) - mean)[-2000:]) < 0.15


def test_it_finds_an_interaction_that_no_single_feature_shows_among_idle_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 12))
    mean = np.sign(X[:, 2] * X[:, 9])
    predictions = AdaptiveRegressor().progressive(X, mean + 0.3 * rng.normal(size=len(X)))
    assert mean_square((predictions - mean)[-2000:]) < 0.3


def test_at_alpha_1_it_predicts_the_median_through_outliers():
    X, y, mean = bent(8000)
    dirty = y + 100 * (np.random.default_rng(1).random(len(y)) < 0.05)
    assert np.abs(AdaptiveRegressor(1).progressive(X, dirty) - mean)[-2000:].mean() < 0.5


def test_a_missing_value_may_mean_something():
    X, y = naive.linear_stream(0, 6000, 3)
    gaps = np.random.default_rng(1).random(len(y)) < 0.3
    y[gaps], X[gaps, 0] = y[gaps] + 10, np.nan
    assert mean_square((AdaptiveRegressor().progressive(X, y) - y)[-1000:]) < 3


def test_it_follows_a_change_of_shape():
    X, y, mean = bent(10_000)
    y[6000:], mean[6000:] = -y[6000:], -mean[6000:]
    assert mean_square((AdaptiveRegressor().progressive(X, y) - mean)[8500:]) < 0.4


def test_it_keeps_up_with_a_target_that_grows():
    X, y, mean = bent(30_000)
    grown = (mean + 8) * np.exp(np.arange(len(y)) / 30_000)
    assert (
        mean_square((AdaptiveRegressor().progressive(X, grown + y - mean) - grown)[-10_000:])
        < 0.05 * grown[-10_000:].var()
    )


def test_it_wakes_after_a_long_linear_past_and_gives_its_memory_back():
    X, y, mean = bent(40_000)
    linear = y - mean + X[:, 3]
    model = AdaptiveRegressor()
    model.learn_many(X[:20_000], linear[:20_000])
    small = size_of(model)
    assert (
        mean_square((model.progressive(X[20_000:25_000], y[20_000:25_000]) - mean[20_000:25_000])[2000:])
        < 0.3
    )
    assert 10 * small < size_of(model) < 2**21
    model.learn_many(X[25_000:], linear[25_000:])
    assert size_of(model) < 1.1 * small


@pytest.mark.parametrize("noise", [None, lambda rng, rows: rng.standard_t(3, rows)])
@pytest.mark.parametrize("seed", range(5))
def test_a_linear_stream_stays_small_and_loses_nothing(seed, noise):
    X, y = naive.linear_stream(seed, 30_000, 8, noise)
    model = AdaptiveRegressor()
    ours, plain = (mean_square((one.progressive(X, y) - y)[200:]) for one in (model, AlphaRegressor()))
    assert ours < 1.005 * plain
    assert size_of(model) < 24_000


@pytest.mark.parametrize("rows", [20, 45, 120])
def test_replayed_rows_are_no_pattern(rows):
    X, y = naive.linear_stream(0, rows, 8)
    model = AdaptiveRegressor()
    model.learn_many(np.tile(X, (30, 1)), np.tile(y, 30))
    assert size_of(model) < 24_000


def test_a_noiseless_table_of_whole_numbers_is_learnt_although_its_rows_recur():
    X = np.random.default_rng(0).integers(2, size=(2000, 4))
    y = 1.0 * (X[:, 0] != X[:, 1])
    assert mean_square((AdaptiveRegressor().progressive(X, y) - y)[-500:]) < 0.01


def test_a_stream_without_features_has_no_room_for_it():
    model = AdaptiveRegressor()
    model.learn_many(None, np.sin(np.arange(5000.0)) ** 3)
    assert size_of(model) < 5000


def test_units_and_offsets_change_only_rounding():
    X, y, _ = bent(1500)
    plain = AdaptiveRegressor(bounds=(-1e50, None)).progressive(X, y)
    moved = AdaptiveRegressor(bounds=(-1e50, None)).progressive(X * [1e6, 1e-6, 1, 3, 7] + 5, y * 1e3 + 1e5)
    np.testing.assert_allclose((moved[200:] - 1e5) / 1e3, plain[200:], atol=1e-3)


@pytest.mark.parametrize("alpha", [1.3, 2])
def test_every_way_in_gives_the_same_bits(alpha, tmp_path):
    table, y = mixed(3000)
    model = AdaptiveRegressor(alpha)
    expected = model.progressive(table, y)
    assert model._state.model.nonlinear.awake
    assert model._state.model.levels.room > 1024
    np.testing.assert_array_equal(naive.one_by_one(AdaptiveRegressor(alpha), rows_of(table), y), expected)

    whole, pieces = Monitor(alpha=alpha).score_many(table, y), []
    np.testing.assert_array_equal(whole.prediction, expected)
    monitor = Monitor(alpha=alpha)
    for rows in (slice(0, 70), slice(70, 1111), slice(1111, None)):
        pieces.append(monitor.score_many(part(table, rows), y[rows]))
        monitor.save(tmp_path / "state")
        monitor = Monitor.load(tmp_path / "state")
    np.testing.assert_array_equal(np.hstack(pieces), whole)

    twice = {name: np.repeat(column, 2) for name, column in table.items()}
    shared = Fleet(alpha=alpha, threads=2).observe_many(["a", "b"] * len(y), twice, np.repeat(y, 2))
    np.testing.assert_array_equal(shared, np.repeat(expected, 2))


def test_it_learns_from_late_labels():
    X, y, mean = bent(5000)
    fleet, rows, predictions = Fleet(), naive.dicts(X), []
    for row, x in enumerate(rows):
        if row >= 300:
            fleet.label("stream", row - 300, y[row - 300])
        predictions.append(fleet.predict("stream", x, id=row))
    assert mean_square((predictions - mean)[-1000:]) < 0.25


def test_a_full_fleet_stops_its_growth_and_refuses_no_event():
    X, y, _ = bent(12_000)
    fleet = Fleet(max_bytes=1_000_000, threads=1)
    for start in range(0, len(y), 600):
        fleet.observe_many(np.arange(600) % 6, X[start : start + 600], y[start : start + 600])
    assert [fleet.report(key).events for key in range(6)] == [2000] * 6
    assert 500_000 < sum(tracker.state.words.nbytes for tracker in fleet.roster.trackers) <= 1_000_000


def test_the_grids_are_tables_learnt_by_a_diagonal_kalman_filter():
    """Against dicts keyed by each grid's coordinates. The array is so large that no cells collide."""
    rng, count = np.random.default_rng(0), 128
    record = grids.Grids(grids.Grids.allocate(grids=count, cells=2**21, ranked=3).words, padded=True)
    axes, cuts, offsets = (
        rng.integers(3, size=(count, 4)),
        rng.integers(3, size=(count, 4)),
        rng.random((count, 4)),
    )
    record.axes[:], record.slopes[:], record.offsets[:] = axes, cuts * 512, offsets * 65536
    weights, variances, found = {}, {}, np.zeros(count, np.int64)
    for _ in range(20):
        ranks, target = rng.integers(129, size=3), rng.normal()
        cells = [
            (grid, *(ranks[axes[grid]] * cuts[grid] / 128 + offsets[grid]).astype(int))
            for grid in range(count)
        ]
        prediction = sum(weights.get(cell, 0.0) for cell in cells)
        assert grids.look_up(record, ranks, found) == pytest.approx(prediction, abs=5e-3)
        grids.correct(record, found, target - prediction, 1.0)
        total = 1 + sum(variances.setdefault(cell, 3 / count) for cell in cells)
        for cell in cells:
            gain = variances[cell] / total
            weights[cell] = weights.get(cell, 0.0) + gain * (target - prediction)
            variances[cell] *= 1 - 8 * gain
            variances[cell] += 3e-4 * (3 / count - variances[cell])


def scenario():
    """Wakes the member, builds it, and fills a table of levels."""
    X, _, mean = bent(190)
    model = AdaptiveRegressor(1.5)
    predictions = model.progressive(X[:, :1], 2 * np.sin(5 * X[:, 0]) + mean / 20)
    names = [f"s{row % 70}" for row in range(150)]
    levels = AdaptiveRegressor().progressive({"store": names}, np.arange(150.0) % 70 % 7)
    return [model._state.model.nonlinear.awake, predictions[-1], levels[-2]]


def test_the_kernels_give_the_same_with_the_jit_off():
    """Interpreted, every index is checked against its array's bounds."""
    program = "from tests.predict.test_nonlinear import scenario; print(*scenario())"
    root, environment = Path(__file__).parents[2], os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=root, env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert scenario()[0]
    np.testing.assert_allclose(list(map(float, result.stdout.split())), scenario(), rtol=1e-3)


@pytest.mark.parametrize("abrupt", [False, True])
def test_a_wide_model_still_follows_drift_after_its_recent_fit_has_rested(abrupt):
    rng = np.random.default_rng(0)
    X, noise = rng.normal(size=(30_000, 40)), rng.normal(size=30_000)
    way = np.clip((np.arange(len(X)) - 15_000) / (1 if abrupt else 30_000), 0, 1)
    y = X @ rng.normal(size=40) + way * (X @ rng.normal(0, 0.5, 40)) + noise
    predictions = AdaptiveRegressor().progressive(X, y)
    assert mean_square((predictions - y)[17_000:]) < 1.2
    model = AdaptiveRegressor()
    model.learn_many(X[:5000], y[:5000])
    rows = slice(5000, 6500)
    np.testing.assert_array_equal(naive.one_by_one(model, naive.dicts(X[rows]), y[rows]), predictions[rows])
