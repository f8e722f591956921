"""What every predictor promises, and what river asks of a regressor."""

import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing

from online import AdaptiveRegressor, AlphaRegressor, RunningMean
from tests.engine import naive

FITS = [
    AlphaRegressor(),
    AlphaRegressor(alpha=1),
    AlphaRegressor(alpha=1.2),
    AlphaRegressor(alpha=1.5, memory=100),
    AlphaRegressor(memory=100, fit_intercept=False),
    AdaptiveRegressor(),
    AdaptiveRegressor(alpha=1),
]


def label(model):
    return f"{model}{list(model._get_params().values())}"


@pytest.fixture(params=[RunningMean(), *FITS], ids=label)
def model(request):
    return request.param.clone()


@pytest.fixture(params=FITS, ids=label)
def fit(request):
    return request.param.clone()


def test_passes_every_river_check(model):
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_works_in_a_pipeline_under_progressive_validation(fit):
    data = datasets.TrumpApproval()
    error = evaluate.progressive_val_score(data, preprocessing.StandardScaler() | fit, metrics.MAE()).get()
    assert error < (1.0 if fit._get_params().get("fit_intercept", True) else 45)


def test_a_pipeline_learns_a_data_frame():
    X, y = naive.linear_stream(0, 300, 2)
    frame, pipeline = pd.DataFrame(X, columns=["a", "b"]), preprocessing.StandardScaler() | AlphaRegressor()
    pipeline.learn_many(frame, pd.Series(y))
    A = naive.design(X)
    np.testing.assert_allclose(pipeline.predict_many(frame), A @ naive.least_squares(A, y), atol=1e-8)


def test_one_by_one_one_batch_and_uneven_batches_give_the_same_bits(model):
    X, y = naive.linear_stream(1, 2500, 5)
    X[::17, 2], y[::41] = np.nan, np.nan
    whole = model.clone().progressive(X, y)
    uneven = model.clone()
    pieces = [
        uneven.progressive(X[rows], y[rows]) for rows in np.split(np.arange(2500), [1, 1, 8, 255, 257, 2000])
    ]
    np.testing.assert_array_equal(np.concatenate(pieces), whole)
    np.testing.assert_array_equal(naive.one_by_one(model, naive.dicts(X), y), whole)


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, dict])
def test_a_table_with_text_and_gaps_equals_its_rows(fit, table):
    rng = np.random.default_rng(2)
    cities = [None, *rng.choice(["oslo", "rome", "lima", None], 299), *rng.choice(["bern", "oslo"], 100)]
    columns = {
        "city": cities,
        "size": [None if gap else size for gap, size in zip(rng.random(400) < 0.1, range(400), strict=True)],
        "open": (rng.random(400) < 0.5).tolist(),
    }
    y = rng.normal(size=400) + [len(city or "") for city in cities]
    rows = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    batch = fit.clone()
    np.testing.assert_array_equal(batch.progressive(table(columns), y), naive.one_by_one(fit, rows, y))
    np.testing.assert_array_equal(
        np.array(batch.predict_many(table(columns))), [fit.predict_one(x) for x in rows]
    )


def test_predict_many_keeps_a_pandas_index(fit):
    frame = pd.DataFrame({"a": [1.0, 2.0]}, index=[7, 9])
    assert fit.predict_many(frame).index.tolist() == [7, 9]


def test_what_if_predictions_leave_twins_bit_identical(model):
    X, y = naive.linear_stream(3, 400, 3)
    twin = model.clone()
    for x, target in zip(naive.dicts(X), y, strict=True):
        twin.predict_one({"x0": 1e6, "x1": None, "unheard_of": "text"})
        twin.predict_many(X[:2] * 50)
        model.learn_one(x, target)
        twin.learn_one(x, target)
    assert pickle.dumps(twin) == pickle.dumps(model)


def test_a_pickled_model_carries_on_exactly(model):
    X, y = naive.linear_stream(4, 600, 3)
    model.learn_many(X[:300], y[:300])
    copy = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(copy.progressive(X[300:], y[300:]), model.progressive(X[300:], y[300:]))


@pytest.mark.parametrize(
    ("x", "y", "named"),
    [
        ({"a": "7", "new": 1.0}, 1.0, "'a'"),
        ({"a": np.str_("7")}, 1.0, "'a'"),
        ({"a": [1.0]}, 1.0, "'a'"),
        ({"a": 1.0, "new": object()}, 1.0, "'new'"),
        ({"a": 1.0, "new": 1.0}, "3", "y"),
        ({"a": 1.0}, "3", "y"),
        ([1.0], 1.0, "x must be a dict"),
    ],
)
def test_a_wrong_type_names_the_field_and_changes_nothing(fit, x, y, named):
    for value in range(5):
        fit.learn_one({"a": value}, value)
    before = pickle.dumps(fit)
    with pytest.raises(TypeError, match=named):
        fit.learn_one(x, y)
    assert pickle.dumps(fit) == before


def test_bad_batches_are_refused_by_name(fit):
    with pytest.raises(ValueError, match="3 rows, but y has 2"):
        fit.learn_many(np.zeros((3, 1)), [1, 2])
    with pytest.raises(ValueError, match="2-D"):
        fit.learn_many(np.zeros(2), [1, 2])
    with pytest.raises(TypeError, match="'when' holds times"):
        fit.learn_many(pd.DataFrame({"when": pd.to_datetime(["2020-01-01"])}), [1])
    with pytest.raises(ValueError, match="limit of 512 columns"):
        fit.learn_many(np.zeros((1, 600)), [1])


@pytest.mark.parametrize("settings", [{"alpha": 0.5}, {"alpha": 2.1}, {"alpha": float("nan")}, {"memory": 1}])
def test_settings_out_of_range_are_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        AlphaRegressor(**settings)


def test_threads_lose_no_update():
    model, X = AlphaRegressor(), np.arange(4000.0)[:, None]

    def batches():
        for rows in np.split(X[:2000], 20):
            model.learn_many(rows, rows[:, 0] ** 2)

    thread = threading.Thread(target=batches)
    thread.start()
    for value in X[2000:, 0]:
        model.learn_one({"x0": value}, value**2)
    thread.join()
    expected = naive.least_squares(naive.design(X), X[:, 0] ** 2)
    np.testing.assert_allclose([model.intercept, model.weights["x0"]], expected, rtol=1e-9)
