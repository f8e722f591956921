"""The Report's sums against their definitions and a batch optimiser."""

import numpy as np
import pytest
from river import linear_model, preprocessing

from online import AdaptiveRegressor, AlphaRegressor, Monitor, RunningMean
from tests.engine import naive

NOISES = {
    "laplace": lambda rng, n: rng.laplace(size=n),
    "t3": lambda rng, n: rng.standard_t(3, n),
    "poisson": lambda rng, n: rng.poisson(2, n) - 2.0,
}


def assert_ledger(report, expected):
    for name, value in expected.items():
        assert getattr(report, name) == pytest.approx(value, rel=1e-8, abs=1e-7), name


def floor_error(alpha, X, y):
    """The floor's error, the true floor, and the unit k·ln n/(2λ̃)."""
    monitor, A = Monitor("regression", alpha, lags=0), naive.design(X)
    monitor.observe_many(X, y)
    report, total = monitor.report(), naive.least_loss(A, y, alpha)
    floor = total - naive.least_loss(A[: report.warmup], y[: report.warmup], alpha)
    n, k = A.shape
    return abs(report.hindsight_loss - floor), floor, k * np.log(n) * alpha * total / (2 * (n - k)), report


@pytest.mark.parametrize(
    "model", [RunningMean(), AlphaRegressor(), AlphaRegressor(memory=50), AdaptiveRegressor()]
)
def test_the_floor_is_the_batch_minimum_whatever_the_predictor(model):
    X, y = naive.linear_stream(0, 3000, 4)
    y[2000:] += 3
    monitor = Monitor(model.clone())
    predictions = monitor.observe_many(X, y)
    np.testing.assert_array_equal(predictions, model.clone().progressive(X, y))
    report = monitor.report()
    assert_ledger(report, naive.ledger(naive.design(X), y, predictions, 200))
    found = [report.intercept, *report.coefficients.values()]
    np.testing.assert_allclose(found, naive.least_squares(naive.design(X), y))


def test_supplied_predictions_are_judged_against_their_best_linear_correction():
    X, y = naive.linear_stream(1, 2000, 3)
    predictions, monitor = np.tanh(X[:, 0]), Monitor()
    monitor.observe_many(X, y, prediction=predictions)
    A = naive.design(np.column_stack([X, predictions]))
    assert_ledger(monitor.report(), naive.ledger(A, y - predictions, 0, 200))


@pytest.mark.parametrize("batch", [False, True])
def test_a_river_model_is_trained_in_place_and_watched(batch):
    X, y = naive.linear_stream(2, 800, 3)
    model = preprocessing.StandardScaler() | linear_model.LinearRegression()
    twin, monitor = model.clone(), Monitor(model)
    predictions = naive.one_by_one(twin, naive.dicts(X), y)
    if batch:
        monitor.observe_many(X, y)
    else:
        for x, target in zip(naive.dicts(X), y, strict=True):
            monitor.observe(x, target)
    A = naive.design(np.column_stack([X, predictions]))
    assert_ledger(monitor.report(), naive.ledger(A, y - predictions, 0, 200))
    assert model.predict_one({"x0": 1}) == twin.predict_one({"x0": 1}) == monitor.predict_one({"x0": 1})


def test_missing_values_do_not_ruin_a_river_model():
    X, y = naive.linear_stream(2, 2000, 2)
    X[[0, 300], 0], y[[400, 500]] = np.nan, [np.nan, 1e12]
    monitor = Monitor(linear_model.LinearRegression())
    assert np.std((monitor.observe_many(X, y) - y)[1000:]) < 1.1
    assert monitor.report().skipped == 2


def test_a_model_that_learns_outside_its_monitor_does_not_change_the_floor():
    X, y = naive.linear_stream(3, 2000, 3)
    for side in (0, 1000):  # before the monitor's first event, and in mid-stream
        model = AlphaRegressor()
        monitor = Monitor(model)
        early = monitor.observe_many(X[:side], y[:side])
        model.learn_many(X[:500], y[:500] + 10)
        predictions = np.concatenate([early, monitor.observe_many(X[side:], y[side:])])
        assert_ledger(monitor.report(), naive.ledger(naive.design(X), y, predictions, 200))
        assert model.predict_one({"x0": 1.0}) == monitor.predict_one({"x0": 1.0})


