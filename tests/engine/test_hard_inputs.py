"""Inputs that break online learners."""

import numpy as np
import pytest

from online import AdaptiveRegressor, AlphaRegressor, Monitor
from tests.engine import naive


@pytest.fixture(
    params=[
        (AlphaRegressor, 2),
        (AlphaRegressor, 1),
        (AlphaRegressor, 1.25),
        (AdaptiveRegressor, 2),
        (AdaptiveRegressor, 1),
    ],
    ids=lambda kind: f"{kind[0].__name__}-{kind[1]}",
)
def model(request):
    kind, alpha = request.param
    return kind(alpha=alpha)


def noise(rows, size=1.0, seed=0):
    return size * np.random.default_rng(seed).normal(size=rows)


def test_one_large_row_repeated(model):
    predictions = model.progressive(np.full((200, 1), 1000.0), np.full(200, 2000.0))
    np.testing.assert_allclose(predictions[1:], 2000)


def test_a_timestamp_feature_and_a_target_near_1e9(model):
    seconds = 1.7e9 + np.arange(3000.0)
    y = 1e9 + 0.01 * (seconds - 1.7e9) + noise(3000)
    assert np.std((model.progressive(seconds[:, None], y) - y)[200:]) < 1.06


def test_units_and_offsets_change_only_rounding(model):
    X, y = naive.linear_stream(0, 1500, 3)
    plain = model.clone().progressive(X, y)
    moved = model.progressive(X * [1e6, 1e-6, 1] + [0, 0, 1e5], y * 1e3 + 1e6)
    np.testing.assert_allclose((moved[200:] - 1e6) / 1e3, plain[200:], atol=1e-5)


def test_a_feature_that_wakes_late(model):
    x = (np.arange(1100) >= 1000).astype(float)
    y = 5 + x + noise(1100, 0.01)
    predictions = model.progressive(x[:, None], y)
    assert np.all((predictions[1:] > 4.5) & (predictions[1:] < 6.5))
    np.testing.assert_allclose(predictions[1003:], 6, atol=0.05)


@pytest.mark.parametrize("alpha", [1, 2])
@pytest.mark.parametrize("stirred_first", [False, True])
def test_a_direction_idle_for_many_memories_learns_again(alpha, stirred_first):
    model, X = AlphaRegressor(alpha, memory=100), np.tile([1.0, 0.0], (200_500, 1))
    X[:50, 1] = noise(50, stirred_first, seed=2)
    X[200_000:, 1] = noise(500, seed=1)
    y = 3 + 2 * X[:, 1] + noise(len(X), 0.1)
    errors = model.progressive(X, y) - y
    assert np.abs(errors[1:]).max() < 10
    assert np.std(errors[200_050:]) < 0.13


@pytest.mark.parametrize("seed", range(4))
def test_redundant_columns_change_nothing_and_do_not_count(model, seed):
    X, y = naive.linear_stream(seed, 3000, 2)
    hot = np.eye(3)[np.random.default_rng(seed).integers(3, size=3000)]
    start = 1.7e9 + 1e5 * X[:, 1]
    y += hot @ [0, 1, 2]
    lean = np.column_stack([X[:, 0], start, hot[:, :2]])
    derived = [X[:, 0], np.full(3000, 7.3), hot[:, 2], 1.8 * X[:, 0] + 32, start + X[:, 0]]
    full = np.column_stack([lean, *derived])
    expected = model.clone().progressive(lean, y)
    for order in (slice(None), slice(-2, None, -1)):
        monitor = Monitor(model.clone())
        predictions = monitor.observe_many(full[:, order], y)
        assert np.isfinite(predictions).all()
        assert monitor.report().parameters == 5
        exact = isinstance(model, AlphaRegressor) and model.alpha == 2
        np.testing.assert_allclose(predictions[200:], expected[200:], atol=1e-6 if exact else 1e-3)


def test_features_that_come_and_go(model):
    for a in range(10):
        model.learn_one({"a": a}, 1 + 2 * a)
    assert model.predict_one({"a": 4, "b": 9}) == model.predict_one({"a": 4})
    assert model.predict_one({}) == model.predict_one({"a": 0}) == model.predict_one(None)


def test_each_sparse_indicator_is_learnt(model):
    prices, rng = {"paris": 9.0, "rome": 4.0, "oslo": 15.0}, np.random.default_rng(0)
    for city in rng.choice(list(prices), 600):
        model.learn_one({str(city): 1}, prices[city] + rng.normal(0, 0.1))
    assert {city: model.predict_one({city: 1}) for city in prices} == pytest.approx(prices, abs=0.1)


def test_an_absent_feature_that_was_always_there_is_missing():
    X, y = naive.linear_stream(0, 300, 2)
    model = AlphaRegressor()
    model.learn_many(X + 50, y)
    assert model.predict_one({"x0": 50}) == pytest.approx(
        model.predict_one({"x0": 50, "x1": 50 + X[:, 1].mean()})
    )


