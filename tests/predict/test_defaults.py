"""What must be right without a setting: signs, wild values, and a regressor's own options."""

import numpy as np
import pytest

from online import AdaptiveRegressor, AlphaRegressor, Monitor
from tests.engine import naive
from tests.predict.streams import mean_square

FILL = 9.97e36


def test_counts_get_nothing_negative_until_a_target_is():
    time = 1704067200 + 3600 * np.arange(1440)
    hour = time % 86400 / 3600
    y = np.random.default_rng(0).poisson(80 * ((hour >= 8) & (hour < 18))) * 1.0
    model, monitor = AdaptiveRegressor(), Monitor()
    assert model.progressive({"hour": hour}, y).min() == 0
    scores = monitor.score_many(None, y, time=time)
    assert scores.prediction.min() == scores.lower[1:].min() == 0
    assert Monitor().score_many(None, y, prediction=y / 2 + 1).lower[1:].min() == 0
    assert model.progressive({"hour": hour}, y - 50).min() < -40
    assert monitor.score_many(None, y - 50, time=time + 1440 * 3600).lower.min() < -50


def test_a_stated_lower_bound_replaces_that_rule():
    x = np.arange(100.0)
    model = AdaptiveRegressor(bounds=(-5, 50))
    model.learn_many({"x": x}, x)
    assert [model.predict_one({"x": value}) for value in (-20.0, -3.0, 80.0)] == pytest.approx(
        [-5, -3, 50], abs=0.1
    )


@pytest.mark.parametrize("alpha", [1, 1.5, 2])
@pytest.mark.parametrize("model", ["adaptive", "regression"])
@pytest.mark.parametrize(
    ("column", "rows", "value"),
    [
        *((None, row, FILL) for row in (0, 1, 3, slice(40))),
        (None, 1, -1e9),
        *((0, row, 1e9) for row in (0, 1, 11, 15, 16)),
        *((0, row, 1e58) for row in (0, 3, 40)),
        (0, slice(20, None, 7), FILL),
    ],
)
def test_the_model_the_floor_and_the_radii_recover_from_a_wild_value(model, alpha, column, rows, value):
    X, y = naive.linear_stream(0, 1500, 2)
    clean, harmed, wild_X, wild_y = Monitor(model, alpha), Monitor(model, alpha), X.copy(), y.copy()
    (wild_y if column is None else wild_X[:, column])[rows] = value
    X[wild_X == value] = np.nan
    expected = mean_square((clean.observe_many(X, y) - y)[300:])
    assert mean_square((harmed.observe_many(wild_X, wild_y) - y)[300:]) < 1.05 * expected
    found, usual = harmed.report(), clean.report()
    for name in ("loss", "hindsight_loss", "risk_radius"):
        assert getattr(found, name) == pytest.approx(getattr(usual, name), rel=0.35)


def test_starting_over_is_counted_and_the_same_one_by_one():
    X, y = naive.linear_stream(0, 100, 2)
    y[1] = FILL
    model = AlphaRegressor()
    np.testing.assert_array_equal(
        model.progressive(X, y), naive.one_by_one(AlphaRegressor(), naive.dicts(X), y)
    )
    assert 2 <= model.skipped <= 16


def test_a_feature_that_really_changes_scale_is_learnt():
    X, _ = naive.linear_stream(0, 600, 1)
    X[:300] *= 1e-9
    model = AlphaRegressor()
    model.learn_many(X, 3 * X[:, 0] + np.random.default_rng(1).normal(0, 0.01, 600))
    assert model.weights["x0"] == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_heavy_tails_are_not_taken_for_wild_values(seed):
    rng, model = np.random.default_rng(seed), AlphaRegressor()
    model.learn_many(
        np.column_stack([rng.lognormal(0, 3, 300), rng.standard_cauchy(300)]), rng.lognormal(0, 2, 300)
    )
    assert model.skipped == 0


def test_a_regressor_takes_the_options_of_a_monitor(tmp_path):
    rng = np.random.default_rng(0)
    table = {"hour": rng.integers(4, size=400), "open": rng.integers(2, size=400)}
    y = table["hour"] % 2 * table["open"] * 5 + rng.normal(size=400)
    options = {"categorical": "hour", "interactions": "hour*open", "bounds": (-1, 4)}
    expected = Monitor(**options).observe_many(table, y)
    model = AdaptiveRegressor(**options)
    np.testing.assert_array_equal(model.clone().progressive(table, y), expected)
    monitor = Monitor(model)
    np.testing.assert_array_equal(monitor.observe_many(table, y), expected)
    monitor.save(tmp_path / "state")
    assert Monitor.load(tmp_path / "state").model._get_params() == model._get_params()
    with pytest.raises(ValueError, match="bounds"):
        Monitor(model.clone(), bounds=(0, 1))


@pytest.mark.parametrize(
    "options", [{"bounds": (2, 1)}, {"bounds": 3}, {"interactions": "a"}, {"categorical": 1.5}]
)
def test_a_bad_option_is_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        AdaptiveRegressor(**options)


@pytest.mark.parametrize("kind", [AlphaRegressor, AdaptiveRegressor])
def test_a_clone_never_reports_one_alpha_and_runs_at_another(kind):
    X, y = naive.linear_stream(0, 100, 2)
    model = kind()
    model.learn_many(X, y)
    with pytest.raises(ValueError, match="include_attributes"):
        model.clone({"alpha": 1.5}, include_attributes=True)
    np.testing.assert_array_equal(model.clone(include_attributes=True).predict_many(X), model.predict_many(X))
    np.testing.assert_array_equal(model.clone({"alpha": 1.5}).progressive(X, y), kind(1.5).progressive(X, y))


@pytest.mark.parametrize("text", [{}, {"city": "oslo"}])
@pytest.mark.parametrize("value", [np.datetime64(5, "ns"), np.timedelta64(5, "ns"), np.complex128(1, 2), 1j])
def test_dates_and_complex_values_are_refused_on_the_fast_path_too(text, value):
    model = AdaptiveRegressor()
    for _ in range(3):
        model.learn_one({"a": 1.0} | text, 2.0)
    with pytest.raises(TypeError, match="'a'"):
        model.learn_one({"a": value} | text, 2.0)
    with pytest.raises(TypeError, match="y must be"):
        model.learn_one({"a": 1.0} | text, value)