def test_a_model_can_be_judged_at_another_alpha():
    X, y = naive.linear_stream(4, 1000, 2)
    monitor = Monitor(AlphaRegressor(alpha=2), alpha=1)
    expected = naive.ledger(naive.design(X), y, monitor.observe_many(X, y), 200, alpha=1)
    assert monitor.report().loss == pytest.approx(expected["loss"])
    assert monitor.report().theorem3_bound == pytest.approx(expected["theorem3_bound"], abs=0.1)


def test_the_price_does_not_depend_on_the_units_of_a_late_feature():
    X, y = naive.linear_stream(5, 2000, 2)
    X[:1000, 1] = 0
    reports = []
    for unit in (1, 1e6):
        monitor = Monitor("regression")
        monitor.observe_many(X * [1, unit], y)
        reports.append(monitor.report())
    assert reports[0].price_of_learning == pytest.approx(reports[1].price_of_learning)


def test_a_stated_noise_level_sets_the_theorem_4_bound():
    X, y = naive.linear_stream(6, 1000, 2)
    monitor = Monitor(noise_level=3)
    monitor.observe_many(X, y)
    assert monitor.report().theorem4_bound == pytest.approx(9 * 800 + 9 * 3 * np.log(5))


def test_warm_up_grows_with_the_rank_and_hides_undefined_figures():
    X, y = naive.linear_stream(7, 400, 29)
    monitor = Monitor()
    assert (monitor.report().status, monitor.report().loss) == ("no_data", None)
    monitor.observe_many(X[:300], y[:300])
    report = monitor.report()
    assert (report.status, report.warmup, report.events) == ("warming_up", 300, 300)
    assert report.loss is report.theorem3_bound is report.excess_loss is None
    monitor.observe_many(X[300:], y[300:])
    assert monitor.report().status == "ok"


def test_the_running_mean_meets_the_bound_to_within_a_constant():
    """Rissanen's example: the expected regret is σ²·ln n + O(1)."""
    sigma, rng = 3.0, np.random.default_rng(0)
    for n in (2000, 50_000):
        reports = []
        for _ in range(200):
            monitor = Monitor(RunningMean())
            monitor.observe_many(None, rng.normal(5, sigma, n))
            reports.append(monitor.report())
        regret = np.mean([report.loss - report.hindsight_loss for report in reports])
        assert regret == pytest.approx(sigma**2 * np.log(n / 200), abs=0.05 * sigma**2)
        assert abs(np.mean([report.excess_loss for report in reports])) < 0.05 * sigma**2


@pytest.mark.parametrize(("alpha", "allowed"), [(1, 0.35), (1.2, 0.35), (1.5, 0.08)])
@pytest.mark.parametrize(("rows", "features"), [(1000, 7), (4000, 0), (4000, 7)])
@pytest.mark.parametrize("noise", ["laplace", "t3"])
def test_the_robust_floor_is_near_the_batch_minimum(alpha, allowed, rows, features, noise):
    results = [
        floor_error(alpha, *naive.linear_stream(seed, rows, features, NOISES[noise])) for seed in range(5)
    ]
    assert max(error / unit for error, _, unit, _ in results) < allowed
    assert not any(report.hindsight_approximate for *_, report in results)


@pytest.mark.parametrize("alpha", [1, 1.5])
@pytest.mark.parametrize("features", [0, 4])
def test_the_robust_floor_with_discrete_noise(alpha, features):
    error, floor, _, _ = floor_error(alpha, *naive.linear_stream(0, 6000, features, NOISES["poisson"]))
    assert error < 0.02 * floor


@pytest.mark.parametrize("alpha", [1, 1.5])
@pytest.mark.parametrize(("shift", "at"), [(10, 3000), (100, 1000), (1000, 5000)])
def test_after_a_large_shift_the_robust_floor_says_that_it_is_approximate(alpha, shift, at):
    X, y = naive.linear_stream(0, 8000, 3)
    y[at:] += shift
    error, floor, _, report = floor_error(alpha, X, y)
    assert error < 0.2 * floor
    assert report.hindsight_approximate


def test_the_robust_floor_after_a_singular_warm_up():
    X, _ = naive.linear_stream(0, 5000, 3)
    X[:400, 0], X[:, 1] = 0, X[:, 2]
    error, _, unit, _ = floor_error(
        1, X, 1 + X.sum(axis=1) + NOISES["laplace"](np.random.default_rng(1), 5000)
    )
    assert error < 0.35 * unit


def test_a_shift_that_few_sampled_rows_show_is_still_flagged():
    X, y = naive.linear_stream(0, 20_000, 3)
    y[19_500:] += 10
    error, floor, _, report = floor_error(1.5, X, y)
    assert error < 0.2 * floor
    assert report.hindsight_approximate