@pytest.mark.parametrize("first", [0, 500])
def test_missing_features_take_their_running_mean_and_are_counted(model, first):
    X, y = naive.linear_stream(0, 3000, 2)
    X[first : first + 100, 0] = np.nan
    monitor = Monitor(model)
    assert np.std((monitor.observe_many(X, y) - y)[1500:]) < 1.05
    assert monitor.report().missing_features == 100
    mean = np.nanmean(X[:, 0])
    assert model.predict_one({"x0": None, "x1": 1}) == pytest.approx(model.predict_one({"x0": mean, "x1": 1}))


@pytest.mark.parametrize("bad", [None, np.nan, np.inf, 1e300, 1e12])
def test_a_bad_target_is_counted_and_harms_nothing(model, bad):
    X, y = naive.linear_stream(0, 600, 2)
    rows, clean = naive.dicts(X), model.clone().progressive(X, y)
    model.learn_many(X[:300], y[:300])
    model.learn_one(rows[0], bad)
    assert model.skipped == 1
    np.testing.assert_array_equal(model.progressive(X[300:], y[300:]), clean[300:])


def test_a_run_of_far_targets_is_a_level_shift():
    y = noise(600) + np.repeat([0, 1e9], 300)
    model = AdaptiveRegressor()
    assert np.abs(model.progressive(None, y) - y)[-100:].max() < 10
    assert model.skipped == 2


@pytest.mark.parametrize("slope", [0, 3])
def test_an_exact_target_is_reported_and_its_first_departure_is_learnt(model, slope):
    X = noise((500, 1))
    monitor = Monitor(model)
    monitor.observe_many(X, 4 + slope * X[:, 0])
    report = monitor.report()
    assert report.exact_fit
    assert report.hindsight_loss == report.theorem3_bound == report.theorem4_bound == 0
    assert report.loss < 1e-9
    monitor.observe({"x0": 0.0}, 5.0)
    report = monitor.report()
    assert (report.events, report.skipped, report.exact_fit) == (501, 0, False)
    assert report.loss == pytest.approx(1)
    later = monitor.observe_many(np.zeros((5000, 1)), np.full(5000, 5.0))
    assert later[-1] == pytest.approx(5, abs=0.15)


def test_text_levels_past_the_cap_share_a_counted_column():
    monitor = Monitor(AlphaRegressor())
    for user in range(100):
        monitor.observe({"user": f"u{user}"}, float(user >= 64))
    report = monitor.report()
    assert report.other_levels == 36
    assert report.intercept + report.coefficients["user=(other)"] == pytest.approx(1)
    assert monitor.predict_one({"user": "never seen"}) == pytest.approx(1)


@pytest.mark.parametrize("alpha", [1, 1.5])
def test_outliers_in_the_target_barely_move_a_robust_fit(alpha):
    X, y = naive.linear_stream(0, 5000, 3)
    dirty = y + 1e3 * (np.random.default_rng(1).random(5000) < 0.002)
    assert np.std((AlphaRegressor(alpha).progressive(X, dirty) - y)[2000:]) < 1.1


@pytest.mark.parametrize("alpha", [1, 2])
def test_the_adaptive_model_recovers_from_an_outlier_in_a_feature(alpha):
    X, y = naive.linear_stream(0, 3000, 3)
    X[1000, 1] = 1e7
    errors = AdaptiveRegressor(alpha).progressive(X, y) - y
    assert abs(errors[1000]) < 20
    assert np.std(errors[1100:]) < 1.1


@pytest.mark.parametrize("seed", range(30))
def test_any_finite_input_gives_finite_output(seed):
    rng = np.random.default_rng(seed)
    wild = [0.0, 1.0, -1.0, 1e-300, 1e-40, 1e20, 1e59, -1e59, 1e308, np.nan]
    X, y = naive.linear_stream(seed, 500, 3)
    for values in (X.reshape(-1), y):
        chosen = rng.random(len(values)) < rng.choice([0.01, 0.3, 1])
        values[chosen] = rng.choice(wild, chosen.sum())
    monitor = Monitor(["regression", "adaptive"][seed % 2], alpha=[1, 1.4, 2][seed % 3])
    assert np.isfinite(monitor.observe_many(X, y)).all()
    figures = [value for value in monitor.report().model_dump().values() if isinstance(value, float)]
    assert np.isfinite(figures).all()


@pytest.mark.parametrize("at", [2, 3, 5])
def test_a_spike_among_the_first_targets_is_skipped(at):
    y = 1 + 0.1 * np.random.default_rng(0).normal(size=1000)
    y[at] = 1e9
    monitor = Monitor()
    monitor.observe_many(None, y)
    assert monitor.report().skipped == 1
    assert monitor.report().hindsight_loss == pytest.approx(8, rel=0.2)
